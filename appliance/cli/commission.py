"""`appliance commission` and `appliance evaluate`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from appliance.cli.options import ProtocolOption, TaskOption, sealed_settings

LABELS_HELP = "A table with `file` and `label`, or a public data set's own label file."
Images = Annotated[Path | None, typer.Option(help="The images' folder, if not the table's own.")]


def commission(
    task: TaskOption,
    labels: Annotated[Path | None, typer.Argument(help=LABELS_HELP)] = None,
    protocol: ProtocolOption = None,
    panel_cases: Annotated[int, typer.Option(min=0, help="Cases to measure the panel on.")] = 40,
    confirmed: Annotated[
        bool,
        typer.Option(
            "--confirmed", help="Add the workstation's cases that have a pathology result."
        ),
    ] = False,
    keep_library: Annotated[
        bool,
        typer.Option("--keep-library", help="Add to the present library instead of replacing it."),
    ] = False,
    images: Images = None,
) -> None:
    """Learn a task from the site's labelled cases, and prove its error limits there."""
    from appliance.cli import console
    from appliance.config.tasks import load_task
    from appliance.domain import SetupError
    from appliance.evaluation import commission as work
    from appliance.evaluation.collect import UNREADABLE
    from appliance.reports.commissioning import findings
    from appliance.runtime.models import Models
    from appliance.store import Store, audit
    from appliance.tables.labels import read_labels

    if not (labels or confirmed or keep_library):
        raise SetupError("Give a labels table, --confirmed or --keep-library.")
    settings = sealed_settings()
    cases = read_labels(labels, load_task(settings.home, task), images) if labels else []
    store = Store(settings.home)
    cases += work.confirmed_cases(store, task) if confirmed else []
    with closing(Models(settings)) as models, console.progress() as report:
        made, found = work.commission(
            models, store, audit.CONSOLE, task, cases, report, protocol, panel_cases, keep_library
        )
    for why, which in found.left_out.items():
        console.warn_list(f"Left out: {why}", which)
    performance = made.record.performance
    console.say("\n".join(findings(made.record)))
    console.say(
        f"Held out: AUROC {performance.auroc:.3f}; a suggestion for {performance.coverage}."
    )
    console.say(f"Report: {work.report_location(settings.home, task)}")
    raise typer.Exit(1 if UNREADABLE in found.left_out else 0)


def evaluate(
    labels: Annotated[Path, typer.Argument(help=LABELS_HELP)],
    task: TaskOption,
    out: Annotated[Path, typer.Option(help="A folder. The same command resumes it.")],
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            help="Repeat it to compare. Ablations: debate:without=ROLE_OR_TOOL, debate:rounds=N."
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="A fixed sample, spread evenly over the labels.")
    ] = None,
    one_at_a_time: Annotated[
        bool,
        typer.Option(
            "--one-at-a-time", help="Judge the source as for single cases, not by folder."
        ),
    ] = False,
    care_subset: Annotated[
        bool,
        typer.Option("--care-subset", help="Keep the CARE paper's subset of derm7pt or MIMIC-CXR."),
    ] = False,
    images: Images = None,
) -> None:
    """Measure protocols on labelled cases that the task was not commissioned on."""
    from appliance.cli import console
    from appliance.evaluation.evaluate import check_folder, judge_table, write_evaluation
    from appliance.pipeline import Pipeline
    from appliance.probe import archive
    from appliance.runtime.models import Models
    from appliance.store import Store
    from appliance.tables.labels import read_labels

    settings = sealed_settings()
    with closing(Models(settings)) as models, console.progress() as report:
        commissioning, names = archive.load(settings.home, task), dict.fromkeys(protocol or [""])
        pipelines = [Pipeline(models, task, name, commissioning) for name in names]
        cases = read_labels(labels, pipelines[0].task, images, care_subset)
        check_folder(out)
        judged = judge_table(
            pipelines, Store(settings.home), cases, out, report, limit, one_at_a_time
        )
    show_metrics(write_evaluation(pipelines[0].task, judged, out))
    failed = [r for r in next(iter(judged.results.values())) if r.status == "failed"]
    console.warn_list(
        "Failed, and counted as wrong", [f"{r.file}: {r.explanations[0]}" for r in failed]
    )
    if judged.left_out:
        console.warn(
            f"Not counted: {judged.left_out} cases that {task} was commissioned on, or of the same patients."
        )
    console.say(f"Report: {out / 'report.html'}")
    raise typer.Exit(1 if failed else 0)


def show_metrics(metrics: dict[str, Any]) -> None:
    from appliance.cli import console

    figures = ("accuracy", "balanced_accuracy", "macro_f1", "youden", "auroc")
    counts = ("coverage", "error_among_suggested")
    console.table(
        ["protocol", "accuracy", "balanced", "F1", "Youden", "AUROC", "suggested", "wrongly"],
        [
            [
                name,
                *("n/a" if own[key] is None else f"{own[key]:.3f}" for key in figures),
                *(f"{own[key]['count']}/{own[key]['of']}" for key in counts),
            ]
            for name, own in metrics["protocols"].items()
        ],
    )
