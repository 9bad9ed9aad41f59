"""A commissioning on disk: one zip of JSON, plain arrays and thumbnails. Nothing is pickled."""

import json
import os
import threading
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import zip_longest
from pathlib import Path

import numpy as np
from filelock import FileLock
from pydantic import TypeAdapter

from appliance import legacy
from appliance.commissioning.damage import opened, refusing_damage
from appliance.commissioning.held_out import HeldOutVisits, JudgedVisit
from appliance.commissioning.record import CalibrationRecord, Commissioning
from appliance.config.arrays import load_arrays
from appliance.config.files import file_stamp, private_folder, read_stored, replacing
from appliance.config.tasks import picture_readers
from appliance.decision.rule import triage_of
from appliance.domain import OTHER, Array, SetupError
from appliance.vision.classifier.atlas import Atlas
from appliance.vision.classifier.head import Head, directions
from appliance.vision.classifier.image_type import ImageTypeProbe
from appliance.vision.classifier.library import Library, LibraryCase
from appliance.vision.classifier.model import Classifier
from appliance.vision.classifier.novelty import Novelty
from appliance.vision.classifier.photographs import PhotographDetector
from appliance.vision.findings import Detectors

ENTRIES = TypeAdapter(list[LibraryCase])
HELD_OUT = TypeAdapter(tuple[HeldOutVisits, ...])
VISITS = TypeAdapter(tuple[JudgedVisit, ...])
READERS = "readers/"
VIEWS = ("vectors", "retaken")
FOR_FITTING = (*VIEWS, "looks", "retaken_looks", "simulated")
_listing = threading.Lock()


def location(home: Path, task: str) -> Path:
    """The path of the commissioning in force."""
    return home / "commissioned" / f"{task}.zip"


def stops_location(home: Path, task: str) -> Path:
    """The path of the file that says, by commissioning id, why its suggestions were stopped."""
    return location(home, task).with_suffix(".stopped")


def library_lock(home: Path, task: str) -> FileLock:
    """The lock that is held while a task's commissionings change."""
    return FileLock(private_folder(home / "locks") / f"library-{task}")


def save(path: Path, commissioning: Commissioning) -> None:
    """Write a commissioning to a zip file, atomically."""
    record = commissioning.calibration
    arrays = {"machine/references": commissioning.references}
    arrays |= _named("image types", commissioning.image_types)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as file:
        file.writestr("record.json", record.replace(format=3).model_dump_json(exclude={"stopped"}))
        file.writestr("held_out.json", HELD_OUT.dump_json(commissioning.held_out))
        file.writestr("visits.json", VISITS.dump_json(commissioning.visits))
        for reader, classifier in commissioning.classifiers.items():
            folder = _folder(record, reader)
            library = classifier.library
            file.writestr(f"{folder}entries.json", ENTRIES.dump_json(list(library.entries)))
            for digest in (entry.digest for entry in library.entries):
                file.writestr(f"thumbnails/{digest}.jpg", library.thumbnails[digest])
            sources = record.for_readers([reader]).rules
            arrays |= {folder + name: array for name, array in _arrays(classifier, sources).items()}
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _folder(record: CalibrationRecord, reader: str) -> str:
    """Where a reader's members lie in the zip file. The main reader's are at the top."""
    return f"{READERS}{reader}/" if reader in record.other_classes else ""


def _arrays(classifier: Classifier, sources: Iterable[str]) -> dict[str, Array]:
    library = classifier.library
    arrays = {**library.arrays, **_named("head", classifier.head)}
    for number, source in enumerate(sources):
        arrays |= _named(f"novelty {number}", classifier.novelties[source])
    for name in ("atlas", "photographs", "detectors"):
        arrays |= _named(name, getattr(classifier, name))
    digests = (entry.digest for entry in library.entries if entry.digest in library.simulated)
    return arrays | {f"simulated/{digest}": library.simulated[digest] for digest in digests}


def _named(folder: str, part: object) -> dict[str, Array]:
    """The arrays of a dataclass, if there is one, under their names in the zip file."""
    fields = vars(part).items() if part else ()
    return {f"{folder}/{name}": value for name, value in fields if isinstance(value, np.ndarray)}


def load_calibration(home: Path, task: str) -> CalibrationRecord | None:
    """Read only the calibration of the commissioning in force. None if the task has none."""
    path = location(home, task)
    return with_stop(home, read_record(path)) if path.exists() else None


def load(home: Path, task: str, whole: bool = False) -> Commissioning | None:
    """Read the commissioning in force. None if the task has none. See `read` for `whole`."""
    if not location(home, task).exists():
        return None
    made = read(location(home, task), whole)
    return replace(made, calibration=with_stop(home, made.calibration))


def read_record(path: Path) -> CalibrationRecord:
    return _read_record(path, *file_stamp(path))


@lru_cache(maxsize=32)
def _read_record(path: Path, *_stamp: int) -> CalibrationRecord:
    """An open page asks several times a second, and a large file is slow to open."""
    with opened(path) as file:
        return _record(file)


def read_entries(path: Path) -> list[LibraryCase]:
    """Read the confirmed pictures of all readers."""
    with opened(path) as file:
        names = [name for name in file.namelist() if name.endswith("entries.json")]
        return [entry for name in names for entry in ENTRIES.validate_json(file.read(name))]


def read_held_out(path: Path) -> tuple[HeldOutVisits, ...]:
    """Read `Commissioning.held_out` alone. The earlier releases stored none."""
    with opened(path) as file:
        stored = "held_out.json" in file.namelist()
        return HELD_OUT.validate_json(file.read("held_out.json")) if stored else ()


def read_visits(path: Path) -> tuple[JudgedVisit, ...]:
    """Read `Commissioning.visits` alone."""
    with opened(path) as file:
        if "visits.json" in file.namelist():
            return VISITS.validate_json(file.read("visits.json"))
    return _released_visits(read_record(path), read_entries(path))


def _released_visits(
    record: CalibrationRecord, entries: Sequence[LibraryCase]
) -> tuple[JudgedVisit, ...]:
    """The held-out results of a record of format 1 or 2. Their triage was not kept."""
    task = record.task
    return tuple(
        JudgedVisit(
            entry,
            entry.label if entry.label in record.classes else OTHER,
            picture_readers(task)[:1],
            scores,
            suggested,
            triage_of(task, suggested) if suggested else None,
        )
        for entry, scores, suggested in zip_longest(entries, record.held_out, record.suggested)
        if entry.role == "own" and entry.source in record.rules
    )


def read(path: Path, whole: bool = False) -> Commissioning:
    """Read a commissioning from a zip file.

    Only with `whole` can it be fitted or saved again. Judging needs far less.
    """
    with opened(path) as file:
        record = _record(file)
        main = _classifier(file, record, picture_readers(record.task)[0], whole)
        others = {name: _classifier(file, record, name, whole) for name in record.other_classes}
        probe = _load(file, "image types/")
        references = _load(file, "machine/").get("references", np.empty(0))
    made = Commissioning(
        main, record, references, others, ImageTypeProbe(**probe) if probe else None
    )
    return replace(made, held_out=read_held_out(path), visits=read_visits(path)) if whole else made


def read_classifier(path: Path, whole: bool = False) -> Classifier:
    """Read the main reader alone, which has the atlas. See `read` for `whole`."""
    record = read_record(path)
    with opened(path) as file:
        return _classifier(file, record, picture_readers(record.task)[0], whole)


def _load(file: zipfile.ZipFile, folder: str, but: tuple[str, ...] = ()) -> dict[str, Array]:
    """Load the arrays in a folder of the zip file, but for those whose names start in these ways."""
    names = (name[len(folder) :] for name in file.namelist() if name.startswith(folder))
    wanted = (name[:-4] for name in names if name.endswith(".npy") and not name.startswith(but))
    return {name: load_arrays(file.open(f"{folder}{name}.npy")) for name in wanted}


def _classifier(
    file: zipfile.ZipFile, record: CalibrationRecord, reader: str, whole: bool
) -> Classifier:
    folder = _folder(record, reader)
    entries = ENTRIES.validate_json(file.read(f"{folder}entries.json"))
    arrays = legacy.convert_arrays(_load(file, folder, (READERS, *(() if whole else FOR_FITTING))))
    thumbnails = {e.digest: file.read(f"thumbnails/{e.digest}.jpg") for e in entries if whole}

    def part(name: str) -> dict[str, Array]:
        return {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{name}/")}

    head = part("head")
    if "basis" not in head:  # the earlier releases made it from the library, a view at a time
        views = [name for name in VIEWS if f"{folder}{name}.npy" in file.namelist()]
        head["basis"] = np.empty((len(views) * len(head["rows"]), len(head["mean"])), np.float32)
        for name, of_view in zip(views, np.split(head["basis"], len(views)), strict=True):
            vectors = arrays[name] if whole else load_arrays(file.open(f"{folder}{name}.npy"))
            directions(vectors, head["rows"], head["mean"], head["spread"], of_view)
            del vectors
    sources = record.for_readers([reader]).rules
    novelties = {source: Novelty(**part(f"novelty {n}")) for n, source in enumerate(sources)}
    by_case = {name: array for name, array in arrays.items() if "/" not in name}
    width = record.mean_width or len(novelties[""].mean)
    return Classifier(
        Library(entries, record.recipe, by_case, width, thumbnails, part("simulated")),
        Head(classes=record.other_classes.get(reader, record.classes), **head),
        novelties,
        Atlas(**part("atlas")) if part("atlas") else None,
        PhotographDetector(**part("photographs")) if part("photographs") else None,
        detectors=Detectors(**part("detectors")) if part("detectors") else None,
    )


def read_thumbnail(path: Path, digest: str) -> bytes | None:
    """Read one thumbnail. None if the file has none of this picture."""
    with refusing_damage(path), path.open("rb") as file:
        with _listing:  # a page asks for many at once, and only the first need list them
            member = _thumbnails(path, *file_stamp(path)).get(f"thumbnails/{digest}.jpg")
        if not member:
            return None
        # A member's header ends with the lengths of its name and extra field, which come next.
        file.seek(member.header_offset + 26)
        file.seek(sum(int.from_bytes(file.read(2), "little") for _ in range(2)), os.SEEK_CUR)
        return zipfile.ZipExtFile(file, "r", member).read()


@lru_cache(maxsize=4)
def _thumbnails(path: Path, *_stamp: int) -> dict[str, zipfile.ZipInfo]:
    """Listing a large file costs a thousand times more than reading one thumbnail.

    The file itself is not kept open, since an erasure must be able to remove it from the disk.
    """
    with opened(path) as file:
        return {each.filename: each for each in file.infolist()}


def _record(file: zipfile.ZipFile) -> CalibrationRecord:
    stored = json.loads(file.read("record.json"))
    if stored.get("format") not in (1, 2, 3):
        raise SetupError(f"{file.filename} was written by a newer release. Use that release.")
    return CalibrationRecord.model_validate(legacy.convert_record(stored, partial(_home_of, file)))


def _home_of(file: zipfile.ZipFile) -> Path:
    parents = Path(file.filename or "").parents
    return next(folder.parent for folder in parents if folder.name == "commissioned")


def with_stop(home: Path, record: CalibrationRecord) -> CalibrationRecord:
    """A copy of the record with the reason, if any, for which its suggestions were stopped."""
    path = stops_location(home, record.task.name)
    stops = read_stored(dict[str, str], path) if path.exists() else {}
    why = next((stops[each] for each in (record.id, *record.earlier_ids) if each in stops), None)
    return record.replace(stopped=why)
