"""The worker process. It alone holds the models, so a native crash costs one job and no more."""

import errno
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from appliance import __version__
from appliance.clinic import lost_commissionings
from appliance.clinic.database import Store, StoreError
from appliance.clinic.database.connection import Db
from appliance.clinic.intake import submission
from appliance.clinic.jobs import batches, commission_job, job_queue
from appliance.clinic.jobs.job_queue import Job
from appliance.clinic.jobs.release import decide_alone, keep_readings, release_batches
from appliance.clinic.last_good_tasks import last_good
from appliance.clinic.records import (
    cases,
    identity,
    results,
    silent_trial,
    summary,
    visits,
    withdrawn,
)
from appliance.clinic.records.visits import Visit
from appliance.clinic.workups import workup_job
from appliance.commissioning.loaded import LoadedCommissionings
from appliance.config.files import private_folder
from appliance.config.settings import Settings
from appliance.domain import (
    Assessment,
    Cancelled,
    Case,
    CaseReading,
    Doubt,
    Provenance,
    Reason,
    SetupError,
    Turn,
    UnreadableFile,
    trace,
)
from appliance.pipeline import Pipeline
from appliance.runtime.progress import Pace
from appliance.runtime.services import Services

PAUSE = 0.05  # seconds between looks at the queue, at most
log = logging.getLogger("appliance")


class _GiveWay(Cancelled):
    """A more pressing visit is waiting, or this one has changed, so it starts again later."""


class Worker:
    """Takes jobs from the queue, one at a time."""

    def __init__(self, services: Services, store: Store, slot: int = 0) -> None:
        self.services = services
        self.store = store
        self.slot = slot
        self._commissionings = LoadedCommissionings()
        self._in_force: dict[Path, int] = {}  # when each commissioning's file last changed
        self._to_load: list[str] = []  # tasks whose commissioning has changed since it was loaded

    def run_forever(self) -> None:
        stalled = False
        while True:
            try:
                if stalled:
                    job_queue.requeue(self.store, self.slot)
                stalled = False
                if not (self.step() or self.load_ahead()):
                    self.store.wait_for_a_write(PAUSE)
            except StoreError as error:  # a full disk: the job waits, and is not lost
                if not stalled:
                    log.warning("The worker waits: %s", error)
                stalled = True
                time.sleep(2)

    def step(self, up_to: int = job_queue.BACKLOG) -> bool:
        """Do one job. False if there was none."""
        self._follow_rollbacks()
        release_batches(self.store)
        job = job_queue.take(self.store, self.slot, up_to)
        if job is None:
            return False
        summary.find_red_flags(self.store)
        services = replace(self.services, interrupt=self._watcher(job))
        work = {"case": self._judge, "commission": self._commission, "workup": workup_job.run}
        try:
            if job.attempts >= job_queue.MAX_ATTEMPTS:
                raise SetupError("This crashed the worker twice.")
            work[job.kind](services, self.store, job)
        except _GiveWay:
            job_queue.put_back(self.store, job)
        except Cancelled:
            pass
        except StoreError:
            raise
        except (SetupError, UnreadableFile) as error:
            self._fail(job, str(error))
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreError("The disk is full.") from None
            log.error("Job %d failed.\n%s", job.id, trace(error))
            self._fail(job, "An internal error stopped this. The server's log says where.")
        return True

    def load_ahead(self) -> bool:
        """Load one task's commissioning and encoders, so that its first visit need not wait.

        False if all are loaded.
        """
        if not self._to_load:
            return False
        with suppress(SetupError, OSError):  # a visit of that task will report it
            pipeline = self._pipeline(self.services, self._to_load.pop(), "tools")
            if pipeline.in_force:
                pipeline.warm_up()
        return True

    def _follow_rollbacks(self) -> None:
        files = self.store.home.glob("commissioned/[!.]*.zip")
        if (stamps := {path: path.stat().st_mtime_ns for path in files}) != self._in_force:
            withdrawn.judge_again(self.store)
            self._in_force = stamps
            self._to_load = [path.stem for path in stamps]

    def _watcher(self, job: Job) -> Callable[[], None]:
        """Make the check that stops a job when it is cancelled, or when a more pressing case waits."""
        checked = 0.0

        def check() -> None:
            nonlocal checked
            if time.monotonic() - checked > PAUSE:
                checked = time.monotonic()
                if not job_queue.is_open(self.store, job):
                    raise Cancelled
                ahead = min(job.priority - 1, job_queue.ARRIVAL)
                if (
                    job.kind == "case"
                    and self.slot == 0
                    and job_queue.has_queued(self.store, ahead)
                ):
                    raise _GiveWay

        return check

    def _judge(self, services: Services, store: Store, job: Job) -> None:
        """Judge the job's image together with its visit's other images of the same task."""
        visit = visits.find(store, job.case_id or 0)
        opened, unreadable = _open_images(store, visit, job)
        images = [image for image in visit.images if image.id in opened]
        spoken = list[str]()

        def tell(part: Turn | Assessment) -> None:
            with store.read() as db:
                if silent_trial.started(db, images[0].task):
                    return
            spoken.append(part.model_dump_json())
            job_queue.report(store, job, "\n".join(spoken))

        def on_look(looks: list[CaseReading]) -> None:
            with store.write() as db:
                if batches.holding(db, images):
                    return
                by_image = dict(zip(opened, looks, strict=True))
                early = decide_alone(db, images, by_image, pipeline.calibration)
            tell(early[images[0].id])

        if images:
            pipeline = self._pipeline(services, images[0].task, job.request["protocol"])
            devices = pipeline.warm_up()
            readings = pipeline.read_visit(list(opened.values()), tell, on_look)
        with store.write() as db:
            if not job_queue.finish(db, job):
                return
            if visits.load(db, job.case_id or 0).details_version != visit.details_version:
                raise _GiveWay
            job_queue.finish_for(db, [*opened, *unreadable])
            for number, cause in unreadable.items():
                _save_failure(db, number, job, Doubt(code=Reason.UNREADABLE_FILE, text=cause))
            if images:
                job_queue.note_devices(db, devices)
                by_image = dict(zip(opened, readings, strict=True))
                keep_readings(db, images, by_image, pipeline.calibration)

    def _pipeline(self, services: Services, task: str, protocol: str | None) -> Pipeline:
        """Made afresh for each case, so that an edited task or a new commissioning applies at once."""
        if task in lost_commissionings.describe(self.store):
            raise SetupError(
                "What the appliance has learnt for this task is missing. Tell an administrator. "
                "The visit is judged once that is back."
            )
        return Pipeline(
            services, last_good(self.store.home, task), protocol, self._commissionings.load
        )

    def _commission(self, services: Services, store: Store, job: Job) -> None:
        pace = Pace()

        def progress(stage: str, done: int, total: int) -> None:
            job_queue.report(store, job, pace.describe(stage, done, total))
            services.interrupt()
            while self.step(job_queue.ARRIVAL):  # nobody waits for a commissioning
                pass

        commission_job.run(services, store, job, progress)

    def _fail(self, job: Job, cause: str) -> None:
        with self.store.write() as db:
            if job_queue.finish(db, job, "failed", cause) and job.kind == "case":
                _save_failure(db, job.case_id or 0, job, Doubt(code=Reason.NOT_JUDGED, text=cause))


def _open_images(store: Store, visit: Visit, job: Job) -> tuple[dict[int, Case], dict[int, str]]:
    """Decode the images that a job judges. Also returns why any of their files cannot be read."""
    own = next(image for image in visit.images if image.id == job.case_id)
    if visit.doubt == "header":
        return {}, {own.id: identity.OF_THE_FILE["header"]}
    opened = {}
    unreadable = {}
    for image in visit.images:
        # After a crash, each file is left to its own job, so that only the one at fault fails.
        is_new = image.state == "waiting" and not job.attempts
        if image.task == own.task and (image is own or image.digest or is_new):
            try:
                opened[image.id] = submission.open_case(store, image)
            except UnreadableFile as error:
                unreadable[image.id] = str(error)
    return opened, unreadable


def _save_failure(db: Db, number: int, job: Job, cause: Doubt) -> None:
    image = cases.load(db, number)
    if image.status in (None, "failed"):  # an earlier result stands
        protocol = job.request["protocol"] or "default"
        made_by = Provenance(version=__version__, task=image.task, protocol=protocol)
        results.save(db, number, Assessment.failed(image.file, cause, made_by), None)


def main() -> None:
    """The server sends the settings on standard input, and holds it open for as long as it lives."""
    settings = Settings(**json.loads(sys.stdin.readline()))
    slot = int(sys.argv[1])

    def follow_the_server() -> None:
        sys.stdin.read()
        os._exit(0)

    threading.Thread(target=follow_the_server, daemon=True).start()
    os.nice(5)  # the pages come first
    with FileLock(private_folder(settings.home / "locks") / f"worker-{slot}"):
        Worker(Services.open(settings), Store(settings.home), slot).run_forever()


if __name__ == "__main__":
    main()
