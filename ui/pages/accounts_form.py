"""On the System page: adding a user, and changing an account."""

from functools import partial
from typing import Any, get_args

import gradio as gr

from appliance.clinic.accounts import directory, users
from appliance.domain import Refused
from appliance.ui.station import Session, Station, answer_block, block

ROLES = list(get_args(users.UserRole))


def listing(station: Station) -> str:
    """The table of accounts, and what the hospital's sign-in last sent."""
    sign_in = station.settings.sign_in
    html = station.render("accounts", users=users.list_users(station.store), sign_in=sign_in)
    if sign_in:
        latest = directory.latest_sign_ins(station.store)
        html += station.render("sign_ins", sign_ins=latest, sign_in=sign_in)
    return html


def build(station: Station, blocks: gr.Blocks, people: gr.HTML) -> None:
    """`people` shows the listing, which each action draws again."""
    store = station.store
    block("<h2>Add a user</h2>")
    with gr.Row():
        name = gr.Textbox(label="User name", min_width=100)
        full_name = gr.Textbox(label="Full name", min_width=100)
        role = gr.Dropdown(ROLES, label="Role", filterable=False, min_width=100)
    adding = gr.Button("Add user", size="md")
    added = answer_block()
    # Apart from the answers, so that a refusal never hides a password before it has been noted.
    password = answer_block()
    block("<h2>Change an account</h2>")
    with gr.Row():
        account = gr.Dropdown([], label="Account", min_width=100)
        new_role = gr.Dropdown(ROLES, value=None, label="New role", filterable=False, min_width=100)
    with gr.Row():
        changing = gr.Button("Change the role", size="md", min_width=100)
        resetting = gr.Button("Reset the password", size="md", min_width=100)
        disabling = gr.Button("Disable", size="md", min_width=100)
    changed = answer_block()

    def redraw(session: Session) -> dict[Any, Any]:
        if session.user.role != "administrator":
            return {}
        names = [user.name for user in users.list_users(store)]
        return {people: listing(station), account: gr.update(choices=names)}

    def hand_over(name: str, secret: str) -> str:
        sign_in = station.settings.sign_in
        barred = sign_in and not sign_in.allows_password(name)
        warning = "It works once the name is under `emergency_accounts` in config.toml."
        said = f"One-time password for {name}: {secret}"
        return station.notice(said, warning=warning if barred else None)

    def add(session: Session, name: str, full_name: str, role: str) -> dict[Any, Any]:
        secret = users.add(store, session.user.name, name or "", full_name or "", role)
        return redraw(session) | {password: hand_over(name.strip(), secret)}

    def change_role(session: Session, name: str, role: str) -> dict[Any, Any]:
        if _chosen(name).casefold() == session.user.name.casefold():
            raise Refused("Another administrator must change your own role.")
        users.set_role(store, session.user.name, name, role)
        said = f"{name} now has the role {role}, and must log in again."
        return redraw(session) | {changed: station.notice(said)}

    def reset(session: Session, name: str) -> dict[Any, Any]:
        if _chosen(name).casefold() == session.user.name.casefold():
            raise Refused("Change your own password with the Password link.")
        if secret := users.reset(store, session.user.name, name):
            return redraw(session) | {password: hand_over(name, secret)}
        said = f"{name} is enabled, and logs in with their hospital account."
        return redraw(session) | {changed: station.notice(said)}

    def disable(session: Session, name: str) -> dict[Any, Any]:
        users.disable(store, session.user.name, _chosen(name))
        said = f"{name} is disabled. A password reset enables them again."
        return redraw(session) | {changed: station.notice(said)}

    station.on([blocks.load], redraw, [], [people, account], answer=changed, auditor=True)
    on = partial(station.on, outputs=[people, account, password], administrator=True)
    on([adding.click], add, [name, full_name, role], answer=added)
    on([changing.click], change_role, [account, new_role], answer=changed)
    on([resetting.click], reset, [account], answer=changed)
    on([disabling.click], disable, [account], answer=changed)


def _chosen(name: object) -> str:
    if not name:
        raise Refused("Choose an account first.")
    return str(name)
