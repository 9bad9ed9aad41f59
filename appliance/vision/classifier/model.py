"""`fit(library)`: the first of a commissioning's three steps. It chooses no threshold."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from appliance.domain import OTHER, Scores, SetupError, Task, ranked
from appliance.vision.classifier.atlas import Atlas, fit_atlas
from appliance.vision.classifier.head import RARE, Head, as_scores
from appliance.vision.classifier.library import Library, LibraryCase
from appliance.vision.classifier.novelty import Novelty, fit_novelty
from appliance.vision.classifier.photographs import PhotographDetector, fit_photographs
from appliance.vision.findings import Detectors, fit_detectors

FEWEST = 5  # patients, in each of two labels
FEWEST_FOR_A_CAMERA = 10  # patients, below which a camera's images cannot even be recognised


@dataclass(frozen=True)
class HeldOut:
    """One view of a library case, from a head that never saw its patient."""

    scores: Scores
    changed: bool
    later: tuple[Scores, ...] = ()  # after each answer of its work-up
    withheld: bool = False  # it leans routine with the patient's details, but not by its images

    @property
    def points(self) -> tuple[Scores, ...]:
        """The scores at which it could be given a suggestion."""
        return self.later if self.withheld else (self.scores, *self.later)


@dataclass(frozen=True)
class Classifier:
    """A library, and all that is fitted to it."""

    library: Library
    head: Head
    novelties: dict[str, Novelty]  # by source, from the hospital's own cases alone
    atlas: Atlas | None  # None for a library of format 1
    photographs: PhotographDetector | None  # for dermoscopy
    held_out: Sequence[Sequence[HeldOut]] = ()  # by view, and then by case; not stored
    detectors: Detectors | None = None  # of the findings that the tables recorded
    # The patterns' names by the notes that they were worked out with, since every visit needs them.
    named: dict[object, dict[str, str]] = field(default_factory=dict, init=False, compare=False)

    def rows_of(self, source: str) -> list[int]:
        """The library's rows from one of the hospital's own cameras."""
        return _rows_of(self.library, source)


def fit(
    task: Task,
    library: Library,
    earlier: Classifier | None = None,
    advance: Callable[[float], None] = lambda _: None,
) -> Classifier:
    """Fit the head, the novelty models and the atlas.

    The atlas keeps the patterns of an `earlier` classifier, whose library held all of these cases.
    `advance` is told the share of the head's fit that is done. Raises SetupError if there are too few cases.
    """
    from appliance.vision.classifier.fitting import (
        assign_folds,
        compressed,
        fit_head,  # slow to import
    )

    labels = class_names(task, library)
    groups = [entry.group for entry in library.entries]
    if not can_fit(task, library.entries):
        patients = _patients(library.entries)
        have = ", ".join(f"{patients[name]} {name}" for name in task.names)
        raise SetupError(
            f"Too few cases to learn from: two labels need {FEWEST} patients each, and there are {have}."
        )
    folds = assign_folds(labels, groups)
    classes = tuple(sorted({*labels, *task.names}))
    head, logits, changed = fit_head(library.views, labels, groups, classes, library.local, advance)
    head = compressed(head, library.views[0])
    held_out = [
        [HeldOut(as_scores(classes, row), bool(flag)) for row, flag in zip(*view, strict=True)]
        for view in zip(logits, changed, strict=True)
    ]
    novelties = {}
    for source in sorted({entry.source for entry in library.entries}):
        rows = _rows_of(library, source)
        if len({groups[row] for row in rows}) >= FEWEST_FOR_A_CAMERA:
            leanings = [ranked(held_out[0][row].scores)[0] for row in rows]
            own_folds = assign_folds([labels[row] for row in rows], [groups[row] for row in rows])
            means = library.views[0][rows, : library.mean_width]
            novelties[source] = fit_novelty(means, leanings, own_folds)
    looks, again = (library.arrays.get(name) for name in ("looks", "retaken_looks"))
    # Frequencies are the hospital's own where it has any, and imported cases then choose the patterns.
    counted = library.local if 0 < library.local.sum() < len(labels) / 2 else folds % 2 == 1
    counted = counted & library.local if library.local.any() else counted
    patterns = None
    if earlier and earlier.atlas:
        row_of = {entry.digest: row for row, entry in enumerate(earlier.library.entries)}
        kept = [row_of[entry.digest] for entry in library.entries]
        counted = earlier.atlas.counted[kept]
        patterns = earlier.atlas.patterns[kept]
    atlas = None
    if looks is not None and again is not None:
        atlas = fit_atlas(looks, again, labels, groups, counted, patterns)
    photographs = fit_photographs(library, head.spread)
    return Classifier(
        library, head, novelties, atlas, photographs, held_out, fit_detectors(library)
    )


def can_fit(task: Task, entries: Sequence[LibraryCase]) -> bool:
    """Whether two of the task's labels have enough patients to be learnt."""
    patients = _patients(entries)
    return sum(patients[name] >= FEWEST for name in task.names) >= 2


def _patients(entries: Sequence[LibraryCase]) -> Counter[str]:
    return Counter(label for label, _ in {(entry.label, entry.group) for entry in entries})


def _rows_of(library: Library, source: str) -> list[int]:
    return [n for n, e in enumerate(library.entries) if e.source == source and e.role != "imported"]


def class_names(task: Task, library: Library) -> list[str]:
    """Each entry's class. Rare diagnoses outside the task are learnt as one."""
    counts = Counter(entry.label for entry in library.entries)
    learnt = {*task.names, *(name for name in counts if counts[name] >= RARE)}
    return [entry.label if entry.label in learnt else OTHER for entry in library.entries]
