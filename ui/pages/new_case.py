"""New visit: the images of one lesion, a task, and what is known of the patient."""

from datetime import date
from typing import Any

import gradio as gr

from appliance.clinic import first_steps
from appliance.clinic.intake import submission, uploads
from appliance.clinic.records import patients, silent_trial, visits
from appliance.clinic.records.cases import Order
from appliance.commissioning import versions
from appliance.config.tasks import has_lesion
from appliance.ui.pages import fields
from appliance.ui.station import Session, Station, answer_block, as_number, block

TRAY = "case"
JOINED = (
    "This lesion had an unsigned visit on that day, so your images were added to it. "
    'If they show another lesion, use "Move".'
)


def build(station: Station, blocks: gr.Blocks) -> None:
    store = station.store
    with gr.Row():
        with gr.Column(scale=2):
            block(station.render("tray", tray=TRAY, many=True, what="the images of one lesion"))
            choice = fields.TaskFields(station)
            camera = gr.Textbox(label="Camera", visible="hidden")
            trouble = answer_block()
            unkept = answer_block()
            standing = block()
        with gr.Column(scale=3, min_width=600):
            block(
                "<h2>Patient <small>optional; a DICOM file supplies what its header has</small></h2>"
            )
            patient = fields.DetailFields(
                ("group", "name", "born"),
                ("lesion", "site", "taken", "width_mm"),
                ("age", "sex", "fitzpatrick", "issuer"),
                ("history",),
            )
            known = block("", "status")
            fields.read_first_box(station, blocks)
            judge = gr.Button("Judge this visit", variant="primary", elem_classes="needs-tray")
            notice = answer_block()
    task = choice.task
    form: list[Any] = [task, choice.protocol, camera, *patient.components]

    def begin(session: Session, came_by: str) -> dict[Any, Any]:
        """A reload gives back the images with what was typed for them, or else neither.

        Coming from another page begins afresh, since it is mostly for the next patient.
        """
        desk = station.desks.of(session.user)
        address = session.query.get("again", "")
        if (
            came_by != "navigate"
            and desk.typed
            and desk.typed[0] == address
            and uploads.listing(store, session.user.name, TRAY)
        ):
            typed = dict(zip(form, desk.typed[1], strict=False))
        else:
            uploads.clear(store, session.user.name, TRAY)
            typed = _next_visit(as_number(address)) if address else {}
        desk.typed = address, [typed.get(field, field.value) for field in form]
        records = (
            versions.in_force(store.home, name) for name in versions.commissioned_tasks(store.home)
        )
        names = sorted({name for record in records if record for name in record.rules if name})
        told = f"Optional. Commissioned: {', '.join(names)}."
        return typed | {
            **choice.offered(typed.get(task)),
            camera: gr.update(value=typed.get(camera), info=told, visible=bool(names) or "hidden"),
            known: fields.on_record(station, typed.get(patient["group"])),
            trouble: station.render("took", tray=TRAY),
        }

    def _next_visit(number: int) -> dict[Any, Any]:
        """Only what lasts. The history and the scale are that visit's own."""
        earlier = visits.find(store, number)
        context = earlier.context.replace(age=None, history=None)
        if earlier.patient:
            with store.read() as db:
                context = patients.with_age(db, earlier.patient, context, date.today())
        filed = earlier.filing.replace(taken=None)
        offered = {task: earlier.task} if earlier.task in [name for _, name in task.choices] else {}
        return patient.showing(context, filed) | offered

    def keep(session: Session, *typed: object) -> str:
        station.desks.of(session.user).typed = session.query.get("again", ""), list(typed)
        return fields.on_record(station, typed[form.index(patient["group"])])

    def submit(
        session: Session, shown: str, name: str, protocol: str, camera: str, *details: Any
    ) -> str:
        order = Order(
            session.user.name, "workstation", name, fields.checked_protocol(station, name, protocol)
        )
        context, filed = patient.read(details, camera)
        image = submission.submit_case(
            store, order, context, shown, TRAY, filed, has_lesion(station.task(name))
        )
        number = visits.find(store, image).number
        desk = station.desks.of(session.user)
        desk.typed = None
        if number != image:  # a new visit has the number of its first image
            desk.message = JOINED
        return station.notice(f"Opening visit {number}…", f"/case?id={number}")

    def show_standing(session: Session) -> str:
        standings = first_steps.standings(store)
        administrator = session.user.role == "administrator"
        with store.read() as db:
            silent = [title for title, name in choice.every if silent_trial.started(db, name)]
        trial = f"A silent trial is on, so you will see no opinion for: {', '.join(silent)}."
        steps = station.render("first_steps", standings=standings, administrator=administrator)
        return steps + station.notice(trial if silent else "")

    station.on([blocks.load], show_standing, [], [standing], answer=standing)
    station.on(
        [blocks.load],
        begin,
        [gr.Textbox(visible="hidden")],
        [*form, choice.more, known, trouble],
        answer=trouble,
        arrival=True,
    )
    station.on(
        [field.change for field in form],
        keep,
        form,
        [known],
        answer=unkept,
        typing=True,
    )
    station.on(
        [judge.click],
        submit,
        [gr.Textbox(visible="hidden"), *form],
        [notice],
        answer=notice,
        tray=TRAY,
    )
