"""Quality: what a task saves and misses, its commissioning and versions, and how it has fared."""

from typing import Any

import gradio as gr

from appliance.clinic.records import misses, outcomes, silent_trial
from appliance.commissioning import archive, versions
from appliance.commissioning.binding import panel_binding, present_binding
from appliance.commissioning.record import CalibrationRecord
from appliance.config.settings import Settings
from appliance.decision.calibration import why_invalid
from appliance.domain import SetupError, Task
from appliance.metrics.performance import Rate
from appliance.protocols.catalogue import choose_protocol
from appliance.runtime.services import Services
from appliance.ui.pages import (
    approval_form,
    commission_form,
    impact_form,
    pathology_form,
    trial_form,
)
from appliance.ui.pages.fields import task_radio
from appliance.ui.pages.quality_frame import KEEP_IN_ADDRESS, Frame
from appliance.ui.station import Session, Station, answer_block, block

TABS = {
    "impact": "What it saves and misses",
    "commission": "Commission",
    "versions": "Versions",
    "use": "In use",
    "trial": "Silent trial",
}


def build(station: Station, blocks: gr.Blocks) -> None:
    store = station.store
    task = task_radio(station.task_choices())
    frame = Frame(station, task)
    timer = gr.Timer(2)
    trouble = answer_block()
    standing = block()
    with gr.Tabs() as tabs:
        with _tab(frame, "impact"):
            mix = impact_form.build(frame)
        with _tab(frame, "commission", visible=False) as commissioning, gr.Row():
            with gr.Column(scale=2):
                commission_form.table_steps(frame)
            with gr.Column(scale=3):
                commission_form.running_step(frame, timer)
                approval_form.build(frame, "draft")
        with _tab(frame, "versions"):
            listed = block()
            with gr.Column(visible=False) as going_back:
                approval_form.build(frame, "earlier")
        with _tab(frame, "use"), gr.Row():
            with gr.Column(scale=5):
                in_use = block()
            with gr.Column(scale=2, visible=False) as importing:
                pathology_form.build(station, task, frame.changed)
        with _tab(frame, "trial"):
            trial_form.build(frame)

    def arrive(session: Session) -> dict[Any, Any]:
        administrator = session.user.role == "administrator"
        offered = station.task_choices()
        names = [name for _, name in offered]
        commissioned = [n for n in names if n in versions.commissioned_tasks(store.home)]
        chosen = next(n for n in (session.query.get("task"), *commissioned, *names) if n in names)
        tab = session.query.get("tab", "")
        tab = tab if tab in TABS and (administrator or tab != "commission") else "impact"
        typed = session.query.get("mix", "")
        return frame.draw(session, "", chosen, tab, typed, "", "") | {
            task: gr.Radio(offered, value=chosen),
            tabs: gr.Tabs(selected=tab),
            commissioning: gr.Tab(visible=administrator),
            importing: gr.Column(visible=administrator),
            frame.open_tab: tab,
            frame.mix: typed,
            mix: typed,
        }

    def show_standing(_: Session, name: str, _mix: str) -> str:
        record, deferred, lapsed = _standing(station.settings, station.task(name))
        with store.read() as db:
            silent = silent_trial.started(db, name)
        return station.render(
            "quality", silent=silent, record=record, deferred=deferred, lapsed=lapsed
        )

    def show_versions(session: Session, name: str, _mix: str) -> tuple[str, gr.Column]:
        kept = versions.listing(store.home, station.task(name).name)
        earlier = any(each.state == "earlier" for each in kept)
        allowed = earlier and session.user.role == "administrator"
        return station.render("versions", versions=kept), gr.Column(visible=allowed)

    def show_use(_: Session, name: str, _mix: str) -> str:
        chosen = station.task(name)
        return station.render(
            "in_use",
            months=outcomes.track_record(store, chosen.name, by_skin_type=False),
            skin_types=outcomes.track_record(store, chosen.name, by_skin_type=True),
            serious=misses.confirmed_serious(store, chosen),
            counted=Rate.counted,
        )

    frame.show(TABS, show_standing, [standing], answer=standing)
    frame.show(["versions"], show_versions, [listed, going_back], answer=listed)
    frame.show(["use"], show_use, [in_use], answer=in_use)
    frame.wire(trouble)
    arrived = [task, tabs, commissioning, importing, frame.open_tab, frame.mix, mix]
    station.on([blocks.load], arrive, [], [*arrived, *frame.outputs], answer=trouble)


def _tab(frame: Frame, name: str, visible: bool = True) -> gr.Tab:
    tab = gr.Tab(TABS[name], id=name, visible=visible, render_children=True)
    # Gradio selects the first tab before the page has learnt which the address asks for.
    keep = KEEP_IN_ADDRESS.format(name="tab", value=f'value && "{name}"')
    tab.select(None, frame.open_tab, frame.open_tab, js=keep)
    return tab


def _standing(settings: Settings, task: Task) -> tuple[CalibrationRecord | None, str, str | None]:
    """The record in force, which visits it fails to cover and why. Damage must not bar a rollback."""
    record = None
    which = "All visits"
    try:
        record = archive.load_calibration(settings.home, task.name)
        services = Services.open(settings)
        protocol = choose_protocol(task, None, settings)
        binding = present_binding(services, task, record) if record else {}
        if lapsed := why_invalid(record, binding):
            return record, which, lapsed
        which = "Visits with the full argument"
        return (
            record,
            which,
            why_invalid(record, binding | panel_binding(services, protocol), protocol.panel),
        )
    except SetupError as error:
        return record, which, str(error).removesuffix(".")
