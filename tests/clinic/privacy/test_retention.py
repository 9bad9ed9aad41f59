import json
from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

import pytest

from appliance.clinic import audit
from appliance.clinic.privacy import erasure, retention
from appliance.domain import SetupError
from tests.clinic.privacy.test_erasure import add, marked
from tests.clinic.records.clinic import picture
from tests.support import run


def aged(store, days, patient=None, due=None):
    number = add(store, picture(), patient=patient)
    created = (datetime.now(UTC) - timedelta(days)).isoformat(timespec="seconds")
    with store.write() as db:
        db.execute("UPDATE cases SET created = ? WHERE id = ?", (created, number))
        db.execute("UPDATE visits SET due = ? WHERE id = ?", (due, number))
    return number


def left(store):
    with store.read() as db:
        return [number for (number,) in db.execute("SELECT id FROM cases ORDER BY id")]


@pytest.fixture
def later(monkeypatch):
    def move(days):
        moment = (datetime.now(UTC) + timedelta(days)).isoformat(timespec="seconds")
        for module in (retention, audit):
            monkeypatch.setattr(module, "now", lambda: moment)

    return move


def test_the_period_counts_from_the_last_that_happened_to_a_patient(store, home):
    aged(store, 400, "GONE-1234"), aged(store, 366, "gone-1234"), aged(store, 366)
    kept = [aged(store, 900, "back"), aged(store, 364, "back"), aged(store, 900), aged(store, 900)]
    kept += [aged(store, 3), aged(store, 900, "expected", due="2999-01-01")]
    with store.write() as db:
        db.execute("UPDATE cases SET visit = ? WHERE id = ?", (kept[2], kept[4]))
        review = json.dumps({"at": datetime.now(UTC).isoformat()})
        db.execute("INSERT INTO reviews (visit, review) VALUES (?, ?)", (kept[3], review))
    assert retention.apply(store, "a", 365) == 3 and erasure.finish(store)
    assert left(store) == kept and not marked(home, "GONE-1234")
    noted = [(row["action"], json.loads(row["detail"])) for row in audit.latest(store, 4)]
    assert noted == [("retention applied", {"cases": 3, "days": 365})] + 3 * [
        ("erased", {"why": "retention", "reviews": [], "reports": [], "visit": ANY})
    ]


def test_the_server_erases_daily_but_not_for_a_new_period_or_a_wrong_clock(store, later):
    aged(store, 29), (young := aged(store, 10))
    with pytest.raises(SetupError, match=r"3 days has ended for 2 visits\. The period is new"):
        retention.apply_daily(store, 3)
    retention.apply_daily(store, 30)
    with pytest.raises(SetupError, match="shorter"):
        retention.apply_daily(store, 3)
    later(2)
    retention.apply_daily(store, 30)
    assert left(store) == [young]
    later(3650)
    with pytest.raises(SetupError, match="date"):
        retention.apply_daily(store, 30)
    assert left(store) == [young]


def test_it_is_off_until_it_is_set(store):
    aged(store, 9000)
    assert "for ever" in run("retention", "--yes").stderr and left(store)
    assert run("retention", "--yes", APPLIANCE_RETENTION_DAYS="3650").stdout == "Erased 1 visit.\n"
    assert not left(store) and audit.verify(store).problem is None
