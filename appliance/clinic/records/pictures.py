"""A case's image: the file as it came, until a worker replaces it with the picture that is judged."""

import io
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from appliance.clinic.database import files
from appliance.clinic.database.connection import Db, Store
from appliance.domain import Picture, Refused
from appliance.imaging.jpeg import START, without_metadata
from appliance.imaging.raster import LEAST_SIDE, read_raster
from appliance.imaging.thumbnail import small_jpeg

TOO_LARGE = b"(too large)"  # stands in for the content of a watched file that was not read
NOTES = "second-reader"  # the key of a stored PNG's text, and the start of a JPEG's comment
THUMBNAIL = 192  # pixels
QUALITY = 90  # of the JPEG that a large photograph is kept as, with its colour at full resolution
HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")


@dataclass(frozen=True)
class StoredImage:
    decoded: bool
    header: dict[str, Any] | None  # what a DICOM reply needs, in DICOM's JSON form
    data: bytes
    thumbnail: bytes = b""


def add(db: Db, number: int, data: bytes) -> None:
    """Keep a new case's file as it came."""
    db.execute("INSERT INTO images (case_id, file) VALUES (?, ?)", (number, files.put(db, data)))


def undecoded(db: Db) -> Iterator[tuple[int, bytes]]:
    """Yield the number and the file of each case whose file is still as it came, and readable."""
    home = files.home_of(db)
    for number, name in db.execute("SELECT case_id, file FROM images WHERE NOT decoded"):
        with suppress(OSError):  # decoded meanwhile; a damaged one may still name its patient
            yield number, files.location(home, name).read_bytes()


def header(db: Db, number: int) -> dict[str, Any]:
    """Load a case's DICOM tags, in DICOM's JSON form. It is empty for any other kind of file."""
    row = db.execute("SELECT header FROM headers WHERE case_id = ?", (number,)).fetchone()
    return dict(json.loads(row["header"])) if row else {}


def remove_tags(db: Db, number: int, tags: Iterable[str]) -> None:
    """Remove these DICOM tags, such as "00100020", from a case's stored header."""
    query = "UPDATE headers SET header = json_remove(header, ?) WHERE case_id = ?"
    db.executemany(query, [(f'$."{tag}"', number) for tag in tags])


def image(store: Store, number: int) -> StoredImage:
    """Load a case's image. Once it is decoded, its `data` is a PNG."""
    row, data = _load(store, number)
    if row["decoded"] and data.startswith(START):
        data = _png(_from_jpeg(data), effort=1)
    return StoredImage(bool(row["decoded"]), json.loads(row["header"] or "null"), data)


def picture(store: Store, number: int) -> Picture:
    """Load the judged picture of a case that a worker has decoded."""
    row, data = _load(store, number)
    if data.startswith(START):
        return _from_jpeg(data)
    header = json.loads(row["header"] or "{}")
    tags = {"modality": "00080060", "body_part": "00180015"}
    told = {name: header.get(tag, {}).get("Value", [""])[0] for name, tag in tags.items()}
    pixels = Image.open(io.BytesIO(data)).convert("RGB")
    notes = json.loads(pixels.info.pop(NOTES, "{}"))
    return Picture(
        pixels,
        modality=told["modality"].strip().upper() or None,
        body_part=told["body_part"].strip().upper() or None,
        side_view=notes.get("side_view", False),
        fixes=tuple(notes.get("fixes", ())),
    )


def thumbnail(store: Store, number: int) -> bytes:
    """Load a decoded case's thumbnail, making it first if it has none or a damaged one."""
    if name := _row(store, number)["thumbnail"]:
        with suppress(files.DamagedFile):
            return files.read(store.home, name)
    made = small_jpeg(picture(store, number).preview, THUMBNAIL)
    with store.write() as db:
        _row_in(db, number)  # an erased case gets none
        query = "UPDATE images SET thumbnail = ? WHERE case_id = ?"
        db.execute(query, (files.put(db, made), number))
    return made


def as_stored(picture: Picture, file: bytes) -> StoredImage:
    """Encode a picture for the store. `file` is what it was decoded from.

    Only a large JPEG or HEIC photograph, which was lossy already, may be compressed again.
    """
    from_camera = not picture.header and (file.startswith(START) or file[4:12] in HEIC_BRANDS)
    data = _photograph(picture, file) if from_camera else _png(picture)
    header = picture.header.tags if picture.header else None
    return StoredImage(True, header, data, small_jpeg(picture.preview, THUMBNAIL))


def keep_decoded(db: Db, number: int, picture: StoredImage, digest: str) -> None:
    """Replace a case's file by its decoded picture and thumbnail. The next sweep deletes the file."""
    _row_in(db, number)  # nothing is written for a case that was erased meanwhile
    db.execute(
        "UPDATE images SET decoded = 1, file = ?, thumbnail = ? WHERE case_id = ?",
        (files.put(db, picture.data), files.put(db, picture.thumbnail), number),
    )
    if picture.header:
        db.execute("REPLACE INTO headers VALUES (?, ?)", (number, json.dumps(picture.header)))
    db.execute("UPDATE cases SET digest = ? WHERE id = ?", (digest, number))


def _row(store: Store, number: int) -> sqlite3.Row:
    with store.read() as db:
        return _row_in(db, number)


def _row_in(db: Db, number: int) -> sqlite3.Row:
    query = """SELECT images.*, header, visit FROM images JOIN cases ON cases.id = images.case_id
        LEFT JOIN headers USING (case_id) WHERE cases.id = ?"""
    row: sqlite3.Row | None = db.execute(query, (number,)).fetchone()
    if row is None:
        raise Refused("There is no such image.")
    return row


def _load(store: Store, number: int) -> tuple[sqlite3.Row, bytes]:
    row = _row(store, number)
    with suppress(files.DamagedFile):
        return row, files.read(store.home, row["file"])
    row = _row(store, number)  # it may have been decoded or erased between the row and the file
    try:
        return row, files.read(store.home, row["file"])
    except files.DamagedFile as error:
        raise files.DamagedFile(f"An image of visit {row['visit']}: {error}") from None


def _photograph(picture: Picture, file: bytes) -> bytes:
    """The smaller of the camera's own JPEG and a new encoding, which for a small picture is exact."""
    encoded = _jpeg(picture) if max(picture.image.size) >= LEAST_SIDE else _png(picture)
    own_is_smaller = file.startswith(START) and len(file) <= len(encoded)
    return (own_is_smaller and _bare_jpeg(picture, file)) or encoded


def _bare_jpeg(picture: Picture, file: bytes) -> bytes | None:
    with suppress(Exception):  # broken metadata raises all kinds, and another form will do
        bare = without_metadata(file)
        return bare if read_raster(io.BytesIO(bare)).digest == picture.digest else None
    return None


def _jpeg(picture: Picture) -> bytes:
    """Its comment has the original's digest, by which libraries and erasure know the image."""
    notes = NOTES + json.dumps({"digest": picture.digest, "fixes": picture.fixes})
    file = io.BytesIO()
    picture.image.save(
        file, "JPEG", quality=QUALITY, subsampling="4:4:4", optimize=True, comment=notes
    )
    return file.getvalue()


def _from_jpeg(data: bytes) -> Picture:
    opened = Image.open(io.BytesIO(data))
    comment = opened.info.pop("comment", b"").decode(errors="replace")
    if not comment.startswith(NOTES):  # the camera's own file, without its metadata
        return read_raster(io.BytesIO(data))
    notes = json.loads(comment.removeprefix(NOTES))
    kept = Picture(opened.convert("RGB"), fixes=tuple(notes["fixes"]))
    vars(kept)["digest"] = notes["digest"]  # where the cached property keeps it
    return kept


def _png(picture: Picture, effort: int = 3) -> bytes:
    """The PNG itself carries what is known of the picture but is no DICOM tag."""
    notes = PngInfo()
    file = io.BytesIO()
    notes.add_text(NOTES, json.dumps({"side_view": picture.side_view, "fixes": picture.fixes}))
    picture.image.save(file, "PNG", compress_level=effort, pnginfo=notes)
    return file.getvalue()
