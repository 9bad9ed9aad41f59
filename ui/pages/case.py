"""Case: a visit's images, the opinion, how far it can be trusted, why, and the signature."""

import time
from collections.abc import Callable
from typing import Any

import gradio as gr

from appliance.clinic.accounts.users import User
from appliance.clinic.jobs import job_queue
from appliance.clinic.records import cases, visits
from appliance.clinic.workups import workup_job
from appliance.domain import Refused, fingerprint
from appliance.ui.case_view import CaseView
from appliance.ui.pages.details_form import DetailsForm
from appliance.ui.pages.move_form import MoveForm
from appliance.ui.pages.pathology_result import PathologyResult
from appliance.ui.pages.sign_form import SignForm
from appliance.ui.station import Session, Station, answer_block, as_number, block, chooser

# Seconds between looks at a case that is being judged, that waits, or that a colleague may sign.
QUICK = 0.2
SLOW = 1.0
IDLE = 2.0
MOMENT = 0.4  # seconds
BUTTONS = {
    "cancel": "Cancel",
    "settle": "What would settle this?",
    "again": "Judge again, in full",
    "correct": "Correct details",
    "move": "Move",
}
PARTS = ("heading", "decision", "why", "exhibits", "argument", "record", "details")


class CasePage:
    """Every handler takes `shown` and `picked` first: the page's version, and its chosen image."""

    def __init__(self, station: Station, blocks: gr.Blocks) -> None:
        self.station = station
        self.timer = gr.Timer(SLOW)
        self.shown = gr.Textbox(visible="hidden")
        self.picked = chooser("view")
        trouble = answer_block()
        arrived = answer_block()
        with gr.Row():
            with gr.Column(scale=5, elem_classes="pinned"):
                viewer = block()
                self.form = SignForm(station)
                self.pathology = PathologyResult(station)
                with gr.Row(elem_classes="actions"):
                    self.buttons = {
                        name: gr.Button(
                            text,
                            visible=False,
                            size="sm",
                            min_width=110,
                            elem_id=name,
                            variant="stop" if name == "cancel" else "secondary",
                        )
                        for name, text in BUTTONS.items()
                    }
                notice = answer_block()
            with gr.Column(scale=7):
                details = DetailsForm(station)
                self.parts = {"viewer": viewer, "identity": block("", "part")}
                self.moving = MoveForm(station)
                self.parts |= {name: block("", "part") for name in PARTS}
        self.outputs = [
            self.shown, self.timer, *self.parts.values(), *self.buttons.values(), *self.form.outputs,
            *self.pathology.outputs, *self.moving.outputs,
        ]  # fmt: skip

        def look_and_tell(session: Session, seen: object, picked: object) -> dict[Any, Any]:
            """The first look brings the message of the action that led here."""
            if seen:
                return self.look(session, seen, picked)
            _wait_for_the_opinion(station, session.case_number)
            message = station.notice(station.desks.take_message(session.user))
            return self.look(session, seen, picked) | {arrived: message}

        looks = [blocks.load, self.timer.tick]
        given = [self.shown, self.picked]
        station.on(looks, look_and_tell, given, [*self.outputs, arrived], answer=trouble)
        picks = [self.picked.change]
        station.on(picks, self.look, given, self.outputs, answer=trouble, typing=True)
        self.act(self.buttons["cancel"], self._cancel, [], [], notice)
        self.act(self.buttons["again"], self._again, [], [], notice)
        self.act(self.buttons["settle"], self._settle, [], [], notice)
        self.form.wire(self.act)
        self.pathology.wire(self.act)
        details.wire(self.act, self.buttons["correct"], notice)
        self.moving.wire(self.act, self.buttons["move"], notice)

    def act(
        self,
        button: gr.Button,
        action: Callable[..., dict[Any, Any] | str],
        inputs: list[Any],
        outputs: list[Any],
        answer: gr.HTML,
    ) -> None:
        """`action(user, view, version seen, *inputs)` returns its changes, or just its answer."""

        def handler(session: Session, seen: object, picked: object, *values: Any) -> dict[Any, Any]:
            version = str(seen or "").split("|")
            # The image that the page shows, which may not yet be the one that was last clicked.
            number = as_number(version[1].partition(" ")[0]) if version[1:] else session.case_number
            done = action(
                session.user, CaseView(self.station, session.user, number), version[0], *values
            )
            # Without the parts' digests: a look that was under way may have drawn what `seen` lacks.
            stale = "|".join(version[:3]) if button is self.buttons["cancel"] else seen
            # The reason why a signature was refused may be what this action has just put right.
            drawn = {self.form.signed: ""} | self.look(session, stale, picked)
            return drawn | ({answer: done} if isinstance(done, str) else done)

        given = [self.shown, self.picked, *inputs]
        changed = [*self.outputs, *outputs]
        self.station.on([button.click], handler, given, list(dict.fromkeys(changed)), answer=answer)

    def look(self, session: Session, seen: object, picked: object) -> dict[Any, Any]:
        """`seen` is the version that the page shows, and then a digest of each of its parts."""
        station = self.station
        before = str(seen or "").split("|")
        try:
            view = CaseView(station, session.user, as_number(picked) or session.case_number)
        except Refused:
            if not seen:
                raise
            # Loading it again is what any page does after an erasure, so either may come first.
            again = f"/case?id={session.case_number}"
            return {self.parts["heading"]: station.notice("It is erased.", again)}
        station.desks.look(session.user, view.visit.number)
        if view.version == before[: len(view.version)]:
            return {}
        if view.version[1:2] != before[1:2]:
            cases.audit_access(
                station.store, session.user.name, "opened" if view.hidden else "viewed", view.case
            )
        drawn = {name: view.render(name) for name in self.parts}
        digests = {name: fingerprint(name, html)[:16] for name, html in drawn.items()}
        # A part is sent only if it has changed, so that the zoom and what is unfolded are kept.
        changes: dict[Any, Any] = {
            self.parts[name]: html for name, html in drawn.items() if digests[name] not in before
        }
        if before[2:] and before[2].partition(" ")[0] != str(view.visit.patient):
            changes |= self.form.emptied_for_another_patient(session.user, view)
        return changes | {
            self.shown: "|".join([*view.version, *digests.values()]),
            self.timer: gr.Timer(QUICK if view.is_next else SLOW if view.working else IDLE),
            **{
                each: gr.Button(visible=name in view.actions) for name, each in self.buttons.items()
            },
            **self.form.drawn(session.user, view, afresh=view.version[2:3] != before[2:3]),
            **self.pathology.drawn(view),
            **self.moving.drawn(view),
        }

    def _cancel(self, user: User, view: CaseView, _: str) -> str:
        visits.cancel(self.station.store, user.name, view.case.id)
        return self.station.notice("The judging is stopped.")

    def _again(self, user: User, view: CaseView, _: str) -> str:
        visits.judge_again(self.station.store, user.name, view.case.id)
        return ""

    def _settle(self, user: User, view: CaseView, _: str) -> str:
        if view.hidden:
            raise Refused("Save your own reading first.")
        number = view.visit.number
        workup_job.begin(self.station.store, user, number)
        return self.station.notice("Opening the work-up…", f"/workup?id={number}")


def _wait_for_the_opinion(station: Station, number: int) -> None:
    """A new visit's opinion is mostly a moment away, and the page's next look would come later."""
    deadline = time.monotonic() + MOMENT
    while (job := job_queue.of_visit(station.store, number)) and time.monotonic() < deadline:
        is_next = job.state in ("queued", "running") and job.priority == job_queue.INTERACTIVE
        if job.progress or not is_next:
            return
        time.sleep(0.01)


def build(station: Station, blocks: gr.Blocks) -> None:
    CasePage(station, blocks)
