"""Label files: ours, and those that public data sets are published with."""

import os
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from appliance.domain import SetupError, plain
from appliance.tables.context import FILE, recorded
from appliance.tables.read import Row, read_table

Entry = tuple[Row, Path, str]  # with its image and its label as written
Reader = Callable[[list[Row], Path | None], Iterator[Entry]]

ISIC_ID = ("image", "image_id", "image_name", "isic_id")
ISIC_CLASSES = ("mel", "nv", "bcc", "ak", "akiec", "bkl", "df", "vasc", "scc")
CARE_NEVI = ("clark nevus", "reed or spitz nevus", "blue nevus")
CARE_NEVUS_COUNT = 257


@dataclass(frozen=True)
class Format:
    columns: tuple[tuple[str, ...], ...]  # one of each tuple must be there
    read: Reader
    care_subset: Callable[[list[Entry]], list[Entry]] | None = None


def _own(rows: list[Row], images: Path | None) -> Iterator[Entry]:
    for row in rows:
        if not row.get(*FILE):
            raise row.problem("the file is missing.")
        yield row, locate(images or row.table.parent, row.get(*FILE)), row.get("label")


def locate(folder: Path, name: str) -> Path:
    """Tables from Windows have backslashes."""
    return folder / (name if os.path.lexists(folder / name) else name.replace("\\", "/"))


def _by_id(ids: tuple[str, ...], label: Callable[[Row], str]) -> Reader:
    """For data sets that name an image without its folder. Unlabelled rows are left out."""

    def read(rows: list[Row], images: Path | None) -> Iterator[Entry]:
        root = images or rows[0].table.parent
        kinds = (".jpg", ".jpeg", ".png", ".dcm")
        found = {p.stem: p for p in sorted(root.rglob("*")) if p.suffix.lower() in kinds}
        for row in rows:
            stem = Path(row.get(*ids)).stem
            if recorded(label(row)):
                yield row, found.get(stem, root / row.get(*ids)), label(row)

    return read


def _marked(row: Row, column: str) -> bool:
    return row.get(column) in ("1", "1.0", "1,0")


def _isic_one_hot(row: Row) -> str:
    return next((name for name in ISIC_CLASSES if _marked(row, name)), "")


def _isic_2017(row: Row) -> str:
    return next((n for n in ("melanoma", "seborrheic_keratosis") if _marked(row, n)), "nevus")


def _isic_archive(row: Row) -> str:
    """The archive spells subtypes out: "Melanoma, NOS", "Melanoma Invasive"."""
    text = row.get("diagnosis_3", "diagnosis")
    if plain(text) == "melanoma metastasis":
        return "metastasis"
    return "melanoma" if plain(text).startswith("melanoma") else text.removesuffix(", NOS")


def _fitzpatrick(row: Row) -> str:
    """Among 114 conditions, some are named after a nevus without being a melanocytic one."""
    text = row.get("label")
    if text in ("epidermal nevus", "nevus sebaceous of jadassohn", "becker nevus"):
        return "hamartoma"
    if text in ("halo nevus", "congenital nevus", "nevocytic nevus"):
        return "nevus"
    if text == "disseminated actinic porokeratosis":
        return "porokeratosis"
    if "melanoma" in text or text == "lentigo maligna":
        return "melanoma"
    return "basal cell carcinoma" if "basal cell carcinoma" in text else text


_fitzpatrick17k = _by_id(("md5hash",), _fitzpatrick)


def _skincon(rows: list[Row], images: Path | None) -> Iterator[Entry]:
    """SkinCon has concepts alone. Its diagnoses are those of Fitzpatrick17k."""
    usable = {
        Path(r.get("imageid")).stem for r in rows if not _marked(r, "do_not_consider_this_image")
    }
    source = _beside(rows[0].table, "fitzpatrick17k.csv", "md5hash")
    return _fitzpatrick17k([row for row in source if row.get("md5hash") in usable] or rows, images)


def _derm7pt(rows: list[Row], images: Path | None) -> Iterator[Entry]:
    root = images or rows[0].table.parent.parent / "images"
    # The table and the files differ in letter case.
    found = {path.relative_to(root).as_posix().lower(): path for path in root.rglob("*")}
    for row in rows:
        file = found.get(row.get("derm").lower(), root / row.get("derm"))
        yield row, file, row.get("diagnosis").replace("melanoma metastasis", "melanoma")


def _care_derm7pt(entries: list[Entry]) -> list[Entry]:
    """The paper does not publish its draw of nevi, so this is a seeded draw of the same size."""
    nevi = [entry for entry in entries if entry[2] in CARE_NEVI]
    drawn = random.Random(0).sample(nevi, min(len(nevi), CARE_NEVUS_COUNT))
    return [entry for entry in entries if entry[2].startswith("melanoma")] + drawn


def _mimic(rows: list[Row], images: Path | None) -> Iterator[Entry]:
    """One frontal film of each study that has just one of the two findings, unhedged."""
    films = defaultdict(list)
    for film in _beside(rows[0].table, "mimic-cxr-2.0.0-metadata.csv", "dicom_id"):
        if film.get("viewposition") in ("PA", "AP"):
            films[film.get("study_id")].append(film.get("dicom_id"))
    root = (images or rows[0].table.parent) / "files"
    for row in rows:
        present = [name for name in ("edema", "pneumonia") if _marked(row, name)]
        hedged = any(row.get(name).startswith("-1") for name in ("edema", "pneumonia"))
        subject, study = row.get("subject_id"), row.get("study_id")
        if len(present) == 1 and not hedged and films[study]:
            folder = root / f"p{subject[:2]}" / f"p{subject}" / f"s{study}"
            kept = replace(row, cells={"subject_id": subject})
            yield kept, folder / f"{min(films[study])}.jpg", present[0]


def _beside(table: Path, name: str, column: str) -> list[Row]:
    if not table.with_name(name).exists():
        raise SetupError(f"{table.name} needs {name} in the same folder.")
    return read_table(table.with_name(name), lambda header: column in header, f"`{column}`")


FORMATS = {
    "own": Format((FILE, ("label",)), _own),
    "HAM10000": Format((("image_id",), ("dx",)), _by_id(ISIC_ID, lambda row: row.get("dx"))),
    "ISIC 2018, 2019": Format((ISIC_ID, ("mel",), ("nv",)), _by_id(ISIC_ID, _isic_one_hot)),
    "ISIC 2017": Format((ISIC_ID, ("seborrheic_keratosis",)), _by_id(ISIC_ID, _isic_2017)),
    "ISIC archive": Format((ISIC_ID, ("diagnosis", "diagnosis_3")), _by_id(ISIC_ID, _isic_archive)),
    "PAD-UFES-20": Format(
        (("img_id",), ("diagnostic",)), _by_id(("img_id",), lambda row: row.get("diagnostic"))
    ),
    "Fitzpatrick17k": Format((("md5hash",), ("label",)), _fitzpatrick17k),
    "SkinCon": Format((("imageid",), ("do_not_consider_this_image",)), _skincon),
    "derm7pt": Format((("derm",), ("diagnosis",)), _derm7pt, _care_derm7pt),
    "MIMIC-CXR": Format((("study_id",), ("edema",), ("pneumonia",)), _mimic, list),
}


def find_format(header: Collection[str]) -> Format | None:
    fits = (f for f in FORMATS.values() if all(set(names) & set(header) for names in f.columns))
    return next(fits, None)
