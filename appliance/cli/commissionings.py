"""`appliance commissionings` and `appliance pathology`."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.options import MixOption, TaskOption, sealed_settings

if TYPE_CHECKING:
    from appliance.clinic.database import Store

app = typer.Typer(
    help="A task's versions: drafts, approval, rollback and removal.", no_args_is_help=True
)
Number = Annotated[int | None, typer.Argument(min=1, help="A version's number.")]
By = Annotated[str | None, typer.Option(help="The person's name. By default, your login.")]


def store_for(task: str) -> "Store":
    from appliance.clinic.database import Store
    from appliance.config.tasks import load_task

    home = sealed_settings().home
    load_task(home, task)  # its name becomes part of a path
    return Store(home)


@app.command("list")
def list_(task: TaskOption) -> None:
    """Show every version, with its changes."""
    from appliance.cli.console import say, table
    from appliance.commissioning import archive, versions

    home = store_for(task).home
    rows = []
    for each in versions.listing(home, task):
        record = each.record
        by = each.record.approval.by if each.record.approval else ""
        rows.append(
            (
                record.version,
                f"{each.state}, stopped" if record.stopped else each.state,
                record.id,
                record.created[:10],
                by,
                "; ".join(record.changes),
            )
        )
    damaged = {int(path.stem) for path in versions.paths(home, task)} - {row[0] for row in rows}
    rows += [(number, "damaged", "", "", "", "") for number in damaged]
    table(["version", "state", "id", "made", "approved by", "changes"], sorted(rows))
    if (current := archive.load_calibration(home, task)) and current.stopped:
        say(current.stopped)


@app.command()
def draft(
    task: TaskOption,
    miss_limit: Annotated[str, typer.Option(help="1%, 2%, 5% or 10%, or 'task' for its file's.")],
    version: Number = None,
) -> None:
    """Make a draft with another miss limit, from a version; by default the one in force."""
    from appliance.cli.console import say
    from appliance.clinic.audit import CONSOLE, AuditLog
    from appliance.committee.choice import draft_with_limit
    from appliance.committee.forecast import read_share

    limit = None if miss_limit == "task" else read_share(miss_limit)
    say(draft_with_limit(AuditLog(store_for(task)), CONSOLE, task, limit, version))


@app.command()
def compare(task: TaskOption, version: Number = None, mix: MixOption = None) -> None:
    """Set a version beside the one in force; by default the latest."""
    from appliance.cli.console import LISTED, say, table
    from appliance.committee.comparison import compare_versions
    from appliance.committee.forecast import read_typed_mix

    found = compare_versions(store_for(task).home, task, version, read_typed_mix(*mix or ()))
    table(found.figures[0], found.figures[1:])
    say(f"\n{found.summary}")
    if found.changes:
        rows = [(each.file, each.truth, each.before, each.after) for each in found.changes[:LISTED]]
        table(["the most worrying", "truth", "in force", "would be"], rows)
    say(f"\nNames that the atlas would lose: {', '.join(found.names_lost) or 'none'}.")


@app.command()
def approve(task: TaskOption, version: Number = None, by: By = None) -> None:
    """Put a draft in force; by default the latest."""
    from appliance.cli.console import say
    from appliance.clinic.audit import CONSOLE, AuditLog
    from appliance.commissioning import versions

    say(
        versions.approve(
            AuditLog(store_for(task)),
            CONSOLE,
            getpass.getuser() if by is None else by,
            task,
            version,
        )
    )


@app.command()
def rollback(task: TaskOption, version: Number = None) -> None:
    """Put an approved version back in force; by default the one before the present one."""
    from appliance.cli.console import say
    from appliance.clinic.audit import CONSOLE, AuditLog
    from appliance.commissioning import versions

    say(versions.rollback(AuditLog(store_for(task)), CONSOLE, task, version))


@app.command()
def remove(
    version: Annotated[int, typer.Argument(min=1, help="A version's number.")], task: TaskOption
) -> None:
    """Delete a version that is not in force, with its library. It may be a damaged one."""
    from appliance.cli.console import say
    from appliance.clinic.audit import CONSOLE, AuditLog
    from appliance.commissioning import versions

    say(versions.remove(AuditLog(store_for(task)), CONSOLE, task, version))
