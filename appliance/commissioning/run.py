"""`appliance commission`: fit a classifier, set its thresholds, and measure the panel."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from appliance.commissioning import archive, versions
from appliance.commissioning.binding import (
    machine,
    panel_binding,
    reference_vectors,
    reproduces_reference_scores,
    tools_binding,
)
from appliance.commissioning.calibrate import calibrate
from appliance.commissioning.collect import MAX_CASES, Collection, Progress, check_size, collect
from appliance.commissioning.encoders import candidate_recipes, fit_best
from appliance.commissioning.panel import measure_panel
from appliance.commissioning.pooling import check_sources
from appliance.commissioning.record import Approval, CalibrationRecord, Commissioning
from appliance.committee.learning_curve import learning_curve
from appliance.committee.settings import measure_settings
from appliance.config.tasks import load_task, picture_readers
from appliance.decision.calibration import changed_parts
from appliance.domain import SetupError, Task, patient_key, plain
from appliance.domain.base import now
from appliance.domain.interfaces import CONSOLE, AuditTrail
from appliance.protocols.catalogue import choose_protocol
from appliance.protocols.plugins import load_plugins
from appliance.runtime.services import Services
from appliance.tables.files import Files
from appliance.tables.labels import Labelled, LabelTable, read_label_table
from appliance.tables.read import TableSource
from appliance.tables.summary import stop_for_problems
from appliance.vision.classifier.library import Library
from appliance.vision.classifier.model import FEWEST, fit
from appliance.vision.recipe import Recipe

PANEL_CASES = 40


def commission(
    services: Services,
    trail: AuditTrail,
    user: str,
    task_name: str,
    labelled: Sequence[Labelled],
    progress: Progress,
    protocol: str | None = None,
    panel_cases: int = PANEL_CASES,
    keep_library: bool = False,
    approver: str | None = CONSOLE,
) -> tuple[Commissioning, Collection]:
    """Make a new version of a task.

    With no `approver` it is a draft, and the one in force stays.
    """
    home = trail.home
    task = load_task(trail.home, task_name)
    load_plugins(services.settings)
    chosen = choose_protocol(task, protocol, services.settings)
    if chosen.settings:
        raise SetupError("A protocol's options cannot be commissioned. Set them in config.toml.")
    panel_binding(services, chosen)  # a missing model should not show only after an hour
    with versions.locked(trail, task.name):
        old = versions.in_force(home, task.name)
        recipes, kept = _starting_point(services, task, keep_library)
        found = collect(services, task, recipes, labelled, kept, progress)
        main, *others = picture_readers(task)

        def fitting(reader: str) -> Callable[[float], None]:
            progress(stage := f"Fitting the {reader} reader", 0, 100)
            return lambda share: progress(stage, round(100 * share), 100)

        classifier, offers = fit_best(services, task, recipes, found.library, fitting(main))
        recipe = classifier.library.recipe
        classifiers = {main: classifier}
        for reader in others:
            if (library := found.library(recipe, reader)).entries:
                classifiers[reader] = fit(task, library, advance=fitting(reader))
        for each in classifiers.values():
            check_sources(each.library, set(found.sources))
        binding = tools_binding(services, task, recipe)
        # A miss limit that was chosen stands until the task file's limits are edited.
        in_force = old.task.limits if old and old.file_limits == task.limits else task.limits
        references = reference_vectors(services, recipe)
        made = calibrate(task.replace(limits=in_force), classifiers, binding, references, progress)
        new = made.calibration.replace(file_limits=None if in_force == task.limits else task.limits)
        panels = dict(old.panels) if old and old.id == new.id else {}
        if chosen.panel:
            weight = measure_panel(services, chosen, made, found.sources, panel_cases, progress)
            # A kept library has no images to measure on, and the earlier measurement still holds.
            same = old and kept and old.task_in_file.differs_only_in_codes(task)
            earlier = old.panels.get(chosen.panel) if old and same else None
            if earlier and earlier.binding == weight.binding and earlier.cases > weight.cases:
                weight = earlier
            panels[chosen.panel] = weight
        names = [*(part.encoder for part in recipe.parts), *map(services.model_name, chosen.roles)]
        progress("Measuring the other miss limits", 0, 1)
        new = new.replace(
            version=versions.next_number(home, task.name),
            made_by=user,
            approval=Approval(by=approver, at=now()) if approver else None,
            changes=_changes(home, old, made, set(panels)),
            site=services.settings.site_name,
            models={name: services.models.hash(name) for name in names},
            machine=machine(services, recipe),
            panels=panels,
            offers=offers,
            settings=measure_settings(new, made.held_out),
            learning_curve=learning_curve(task, classifier),
            left_out={why: len(which) for why, which in found.left_out.items()},
        )
        made = replace(made, calibration=new)
        action = "commissioned" if approver else "commissioning drafted"
        progress("Saving", 0, 1)
        versions.save_version(trail, made, bool(approver), user, action, binding=binding)
    return made, found


def _starting_point(
    services: Services, task: Task, keep: bool
) -> tuple[list[Recipe], list[Library]]:
    """Choose the recipes to try, and load the libraries that are to be kept.

    A kept library has no images, so it goes on with its own recipe or not at all.
    """
    settings = services.settings
    if not (kept := archive.load(settings.home, task.name, whole=True) if keep else None):
        return candidate_recipes(settings, task), []
    recipe = kept.calibration.recipe
    moved = set(changed_parts(kept.calibration.binding, tools_binding(services, task, recipe))) - {
        "task file"
    }
    if moved or not reproduces_reference_scores(services, kept):
        raise SetupError("The encoders have changed, so the library needs its images again.")
    return [recipe], [each.library for each in kept.classifiers.values()]


def _changes(
    home: Path, old: CalibrationRecord | None, made: Commissioning, panels: set[str]
) -> tuple[str, ...]:
    new = made.calibration
    before = archive.read_entries(archive.location(home, new.task.name)) if old else []
    told = versions.describe_changes(before, made.entries)
    if old:
        told += [f"another {part}" for part in changed_parts(old.binding, new.binding)]
        told += [f"{name} added" for name in sorted(panels - set(old.panels))]
        told += [f"{name} no longer commissioned" for name in sorted(set(old.panels) - panels)]
    return tuple(told)


def table_cases(
    path: Path, task: Task, images: Path | None, source: str | None, imported: bool
) -> list[Labelled]:
    """Read a labels table's cases. Raises SetupError for any fault in it."""
    return usable_cases(
        [read_commissioning_table(path, task, images, source, imported)], adding=True
    )


def read_commissioning_table(
    file: TableSource,
    task: Task,
    images: Path | Files | None,
    source: str | None,
    imported: bool,
    mapping: Mapping[str, str] | None = None,
) -> LabelTable:
    """Read a labels table as the hospital's own or as imported.

    `source` names the camera of rows that name none.
    """
    if len(source or "") > 64:
        raise SetupError("A source's name may have 64 characters.")
    table = read_label_table(file, task, images, mapping=mapping, most=MAX_CASES)
    cases = [
        replace(
            case,
            role="imported" if imported else "own",
            context=case.context.replace(source=case.context.source or plain(source or "") or None),
        )
        for case in table.cases
    ]
    return replace(table, cases=cases)


def usable_cases(tables: Sequence[LabelTable], adding: bool, how: str = "") -> list[Labelled]:
    """Return the tables' cases, or raise SetupError for any fault that shows without a model."""
    stop_for_problems((table.summary for table in tables), how)
    cases = [case for table in tables for case in table.cases]
    check_size(len(cases))
    if not adding and cases and len(cases) == sum(len(table.not_found) for table in tables):
        raise SetupError(f"No image could be used. None was found, starting with {cases[0].name}.")
    return cases


def too_few(task: Task, cases: Sequence[Labelled]) -> str | None:
    """Say in words if there are too few cases to learn from.

    At best: the images may yet turn out to be unreadable, or copies, or of one patient.
    """
    patients = {(case.label, patient_key(case.context.group) or case.name) for case in cases}
    counts = Counter(label for label, _ in patients)
    if sum(counts[name] >= FEWEST for name in task.names) < 2:
        have = ", ".join(f"{counts[name]} {name}" for name in task.names)
        return (
            f"Every row is understood. Too few cases to learn from: two labels need {FEWEST} "
            f"patients each, and there are at most {have}."
        )
    return None
