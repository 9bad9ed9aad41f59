"""Pathology results from a table. Each row must fit one visit in every detail that it gives."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date

from appliance.clinic.accounts.users import User
from appliance.clinic.database import Store
from appliance.clinic.database.connection import Db
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records import diagnoses, patients, reviews, visits
from appliance.clinic.records.misses import WINDOW, review_misses
from appliance.clinic.records.visits import Visit
from appliance.domain import OTHER, Context, Filing, SetupError, Task, plain
from appliance.domain.case import differences
from appliance.domain.filing import folded, lesion_key, sites_match
from appliance.domain.review import MAX_NOTE
from appliance.tables import values
from appliance.tables.columns import COLUMNS, UNITS, file_columns, matching_columns
from appliance.tables.filing import filing_columns, row_filing
from appliance.tables.mapping import load_mapping
from appliance.tables.meaning import LabelReader
from appliance.tables.read import MAX_HELD, Row, TableSource, open_table, path_of
from appliance.tables.summary import TableSummary

VISIT = ("case", "case_number", "visit", "visit_number")
RESULT = ("label", "pathology", "diagnosis", "result")
DATE = (
    "biopsy_date", "excision_date", "specimen_date", "collection_date", "date_collected",
    *COLUMNS["taken"], "pathology_date", "report_date",
)  # fmt: skip
NOTE = ("note", "notes", "details", "comment", "subtype", "depth", "breslow", "margins")
Columns = dict[str, list[str]]


@dataclass(frozen=True)
class Result:
    label: str
    other: str = ""  # the name of a diagnosis that the task does not list
    serious: bool | None = None
    note: str = ""


@dataclass(frozen=True)
class Match:
    """A row's result, with the visit that it fits."""

    line: int
    visit: Visit
    result: Result
    diagnosis: str

    @property
    def is_known(self) -> bool:
        """Whether the visit has this result already."""
        earlier = self.visit.pathology
        return bool(
            earlier
            and plain(earlier.diagnosis or "") == plain(self.diagnosis)
            and self.result.serious in (None, earlier.serious)
        )

    def __str__(self) -> str:
        context = self.visit.context
        filed = self.visit.filing
        details = (
            filed.name,
            context.group or self.visit.lead.file,
            f"born {filed.born}" if filed.born else None,
            filed.lesion and f"lesion {filed.lesion}",
            context.site,
            str(filed.taken),
        )
        earlier = self.visit.pathology
        replaces = f", in place of {earlier.diagnosis}" if earlier else ""
        return (
            f"Line {self.line}: {self.diagnosis} for visit {self.visit.number} "
            f"({', '.join(filter(None, details))}){', known already' if self.is_known else replaces}"
        )


def match_results(store: Store, task: Task, source: TableSource) -> tuple[list[Match], list[str]]:
    """Find each row's visit, and record nothing. Also says how the table was read.

    Raises SetupError with the lines, if any row is faulty.
    """
    found: dict[int, Match] = {}
    summary = TableSummary(path_of(source), LabelReader(task, load_mapping(store.home, task)))
    needs = "`label`, and `visit`, `patient_id` or `file`"
    with open_table(source, _is_header, needs, MAX_HELD) as table, store.read() as db:
        columns = _columns(table.header)
        summary.note_columns(table, columns.items())
        for row in table.rows:
            try:
                if result := _result(summary, row, columns):
                    title = result.other or task.label(result.label).title
                    match = Match(row.line, _visit_of(db, task, row, columns), result, title)
                    if found.setdefault(match.visit.number, match).diagnosis != title:
                        raise row.problem("the visit is listed before, with another result.")
            except SetupError as error:
                summary.faults.append(str(error))
    if problems := summary.problems():
        advice = [f"Write {', '.join(task.names)} or 'other: NAME'."] if summary.unknown else []
        raise SetupError("\n".join(["Nothing was recorded.", *problems, *advice]))
    return list(found.values()), summary.lines()


def record_results(store: Store, user: User, task: Task, matches: list[Match]) -> str:
    """Record matched results, and return what was done."""
    new = [match for match in matches if not match.is_known]
    differing = list[int]()
    unsure = 0
    for match in new:
        number = match.visit.number
        result = match.result
        if visits.find(store, number).details_version != match.visit.details_version:
            raise SetupError(
                f"Visit {number} was changed meanwhile. Its result and the later ones are not "
                "recorded. Import the table again."
            )
        tasks = [task, *tasks_of(store.home, match.visit.tasks)]
        added = reviews.add(
            store, user, tasks, number, None, "pathology", result.label, result.note,
            other=result.other, serious=result.serious,
        )  # fmt: skip
        unsure += added.label == OTHER and added.serious is None
        if visits.find(store, number).contradicted:
            differing.append(number)
    said = [f"Recorded {len(new)} pathology results; {len(matches) - len(new)} were known already."]
    if differing:
        listed = ", ".join(map(str, differing))
        said.append(f"Pathology contradicts the signature of visit {listed}.")
    if unsure:
        said.append(
            f"Diagnoses that the appliance does not know count as serious ({unsure}), unless a "
            "column `serious` says no."
        )
    return " ".join([*said, review_misses(store, task) or ""]).strip()


def _columns(header: Collection[str]) -> Columns:
    people = matching_columns(header, (*UNITS["group"], *UNITS["patient"]))
    filed = filing_columns(header)
    return filed | {
        # The first alone: an empty result must not fall back on a clinical guess.
        "label": matching_columns(header, RESULT)[:1],
        "visit": matching_columns(header, VISIT),
        "patient": people or matching_columns(header, ["lesion_id"]),
        "lesion": filed["lesion"] if people else [],
        "file": file_columns(header),
        "taken": matching_columns(header, DATE),
        "site": matching_columns(header, (*COLUMNS["site"], "specimen_site", "biopsy_site")),
        "sex": matching_columns(header, COLUMNS["sex"]),
        "serious": matching_columns(header, ["serious"]),
        "note": matching_columns(header, NOTE),
        "width_mm": [],
    }


def _is_header(header: Collection[str]) -> bool:
    columns = _columns(header)
    return bool(columns["label"] and any(columns[key] for key in ("visit", "patient", "file")))


def _result(summary: TableSummary, row: Row, columns: Columns) -> Result | None:
    """None for a row that is left out, or whose label the summary reports as not understood."""
    written = row.get(*columns["label"])
    wording = re.sub(r"^other\s*:\s*", "", written, flags=re.IGNORECASE)
    known = diagnoses.interpret(summary.reader, wording)
    notes = (f"{name}: {text}" for name in columns["note"] if (text := row.get(name)))
    note = "; ".join(notes).removeprefix("note: ")
    if len(wording) > reviews.MAX_NAME or len(note) + len(wording) + 2 > MAX_NOTE:
        raise row.problem(
            f"a diagnosis may have {reviews.MAX_NAME} characters, and its notes {MAX_NOTE:,}."
        )
    if diagnoses.is_nothing_found(wording):
        return Result(OTHER, wording, False, note)
    # After "other:" may stand a known diagnosis, even one of the task's own.
    if known.label != OTHER:
        meaning = summary.meaning(row, wording)
    else:
        is_known_other = wording != written and known.serious is not None
        meaning = summary.meaning(row, written, otherwise=OTHER if is_known_other else "")
    if not (meaning and meaning.name):
        return None
    if meaning.name in summary.reader.task.names:
        label = summary.reader.task.label(meaning.name)
        return Result(
            label.name, note=note if meaning.mapped else reviews.noted(label, wording, note)
        )
    serious = values.yes_or_no(row.get(*columns["serious"]))
    return Result(OTHER, meaning.note or wording, serious, note)


def _visit_of(db: Db, task: Task, row: Row, columns: Columns) -> Visit:
    """Find the one visit that fits every detail of a row. Raises RowError otherwise."""
    filed = row_filing(row, {key: columns[key] for key in filing_columns(())})
    try:
        number, patient = (values.identifier(row.get(*columns[k])) for k in ("visit", "patient"))
    except ValueError as error:
        raise row.problem(str(error)) from None
    file = row.get(*columns["file"]).replace("\\", "/")
    if not (number or patient or file):
        raise row.problem("it names no visit, patient or file.")
    if filed.taken and filed.taken > date.today():
        raise row.problem(f"its date, {filed.taken}, is in the future.")
    fitting = [x for x in _named(db, number, patient, file, filed) if task.name in x.tasks]
    if not fitting:
        raise row.problem(f"no visit of {task.name} fits it.")
    site = row.get(*columns["site"])
    site = site if values.is_recorded(site) else ""
    for fits, why in _tests(Context(sex=_sex(row, columns)), filed, site):
        if not any(map(fits, fitting)):
            raise row.problem(f"it {why} visit {_listed(fitting)}.")
        fitting = list(filter(fits, fitting))
    if len({visit.lesion or -visit.number for visit in fitting}) == 1:
        fitting = _biopsied(fitting, filed.taken)
    if len(fitting) > 1:
        listed = _listed(fitting)
        raise row.problem(f"it fits {len(fitting)} visits ({listed}). Give the visit's number.")
    (visit,) = fitting
    if visit.is_doubtful and not number:
        raise row.problem(f"it fits visit {visit.number}, whose identity is in doubt. Settle that.")
    if not visit.can_be_diagnosed:
        raise row.problem(f"visit {visit.number} has no picture.")
    return visit


def _named(db: Db, number: str, patient: str, file: str, filed: Filing) -> list[Visit]:
    """The visits that have the row's number, patient ID and file, of those that it gives."""
    found = list[set[int]]()
    if number:
        query = "SELECT id FROM visits WHERE id = ?1 UNION SELECT visit FROM cases WHERE id = ?1"
        found.append({key for (key,) in db.execute(query, (number.lstrip("#"),))})
    if patient:
        owners = patients.with_identifier(db, patient, filed.issuer)
        owners = owners or patients.with_identifier(db, patient, "")
        found.append({key for each in owners for key in patients.visits_of(db, each.person)})
    if file:
        query = """SELECT visit, file FROM visits JOIN cases ON visit = visits.id
            WHERE instr(search, ?)"""
        rows = db.execute(query, (folded(file),))
        found.append(
            {n for n, name in rows if f"/{name}".casefold().endswith(f"/{file}".casefold())}
        )
    return [visits.load(db, key) for key in sorted(set.intersection(*found))]


def _tests(context: Context, filed: Filing, site: str) -> list[tuple[Callable[[Visit], bool], str]]:
    """What a visit must have in common with a row, each with the words for a row that fails."""

    def agrees_in(detail: str) -> Callable[[Visit], bool]:
        return lambda x: detail not in differences(context, filed, x.context, x.filing)

    def has_lesion(visit: Visit) -> bool:
        keys = lesion_key(filed.lesion), lesion_key(visit.filing.lesion)
        return not all(keys) or keys[0] == keys[1]

    def has_site(visit: Visit) -> bool:
        return not (site and visit.context.site) or sites_match(site, visit.context.site)

    def came_before(visit: Visit) -> bool:
        return not (filed.taken and visit.filing.taken) or visit.filing.taken <= filed.taken

    return [
        *((agrees_in(each), f"has another {each} than") for each in ("name", "birth date", "sex")),
        (has_lesion, "names another lesion than"),
        (has_site, "names another body site than"),
        (came_before, "has a date before"),
    ]


def _biopsied(of_lesion: list[Visit], day: date | None) -> list[Visit]:
    """Of one lesion's visits, it is the one that planned the excision, or the last before `day`."""
    planned = [x for x in of_lesion if x.signature and x.signature.plan == "excise"]
    if not day:
        return planned or of_lesion
    recent = [x for x in planned if (day - (x.filing.taken or day)).days <= WINDOW]
    return [max(recent or of_lesion, key=lambda x: (x.filing.taken, x.number))]


def _sex(row: Row, columns: Columns) -> str | None:
    try:
        return values.sex(row.get(*columns["sex"]))
    except values.Vague:
        return None


def _listed(found: list[Visit]) -> str:
    return ", ".join(str(visit.number) for visit in found[:5])
