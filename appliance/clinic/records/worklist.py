"""The worklist: one row for each visit, found through the `visits` table alone."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain

from appliance.clinic.database.connection import Db, Store
from appliance.clinic.records import filing, shared_files, summary, visits
from appliance.clinic.records.visits import Visit
from appliance.domain import Refused
from appliance.domain.filing import spellings, words
from appliance.tables.values import day

PAGE = 25
MOST_WORDS = 8
UNSIGNED = "signature IS NULL"
PRESSING = "flagged DESC, rank, id"
BLIND = "flagged DESC, id"  # a red flag is no opinion
DOUBTFUL = f"""SELECT id FROM visits INDEXED BY visits_doubtful WHERE doubt IS NOT NULL
    UNION ALL SELECT visit FROM ({shared_files.VISITS})"""
# Each view's condition and order. They are spelt as the indexes are.
VIEWS = {
    "unsigned": (UNSIGNED, PRESSING),
    "deferred": (f"{UNSIGNED} AND status = 'deferred'", PRESSING),
    "suggested": (f"{UNSIGNED} AND status = 'suggested'", PRESSING),
    "failed": (f"{UNSIGNED} AND (status = 'failed' OR state = 'cancelled')", PRESSING),
    # A rejection is an answer too.
    "doubtful": (f"id IN ({DOUBTFUL}) AND (signature IS NULL OR signed_label IS NOT NULL)", "id"),
    "overdue": ("plan = 'review' AND NOT followed AND due < :today", "due, id"),
    "awaited": ("plan = 'excise' AND pathology IS NULL", "id"),
    "differs": ("differs", "id"),
    "signed": ("signature IS NOT NULL", "id DESC"),
    "all": ("1", "id DESC"),
}
BY_OPINION = ("deferred", "suggested", "overdue", "awaited", "differs")
INDEXED = ("overdue", "awaited", "differs")  # each has the index `visits_` and its name
FOLLOW_UP = ("doubtful", *INDEXED)  # these are counted above every list
HAS_READ = """EXISTS (SELECT 1 FROM reviews WHERE visit = visits.id
    AND json_extract(review, '$.user') = :blind
    AND json_extract(review, '$.kind') IN ('first_read', 'accept', 'amend', 'reject'))"""


@dataclass(frozen=True)
class Filter:
    """Which part of the worklist is wanted."""

    view: str = "unsigned"
    task: str = ""
    text: str = ""
    page: int = 1
    blind: str | None = None  # a user who reads first: neither rows nor order may tell an opinion
    batch: int | None = None


@dataclass(frozen=True)
class Page:
    visits: list[Visit]
    number: int
    pages: int
    total: int
    elsewhere: int  # visits that match the search, and not the view or the task
    follow_up: dict[str, int]


def search(store: Store, wanted: Filter) -> Page:
    """Load one page of the worklist, with the counts of the follow-up lists."""
    with store.read() as db:
        if not summary.has_flags_to_find(db):
            return _page(db, wanted)
    summary.find_red_flags(store)
    with store.read() as db:
        return _page(db, wanted)


def _page(db: Db, wanted: Filter) -> Page:
    where, order, values = _query(db, wanted)
    total = _count(db, wanted.view, where, values)
    pages = max(1, -(-total // PAGE))
    page = min(max(wanted.page, 1), pages)
    query = f"SELECT id FROM visits WHERE {where} ORDER BY {order} LIMIT {PAGE} OFFSET :skip"
    found = [key for (key,) in db.execute(query, values | {"skip": (page - 1) * PAGE})]
    elsewhere = len(json.loads(str(values["hits"]))) - total if "hits" in values else 0
    counts = {
        view: _count(db, view, _query(db, Filter(view, blind=wanted.blind))[0], values)
        for view in FOLLOW_UP
    }
    listed = [visits.from_row(db, filing.row_of(db, key)) for key in found]
    return Page(listed, page, pages, total, elsewhere, counts)


def upcoming(store: Store, wanted: Filter, count: int) -> list[int]:
    """The first visits of the list that are unsigned and judged."""
    summary.find_red_flags(store)
    with store.read() as db:
        where, order, values = _query(db, wanted)
        query = f"""SELECT id FROM visits WHERE {where} AND
            {UNSIGNED} AND state != 'waiting' ORDER BY {order} LIMIT :count"""
        return [key for (key,) in db.execute(query, values | {"count": count})]


def _count(db: Db, view: str, where: str, values: dict[str, object]) -> int:
    # SQLite cannot tell that these indexes are small, and would count through every visit.
    table = f"visits INDEXED BY visits_{view}" if view in INDEXED else "visits"
    return int(db.execute(f"SELECT count(*) FROM {table} WHERE {where}", values).fetchone()[0])


def _query(db: Db, wanted: Filter) -> tuple[str, str, dict[str, object]]:
    if wanted.view not in VIEWS:
        raise Refused("There is no such list.")
    condition, order = VIEWS[wanted.view]
    where = [condition]
    values: dict[str, object] = {
        "today": str(date.today()),
        "task": wanted.task,
        "blind": wanted.blind,
        "batch": wanted.batch,
    }
    if wanted.blind:
        order = BLIND if order == PRESSING else order
        if wanted.view in BY_OPINION:
            where.append(HAS_READ)
    if wanted.task:
        where.append("task = :task")
    if wanted.batch:
        where.append("id IN (SELECT visit FROM cases WHERE batch = :batch)")
    if wanted.text.strip():
        where.append("id IN (SELECT value FROM json_each(:hits))")
        values["hits"] = _hits(db, wanted.text)
    return " AND ".join(where), order, values


def _hits(db: Db, text: str) -> str:
    """The visits that have every word, or the number, as JSON. "#12" is only a number."""
    with suppress(ValueError):
        text = str(day(text.strip())) if not text.strip().isdecimal() else text
    typed = list(zip(*map(words, spellings(text)), strict=True))[:MOST_WORDS]
    number = text.strip().removeprefix("#")
    case = int(number) if number.isdecimal() and len(number) < 19 else 0
    typed = [] if case and number != text.strip() else typed
    has_all = " AND ".join(["(instr(search, ?) OR instr(search, ?))"] * len(typed)) or "0"
    query = f"""SELECT json_group_array(id) FROM (SELECT id FROM visits WHERE {has_all}
        UNION SELECT id FROM visits WHERE id = ? UNION SELECT visit FROM cases WHERE id = ?)"""
    return str(db.execute(query, (*chain.from_iterable(typed), case, case)).fetchone()[0])
