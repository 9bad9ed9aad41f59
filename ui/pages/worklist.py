"""Worklist: unsigned visits, urgent and deferred first, and those that need following up."""

from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr

from appliance.clinic.records import worklist
from appliance.clinic.records.worklist import Filter
from appliance.domain import fingerprint
from appliance.ui.pages import fields
from appliance.ui.station import Session, Station, answer_block, as_number, block, chooser
from appliance.ui.visit_row import VisitRows

TITLES = {
    "failed": "Not judged",
    "doubtful": "Doubtful identity",
    "overdue": "Overdue reviews",
    "awaited": "Awaiting pathology",
    "differs": "Pathology differs",
}


def build(station: Station, blocks: gr.Blocks) -> None:
    arrived = answer_block()
    jump = chooser("list")
    shown = gr.Textbox(visible="hidden")
    with gr.Row(elem_classes="filters"):
        views = [(TITLES.get(name, name.capitalize()), name) for name in worklist.VIEWS]
        view = gr.Radio(views, value="unsigned", label="Show", container=False)
    with gr.Row():
        hint = "Name, patient ID, birth date, file or visit number"
        text = gr.Textbox(
            label="Search",
            placeholder=hint,
            container=False,
            scale=3,
            elem_id="search",
            max_lines=1,
        )
        tasks = [("All tasks", ""), *station.task_choices()]
        task = gr.Dropdown(
            tasks, value="", label="Task", filterable=False, container=False, scale=2
        )
        with gr.Column(scale=3):
            preference_saved = fields.read_first_box(station, blocks)
    trouble = answer_block()
    table = block()
    page = gr.Number(1, visible="hidden")
    with gr.Row():
        earlier = gr.Button("Previous page", size="sm", visible=False)
        later = gr.Button("Next page", size="sm", visible=False)
    chosen = [view, task, text, page]
    drawn = [table, page, shown, earlier, later]

    def draw(session: Session, wanted: Filter, seen: object = "") -> dict[Any, Any]:
        user = session.user
        desk = station.desks.of(session.user)
        blind = user.name if user.blind else None
        wanted = replace(wanted, batch=as_number(session.query.get("batch")) or None)
        found = worklist.search(station.store, replace(wanted, blind=blind))
        rows = [*map(VisitRows(station, user).of, found.visits)]
        html = station.render(
            "worklist", page=found, rows=rows, wanted=wanted, blind=blind, last=desk.last_visit
        )
        if (digest := fingerprint(html)) == seen:  # so that the pictures are not fetched again
            return {}
        return {
            table: html,
            page: found.number,
            shown: digest,
            earlier: gr.Button(visible=found.number > 1),
            later: gr.Button(visible=found.number < found.pages),
        }

    def restore(session: Session) -> dict[Any, Any]:
        wanted = (
            Filter("all") if "batch" in session.query else station.desks.of(session.user).filter
        )
        message = station.notice(station.desks.take_message(session.user))
        kept: dict[Any, str] = {view: wanted.view, task: wanted.task, text: wanted.text}
        # Only what is not the default, so that a search which is begun at once is not wiped.
        told = {field: value for field, value in kept.items() if value != (field.value or "")}
        return draw(session, wanted) | told | {arrived: message}

    def show(step: int | None, session: Session, seen: object, *typed: object) -> dict[Any, Any]:
        name, of_task, words = (str(each or "") for each in typed[:3])
        wanted = Filter(name, of_task, words, 1 if step is None else as_number(typed[3]) + step)
        kept = station.desks.of(session.user).filter
        if step is None and wanted == replace(kept, page=1):  # only restored, so it keeps its place
            wanted = kept
        changes = draw(session, wanted, seen)
        if step != 0 and "batch" not in session.query:
            station.desks.of(session.user).filter = wanted
        return changes

    def jump_to(session: Session, name: object, words: object) -> dict[Any, Any]:
        name = str(name).strip()
        kept = str(words or "") if name == "all" else ""
        return show(None, session, "", name, "", kept, 1) | {view: name, task: "", text: kept}

    on = partial(station.on, answer=trouble)
    # A text box's `input` misses what is pasted with the mouse, or composed as Chinese is.
    on([blocks.load], restore, [], [*drawn, view, task, text, arrived])
    on(
        [view.input, task.input, text.change],
        partial(show, None),
        [shown, *chosen],
        drawn,
        typing=True,
    )
    for step, triggers in {
        0: [gr.Timer(5).tick, preference_saved],
        -1: [earlier.click],
        1: [later.click],
    }.items():
        on(triggers, partial(show, step), [shown, *chosen], drawn)
    on([jump.change], jump_to, [jump, text], [*drawn, view, task, text], typing=True)
