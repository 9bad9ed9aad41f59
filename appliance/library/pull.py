"""`library pull`: get a data set from its publisher or from a folder, and make it a library."""

import errno
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from appliance.commissioning.collect import Progress
from appliance.config.files import private_folder
from appliance.domain import SetupError
from appliance.imaging import find_files
from appliance.library.build import ARCHIVES, Builder, DamagedArchive
from appliance.library.catalogue import DataSet, PublishedFile
from appliance.library.download import Downloader, FileRefused
from appliance.library.features import read_features, recipes_for
from appliance.library.installed import LibraryRecord, PublicLibrary
from appliance.library.publishers import Listing, list_files
from appliance.runtime.hardware import on_all_cores
from appliance.runtime.services import Services
from appliance.tables.files import Files

MB = 10**6
CONNECTIONS = 4  # to a publisher of single pictures


@dataclass(frozen=True)
class Request:
    """What is to be pulled, and how."""

    source: DataSet
    mirror: str | None = None
    folder: Path | None = None  # the hospital's own copy, or the table in it
    limit: int | None = None
    only_open: bool = False
    scheduler: str | None = None


@dataclass(frozen=True)
class Pulled:
    record: LibraryRecord
    missing: int  # images that were wanted, and are not in the library
    unreadable: list[str]  # those among them that are known to be faulty, each with its cause


def pull(
    services: Services, request: Request, agree: Callable[[int], None], progress: Progress
) -> Pulled:
    """Install a library, or bring it up to the request.

    `agree` is given the size of the download in bytes before any image is fetched. It raises if
    the licence is not accepted.
    """
    library = PublicLibrary(services.settings.home, request.source)
    if request.only_open and not request.source.has_open_images:
        raise SetupError(f"{request.source.title} has no images under CC0 or CC BY.")
    recipes_for(services, library)  # a missing model should not show only after the download
    try:
        with library.lock:
            fill = _from_folder if request.folder else _from_publisher
            builder = fill(library, request, agree, progress)
            if not builder.kept:
                raise SetupError("None of the images that the table lists could be read.")
            read_features(services, library, builder.kept, request.scheduler, progress)
            record = builder.finish()
            shutil.rmtree(library.folder / "downloads", ignore_errors=True)
    except (OSError, sqlite3.OperationalError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        if not full and getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL:
            raise
        raise SetupError(
            f"The disk of {library.home} is full. Make room, and run it again: it goes on where "
            "it stopped."
        ) from None
    return Pulled(record, builder.wanted - record.images, builder.unreadable)


def _from_folder(
    library: PublicLibrary,
    request: Request,
    agree: Callable[[int], None],
    progress: Progress,
) -> Builder:
    assert request.folder
    table = _table_in(request.folder, request.source)
    folder = request.folder if request.folder.is_dir() else table.parent
    agree(0)
    builder = Builder(library, table, request.limit, request.only_open)
    files = Files(folder)
    # By lesion, since a table may be sorted by diagnosis, and a limit would then take only one.
    entries = sorted(builder.rows.values(), key=lambda each: (each.row.get("lesion_id"), each.file))
    found = ((entry.file, files.find(entry.row, entry.file)) for entry in entries)
    builder.add(((file, path.read_bytes) for file, path in found if path), progress)
    for path in find_files([folder]):
        if path.name.endswith(ARCHIVES) and not builder.complete:
            builder.add_archive(path, progress)
    return builder


def _table_in(given: Path, source: DataSet) -> Path:
    """Publishers' tables are often saved with another extension, or with none."""
    if given.is_file():
        return given
    stem = Path(source.table).stem.casefold()
    tables = [path for path in find_files([given]) if path.stem.casefold() == stem]
    if not tables:
        raise SetupError(
            f"{given} holds no {source.table}. Give the labels table itself as --from."
        )
    return tables[0]


def _from_publisher(
    library: PublicLibrary,
    request: Request,
    agree: Callable[[int], None],
    progress: Progress,
) -> Builder:
    with closing(Downloader(request.mirror)) as web:
        listing = list_files(request.source, web, request.limit, request.only_open, progress)
        agree(listing.size)
        downloads = private_folder(library.folder / "downloads")
        for name, text in listing.written.items():
            (downloads / name).write_text(text, encoding="utf-8", newline="")
        for file in listing.tables:
            (downloads / file.name).unlink(missing_ok=True)  # it may have been an error page
            web.fetch(file, downloads)
        table = downloads / request.source.table
        builder = Builder(library, table, request.limit, request.only_open)
        in_archives = listing.images[0].name.endswith(ARCHIVES)
        download = _download_archives if in_archives else _download_pictures
        download(web, listing, downloads, builder, progress)
    return builder


def _download_pictures(
    web: Downloader, listing: Listing, downloads: Path, builder: Builder, progress: Progress
) -> None:
    def fetch(file: PublishedFile) -> None:
        with suppress(FileRefused):  # an image that was withdrawn is only missing
            path = web.fetch(file, downloads)
            builder.keep(file.name, path.read_bytes())
            path.unlink()

    wanted = [file for file in listing.images if builder.wants(file.name)]
    for number, _ in enumerate(on_all_cores(fetch, wanted, CONNECTIONS), 1):
        progress("Downloading images", number, len(wanted))


def _download_archives(
    web: Downloader, listing: Listing, downloads: Path, builder: Builder, progress: Progress
) -> None:
    """Each is deleted once it is read, so the disk never holds more than one."""
    before = 0

    def arrived(count: int) -> None:
        progress("Downloading (MB)", (before + count) // MB, listing.size // MB)

    for file in listing.images:
        done = downloads / f"{Path(file.name).name}.read"
        if not (builder.complete or done.exists()):
            path = web.fetch(file, downloads, arrived)
            try:
                builder.add_archive(path, progress)
            except DamagedArchive as error:
                path.unlink()
                raise SetupError(f"{error} Run the pull again.") from None
            if not builder.complete:  # otherwise a limit may have left some of it unread
                done.touch()
            path.unlink()
        before += file.size or 0
