"""Commands for the administrator: accounts, the audit log, backup and erasure."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from appliance.cli.options import sealed_settings

if TYPE_CHECKING:
    from appliance.clinic.database import Store

users_app = typer.Typer(help="Accounts of the workstation.", no_args_is_help=True)
audit_app = typer.Typer(help="The audit log.", no_args_is_help=True)
ROLES = "clinician, administrator or auditor."
Key = Annotated[Path | None, typer.Option(help="The private key of an encrypted backup.")]


def open_store(new: bool = False) -> "Store":
    """Only with `new` is one made, since an empty store would pass every check."""
    from appliance.clinic.database import Store
    from appliance.clinic.database.connection import FILE, RESTORING
    from appliance.domain import SetupError

    home = sealed_settings().home
    if not (new or (home / FILE).exists() or (home / RESTORING).exists()):
        raise SetupError(f"There is no store in {home}. Check APPLIANCE_HOME.")
    return Store(home)


def _in_lower_case(typed: str) -> str:
    return typed.lower()


@users_app.command("add")
def add_user(
    name: str,
    full_name: Annotated[str, typer.Option(help="As it appears on a signed report.")],
    role: Annotated[str, typer.Option(help=ROLES, callback=_in_lower_case)] = "clinician",
) -> None:
    """Add a user, and show their one-time password."""
    from appliance.clinic.accounts import users
    from appliance.clinic.audit import CONSOLE

    print(f"One-time password: {users.add(open_store(new=True), CONSOLE, name, full_name, role)}")


@users_app.command()
def reset(name: str) -> None:
    """Give a user a new one-time password. This also lifts a lock and enables the account."""
    from appliance.clinic.accounts import users
    from appliance.clinic.audit import CONSOLE

    password = users.reset(open_store(), CONSOLE, name)
    print(f"One-time password: {password}" if password else "The hospital account is enabled.")


@users_app.command()
def disable(name: str) -> None:
    """End a user's sessions and refuse their logins."""
    from appliance.clinic.accounts import users
    from appliance.clinic.audit import CONSOLE

    users.disable(open_store(), CONSOLE, name)


@users_app.command("role")
def change_role(
    name: str, role: Annotated[str, typer.Argument(help=ROLES, callback=_in_lower_case)]
) -> None:
    """Give a local account another role, and end its sessions."""
    from appliance.clinic.accounts import users
    from appliance.clinic.audit import CONSOLE

    users.set_role(open_store(), CONSOLE, name, role)
    print(f"{name} now has the role {role}.")


@users_app.command("list")
def list_users() -> None:
    """Show the accounts."""
    from appliance.cli.console import table
    from appliance.clinic.accounts import users
    from appliance.config.settings import load_settings

    sign_in = load_settings().sign_in
    rows = [
        (u.name, u.full_name, u.role, u.standing(sign_in))
        for u in users.list_users(open_store(new=True))
    ]
    table(["name", "full name", "role", ""], rows)


@audit_app.command()
def verify(
    expect: Annotated[
        str | None, typer.Option(help="A head that you noted earlier, and kept elsewhere.")
    ] = None,
) -> None:
    """Check the store and its files for damage, the hash chain, and every review against it."""
    from appliance.clinic.audit import verify
    from appliance.clinic.operations import integrity
    from appliance.domain import SetupError

    store = open_store()
    try:
        integrity.check_all(store)
    except SetupError as error:
        print(error)
        raise typer.Exit(1) from None
    result = verify(store, expect)
    print(result.problem or f"Intact: {result.entries} entries. Head: {result.head}")
    raise typer.Exit(1 if result.problem else 0)


@audit_app.command()
def export(
    after: Annotated[
        int, typer.Option(min=0, max=2**62, help="Only entries after this `seq`.")
    ] = 0,
) -> None:
    """Print the log as JSON lines."""
    from appliance.clinic import audit

    with open_store().read() as db:
        for row in audit.after(db, after):
            print(audit.as_lines([row]), end="")


def backup(
    typed: Annotated[
        str,  # a Path would drop the slash that marks a folder
        typer.Argument(
            metavar="FILE",
            help="A folder, in which later backups copy only new images, or a new file's name "
            "with an extension.",
        ),
    ],
    verify: Annotated[
        bool, typer.Option("--verify", help="Write nothing, but check this backup in full.")
    ] = False,
    key: Key = None,
) -> None:
    """Copy the hospital's data, also while the server runs. It is encrypted if the hospital has a key."""
    gc.disable()  # looking for garbage among the imports would take a quarter of a repeated backup
    from appliance.clinic.database.connection import DiskError, ReadOnlyStore
    from appliance.clinic.operations import restore
    from appliance.clinic.operations.backup import back_up, check_folder, named_files

    gc.freeze()
    gc.enable()
    settings = sealed_settings()
    file = Path(typed)
    if verify:
        print(restore.verify(file, settings.home, key))
        return
    if key:
        raise typer.BadParameter("--key goes with --verify. `appliance keys backup` adds a key.")
    check_folder(file if typed.endswith("/") else file.parent)
    try:
        store = open_store(new=any(settings.home.glob("*")))
    except DiskError:
        store = ReadOnlyStore(settings.home)
    if not (file.suffix or file.exists()):
        file.mkdir(mode=0o700)
        print(f"Made the folder {file}. Check that it is on the disk that you mean.")
    print(back_up(store, file, named_files(settings)))


def restore(
    file: Annotated[Path, typer.Argument(help="A file or folder from `appliance backup`.")],
    key: Key = None,
) -> None:
    """Restore a backup into APPLIANCE_HOME, which must be new or empty."""
    from appliance.clinic.operations.restore import restore

    print(restore(file, sealed_settings().home, key))


def erase(
    patient: Annotated[
        str | None, typer.Argument(help="The patient ID, or `group` in a table.")
    ] = None,
    case: Annotated[int | None, typer.Option(help="One image, by its number.")] = None,
    issuer: Annotated[
        str | None, typer.Option(help='Who issued the ID, if several have it; "" for nobody.')
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase a patient's visits, images, results and confirmed cases for good."""
    from appliance.cli.console import warn
    from appliance.clinic.audit import CONSOLE
    from appliance.clinic.privacy import erasure, owners, reserve

    if (patient is None) == (case is None):
        raise typer.BadParameter("Give a patient's ID, or an image's number with --case.")
    reserve.free_if_needed(sealed_settings().home)  # opening the store takes room too
    store = open_store(new=True)
    if not yes:
        warn(owners.whose(store, patient, case, issuer))
        typer.confirm("This cannot be undone. Erase?", abort=True)
    print(erasure.erase(store, CONSOLE, patient, case, issuer=issuer, progress=warn))


def retention(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase the visits that are past `retention_days`. From then on the server does it daily."""
    from appliance.clinic.audit import CONSOLE
    from appliance.clinic.privacy import erasure, retention
    from appliance.domain import SetupError
    from appliance.domain.base import counted

    if not (days := sealed_settings().retention_days):
        raise SetupError("Visits are kept for ever. Set `retention_days` in config.toml first.")
    store = open_store()
    if (count := retention.due(store, days).visits) and not yes:
        typer.confirm(f"Erase {counted(count, 'visit')} past {days} days for good?", abort=True)
    said = f"Erased {counted(retention.apply(store, CONSOLE, days), 'visit')}."
    print(said, *erasure.finish_or_say(store))
