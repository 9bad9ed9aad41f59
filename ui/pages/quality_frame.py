"""What the parts of the Quality page share: the task, the mix, and when to draw themselves again."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import gradio as gr

from appliance.domain import fingerprint
from appliance.ui.station import Session, Station, answer_block

# The address keeps the task, the tab and the mix, so that a reload or a link shows the same.
KEEP_IN_ADDRESS = """(value) => {{
    const address = new URL(location), kept = {value};
    if (kept) address.searchParams.set("{name}", kept);
    else if ("{name}" === "mix") address.searchParams.delete("mix");
    history.replaceState(null, "", address);
    return kept;
}}"""


class _Part(NamedTuple):
    tabs: Collection[str]
    handler: Callable[[Session, str, str], Any]
    outputs: Sequence[Any]
    answer: gr.HTML


class Frame:
    """It is made outside the tabs, since Gradio reveals a hidden box with the column that holds it."""

    def __init__(self, station: Station, task: gr.Radio) -> None:
        self.station = station
        self.task = task
        self.open_tab = _unseen()
        self.mix = _unseen()  # as it was last applied
        self.changed = _unseen()  # an action gives it a new value when it has changed what is shown
        self.job_state = _unseen()  # changes with the task's latest commissioning job
        self._drawn = _unseen()  # a digest of all those, when the page was last drawn
        self._parts = list[_Part]()
        task.input(None, task, js=KEEP_IN_ADDRESS.format(name="task", value="value"))

    def show(
        self,
        tabs: Collection[str],
        handler: Callable[[Session, str, str], Any],
        outputs: Sequence[Any],
        answer: gr.HTML,
    ) -> None:
        """Call `handler(session, task, mix)` when one of these tabs is open and out of date."""
        self._parts.append(_Part(tabs, handler, outputs, answer))

    def show_afterwards(
        self, tab: str, handler: Callable[..., Any], outputs: Sequence[Any], answer: gr.HTML
    ) -> None:
        """Like `show`, for a part that may take seconds, which the rest must not wait for."""

        def if_open(session: Session, open_tab: str, task: str, mix: str) -> Any:
            return handler(session, task, mix) if open_tab == tab else gr.skip()

        given = [self.open_tab, self.task, self.mix]
        self.station.on([self._drawn.change], if_open, given, outputs, answer=answer, typing=True)

    @property
    def outputs(self) -> list[Any]:
        """All that `draw` may change."""
        parts = (each for part in self._parts for each in (*part.outputs, part.answer))
        return list(dict.fromkeys([self._drawn, *parts]))

    def wire(self, answer: gr.HTML) -> None:
        """One call draws all the parts, since Gradio would make their calls one after another."""
        boxes = [self.open_tab, self.mix, self.changed, self.job_state]
        triggers = [self.task.input, *(each.change for each in boxes)]
        given = [self._drawn, self.task, *boxes]
        self.station.on(triggers, self.draw, given, self.outputs, answer=answer, typing=True)

    def draw(self, session: Session, drawn: object, *state: object) -> dict[Any, Any]:
        """`state` is the task, the open tab, the mix, and the values of `changed` and `job_state`."""
        task, tab, mix, *_ = texts = [str(each or "") for each in state]
        if (digest := fingerprint(texts)) == drawn or not tab:
            return {}
        changes: dict[Any, Any] = {self._drawn: digest}
        for tabs, handler, outputs, answer in self._parts:
            if tab in tabs:
                call = partial(handler, session, task, mix)
                changes |= self.station.attempt(call, outputs, answer)
        return changes

    def answer_block(self) -> gr.HTML:
        """Where an action answers. It is emptied when another task is chosen."""
        answer = answer_block()
        self.task.input(None, None, answer, js="() => ''")
        return answer


def _unseen() -> gr.Textbox:
    return gr.Textbox("", visible="hidden")
