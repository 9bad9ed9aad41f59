"""`appliance commission`: learn from the site's cases, prove the limits, measure the panel."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from pydantic import TypeAdapter

from appliance.config.files import private_folder, write_text
from appliance.config.tasks import load_task
from appliance.domain import Case, Context, Scores, SetupError, fingerprint
from appliance.evaluation.collect import Collection, Progress, collect
from appliance.pipeline import Pipeline
from appliance.probe import archive
from appliance.probe.binding import changes, panel_binding, tools_binding
from appliance.probe.calibrate import calibrate
from appliance.probe.commissioning import Commissioning
from appliance.probe.panel_weight import PanelRecord, weigh_panel
from appliance.probe.rule import within
from appliance.protocols import choose_protocol
from appliance.protocols.panel import Panel
from appliance.reports.commissioning import commissioning_report
from appliance.runtime.models import Models
from appliance.store import Store, audit, cases, worklist
from appliance.tables.labels import Labelled

PANEL_CASES = 40
T = TypeVar("T")
SCORES = TypeAdapter(Scores)


def commission(
    models: Models,
    store: Store,
    user: str,
    task_name: str,
    labelled: Sequence[Labelled],
    progress: Progress,
    protocol: str | None = None,
    panel_cases: int = PANEL_CASES,
    keep_library: bool = False,
) -> tuple[Commissioning, Collection]:
    """The commissioning in force is replaced only when the new one is whole."""
    home = models.settings.home
    task = load_task(home, task_name)
    chosen = choose_protocol(task, protocol, models.settings.debate)
    if ":" in chosen.name:
        raise SetupError(
            "An ablation cannot be commissioned. Set it under [debate] in config.toml."
        )
    binding = tools_binding(models, task)
    if chosen.panel:
        models.hash(models.default_language)  # a missing model should not show only after an hour
    with library_lock(home, task.name):
        before = _present(home, task.name, needed=keep_library)
        if keep_library and before and set(changes(before.record.binding, binding)) - {"task file"}:
            raise SetupError("The encoders have changed, so the library needs its images again.")
        found = collect(
            models, task, labelled, before.library if keep_library and before else None, progress
        )
        progress("Fitting and calibrating", 0, 1)
        made = calibrate(task, found.library, binding)
        panels = dict(before.record.panels) if before and before.record.id == made.record.id else {}
        if chosen.panel:
            pipeline = Pipeline(models, task.name, chosen.name, made)
            measured = _measure_panel(pipeline, made, found, panel_cases, progress)
            earlier = before.record.panels.get(chosen.panel) if before and keep_library else None
            # A kept library has no images to measure on, and the earlier measurement still holds.
            stands = (
                earlier
                and earlier.binding == measured.binding
                and before
                and before.record.task == task
            )
            panels[chosen.panel] = (
                earlier if earlier and stands and earlier.cases > measured.cases else measured
            )
        left_out = {why: len(which) for why, which in found.left_out.items()}
        made = replace(
            made, record=made.record.model_copy(update={"panels": panels, "left_out": left_out})
        )
        publish(home, made)
    with store.write() as db:
        audit.record(db, user, "commissioned", task=task.name, id=made.record.id, binding=binding)
    return made, found


def library_lock(home: Path, task: str) -> FileLock:
    return FileLock(private_folder(home / "locks") / f"library-{task}")


def report_location(home: Path, task: str) -> Path:
    return archive.location(home, task).with_suffix(".html")


def publish(home: Path, commissioning: Commissioning) -> None:
    page = commissioning_report(commissioning)
    archive.save(home, commissioning)
    write_text(report_location(home, commissioning.record.task.name), page)


def confirmed_cases(store: Store, task_name: str) -> list[Labelled]:
    """The workstation's cases that have a pathology result."""
    return [
        Labelled(
            partial(cases.picture, store, row["id"]),
            f"case {row['id']}",
            row["confirmed"],
            Context.model_validate_json(row["context"]),
        )
        for row in worklist.confirmed(store, task_name)
    ]


def evenly(items: Iterable[T], label: Callable[[T], str]) -> list[T]:
    """Takes from each label in turn, so that the first few hold all labels alike."""
    by_label: dict[str, list[T]] = {}
    for item in items:
        by_label.setdefault(label(item), []).append(item)
    rounds = zip_longest(*(by_label[name] for name in sorted(by_label)))
    return [item for turn in rounds for item in turn if item is not None]


def _present(home: Path, task: str, needed: bool) -> Commissioning | None:
    try:
        return archive.load(home, task)
    except SetupError:
        if needed:
            raise
        return None  # commissioning afresh is the cure for a damaged file


def _measure_panel(
    pipeline: Pipeline, made: Commissioning, found: Collection, count: int, progress: Progress
) -> PanelRecord:
    models, task, protocol = pipeline.models, pipeline.task, pipeline.protocol
    binding = panel_binding(models, pipeline.prompts, protocol.panel or "", protocol.rules)
    usable = {
        entry.patient or entry.digest: (entry, held_out)
        for entry, held_out in zip(made.library.entries, made.record.held_out, strict=True)
        if entry.label in task.names and entry.digest in found.sources
    }
    sample, heard = evenly(usable.values(), lambda pair: pair[0].label)[:count], []
    for number, (entry, held_out) in enumerate(sample):
        progress("Measuring the panel", number, len(sample))
        source = found.sources[entry.digest]
        # Only a debate reads the tools' findings and the patient's details.
        told = (made.record.id, source.context.model_dump()) if protocol.panel == "debate" else ()
        recipe = fingerprint(protocol.panel, binding, task.model_dump(), told)
        if not (stored := models.cache.get(entry.digest, recipe)):
            look = pipeline.look_at(
                Case(source.name, source.load(), source.context), True, held_out
            )
            opinion, _ = pipeline.hear(Panel(look, protocol.rules, lambda _: None))
            if opinion is None:
                continue
            stored = SCORES.dump_json(opinion.scores)
            models.cache.put(entry.digest, recipe, stored)
        heard.append((entry.label, within(task, held_out), SCORES.validate_json(stored)))
    progress("Measuring the panel", len(sample), len(sample))
    return weigh_panel(task, heard, binding, informed=protocol.panel == "debate")
