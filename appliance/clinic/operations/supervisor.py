"""Keeps the workers, the watched folders and the PACS link running beside the web server."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from appliance.clinic.accounts.openid import Provider
from appliance.clinic.accounts.users import check_emergency_accounts, end_expired_sessions
from appliance.clinic.audit import AuditLog
from appliance.clinic.database import Store, StoreError, files
from appliance.clinic.delivery.outbox import OutboxWriter
from appliance.clinic.intake import uploads
from appliance.clinic.intake.watched_folder import FolderWatch
from appliance.clinic.jobs import job_queue
from appliance.clinic.last_good_tasks import last_good
from appliance.clinic.operations import audit_feed, integrity
from appliance.clinic.operations.alarms import (
    Alarms,
    Kind,
    check_disk,
    check_shift,
    check_tasks,
)
from appliance.clinic.privacy import erasure, refits, reserve, retention
from appliance.clinic.records import misses
from appliance.commissioning import versions
from appliance.config.files import file_stamp, private_folder, sweep_home
from appliance.config.server import Route, Watch
from appliance.config.settings import Settings
from appliance.domain import SetupError, trace
from appliance.protocols.catalogue import choose_protocol
from appliance.protocols.plugins import load_plugins
from appliance.runtime.devices import worker_cards
from appliance.runtime.weights import Weights

CRASHES, LATELY = 2, 600  # so many crashes of a worker in so many seconds raise an alarm
log = logging.getLogger("appliance")


@contextmanager
def running(settings: Settings, store: Store) -> Iterator[Alarms]:
    """Run the workers and all background tasks for the length of the block, and yield their alarms."""
    feeds: list[Watch | Route] = [*settings.watch, *(settings.pacs.routes if settings.pacs else ())]
    home = settings.home
    load_plugins(settings)
    for feed in feeds:
        choose_protocol(last_good(home, feed.task), feed.protocol, settings)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(private_folder(home / "locks") / "server", timeout=0))
        except Timeout:
            raise SetupError(f"A server is already running on {home}.") from None
        job_queue.requeue(store)
        stop = threading.Event()
        alarms = Alarms()

        def repeat(kind: Kind, seconds: float, work: Callable[[], object]) -> None:
            tell = partial(alarms.set, kind, work)
            threading.Thread(target=_repeat, args=(stop, seconds, work, tell), daemon=True).start()

        gpus = [card.uuid for card in worker_cards(settings, Weights(settings).gpu_need_gb())]
        for slot in range(settings.server.workers or max(len(gpus), 1)):
            keeper = _WorkerProcess(settings, store, slot, gpus[slot % len(gpus)] if gpus else None)
            stack.callback(keeper.close)
            repeat("worker", 0.5, keeper.tend)
        for watch in settings.watch:
            folder = FolderWatch(store, watch)
            repeat("watched_folder", min(watch.quiet_seconds / 2, 5), folder.scan)
            repeat("watched_folder", 2, folder.share.check)
        repeat("store", 10, partial(tidy, store))
        repeat("store", 30, partial(files.sweep, store))
        repeat("store", 2, _Retrier(store).look)
        patrol = integrity.Patrol(store)
        repeat("damage", 2, patrol.check_site_files)
        repeat("damage", 30, patrol.check_database)
        repeat("damage", 30, patrol.check_images)
        refitter = _Refitter(store)
        stack.callback(refitter.close)
        repeat("erasure", 1, refitter.tend)
        repeat("store", 5, partial(end_expired_sessions, store, settings.server.idle_minutes * 60))
        repeat("store", 600, partial(misses.restore_stops, store))
        repeat("disk", 2, partial(check_disk, home))
        repeat("task", 2, partial(check_tasks, home))
        repeat("source_shift", 5, partial(check_shift, store))
        if settings.retention_days:
            repeat("retention", 30, partial(retention.apply_daily, store, settings.retention_days))
        if settings.pacs:
            from appliance.clinic.delivery import pacs_sender
            from appliance.clinic.intake import pacs_receiver

            stack.enter_context(pacs_receiver.listening(settings.pacs, store))
            if archive := settings.pacs.archive:
                repeat("pacs", 1, pacs_sender.PacsSender(store, settings.pacs, archive).deliver)
        if settings.outbox:
            filer = OutboxWriter(store, settings.outbox, settings.fhir)
            repeat("outbox", 1, filer.deliver)
            repeat("outbox", 5, filer.check_moving)
            repeat("outbox", 30, filer.check_collected)
        if settings.sign_in:
            repeat("sign_in", 60, Provider(settings.sign_in).check)
            repeat("sign_in", 10, partial(check_emergency_accounts, store, settings.sign_in))
        if file := settings.monitoring.audit_file:
            repeat("audit_file", 1, partial(audit_feed.append_new, store, file))
        stack.callback(stop.set)
        yield alarms


def _repeat(
    stop: threading.Event,
    seconds: float,
    work: Callable[[], object],
    tell: Callable[[str | None], None],
) -> None:
    """Call `work` again and again until `stop` is set, and `tell` any failure."""
    last = None
    while not stop.is_set():
        started = time.thread_time()
        try:
            work()
            tell(last := None)
        except SetupError as error:
            tell(str(error))
        except Exception as error:
            if trace(error) != last:
                log.error("%s", last := trace(error))
            tell("A background task fails. The server's log says where.")
        # However large a share is, polling it takes at most a fifth of a core from the pages.
        stop.wait(max(seconds, 4 * (time.thread_time() - started)))


def tidy(store: Store) -> None:
    """Removes what a kill left, and what an erasure could not reach while it was in use."""
    sweep_home(store.home)
    versions.finish_changes(AuditLog(store))
    if store.scrub():  # no long reader is in the way
        erasure.finish(store, seconds=1)
    uploads.expire(store)
    reserve.set_aside(store.home)


class _Retrier:
    """Cases that the hospital's setup failed are judged again at a start, and when a file changes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.seen = list[object]([None])

    def look(self) -> None:
        places = (
            "tasks/*",
            "prompts/*",
            "guidelines/*",
            "commissioned/*.zip",
            "commissioned/*/*.removed",
        )
        paths = sorted(path for place in places for path in self.store.home.glob(place))
        if (stamps := [(path, file_stamp(path)) for path in paths]) != self.seen:
            job_queue.retry_unjudged(self.store)
            self.seen = [*stamps]


class _Child:
    """A module that runs as a process of the server's, one at a time and never after `close`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._turn = threading.Lock()

    def tend(self) -> None:
        with self._turn:
            if not self._closed and not (self.process and self.process.poll() is None):
                self.restart()

    def restart(self) -> None:
        """Start the process if it is needed. It is called whenever none is running."""
        raise NotImplementedError

    def start(self, *words: str, **options: Any) -> subprocess.Popen[bytes]:
        # Its own session, so that Ctrl-C stops the server and is not counted as a crash.
        command = [sys.executable, "-P", "-m", *words]
        self.process = subprocess.Popen(command, start_new_session=True, **options)
        return self.process

    def close(self) -> None:
        with self._turn:
            self._closed = True
            if self.process:
                self.process.kill()
                self.process.wait()


class _Refitter(_Child):
    """Fits the commissionings again after an erasure. In a worker, that would hold up new visits."""

    owed: Sequence[Path] = ()  # when it was last started
    started = 0.0

    def restart(self) -> None:
        owed = refits.pending(self.store.home)
        if set(owed) & set(self.owed) and time.monotonic() < self.started + LATELY:
            raise SetupError(
                "An erased patient may still be in a commissioning, since it could not be "
                "fitted again. The server's log says why. Erase again on the command line."
            )
        self.owed = owed
        if owed:
            self.started = time.monotonic()
            self.start(refits.__name__, str(self.store.home))


class _WorkerProcess(_Child):
    """Starts one worker, and starts it again when it dies."""

    def __init__(self, settings: Settings, store: Store, slot: int, gpu: str | None) -> None:
        super().__init__(store)
        self.settings = settings
        self.slot = slot
        self.environment = os.environ | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
        self.crashes: list[float] = []

    def tend(self) -> None:
        super().tend()
        self.crashes = [at for at in self.crashes if at > time.monotonic() - LATELY]
        if len(self.crashes) >= CRASHES:
            raise SetupError(
                f"A worker has crashed {len(self.crashes)} times in {LATELY // 60} minutes. "
                "Run `appliance doctor`, and read the server's log."
            )

    def restart(self) -> None:
        if self.process:
            status = self.process.returncode
            log.warning("Worker %d stopped (status %s) and is restarted.", self.slot, status)
            job_queue.requeue(self.store, self.slot, crashed=True)
            self.crashes.append(time.monotonic())
        words = "appliance.clinic.jobs.worker", str(self.slot)
        process = self.start(*words, stdin=subprocess.PIPE, bufsize=0, env=self.environment)
        if process.stdin:
            process.stdin.write(self.settings.model_dump_json().encode() + b"\n")

    def close(self) -> None:
        super().close()
        with suppress(StoreError):
            job_queue.requeue(self.store, self.slot)
