"""One visit, as one user may see it now."""

import json
from functools import cached_property

from appliance.clinic.accounts.users import User
from appliance.clinic.jobs import job_queue
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records import judging, patients, reviews, visits, withdrawn
from appliance.clinic.records.cases import StoredCase
from appliance.clinic.records.patients import Patient
from appliance.commissioning import archive
from appliance.commissioning.record import CalibrationRecord
from appliance.config.tasks import has_lesion
from appliance.decision import priority
from appliance.domain import OTHER, Assessment, Label, Reason, Task, Turn, fingerprint, ranked
from appliance.reports.headline import Headline, headline
from appliance.ui.argument_view import ArgumentView, Card
from appliance.ui.station import Station


class CaseView:
    def __init__(self, station: Station, user: User, number: int) -> None:
        # The job is read first: if it has finished, the case that is read next has its result.
        self.job = job = job_queue.of_visit(station.store, number)
        with station.store.read() as db:
            self.visit = visit = visits.load(db, number)
            is_open = bool(job and job.state in ("queued", "running"))
            self.busy = is_open or judging.is_busy(db, visit.number)
            self.stranger = visits.why_doubtful(db, visit)
            self.previous = visits.before(db, visit)
        self.station = station
        self.case = next((each for each in visit.images if each.id == number), visit.lead)
        self.hidden = visit.hidden_from(user)
        self.working = self.busy or visit.waiting
        self.others = station.desks.others_at(user, visit.number)
        # A job that was put back in the queue still has the progress of its last attempt.
        told = job.progress if job and job.state == "running" and not self.hidden else ""
        self._spoken = told.split("\n") if told else []
        has_result = bool(self._spoken) and "status" in json.loads(self._spoken[0])
        early = self._spoken.pop(0) if has_result else None
        # It has the marks of the visit's first picture.
        self._early = early if early and self.case.digest and self.case.digest in early else None

    def render(self, part: str) -> str:
        values = {"case": self.case, "visit": self.visit, "result": self.result}
        return self.station.render(f"case/{part}", view=self, argument=self.argument, **values)

    @property
    def version(self) -> list[str]:
        """Changes whenever the page would.

        In order: what is signed, what is audited, what fills the form in, and the rest.
        """
        case = self.case
        job = self.job
        visit = self.visit
        shows = "nothing" if self.hidden else "early" if self._early else "stored"
        views = [(view.state, view.task, view.digest) for view in visit.images]
        charts = [view.chart.model_dump_json() for view in visit.images if view.chart]
        rest = (
            views,
            len(visit.reviews),
            charts,
            job and job.state,
            self.busy,
            len(self._spoken),
            self.others,
            self.stranger,
            visit.shares_file_with,
        )
        signed = sum(review.signs for review in visit.reviews)
        return [
            visit.version,
            f"{case.id} {case.result} {shows}",
            f"{visit.patient} {signed} {self.suggested} {self.hidden}",
            fingerprint(rest)[:16],
        ]

    @property
    def is_next(self) -> bool:
        """Whether the worker has this case, or is about to take it."""
        job = self.job
        return bool(
            job and self.busy and (job.state == "running" or job.priority == job_queue.INTERACTIVE)
        )

    @cached_property
    def result(self) -> Assessment | None:
        """While the roles speak, it is the early one, which they cannot change."""
        if self._early:
            return Assessment.model_validate_json(self._early)
        unfinished = self.working or self.visit.state == "cancelled"
        return None if self.hidden or unfinished else self.case.assessment

    @cached_property
    def argument(self) -> ArgumentView:
        if self.is_unusable:  # its marks would mean no more than its scores
            return ArgumentView(self.task, None, ())
        stored = self.result.turns if self.result else ()
        turns = [Turn.model_validate_json(line) for line in self._spoken] or stored
        others = [each.assessment for each in self.visit.images if each.id != self.case.id]
        # An earlier release judged each image by itself, and its results name no visit.
        key = self.result and self.result.visit
        together = [each for each in others if key and each and each.visit == key]
        visit = [self.result, *together] if self.result else []
        return ArgumentView(self.task, self.result, turns, visit)

    @property
    def namesakes(self) -> list[Patient]:
        """The other records with this patient's name and birth date."""
        key = self.visit.patient
        with self.station.store.read() as db:
            return patients.namesakes(db, patients.load(db, key)) if key else []

    def image_of(self, card: Card) -> StoredCase:
        """The image that an exhibit lies in."""
        images = (self.case, *self.visit.images)
        return next((each for each in images if each.digest == card.image_hash), self.case)

    @property
    def headline(self) -> Headline | None:
        return headline(self.result, self.task) if self.result else None

    @property
    def suggested(self) -> str | None:
        """The label that the appliance suggests for the visit, if this user may see it."""
        image = None if self.hidden else self.visit.suggesting
        return None if not image or self.is_withdrawn(image.assessment) else self.visit.label

    def is_withdrawn(self, result: Assessment | None) -> bool:
        """Whether an unsigned result is of a commissioning that has been rolled back."""
        home = self.station.settings.home
        return bool(result and not self.visit.signature and withdrawn.is_withdrawn(home, result))

    @property
    def more_serious(self) -> tuple[StoredCase, Headline] | None:
        """Another image of the visit, if its result is more serious than the one that is shown."""
        image = self.visit.most_serious
        shown = self.case.rank if self.result else priority.DEFERRED
        if self.hidden or not image.assessment or image.rank >= min(shown, priority.DEFERRED):
            return None
        task = next((each for each in self.tasks if each.name == image.task), None)
        return image, headline(image.assessment, task)

    @property
    def commissioning_version(self) -> int | None:
        """The number of the version that made the result, unless that has been removed."""
        return (
            withdrawn.version_of(self.station.settings.home, self.result) if self.result else None
        )

    @property
    def diagnoses(self) -> list[tuple[str, str]]:
        """The diagnoses that a form offers, as titles and names."""
        listed = [(label.title, label.name) for label in reviews.labels_of(self.tasks)]
        return [*listed, ("another diagnosis", OTHER)] if self.visit.can_be_diagnosed else []

    @property
    def takes_plan(self) -> bool:
        return not self.hidden and self.visit.can_be_diagnosed and any(map(has_lesion, self.tasks))

    @cached_property
    def tasks(self) -> list[Task]:
        return tasks_of(self.station.settings.home, self.visit.tasks)

    @property
    def task(self) -> Task | None:
        return next((task for task in self.tasks if task.name == self.case.task), None)

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.task.labels if self.task else ()

    def label(self, name: str | None) -> Label | None:
        return next((label for label in self.labels if label.name == name), None)

    def title(self, name: str) -> str:
        label = self.label(name)
        return label.title if label else name

    @property
    def is_unusable(self) -> bool:
        """Whether the image is of the wrong kind, or too poor to show a routine leaning for."""
        if not self.result:
            return False
        is_poor = Reason.POOR_IMAGE in self.result.reasons
        warns = headline(self.result, self.task).pressing
        return Reason.WRONG_MODALITY in self.result.reasons or (is_poor and not warns)

    @cached_property
    def must_not_reassure(self) -> bool:
        """Whether to withhold a routine leaning, which could be taken for an all-clear.

        One that a public library taught is shown, under the warning that it is not checked here.
        """
        if self.result:
            taught = self.result.provenance.credits
            return self.is_unusable or (self.result.must_not_reassure(self.task) and not taught)
        # The roles may speak before there is a result, and so before the leaning is known.
        rules = self.calibration.rules.values() if self.calibration else ()
        serious = {label.name for label in self.labels if label.serious}
        lacking = {
            name for rule in rules for name, bound in rule.bounds.items() if bound.more_needed
        }
        return bool(serious & lacking if rules else serious)

    @property
    def bars(self) -> list[tuple[str, str, float]]:
        """Each label's name, title and share, highest first.

        They are shares of the whole, so a diagnosis outside the task is not counted for one in it.
        """
        if not self.result:
            return []
        scores = self.result.scores
        neither = self.result.neither or 0
        bars = [(name, self.title(name), scores[name] * (1 - neither)) for name in ranked(scores)]
        if neither:
            bars.append(("", "neither" if len(scores) == 2 else "none of these", neither))
        return sorted(bars, key=lambda bar: -bar[2])

    @property
    def actions(self) -> set[str]:
        """Name the buttons that this user may use now."""
        case = self.case
        visit = self.visit
        free = not self.working
        seen = not self.hidden and not self.working
        unsigned = seen and not visit.signature
        diagnosable = visit.can_be_diagnosed
        result = self.result
        outdated = result and not result.validated and self.calibration and not self.judged_by
        unheard = outdated or not (self.argument.turns or self.is_unusable)
        possible = {
            "first_read": self.hidden and diagnosable,
            "cancel": self.busy,
            "sign": seen and (diagnosable or unsigned),
            "pathology": seen and diagnosable,
            "settle": unsigned and visit.status == "deferred",
            "again": unsigned and unheard and (case.digest or visit.state == "cancelled"),
            "correct": free,
            "move": free,
            "confirm": visit.patient and visit.doubt not in (None, "issuer"),
        }
        return {name for name, offered in possible.items() if offered}

    @cached_property
    def calibration(self) -> CalibrationRecord | None:
        return archive.load_calibration(self.station.settings.home, self.case.task)

    @property
    def judged_by(self) -> CalibrationRecord | None:
        """The commissioning that made the result, if that is still the one in force."""
        record = self.calibration
        made_by = self.result and self.result.provenance.commissioning
        return record if record and made_by in (record.id, *record.earlier_ids) else None
