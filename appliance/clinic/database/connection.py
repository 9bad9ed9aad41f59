"""Connections, transactions and migrations."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from appliance.clinic.database.migrations import MIGRATIONS
from appliance.config.files import private_folder
from appliance.domain import SetupError

Db = sqlite3.Connection
FILE = "store.sqlite"
IMAGES = "images"  # the folder of the files that rows name
LOCKS = "locks"
RESTORING = ".restoring"  # in the data folder until a restore is whole
UNWIPED = ".unwiped"  # in the data folder while deleted rows may have left bytes behind
VACUUM_OWED = "vacuum_owed"  # a table that is there until VACUUM has followed an upgrade
PATIENCE = 60  # seconds that a writer waits for its turn
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StoreError(SetupError):
    """The store cannot be read or written. The transaction has changed nothing."""


class DiskError(StoreError):
    """The cause is a disk that is full, read-only or faulty."""


class Store:
    """The hospital's SQLite file.

    Threads and processes may share it, since each transaction has its own connection.
    """

    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = private_folder(home) / FILE
        if (home / RESTORING).exists():
            raise StoreError(f"The restore into {home} did not finish. Run it again.")
        self._open()

    def close(self) -> None:
        self._anchor.close()

    @contextmanager
    def read(self) -> Iterator[Db]:
        """Yield a connection that sees one consistent state."""
        with self._errors(), closing(self._connect()) as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def write(self) -> Iterator[Db]:
        """Yield a connection in a write transaction.

        It is committed whole when the block ends, or not at all.
        """
        with self._errors(), closing(self._connect()) as db, self._turn():
            db.execute("BEGIN IMMEDIATE")
            try:
                yield db
                db.execute("COMMIT")
            finally:
                db.rollback()  # before the next writer's turn; after a commit it does nothing

    def wait_for_a_write(self, seconds: float) -> None:
        """Return as soon as anything is committed, or after so many seconds."""
        end = time.monotonic() + seconds
        with self._errors(), closing(self._connect()) as db:
            seen = db.execute("PRAGMA data_version").fetchone()
            while time.monotonic() < end and db.execute("PRAGMA data_version").fetchone() == seen:
                time.sleep(0.005)

    def scrub(self, seconds: float = 0) -> bool:
        """Empty the write-ahead log, which may still hold deleted rows. False if it stays in use."""
        end = time.monotonic() + seconds
        with self._errors(), closing(self._connect()) as db:
            db.execute("PRAGMA busy_timeout = 0")  # SQLite would wait with the write lock held
            while True:
                with self._turn():
                    busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                if not busy or time.monotonic() >= end:
                    return not busy
                time.sleep(0.1)

    def wipe(self, seconds: float) -> bool:
        """Leave no byte of a deleted row. False if a reader outlasts `seconds`.

        `secure_delete` zeroes a row, but not the copies that SQLite left when it moved that row
        between pages. VACUUM would remove those, but hold up every writer until it had copied the
        whole store. So the tables are written afresh one at a time, and the bulky ones need not be.
        """
        if not self.scrub(seconds):  # each attempt would add to the log
            return False
        with self._errors(), closing(self._connect()) as db:
            db.execute("PRAGMA foreign_keys = OFF")  # or emptying a table would empty others
            db.execute("PRAGMA wal_autocheckpoint = 0")  # those who wait go first
            db.execute("PRAGMA cache_size = -200000")  # in kB, or each page is logged twice
            for script in _wiping_steps(db):
                with self._turn():
                    try:
                        db.executescript(script)
                    finally:
                        db.rollback()
                self.scrub()
        return self.scrub(seconds)

    def _open(self) -> None:
        if not (self.path.exists() and self.path.stat().st_size):
            # A new store would name no image, and so all of them would be swept away.
            if any((self.home / IMAGES).glob("*/*")):
                raise StoreError(
                    f"{self.path} is missing or empty, though its images are there. "
                    "Restore a backup into a new folder."
                )
            if not self.path.exists():  # opening it again would drop this process's SQLite locks
                self.path.touch(mode=0o600)
        with suppress(OSError):  # a full disk can be read without it
            private_folder(self.home / LOCKS)
        # While one connection stays open, so do the journal files, and a full disk can be read.
        with self._errors():
            self._anchor = self._connect()
            self._anchor.execute("PRAGMA journal_mode = WAL")
            version = self._anchor.execute("PRAGMA user_version").fetchone()[0]
        if version != len(MIGRATIONS):
            self._migrate()

    def _migrate(self) -> None:
        with self.write() as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > len(MIGRATIONS):
                raise StoreError(f"{self.path} was written by a newer release. Use that release.")
            for migration in MIGRATIONS[version:]:
                for step in migration:
                    step(db, self.home)
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
            if upgraded := 0 < version < len(MIGRATIONS):
                db.execute(f"CREATE TABLE IF NOT EXISTS {VACUUM_OWED} (unused)")
        if upgraded:
            with suppress(StoreError):  # it only gives back room, and the server tries again
                self.wipe(0)

    def _connect(self) -> Db:
        db = sqlite3.connect(
            self.path, timeout=PATIENCE, isolation_level=None, check_same_thread=False
        )
        db.row_factory = sqlite3.Row
        for pragma in (
            "foreign_keys=ON",
            "secure_delete=ON",
            "synchronous=FULL",
            "temp_store=MEMORY",
        ):
            db.execute(f"PRAGMA {pragma}")
        return db

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Be the only one, in any process, who writes or checkpoints.

        SQLite before 3.51.3 can lose a transaction when one connection checkpoints while another
        resets the log (https://sqlite.org/wal.html#walresetbug). A commit may do either, so its own
        write lock is not enough. Whoever is next holds a second lock while it waits, so that a
        batch that writes again at once must go behind it.
        """
        end = time.monotonic() + PATIENCE
        queue = self.home / LOCKS
        with ExitStack() as turn:
            with _locked(queue, end) if queue.is_dir() else nullcontext():
                turn.enter_context(_locked(self.home, end))
            yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in DAMAGED:
                raise StoreError(f"{self.path} is damaged. Restore a backup.") from None
            raise DiskError(f"The store cannot be used ({error}). Nothing was saved.") from None


class ReadOnlyStore(Store):
    """The store on a disk that is read-only or full, where SQLite cannot make its shared index.

    It is not migrated, and it keeps any writer out while it is read.
    """

    def close(self) -> None:
        """Nothing stays open."""

    @contextmanager
    def read(self) -> Iterator[Db]:
        with self._turn(), super().read() as db:
            yield db

    def _open(self) -> None:
        """Nothing is made or migrated."""

    def _connect(self) -> Db:
        log = self.path.with_name(f"{FILE}-wal")
        how = "mode=ro&vfs=unix-none" if log.exists() else "immutable=1"
        db = sqlite3.connect(
            f"{self.path.absolute().as_uri()}?{how}", uri=True, isolation_level=None
        )
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # the log's index is then kept in memory
        return db


def _wiping_steps(db: Db) -> list[str]:
    """The scripts that together write afresh every page in which a deleted row may have a copy."""
    tables = _tables(db)
    if VACUUM_OWED in tables:  # an upgrade frees many pages, and does not zero them
        return [f"VACUUM; DROP TABLE IF EXISTS {VACUUM_OWED}"]
    del tables["audit"]  # it is large, never loses a row, and holds no patient data
    rewrite = """BEGIN IMMEDIATE; CREATE TEMP TABLE copy AS SELECT * FROM {0}; DELETE FROM {0};
        INSERT INTO {0} SELECT * FROM copy; DROP TABLE copy; COMMIT"""
    # A padded row leaves copies only in its table's indexes.
    return [
        f"REINDEX {name}" if padded else rewrite.format(name) for name, padded in tables.items()
    ]


@contextmanager
def _locked(folder: Path, end: float) -> Iterator[None]:
    """Lock a folder, since a lock file could not be made on a full disk. Wait until `end`."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        while not try_lock(handle):
            if time.monotonic() >= end:
                raise StoreError("The store is busy. Nothing was saved.")
            time.sleep(0.001)
        yield
    finally:
        fcntl.flock(handle, fcntl.LOCK_UN)  # also if a forked process has the handle
        os.close(handle)


def try_lock(handle: int) -> bool:
    """Take an exclusive lock on an open file or folder. False if someone else has a lock on it."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_intact(db: Db) -> bool:
    """Whether every page, row and index of the database is in order."""
    try:
        in_order = db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok"
        return in_order and not _has_zeroed_text(db)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in DAMAGED:
            return False
        raise


def _has_zeroed_text(db: Db) -> bool:
    """SQLite's own check passes a zeroed page that held the end of a long or a padded row."""
    columns = "SELECT name FROM pragma_table_info(?) WHERE type = 'TEXT'"
    zeroed = """SELECT 1 FROM "{0}" WHERE substr(CAST("{1}" AS BLOB), -1) = x'00'
        AND (? OR length(CAST("{1}" AS BLOB)) > 2000)"""
    return any(
        db.execute(zeroed.format(table, column), (padded,)).fetchone()
        for table, padded in _tables(db).items()
        for (column,) in db.execute(columns, (table,))
    )


def _tables(db: Db) -> dict[str, bool]:
    """Each table's name, and whether its rows are padded as migrations/padded_rows.py explains."""
    query = """SELECT name, 'padding' IN (SELECT name FROM pragma_table_xinfo(tables.name))
        FROM sqlite_schema AS tables WHERE type = 'table' AND name NOT LIKE 'sqlite%'"""
    return dict(db.execute(query).fetchall())
