"""Pathology results, and the stop that confirmed misses put to suggestions."""

from pathlib import Path

import numpy as np
import pytest

from appliance.clinic.records import cases, results, visits
from appliance.clinic.records.cases import Order
from appliance.clinic.records.misses import (
    FALSE_STOP,
    confirmed_serious,
    limit_broken,
    restore_stops,
)
from appliance.commissioning import archive
from appliance.config.tasks import load_task
from appliance.domain import Context
from appliance.pipeline import Pipeline
from appliance.tables.mapping import remember
from tests.support import DEMO, assess, run, shape, suggested


def test_a_sound_task_is_seldom_stopped_however_long_it_is_watched_and_a_broken_one_soon():
    random = np.random.default_rng(0)
    assert (
        np.mean([limit_broken(random.random(1000) < 0.05, 0.05) for _ in range(3000)]) <= FALSE_STOP
    )
    assert np.mean([limit_broken(random.random(60) < 0.25, 0.05) for _ in range(300)]) > 0.95


@pytest.fixture
def enter(site, store, tmp_path):
    """Five unsigned cases that were suggested as routine, and a way to enter their pathology."""
    result = suggested("smooth", DEMO)
    made_by = result.provenance.model_copy(
        update={"commissioning": archive.load_calibration(site, DEMO).id}
    )
    with store.write() as db:
        for n in range(1, 6):
            number = cases.add(
                db,
                Order("a", "batch", DEMO),
                f"in/{n}.png",
                b"x",
                Context(group=f"P{min(n, 4)}"),
                queue=False,
            )
            db.execute("UPDATE cases SET digest = id WHERE id = ?", (number,))
            results.save(
                db, number, result.model_copy(update={"provenance": made_by}), load_task(site, DEMO)
            )

    def enter(text):
        (tmp_path / "results.csv").write_text(text)
        return run("pathology", tmp_path / "results.csv", "--task", DEMO)

    return enter


def test_misses_stop_the_task_and_a_correction_lifts_the_stop(enter, services, site, store):
    def reasons():
        return assess(Pipeline(services, DEMO, "tools"), shape()).reasons

    assert (
        "stopped" not in enter("case,label\n4,ragged\n5,ragged\n1,ragged").stdout
        and reasons() == ()
    )
    done = enter("Patient ID;File;Pathology\np2;;Ragged\n;3.png;ragged\nP1;;ragged")
    assert (
        "Recorded 2" in done.stdout
        and "4 of 4 confirmed cases of ragged shape were missed" in done.stdout
    )
    assert reasons() == ("limit_broken",)
    for damage in (Path.unlink, lambda path: path.write_text("{")):
        damage(archive.stops_location(site, DEMO))
        restore_stops(store)
        assert reasons() == ("limit_broken",)
    enter("case,label\n2,smooth\n3,smooth")
    assert reasons() == ()


def test_a_carcinoma_that_was_called_routine_is_a_miss(enter, store, site):
    enter(
        "case,label\n1,basal cell carcinoma\n2,seborrheic keratosis\n3,other: Merkel cell carcinoma"
    )
    assert [
        (each.case, each.missed) for each in confirmed_serious(store, load_task(site, DEMO))
    ] == [(1, True), (3, True)]


def test_pathology_reads_labels_as_commissioning_does(enter, store, site):
    task = load_task(site, DEMO)
    assert "line 2: 'ragged?' is hedged" in enter("case,label\n1,ragged?").stderr
    remember(site, task, {"Warze": "other: wart", "pending": "leave out"})
    done = enter("Case,Label,Ward\n1.0,BCC (nodular),\n2,warze,\n3,pending,\n4,other: wart?,")
    assert "Recorded 3" in done.stdout and "Columns not used: Ward" in done.stdout
    assert [each.case for each in confirmed_serious(store, task)] == [1, 4]


def test_a_table_with_any_doubtful_row_records_nothing(enter, store):
    done = enter(
        "case,patient_id,label\n1,,ragged\n,P4,ragged\n2,P3,ragged\n3,,raged\n3,,\n3,,benign"
    )
    assert done.returncode == 2 and not visits.find(store, 1).reviews
    for cause in (
        "line 3: it fits 2 visits",
        "line 4: no visit",
        "line 5: 'raged'",
        "line 7: 'benign' is not understood",
        "line 6: the result is missing",
    ):
        assert cause in done.stderr
