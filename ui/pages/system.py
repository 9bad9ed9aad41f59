"""System: the queue for everyone; models, accounts, erasure and the audit log for those who may."""

from typing import Any, get_args

import gradio as gr

from appliance import __version__
from appliance.clinic.delivery import deliveries
from appliance.clinic.jobs import job_queue
from appliance.clinic.operations.backup import last_backup
from appliance.runtime.egress import is_sealed
from appliance.runtime.marks import Skill
from appliance.runtime.models import Models
from appliance.ui.pages import accounts_form, audit_log, erasure_form
from appliance.ui.station import Session, Station, answer_block, block


def build(station: Station, blocks: gr.Blocks) -> None:
    store = station.store
    trouble = answer_block()
    status = block()
    looks = [blocks.load, gr.Timer(5).tick]
    with gr.Row(visible=False) as restricted:
        with gr.Column(scale=2, min_width=420):
            people = block()
            with gr.Column(visible=False) as managing:
                accounts_form.build(station, blocks, people)
                erasure_form.build(station)
        with gr.Column(scale=3, min_width=520):
            audit_log.build(station, looks)

    def show(session: Session) -> dict[Any, Any]:
        role = session.user.role
        models = Models(station.settings)
        inventory = models.weights.inventory()
        overview = station.render(
            "system",
            technical=role != "clinician",
            version=__version__,
            models=inventory,
            advice=models.weights.advice() if role == "administrator" else None,
            profile_is_set=bool(station.settings.profile),
            skills=get_args(Skill),
            marks={
                name: models.marks(name)
                for name, kind, *_ in inventory
                if kind == "language" and models.weights.installed(name)
            },
            devices=job_queue.devices(store),
            sealed=is_sealed(),
            queue=job_queue.counts(store),
            watched=station.settings.watch,
            unsent={
                destination: deliveries.backlog(store, destination)
                for destination in deliveries.DESTINATIONS
                if getattr(station.settings, destination)
            },
            backup=last_backup(store),
        )
        return {
            status: overview,
            restricted: gr.Row(visible=role != "clinician"),
            managing: gr.Column(visible=role == "administrator"),
            people: "" if role == "clinician" else accounts_form.listing(station),
        }

    station.on(
        looks, show, [], [status, restricted, managing, people], answer=trouble, auditor=True
    )
