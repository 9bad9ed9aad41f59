"""Atlas: a task's patterns, for the clinical lead to browse, name and weed."""

from functools import partial
from typing import Any

import gradio as gr

from appliance.clinic.audit import AuditLog
from appliance.commissioning import curation, versions
from appliance.domain import Refused
from appliance.ui.pages.fields import task_radio
from appliance.ui.station import Session, Station, answer_block, block

ACTS = {"name": "Name it", "artefact": "Mark as an artefact", "clear": "Clear its name or mark"}
ORDERS = [("Number", ""), ("Those without a name first", "(unnamed)")]


def build(station: Station, blocks: gr.Blocks) -> None:
    choices = station.task_choices()
    task = task_radio(choices)
    seen = gr.Textbox(visible="hidden")
    with gr.Row():
        with gr.Column(scale=7):
            trouble = answer_block()
            listing = block()
        with gr.Column(scale=2, min_width=220, elem_classes="pinned"):
            order = gr.Dropdown(ORDERS, value="", label="Sort by", filterable=False)
            with gr.Column(visible=False) as controls:
                pattern = gr.Textbox(
                    label="Pattern", placeholder="Click one, or type P7", elem_id="picked"
                )
                words = gr.Textbox(label="Name", placeholder="A finding, or hair or ink")
                buttons = {act: gr.Button(text, size="md") for act, text in ACTS.items()}
                notice = answer_block()

    def browse(session: Session, name: str, by: str) -> dict[Any, Any]:
        home = station.settings.home
        chosen = station.task(name)
        try:
            commissioning, patterns = curation.browse(home, chosen.name)
        except Refused as why:  # another task's patterns must not stay on the page
            return {seen: "", listing: station.notice(str(why)), controls: gr.Column(visible=False)}
        titles = {label.name: label.title for label in chosen.labels}
        orders = [*ORDERS, *((f"Most typical of {title}", key) for key, title in titles.items())]
        by = by if by in [key for _, key in orders] else ""
        return {
            seen: commissioning,
            order: gr.update(choices=orders, value=by),
            listing: station.render(
                "atlas",
                task=chosen,
                patterns=sorted(patterns, key=lambda each: -_precedence(each, by)),
                title=lambda key: titles.get(key, key),
                editable=session.user.role == "administrator",
            ),
            controls: gr.Column(visible=session.user.role == "administrator"),
            notice: "",
        }

    def arrive(session: Session) -> dict[Any, Any]:
        commissioned = versions.commissioned_tasks(station.settings.home)
        first = next((name for _, name in choices if name in commissioned), choices[0][1])
        name = session.query.get("task") or first
        return browse(session, name, "") | {task: name}

    def annotate(
        act: str, session: Session, name: str, by: str, commissioning: str, key: str, text: str
    ) -> dict[Any, Any]:
        text = str(text or "").strip()
        if act != "clear" and not text:
            raise Refused("Type the pattern's name, or what kind of artefact it is.")
        done = curation.annotate(
            AuditLog(station.store),
            session.user.name,
            station.task(name).name,
            str(key or ""),
            None if act == "clear" else text,
            artefact=act == "artefact",
            seen=str(commissioning or ""),
        )
        return browse(session, name, by) | {notice: station.notice(done), words: ""}

    outputs = [seen, order, listing, controls, notice]
    station.on([blocks.load], arrive, [], [*outputs, task], answer=trouble)
    station.on([task.input, order.input], browse, [task, order], outputs, answer=trouble)
    for act, button in buttons.items():
        station.on(
            [button.click],
            partial(annotate, act),
            [task, order, seen, pattern, words],
            [*outputs, words],
            answer=notice,
            administrator=True,
        )


def _precedence(pattern: curation.Pattern, by: str) -> float:
    """For a diagnosis, how much more often its cases show the pattern than all the others do."""
    if by not in pattern.frequencies:
        return by == "(unnamed)" and not (pattern.note or pattern.finding)
    own = pattern.frequencies[by]
    others = [each for name, each in pattern.frequencies.items() if name != by]
    elsewhere = sum(each.count for each in others) / max(sum(each.of for each in others), 1)
    return own.count / max(own.of, 1) - elsewhere
