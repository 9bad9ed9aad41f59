"""Batch: many files at once."""

from typing import Any

import gradio as gr

from appliance.clinic.intake.uploaded_batch import submit_batch
from appliance.clinic.jobs import batches
from appliance.ui.pages import fields
from appliance.ui.station import Session, Station, answer_block, as_number, block, chooser

NAMED = 10  # files of a batch that were not judged; its CSV has them all


def build(station: Station, blocks: gr.Blocks) -> None:
    with gr.Row():
        with gr.Column(scale=2):
            block(station.render("tray", tray="batch", many=True, what="images or DICOM files"))
            choice = fields.TaskFields(station)
            pattern = gr.Textbox(
                label="Pattern of the paths",
                info="To say whose the files are, type this, or drop a table with the columns "
                "file, patient_id and lesion beside the images.",
                placeholder="{patient}/{lesion}/{date}_*",
            )
            start = gr.Button("Judge these files", variant="primary", elem_classes="needs-tray")
            notice = answer_block()
        with gr.Column(scale=3, min_width=520):
            trouble = answer_block()
            table = block()
            page = chooser("page")
            stop = gr.Button("Stop my unfinished batches", size="sm", visible=False)
            stopped = answer_block()

    def show(session: Session, wanted: object) -> dict[Any, Any]:
        rows, number, pages = batches.recent(station.store, as_number(wanted))
        failures = {
            row["id"]: batches.not_judged(station.store, row["id"], NAMED)
            for row in rows
            if row["released"] and row["failed"]
        }
        shown = {"batches": rows, "failures": failures, "number": number, "pages": pages}
        running = any(not row["released"] and row["user"] == session.user.name for row in rows)
        return {
            table: station.render("batches", blind=session.user.blind, **shown),
            stop: gr.Button(visible=running),
        }

    def submit(
        session: Session, shown: str, name: str, protocol: str, paths: object
    ) -> dict[Any, Any]:
        chosen = fields.checked_protocol(station, name, protocol)
        said = submit_batch(station.store, session.user.name, name, chosen, shown, str(paths or ""))
        return show(session, 1) | {notice: station.notice(said, took="batch"), page: "1"}

    def cancel(session: Session, wanted: object) -> dict[Any, Any]:
        count = batches.cancel_own(station.store, session.user.name)
        return show(session, wanted) | {stopped: station.notice(f"Files stopped: {count}.")}

    station.on([blocks.load], lambda _: choice.offered(), [], choice.outputs, answer=trouble)
    looks = [blocks.load, gr.Timer(2).tick, page.change]
    station.on(looks, show, [page], [table, stop], answer=trouble, typing=True)
    given = [gr.Textbox(visible="hidden"), choice.task, choice.protocol, pattern]
    station.on([start.click], submit, given, [table, stop, page], answer=notice, tray="batch")
    station.on([stop.click], cancel, [page], [table, stop], answer=stopped)
