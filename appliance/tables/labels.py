"""A table of labelled cases. The label stays here and never enters a Case."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import TypeVar

from appliance.config.tasks import picture_readers
from appliance.domain import CaseRole, Context, Picture, SetupError, Task
from appliance.domain.base import with_notes
from appliance.imaging import display_name, read_picture
from appliance.tables.answers import AnswersReader, finding_columns, read_findings
from appliance.tables.columns import COLUMNS, IdKind, matching_columns
from appliance.tables.context import DetailsReader
from appliance.tables.files import Files
from appliance.tables.meaning import Cancer, LabelReader, cancer_of
from appliance.tables.published import LABEL, Format, LabelRow, find_format
from appliance.tables.read import TableSource, open_table, path_of
from appliance.tables.summary import TableSummary, stop_for_problems
from appliance.tables.values import is_microscopy
from appliance.tables.visits import VisitReader

CREDIT = ("attribution", "copyright_license")  # as the ISIC Archive calls these columns
MAX_LISTED = 200_000
T = TypeVar("T")


@dataclass(frozen=True)
class Labelled:
    """One labelled case, whose image is loaded on demand."""

    load: Callable[[], Picture]
    name: str
    label: str  # a label of the task, or the name of something outside it
    context: Context
    findings: dict[str, float] = field(default_factory=dict)
    table: str = ""  # where it was listed, for the report
    line: int = 0
    role: CaseRole = "own"
    answers: dict[str, str] = field(default_factory=dict)  # to the task's questions
    path: Path | None = None  # of its file, if it is read from one
    visit: str | None = None  # equal for the pictures of one lesion on one day
    lesion: str | None = None  # as the table names it
    id_kind: IdKind | None = None  # what `context.group` names
    wording: str = ""  # the label as it is written
    diagnosis: str | None = None  # the known diagnosis, which may be finer than the label
    cancer: Cancer | None = None  # None also if the table does not say which
    columns: dict[str, str] = field(default_factory=dict)  # the cells that nothing above has read
    credit: str = ""  # of a public picture: its makers and its licence
    # A public library has its pictures' features ready, by `collect.portable_key`.
    features: Callable[[str], bytes | None] | None = None

    @property
    def isic_id(self) -> str:
        """The picture's name in the ISIC Archive, which outlasts cropping. Empty if it has none."""
        found = re.match(r"ISIC_\d{7}", Path(self.name).name)
        return found[0] if found else ""


@dataclass(frozen=True)
class LabelTable:
    """A labels table as it was read. Its cases are complete only if the summary has no problems."""

    summary: TableSummary
    cases: list[Labelled] = field(default_factory=list)
    not_found: list[Labelled] = field(default_factory=list)  # these are among the cases too


def read_labels(
    path: Path, task: Task, images: Path | None = None, care_subset: bool = False
) -> list[Labelled]:
    """Read a labels table's cases. Raises SetupError for any fault in it."""
    table = read_label_table(path, task, images, care_subset)
    stop_for_problems([table.summary])
    return table.cases


def read_label_table(
    source: TableSource,
    task: Task,
    images: Path | Files | None = None,
    care_subset: bool = False,
    mapping: Mapping[str, str] | None = None,
    most: int = MAX_LISTED,
) -> LabelTable:
    """Read a labels table, with a summary of how it was read.

    Reads on past a faulty row, so that all faults can be reported at once.

    `images` is the folder that file names start from, if it is not the table's own.
    """
    path = path_of(source)
    summary = TableSummary(path, LabelReader(task, mapping))
    with open_table(
        source, lambda header: bool(find_format(header)), "`file` and `label`"
    ) as table:
        form = find_format(table.header)
        assert form
        if care_subset and not form.care_subset:
            raise SetupError("CARE's subsets are drawn from derm7pt and MIMIC-CXR only.")
        entries = list(islice(_wanted(form.read(table), form, summary), most + 1))
    if len(entries) > most:
        raise SetupError(f"{path} has over {most:,} cases, which is the limit here. Take a sample.")
    if care_subset and form.care_subset:
        entries = form.care_subset(entries)
        summary.labels.clear()
        entries = list(_wanted(entries, form, summary))
    header = entries[0].row.cells if entries else table.header  # a format may join other tables
    files = images if isinstance(images, Files) else Files(images or form.folder(path))
    found = LabelTable(summary)
    naming, labelling = form.used(table.header)
    reader = _CaseReader(header, naming, labelling, files, summary)
    for entry in entries:
        try:
            reader.add(found, entry)
        except SetupError as error:
            summary.faults.append(str(error))
    _sum_up(found, reader.details)
    summary.note_columns(table, reader.used)
    summary.notices += reader.answers.notices()
    return found


def _wanted(entries: Iterable[LabelRow], form: Format, summary: TableSummary) -> Iterator[LabelRow]:
    """The rows that are not left out."""
    microscopy = 0
    outside = 0
    for entry in entries:
        if is_microscopy(entry.row.get(*COLUMNS["image_type"])):
            microscopy += 1
            continue
        meaning = summary.meaning(entry.row, entry.label, entry.otherwise, form.separator)
        if meaning and meaning.name is None:
            continue
        if meaning and form.most_outside and meaning.name not in summary.reader.task.names:
            outside += 1
            if outside > form.most_outside:
                continue
        yield entry
    if microscopy:
        summary.notices.append(f"Left out, since they are microscopy: {microscopy} of the rows.")
    if form.most_outside and outside > form.most_outside:
        summary.notices.append(
            f"Of {outside:,} rows outside the task, only the first {form.most_outside:,} are used."
        )


class _CaseReader:
    """Makes a case of each row of one table."""

    def __init__(
        self,
        header: Collection[str],
        naming: list[str],
        labelling: list[str],
        files: Files,
        summary: TableSummary,
    ) -> None:
        task = summary.reader.task
        self.details = DetailsReader(header)
        self.answers = AnswersReader(header, task)
        self._visits = VisitReader(header)
        self._findings = finding_columns([c for c in header if c not in labelling], task)
        self._files = files
        self._summary = summary
        self._diagnosis = cache(summary.reader.diagnosis)
        # Beside a pooled label such as "malignant", another column may give the diagnosis.
        self._finer = [c for c in matching_columns(header, LABEL) if c not in labelling]
        in_details = {column for columns in self.details.columns.values() for column in columns}
        self.used: list[tuple[str, Iterable[str]]] = [
            ("file", naming),
            ("label", labelling),
            *self.details.columns.items(),
            ("visit", [c for c in self._visits.columns if c not in in_details]),
            ("credit", CREDIT),
            ("finding", self._findings),
            ("question", self.answers.columns),
        ]
        read = {column for _, columns in self.used for column in columns}
        self._unread = [column for column in header if column and column not in read]

    def add(self, table: LabelTable, entry: LabelRow) -> None:
        """Add a row's case to the table. Raises SetupError for a fault in the row."""
        row = entry.row
        if not entry.file:
            raise row.problem("the file is missing.")
        file = self._files.find(row, entry.file)
        context = self.details.read(row)
        meaning = self._summary.tally_of(entry.label).meaning
        if not (meaning and meaning.name):
            return
        path = file or self._files.root / entry.file.replace("\\", "/")
        wordings = (entry.label, entry.otherwise, *map(row.get, self._finer))
        diagnosis = next(filter(None, map(self._diagnosis, wordings)), None)
        case = Labelled(
            load=partial(read_picture, path),
            name=display_name(path),
            label=meaning.name,
            context=context,
            findings=read_findings(row, self._findings),
            table=row.table.name,
            line=row.line,
            answers=self.answers.read(row),
            path=path,
            visit=self._visits.visit(row),
            lesion=self._visits.lesion(row),
            id_kind=self.details.id_kind(row),
            wording=entry.label,
            diagnosis=diagnosis.name if diagnosis else None,
            cancer=cancer_of(diagnosis),
            credit=", ".join(filter(None, map(row.get, CREDIT))),
            columns={column: text for column in self._unread if (text := row.get(column))},
        )
        table.cases.append(case)
        if not file:
            table.not_found.append(case)


def _sum_up(table: LabelTable, details: DetailsReader) -> None:
    summary = table.summary
    cases = table.cases
    task = table.summary.reader.task
    told = [f"of {each}" for each in details.counted()]
    if summary.problems():
        told = ["rows with a fault are not counted"]
    elif bare := sum(not case.context.group for case in cases):
        told.append(f"{bare} without a patient ID in the table")
    summary.overview.append(with_notes(f"Cases: {len(cases)}", told))
    _sum_up_visits(cases, summary)
    recorded = Counter(name for case in cases for name, value in case.context if value is not None)
    del recorded["group"], recorded["image_type"]
    if told := [f"{name} {count}" for name, count in recorded.items()]:
        summary.overview.append(f"Recorded: {', '.join(told)}")
    lost = {case.name for case in table.not_found}
    folders = Counter(str(Path(case.name).parent) for case in cases if case.name not in lost)
    if folders.keys() - {"."}:
        places = [f"{count} in {folder}" for folder, count in folders.most_common(3)]
        others = ", and others" if len(folders) > 3 else ""
        summary.overview.append(f"Images: {', '.join(places)}{others}")
    summary.notices += details.notices()
    first_of: dict[str, Labelled] = {}
    if twice := [c for c in cases if first_of.setdefault(c.name, c).label != c.label]:
        summary.notices.append(
            f"Rows that give an earlier row's file another label: {len(twice)}, from line "
            f"{twice[0].line}. A commissioning leaves such files out."
        )
    if missing := table.not_found:
        first = ", ".join(f"{Path(case.name).name} (line {case.line})" for case in missing[:5])
        summary.notices.append(f"Images not found: {len(missing)}, starting with {first}.")
    if not summary.labels:
        summary.faults.append(f"{summary.path} has no rows.")
    elif not summary.problems() and not any(case.label in task.names for case in cases):
        found = ", ".join(sorted({case.label for case in cases})[:8]) or "none"
        summary.faults.append(
            f"{summary.path} has no label of {task.name} ({', '.join(task.names)}): {found}."
        )


def _sum_up_visits(cases: list[Labelled], summary: TableSummary) -> None:
    visits = {case.visit or case.line for case in cases}
    if len(visits) < len(cases):
        summary.overview.append(f"Visits: {len(visits)}")
    kinds = Counter(case.context.image_type or "not stated" for case in cases)
    if kinds.keys() - {"not stated"}:
        counts = (f"{kind} {count}" for kind, count in sorted(kinds.items()))
        summary.overview.append(f"Image types: {', '.join(counts)}")
    elif len(visits) < len(cases) and len(picture_readers(summary.reader.task)) > 1:
        summary.notices.append(
            "Some visits have several images, and no row has an `image_type`. A commissioning takes "
            "them all for dermoscopy. If any are clinical photographs, add that column."
        )
    first_of: dict[str, Labelled] = {}
    differing = [c for c in cases if c.visit and first_of.setdefault(c.visit, c).label != c.label]
    if differing:
        later = differing[0]
        earlier = first_of[later.visit or ""]
        summary.notices.append(
            f"One lesion has two diagnoses on one day: {earlier.label} in line {earlier.line}, and "
            f"{later.label} in line {later.line}. Such rows: {len(differing)}. A commissioning "
            "leaves those lesions out."
        )


def interleave_by_label(items: Iterable[T], label: Callable[[T], str]) -> list[T]:
    """Reorder items by taking from each label in turn, so that the first few hold all labels alike."""
    by_label: dict[str, list[T]] = {}
    for item in items:
        by_label.setdefault(label(item), []).append(item)
    rounds = zip_longest(*(by_label[name] for name in sorted(by_label)))
    return [item for turn in rounds for item in turn if item is not None]
