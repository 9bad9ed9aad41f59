"""The report's tables of sensitivity, specificity and predictive values, and its confusion matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence

from appliance.commissioning.held_out import JudgedVisit
from appliance.commissioning.record import CalibrationRecord
from appliance.committee.tables import Rows
from appliance.committee.tallies import truths
from appliance.domain import Task, ranked
from appliance.metrics.accuracy import Accuracy, accuracy
from appliance.metrics.performance import Rate
from appliance.reports.pages import upfirst


def of_triage(record: CalibrationRecord, visits: Sequence[JudgedVisit]) -> Rows:
    """How well the first answer picks out serious cases, with a handed-back visit counted each way."""
    known = truths(record, visits)
    serious = [truth.is_serious for truth in known]
    not_cleared = [visit.triage != "routine" for visit in visits]
    rows = _rows(
        'A "yes" is',
        {
            "called serious or handed back": accuracy(serious, not_cleared),
            "called serious": accuracy(serious, [visit.triage == "serious" for visit in visits]),
        },
    )
    for title in sorted({truth.title for truth in known if truth.is_serious}):
        caught = [said for said, t in zip(not_cleared, known, strict=True) if t.title == title]
        rows.append(
            [f"Called serious or handed back: {title}", str(Rate.among(caught)), "", "", ""]
        )
    return rows


def of_diagnoses(task: Task, visits: Sequence[JudgedVisit], said: Sequence[str | None]) -> Rows:
    """How well the suggestions, or the leanings, pick out each diagnosis from all other visits."""
    by_label = {
        label.title: accuracy(
            [visit.entry.label == label.name for visit in visits],
            [name == label.name for name in said],
        )
        for label in task.labels
    }
    return _rows("Diagnosis", by_label)


def leanings(task: Task, visits: Sequence[JudgedVisit]) -> list[str]:
    return [ranked(task.within(visit.class_scores))[0] for visit in visits]


def confusion(task: Task, visits: Sequence[JudgedVisit]) -> Rows:
    """Count the visits by true diagnosis, in rows, and by leaning, in columns."""
    titles = {label.name: upfirst(label.title) for label in task.labels}
    true_titles = [titles.get(visit.entry.label, "None of these") for visit in visits]
    counts = Counter(zip(true_titles, leanings(task, visits), strict=True))
    return [["True diagnosis", *(f"Leans to {label.title}" for label in task.labels)]] + [
        [title, *(str(counts[title, name]) for name in task.names)]
        for title in (*titles.values(), "None of these")
        if title in true_titles
    ]


def _rows(heading: str, measured: Mapping[str, Accuracy]) -> Rows:
    return [[heading, "Sensitivity", "Specificity", "PPV", "NPV"]] + [
        [upfirst(name), *(str(rate) for _, rate in each)] for name, each in measured.items()
    ]
