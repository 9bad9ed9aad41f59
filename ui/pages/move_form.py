"""On the case page: saying whose a doubtful visit is, and moving a visit or one of its images."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr

from appliance.clinic.accounts.users import User
from appliance.clinic.records import corrections, moving, patients, visits
from appliance.clinic.records.visits import Visit
from appliance.config.tasks import has_lesion
from appliance.domain import Context, Filing, Refused
from appliance.ui.case_view import CaseView
from appliance.ui.pages.fields import DetailFields, on_record
from appliance.ui.station import Station, answer_block, block


class MoveForm:
    def __init__(self, station: Station) -> None:
        self.station = station
        with gr.Row(visible=False) as self.confirming:
            self.confirm = gr.Button("It is this patient", size="md")
            self.confirm_as_record = gr.Button("It is, and the record is wrong", size="md")
        self.confirmed = answer_block()
        self.version = gr.Textbox(visible=False)
        self.image = gr.Textbox(visible=False)
        with gr.Column(visible=False, variant="panel") as self.panel:
            block(
                "<h2>Move to another patient or lesion</h2>"
                '<p class="quiet">Say whose it is. A visit takes its signature and pathology result along. '
                "Another patient gets nothing of this one's "
                "details. If two people have the same ID, fill in &quot;ID issued by&quot;.</p>"
            )
            self.warning = block()
            self.fields = DetailFields(
                ("group", "issuer", "name"), ("born", "sex"), ("lesion", "site", "taken")
            )
            self.known = block("", "status")
            self.alone = gr.Checkbox(
                label="Move only the image that is shown, not its whole visit", container=False
            )
            with gr.Row():
                self.move = gr.Button("Move it", variant="primary", size="md")
                self.close = gr.Button("Close", size="md")
            self.refused = answer_block()
        self.outputs = [self.confirming]

    def drawn(self, view: CaseView) -> dict[Any, Any]:
        return {self.confirming: gr.update(visible="confirm" in view.actions)}

    def wire(self, act: Callable[..., None], opener: gr.Button, answer: gr.HTML) -> None:
        state = [self.version, self.image, self.alone]
        fields = self.fields.components
        act(
            opener,
            self._open,
            [],
            [self.panel, self.warning, *state, *fields, self.refused],
            answer,
        )
        act(self.move, self._move, [*state, *fields], [], self.refused)
        closed = {self.panel: gr.Column(visible=False)}
        act(self.close, lambda *_: closed, [], [self.panel], self.refused)
        act(self.confirm, partial(self._confirm, False), [], [], self.confirmed)
        act(self.confirm_as_record, partial(self._confirm, True), [], [], self.confirmed)
        identifier = self.fields["group"]
        self.station.on(
            [identifier.change],
            lambda _, typed: on_record(self.station, typed),
            [identifier],
            [self.known],
            answer=self.known,
            typing=True,
        )

    def _open(self, _: User, view: CaseView, __: str) -> dict[Any, Any]:
        """It begins with what the visit came with, and with nothing from a patient's record."""
        visit = view.visit
        told = Context(group=visit.context.group), Filing(taken=visit.filing.taken)
        if visit.came_with_its_details:
            told = visit.context, visit.filing.replace(issuer=None)
        return self.fields.showing(*told) | {
            self.panel: gr.Column(visible=True),
            self.warning: self._what_would_go(visit),
            self.version: visit.details_version,
            self.image: str(view.case.id),
            self.alone: gr.Checkbox(False, visible=len(visit.images) > 1),
            self.refused: "",
        }

    def _what_would_go(self, visit: Visit) -> str:
        """A record goes with its last visit, since its ID may be somebody else's."""
        if not visit.patient or visit.came_with_its_details:
            return ""
        with self.station.store.read() as db:
            if patients.visits_of(db, visit.patient) != [visit.number]:
                return ""
            described = patients.load(db, visit.patient).described
        site = f" Body site: {visit.context.site}." if visit.context.site else ""
        return self.station.notice(
            f"This is the only visit of {described}.{site} If all of it moves to another ID, that "
            "record is deleted. If only the ID was mistyped, type these details again below."
        )

    def _move(
        self,
        user: User,
        view: CaseView,
        _: str,
        version: str,
        image: str,
        alone: object,
        *typed: object,
    ) -> str:
        if alone and image != str(view.case.id):
            raise Refused(
                "You have chosen another image since this form was opened. Open it again."
            )
        store = self.station.store
        context, filed = self.fields.read(typed)
        lesion = any(map(has_lesion, view.tasks))
        number = moving.move(
            store, user, view.case.id, version, context, filed, bool(alone), lesion
        )
        now = visits.find(store, number)
        place = (
            now.filing.name,
            now.context.group,
            now.filing.lesion and f"lesion {now.filing.lesion}",
        )
        whose = ", ".join(filter(None, place)) or "no patient"
        if number == view.visit.number:
            said = f"The visit is now filed under {whose}."
        else:
            said = f"It is now in visit {number}, under {whose}."
        self.station.desks.of(user).message = said
        return self.station.notice(said, f"/case?id={number}")

    def _confirm(self, as_record: bool, user: User, view: CaseView, seen: str) -> str:
        if seen != view.visit.version:
            raise Refused("This visit has changed. Read it as it is now, and then decide.")
        visit = view.visit
        corrections.confirm(
            self.station.store, user, visit.number, visit.details_version, as_record
        )
        taken = "The record has taken its details." if as_record else "It has the record's details."
        return self.station.notice(f"The visit's identity is confirmed. {taken}")
