"""How long a clinician waits in a store of ten years, during an erasure and a batch's release.

Usage: python -m benchmarks.large_store [VISITS [HELD-FILES]]

Each stand-in visit has a DICOM header, a result, a signature, a report and entries in the audit
log, each of the usual size. The held files share one real reading. Meanwhile another process
records ten times a second that a visit was opened, as the web server does.
"""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from appliance.clinic import audit
from appliance.clinic.database import Store
from appliance.clinic.jobs import batches, job_queue
from appliance.clinic.jobs.release import release_batches
from appliance.clinic.privacy.erasure import erase
from appliance.clinic.records import cases
from appliance.clinic.records.cases import Order
from appliance.config.settings import Settings
from appliance.domain import Case, CaseReading, Context, Filing
from appliance.evaluation.synthetic import draw
from appliance.imaging import read_picture
from appliance.pipeline import Pipeline
from appliance.runtime.services import Services
from tests.released import sites
from tests.support import png

RELEASED = Path(sites.__file__).with_name("v0_2_0")
# Each statement that completes a stand-in visit, and the size in bytes of the text that it takes.
FILLED = {
    "INSERT INTO headers VALUES (?, ?)": 1000,
    "INSERT INTO results (created, case_id, assessment) VALUES ('', ?, ?)": 10_000,
    "INSERT INTO reviews (visit, review) VALUES (?, ?)": 400,
    "INSERT INTO reports (visit, review, issued, reason, details) VALUES (?, 0, '', '', ?)": 400,
    """INSERT INTO audit (at, user, action, case_id, detail, hash)
        SELECT '', '', '', ?, ?, '' FROM json_each('[1, 2, 3, 4, 5]')""": 400,
}


def clinician(home: Path, line: Connection) -> None:
    """Open a visit again and again until told to stop, and answer with the longest wait."""
    store, waits = Store(home), list[float]()
    line.send("ready")
    while not line.poll(0.1):
        asked = time.perf_counter()
        with store.write() as db:
            audit.record(db, "a", "viewed", 1)
        waits.append(time.perf_counter() - asked)
    line.send(max(waits, default=0))


@contextmanager
def timed(name: str, store: Store) -> Iterator[None]:
    """Print the block's time, its longest hold of the write lock, and the clinician's longest wait."""
    turn, holds = store._turn, list[tuple[float, float]]()

    @contextmanager
    def timed_turn() -> Iterator[None]:
        with turn():
            began = time.perf_counter(), time.process_time()
            yield
            holds.append((time.perf_counter() - began[0], time.process_time() - began[1]))

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(
        target=clinician, args=(store.home, theirs)
    ).start()
    ours.recv()
    vars(store)["_turn"], began = timed_turn, time.perf_counter()
    try:
        yield
    finally:
        took = time.perf_counter() - began
        del vars(store)["_turn"]
        ours.send("stop")
    wall, cpu = map(max, zip(*holds, strict=True))
    print(
        f"{name}: {took:.1f} s; longest lock {wall:.2f} s ({cpu:.2f} s of CPU); "
        f"longest wait {ours.recv():.2f} s; store {store.path.stat().st_size / 10**6:.0f} MB; "
        f"peak memory so far {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB",
        flush=True,
    )


def add_visits(store: Store, count: int) -> None:
    order = Order("a", "workstation", sites.TASK)
    names = "hex(randomblob(32))"
    with store.write() as db:
        for number in range(count):
            patient = Context(group=f"patient-{number // 3}", history="It has grown. " * 5)
            filed = Filing(name=f"Surname{number // 3}, Given", lesion=f"lesion {number}")
            key = cases.add(db, order, f"IMG_{number}.dcm", b"", patient, filed)
            job_queue.finish_for(db, [key])
            for statement, size in FILLED.items():
                db.execute(statement, (key, json.dumps("x" * size)))
        db.execute(f"UPDATE images SET decoded = 1, file = {names}, thumbnail = {names}")
        db.execute(f"UPDATE cases SET digest = {names}, content = {names}")
    store.scrub()


def hold_batch(store: Store, reading: CaseReading, count: int) -> None:
    with store.write() as db:
        batch = batches.add(db, "a", sites.TASK, "batch")
        order = Order("a", "batch", sites.TASK, "tools", batch)
        for number in range(count):
            name, patient = f"{number}.png", Context(group=f"held-{number}")
            key = cases.add(db, order, name, b"", patient, queue=False)
            made_by = reading.provenance.replace(image_hash=os.urandom(32).hex())
            batches.hold(db, batch, {key: reading.replace(file=name, provenance=made_by)})
    store.scrub()


def main() -> None:
    visits, held = map(int, [*sys.argv[1:], *("50000", "5000")[len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as folder:
        store = Store(sites.restore(RELEASED, Path(folder) / "home"))
        add_visits(store, visits)
        with timed(f"An erasure among {visits} visits", store):
            erase(store, "a", f"patient-{visits // 6}")
        pipeline = Pipeline(Services.open(Settings(home=store.home)), sites.TASK, "tools")
        picture = read_picture(png(draw("ragged", 1)))
        (reading,) = pipeline.read_visit([Case(file="a.png", picture=picture)])
        hold_batch(store, reading, held)
        with timed(f"The release of {held} held files", store):
            release_batches(store)
        with store.read() as db:
            assert not db.execute("SELECT 1 FROM batches WHERE NOT released").fetchone()


if __name__ == "__main__":
    main()
