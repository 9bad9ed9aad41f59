"""On the Quality page: the figures for 1,000 visits, at any mix, and choosing a miss limit."""

import uuid
from typing import Any

import gradio as gr

from appliance.clinic.audit import AuditLog
from appliance.clinic.jobs import commission_job
from appliance.commissioning import conclusions, versions
from appliance.committee import answers, tables
from appliance.committee.choice import draft_with_limit
from appliance.committee.figures import load_impact
from appliance.committee.forecast import read_share, read_typed_mix
from appliance.committee.settings import MISS_LIMITS
from appliance.domain import Refused, SetupError
from appliance.ui.pages.quality_frame import KEEP_IN_ADDRESS, Frame
from appliance.ui.station import Session, answer_block, block

IN_FILE = "The task's own"


def build(frame: Frame) -> gr.Textbox:
    """Returns the box in which a mix is typed."""
    station = frame.station
    home = station.store.home
    verdict = block()
    with gr.Row(visible=False, elem_classes="beside") as mixing:
        mix = gr.Textbox(
            label="Your clinic's mix",
            placeholder="Your clinic's mix, such as serious=10%, melanoma=2%",
            container=False,
            max_lines=1,
            scale=3,
        )
        applying = gr.Button("Show the figures at this mix", size="md")
    refusal = answer_block()
    figures = block()
    with gr.Row(visible=False, elem_classes="beside") as choosing:
        limit = gr.Radio(
            [*map(answers.percentage, MISS_LIMITS), IN_FILE],
            label="Miss limit",
            container=False,
            scale=2,
        )
        drafting = gr.Button("Make a draft with this miss limit", size="md")
    notice = frame.answer_block()
    details = block()

    def show(session: Session, name: str, typed: str) -> dict[Any, Any]:
        task = station.task(name)
        try:
            impact = load_impact(home, task.name)
        except SetupError as error:
            record = versions.in_force(home, task.name)
            why = error if versions.paths(home, task.name) else None
            return {
                verdict: station.render(
                    "impact_verdict", task=task, record=record, why=why, mix="", **words
                ),
                mixing: gr.Row(visible=False),
                choosing: gr.Row(visible=False),
                figures: "",
                details: "",
            }
        refused = ""
        try:
            impact = impact.at(read_typed_mix(typed))
        except Refused as error:
            refused = station.render("refusal", text=f"{error} Shown is the confirmed cases' mix.")
        record = impact.record
        can_choose = session.user.role == "administrator" and bool(record.settings)
        return {
            verdict: station.render(
                "impact_verdict",
                task=task,
                record=record,
                why=None,
                mix=answers.typed_mix(impact) and typed,
                **words,
            ),
            mixing: gr.Row(visible=True),
            refusal: refused,
            figures: station.render("impact_figures", impact=impact, **words),
            choosing: gr.Row(visible=can_choose),
            details: station.render("impact_details", impact=impact, **words),
        }

    def draft(session: Session, name: str, chosen: object) -> tuple[str, str]:
        if not chosen:
            raise Refused("Choose a miss limit.")
        task = station.task(name).name
        if commission_job.under_way(station.store, task):
            raise Refused(versions.BUSY)
        miss_limit = None if chosen == IN_FILE else read_share(str(chosen))
        said = draft_with_limit(AuditLog(station.store), session.user.name, task, miss_limit)
        return station.notice(f'{said} Review it under "Commission".'), uuid.uuid4().hex

    words = {"answers": answers, "tables": tables, "conclusions": conclusions}
    outputs = [verdict, mixing, figures, choosing, details, refusal]
    frame.show(["impact"], show, outputs, answer=refusal)
    keep = KEEP_IN_ADDRESS.format(name="mix", value="value")
    gr.on([applying.click, mix.submit], None, mix, frame.mix, js=keep)
    station.on(
        [drafting.click],
        draft,
        [frame.task, limit],
        [notice, frame.changed],
        answer=notice,
        administrator=True,
    )
    return mix
