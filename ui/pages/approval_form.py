"""On the Quality page: comparing a version with the one in force, and putting it in force."""

import uuid
from contextlib import suppress
from typing import Any, Literal

import gradio as gr

from appliance.clinic.audit import AuditLog
from appliance.clinic.jobs import commission_job
from appliance.commissioning import conclusions, versions
from appliance.committee import answers
from appliance.committee.comparison import compare_versions
from appliance.committee.figures import load_impact
from appliance.committee.forecast import read_typed_mix
from appliance.domain import Refused
from appliance.ui.pages.quality_frame import Frame
from appliance.ui.station import Session, answer_block, as_number, block

WORDS = {
    "draft": ("5. Review the draft", "Draft", "6. Approve it", "Approve version {} in my name"),
    "earlier": ("Roll back", "Earlier version", "", "Roll back to version {}"),
}


def build(frame: Frame, state: Literal["draft", "earlier"]) -> None:
    """The form for the versions in one state: approving a draft, or rolling back to an earlier one."""
    station = frame.station
    home = station.store.home
    heading, label, last_step, action = WORDS[state]
    block(f"<h2>{heading}</h2>")
    version = gr.Dropdown([], label=label, filterable=False, visible=False)
    trouble = answer_block()
    review = block()
    if last_step:
        block(f"<h2>{last_step}</h2>")
    button = gr.Button(variant="primary", size="md", visible=False)
    notice = frame.answer_block()

    def show(session: Session, name: str, typed: object, chosen: object = None) -> dict[Any, Any]:
        task = station.task(name).name
        kept = versions.listing(home, task) if session.user.role == "administrator" else []
        # Each value names its task and number, so that what is put in force was on the screen.
        offered = {f"{task}/{v.record.version}": v.record for v in kept[::-1] if v.state == state}
        if not offered:
            return {
                version: gr.Dropdown([], value=None, visible=False),
                review: station.render("review", record=None),
                button: gr.Button(visible=False),
            }
        value = str(chosen) if str(chosen) in offered else next(iter(offered))
        record = offered[value]
        shares = dict[str, float]()
        with suppress(Refused):  # the first tab says what is wrong with it
            at_mix = load_impact(home, task, record.version).at(read_typed_mix(str(typed or "")))
            shares |= at_mix.typed_mix
        comparable = any(each.in_force for each in kept)
        choices = [(f"Version {each.version}", key) for key, each in offered.items()]
        return {
            version: gr.Dropdown(choices, value=value, visible=True),
            review: station.render(
                "review",
                record=record,
                mix=typed if shares else "",
                comparison=compare_versions(home, task, record.version, shares)
                if comparable
                else None,
                verdict=answers.verdict(record),
                not_supported=conclusions.not_supported(record) + conclusions.gaps(record),
            ),
            button: gr.Button(action.format(record.version), visible=True),
        }

    def put_in_force(session: Session, value: object) -> tuple[str, str]:
        name, _, digits = str(value or "").rpartition("/")
        if not (number := as_number(digits)):
            raise Refused("Choose a version.")
        task = station.task(name).name
        # Waiting for the lock would hang the page. The command line holds it without a job.
        if commission_job.under_way(station.store, task) or versions.is_busy(home, task):
            raise Refused(versions.BUSY)
        user = session.user
        trail = AuditLog(station.store)
        if state == "draft":
            said = versions.approve(trail, user.name, user.full_name, task, number)
        else:
            said = versions.rollback(trail, user.name, task, number)
        return station.notice(said), uuid.uuid4().hex

    outputs = [version, review, button]
    frame.show_afterwards("commission" if state == "draft" else "versions", show, outputs, trouble)
    asked = [frame.task, frame.mix, version]
    station.on([version.input], show, asked, outputs, answer=trouble, typing=True)
    station.on(
        [button.click],
        put_in_force,
        [version],
        [notice, frame.changed],
        answer=notice,
        administrator=True,
    )
