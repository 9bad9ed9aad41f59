"""Writes the hospital's data to a backup, encrypted if the hospital has a key."""

import hashlib
import io
import os
import shutil
import sqlite3
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from pyrage.x25519 import Recipient

from appliance.clinic import audit, last_good_tasks
from appliance.clinic.database import Store, StoreError, files
from appliance.clinic.database.connection import FILE, UNWIPED, ReadOnlyStore, is_intact
from appliance.clinic.operations import encryption, integrity
from appliance.clinic.operations.backup_format import (
    BESIDE,
    CHUNK,
    INDEX,
    MANIFEST,
    RECORDS,
    Index,
    Manifest,
    dated_folders,
    is_sqlite,
    write_checked,
)
from appliance.config.files import (
    DRAFT,
    draft_folder,
    file_stamp,
    private_folder,
    read_stored,
    replacing,
    scratch_folder,
    sweep,
    sync_folder,
    write_text,
)
from appliance.config.settings import Settings
from appliance.domain import SetupError

KEPT = (
    "config.toml", "catalogue.csv", "tasks", "prompts", "guidelines", "commissioned", "atlas", "tls",
    last_good_tasks.FOLDER, encryption.FILE, UNWIPED,
)  # fmt: skip
SPARE = 10**9  # bytes that a copy of the store must leave free on the data disk


def back_up(store: Store, path: Path, named: Iterable[Path] = ()) -> str:
    """Write a backup, check it, and return what was done.

    If `path` is a folder, the backup is a dated folder in it, which shares its unchanged files
    with the one before. Otherwise it is that one file. `named` are the files of the settings.
    """
    if path.exists() and not path.is_dir():
        raise SetupError(f"{path} exists.")
    home = store.home
    named = {Path(os.path.abspath(each)) for each in named}  # noqa: PTH100 (a link stays in place)
    outside = sorted(str(each) for each in named if not each.is_relative_to(home))
    places = [home / name for name in KEPT] + [each for each in named if each.is_relative_to(home)]
    try:
        keys = encryption.recipients(home)
        write = _write_folder if path.is_dir() else _write_file
        with files.held(home):
            saved, manifest = write(store, places, path, keys)
    except (SetupError, OSError) as error:
        _audit(store, "backup failed")
        cause = f"{path} cannot be written: {error}." if isinstance(error, OSError) else error
        raise SetupError(f"No backup was made. {cause}") from None
    if manifest.problems:
        _audit(store, "backup failed", damaged=len(manifest.problems))
        raise SetupError(
            f"The backup {saved} is not whole, because the data folder is damaged. Keep the earlier "
            f"backups, mend this and back up again. {integrity.summary(list(manifest.problems))}"
        )
    said = (
        f"Saved {saved}, encrypted to {', '.join(map(str, keys))}."
        if keys
        else f"Saved {saved}. It is not encrypted: `appliance keys backup` makes a key."
    )
    if outside:
        said += f" Outside the data folder, and so not in it: {', '.join(outside)}."
    if not _audit(store, "backed up", encrypted=bool(keys)):
        said += " The data disk cannot be written, so the audit log does not show this backup."
    return said


@dataclass(frozen=True)
class LastBackup:
    at: str
    failed_since: bool


def last_backup(store: Store) -> LastBackup | None:
    """Read from the audit log when the last whole backup was saved."""
    if not (saved := audit.last_of(store, "backed up")):
        return None
    return LastBackup(saved["at"], bool(audit.last_of(store, "backup failed", since=saved["seq"])))


def check_folder(folder: Path) -> None:
    """Refuse a backup whose folder does not exist.

    It is not made, or a disk that is not mounted would leave the only copy on this machine.
    """
    if not folder.is_dir():
        raise SetupError(f"There is no folder {folder}. Mount it, or make it.")


def named_files(settings: Settings) -> Iterator[Path]:
    """Certificates, keys, prompts and plugins, without which a restored hospital would not start."""

    def files_in(value: object) -> Iterator[Path]:
        if isinstance(value, Path) and value.is_file():
            yield value
        elif isinstance(value, dict | tuple | list):
            for each in value.values() if isinstance(value, dict) else value:
                yield from files_in(each)

    yield from files_in(settings.model_dump(exclude={"signing_key", "monitoring"}))
    yield from settings.prompts
    plugins = (Path(name).expanduser() for name in settings.plugins if name.endswith(".py"))
    yield from (settings.home / plugin for plugin in plugins)


class _DatedFolder:
    """The large files of a backup in a folder. Those that the last one has are linked, not copied."""

    def __init__(self, folder: Path, last: Path | None, keys: list[Recipient]) -> None:
        self.folder = folder
        self.last = last
        self.keys = keys
        self.key_names = tuple(sorted(map(str, keys)))
        self.stamps: dict[str, tuple[int, int]] = {}
        self.sources: dict[str, tuple[list[int], str]] = {}
        self.earlier = Index(keys=self.key_names, files={})
        private_folder(folder / BESIDE)
        if last:
            with suppress(OSError, SetupError):  # then all is copied
                index = read_stored(Index, last / INDEX)
                if index.keys == self.key_names:  # or a new key could not restore it
                    self.earlier = index

    def link(self, name: str) -> bool:
        """Take a file over from the last backup. False if it is not there as it was checked."""
        if name in self.stamps:
            return True
        if not (self.last and name in self.earlier.files):
            return False
        try:
            if _stamp(source := f"{self.last}/{BESIDE}/{name}") != self.earlier.files[name]:
                return False
            os.link(source, f"{self.folder}/{BESIDE}/{name}")
        except OSError:  # it is gone, or the disk has no hard links
            return False
        self.stamps[name] = self.earlier.files[name]
        return True

    def copy(self, name: str, source: IO[bytes]) -> None:
        path = self.folder / BESIDE / name
        write_checked(path, partial(shutil.copyfileobj, source, length=CHUNK), self.keys)
        self.stamps[name] = _stamp(path)

    def add_commissioning(self, path: Path, inside: str) -> bool:
        """Link or copy a commissioning. False if it is as the last backup found it, and was not read."""
        stamp = file_stamp(path)
        earlier_stamp, name = self.earlier.sources.get(inside, (None, ""))
        if changed := not (stamp == earlier_stamp and self.link(name)):
            with path.open("rb") as file:
                name = hashlib.file_digest(file, "sha256").hexdigest()
                if not self.link(name):
                    file.seek(0)
                    self.copy(name, file)
        self.sources[inside] = stamp, name
        return changed

    def finish(self, whole: bool) -> None:
        """Write the index. Unless the data folder was `whole`, the next backup checks it all again."""
        sync_folder(self.folder / BESIDE)
        index = Index(keys=self.key_names, files=self.stamps, sources=self.sources if whole else {})
        write_text(self.folder / INDEX, index.model_dump_json())


def _write_file(
    store: Store, places: list[Path], path: Path, keys: list[Recipient]
) -> tuple[Path, Manifest]:
    sweep(path.parent.glob(f"{DRAFT}*"))  # a backup that was killed
    with replacing(path) as draft:
        manifest = write_checked(draft, partial(_pack, store, places, None), keys)
    return path, manifest


def _write_folder(
    store: Store, places: list[Path], parent: Path, keys: list[Recipient]
) -> tuple[Path, Manifest]:
    if any(parent.resolve().is_relative_to(place.resolve()) for place in places):
        raise SetupError(f"{parent} is itself backed up. Choose another folder.")
    sweep(parent.glob(f"{DRAFT}*"))
    with draft_folder(parent) as draft:
        last = next(reversed(dated_folders(parent)), None)
        beside = _DatedFolder(folder := draft / "backup", last, keys)
        manifest = write_checked(folder / RECORDS, partial(_pack, store, places, beside), keys)
        beside.finish(whole=not manifest.problems)
        while (path := parent / time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime())).exists():
            time.sleep(0.1)
        folder.rename(path)
    sync_folder(parent)
    return path, manifest


def _pack(
    store: Store, places: list[Path], beside: _DatedFolder | None, target: IO[bytes]
) -> Manifest:
    """Write the zip file. With `beside`, images and commissionings go there instead."""
    home = store.home
    unchanged = set[Path]()
    lost = list[str]()
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        with archive.open(FILE, "w", force_zip64=True) as member:
            images = _copy_store(store, member)
        for name in sorted(images):
            try:
                _pack_image(home, name, archive, beside)
            except files.DamagedFile:
                lost.append(name)
        within = (
            Path(top, name) for each in places for top, _, names in os.walk(each) for name in names
        )
        for path in sorted({*places, *within}):
            inside = str(path.relative_to(home))
            if not path.is_file() or DRAFT in inside or is_sqlite(path):
                continue
            with suppress(FileNotFoundError):  # the hospital goes on working meanwhile
                if not (beside and path.suffix == ".zip"):
                    archive.write(path, inside)
                elif not beside.add_commissioning(path, inside):
                    unchanged.add(path)
        elsewhere = {inside: name for inside, (_, name) in beside.sources.items()} if beside else {}
        problems = (*integrity.site_files(store, unchanged), *integrity.images(store, lost))
        manifest = Manifest(beside=elsewhere, lost=tuple(lost), problems=problems)
        archive.writestr(MANIFEST, manifest.model_dump_json())
    return manifest


def _pack_image(
    home: Path, name: str, archive: zipfile.ZipFile, beside: _DatedFolder | None
) -> None:
    if not beside:
        inside = files.location(home, name).relative_to(home)
        archive.writestr(str(inside), files.read(home, name))
    elif not beside.link(name):
        beside.copy(name, io.BytesIO(files.read(home, name)))


def _copy_store(store: Store, target: IO[bytes]) -> set[str]:
    """Write one checked state of the store, while others go on. Returns the images that it names."""
    with _room_for(store) as (copy, save):
        with store.read() as db:
            db.backup(copy)
        if not is_intact(copy):
            raise SetupError(f"{store.path} is damaged. Keep the earlier backups, and restore one.")
        images = files.named(copy)
        save(target)
    return images


@contextmanager
def _room_for(store: Store) -> Iterator[tuple[sqlite3.Connection, Callable[[IO[bytes]], object]]]:
    """Yield an empty database and what saves it: on the data disk, or in memory if that is full."""
    with ExitStack() as stack:
        folder = None
        if shutil.disk_usage(store.home).free > store.path.stat().st_size + SPARE:
            with suppress(OSError):
                folder = stack.enter_context(scratch_folder(store.home))
        copy = stack.enter_context(
            closing(sqlite3.connect(folder / FILE if folder else ":memory:"))
        )
        copy.execute("PRAGMA synchronous = OFF")

        def save(target: IO[bytes]) -> None:
            if not folder:
                target.write(copy.serialize())
                return
            copy.close()
            with (folder / FILE).open("rb") as file:
                shutil.copyfileobj(file, target, CHUNK)

        yield copy, save


def _audit(store: Store, action: str, **detail: object) -> bool:
    """False if the store cannot be written, which must not stop a backup."""
    if isinstance(store, ReadOnlyStore):
        return False
    try:
        with store.write() as db:
            audit.record(db, audit.CONSOLE, action, None, **detail)
    except StoreError:
        return False
    return True


def _stamp(path: Path | str) -> tuple[int, int]:
    status = os.stat(path)  # noqa: PTH116 (a Path for each of 100,000 files is slow)
    return status.st_size, status.st_mtime_ns
