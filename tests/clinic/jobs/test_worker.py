"""The worker judges a visit as one, releases a batch in small steps, and follows a rollback."""

from contextlib import closing, contextmanager
from dataclasses import replace
from unittest.mock import patch

import pytest

from appliance.clinic.audit import AuditLog
from appliance.clinic.database import Store
from appliance.clinic.intake.submission import take_in
from appliance.clinic.jobs import batches, job_queue, release
from appliance.clinic.jobs.worker import Worker
from appliance.clinic.records import results, reviews, visits, withdrawn
from appliance.clinic.records.cases import Order
from appliance.commissioning import archive, versions
from appliance.commissioning.run import commission
from appliance.config.tasks import load_task
from appliance.domain import Context, Filing, Refused
from appliance.evaluation.synthetic import draw
from appliance.pipeline import Pipeline
from tests.clinic.database.test_store import user
from tests.clinic.records.clinic import correct, exported
from tests.kills import run_or_kill
from tests.support import DEMO, png, quiet, suggested

ORDER = Order("a", "workstation", DEMO, "tools")


def arrive(store, data, patient="P1", order=ORDER):
    with store.write() as db:
        told = Context(group=patient), Filing(lesion="L1")
        return take_in(db, order, f"{patient}-{len(data)}.png", data, *told).visit


def drain(worker):
    while worker.step():
        pass


@contextmanager
def readings(meanwhile=lambda: None):
    """Yields how many pictures each reading of a visit had."""
    sizes, real = [], Pipeline.read_visit

    def read_visit(self, cases, *more):
        sizes.append(len(cases))
        if len(sizes) == 1:
            meanwhile()
        return real(self, cases, *more)

    with patch.object(Pipeline, "read_visit", read_visit):
        yield sizes


def test_a_visits_images_are_read_once_together_and_a_bad_file_fails_alone(services, site, store):
    for data in (b"no image", png(draw("ragged", 1000)), png(draw("ragged", 1002))):
        number = arrive(store, data)
    with readings() as sizes:
        drain(Worker(services, store))
    visit = visits.find(store, number)
    bad, first, second = (image.assessment for image in visit.images)
    assert sizes == [2] and bad.status == "failed" and visit.label == "ragged"
    assert (first.scores, first.visit) == (second.scores, second.visit)


@pytest.mark.parametrize("change", ["an image", "a detail"])
def test_a_visit_that_changes_while_it_is_read_is_read_again(services, site, store, change):
    number = arrive(store, png(draw("ragged", 1000)))
    acts = {
        "an image": lambda: arrive(store, png(draw("ragged", 1002))),
        "a detail": lambda: correct(store, number, age=40),
    }
    with readings(acts[change]) as sizes:
        drain(Worker(services, store))
    visit = visits.find(store, number)
    assert sizes == [1, len(visit.images)] and visit.lead.assessment.context == visit.context


def held_batch(services, store, count):
    with store.write() as db:
        order = replace(ORDER, source="batch", batch=batches.add(db, "a", DEMO, "batch"))
    for n in range(count):
        arrive(store, png(draw("ragged", 1000 + n)), f"P{n}", order)
    worker = Worker(services, store)
    with patch("appliance.clinic.jobs.worker.release_batches"):
        drain(worker)
    return worker


def test_no_transaction_of_a_release_grows_with_its_batch(services, site, store):
    held_batch(services, store, 6)
    saved, write = [], store.write

    @contextmanager
    def counting():
        with write() as db:
            (before,) = db.execute("SELECT count(*) FROM results").fetchone()
            yield db
            saved.append(db.execute("SELECT count(*) FROM results").fetchone()[0] - before)

    with patch.object(store, "write", counting):
        release.release_batches(store)
    assert (sum(saved), max(saved)) == (6, 1)


def test_a_release_that_is_killed_gives_each_image_one_result(services, site):
    with closing(Store(site)) as store:
        held_batch(services, store, 4)
    step = 1
    while not run_or_kill(lambda: release.release_batches(Store(site)), step):
        step += 7
    with closing(Store(site)) as store, store.read() as db:
        counts = [
            db.execute(f"SELECT count(*) FROM {x}").fetchone()[0] for x in ("results", "readings")
        ]
        assert counts == [4, 0] and not batches.is_held(db, 1) and step > 20


def test_a_damaged_reading_is_made_again(services, site, store):
    worker = held_batch(services, store, 2)
    with store.write() as db:
        db.execute("UPDATE readings SET reading = '{' WHERE case_id = 1")
    drain(worker)
    assert [line["label"] for line in exported(store)] == ["ragged"] * 2


def test_a_held_reading_does_not_change_what_was_signed_meanwhile(services, site, store):
    worker = held_batch(services, store, 1)
    with store.write() as db:  # as if it had failed before, and is being tried again
        results.save(db, 1, suggested("smooth", DEMO), None)
    reviews.add(store, user(), [], 1, visits.find(store, 1).version, "reject")
    drain(worker)
    assert exported(store)[0]["label"] == "smooth"


def test_a_batch_that_cannot_be_decided_fails_and_holds_up_nothing(services, site, store):
    worker = held_batch(services, store, 2)
    with patch.object(release, "decide_all", side_effect=KeyError):
        drain(worker)
    assert [line["status"] for line in exported(store)] == ["failed"] * 2


def test_after_a_rollback_an_unsigned_suggestion_is_refused_and_judged_again(
    services, site, store, labelled
):
    task, worker = load_task(site, DEMO), Worker(services, store)

    def accept(number):
        seen = visits.find(store, number).version
        reviews.add(store, user(), [task], number, seen, "accept", plan="excise")

    def judged_by():
        results = (visits.find(store, n).lead.assessment for n in (earlier, signed, unsigned))
        return [withdrawn.version_of(site, result) for result in results]

    earlier = arrive(store, png(draw("ragged", 1000)), "P0")
    drain(worker)
    commission(services, AuditLog(store), "test", DEMO, labelled[2:], quiet, panel_cases=0)
    signed, unsigned = (arrive(store, png(draw("ragged", 1000 + n)), f"P{n}") for n in (1, 2))
    drain(worker)
    accept(signed)
    assert judged_by() == [1, 2, 2]
    versions.rollback(AuditLog(store), "a", DEMO)
    with pytest.raises(Refused, match="has been withdrawn"):
        accept(unsigned)
    drain(worker)
    assert judged_by() == [1, 2, 1] and not any(job_queue.counts(store).values())
    accept(unsigned)


def test_an_idle_worker_loads_each_commissioning_before_its_first_visit(services, site, store):
    (site / "commissioned" / "skin-cancer.zip").write_bytes(b"damaged")
    worker = Worker(services, store)
    assert not worker.step()
    assert [worker.load_ahead() for _ in range(3)] == [True, True, False]
    number = arrive(store, png(draw("ragged", 1000)))
    with patch.object(archive, "load", side_effect=AssertionError("it was loaded again")):
        drain(worker)
    assert visits.find(store, number).label == "ragged"
