"""The store's format, as versions. A released version never changes; add another below it.

A step carries its own logic and imports nothing from outside this package, so that it does the
same in ten years as on the day of its release.
"""

from collections.abc import Callable
from pathlib import Path
from sqlite3 import Connection

from appliance.clinic.database.migrations import (
    audit_index,
    delivery_queue,
    image_files,
    padded_rows,
    patient_records,
    released,
    report_series,
    sign_ins,
    silent_trial,
    worklist_marks,
)

# A step gets the open transaction and the data folder. One that writes files must be safe to run
# again, since a kill rolls back the database alone.
Step = Callable[[Connection, Path], None]

MIGRATIONS: tuple[list[Step], ...] = (
    [released.create_tables],
    [released.hold_readings],
    [released.keep_replies],
    [released.add_directory_users],
    [released.group_into_visits],
    [released.add_red_flags],
    [
        image_files.move_to_files,
        patient_records.separate_records,
        patient_records.hold_readings_by_visit,
        delivery_queue.join_queues,
        sign_ins.keep_sign_ins,
        silent_trial.add_silent_trials,
    ],
    [padded_rows.pad_bulky_rows, padded_rows.separate_headers, report_series.note_series],
    [
        worklist_marks.mark_repeated_files,
        worklist_marks.rank_routine_last,
        audit_index.index_actions,
    ],
)
