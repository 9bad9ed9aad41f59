"""Erases the visits of patients about whom nothing has happened for the hospital's retention period."""

import json
from contextlib import suppress
from datetime import datetime, timedelta

from filelock import Timeout

from appliance.clinic import audit
from appliance.clinic.database import Store
from appliance.clinic.privacy import erasure, traces
from appliance.domain import SetupError
from appliance.domain.base import counted, now
from appliance.runtime.cache import site_cache

ACTION = "retention applied"
DAY = timedelta(days=1)
LEAP = timedelta(days=31)


def due(store: Store, days: int) -> traces.Traces:
    """Find the visits that are past the retention period."""
    with store.read() as db:
        return traces.older_than(db, (_today() - days * DAY).isoformat())


def apply(store: Store, user: str, days: int, seconds: float = -1) -> int:
    """Erase the visits that are past the retention period, and return how many."""
    with erasure.deleting(store, seconds):
        found = due(store, days)
        site_cache(store.home).forget(sorted(found.digests))
        erasure.remove(store, user, found, why="retention")
        _note(store, user, days, len(found.cases))
    return found.visits


def apply_daily(store: Store, days: int) -> None:
    """Apply the retention period, if that has not been done today.

    Once a day. A mistyped period or a wrong clock would erase the hospital, so a person confirms those.
    """
    last = audit.last_of(store, ACTION)
    since = _today() - datetime.fromisoformat(last["at"]) if last else LEAP
    known = last is not None and json.loads(last["detail"])["days"] <= days
    if known and abs(since) < DAY:
        return
    if not (count := due(store, days).visits):
        _note(store, audit.SYSTEM, days, 0)
    elif known and abs(since) < LEAP:
        with suppress(Timeout):  # an erasure is under way
            apply(store, audit.SYSTEM, days, seconds=0)
    else:
        why = (
            "Check the machine's date, which has leapt" if known else "The period is new or shorter"
        )
        raise SetupError(
            f"The retention period of {days} days has ended for {counted(count, 'visit')}. {why}. "
            "Nothing is erased until `appliance retention` confirms it."
        )


def _note(store: Store, user: str, days: int, cases: int) -> None:
    with store.write() as db:
        audit.record(db, user, ACTION, days=days, cases=cases)


def _today() -> datetime:
    return datetime.fromisoformat(now())
