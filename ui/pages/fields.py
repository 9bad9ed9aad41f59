"""Controls that several pages have."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from appliance.clinic.accounts import users
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records import patients
from appliance.commissioning import versions
from appliance.config.tasks import has_lesion
from appliance.domain import SKIN_TYPES, Context, Filing, Refused, plain
from appliance.domain.case import MAX_HISTORY
from appliance.protocols.catalogue import choose_protocol
from appliance.tables import values
from appliance.tables.filing import as_filing
from appliance.ui.station import Session, Station, answer_block

# Each detail's label, its hint, and how many characters it may have. A browser would cut at a
# limit without a word, so no box has one, and what is too long is refused.
BOXES = {
    "group": ("Patient ID", None, 200),
    "issuer": ("ID issued by", "If needed", 200),
    "name": ("Name", None, 200),
    "born": ("Birth date", "YYYY-MM-DD", 40),
    "lesion": ("Lesion", "New if empty", 80),
    "site": ("Body site", None, 200),
    "taken": ("Date of the visit", "From the file", 40),
    "width_mm": ("Image width, mm", "If known", 40),
    "age": ("Age", None, 40),
    "history": ("History", None, MAX_HISTORY),
}
NOT_RECORDED = ("Not recorded", "")
LISTS: dict[str, tuple[str, list[Any]]] = {
    "sex": ("Sex", [NOT_RECORDED, "female", "male", "other"]),
    "fitzpatrick": (
        "Fitzpatrick skin type",
        [NOT_RECORDED, *((name, str(n)) for n, name in SKIN_TYPES.items())],
    ),
    "image_type": (
        "Type of this image",
        [("As the appliance finds", ""), "dermoscopy", ("clinical photograph", "photograph")],
    ),
}
MAX_CAMERA = 64
PROTOCOLS = [
    ("Full argument", ""),
    ("Argue only if in doubt", "auto"),
    ("Image tools only", "tools"),
]


class TaskFields:
    """The choice of a task, and of how long the panel argues."""

    def __init__(self, station: Station) -> None:
        self.station = station
        self.every = station.task_choices()
        self.task = gr.Radio(self.every, value=self.every[0][1], label="Task")
        self.protocol = gr.Radio(PROTOCOLS, value="", label="How much should the panel argue?")
        self.more = gr.Button("Show the other tasks", size="sm", visible=False)
        self.outputs = [self.task, self.more]
        station.on([self.more.click], self._widen, [], self.outputs, answer=answer_block())

    def offered(self, wanted: object = None) -> dict[Any, Any]:
        """Offer the commissioned tasks first, and no chest films where all of those are of skin."""
        home = self.station.settings.home
        commissioned = versions.commissioned_tasks(home)
        kinds = {has_lesion(task) for task in tasks_of(home, commissioned)} or {True, False}
        alike = [
            t.name
            for t in tasks_of(home, (name for _, name in self.every))
            if has_lesion(t) in kinds
        ]
        choices = [each for each in self.every if each[1] in (*alike, wanted)] or self.every
        choices = sorted(choices, key=lambda each: each[1] not in commissioned)
        first = wanted or choices[0][1]
        # Only a value that is not the page's own, so that a quick click is not undone.
        value: dict[str, Any] = {} if first == self.task.value else {"value": first}
        return {
            self.task: gr.update(choices=choices, **value),
            self.more: gr.update(visible=len(choices) < len(self.every)),
        }

    def _widen(self, _: Session) -> dict[Any, Any]:
        return {self.task: gr.update(choices=self.every), self.more: gr.update(visible=False)}


def task_radio(choices: list[tuple[str, str]]) -> gr.Radio:
    """The row at the top of a page that shows one task at a time."""
    return gr.Radio(
        choices, value=choices[0][1], label="Task", container=False, elem_classes="filters"
    )


def checked_protocol(station: Station, task: str, protocol: str) -> str:
    return choose_protocol(station.task(task), protocol, station.settings).name


class DetailFields:
    """Fields for some of a patient's and a visit's details, laid out in these rows."""

    def __init__(self, *rows: tuple[str, ...]) -> None:
        self._fields: dict[str, Any] = {}
        for names in rows:
            with gr.Row():
                self._fields |= {name: _field(name) for name in names}
        self.components = list(self._fields.values())

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def showing(self, context: Context, filed: Filing) -> dict[Any, str]:
        """Each field's text for these details."""
        details = dict(context) | dict(filed)
        return {field: _as_text(details[name]) for name, field in self._fields.items()}

    def read(self, typed: Sequence[object], source: object = "") -> tuple[Context, Filing]:
        """Parse what was typed. Raises Refused with what is wrong."""
        texts = {name: str(x or "").strip() for name, x in zip(self._fields, typed, strict=True)}
        texts = {name: text for name, text in texts.items() if text}
        for name, text in texts.items():
            if name in BOXES:
                check_length(BOXES[name][0], text, BOXES[name][2])
        read: dict[str, Callable[[str], object]] = {"age": _age}
        try:
            filed = as_filing({k: text for k, text in texts.items() if k in Filing.model_fields})
            told = {k: read.get(k, str)(x) for k, x in texts.items() if k in Context.model_fields}
        except ValueError as error:
            raise Refused(f"Check the details: {error}") from None
        return Context.model_validate(told | {"source": camera(source) or None}), filed


def camera(typed: object) -> str:
    """Read a camera's name."""
    check_length("Camera", name := plain(str(typed or "")), MAX_CAMERA)
    return name


def check_length(label: str, text: str, most: int) -> None:
    """Refuse a text that is too long. Nothing of it is lost, since the form keeps it."""
    if len(text) > most:
        raise Refused(f'"{label}" has {len(text):,} characters, and may have {most:,}. Shorten it.')


def _field(name: str) -> gr.Textbox | gr.Dropdown:
    if name in LISTS:
        label, choices = LISTS[name]
        return gr.Dropdown(choices, value="", label=label, filterable=False, min_width=130)
    label, hint, _ = BOXES[name]
    if name == "history":
        return gr.Textbox(label=label, lines=2, max_lines=8)
    return gr.Textbox(label=label, placeholder=hint, min_width=110, max_lines=1)


def _as_text(value: object) -> str:
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _age(text: str) -> float:
    try:
        years = values.age(text)
    except values.Vague:
        raise ValueError("the age must be one number.") from None
    if years > 130:
        raise ValueError(f"an age of {years:g} years cannot be right.")
    return years


def on_record(station: Station, identifier: object) -> str:
    """Say whom the record has under a typed ID, and with which lesions."""
    with station.store.read() as db:
        people = dict.fromkeys(
            x.person for x in patients.with_identifier(db, str(identifier or ""))
        )
        known = [
            (patients.load(db, person), patients.lesions_of(db, person), visits[-1])
            for person in people
            if (visits := patients.visits_of(db, person))
        ]
    return station.render("on_record", known=known)


def read_first_box(station: Station, blocks: gr.Blocks) -> Any:
    """Returns the event of a change having been saved."""
    box = gr.Checkbox(label="Read first: hide the opinion until I have given mine", container=False)

    def show(session: Session) -> bool:
        return bool(session.user.read_first)

    def save(session: Session, wanted: object) -> str:
        users.set_read_first(station.store, session.user.name, bool(wanted))
        return str(wanted)

    saved = gr.Textbox(visible="hidden")
    notice = answer_block()
    station.on([blocks.load], show, [], [box], answer=notice)
    station.on([box.input], save, [box], [saved], answer=notice)
    return saved.change
