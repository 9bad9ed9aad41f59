"""What every page needs: the store, the templates, and handlers that check their user."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
from markupsafe import Markup

from appliance.clinic.accounts import users
from appliance.clinic.accounts.users import User
from appliance.clinic.database import Store
from appliance.clinic.delivery.regions import anchor
from appliance.clinic.delivery.signed_report import ACTS
from appliance.clinic.last_good_tasks import last_good, tasks_of
from appliance.clinic.operations.alarms import Alarms
from appliance.config.settings import Settings
from appliance.config.tasks import task_files
from appliance.domain import SKIN_TYPES, Refused, SetupError, Task, trace
from appliance.reports.marks import mark
from appliance.reports.pages import environment
from appliance.ui.desk import Desks
from appliance.ui.sub_path import with_path
from appliance.workup.red_flags import in_record

COOKIE = "second_reader"
READ_ONLY = "An auditor reads the audit log and the accounts, and nothing else."
HERE = Path(__file__).parent
log = logging.getLogger("appliance")


@dataclass(frozen=True)
class Session:
    """Who calls a handler, and from which address."""

    user: User
    query: dict[str, str]

    @property
    def case_number(self) -> int:
        """The address's `id`: the number of a visit or of one of its images, or else 0."""
        return as_number(self.query.get("id"))


def as_number(text: object) -> int:
    """Parse a case's number from an address or a page.

    It gives 0, which no case has, for anything else.
    """
    return int(digits) if (digits := str(text).strip()).isdecimal() and len(digits) < 19 else 0


def with_code(text: str) -> Markup:
    """Escape a message, and show as code the commands and settings that it has in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


class Station:
    """What every page shares: the settings, the store, the alarms and the templates."""

    def __init__(self, settings: Settings, store: Store, alarms: Alarms) -> None:
        self.settings = settings
        self.store = store
        self.alarms = alarms
        self.desks = Desks()
        self._templates = environment(HERE / "templates")
        self._templates.filters["with_code"] = with_code
        self._templates.globals |= {
            "SKIN_TYPES": SKIN_TYPES,
            "ACTS": ACTS,
            "anchor": anchor,
            "mark": mark,
            "today": date.today,
            "task_title": self.task_title,
            "red_flags": in_record,
        }

    def render(self, name: str, /, **values: Any) -> str:
        html = self._templates.get_template(f"{name}.j2").render(values)
        return with_path(html, self.settings.server.path)

    def user(self, token: str | None) -> User | None:
        return users.session_user(self.store, token or "", self.settings.server.idle_minutes * 60)

    def task(self, name: object) -> Task:
        return last_good(self.settings.home, str(name))

    def task_title(self, name: str) -> str:
        return next((task.title for task in tasks_of(self.settings.home, [name])), name)

    def task_choices(self) -> list[tuple[str, str]]:
        """The hospital's own first. A file that was never good is left out, and raises an alarm."""
        choices = []
        for name, _ in sorted(task_files(self.settings.home).items(), key=self._task_order):
            with suppress(SetupError):
                choices.append((self.task(name).title, name))
        return choices

    def _task_order(self, entry: tuple[str, Path]) -> tuple[bool, bool, str]:
        name, path = entry
        return not path.is_relative_to(self.settings.home), name != "skin-cancer", name

    def on(
        self,
        triggers: Sequence[Any],
        handler: Callable[..., Any],
        inputs: Sequence[Any] = (),
        outputs: Sequence[Any] = (),
        *,
        answer: gr.HTML,
        administrator: bool = False,
        auditor: bool = False,
        tray: str | None = None,
        arrival: bool = False,
        typing: bool = False,
    ) -> Any:
        """Wire a handler to its triggers, with the checks of the user and the display of any
        refusal.
        """

        targets = list(dict.fromkeys([*outputs, answer]))

        def session_of(request: gr.Request) -> Session:
            user = self.user(request.cookies.get(COOKIE))
            if user is None or user.must_change:
                raise Refused("Your session has ended. Log in again.")
            if user.read_only and not auditor:
                raise Refused(READ_ONLY)
            if administrator and user.role not in ("administrator", "auditor"):
                raise Refused("Only an administrator can do this.")
            return Session(user, dict(request.query_params))

        def checked(request: gr.Request, *values: Any) -> Any:
            return self.attempt(lambda: handler(session_of(request), *values), outputs, answer)

        first = (
            f"trayVersion('{tray}')"
            if tray
            else "performance.getEntriesByType('navigation')[0].type"
        )
        checked.__name__ = getattr(handler, "__name__", "handler")
        # Unqueued, so that no result waits in a stream that another session could ask for. Not
        # preprocessed, because Gradio prints a value that it rejects.
        return gr.on(
            list(triggers),
            checked,
            list(inputs),
            targets,
            js=f"(_, ...rest) => [{first}, ...rest]" if tray or arrival else None,
            trigger_mode="always_last" if typing else "once",
            queue=False,
            preprocess=False,
            api_visibility="private",
            show_progress="hidden",
            show_progress_on=answer,  # or the browser updates every output's hidden status, slowly
        )

    def attempt(
        self, call: Callable[[], Any], outputs: Sequence[Any], answer: gr.HTML
    ) -> dict[Any, Any]:
        """The changes that a call makes to a page, or else its refusal, shown in `answer`."""
        try:
            return {answer: ""} | _by_component(outputs, call())
        except SetupError as error:
            message = str(error)
        except Exception as error:
            log.error("A page failed.\n%s", trace(error))
            message = "Something went wrong. The server's log says where."
        # Not a gr.Error, which Gradio shows only for queued calls.
        return {answer: self.render("refusal", text=message)}

    def notice(
        self, text: str = "", go: str | None = None, warning: str | None = None, took: str = ""
    ) -> str:
        """`go` is an address to open, and `took` a tray that the action has emptied."""
        return self.render("notice", text=text, go=go, warning=warning, took=took)


def _by_component(outputs: Sequence[Any], returned: Any) -> dict[Any, Any]:
    """A handler returns what Gradio's do: one value, one for each output, a mapping, or a skip."""
    if returned == gr.skip():
        return {}
    if isinstance(returned, dict):
        return returned
    return dict(zip(outputs, [returned] if len(outputs) == 1 else returned, strict=True))


def block(value: str = "", *classes: str) -> gr.HTML:
    """Shows a rendered template. Markdown and Chatbot are never used: they fetch images named in text."""
    return gr.HTML(value, apply_default_css=False, js_on_load=None, elem_classes=["sr", *classes])


def chooser(name: str) -> gr.Textbox:
    """Unseen. A click on an element with `data-choose="name value"` types that value into it."""
    return gr.Textbox(elem_id=f"choose-{name}", elem_classes="chooser", container=False)


def answer_block() -> gr.HTML:
    """Where an action answers. It takes no room while it is empty."""
    return block("", "answer")
