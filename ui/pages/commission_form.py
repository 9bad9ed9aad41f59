"""On the Quality page: the first four steps of a commissioning, from the upload to a draft."""

from contextlib import suppress
from functools import partial
from typing import Any

import gradio as gr

from appliance.clinic.intake import uploads
from appliance.clinic.jobs import commission_job, job_queue
from appliance.commissioning import versions
from appliance.domain import OTHER, Refused, SetupError
from appliance.tables.labels import LabelTable
from appliance.tables.meaning import LEAVE_OUT
from appliance.ui.pages import fields
from appliance.ui.pages.quality_frame import Frame
from appliance.ui.station import Session, answer_block, block


def table_steps(frame: Frame) -> None:
    """The upload, how its table is read, and a way to say what the labels mean."""
    station = frame.station
    store = station.store
    block("<h2>1. Upload confirmed cases</h2>")
    what = "a labels table and its images"
    block(station.render("tray", tray=commission_job.TRAY, many=True, what=what))
    block("<h2>2. See how the table is read</h2>")
    checking = gr.Button("Check the table", size="md", elem_classes="needs-tray")
    answer = answer_block()
    reading = block()
    block("<h2>3. Settle unknown labels</h2>")
    settled = block(station.render("unknown_labels", unknown=None))
    with gr.Column(visible=False) as form:
        labels = gr.Dropdown([], multiselect=True, label="Labels in the table")
        meaning = gr.Dropdown([], label="What they mean", filterable=False)
        saving = gr.Button("Remember for this task", size="md")
        saved = answer_block()

    def uploaded_table(session: Session, name: str) -> LabelTable:
        files = uploads.listing(store, session.user.name, commission_job.TRAY)
        if not (table := commission_job.read_uploaded_table(store, files, station.task(name))):
            raise Refused("Choose a labels table first.")
        return table

    def check(session: Session, name: str) -> dict[Any, Any]:
        return show(uploaded_table(session, name), name, afresh=True)

    def show(table: LabelTable, name: str, afresh: bool) -> dict[Any, Any]:
        summary = table.summary
        offered = [(label.title, label.name) for label in station.task(name).labels]
        offered += [("Another diagnosis, outside the task", OTHER), ("Leave out", LEAVE_OUT)]
        unknown_first = list(dict.fromkeys([*summary.unknown, *summary.labels]))
        return {
            reading: station.render("table_read", lines=summary.lines(), faults=summary.problems()),
            settled: station.render("unknown_labels", unknown=list(summary.unknown)),
            form: gr.Column(visible=True),
            labels: gr.Dropdown(unknown_first, value=[]) if afresh else gr.Dropdown(unknown_first),
            meaning: gr.Dropdown(offered, value=None) if afresh else gr.Dropdown(offered),
            saved: "",
        }

    def after_job(session: Session, name: str) -> dict[Any, Any]:
        """A job that stopped at its labels opens the form. Any other failure speaks for itself."""
        job = commission_job.latest(store, name)
        if job and job.user == session.user.name and job.state == "failed":
            with suppress(SetupError):
                table = uploaded_table(session, name)
                if table.summary.unknown:
                    # This can arrive late, and must not undo what the user has chosen since.
                    return show(table, name, afresh=False) | {reading: ""}
        unchecked = station.render("unknown_labels", unknown=None)
        return {reading: "", settled: unchecked, form: gr.Column(visible=False), saved: ""}

    def map_labels(session: Session, name: str, chosen: object, means: object) -> dict[Any, Any]:
        if not (chosen and isinstance(chosen, list) and means):
            raise Refused("Choose labels, and what they mean.")
        texts = list(map(str, chosen))
        commission_job.map_labels(store, session.user.name, station.task(name), texts, str(means))
        said = station.notice(f"Remembered: {', '.join(texts)} as {means}.")
        with suppress(SetupError):  # it is remembered, whatever has become of the table
            return check(session, name) | {saved: said}
        return {saved: said}

    outputs = [reading, settled, form, labels, meaning, saved]
    station.on([checking.click], check, [frame.task], outputs, answer=answer, administrator=True)
    refresh = [frame.task.input, frame.job_state.change]
    station.on(refresh, after_job, [frame.task], outputs, answer=answer, typing=True)
    asked = [frame.task, labels, meaning]
    station.on([saving.click], map_labels, asked, outputs, answer=saved, administrator=True)


def running_step(frame: Frame, timer: gr.Timer) -> None:
    """Starting and stopping the job that makes a draft, and following it."""
    station = frame.station
    store = station.store
    block("<h2>4. Run it <small>This makes a draft, and changes nothing in force.</small></h2>")
    tick = partial(gr.Checkbox, container=False)
    with gr.Column(elem_classes="close-set"):
        imported = tick(False, label="These cases are from another hospital: only learn from them")
        keep = tick(True, label="Keep the cases that the task has already learnt from")
        public = tick(True, label="Learn from the installed public libraries that suit the task")
        confirmed = tick(True, label="Add visits that have a pathology result")
        hint = "The camera's name, for rows that name none (optional)"
        source = gr.Textbox(label="Camera", placeholder=hint, container=False, max_lines=1)
    start = gr.Button(
        "Run the commissioning", variant="primary", size="md", elem_classes="needs-tray"
    )
    stop = gr.Button("Stop", size="md", visible=False)
    notice = frame.answer_block()
    progress = block("", "status")
    ended = block("", "answer")
    trouble = answer_block()

    def follow(_: Session, name: str) -> dict[Any, Any]:
        job = commission_job.latest(store, name)
        running = bool(job and job.state in ("queued", "running"))
        return {
            progress: station.render("commissioning_job", job=job if running else None),
            stop: gr.Button(visible=running),
            frame.job_state: f"{job.id} {job.state}" if job else "",
        }

    def show_ending(_: Session, name: str, _mix: str) -> str:
        task = station.task(name).name
        job = commission_job.latest(store, task)
        # A finished job calls its version a draft, which stops being true at the approval.
        if job and job.state == "done":
            drafts = (v.record for v in versions.listing(store.home, task) if v.state == "draft")
            job = job if any(d.version == job.request.get("first") for d in drafts) else None
        return station.render("commissioning_ended", job=job)

    def commission(
        session: Session,
        name: str,
        source: str,
        imported: bool,
        keep: bool,
        confirmed: bool,
        public: bool,
    ) -> dict[Any, Any]:
        commission_job.request(
            store,
            session.user.name,
            station.task(name).name,
            bool(keep),
            bool(confirmed),
            fields.camera(source),
            bool(imported),
            bool(public),
        )
        return follow(session, name)

    def cancel(session: Session, name: str) -> dict[Any, Any]:
        if not commission_job.under_way(store, name):
            raise Refused("No commissioning of this task is running.")
        job_queue.cancel_commissioning(store)
        return follow(session, name)

    task = frame.task
    outputs = [progress, stop, frame.job_state]
    asked = [task, source, imported, keep, confirmed, public]
    station.on(
        [timer.tick, task.input, frame.open_tab.change], follow, [task], outputs, answer=trouble
    )
    frame.show(["commission"], show_ending, [ended], answer=ended)
    station.on([start.click], commission, asked, outputs, answer=notice, administrator=True)
    station.on([stop.click], cancel, [task], outputs, answer=notice, administrator=True)
