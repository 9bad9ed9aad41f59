"""`appliance commission` and `appliance evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from appliance.cli.options import ProtocolOption, TaskOption, sealed_settings

LABELS_HELP = "A table with `file` and `label`, or a public data set's own label file."
Images = Annotated[Path | None, typer.Option(help="The images' folder, if not the table's own.")]
LabelMap = Annotated[
    Path | None,
    typer.Option(help="A table with `label` and `means`. Commissioning remembers it for the task."),
]


def commission(
    task: TaskOption,
    labels: Annotated[Path | None, typer.Argument(help=LABELS_HELP)] = None,
    protocol: ProtocolOption = None,
    panel_cases: Annotated[
        int, typer.Option(min=0, help="Confirmed cases to measure the panel on.")
    ] = 40,
    confirmed: Annotated[
        bool,
        typer.Option(
            "--confirmed", help="Add the workstation's visits that have a pathology result."
        ),
    ] = False,
    keep_library: Annotated[
        bool,
        typer.Option("--keep-library", help="Add to the present library instead of replacing it."),
    ] = False,
    learn_from: Annotated[
        list[Path] | None,
        typer.Option(
            help="A public library's name, or another hospital's table. It only teaches. Repeatable."
        ),
    ] = None,
    source: Annotated[str | None, typer.Option(help="The camera of the table's cases.")] = None,
    draft: Annotated[bool, typer.Option("--draft", help="Leave it for approval.")] = False,
    images: Images = None,
    label_map: LabelMap = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only show how the tables are read. Changes nothing.")
    ] = False,
) -> None:
    """Learn a task from the hospital's confirmed cases, and check its error limits on them."""
    from appliance import api
    from appliance.cli import console
    from appliance.commissioning.collect import UNREADABLE

    sealed_settings()
    if check:
        api.check_tables(
            labels, task, adding=confirmed or keep_library, learn_from=learn_from or (),
            source=source, images=images, label_map=label_map, tell=console.say,
        )  # fmt: skip
        console.say("The tables can be read. No image was opened, and nothing was changed.")
        return
    with console.progress() as report:
        made = api.commission(
            labels, task, protocol, panel_cases=panel_cases, confirmed=confirmed,
            keep_library=keep_library, learn_from=learn_from or (), source=source, draft=draft,
            images=images, label_map=label_map, progress=report, tell=console.say,
        )  # fmt: skip
    for why, which in made.left_out.items():
        console.warn_list(f"Left out: {why}", which)
    record = made.calibration
    console.say("\n".join(made.findings))
    if (held_out := record.performance) and held_out.auroc is not None:
        console.say(f"Held out: AUROC {held_out.auroc:.3f}; a suggestion for {held_out.coverage}.")
    state = "a draft; see `appliance commissionings approve`" if draft else "in force"
    console.say(
        f"Version {record.version} ({'; '.join(record.changes) or 'no changes'}) is {state}."
    )
    console.say(f"Report: {made.report}")
    raise typer.Exit(1 if UNREADABLE in made.left_out else 0)


def evaluate(
    labels: Annotated[Path, typer.Argument(help=LABELS_HELP)],
    task: TaskOption,
    out: Annotated[Path, typer.Option(help="A folder. The same command resumes it.")],
    protocol: Annotated[
        list[str] | None,
        typer.Option(
            help="Repeat it to compare. Variants: P:prompts=FOLDER, P:model=NAME, "
            "debate:without=ROLE_OR_TOOL, debate:rounds=N."
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="A fixed sample, spread evenly over the labels.")
    ] = None,
    one_at_a_time: Annotated[
        bool,
        typer.Option(
            "--one-at-a-time", help="Judge the source as for single visits, not by folder."
        ),
    ] = False,
    care_subset: Annotated[
        bool,
        typer.Option("--care-subset", help="Keep the CARE paper's subset of derm7pt or MIMIC-CXR."),
    ] = False,
    zero_shot: Annotated[
        bool, typer.Option("--zero-shot", help="Leave the task's commissioning out.")
    ] = False,
    images: Images = None,
    label_map: LabelMap = None,
) -> None:
    """Measure protocols on confirmed cases that the task was not commissioned on."""
    from appliance import api
    from appliance.cli import console

    sealed_settings()
    with console.progress() as report:
        found = api.evaluate(
            labels, task, protocol, out=out, limit=limit, one_at_a_time=one_at_a_time,
            care_subset=care_subset, zero_shot=zero_shot, images=images, label_map=label_map,
            progress=report, tell=console.say,
        )  # fmt: skip
    show_metrics(found.metrics)
    failed = [r for r in next(iter(found.results.values())) if r.status == "failed"]
    console.warn_list(
        "Failed, and counted as wrong", [f"{r.file}: {r.explanations[0]}" for r in failed]
    )
    if known := found.metrics["left_out_as_commissioned"]:
        console.warn(
            f"Not counted: {known} cases that {task} was commissioned on, or of the same patients."
        )
    console.say(f"Report: {out / 'report.html'}")
    raise typer.Exit(1 if failed else 0)


def show_metrics(metrics: dict[str, Any]) -> None:
    """Print each protocol's headline figures as a table."""
    from appliance.cli import console

    figures = ("accuracy", "balanced_accuracy", "macro_f1", "youden", "auroc")
    counts = ("coverage", "error_among_suggested")
    console.table(
        ["protocol", "accuracy", "balanced", "F1", "Youden", "AUROC", "suggested", "wrongly"],
        [
            [
                name,
                *("n/a" if measured[key] is None else f"{measured[key]:.3f}" for key in figures),
                *(f"{measured[key]['count']}/{measured[key]['of']}" for key in counts),
            ]
            for name, measured in metrics["protocols"].items()
        ],
    )
