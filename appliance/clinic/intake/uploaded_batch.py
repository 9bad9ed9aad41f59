"""An uploaded batch: each file gets its patient from a table among them, or from its path."""

from collections.abc import Sequence
from pathlib import Path

from appliance.clinic.database import Store
from appliance.clinic.intake import submission, uploads
from appliance.clinic.jobs import batches
from appliance.clinic.records import filing, identity
from appliance.clinic.records.cases import Order
from appliance.domain import Context, Filing, Refused, SetupError, patient_key
from appliance.domain.base import counted
from appliance.domain.case import differences
from appliance.tables.cases import CaseTable
from appliance.tables.files import TABLES
from appliance.tables.filing import PathPattern

Details = dict[int, tuple[Context, Filing]]  # by upload
LISTED = 5


def submit_batch(
    store: Store, user: str, task: str, protocol: str | None, shown: str, pattern: str = ""
) -> str:
    """Turn the batch tray into cases, and return what was done.

    Nothing is taken unless every patient is clear.
    """
    keys = set(uploads.chosen(store, user, "batch", shown))
    names = {key: name for key, name in uploads.listing(store, user, "batch") if key in keys}
    tables = {key: names.pop(key) for key in [*names] if Path(names[key]).suffix.lower() in TABLES}
    if not names:
        raise Refused("There is only a table here. Add its images.")
    if len(tables) + bool(pattern.strip()) > 1:
        raise Refused("Give one table or a pattern, so that each file can have one patient only.")
    details = dict.fromkeys(names, (Context(), Filing()))
    notices = list[str]()
    if tables:
        details, notices = _by_table(store, *next(iter(tables.items())), names)
    elif pattern.strip():
        details = _by_pattern(PathPattern(pattern), names)
    details = {key: (filing.without_placeholder(c), filed) for key, (c, filed) in details.items()}
    _check_patients(store, details, names)
    new = 0
    with batches.filling(store, user, task, "batch") as batch:
        for key, told in details.items():
            with store.write() as db:
                order = Order(user, "batch", task, protocol, batch(db))
                new += submission.take_in(db, order, *uploads.take(db, key), *told).is_new
    uploads.remove(store, tables)
    patients = len({context.group for context, _ in details.values()} - {None})
    whose = f", of {counted(patients, 'patient')}" if patients else ""
    if known := len(names) - new:
        notices.insert(0, f"Left out, since their visits have these very files already: {known}.")
    return " ".join([f"{counted(new, 'file')} accepted{whose}.", *notices])


def _check_patients(store: Store, details: Details, names: dict[int, str]) -> None:
    """Against the record, and against the first file of the same patient."""
    problems = []
    first = dict[tuple[str | None, str | None], int]()
    with store.read() as db:
        for key, told in details.items():
            other = first.setdefault((patient_key(told[0].group), told[1].issuer), key)
            if why := identity.match(db, *told).why:
                problems.append(f"{names[key]}: {why}")
            elif told[0].group and (differing := differences(*told, *details[other])):
                problems.append(
                    f"{names[key]}: {names[other]} has the same ID, and another {differing[0]}."
                )
    _refuse(problems)


def _by_table(
    store: Store, key: int, name: str, names: dict[int, str]
) -> tuple[Details, list[str]]:
    files = {upload: Path(file) for upload, file in names.items()}
    try:
        table = CaseTable(uploads.as_table(store, key), files.values(), filed=True)
    except SetupError as error:
        raise Refused(str(error)) from None
    details = {key: row for key, file in files.items() if (row := table.row(file))}
    spare = []
    if rows := table.rows_without_file:
        spare = [f"Rows that name no uploaded file: {len(rows)} ({'; '.join(rows[:LISTED])})."]
    lacking = [f"{names[key]}: {name} has no row for it." for key in names if key not in details]
    _refuse(lacking, *spare)
    return details, [*table.notices, *spare]


def _by_pattern(pattern: PathPattern, names: dict[int, str]) -> Details:
    """A browser puts the chosen folder's own name before each path, which the pattern may leave out."""
    details = Details()
    problems = []
    one_root = len({name.partition("/")[0] for name in names.values()}) == 1
    # The shallowest file decides for all, so that a stray subfolder is never read as a patient.
    skip = one_root and min(name.count("/") for name in names.values()) > pattern.text.count("/")
    for key, name in names.items():
        try:
            details[key] = pattern.read(name.partition("/")[2] if skip else name)
        except ValueError as error:
            problems.append(f"{name}: {error}")
    _refuse(problems)
    return details


def _refuse(problems: Sequence[str], *hints: str) -> None:
    if problems:
        more = [f"And {len(problems) - LISTED} more."] if len(problems) > LISTED else []
        raise Refused(
            "\n".join(["It is not clear whose these files are.", *problems[:LISTED], *more, *hints])
        )
