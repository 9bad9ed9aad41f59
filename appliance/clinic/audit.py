"""Who did what, as a hash chain. It names cases by number and holds no patient data."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance.clinic.database.connection import Db, Store
from appliance.domain import fingerprint, interfaces
from appliance.domain.base import now

SYSTEM = interfaces.SYSTEM
CONSOLE = interfaces.CONSOLE
_ENTRIES = "SELECT *, json_extract(detail, '$.address') AS address FROM audit"
_client: ContextVar[str | None] = ContextVar("client", default=None)


@contextmanager
def from_client(address: str) -> Iterator[None]:
    """Make the entries that are recorded inside the block name this address."""
    token = _client.set(address)
    try:
        yield
    finally:
        _client.reset(token)


def record(db: Db, user: str, action: str, case_id: int | None = None, **detail: Any) -> None:
    """Append an entry in the caller's transaction, so that an act and its entry stand or fall
    together.
    """
    last = db.execute("SELECT hash FROM audit ORDER BY seq DESC LIMIT 1").fetchone()
    if address := _client.get():
        detail["address"] = address  # in the detail, so that the hash covers it
    entry = (now(), user, action, case_id, json.dumps(detail, sort_keys=True))
    db.execute(
        "INSERT INTO audit (at, user, action, case_id, detail, hash) VALUES (?, ?, ?, ?, ?, ?)",
        (*entry, fingerprint(last["hash"] if last else "", entry)),
    )


def latest(store: Store, count: int) -> list[sqlite3.Row]:
    with store.read() as db:
        return db.execute(f"{_ENTRIES} ORDER BY seq DESC LIMIT ?", (count,)).fetchall()


def last_of(store: Store, action: str, since: int = 0) -> sqlite3.Row | None:
    """The latest entry with this action, after the entry numbered `since`."""
    query = "SELECT * FROM audit WHERE action = ? AND seq > ? ORDER BY seq DESC LIMIT 1"
    with store.read() as db:
        entry: sqlite3.Row | None = db.execute(query, (action, since)).fetchone()
    return entry


def after(db: Db, seq: int, count: int = -1) -> sqlite3.Cursor:
    return db.execute(f"{_ENTRIES} WHERE seq > ? ORDER BY seq LIMIT ?", (seq, count))


def as_lines(entries: Iterable[sqlite3.Row]) -> str:
    """Format entries as JSON lines.

    `detail` stays the hashed text, so that a collector can check the chain.
    """
    return "".join(f"{json.dumps(dict(entry))}\n" for entry in entries)


def seal_of(db: Db, review_id: int) -> str | None:
    """Hash a review with the result that it was given on.

    The visit's random uid keeps it unguessable. Releases up to 0.2.0 sealed it with an image's.
    """
    row = db.execute(
        """SELECT coalesce(cases.uid, visits.uid), cases.digest, review, assessment FROM reviews
        JOIN visits ON visits.id = reviews.visit LEFT JOIN cases ON cases.id = reviews.case_id
        LEFT JOIN results ON results.id = json_extract(review, '$.result') WHERE reviews.id = ?""",
        (review_id,),
    ).fetchone()
    return fingerprint(*row) if row else None


def seal_of_report(db: Db, report_id: int) -> str | None:
    """Hash a version of a report, with the patient's details that it froze."""
    query = """SELECT uid, review, issued, reason, details FROM reports
        JOIN visits ON visits.id = visit WHERE reports.id = ?"""
    row = db.execute(query, (report_id,)).fetchone()
    return fingerprint(*row) if row else None


@dataclass(frozen=True)
class Verified:
    entries: int
    head: str
    problem: str | None


def verify(store: Store, expect: str | None = None) -> Verified:
    """Check the hash chain, and every review and report against its seal.

    `expect` is a head noted earlier. Only that can expose a chain that was rewritten whole.
    """
    head = ""
    count = 0
    seen = expect is None
    seals: dict[tuple[str, int], tuple[int, str]] = {}
    erased = set()
    with store.read() as db:
        for row in db.execute("SELECT * FROM audit ORDER BY seq"):
            count += 1
            if row["seq"] != count or row["hash"] != fingerprint(head, tuple(row)[1:6]):
                return Verified(count, head, f"Entry {count} was changed or removed.")
            head = row["hash"]
            detail = json.loads(row["detail"])
            seen = seen or head == expect
            if "seal" in detail:
                kind = "report" if "report" in detail else "review"
                seals[kind, detail[kind]] = row["case_id"], detail["seal"]
            if row["action"] == "erased" and "reviews" in detail:
                for kind in ("review", "report"):
                    for key in detail[f"{kind}s"]:
                        seals.pop((kind, key), None)
            elif row["action"] == "erased":  # by a release whose reviews each belonged to an image
                erased.add(row["case_id"])
        issued = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'audit'").fetchone()
        if issued and issued["seq"] != count:
            return Verified(count, head, f"The entries after {count} were removed.")
        for (kind, key), (number, seal) in seals.items():
            present = (seal_of_report if kind == "report" else seal_of)(db, key)
            if present != seal and not (present is None and number in erased):
                return Verified(count, head, f"A {kind} of visit {number} was changed or removed.")
        for key, visit in db.execute("SELECT id, visit FROM reviews"):
            if ("review", key) not in seals:
                return Verified(count, head, f"A review of visit {visit} is not in the log.")
    return Verified(count, head, None if seen else "The expected head is not in the chain.")


@dataclass(frozen=True)
class AuditLog:
    """The audit log as the engine uses it: an `interfaces.AuditTrail`."""

    store: Store

    @property
    def home(self) -> Path:
        return self.store.home

    def length(self) -> int:
        with self.store.read() as db:
            return int(db.execute("SELECT coalesce(max(seq), 0) FROM audit").fetchone()[0])

    def record(self, user: str, action: str, **detail: Any) -> None:
        with self.store.write() as db:
            record(db, user, action, **detail)

    def has_entry(self, after: int, action: str, task: str) -> bool:
        query = """SELECT 1 FROM audit
            WHERE seq > ? AND action = ? AND json_extract(detail, '$.task') = ?"""
        with self.store.read() as db:
            return bool(db.execute(query, (after, action, task)).fetchone())

    def last_in_force(self) -> dict[str, int]:
        query = """SELECT detail FROM audit WHERE action
            IN ('commissioned', 'commissioning approved', 'commissioning rolled back') ORDER BY seq"""
        with self.store.read() as db:
            details = [json.loads(detail) for (detail,) in db.execute(query)]
        return {each["task"]: each.get("version", 1) for each in details}  # 0.1.0 had no numbers
