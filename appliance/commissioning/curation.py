"""The atlas as the clinical lead sees it, names it and weeds it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from appliance.commissioning import archive, versions
from appliance.commissioning.record import CalibrationRecord
from appliance.domain import Example, Frequency, Refused
from appliance.domain.base import now
from appliance.domain.interfaces import AuditTrail
from appliance.vision.classifier.atlas import Atlas, pattern_id
from appliance.vision.classifier.model import Classifier
from appliance.vision.exhibits.build import examples, frequencies
from appliance.vision.exhibits.names import Note, from_findings, load_notes, noted, save_notes
from appliance.vision.recipe import Prototype

SHOWN = 8  # crops of each pattern


@dataclass(frozen=True)
class Pattern:
    """One pattern of the atlas, with its name, its frequencies and example crops."""

    id: str
    note: Note | None  # the clinical lead's
    finding: str | None  # from the table's findings
    frequencies: dict[str, Frequency]
    examples: tuple[Example, ...]


def browse(home: Path, task: str) -> tuple[str, list[Pattern]]:
    """List the patterns of the commissioning in force. Returns its id too."""
    path = archive.location(home, task)
    written = path.stat().st_mtime_ns if path.exists() else None
    return _patterns(home, task, written, load_notes(home, task))


@lru_cache(maxsize=8)
def _patterns(
    home: Path, task: str, _written: int | None, every_note: tuple[Note, ...]
) -> tuple[str, list[Pattern]]:
    """Reading a large commissioning takes seconds, so this is kept until its file changes."""
    record, classifier, atlas = _opened(home, task)
    library = classifier.library
    notes = noted(atlas, every_note)
    findings = from_findings(classifier, atlas)
    asked = record.task
    nobody = np.zeros(len(library.entries), bool)
    return record.id, [
        Pattern(
            key := pattern_id(number),
            notes.get(key),
            findings.get(key),
            frequencies(asked, atlas, library, number),
            examples(asked, atlas, library, number, centre, nobody, SHOWN),
        )
        for number, centre in enumerate(atlas.centres)
    ]


def annotate(
    trail: AuditTrail,
    user: str,
    task: str,
    pattern: str,
    name: str | None,
    artefact: bool = False,
    seen: str | None = None,
) -> str:
    """Name a pattern, or mark it as an artefact. Returns what was done, in words.

    With no name, the pattern's note is removed. `seen` is the commissioning that was browsed.
    """
    with versions.locked_or_refused(trail, task):
        record, classifier, atlas = _opened(trail.home, task, whole=True)
        known = [pattern_id(n) for n in range(len(atlas.centres))]
        pattern = pattern.strip().upper()
        if seen not in (None, record.id):
            raise Refused("The task was commissioned again, so its patterns have changed. Reload.")
        if pattern not in known:
            raise Refused(f"The patterns are {known[0]} to {known[-1]}.")
        notes = load_notes(trail.home, task)
        earlier = noted(atlas, notes).get(pattern)
        notes = tuple(note for note in notes if note != earlier)
        if name is not None:
            members = classifier.library.arrays["looks"][atlas.patterns == known.index(pattern)]
            like = Prototype.of(members, atlas.origin)
            try:
                notes += (
                    Note(name=name.strip(), artefact=artefact, by=user, at=now(), prototype=like),
                )
            except ValidationError:
                raise Refused(
                    "Give a name of one line, and of 300 characters at the most."
                ) from None
        elif not earlier:
            raise Refused(f"{pattern} has no name or mark to remove.")
        # First, so that a kill cannot leave a note that nobody made.
        trail.record(user, "pattern noted", task=task, pattern=pattern, artefact=artefact)
        save_notes(trail.home, task, notes)
    if name is None:
        return f"{pattern} has no name or mark now."
    if artefact:
        return f"{pattern} is marked as {name.strip()}. It is not argued in cases from now on."
    return f"{pattern} is called {name.strip()} in cases that are judged from now on."


def _opened(
    home: Path, task: str, whole: bool = False
) -> tuple[CalibrationRecord, Classifier, Atlas]:
    path = archive.location(home, task)
    classifier = archive.read_classifier(path, whole) if path.exists() else None
    if not (classifier and classifier.atlas):
        raise Refused("This task has no atlas yet. Commission it from its images.")
    return archive.read_record(path), classifier, classifier.atlas
