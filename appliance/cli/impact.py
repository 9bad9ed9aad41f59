"""`appliance impact`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.options import MixOption, TaskOption, sealed_settings

if TYPE_CHECKING:
    from appliance.committee.figures import Impact


def impact(
    task: TaskOption,
    mix: MixOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    version: Annotated[
        int | None, typer.Option(min=1, help="A version's number. By default, the one in force.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also show the groups of a column. Repeatable."),
    ] = None,
    pdf: Annotated[
        Path | None, typer.Option(help="Also write the committee's report to this .pdf file.")
    ] = None,
) -> None:
    """Show what a task saves and misses in 1,000 visits, and what other miss limits would."""
    from appliance import api
    from appliance.cli import console
    from appliance.committee import answers
    from appliance.committee.forecast import read_typed_mix
    from appliance.config.tasks import load_task

    home = sealed_settings().home
    found = api.impact(task, read_typed_mix(*mix or ()), version=version)
    columns = [found.by(column).column for column in by or ()]
    if not load_task(home, task).differs_only_in_codes(found.record.task_in_file):
        console.warn("The task's file has changed since, so this version no longer applies.")
    if pdf:
        _write_pdf(home, found, pdf)
        console.warn(f"The report is in {pdf}.")
    if as_json:
        words = {"verdict": answers.verdict(found.record), "answers": answers.answers(found)}
        typer.echo(json.dumps(found.as_json() | words, indent=1))
    else:
        _show(found, columns)


def _show(found: "Impact", columns: list[str]) -> None:
    from appliance.cli import console
    from appliance.committee import answers, tables

    record = found.record
    state = "" if record.approval else ", a draft"
    console.say(
        f"{record.task.title}, version {record.version}{state}\n{answers.verdict(record)}\n"
    )
    if found.typed_mix:
        console.say(f"At this mix: {answers.typed_mix(found)}.")
    for band in tables.bands(found.forecast):
        console.say(f"Of 1,000 visits, {band.called}: {band.truth}.")
    for question, paragraphs in answers.answers(found).items():
        console.say("\n  ".join([f"\n{question}", *paragraphs]))
    console.say("\nEach diagnosis, per 1,000 visits")
    header, *rows = tables.by_diagnosis(found)
    console.table(header, rows)
    console.say("\nOther miss limits")
    if record.settings:
        header, *rows = tables.by_setting(found)
        console.table(header, rows)
        console.say(tables.about_choosing(record))
        console.say(
            f"To pick one: appliance commissionings draft --miss-limit 2% --task {record.task.name}"
        )
    else:
        console.say(tables.NO_SETTINGS)
    for groups in map(found.by, columns):
        console.say("\n" + " ".join(answers.about_groups(groups)))
        header, *rows = tables.by_group(groups)
        console.table(header, rows)


def _write_pdf(home: Path, found: "Impact", path: Path) -> None:
    from appliance.clinic.delivery.page_pdf import page_as_pdf
    from appliance.commissioning.versions import read_report
    from appliance.config.files import replacing
    from appliance.domain import Refused

    if path.suffix.lower() != ".pdf" or path.exists():
        raise Refused("--pdf must name a new .pdf file.")
    content = page_as_pdf(
        read_report(home, found.record.task.name, found.record.version, found.typed_mix)
    )
    with replacing(path) as draft:
        draft.write_bytes(content)
