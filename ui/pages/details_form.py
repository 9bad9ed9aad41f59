"""On the case page: correcting the details, or giving the visit another task."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from appliance.clinic.accounts.users import User
from appliance.clinic.records import corrections, visits
from appliance.domain import Refused
from appliance.ui.case_view import CaseView
from appliance.ui.pages.fields import DetailFields
from appliance.ui.station import Station, answer_block, block


class DetailsForm:
    def __init__(self, station: Station) -> None:
        self.station = station
        self.version = gr.Textbox(visible=False)
        self.image = gr.Textbox(visible=False)
        with gr.Column(visible=False, variant="panel") as self.panel:
            block(
                "<h2>Correct details</h2>"
                '<p class="quiet">The name, birth date, age and sex are corrected on all of this '
                "patient's visits, and the body site on all of this lesion's. If it is another "
                'patient or another lesion, use "Move".</p>'
            )
            self.fields = DetailFields(
                ("name", "born", "sex"),
                ("site", "taken", "age", "fitzpatrick"),
                ("image_type", "width_mm"),
                ("history",),
            )
            with gr.Row():
                self.save = gr.Button("Save the details", variant="primary", size="md")
                self.close = gr.Button("Close", size="md")
            with gr.Row(equal_height=True) as self.judging:
                self.task = gr.Dropdown(
                    station.task_choices(), label="Task", filterable=False, container=False
                )
                self.judge = gr.Button("Judge it under this task", size="md")
            self.refused = answer_block()

    def wire(self, act: Callable[..., None], opener: gr.Button, answer: gr.HTML) -> None:
        self.answer = answer
        state = [self.version, self.image]
        fields = self.fields.components
        whole = [self.panel, *state, self.judging, self.task, *fields, self.refused]
        act(opener, self._open, [], whole, answer)
        act(self.save, self._save, [*state, *fields], [self.panel, answer], self.refused)
        act(self.judge, self._judge, [self.version, self.task], [self.panel], self.refused)
        act(self.close, lambda *_: self._closed(), [], [self.panel], self.refused)

    def _closed(self) -> dict[Any, Any]:
        return {self.panel: gr.Column(visible=False)}

    def _open(self, _: User, view: CaseView, __: str) -> dict[Any, Any]:
        case = view.case
        return self.fields.showing(case.context, case.filing) | {
            self.panel: gr.Column(visible=True),
            self.version: view.visit.details_version,
            self.image: str(case.id),
            self.judging: gr.Row(visible=bool(case.digest) and not view.visit.signature),
            self.task: view.visit.task if view.task else None,
            self.refused: "",
        }

    def _save(
        self, user: User, view: CaseView, _: str, version: str, image: str, *typed: object
    ) -> dict[Any, Any]:
        if image != str(view.case.id):  # its type and width would go to the wrong one
            raise Refused(
                "You have chosen another image since this form was opened. Open it again."
            )
        store = self.station.store
        changed = corrections.correct(store, user, view.case.id, version, *self.fields.read(typed))
        reissued = " Its report is issued again." if view.visit.signature else ""
        said = self.station.notice(f"Corrected: {', '.join(changed)}.{reissued}")
        return self._closed() | {self.answer: said}

    def _judge(self, user: User, view: CaseView, _: str, version: str, name: str) -> dict[Any, Any]:
        if version != view.visit.details_version:
            raise Refused(corrections.CHANGED)
        task = self.station.task(name).name
        visits.judge_again(self.station.store, user.name, view.visit.number, task=task)
        return self._closed()
