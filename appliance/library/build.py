"""Makes a public library from a data set's published table and images. Each step can resume."""

import getpass
import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from PIL import Image

from appliance.commissioning.collect import Progress
from appliance.config.files import write_text
from appliance.domain import SetupError, UnreadableFile
from appliance.domain.base import now
from appliance.domain.case import PREVIEW
from appliance.imaging import read_picture
from appliance.library.catalogue import DataSet, is_open
from appliance.library.installed import PICTURE, RECORD, TABLE, LibraryRecord, PublicLibrary
from appliance.tables.columns import UNITS, matching_columns
from appliance.tables.files import EXTENSION
from appliance.tables.meaning import LEAVE_OUT
from appliance.tables.published import OTHERWISE, LabelRow, find_format
from appliance.tables.read import open_table
from appliance.tables.write import csv_line

ARCHIVES = (".zip", ".gz", ".tgz")
SMALL = 150_000  # bytes: a file that is no larger is kept as it is
LARGEST = 200 * 10**6  # bytes of one image in an archive
Images = Iterable[tuple[str, Callable[[], bytes]]]  # each file's name, and a way to read it


class DamagedArchive(SetupError):
    """An archive fails its own checksums, or is none."""


class Builder:
    """Fills a library's folder with the pictures that a published table lists."""

    def __init__(
        self, library: PublicLibrary, table: Path, limit: int | None, only_open: bool
    ) -> None:
        self.library = library
        self.rows = _wanted_rows(library.source, table, only_open)
        self.wanted = min(limit or len(self.rows), len(self.rows))
        self.unreadable: list[str] = []
        stored = set(library.contents.subjects(PICTURE))
        self.kept = set([name for name in self.rows if name in stored][: self.wanted])

    @property
    def complete(self) -> bool:
        return len(self.kept) >= self.wanted

    def wants(self, file: str) -> bool:
        name = image_name(file)
        return name in self.rows and name not in self.kept and not self.complete

    def keep(self, file: str, data: bytes) -> None:
        """Store a reduced copy of an image, or note why it cannot be read."""
        name = image_name(file)
        try:
            self.library.contents.put(name, PICTURE, _reduced(data))
            self.kept.add(name)
        except UnreadableFile as error:
            self.unreadable.append(f"{name}: {error}")

    def add(self, images: Images, progress: Progress) -> None:
        """Keep each of these files that is wanted."""
        for file, read in images:
            if self.complete:
                break
            if self.wants(file):
                progress("Copying images", len(self.kept), self.wanted)
                self.keep(file, read())

    def add_archive(self, path: Path, progress: Progress) -> None:
        """Raises DamagedArchive. No name in the archive is ever used as a path."""
        try:
            self.add(_zipped(path) if path.suffix == ".zip" else _tarred(path), progress)
        except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError):
            raise DamagedArchive(f"{path.name} is damaged or cut short.") from None

    def finish(self) -> LibraryRecord:
        """Write the table and the record, and drop what an earlier, larger pull left."""
        library = self.library
        rows = [_cells(library.source, name, self.rows[name]) for name in sorted(self.kept)]
        header = list(rows[0])
        lines = [header, *([row.get(column, "") for column in header] for row in rows)]
        write_text(library.folder / TABLE, "".join(map(csv_line, lines)))
        record = LibraryRecord(
            images=len(rows),
            licences=Counter(row["copyright_license"] for row in rows),
            accepted_by=getpass.getuser(),
            accepted_at=now(),
        )
        write_text(library.folder / RECORD, record.model_dump_json(indent=1))
        library.contents.forget(sorted(set(library.contents.subjects(PICTURE)) - self.kept))
        return record


def image_name(file: str) -> str:
    """What the library calls an image: its file's name, without folders or extension."""
    name = PurePosixPath(file.replace("\\", "/")).name
    return name[: len(EXTENSION.sub("", name.lower()))]


def _wanted_rows(source: DataSet, path: Path, only_open: bool) -> dict[str, LabelRow]:
    """The published rows by image name, each with the cells that are not its file or label."""
    rows = dict[str, LabelRow]()
    with open_table(path, lambda header: bool(find_format(header)), "images and labels") as table:
        form = find_format(table.header)
        assert form
        naming, labelling = form.used(table.header)
        for entry in form.read(table):
            licence = entry.row.get("copyright_license") or source.licence
            if (only_open and not is_open(licence)) or not entry.file:
                continue
            if not re.search(source.only, entry.label, re.IGNORECASE):
                continue
            for column in labelling if form.file else naming + labelling:
                entry.row.cells.pop(column, None)
            if rows.setdefault(image_name(entry.file), entry).file != entry.file:
                raise entry.row.problem(f"'{entry.file}' has the same name as another image.")
    if not rows:
        raise SetupError(f"{path} lists no image{' under CC0 or CC BY' if only_open else ''}.")
    return rows


def _cells(source: DataSet, name: str, entry: LabelRow) -> dict[str, str]:
    """A row of the library's own table. A label that is not understood never stops a task."""
    cells = {column: text for column, text in entry.row.cells.items() if column}
    for column in matching_columns(cells, (*UNITS["group"], *UNITS["patient"])):
        if cells[column].isdecimal():  # a hospital has patients of these numbers too
            cells[column] = f"{source.name}-{int(cells[column])}"
    credit = cells.get("attribution", "")
    return cells | {
        "file": name,
        "label": entry.label,
        OTHERWISE: entry.otherwise or LEAVE_OUT,
        "image_type": cells.get("image_type") or source.image_type,
        "attribution": source.credit if credit in source.credit else credit,
        "copyright_license": cells.get("copyright_license") or source.licence,
    }


def _reduced(data: bytes) -> bytes:
    """A copy with all the detail that an encoder and its closer view read."""
    image = read_picture(data).image
    if len(data) <= SMALL:
        return data
    if (scale := PREVIEW / min(image.size)) < 1:
        size = round(image.width * scale), round(image.height * scale)
        image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue()


def _zipped(path: Path) -> Iterator[tuple[str, Callable[[], bytes]]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir() and member.file_size <= LARGEST:
                yield member.filename, partial(archive.read, member)


def _tarred(path: Path) -> Iterator[tuple[str, Callable[[], bytes]]]:
    with gzip.open(path) as whole:
        while whole.read(2**20):  # its one checksum comes last, and must be seen first
            pass
    with tarfile.open(path, "r|gz") as archive:
        for member in archive:
            if member.isreg() and member.size <= LARGEST and (file := archive.extractfile(member)):
                yield member.name, file.read
