"""Finds damage in the hospital's stored files, and names each file that has any."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path

from appliance.clinic import lost_commissionings
from appliance.clinic.database import Store, files
from appliance.clinic.database.connection import is_intact
from appliance.commissioning import damage
from appliance.config.files import file_stamp, matching
from appliance.domain import SetupError

LISTED = 5  # files in one message
DAY = 24 * 3600
ROUND = 7 * DAY  # in which the server reads every image once
# The appliance's own files beside the store, and what to do with a damaged one if no backup has it.
SITE_FILES = {
    "commissioned/**/*.zip": "",  # its own error says
    "commissioned/**/*.html": "delete it",
    "commissioned/*.stopped": "start the server, which writes it again",
    "commissioned/*.change": "delete it and check `appliance commissionings list`",
    "commissioned/*.erasure": "delete it and repeat the latest erasure",
    "atlas/*.json": "delete it and name the patterns again",
    "guidelines/*.json": "delete it and import that guideline again",
}


def check_all(store: Store) -> None:
    """Read everything that is stored. Raises SetupError, which names what is damaged."""
    if problem := _damaged_store(store):
        raise SetupError(problem)
    with store.read() as db:
        names = files.named(db)
    _raise([*site_files(store), *images(store, names)])


def images(store: Store, names: Iterable[str]) -> Iterator[str]:
    """Describe each of these files that is missing or damaged, if it is still needed."""
    for name in sorted(names):
        try:
            files.read(store.home, name)
        except files.DamagedFile as error:
            if whose := _whose(store, name):
                yield f"{whose}: {error}"


def site_files(store: Store, skipped: Collection[Path] = ()) -> list[str]:
    """Describe each damaged or missing file of the commissionings, the atlas and the guidelines."""
    found = (_damage(path, cure) for path, cure in _site_files(store.home) if path not in skipped)
    return [*filter(None, found), *lost_commissionings.describe(store).values()]


def summary(problems: list[str]) -> str:
    more = [f"And {len(problems) - LISTED} more."] if len(problems) > LISTED else []
    return " ".join([*problems[:LISTED], *more])


class Patrol:
    """The server's checks. What is slow to read is read again only when it changes, or in turn."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._results: dict[Path, tuple[object, str | None]] = {}
        self._damaged = set[str]()
        self._part: int | None = None

    def check_site_files(self) -> None:
        """Raise SetupError if a file of the commissionings, the atlas or the guidelines is damaged."""
        found = (
            self._daily(path, file_stamp(path), partial(_damage, path, cure))
            for path, cure in _site_files(self.store.home)
        )
        _raise([*filter(None, found), *lost_commissionings.describe(self.store).values()])

    def check_database(self) -> None:
        """Raise SetupError if the store was damaged at the start or at its daily check."""
        if problem := self._daily(self.store.path, None, partial(_damaged_store, self.store)):
            raise SetupError(problem)

    def check_images(self) -> None:
        """Raise SetupError if an image is missing, or damaged. Each is read once a week."""
        with self.store.read() as db:
            names = files.named(db)
        # Hashes spread the files evenly, and the clock keeps the place through a restart.
        part = int(time.time() % ROUND / ROUND * 256)
        due = {name for name in names if part != self._part and name.startswith(f"{part:02x}")}
        self._part = part
        missing = names - files.on_disk(self.store.home)
        suspects = due | missing | self._damaged | files.take_suspects(self.store.home)
        found = {name: problem for name in suspects for problem in images(self.store, [name])}
        self._damaged = set(found)
        _raise(sorted(found.values()))

    def _daily(self, path: Path, stamp: object, check: Callable[[], str | None]) -> str | None:
        """The result of a file's check, which is made again each day and when its stamp changes."""
        today = (stamp, time.time() // DAY)
        if path not in self._results or self._results[path][0] != today:
            self._results[path] = (today, check())
        return self._results[path][1]


def _damaged_store(store: Store) -> str | None:
    with store.read() as db:
        return None if is_intact(db) else f"{store.path} is damaged. Restore a backup."


def _whose(store: Store, name: str) -> str | None:
    """What a file is. None if no row names it, or for a thumbnail, which is made again when used."""
    query = """SELECT 'An image of visit ' || visit FROM images JOIN cases ON cases.id = case_id
        WHERE images.file = ?1 UNION ALL SELECT 'An uploaded file' FROM uploads WHERE file = ?1"""
    with store.read() as db:
        row = db.execute(query, (name,)).fetchone()
    return row[0] if row else None


def _site_files(home: Path) -> list[tuple[Path, str]]:
    return [(path, cure) for place, cure in SITE_FILES.items() for path in matching(home, place)]


def _damage(path: Path, cure: str) -> str | None:
    try:
        if path.suffix == ".zip":
            damage.check(path)
        elif path.suffix == ".html":
            page = path.read_text(encoding="utf-8")
            if "\0" in page or "</html>" not in page:
                raise ValueError
        else:
            json.loads(path.read_bytes())
    except FileNotFoundError:  # it was removed meanwhile
        return None
    except SetupError as error:
        return str(error)
    except OSError as error:
        return f"{path} cannot be read: {error.strerror}."
    except ValueError:
        return f"{path} is damaged. Restore it from a backup, or {cure}."
    return None


def _raise(problems: list[str]) -> None:
    if problems:
        raise SetupError(summary(problems))
