"""Puts the audit log's entries into words, and finds them by those words."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from appliance.clinic.database.connection import Db, Store

MOST_WORDS = 20  # of a search
HASH_LENGTH = 64
NOT_SHOWN = {"address", "result", "review", "report", "subject", "commissioning"}
SHOWN_AS = {"name": "account ", "cases": "records ", "visit": "visit #"}
ALSO_FOUND_BY = {
    "backed up": "backup",
    "restored": "backup",
    "logged in": "login",
    "erased": "erasure",
    "erasure done": "erased",
}
# Visits and images are numbered in one series, and a visit has the number of its first image.
_NEWEST_FIRST = """SELECT audit.*, full_name, cases.visit FROM audit
    LEFT JOIN users ON users.name = audit.user
    LEFT JOIN cases ON cases.id = case_id AND case_id NOT IN (SELECT id FROM visits)
    ORDER BY seq DESC"""


@dataclass
class Entry:
    """An entry as the System page shows it."""

    seq: int
    time: str
    who: str
    action: str
    concerns: str
    address: str

    @property
    def searched(self) -> str:
        also = ALSO_FOUND_BY.get(self.action, "")
        text = f" {self.time} {self.who} {self.action} {also} {self.concerns} {self.address} "
        return text.replace(",", " ").casefold()


def search(store: Store, text: str, count: int) -> list[Entry]:
    """Find the latest entries that show every word of `text`."""
    words = [_pattern(word) for word in text.replace(",", " ").casefold().split()[:MOST_WORDS]]

    def fits(entry: Entry) -> bool:
        searched = entry.searched
        return all(word.search(searched) for word in words)

    with store.read() as db:
        return list(islice(filter(fits, _entries(db)), count))


def _pattern(word: str) -> re.Pattern[str]:
    """A number or an address must match whole, so that #1 finds neither #12 nor version 1."""
    is_number = re.fullmatch(r"#?[\d.]+", word)
    return re.compile(f"[ #]{re.escape(word)} " if is_number else re.escape(word))


def _entries(db: Db) -> Iterator[Entry]:
    erased_from: dict[int, int] = {}  # an image's erasure is its last entry, and so is read first
    for row in db.execute(_NEWEST_FIRST):
        detail = json.loads(row["detail"])
        number = row["case_id"]
        if row["action"] == "erased" and "visit" in detail:
            erased_from[number] = detail["visit"]
        yield Entry(
            seq=row["seq"],
            time=row["at"][:19].replace("T", " "),
            who=f"{row['full_name']} ({row['user']})" if row["full_name"] else row["user"],
            action=row["action"],
            concerns=_concerns(number, row["visit"] or erased_from.get(number), detail),
            address=detail.get("address", ""),
        )


def _concerns(number: int | None, visit: int | None, detail: dict[str, Any]) -> str:
    """Name an entry's record and its details, less hashes, the store's keys and repeats."""
    said = [f"visit #{visit or number}"] if number else []
    if visit and visit != number:
        said.append(f"image {number}")
    for key, value in detail.items():
        is_plain = type(value) is int or (type(value) is str and len(value) < HASH_LENGTH)
        if value and is_plain and key not in NOT_SHOWN:
            said.append(f"{SHOWN_AS.get(key, f'{key} ')}{value}")
    return ", ".join(dict.fromkeys(said))
