"""On the Quality page: starting and ending a silent trial, and how clinician and appliance compare."""

import uuid
from collections.abc import Callable
from typing import Any

import gradio as gr

from appliance.clinic.database import Store
from appliance.clinic.records import reader_study, silent_trial
from appliance.ui.pages.quality_frame import Frame
from appliance.ui.station import Session, block


def build(frame: Frame) -> None:
    station = frame.station
    store = station.store
    figures = block()
    with gr.Row():
        starting = gr.Button(
            "Start a silent trial", size="md", scale=0, min_width=260, visible=False
        )
        ending = gr.Button(
            "End the trial, and go live", size="md", scale=0, min_width=260, visible=False
        )
    notice = frame.answer_block()

    def show(session: Session, name: str, _mix: str) -> dict[Any, Any]:
        task = station.task(name)
        with store.read() as db:
            since = silent_trial.started(db, task.name)
        allowed = session.user.role == "administrator"
        found = reader_study.study(store, task)
        return {
            figures: station.render(
                "trial", since=since, study=found, caution=reader_study.CAUTION
            ),
            starting: gr.Button(visible=allowed and not since),
            ending: gr.Button(visible=allowed and bool(since)),
        }

    def wire(button: gr.Button, action: Callable[[Store, str, str], str]) -> None:
        def switch(session: Session, name: str) -> tuple[str, str]:
            said = action(store, session.user.name, station.task(name).name)
            return station.notice(said), uuid.uuid4().hex

        outputs = [notice, frame.changed]
        station.on([button.click], switch, [frame.task], outputs, answer=notice, administrator=True)

    frame.show(["trial"], show, [figures, starting, ending], answer=figures)
    wire(starting, reader_study.start_trial)
    wire(ending, reader_study.end_trial)
