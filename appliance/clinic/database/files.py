"""The store's files: pictures, thumbnails and uploads, each named by the hash of its content.

A file never changes. It is on disk before the row that names it is committed, and it is deleted
only under the write lock, once no row names it. So a kill can leave a file without a row, which
`sweep` removes, and never a row without its file.
"""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from appliance.clinic.database.connection import IMAGES, Db, DiskError, Store, try_lock
from appliance.config.files import draft_folder, matching, private_folder, sync_folder
from appliance.domain import SetupError

NAME = re.compile(r"[0-9a-f]{64}")
SUSPECT = ".suspect"  # marks a file that a reader found damaged, for the server's alarm
AT_A_TIME = 20  # files that are deleted in one turn at the write lock
CURE = (
    "Restore a backup into a spare folder, and copy that one file from there. "
    "If no backup has it, submit the camera's file again, with no patient ID."
)
_NAMED = """SELECT file FROM images UNION ALL SELECT file FROM uploads
    UNION ALL SELECT thumbnail FROM images WHERE thumbnail NOT NULL"""


class DamagedFile(SetupError):
    """A file that the store names is missing, unreadable or changed."""


def name_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def location(home: Path, name: str) -> Path:
    return home / IMAGES / name[:2] / name


def home_of(db: Db) -> Path:
    """The data folder of an open store."""
    query = "SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'"
    return Path(os.fsdecode(db.execute(query).fetchone()[0])).parent


def put(db: Db, data: bytes) -> str:
    """Keep a file for a row of the caller's write transaction, and return its name."""
    return write(home_of(db), data)


def write(home: Path, data: bytes) -> str:
    """Write a file unless it is there and whole, and return its name.

    Called ahead of `put`, it does the slow part outside the write lock.
    """
    path = location(home, name := name_of(data))
    with suppress(OSError):
        if path.read_bytes() == data:
            return name
    try:
        with draft_folder(home / IMAGES) as folder:
            (draft := folder / "draft").touch(mode=0o600)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file)
            draft.replace(private_folder(path.parent) / name)
        sync_folder(path.parent)
    except OSError as error:
        raise DiskError(
            f"The image cannot be stored ({error.strerror}). Nothing was saved."
        ) from None
    return name


def read(home: Path, name: str) -> bytes:
    """Read a file, and check it against its name. Raises DamagedFile."""
    path = location(home, name)
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise DamagedFile(f"{path} is missing. {CURE}") from None
    except OSError as error:
        raise DamagedFile(f"{path} cannot be read: {error.strerror}.") from None
    if name_of(data) != name:
        with suppress(OSError):
            path.with_suffix(SUSPECT).touch(mode=0o600)
        raise DamagedFile(f"{path} is damaged. {CURE}")
    return data


def named(db: Db) -> set[str]:
    """The names of all files that rows refer to."""
    if db.execute("PRAGMA user_version").fetchone()[0] < 7:  # an old backup has them in its rows
        return set()
    return {name for (name,) in db.execute(_NAMED)}


def is_named(db: Db, name: str) -> bool:
    return bool(db.execute(f"SELECT 1 FROM ({_NAMED}) WHERE file = ?", (name,)).fetchone())


def on_disk(home: Path) -> set[str]:
    """The names of all files in the folder."""
    return {
        name
        for _, _, names in os.walk(home / IMAGES)
        for name in names
        if NAME.fullmatch(name)
    }  # fmt: skip


def take_suspects(home: Path) -> set[str]:
    """The names of the files that readers have found damaged since the last call."""
    marks = matching(home / IMAGES, f"*/*{SUSPECT}")
    for mark in marks:
        with suppress(OSError):
            mark.unlink()
    return {mark.stem for mark in marks}


def sweep(store: Store) -> bool:
    """Delete every file that no row names. False if a backup still needs some."""
    present = on_disk(store.home)
    with store.read() as db:
        orphans = present - named(db)
    return discard(store, orphans)


def discard(store: Store, names: Iterable[str]) -> bool:
    """Delete those of these files that no row names. False if a backup still needs them."""
    remaining = sorted(set(names))
    for start in range(0, len(remaining), AT_A_TIME):
        with store.write() as db, _opened(store.home) as folder:
            if not try_lock(folder):
                return False
            for name in remaining[start : start + AT_A_TIME]:
                if not is_named(db, name):
                    location(store.home, name).unlink(missing_ok=True)
    return True


@contextmanager
def held(home: Path) -> Iterator[None]:
    """Keep every file from being deleted, so that a backup finds those that its rows name."""
    if not (home / IMAGES).is_dir():
        yield
        return
    with _opened(home) as folder:
        fcntl.flock(folder, fcntl.LOCK_SH)
        yield


@contextmanager
def _opened(home: Path) -> Iterator[int]:
    folder = os.open(private_folder(home / IMAGES), os.O_RDONLY)
    try:
        yield folder
    finally:
        os.close(folder)
