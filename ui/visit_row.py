"""A visit in a few words, as one user may see it in a list."""

from dataclasses import dataclass
from functools import cache, partial

from appliance.clinic.accounts.users import User
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records.cases import StoredCase
from appliance.clinic.records.visits import Visit
from appliance.decision import priority
from appliance.reports.headline import headline
from appliance.ui.station import Station


@dataclass(frozen=True)
class VisitRow:
    visit: Visit
    hidden: bool
    task: str  # its title
    open_by: list[str]
    chip: str
    tone: str = ""  # the chip's class
    remark: str = ""
    urgency: str = ""

    @property
    def opens(self) -> StoredCase:
        """The image that gave the row its result or its urgency."""
        return self.visit.lead if self.hidden else self.visit.most_serious


class VisitRows:
    def __init__(self, station: Station, user: User) -> None:
        self.station = station
        self.user = user
        self._tasks = cache(lambda name: tasks_of(station.settings.home, [name]))

    def of(self, visit: Visit) -> VisitRow:
        hidden = visit.hidden_from(self.user)
        title = next((t.title for t in self._tasks(visit.task)), visit.task)
        row = partial(
            VisitRow, visit, hidden, title, self.station.desks.others_at(self.user, visit.number)
        )
        if visit.waiting:
            return row("Being judged")
        shown = visit.most_serious
        # A cancelled visit has no result, but an urgent image of it must not be lost from sight.
        if shown.status not in ("suggested", "deferred") or (
            visit.state == "cancelled" and shown.rank >= priority.DEFERRED
        ):
            states = {"workup": "Work-up", "cancelled": "Cancelled"}
            return row(states.get(visit.state, "Not judged"))
        if hidden:
            return row("Ready to read")
        urgency = {priority.URGENT: "Urgent", priority.SOON: "Soon"}.get(shown.rank, "")
        assert shown.assessment
        said = headline(shown.assessment, next(iter(self._tasks(shown.task)), None))
        reasons = shown.assessment.reasons if said.answer == "handed back" else ()
        return row(said.title, said.tone, "; ".join(each.words for each in reasons), urgency)
