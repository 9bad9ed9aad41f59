"""Work-up: the appliance proposes questions and tests, and the clinician enters what they showed."""

from functools import partial
from typing import Any

import gradio as gr

from appliance.clinic.records import cases
from appliance.clinic.workups import charts, workup_job
from appliance.domain import Refused
from appliance.domain.task import UNKNOWN
from appliance.ui.pages import fields
from appliance.ui.station import Session, Station, answer_block, block
from appliance.ui.workup_view import WorkupView, parse_form
from appliance.workup.entries import TypedAnswer
from appliance.workup.model_planner import MAX_TESTS

Updates = dict[Any, Any]


def build(station: Station, blocks: gr.Blocks) -> None:
    _Page(station).wire(blocks)


def _text(value: object) -> str:
    return str(value or "").strip()


class _Page:
    def __init__(self, station: Station) -> None:
        self.station = station
        self.timer = gr.Timer(1, active=False)
        # The version of the record that is shown, and what the boxes are for.
        self.shown = gr.Textbox(visible="hidden")
        self.form = gr.Textbox(visible="hidden")
        with gr.Row():
            with gr.Column():
                self.trouble = answer_block()
                self.record = block()
                with gr.Column(visible=False) as self.editing:
                    self._more_entries()
            with gr.Column():
                with gr.Column(visible=False) as self.starting:
                    block("<h2>Start a work-up without an image</h2>")
                    self.patient = fields.DetailFields(
                        ("group", "age", "site"), ("sex", "fitzpatrick"), ("history",)
                    )
                    self.budget = gr.Textbox(label="Budget in USD (optional)")
                    self.start = gr.Button("Start", variant="primary")
                    self.started = answer_block()
                self.proposal = block()
                with gr.Column(visible=False) as self.answering:
                    self._boxes()
                self.answered = answer_block()
                self.reasons = block()
        self.notices = [self.answered, self.result_added, self.image_added, self.removed]

    def _boxes(self) -> None:
        self.choice = gr.Radio([], label="Answer", visible=False)
        self.note = gr.Textbox(label="Note (optional)", visible=False)
        self.texts = [gr.Textbox(visible=False) for _ in range(MAX_TESTS)]
        with gr.Row():
            self.save = gr.Button("Save", variant="primary", min_width=100, elem_classes="once")
            self.skip = gr.Button("Skip", min_width=100, elem_classes="once")
            self.sign_off = gr.Button("Go to sign-off", min_width=160)

    def _more_entries(self) -> None:
        with gr.Accordion("Add another result", open=False):
            with gr.Row():
                self.test = gr.Textbox(label="Test")
                self.result = gr.Textbox(label="Its result")
            self.add_result = gr.Button("Add result", size="md")
            self.result_added = answer_block()
        with gr.Accordion("Add an image", open=False) as self.adding_image:
            block(self.station.render("tray", tray="workup", many=False, what="an image"))
            self.task = gr.Dropdown(
                self.station.task_choices(), label="Judge it as", filterable=False
            )
            self.add_image = gr.Button("Add image", size="md", elem_classes="needs-tray")
            self.image_added = answer_block()
        with gr.Accordion("Remove an entry", open=False):
            self.entry = gr.Dropdown([], label="Entry to remove", filterable=False)
            self.remove = gr.Button("Remove", size="md")
            self.removed = answer_block()

    def wire(self, blocks: gr.Blocks) -> None:
        state = [self.shown, self.form]
        boxes = [self.choice, self.note, *self.texts]
        outputs = [
            *state, *boxes, self.timer, self.record, self.proposal, self.reasons, self.starting,
            self.editing, self.answering, self.save, self.skip, self.entry, self.task, self.adding_image,
            *self.notices,
        ]  # fmt: skip
        on = self.station.on
        other = [self.test, self.result]
        on(
            [blocks.load, self.timer.tick],
            self.refresh,
            state,
            outputs,
            answer=self.trouble,
        )
        on(
            [self.start.click],
            self.begin,
            [self.budget, *self.patient.components],
            answer=self.started,
        )
        for triggers, handler in (
            ([self.save.click], partial(self.enter_answers, False)),
            ([self.skip.click], partial(self.enter_answers, True)),
        ):
            on(triggers, handler, [self.form, *boxes], outputs, answer=self.answered)
        tray = gr.Textbox(visible="hidden")
        on(
            [self.sign_off.click], self.leave, [tray, *other, self.form, *boxes],
            answer=self.answered, tray="workup",
        )  # fmt: skip
        on(
            [self.add_result.click, self.result.submit], self.enter_result, [self.form, *other],
            [*outputs, *other], answer=self.result_added,
        )  # fmt: skip
        on(
            [self.add_image.click], self.enter_image, [tray, self.form, self.task], outputs,
            answer=self.image_added, tray="workup",
        )  # fmt: skip
        on(
            [self.remove.click],
            self.take_back,
            [self.form, self.entry],
            outputs,
            answer=self.removed,
        )

    def refresh(self, session: Session, shown: str, form: str) -> Updates:
        if not session.case_number:
            with self.station.store.read() as db:
                listing = self.station.render("workups", workups=charts.unsigned(db))
            return {
                self.record: listing,
                self.starting: gr.Column(visible=True),
            }
        view = self._view(session)
        if view.version == shown:
            return {}
        if not shown:
            cases.audit_access(self.station.store, session.user.name, "viewed work-up", view.case)
            names = [name for _, name in self.station.task_choices()]
            own = {self.task: view.case.task} if view.case.task in names else {}
            return self._drawn(view, None) | own | {self.timer: gr.Timer(active=True)}
        return self._drawn(view, form, keep=True)

    def begin(self, session: Session, limit: str, *details: Any) -> Updates:
        limit = _text(limit)
        if limit and not (limit.isdecimal() and len(limit) < 10):
            raise Refused("Give the budget in whole dollars.")
        number = workup_job.begin_without_image(
            self.station.store,
            session.user,
            self.patient.read(details)[0],
            int(limit) if limit else None,
        )
        return {self.started: self.station.notice("Opening the work-up…", f"/workup?id={number}")}

    def enter_answers(self, skip: bool, session: Session, form: str, *boxes: Any) -> Updates:
        typed = self._typed(form, *boxes)
        if typed and not skip and not any(each.answer or each.note for each in typed):
            raise Refused('Enter an answer first, or choose "Skip".')
        changed = self._entering(session).answer(typed, skip)
        said = "Saved." if changed else "That is on the record already." if typed else ""
        return self._drawn(self._view(session), None) | self._said(self.answered, said)

    def leave(
        self, session: Session, tray: str, test: str, result: str, form: str, *boxes: Any
    ) -> Updates:
        """Whatever has been typed is saved first."""
        if _text(tray).partition(":")[0] not in ("", "0"):
            raise Refused('An image is chosen but not added. Add or clear it under "Add an image".')
        typed = [each for each in self._typed(form, *boxes) if each.answer or each.note]
        other = (_text(test), _text(result)) if _text(test) or _text(result) else None
        if typed or other:
            self._entering(session).answer(typed, other=other)
        address = f"/case?id={session.case_number}"
        return {self.answered: self.station.notice("Opening the visit…", address)}

    def enter_result(self, session: Session, form: str, test: str, result: str) -> Updates:
        changed = self._entering(session).answer([], other=(_text(test), _text(result)))
        said = "The result is added." if changed else "That result is on the record already."
        cleared = {self.test: "", self.result: ""} | self._said(self.result_added, said)
        return self._drawn(self._view(session), form, keep=True) | cleared

    def enter_image(self, session: Session, tray: str, form: str, task: str) -> Updates:
        self._entering(session).add_image(self.station.task(task).name, tray)
        said = self._said(self.image_added, "The image is added.", took="workup")
        return self._drawn(self._view(session), form, keep=True) | said

    def take_back(self, session: Session, form: str, entry: str) -> Updates:
        self._entering(session).remove(_text(entry))
        return self._drawn(self._view(session), form) | self._said(
            self.removed, "The entry is removed."
        )

    def _said(self, where: gr.HTML, text: str, took: str = "") -> Updates:
        """What an earlier action said may no longer be true."""
        return dict.fromkeys(self.notices, "") | {where: self.station.notice(text, took=took)}

    def _view(self, session: Session) -> WorkupView:
        return WorkupView(self.station, session.user, session.case_number)

    def _entering(self, session: Session) -> workup_job.WorkupEditor:
        station = self.station
        return workup_job.WorkupEditor(
            station.settings, station.store, session.user, session.case_number
        )

    def _typed(self, form: str, choice: Any, note: Any, *texts: Any) -> list[TypedAnswer]:
        """A request has either the choice and its note, or one of the texts. The rest are empty."""
        return [
            each.model_copy(update={"answer": _text(text or choice), "note": _text(note)})
            for each, text in zip(parse_form(form), texts, strict=False)
        ]

    def _drawn(self, view: WorkupView, form: str | None, keep: bool = False) -> Updates:
        """Boxes that would be the same stay as they are. With `keep`, so do any that the page shows,
        since an answer that is being typed must not land under another question."""
        record = {
            self.shown: view.version,
            self.record: view.render("chart"),
            self.editing: gr.Column(visible=view.editable),
            self.entry: gr.Dropdown(view.removable, value=None),
        }
        told = {self.proposal: view.render("proposal"), self.reasons: view.render("workup_reasons")}
        has_boxes = any(each.has_box for each in parse_form(form))
        if has_boxes and (keep or form == view.form):
            return record | (told if form == view.form else {})
        return record | told | self._drawn_boxes(view)

    def _drawn_boxes(self, view: WorkupView) -> Updates:
        requests = () if view.wants_image else view.requests
        choices = [*requests[0].choices, UNKNOWN] if requests and requests[0].choices else []
        texts = [
            gr.Textbox(r.answer or "", label=r.text, visible=True) for r in requests if not choices
        ]
        texts += [gr.Textbox("", visible=False)] * (MAX_TESTS - len(texts))
        stalled = not (view.step or view.busy)
        opened = {self.adding_image: gr.Accordion(open=True)} if view.wants_image else {}
        return (
            dict(zip(self.texts, texts, strict=True))
            | opened
            | {
                self.form: view.form,
                self.answering: gr.Column(visible=view.editable),
                self.choice: gr.Radio(choices, value=None, visible=bool(choices)),
                self.note: gr.Textbox("", visible=bool(choices)),
                self.save: gr.Button(
                    "Go on" if stalled else "Save", visible=stalled or bool(requests)
                ),
                self.skip: gr.Button(visible=bool(view.requests)),
            }
        )
