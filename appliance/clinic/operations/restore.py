"""Checks a backup in full, and restores it."""

import os
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from appliance.clinic import audit
from appliance.clinic.database import Store, files
from appliance.clinic.database.connection import FILE, RESTORING, is_intact
from appliance.clinic.operations import encryption, integrity
from appliance.clinic.operations.backup_format import (
    BESIDE,
    CHUNK,
    MANIFEST,
    RECORDS,
    Hashing,
    Manifest,
    copy_plain,
    dated_folders,
)
from appliance.config.files import DRAFT, draft_folder, private_folder, sweep
from appliance.domain import SetupError
from appliance.domain.base import counted

UNREADABLE = (
    zipfile.BadZipFile, zlib.error, KeyError, EOFError, NotImplementedError, UnicodeError,
    ValidationError, sqlite3.DatabaseError,
)  # fmt: skip
ERASED_SINCE = "Any patient who was erased after this backup was made is back. Erase them again."
LIVE_FEEDS = (
    "The restored config.toml names the same watched folders, outbox and PACS as before, if it has "
    "any. Unless this copy replaces the live one, take them out before you start its server."
)


def verify(path: Path, home: Path, key: Path | None = None) -> str:
    """Check all that a restore would, and keep nothing. Raises SetupError unless it is whole.

    The store is unpacked in the data folder for a moment, and so is an encrypted file.
    """
    source = _chosen(path)
    with draft_folder(home) as folder:
        damage = _Unpacker(source, key, folder / "site", keep=False).run()
    if damage:
        raise SetupError(f"{source} is not whole. {damage} The rest of it can be restored.")
    return f"{source} is whole, and can be restored."


def restore(path: Path, home: Path, key: Path | None = None) -> str:
    """Unpack a backup into an empty data folder, and return what was done.

    Never over existing data. It is checked in full before any of it is put in place.
    """
    unfinished = home / RESTORING
    if home.exists() and any(home.iterdir()) and not unfinished.exists():
        raise SetupError(f"{home} is not empty. Restore into a new folder, with APPLIANCE_HOME.")
    private_folder(home)
    unfinished.touch(mode=0o600)
    if sweep(home.glob(f"{DRAFT}*")):
        raise SetupError(f"Another restore into {home} is under way.")
    # What an earlier attempt had put in place, perhaps from another backup.
    earlier = os.fsdecode(unfinished.read_bytes()).split("/")
    for member in [each for each in home.iterdir() if each.name in earlier]:
        (shutil.rmtree if member.is_dir() else os.unlink)(member)
    try:
        with draft_folder(home) as folder:
            source = _chosen(path)
            damage = _Unpacker(source, key, staged := folder / "site", keep=True).run()
            _prepare(staged)
            members = sorted(staged.iterdir())
            unfinished.write_bytes(os.fsencode("/".join(member.name for member in members)))
            os.sync()
            for member in members:
                member.rename(home / member.name)
    except (SetupError, OSError):
        if list(home.iterdir()) == [unfinished]:
            unfinished.unlink()
        raise
    os.sync()
    unfinished.unlink()
    said = f"Restored {source} into {home}." if source != path else f"Restored into {home}."
    feeds = LIVE_FEEDS if (home / "config.toml").exists() else ""
    return "\n".join(filter(None, [said, damage, ERASED_SINCE, feeds]))


class _Unpacker:
    """Reads and checks every file of a backup. Without `keep`, it writes only the store."""

    def __init__(self, source: Path, key: Path | None, staged: Path, keep: bool) -> None:
        self.source = source
        self.staged = staged
        self.keep = keep
        self.records = source / RECORDS if source.is_dir() else source
        encrypted = encryption.is_encrypted(self.records)
        self.private = encryption.private_keys(key, source) if encrypted else None

    def run(self) -> str:
        """Describe any damage that still lets the rest be restored. Raises SetupError for other."""
        try:
            manifest, hashes = self._unzip()
            with closing(sqlite3.connect(self.staged / FILE)) as db:
                if not (is_intact(db) and db.execute("PRAGMA user_version").fetchone()[0]):
                    raise SetupError(f"{self.source} holds a damaged store.")
                images = files.named(db) - set(manifest.lost)
        except UNREADABLE:
            raise SetupError(f"{self.source} is damaged or not a backup.") from None
        pictures = {str(files.location(Path(), name)): name for name in images}
        decayed = []
        for inside, name in (pictures | manifest.beside).items():
            if (hashes.get(inside) or self._fetch(inside, name)) == name:
                continue
            if not self.source.is_dir():
                raise SetupError(f"{self.source} is damaged: it does not hold {inside} as it was.")
            path = self.source / BESIDE / name
            with suppress(OSError):
                os.utime(path)  # the next backup copies a file that has changed, and links no more
            if inside not in pictures:
                raise SetupError(f"{path} is damaged: it does not hold {inside} as it was.")
            # Every dated folder shares this file, so refusing would leave no backup at all.
            (self.staged / inside).unlink(missing_ok=True)
            decayed.append(f"{path} is damaged.")
        return _described(list(manifest.problems), decayed)

    def _unzip(self) -> tuple[Manifest, dict[str, str]]:
        plain = self.records
        if self.private:
            with (plain := self.staged.with_name("plain.zip")).open("wb") as file:
                copy_plain(self.records, file, self.private)
        manifest = Manifest()
        hashes = {}
        with zipfile.ZipFile(plain) as archive:
            archive.getinfo(FILE)
            for member in archive.infolist():
                if member.filename == MANIFEST:
                    manifest = Manifest.model_validate_json(archive.read(member))
                elif not member.is_dir():
                    with archive.open(member) as content, self._target(member.filename) as target:
                        shutil.copyfileobj(content, target, CHUNK)  # which checks its CRC
                    hashes[member.filename] = target.digest
        return manifest, hashes

    def _fetch(self, inside: str, name: str) -> str:
        """Copy a file that lies beside the zip file, and return its hash, if it has one."""
        if not self.source.is_dir():
            raise SetupError(
                f"{self.source} lacks {inside}. If it comes from a dated folder, give that folder."
            )
        if not (files.NAME.fullmatch(name) and (path := self.source / BESIDE / name).is_file()):
            raise SetupError(f"{self.source} is damaged: {BESIDE}/{name} is missing.")
        try:
            with self._target(inside) as target:
                copy_plain(path, target.stream, self.private)
        except SetupError:
            if self._decrypts(path):  # so the fault is with the disk that is written to
                raise
            return ""
        return target.digest

    def _decrypts(self, path: Path) -> bool:
        try:
            copy_plain(path, Hashing().stream, self.private)
        except SetupError:
            return False
        return True

    @contextmanager
    def _target(self, inside: str) -> Iterator[Hashing]:
        if inside.startswith("/") or ".." in PurePosixPath(inside).parts:
            raise SetupError(f"{self.source} is not a backup: it has a path of its own.")
        if not self.keep and inside != FILE:
            yield Hashing()
            return
        private_folder((path := self.staged / inside).parent)
        path.touch(mode=0o600)
        with path.open("wb") as file:
            yield Hashing(file)


def _chosen(path: Path) -> Path:
    """The backup that a path means. For a folder of backups it is the latest."""
    if not path.exists():
        raise SetupError(f"There is no backup {path}.")
    if not path.is_dir() or (path / RECORDS).is_file():
        return path
    if not (dated := dated_folders(path)):
        raise SetupError(f"{path} holds no backup, or its file `{RECORDS}` is missing.")
    return dated[-1]


def _prepare(staged: Path) -> None:
    """Bring the store up to this release, and end its sessions."""
    with closing(Store(staged)) as store, store.write() as db:
        db.execute("DELETE FROM sessions")
        audit.record(db, audit.CONSOLE, "restored")


def _described(earlier: list[str], decayed: list[str]) -> str:
    said = []
    if earlier:
        found = integrity.summary(earlier).replace(" a backup", " an earlier backup")
        said.append(f"The data folder was already damaged when this backup was made: {found}")
    if decayed:
        said.append(
            f"A restore lacks {counted(len(decayed), 'image')}: {integrity.summary(decayed)} "
            "If the data folder is still whole, take a new backup."
        )
    return " ".join(said)
