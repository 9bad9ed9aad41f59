"""`appliance evaluate`: protocols on a labelled table."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from appliance.config.files import check_replaceable, write_text
from appliance.config.tasks import shows_skin
from appliance.domain import Assessment, Case, SetupError, Task, UnreadableFile, fingerprint
from appliance.evaluation.collect import Progress
from appliance.evaluation.commission import evenly
from appliance.evaluation.significance import compare
from appliance.pipeline import Pipeline
from appliance.probe import shift
from appliance.probe.metrics import Outcome, measure
from appliance.probe.subgroups import measure_fairness
from appliance.reports.evaluation import evaluation_report
from appliance.store import Store
from appliance.store.journal import Journal
from appliance.store.recent import WINDOW
from appliance.tables.labels import Labelled
from appliance.tables.write import csv_line, result_cells, result_header

ALONE = " (panel alone)"


@dataclass(frozen=True)
class Judged:
    cases: list[Labelled]
    results: dict[str, list[Assessment]]  # by protocol, in the order of the cases
    left_out: int  # for being in the commissioning


def judge_table(
    pipelines: Sequence[Pipeline],
    store: Store,
    cases: Sequence[Labelled],
    out: Path,
    progress: Progress,
    limit: int | None = None,
    one_at_a_time: bool = False,
) -> Judged:
    """Case by case, so that all protocols share one look at the image."""
    task, commissioning = pipelines[0].task, pipelines[0].commissioning
    if limit:
        own = [case for case in cases if case.label in task.names]
        cases = evenly(sorted(own, key=lambda c: fingerprint(Path(c.name).name)), lambda c: c.label)
    total, counted, left_out = min(limit or len(cases), len(cases)), list[Labelled](), 0
    results: dict[str, list[Assessment]] = {pipeline.protocol.name: [] for pipeline in pipelines}
    runs = [
        (p, p.identity, Journal(store, fingerprint(str(out.resolve()), p.protocol.name)))
        for p in pipelines
    ]
    for labelled in cases:
        if len(counted) == total:
            break
        progress("Judging", len(counted) + (0 if limit else left_out), total)
        try:
            case = Case(labelled.name, labelled.load(), labelled.context)
        except UnreadableFile as error:
            for pipeline in pipelines:
                failure = Assessment.failed(labelled.name, str(error), pipeline.provenance)
                results[pipeline.protocol.name].append(failure)
            counted.append(labelled)
            continue
        if commissioning and commissioning.library.related(case).any():
            left_out += 1
            continue
        counted.append(labelled)
        for pipeline, identity, journal in runs:
            stamp = fingerprint(identity, case.picture.digest, case.context.model_dump())
            if not (result := journal.get(case.file, stamp)):
                result = pipeline.assess(case, cached=True)
                journal.put(stamp, result, case.patient)
            results[pipeline.protocol.name].append(result)
    progress("Judging", total, total)
    if not any(case.label in task.names for case in counted):
        raise SetupError(
            f"{task.name} was commissioned on these cases or their patients, so they cannot "
            "measure it. Use other cases."
        )
    release = _as_they_come if one_at_a_time else _by_folder
    return Judged(counted, {name: release(own) for name, own in results.items()}, left_out)


def _fresh_window() -> shift.Window:
    """An evaluation neither reads nor disturbs the site's own window."""
    entries: dict[str, float] = {}

    def observe(key: str, evidence: float) -> list[float]:
        entries.setdefault(key, evidence)
        return list(entries.values())[-WINDOW:]

    return observe


def _as_they_come(results: list[Assessment]) -> list[Assessment]:
    window = _fresh_window()
    return [shift.withhold(r, shift.shifted([shift.readings([r])], window)[0]) for r in results]


def _by_folder(results: list[Assessment]) -> list[Assessment]:
    folders = defaultdict(list)
    for result in results:
        folders[Path(result.file).parent].append(result)
    verdicts = shift.shifted([shift.readings(own) for own in folders.values()], _fresh_window())
    doubts = dict(zip(folders, verdicts, strict=True))
    return [shift.withhold(result, doubts[Path(result.file).parent]) for result in results]


def write_evaluation(task: Task, judged: Judged, out: Path) -> dict[str, Any]:
    outcomes, protocols = {}, {}
    for name, results in judged.results.items():
        pairs = list(zip(judged.cases, results, strict=True))
        outcomes[name] = [Outcome(c.label, r.scores, r.label, c.context) for c, r in pairs]
        protocols[name] = _figures(task, outcomes[name]) | {
            "validated": any(result.validated for result in results),
            "median_seconds": statistics.median(result.provenance.seconds for result in results),
            "median_tokens": statistics.median(result.provenance.tokens for result in results),
            "models": results[0].provenance.models,
            "commissioning": results[0].provenance.commissioning,
        }
        # A commissioned protocol's scores are mostly the tools'. Baselines compare with its panel.
        heard = [result for result in results if result.panel_scores]
        if name != "auto" and any(result.panel_scores != result.scores for result in heard):
            alone = zip(outcomes[name], results, strict=True)
            outcomes[name + ALONE] = [
                replace(o, scores=r.panel_scores or {}, label=None) for o, r in alone
            ]
            protocols[name + ALONE] = _figures(task, outcomes[name + ALONE]) | {"validated": False}
    metrics = {
        "format": 1,
        "task": task.name,
        "cases": len(judged.cases),
        "left_out_as_commissioned": judged.left_out,
        "protocols": protocols,
        "comparisons": [
            {"first": first, "second": second, **compare(task, outcomes[first], outcomes[second])}
            for first, second in combinations(outcomes, 2)
        ],
    }
    lines = [csv_line([*result_header(task.names), "truth"])] + [
        csv_line([*result_cells(result, task.names), case.label])
        for results in judged.results.values()
        for case, result in zip(judged.cases, results, strict=True)
    ]
    write_text(out / "cases.csv", "".join(lines))
    write_text(out / "metrics.json", json.dumps(metrics, indent=1))
    write_text(out / "report.html", evaluation_report(task, metrics, outcomes))
    return metrics


def check_folder(out: Path) -> None:
    """Only an earlier evaluation's files may be replaced."""
    marks = {
        "cases.csv": "file,status,label,leaning",
        "metrics.json": "left_out_as_commissioned",
        "report.html": "Second Reader",
    }
    for name, mark in marks.items():
        check_replaceable(out / name, mark)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)


def _figures(task: Task, outcomes: list[Outcome]) -> dict[str, Any]:
    fairness = measure_fairness(task, outcomes, shows_skin(task))
    by_attribute = {name: measured.model_dump() for name, measured in fairness.items()}
    return measure(task, outcomes).model_dump() | {"fairness": by_attribute}
