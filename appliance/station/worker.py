"""The worker process. It alone holds the models, so a native crash costs one job and no more."""

import errno
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from filelock import FileLock

from appliance import __version__
from appliance.config.files import private_folder
from appliance.config.settings import Settings
from appliance.config.tasks import load_task
from appliance.domain import (
    Assessment,
    Cancelled,
    Doubt,
    Provenance,
    Reason,
    SetupError,
    Task,
    Turn,
    UnreadableFile,
    trace,
)
from appliance.pipeline import Pipeline
from appliance.probe import archive, shift
from appliance.probe.commissioning import Commissioning
from appliance.runtime.models import Models
from appliance.station import commission_job, intake, workup_job
from appliance.store import Store, StoreError, batches, cases, jobs, recent
from appliance.store.cases import StoredCase
from appliance.store.database import Db
from appliance.store.jobs import Job

PAUSE = 0.2  # seconds between looks at the queue
log = logging.getLogger("appliance")


class _GiveWay(Cancelled):
    """A clinician is waiting, so this background case starts again later."""


class Worker:
    def __init__(self, models: Models, store: Store, slot: int = 0) -> None:
        self.models, self.store, self.slot = models, store, slot
        self._commissionings: dict[str, tuple[int, Commissioning | None]] = {}

    def run_forever(self) -> None:
        stalled = False
        while True:
            try:
                if stalled:
                    jobs.requeue(self.store, self.slot)
                stalled = False
                if not self.step():
                    time.sleep(PAUSE)
            except StoreError as error:  # a full disk: the job waits, and is not lost
                if not stalled:
                    log.warning("The worker waits: %s", error)
                stalled = True
                time.sleep(2)

    def step(self, up_to: int = jobs.BACKGROUND) -> bool:
        """Do one job. False if there was none."""
        self._release_batches()
        job = jobs.take(self.store, self.slot, up_to)
        if job is None:
            return False
        outer, self.models.on_step = self.models.on_step, self._watcher(job)
        try:
            if job.attempts >= jobs.MAX_ATTEMPTS:
                raise SetupError("This crashed the worker twice.")
            {"case": self._judge, "commission": self._commission, "workup": self._work_up}[
                job.kind
            ](job)
        except _GiveWay:
            jobs.requeue(self.store, self.slot)
        except Cancelled:
            pass
        except StoreError:
            raise
        except (SetupError, UnreadableFile) as error:
            self._fail(job, str(error), isinstance(error, UnreadableFile))
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreError("The disk is full.") from None
            log.error("Job %d failed.\n%s", job.id, trace(error))
            self._fail(job, "An internal error stopped this. The server's log says where.", False)
        finally:
            self.models.on_step = outer
        return True

    def _watcher(self, job: Job) -> Callable[[], None]:
        checked = 0.0

        def check() -> None:
            nonlocal checked
            if time.monotonic() - checked > PAUSE:
                checked = time.monotonic()
                if not jobs.wanted(self.store, job):
                    raise Cancelled
                background = job.kind == "case" and job.priority == jobs.BACKGROUND
                if background and self.slot == 0 and jobs.waiting(self.store, jobs.INTERACTIVE):
                    raise _GiveWay

        return check

    def _judge(self, job: Job) -> None:
        stored, spoken = cases.find(self.store, job.case_id or 0), list[str]()

        def on_turn(turn: Turn) -> None:
            spoken.append(turn.model_dump_json())
            jobs.report(self.store, job, "\n".join(spoken))

        case = intake.open_case(self.store, stored)
        pipeline = self._pipeline(stored.task, job.request["protocol"])
        devices = pipeline.warm_up()
        result = pipeline.assess(case, on_turn)
        with self.store.write() as db:
            jobs.note_devices(db, devices)
            if jobs.finish(db, job):
                self._keep(db, stored, result, pipeline.task)

    def _keep(self, db: Db, stored: StoredCase, result: Assessment, task: Task | None) -> None:
        held = batches.is_held(db, stored.batch)
        if not held:
            result = shift.withhold(result, self._shift(db, stored, result))
        cases.keep_result(db, stored.id, result, task, held)

    def _shift(self, db: Db, stored: StoredCase, result: Assessment) -> Doubt | None:
        """Asking again must not free a case from the verdict on the folder it came in."""
        fellows = list(batches.results(db, stored.batch)) if stored.batch else []
        for earlier in filter(None, [stored.assessment, *fellows]):
            if (
                Reason.SOURCE_SHIFT in earlier.reasons
                and earlier.provenance.commissioning == result.provenance.commissioning
            ):
                return shift.IN_FOLDER
        window = partial(recent.observe, db, recent.stream_of(result.provenance, stored.source))
        return shift.shifted([shift.readings([result])], window)[0]

    def _release_batches(self) -> None:
        with self.store.read() as db:
            if not batches.complete(db):
                return
        with self.store.write() as db:
            for batch in batches.complete(db):
                held = batches.take_held(db, batch["id"])
                results, task = [result for _, result in held], self._task(batch["task"])
                stream = next(
                    (recent.stream_of(r.provenance, batch["source"]) for r in results if r.scores),
                    "",
                )
                (doubt,) = shift.shifted(
                    [shift.readings(results)], partial(recent.observe, db, stream)
                )
                for number, result in held:
                    cases.keep_result(db, number, shift.withhold(result, doubt), task, held=False)

    def _commission(self, job: Job) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            jobs.report(self.store, job, f"{stage}: {done} of {total}")
            self.models.on_step()
            while self.step(jobs.INTERACTIVE):  # nobody waits for a commissioning
                pass

        commission_job.run(self.models, self.store, job, progress)

    def _work_up(self, job: Job) -> None:
        workup_job.run(self.models, self.store, job)

    def _fail(self, job: Job, cause: str, unreadable: bool) -> None:
        with self.store.write() as db:
            if jobs.finish(db, job, "failed", cause) and job.kind == "case":
                stored = cases.load(db, job.case_id or 0)
                made_by = Provenance(
                    version=__version__,
                    task=stored.task,
                    protocol=job.request["protocol"] or "default",
                )
                code = Reason.UNREADABLE_FILE if unreadable else Reason.NOT_JUDGED
                if not stored.assessment or stored.status == "failed":  # an earlier result stands
                    self._keep(
                        db, stored, Assessment.failed(stored.file, cause, made_by, code), None
                    )

    def _task(self, name: str) -> Task | None:
        try:
            return load_task(self.store.home, name)
        except SetupError:
            return None

    def _pipeline(self, task: str, protocol: str | None) -> Pipeline:
        """Made afresh for each case, so that an edited task or a new commissioning applies at once."""
        path = archive.location(self.store.home, task)
        stamp = path.stat().st_mtime_ns if path.exists() else 0
        if task not in self._commissionings or self._commissionings[task][0] != stamp:
            self._commissionings[task] = stamp, archive.load(self.store.home, task)
        return Pipeline(self.models, task, protocol, self._commissionings[task][1])


def main() -> None:
    """The server sends the settings on standard input, and holds it open for as long as it lives."""
    settings, slot = Settings(**json.loads(sys.stdin.readline())), int(sys.argv[1])

    def follow_the_server() -> None:
        sys.stdin.read()
        os._exit(0)

    threading.Thread(target=follow_the_server, daemon=True).start()
    os.nice(5)  # the pages come first
    with FileLock(private_folder(settings.home / "locks") / f"worker-{slot}"):
        Worker(Models(settings), Store(settings.home), slot).run_forever()


if __name__ == "__main__":
    main()
