"""`appliance score`."""

from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.options import ProtocolOption, TaskOption, sealed_settings

if TYPE_CHECKING:
    from appliance.batch.run import Batch
    from appliance.batch.summary import Summary
    from appliance.domain import Assessment, Task

PRINTED = 50  # rows, when all of them go to a file


def score(
    paths: Annotated[list[Path], typer.Argument(help="Image files, and folders of them.")],
    task: TaskOption,
    protocol: ProtocolOption = None,
    cases: Annotated[
        Path | None, typer.Option(help="A table of each file's visit and the patient's details.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .jsonl file. The same command resumes it.")
    ] = None,
    worklist: Annotated[
        bool, typer.Option("--worklist", help="Also put the visits on the workstation's worklist.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler, as tls://HOST:PORT.")
    ] = None,
) -> None:
    """Judge images. Exit status: 0 all judged, 1 some files failed, 2 could not start."""
    from appliance.batch import cluster, output
    from appliance.batch.run import Batch
    from appliance.batch.summary import Summary
    from appliance.cli import console
    from appliance.clinic.database import Store
    from appliance.clinic.jobs.saved_runs import SavedRuns
    from appliance.pipeline import Pipeline
    from appliance.runtime.services import Services

    settings = sealed_settings([cluster.scheduler_peer(scheduler)] if scheduler else [])
    if out:
        output.check_name(out)
    with ExitStack() as stack:
        store = Store(settings.home)
        services = Services.open(settings)
        pipeline = Pipeline(stack.enter_context(closing(services)), task, protocol)
        batch = Batch(pipeline, SavedRuns(store), paths, cases, out)
        summary = Summary(pipeline.task)
        rows = list[tuple[str, ...]]()
        _report_mismatches(batch)
        judge = (
            stack.enter_context(cluster.on_cluster(scheduler, pipeline, console.warn))
            if scheduler
            else None
        )
        if not scheduler:
            pipeline.in_lanes(batch.total)[0].warm_up()
        write = out and stack.enter_context(
            output.result_file(
                settings.home, out, pipeline.task, batch.journal, batch.command, console.warn
            )
        )
        with console.progress() as report:
            done = count(1)
            report("Judging", 0, batch.total)
            for result in batch.results(judge, lambda: report("Judging", next(done), batch.total)):
                if write:
                    write(result)
                if worklist:
                    from appliance.clinic.intake.submission import add_scored_file  # slow to import

                    add_scored_file(store, pipeline.task, result)
                summary.add(result)
                if not out or len(rows) < PRINTED:
                    leaning = _leaning(result, pipeline.task)
                    why = (
                        result.explanations[0]
                        if result.status == "failed"
                        else "; ".join(reason.words for reason in result.reasons)
                    )
                    answer = (result.status, result.triage or "", result.label or "")
                    rows.append((result.file, *answer, leaning, why))
    console.table(["file", "status", "triage", "label", "leaning", "reasons"], rows)
    _conclude(batch, summary, out)
    raise typer.Exit(1 if summary.statuses["failed"] else 0)


def _leaning(result: "Assessment", task: "Task") -> str:
    """A routine leaning has no score where the hospital cannot rule a serious diagnosis out."""
    if not result.leaning:
        return ""
    if "wrong_modality" in result.reasons:  # its scores mean nothing
        return ""
    if result.cannot_rule_out and not task.label(result.leaning).serious:
        return f"{result.leaning}, but cannot rule out {' or '.join(result.cannot_rule_out)}"
    neither = f", neither {result.neither:.2f}" if result.neither else ""
    score = result.scores[result.leaning] * (1 - (result.neither or 0))
    return f"{result.leaning} {score:.2f}{neither}"


def _report_mismatches(batch: "Batch") -> None:
    from appliance.cli import console
    from appliance.imaging import display_name

    if batch.table:
        bare = [display_name(file) for file in batch.files() if not batch.table.context(file)]
        console.warn_list("Rows that match no file", batch.table.rows_without_file)
        console.warn_list("Files that have no row", bare)


def _conclude(batch: "Batch", summary: "Summary", out: Path | None) -> None:
    from appliance.batch.contact_sheet import write_contact_sheet
    from appliance.cli.console import say

    pipeline = batch.pipeline
    say(
        f"\n{summary}"
        + (f" {batch.loop.resumed} were judged by an earlier run." if batch.loop.resumed else "")
    )
    if pipeline.why_invalid:
        say(f"{pipeline.why_invalid}, so the leanings are unvalidated. See `appliance commission`.")
    if pipeline.protocol.panel:
        say(pipeline.panel_note)
    if out:
        sheet = out.with_name(out.name + ".html")
        made = write_contact_sheet(
            sheet,
            pipeline.task,
            str(summary),
            batch.total,
            summary.first,
            pipeline.services.settings.threads,
        )
        say(
            f"Results: {out}. "
            + (f"Contact sheet: {sheet}." if made else f"No contact sheet: {sheet} is taken.")
        )
