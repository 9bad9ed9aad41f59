"""What has gone wrong in the background, for every page and for `/health`."""

import logging
import shutil
import threading
from pathlib import Path
from typing import Literal

from appliance.clinic.database import Store
from appliance.clinic.jobs import shift_window
from appliance.clinic.last_good_tasks import FOLDER, load_and_keep, without_file
from appliance.commissioning import versions
from appliance.config.tasks import task_files
from appliance.domain import SetupError

# `/health` needs no login, so it shows these names and none of the text.
Kind = Literal[
    "watched_folder",
    "worker",
    "pacs",
    "outbox",
    "sign_in",
    "audit_file",
    "source_shift",
    "disk",
    "task",
    "store",
    "retention",
    "damage",
    "erasure",
]
# What an alarm means for someone who cannot mend it. Its own text has paths and commands.
FOR_CLINICIANS: dict[Kind, str] = {
    "watched_folder": "Images from a watched folder may not be arriving.",
    "worker": "Visits may wait longer than usual to be judged.",
    "pacs": "Signed reports are not reaching the PACS.",
    "outbox": "Signed reports are not reaching the record system.",
    "source_shift": "A camera's images have changed, so its visits are handed back.",
    "disk": "The appliance's disk is nearly full.",
    "store": "The appliance may not be able to save your work.",
    "damage": "A stored file is damaged or missing. A visit may lack its image, or not be judged.",
}
LOW_DISK = 2 * 10**9

log = logging.getLogger("appliance")


class Alarms:
    """The raised alarms. They are held in memory, so that a full disk can raise one too."""

    def __init__(self) -> None:
        self._raised: dict[tuple[Kind, object], str] = {}
        self._turn = threading.Lock()

    def set(self, kind: Kind, subject: object, text: str | None) -> None:
        """Raise an alarm, or with no text end it."""
        with self._turn:
            before = self._raised.pop((kind, subject), None)
            if text:
                self._raised[kind, subject] = text
        if text and not before:
            log.warning("%s", text)

    def current(self) -> list[tuple[Kind, str]]:
        with self._turn:
            return sorted((kind, text) for (kind, _), text in self._raised.items())

    def for_clinicians(self) -> list[str]:
        """The raised alarms by what they mean for the clinic's work."""
        other = "The appliance needs its administrator's attention."
        said = dict.fromkeys(FOR_CLINICIANS.get(kind, other) for kind, _ in self.current())
        return [f"{' '.join(said)} Please tell your IT department."] if said else []


def check_disk(home: Path) -> None:
    """Raise SetupError if the data disk is nearly full."""
    if (free := shutil.disk_usage(home).free) < LOW_DISK:
        raise SetupError(f"The data disk is nearly full: {free / 10**9:.1f} GB are left.")


def check_tasks(home: Path) -> None:
    """Raise SetupError if a task file is broken or gone. It also keeps a copy of each good one."""
    problems = []
    for name in task_files(home):
        try:
            load_and_keep(home, name)
        except SetupError as error:
            problems.append(f"{error} Its last good version, if any, stays in use.")
    problems += [
        f"The task file tasks/{name}.toml is gone, and its last good version stays in use. Put "
        f"it back or, to retire the task, delete {FOLDER}/{name}.json in the data folder."
        for name in without_file(home)
    ]
    if problems:
        raise SetupError(" ".join(problems))


def check_shift(store: Store) -> None:
    """Raise SetupError if a source's latest images differ from the commissioned ones."""
    for task in versions.commissioned_tasks(store.home):
        if record := versions.in_force(store.home, task):
            with store.read() as db:
                sources = shift_window.shifted_sources(db, task, record.id)
            if sources:
                raise SetupError(
                    f"The latest images for {record.task.title} from {', '.join(sources)} differ "
                    "from those it was commissioned on, and are deferred. Check the camera."
                )
