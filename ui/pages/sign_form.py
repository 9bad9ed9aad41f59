"""On the case page: the diagnosis with its plan, and one button that says what it will sign."""

import calendar
import re
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from datetime import date, timedelta
from functools import partial
from typing import Any, get_args

import gradio as gr

from appliance.clinic.accounts.users import User
from appliance.clinic.records import diagnoses, reviews, worklist
from appliance.domain import OTHER, Refused, Task, plain
from appliance.domain.review import Plan, Review, ReviewKind
from appliance.tables import values
from appliance.tables.meaning import LabelReader
from appliance.ui.case_view import CaseView
from appliance.ui.desk import Draft
from appliance.ui.station import Session, Station, answer_block

REJECT = "(reject)"  # no label has brackets in its name
AHEAD = 200  # visits of the worklist in which the next one is looked for


class DiagnosisFields:
    """A choice among the labels, and a field for the name of another that shows when needed."""

    def __init__(self, label: str, note: str) -> None:
        with gr.Row():
            # Without custom values, Gradio would silently put the earlier choice back.
            self.choice = gr.Dropdown(
                [], label=label, allow_custom_value=True, scale=3, min_width=150
            )
            self.other = gr.Textbox(
                "",
                label="Its name",
                elem_classes="other-name",
                visible=False,
                scale=2,
                min_width=120,
            )
            self.note = gr.Textbox("", label=note, scale=3, min_width=150)
        self.trouble = answer_block()
        self.fields = [self.choice, self.other, self.note]
        self.emptied: dict[Any, Any] = {self.choice: None, self.other: "", self.note: ""}

    def wire(self, station: Station) -> None:
        def settle(session: Session, chosen: object) -> dict[Any, Any]:
            """Turn what was typed into one of the list, or else empty the field."""
            text = str(chosen or "")
            view = CaseView(station, session.user, session.case_number)
            if text in ("", REJECT, *(name for _, name in view.diagnoses)):
                return {self.other: gr.Textbox(visible=text == OTHER)} | (
                    {} if text else {self.trouble: gr.skip()}  # it may say why the field is empty
                )
            if label := typed_diagnosis(text, view.tasks):
                return {self.choice: label}
            said = f'"{text[:80]}" is not one diagnosis of the list. Choose one, or "another diagnosis".'
            return {self.choice: None, self.trouble: station.notice(said)}

        changed = [self.choice.change]
        outputs = [self.choice, self.other]
        station.on(changed, settle, [self.choice], outputs, answer=self.trouble, typing=True)


def typed_diagnosis(text: str, tasks: Sequence[Task]) -> str | None:
    """The label that a synonym such as "BCC" means, or the only one whose title has this part."""
    for task in tasks:
        if (label := diagnoses.interpret(LabelReader(task), text).label) != OTHER:
            return label
    found = [each.name for each in reviews.labels_of(tasks) if plain(text) in plain(each.title)]
    return found[0] if len(found) == 1 else None


class SignForm:
    def __init__(self, station: Station) -> None:
        self.station = station
        with gr.Accordion("Sign", visible=False, elem_classes="sign") as self.signing:
            self.diagnosis = DiagnosisFields("Your diagnosis", "Note")
            with gr.Row(elem_classes="plan") as self.planning:
                plans = [(plan.capitalize(), plan) for plan in get_args(Plan)]
                self.plan = gr.Radio(plans, label="Plan", container=False, scale=3, min_width=300)
                self.due = gr.Textbox(
                    "",
                    label="Review date",
                    placeholder="When, such as 3 months",
                    max_lines=1,
                    container=False,
                    scale=2,
                    elem_id="due",
                )
            # static/sign.js words it.
            self.sign = gr.Button("Sign", variant="primary", elem_id="sign")
            self.first_read = gr.Button("Save my reading and show the opinion", variant="primary")
            # Unseen: Ctrl+Enter clicks it.
            self.sign_and_next = gr.Button("Sign and next", elem_id="next", elem_classes="chooser")
        self.signed = answer_block()
        self.onward = gr.Button("Open the next visit", visible=False, size="md")
        self.fields: list[Any] = [*self.diagnosis.fields, self.plan, self.due]
        self.outputs = [
            self.signing, self.planning, self.sign, self.first_read, self.onward, self.signed,
            *self.fields,
        ]  # fmt: skip

    def drawn(self, user: User, view: CaseView, afresh: bool) -> dict[Any, Any]:
        """`afresh` fills the form in, as on arrival or after a new suggestion or signature.

        A signature folds the form away, so that no click that was under way can replace it.
        """
        signed = bool(view.visit.signature) and not view.hidden
        choices = [*view.diagnoses, *([] if view.hidden else [("no diagnosis (reject)", REJECT)])]
        changes: dict[Any, Any] = {
            self.signing: gr.update(
                label="Change the signature" if signed else "Sign",
                elem_classes="folded" if signed else "sign",
                visible=bool({"sign", "first_read"} & view.actions),
            ),
            self.planning: gr.update(visible=view.takes_plan),
            self.diagnosis.choice: gr.update(choices=choices),
            self.sign: gr.update(visible="sign" in view.actions),
            self.first_read: gr.update(visible="first_read" in view.actions),
            self.onward: gr.update(visible=signed),
        }
        if afresh:
            draft = self.station.desks.of(user).drafts.get(view.visit.number) or _begun(view)
            draft = replace(draft, label=draft.label or _begun(view).label)
            changes |= dict(zip(self.fields[1:], astuple(draft)[1:], strict=True))
            changes[self.diagnosis.choice]["value"] = draft.label or None
            changes[self.plan] = draft.plan or None
            changes[self.signing]["open"] = not signed
        return changes

    def emptied_for_another_patient(self, user: User, view: CaseView) -> dict[Any, Any]:
        """What was typed for one patient must not be signed for the next."""
        self.station.desks.of(user).drafts.pop(view.visit.number, None)
        warning = "Check whose it is, and fill the form in again."
        said = self.station.notice(
            "This visit is now filed under another patient.", warning=warning
        )
        return {self.signed: said}

    def wire(self, act: Callable[..., None]) -> None:
        act(self.sign, partial(self._sign, False), self.fields, [], self.signed)
        act(self.sign_and_next, partial(self._sign, True), self.fields, [], self.signed)
        act(self.first_read, self._save_reading, self.fields, [], self.signed)
        act(self.onward, self._open_next, [], [], self.signed)
        self.diagnosis.wire(self.station)
        self.station.on(
            [field.change for field in self.fields],
            self._keep,
            self.fields,
            answer=answer_block(),
            typing=True,
        )

    def _keep(self, session: Session, *typed: object) -> dict[Any, Any]:
        """Keep what is typed for the user's return to this page."""
        view = CaseView(self.station, session.user, session.case_number)
        draft = Draft.of(typed)
        drafts = self.station.desks.of(session.user).drafts
        begun = _begun(view)
        if draft == begun:
            drafts.pop(view.visit.number, None)
        else:  # a diagnosis that was only filled in must give way to a newer one
            chosen = "" if draft.label == begun.label else draft.label
            drafts[view.visit.number] = replace(draft, label=chosen)
        return {}

    def _save_reading(self, user: User, view: CaseView, seen: str, *typed: object) -> str:
        if not view.hidden:
            raise Refused("Your reading is saved already.")
        self._add(user, view, seen, "first_read", replace(Draft.of(typed), plan="", due=""))
        return self.station.notice("Your reading is saved.")

    def _sign(self, go_on: bool, user: User, view: CaseView, seen: str, *typed: object) -> str:
        if view.hidden:
            raise Refused("Save your own reading first.")
        draft = Draft.of(typed)
        kinds: dict[str | None, ReviewKind] = {view.suggested: "accept", REJECT: "reject"}
        following = self._following(user, view) if go_on else []
        added = self._add(user, view, seen, kinds.get(draft.label, "amend"), draft)
        self.station.desks.of(user).drafts.pop(view.visit.number, None)
        said = "; ".join(filter(None, (added.diagnosis or "no diagnosis", added.planned)))
        # The same signature again, as from a double click, replaces nothing.
        act = "signed" if view.visit.signature in (None, added) else "replaced the signature of"
        said = f"You have {act} visit {view.visit.number}: {said}."
        return self._go_to_first_free(user, following, said) if go_on else self.station.notice(said)

    def _add(self, user: User, view: CaseView, seen: str, kind: ReviewKind, draft: Draft) -> Review:
        return reviews.add(
            self.station.store,
            user,
            view.tasks,
            view.case.id,
            seen,
            kind,
            draft.label or None,
            draft.note,
            other=draft.other if draft.label == OTHER else "",
            plan=next((each for each in get_args(Plan) if each == draft.plan), None),
            due=review_date(draft.due, view.visit.filing.taken or date.today())
            if draft.due and draft.plan == "review"
            else None,
        )

    def _open_next(self, user: User, view: CaseView, _: str) -> str:
        return self._go_to_first_free(user, self._following(user, view), "")

    def _following(self, user: User, view: CaseView) -> list[int]:
        """The user's own worklist, from this visit on and then from its top."""
        wanted = replace(
            self.station.desks.of(user).filter, blind=user.name if user.blind else None
        )
        listed = worklist.upcoming(self.station.store, wanted, AHEAD)
        own = view.visit.number
        place = listed.index(own) if own in listed else -1
        return listed[place + 1 :] + listed[: max(place, 0)]

    def _go_to_first_free(self, user: User, numbers: list[int], said: str) -> str:
        """Open the first of these visits that nobody has open, and show `said` there."""
        desks = self.station.desks
        free = next((number for number in numbers if not desks.others_at(user, number)), None)
        desks.of(user).message = said if free else f"{said} No other visit of your list is free."
        return self.station.notice(said or "Opening…", f"/case?id={free}" if free else "/worklist")


def _begun(view: CaseView) -> Draft:
    """The form as it begins: with the signature that stands, or else with the suggestion."""
    if view.hidden:
        return Draft()
    if not (signature := view.visit.signature):
        return Draft((view.suggested or "") if view.visit.can_be_diagnosed else REJECT)
    listed = signature.label != OTHER and signature.label in [name for _, name in view.diagnoses]
    return Draft(
        label=str(signature.label) if listed else OTHER if signature.diagnosis else REJECT,
        other="" if listed else signature.diagnosis or "",
        note=signature.note,
        plan=signature.plan or "",
        due=str(signature.due or ""),
    )


def review_date(text: str, visited: date) -> date:
    """Parse a date, or so many days, weeks, months or years from the visit."""
    span = re.fullmatch(
        r"(?:in\s+)?(\d{1,3})\s*(d|days?|w|weeks?|m|months?|y|years?)", text.lower()
    )
    if not span:
        try:
            return values.day(text)
        except ValueError as error:
            raise Refused(f'For the review, {error} "3 months" will do too.') from None
    count = int(span[1])
    unit = span[2][0]
    if unit in "dw":
        return visited + timedelta(days=count * (7 if unit == "w" else 1))
    year, month = divmod(
        visited.year * 12 + visited.month - 1 + count * (12 if unit == "y" else 1), 12
    )
    return date(year, month + 1, min(visited.day, calendar.monthrange(year, month + 1)[1]))
