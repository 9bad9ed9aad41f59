"""One work-up, as one user may see it now."""

from functools import cached_property

from pydantic import TypeAdapter, ValidationError

from appliance.clinic.accounts.users import User
from appliance.clinic.jobs import job_queue
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records import visits
from appliance.clinic.workups import workup_job
from appliance.commissioning import archive
from appliance.domain import Refused, Task, fingerprint, plain
from appliance.domain.chart import ChartEntry
from appliance.reports.headline import Headline, headline
from appliance.ui.station import Station
from appliance.workup import entries
from appliance.workup.entries import TypedAnswer

FORM = TypeAdapter(list[TypedAnswer])


def parse_form(text: object) -> list[TypedAnswer]:
    try:
        return FORM.validate_json(str(text or "[]"))
    except ValidationError:
        raise Refused("Reload the page.") from None


class WorkupView:
    def __init__(self, station: Station, user: User, number: int) -> None:
        number = workup_job.charted(visits.find(station.store, number)).id
        # The job is read first: if it has finished, the chart that is read next has its step.
        self.job = job = job_queue.latest(station.store, "workup", number)
        self.station = station
        self.visit = visits.find(station.store, number)
        self.case = workup_job.charted(self.visit)
        assert self.case.chart
        self.chart = chart = self.case.chart.for_clinicians()
        self.hidden = self.visit.hidden_from(user)
        self.busy = bool(job and job.state in ("queued", "running"))
        self.editable = not self.visit.signature
        self.step = chart.proposal if chart.waits and not (self.busy or chart.stale) else None
        self.result = None if self.hidden or self.busy else self.chart.result

    def render(self, name: str) -> str:
        values = {"case": self.case, "visit": self.visit, "chart": self.chart}
        return self.station.render(name, view=self, **values)

    @property
    def version(self) -> str:
        """Changes whenever the page would."""
        images = [image.model_dump() for image in self.chart.images]
        state = self.job and self.job.state, self.hidden, self.editable, repr(self.headline)
        return fingerprint(self.chart.model_dump(), images, state, self.case.context.model_dump())

    @property
    def requests(self) -> tuple[ChartEntry, ...]:
        return self.step.requests if self.step and not self.visit.signature else ()

    @property
    def wants_image(self) -> bool:
        """Whether the proposed step is answered by adding an image."""
        return any(request.wants_image for request in self.requests)

    @cached_property
    def task(self) -> Task | None:
        return next(iter(tasks_of(self.station.store.home, [self.case.task])), None)

    @cached_property
    def headline(self) -> Headline | None:
        """What the appliance now makes of the visit's pictures."""
        if not self.case.assessment or self.visit.waiting:
            return None
        return headline(self.case.assessment, self.task)

    @property
    def is_unsettled(self) -> bool:
        """Whether neither the pictures nor the answers have ruled out a serious diagnosis."""
        if self.hidden or not (self.headline and self.task) or (self.result and self.result.label):
            return False
        return self.headline.answer != "routine" and any(x.serious for x in self.task.labels)

    @property
    def definitive_tests(self) -> list[str]:
        """The task's tests that would settle it, unless one has its result already."""
        done = {name for entry in self.chart.answered for name in entry.names}
        tests = [test.ask for test in self.task.definitive_tests] if self.task else []
        return [] if done & set(map(plain, tests)) else tests

    @property
    def joined(self) -> set[int]:
        """The added images that are part of the visit's result."""
        visit = self.case.assessment and self.case.assessment.visit
        counted = {
            image.id
            for image in self.visit.images
            if (result := image.assessment) and result.scores and not result.set_aside
            if visit and result.visit == visit
        }
        return counted & {image.case for image in self.chart.images}

    @property
    def form(self) -> str:
        """What the boxes are for. It comes back with what is typed into them."""
        return FORM.dump_json(
            [
                TypedAnswer(text=r.text, seen=r.answer, has_box=not r.wants_image)
                for r in self.requests
            ]
        ).decode()

    @property
    def removable(self) -> list[tuple[str, str]]:
        files = {image.case: image.file for image in self.chart.images}
        said = ((r, files.get(r.image or 0) or r.answer or "not done") for r in self.chart.entries)
        return [(f"{entry.text[:50]} · {text[:50]}", entries.key(entry)) for entry, text in said]

    @cached_property
    def unmeasured(self) -> list[ChartEntry]:
        return workup_job.proposer_for(self.station.store.home, self.case).unmeasured(self.chart)

    @cached_property
    def qualified(self) -> bool:
        return workup_job.has_qualified_model(self.station.settings)

    @cached_property
    def stopped(self) -> str | None:
        """Why the commissioning behind its suggestion may no longer suggest."""
        calibration = archive.load_calibration(self.station.store.home, self.case.task)
        applies = calibration and self.result and calibration.id == self.result.commissioning
        return calibration.stopped if calibration and applies else None
