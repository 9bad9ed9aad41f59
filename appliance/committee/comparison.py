"""Another version beside the one in force: its figures, the cases that change, the names it loses."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from appliance.commissioning import archive, versions
from appliance.commissioning.held_out import JudgedVisit
from appliance.commissioning.record import CalibrationRecord
from appliance.committee.answers import percentage
from appliance.committee.figures import Impact, load_impact, version_file
from appliance.committee.forecast import forecast
from appliance.committee.tables import Rows, headline
from appliance.committee.tallies import truths
from appliance.config.files import file_stamp
from appliance.domain import Refused
from appliance.vision.exhibits.names import Note, load_notes, pattern_names


@dataclass(frozen=True)
class Change:
    """A confirmed case that both versions judged held out, with different results."""

    digest: str
    file: str
    truth: str
    before: str
    after: str
    effect: str  # one of EFFECTS


EFFECTS = (
    "newly missed",
    "no longer missed",
    "no longer spared",
    "newly spared",
    "changed in another way",
)


@dataclass(frozen=True)
class Comparison:
    """How another version differs from the one in force."""

    figures: Rows
    shared: int  # the confirmed cases that both have judged
    changes: list[Change]  # the most worrying first
    names_lost: list[str]  # of the atlas's patterns

    @property
    def summary(self) -> str:
        if not self.shared:
            return "No confirmed case was tested under both versions, so none can be compared."
        counts = Counter(change.effect for change in self.changes)
        parts = ", ".join(f"{count} {effect}" for effect, count in counts.items())
        changed = f"{len(self.changes)} of the {self.shared} confirmed cases that both versions judged would change"
        return f"{changed}: {parts}." if parts else f"{changed}."


def compare_versions(
    home: Path, task: str, number: int | None, mix: Mapping[str, float] | None = None
) -> Comparison:
    """Set a version, by default the latest, beside the one in force."""
    if not (in_force := archive.location(home, task)).exists():
        raise Refused("No version is in force, so there is nothing to compare it with.")
    other = version_file(home, task, number) if number else versions.paths(home, task)[-1]
    record = archive.read_record(other)
    present = archive.read_record(in_force)
    if record.version == present.version:
        raise Refused(f"Version {record.version} is the one in force. Name another.")
    before = {visit.entry.digest: visit for visit in archive.read_visits(in_force)}
    both_held_out = present.cross_validated and record.cross_validated
    shared = [v for v in archive.read_visits(other) if both_held_out and v.entry.digest in before]
    changes = [
        _change(record, before[visit.entry.digest], visit, truth.title, truth.is_serious)
        for visit, truth in zip(shared, truths(record, shared), strict=True)
    ]
    return Comparison(
        figures=_figures(home, task, [present, record], mix or {}),
        shared=len(shared),
        changes=sorted(
            (change for change in changes if change.before != change.after),
            key=lambda change: EFFECTS.index(change.effect),
        ),
        names_lost=sorted(_names(home, task, in_force) - _names(home, task, other)),
    )


def _figures(
    home: Path, task: str, records: list[CalibrationRecord], typed: Mapping[str, float]
) -> Rows:
    """Both are weighed to one mix, so that a change of mix does not pass for a change of skill."""
    impacts = dict[int, Impact]()
    for record in records:
        try:
            impacts[record.version] = load_impact(home, task, record.version)
        except Refused:
            continue  # it has no held-out results, which its column then shows
    mix = _shared_mix(list(impacts.values()), typed)
    columns = []
    for record in records:
        column = {"Miss limit": percentage(record.task.limits.urgent)}
        if impact := impacts.get(record.version):
            column["Held-out visits"] = f"{impact.visits:,}"
            column |= headline(impact, forecast(impact.tallies, mix))
        if impact and (measured := record.performance) and measured.auroc is not None:
            column["AUROC"] = f"{measured.auroc:.3f}"
            column["Balanced accuracy"] = f"{measured.balanced_accuracy:.3f}"
        columns.append(column)
    now, then = records
    header = ["Per 1,000 visits", f"Version {now.version}, in force", f"Version {then.version}"]
    names = columns[1] | columns[0]
    return [header, *([name, *(c.get(name, "not measured") for c in columns)] for name in names)]


def _shared_mix(impacts: list[Impact], typed: Mapping[str, float]) -> dict[str, float]:
    """The last version's mix, or the typed one, among the diagnoses that all have."""
    if not impacts:
        return {}
    known = impacts[0].mix
    shares = {name: part for name, part in impacts[-1].at(typed).mix.items() if name in known}
    return {name: part / (sum(shares.values()) or 1) for name, part in shares.items()}


def _change(
    record: CalibrationRecord, before: JudgedVisit, after: JudgedVisit, truth: str, serious: bool
) -> Change:
    def result(visit: JudgedVisit) -> str:
        if visit.suggested in record.task.names:
            return f"{visit.triage}: {record.task.label(visit.suggested).title}"
        return visit.triage or "handed back"

    cleared = before.triage == "routine", after.triage == "routine"
    missed, caught, not_spared, spared, otherwise = EFFECTS
    effects = {
        (False, True): missed if serious else spared,
        (True, False): caught if serious else not_spared,
    }
    entry = after.entry
    return Change(
        digest=entry.digest,
        file=entry.listed_as,
        truth=entry.wording or truth,
        before=result(before),
        after=result(after),
        effect=effects.get(cleared, otherwise),
    )


def _names(home: Path, task: str, path: Path) -> set[str]:
    return _pattern_names(path, tuple(file_stamp(path)), load_notes(home, task))


@lru_cache(maxsize=8)
def _pattern_names(path: Path, stamp: tuple[int, ...], notes: tuple[Note, ...]) -> set[str]:
    """The file's stamp is part of the cache's key, so a changed file is read again."""
    if not (notes or any(entry.findings for entry in archive.read_entries(path))):
        return set()  # and reading the classifier is slow
    return set(pattern_names(archive.read_classifier(path), notes).values())
