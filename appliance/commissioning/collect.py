"""Labelled cases to a library: features, and what must be left out."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
from PIL import Image

from appliance import legacy
from appliance.commissioning.binding import machine, tools_binding
from appliance.commissioning.categories import with_categories
from appliance.commissioning.overlap import also_own
from appliance.config.arrays import load_arrays
from appliance.config.tasks import PHOTOGRAPH, picture_readers, shows_skin
from appliance.decision.details import body_region
from appliance.decision.screening import FLOORS, is_frontal
from appliance.domain import (
    Array,
    Case,
    Context,
    Picture,
    SetupError,
    Task,
    UnreadableFile,
    fingerprint,
)
from appliance.imaging.thumbnail import small_jpeg
from appliance.runtime.cache import owner_mark
from appliance.runtime.hardware import memory_gb, on_all_cores
from appliance.runtime.services import Services
from appliance.tables.answers import answers_from_context
from appliance.tables.labels import Labelled
from appliance.vision import regions
from appliance.vision.camera import SIDE, retaken
from appliance.vision.classifier.image_type import MOST, fit_image_types, stated_type
from appliance.vision.classifier.library import Library, LibraryCase
from appliance.vision.classifier.model import FEWEST, can_fit
from appliance.vision.features import extract
from appliance.vision.outline import find_lesion
from appliance.vision.quality import measure_quality
from appliance.vision.recipe import Recipe
from appliance.vision.simulation import as_other_dermoscopy, as_photograph
from appliance.vision.sketch import Sketches, sketch
from appliance.vision.zero_shot import apparent_modality

MAX_CASES = 100_000
GB_AN_IMAGE = 0.00016  # of memory while fitting, by `benchmarks.scale`
SIMULATED = 32
TYPE_TITLES = {"dermoscopy": "dermoscopy images", PHOTOGRAPH: "clinical photographs"}
Progress = Callable[[str, int, int], None]  # what is being done, how many are, and of how many
UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Candidate:
    """A case that could be read, before duplicates are removed."""

    entry: LibraryCase
    name: str
    sketch: Array
    thumbnail: bytes
    source: Labelled | tuple[Library, int]  # a row of a table, or of a library that is kept


@dataclass(frozen=True)
class Collection:
    """The cases that can be used. Their features wait in the cache until a library is asked for."""

    services: Services
    task: Task
    cases: list[Candidate]
    left_out: dict[str, list[str]]  # why -> which

    @property
    def sources(self) -> dict[str, Labelled]:
        return {c.entry.digest: c.source for c in self.cases if isinstance(c.source, Labelled)}

    def library(self, recipe: Recipe, reader: str = "") -> Library:
        """Gather the features of one reader's pictures under a recipe; by default the main one's."""
        cases = [case for case in self.cases if case.entry.reader == reader]
        arrays = dict[str, Array]()
        key = _cache_key(self.services, self.task, recipe)
        width = 0
        for row, case in enumerate(cases):
            features, width = _stored_features(self.services, key, case)
            for name, values in features.items():
                if name not in arrays:
                    arrays[name] = np.empty((len(cases), *values.shape), values.dtype)
                arrays[name][row] = values
        thumbnails = {case.entry.digest: case.thumbnail for case in cases}
        is_dermoscopy = self.task.modality == "dermoscopy" and recipe.on_lesion and not reader
        simulated = self._simulated(recipe, cases[:SIMULATED]) if is_dermoscopy else {}
        return Library([case.entry for case in cases], recipe, arrays, width, thumbnails, simulated)

    def _simulated(self, recipe: Recipe, cases: list[Candidate]) -> dict[str, Array]:
        """These cases' features as a photograph, and as another dermatoscope's image."""
        lane, lanes = self.services.for_many_images()
        key = fingerprint(_cache_key(lane, self.task, recipe), "simulated")

        def pair(case: Candidate) -> tuple[str, Array]:
            if not (stored := lane.cache.get(digest := case.entry.digest, key)):
                image = Image.open(io.BytesIO(case.thumbnail))
                random = np.random.default_rng(int(digest[:8], 16))
                drawn = [redraw(image, random) for redraw in (as_photograph, as_other_dermoscopy)]
                stored = np.array(
                    [extract(lane, recipe, x, find_lesion(x).mask).vector for x in drawn]
                ).tobytes()
                lane.cache.put(digest, key, stored)
            return digest, np.frombuffer(stored, np.float16).reshape(2, -1)

        return dict(on_all_cores(pair, cases, lanes))


NOT_KEPT = {"width", "caption", "lesions", "area"}


def _stored_features(services: Services, key: str, case: Candidate) -> tuple[dict[str, Array], int]:
    """A case's rows of a library's arrays, from the cache or a kept library, and the `mean_width`."""
    if not isinstance(case.source, Labelled):
        library, row = case.source
        return {name: array[row] for name, array in library.arrays.items()}, library.mean_width
    if not (stored := services.cache.get(case.entry.digest, key)):
        raise SetupError("A patient was erased during this commissioning. Run it again.")
    described = load_arrays(io.BytesIO(stored))
    features = {name: described[name] for name in described.keys() - NOT_KEPT}
    return features | {"sketches": case.sketch}, int(described["width"])


def packed_features(services: Services, recipe: Recipe, picture: Picture) -> bytes:
    """One picture's features as the cache and a public library store them."""
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **extract_case_features(services, recipe, picture))
    return file.getvalue()


def portable_key(services: Services, recipe: Recipe) -> str:
    """What a public library files features under. They only teach, so any machine's will do."""
    weights = [services.models.hash(part.encoder) for part in recipe.parts]
    return fingerprint(weights, recipe.stamp, regions.MOST)


def extract_case_features(services: Services, recipe: Recipe, picture: Picture) -> dict[str, Array]:
    """Extract what a library keeps of one picture: its features, regions and a retaken copy's."""
    image = picture.preview
    lesion = find_lesion(image) if recipe.on_lesion else None
    features = extract(services, recipe, image, lesion.mask if lesion else None)
    described = {"vectors": features.vector, "width": np.array(features.width)}
    if features.regions is None:  # such a recipe has nothing more
        return described | ({} if features.caption is None else {"caption": features.caption})
    if lesion:
        described |= {"lesions": np.array(lesion.count), "area": np.array(features.mask.mean())}
    size = image.size if recipe.closer else (SIDE, SIDE)
    again, view = retaken(image, int(picture.digest[:8], 16), not recipe.on_lesion, size)
    other = extract(services, recipe, again, find_lesion(again).mask if lesion else None)
    found = features.regions
    numbers = view.of_plane(found.pixels)
    moved = [numbers == number for number in range(len(found.looks))]
    by_region = {
        "looks": found.looks,
        "boxes": found.boxes,
        "retaken_looks": regions.looks_of(regions.patch_looks(other.layers), moved),
    }
    for name, values in by_region.items():
        described[name] = np.pad(values, ((0, regions.MOST - len(values)), (0, 0))).astype("f2")
    return described | {"retaken": other.vector}


def collect(
    services: Services,
    task: Task,
    recipes: Sequence[Recipe],
    cases: Sequence[Labelled],
    kept: Sequence[Library],
    progress: Progress,
) -> Collection:
    """Read every case, cache its features, and leave out unusable files and duplicates.

    The cases of the `kept` libraries are added to them.
    """
    found = [
        Candidate(entry, "a case of the present library", pixels, small, (library, row))
        for library in kept
        for row, entry in enumerate(library.entries)
        for pixels, small in [(library.arrays["sketches"][row], library.thumbnails[entry.digest])]
    ]
    left_out = defaultdict[str, list[str]](list)
    cases = with_categories(_of_types_read(task, cases, found, left_out))
    check_size(len(cases) + len(found))
    lane, lanes = services.for_many_images()
    keys = {recipe: _cache_key(lane, task, recipe) for recipe in recipes}
    read = on_all_cores(lambda case: _read(lane, task, keys, case), cases, lanes)
    progress("Reading images", 0, len(cases))
    for number, outcome in enumerate(read, 1):
        if isinstance(outcome[0], Candidate):
            found.append(outcome[0])
            patient = outcome[0].entry.patient
            mark = {owner_mark(patient): b""} if patient and outcome[1] else {}
            for key, value in (mark | outcome[1]).items():
                services.cache.put(outcome[0].entry.digest, key, value)
        else:
            left_out[outcome[0]].append(outcome[1])
        progress("Reading images", number, len(cases))
    if not found:
        reasons = (f"Left out: {why}, starting with {which[0]}" for why, which in left_out.items())
        first = next(reasons, "There are no cases.")
        raise SetupError(f"No image could be used. {first}")
    usable = _without_duplicates(_without_overlap(found, left_out), left_out, progress)
    usable = _without_conflicts(usable, left_out)
    usable = _typed_by_look(services, keys[recipes[0]], usable, left_out)
    return Collection(services, task, _of_fitted_readers(task, usable, left_out), left_out)


def check_size(images: int) -> None:
    """Refuse a commissioning that is too large, before hours have gone into reading its images."""
    if images > MAX_CASES:
        raise SetupError(f"A task can be commissioned on at most {MAX_CASES:,} images.")
    if (needed := images * GB_AN_IMAGE) > memory_gb():
        raise SetupError(
            f"Learning from {images:,} images takes over {needed:.0f} GB of memory, and this "
            f"machine has {memory_gb():.0f} GB. Use fewer images, or a larger machine."
        )


def _of_types_read(
    task: Task, cases: Sequence[Labelled], kept: list[Candidate], left_out: dict[str, list[str]]
) -> list[Labelled]:
    """Leave out, unread, the pictures of a type that could never be judged.

    That is one for which the task has no reader, or of which the hospital has no cases of its own.
    """
    main, *others = picture_readers(task)
    own = {case.context.image_type or main for case in cases if case.role != "imported"}
    own |= {c.entry.reader or main for c in kept if c.entry.role != "imported"}
    read = {main, *(name for name in others if name in own or not own)}
    wanted = []
    for case in cases:
        if shows_skin(task) and (kind := case.context.image_type or main) not in read:
            why = "the hospital has none of its own" if kind in others else "the task reads none"
            left_out[f"{TYPE_TITLES[kind]}, since {why}"].append(case.name)
        else:
            wanted.append(case)
    return wanted


def _typed_by_look(
    services: Services, key: str, cases: list[Candidate], left_out: dict[str, list[str]]
) -> list[Candidate]:
    """Recognise the hospital's pictures of no stated type, where others show both types."""

    def is_untyped(case: Candidate) -> bool:
        is_new = isinstance(case.source, Labelled) and case.entry.role != "imported"
        return is_new and not case.entry.context.image_type

    def means(case: Candidate) -> Array:
        features, width = _stored_features(services, key, case)
        return features["vectors"][:width]

    typed = [case for case in cases if not is_untyped(case)]
    examples = [[c for c in typed if c.entry.reader == name][:MOST] for name in ("", PHOTOGRAPH)]
    if len(typed) == len(cases) or min(map(len, examples)) < 2 * FEWEST:
        return cases
    probe = fit_image_types(*(np.array([means(case) for case in each]) for each in examples))
    recognised = []
    for case in cases:
        kind, certain = probe.recognise(means(case), None) if is_untyped(case) else (None, True)
        if not certain:
            left_out["dermoscopy or a photograph; say which in `image_type`"].append(case.name)
        elif kind == PHOTOGRAPH:
            recognised.append(replace(case, entry=case.entry.replace(reader=kind)))
        else:
            recognised.append(case)
    return recognised


def _of_fitted_readers(
    task: Task, cases: list[Candidate], left_out: dict[str, list[str]]
) -> list[Candidate]:
    """Leave out the pictures of a further reader that has too few cases to learn from."""
    main, *others = picture_readers(task)
    if not any(case.entry.reader == "" for case in cases):
        raise SetupError(f"No image could be used. This task needs {TYPE_TITLES[main]}.")
    for name in others:
        theirs = [case for case in cases if case.entry.reader == name]
        if theirs and not can_fit(task, [case.entry for case in theirs]):
            left_out[f"{TYPE_TITLES[name]}, too few to learn from"] += [c.name for c in theirs]
            cases = [case for case in cases if case.entry.reader != name]
    return cases


def _cache_key(services: Services, task: Task, recipe: Recipe) -> str:
    binding = tools_binding(services, task, recipe) | {
        "task file": ""
    }  # features do not depend on it
    return fingerprint(binding, regions.MOST, machine(services, recipe))


def _read(
    services: Services, task: Task, keys: dict[Recipe, str], labelled: Labelled
) -> tuple[Candidate, dict[str, bytes]] | tuple[str, str]:
    """The case and what is new for the cache, or else why it is left out and its name."""
    try:
        case = Case(labelled.name, labelled.load(), labelled.context)
    except UnreadableFile as error:
        return UNREADABLE, f"{labelled.name}: {error}"
    picture = case.picture
    image = case.picture.preview
    new = {}
    if picture.side_view and is_frontal(task):
        return "not a frontal film", labelled.name
    if any(legacy.misread(picture, recipe) for recipe in keys):
        return "drawn differently by the release that made the kept library", labelled.name
    if (quality := measure_quality(image))["contrast"] < FLOORS["contrast"][0]:
        return "blank", labelled.name
    for recipe, key in keys.items():
        if not (stored := services.cache.get(picture.digest, key)):
            ready = labelled.features and labelled.features(portable_key(services, recipe))
            stored = new[key] = ready or packed_features(services, recipe, picture)
    described = load_arrays(io.BytesIO(stored or b""))
    kind = stated_type(case)
    visit = labelled.visit
    # Another hospital may use the same lesion IDs.
    if visit and labelled.role == "imported":
        visit = fingerprint(labelled.table, visit)[:16]
    entry = LibraryCase(
        digest=picture.digest,
        label=labelled.label,
        patient=case.patient,
        context=Context(
            **case.context.model_dump(include={"age", "sex", "fitzpatrick"}),
            site=body_region(case.context.site),
            image_type=kind,
        ),
        file=PurePath(labelled.name).name,
        visit=visit,
        reader=kind if kind and kind in picture_readers(task)[1:] else "",
        id_kind=labelled.id_kind,
        wording=labelled.wording,
        cancer=labelled.cancer,
        columns=labelled.columns,
        findings=labelled.findings,
        answers=labelled.answers | answers_from_context(task, case.context),
        role=labelled.role,
        source=case.context.source or "",
        table=labelled.table,
        line=labelled.line,
        credit=labelled.credit,
        isic_id=labelled.isic_id,
        quality=quality,
        modality=apparent_modality(services, task, image, described.get("caption")),
        **{name: described[name].item() for name in ("lesions", "area") if name in described},
    )
    return Candidate(entry, labelled.name, sketch(image), small_jpeg(image), labelled), new


def _without_overlap(found: list[Candidate], left_out: dict[str, list[str]]) -> list[Candidate]:
    """Leave out every imported picture of a lesion or patient that is also the hospital's own.

    The findings that were recorded for such a picture go to the hospital's copy of it.
    """
    shared = also_own([case.entry for case in found], [case.sketch for case in found])
    kept = []
    recorded = defaultdict[str, dict[str, float]](dict)  # by digest, and by any ISIC ID
    for case in found:
        if case.entry.role == "imported" and case.entry.group in shared:
            left_out["imported, and also among the hospital's own"].append(case.name)
            for key in filter(None, (case.entry.digest, case.entry.isic_id)):
                recorded[key] |= case.entry.findings
        else:
            kept.append(case)
    for place, case in enumerate(kept):
        if more := recorded.get(case.entry.digest) or recorded.get(case.entry.isic_id):
            findings = more | case.entry.findings
            kept[place] = replace(case, entry=case.entry.replace(findings=findings))
    return kept


def _without_conflicts(found: list[Candidate], left_out: dict[str, list[str]]) -> list[Candidate]:
    """Leave out each visit whose pictures have different labels, since one of them must be wrong."""
    labels = defaultdict(set)
    for case in found:
        labels[case.entry.visit or case.entry.digest, case.entry.group].add(case.entry.label)
    kept = []
    for case in found:
        entry = case.entry
        if len(labels[entry.visit or entry.digest, entry.group]) > 1:
            left_out["one lesion under conflicting labels"].append(f"{case.name} ({entry.label})")
        else:
            kept.append(case)
    return kept


def _without_duplicates(
    found: list[Candidate], left_out: dict[str, list[str]], progress: Progress
) -> list[Candidate]:
    """Keep one copy of each picture, and none where its copies have conflicting labels.

    In the order of their digests, so that the order of the table does not matter.
    """
    found = sorted(found, key=lambda case: case.entry.digest)
    sketches = Sketches(np.array([c.sketch for c in found]))
    kept = []
    suspects = sketches.suspects()
    settled = set[int]()
    for row, case in enumerate(found):
        if row % 500 == 0:
            progress("Looking for copies", row, len(found))
        if row in settled:
            continue
        rows = {row, *(sketches.copies_of(case.sketch) if row in suspects else ())} - settled
        settled |= rows
        copies = [found[copy] for copy in sorted(rows)]
        if listed := [copy for copy in copies if isinstance(copy.source, Labelled)]:
            copies = listed  # a row of today's table corrects the library's copy of it
        # The same case as the hospital's own is worth more than an imported or a biopsied one.
        case, *repeats = sorted(copies, key=lambda copy: copy.entry.role != "own")
        if len({copy.entry.label for copy in copies}) > 1:
            left_out["the same picture under conflicting labels"] += [
                f"{copy.name} ({copy.entry.label})" for copy in copies
            ]
        else:
            findings = {k: v for copy in reversed(copies) for k, v in copy.entry.findings.items()}
            if findings != case.entry.findings:
                case = replace(case, entry=case.entry.replace(findings=findings))
            kept.append(case)
            for copy in repeats:
                left_out["duplicate"].append(f"{copy.name} repeats {case.name}")
    return kept
