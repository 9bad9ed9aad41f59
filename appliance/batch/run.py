"""One run over files: judges each, and releases a folder once its source has been judged."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from appliance.domain import Assessment, Context, SetupError, fingerprint
from appliance.imaging import display_name, find_files
from appliance.pipeline import Pipeline
from appliance.probe import shift
from appliance.store import Store, recent
from appliance.store.journal import Journal
from appliance.tables.cases import CaseTable

SOURCE = "command line"


@dataclass(frozen=True)
class Piece:
    path: Path
    context: Context | None
    stamp: str
    done: Assessment | None  # from an earlier run of the same command


# Takes pieces and yields them in the same order, each with its result and its patient's key.
Judge = Callable[[Iterable[Piece]], Iterator[tuple[Piece, Assessment, str | None]]]
Folder = tuple[list[str], dict[str, float]]  # its files, and their evidence of a shift


class Batch:
    def __init__(
        self,
        pipeline: Pipeline,
        store: Store,
        paths: Sequence[Path],
        cases: Path | None = None,
        out: Path | None = None,
    ) -> None:
        self.pipeline, self.store, self.paths = pipeline, store, paths
        self._cases, self._out = cases and cases.resolve(), out and out.resolve()
        self.total = sum(1 for _ in self.files())
        if not self.total:
            raise SetupError("There are no files to judge there.")
        self.table = CaseTable(cases, self.files()) if cases else None
        places = [str(path.resolve()) for path in paths]
        self.command = fingerprint(places, pipeline.task.name, pipeline.protocol.name)
        self.journal = Journal(store, fingerprint(str(self._out)) if out else uuid.uuid4().hex)
        self.resumed = 0

    def files(self) -> Iterator[Path]:
        """Without the run's own table and output, which often lie among the images."""
        own = [path for path in (self._cases, self._out) if path]
        for file in find_files(self.paths):
            near = (path for path in own if file.name.startswith(path.name))
            if not any(file.parent.resolve() == path.parent for path in near):
                yield file

    def results(
        self, judge: Judge | None = None, on_judged: Callable[[], None] = lambda: None
    ) -> Iterator[Assessment]:
        judged = self._recorded((judge or self._judge_here)(self._pieces()), on_judged)
        try:
            if not self.pipeline.standing.tools:  # nothing to compare the source with
                yield from (result for _, result in judged)
            else:
                yield from self._by_folder(judged)
        finally:
            if not self._out:  # with a file, the rows stay, so that a rerun judges only changes
                self.journal.discard()

    def _pieces(self) -> Iterator[Piece]:
        identity = self.pipeline.identity
        for path in self.files():
            context = self.table.context(path) if self.table else None
            stamp = fingerprint(identity, file_stamp(path), context and context.model_dump())
            done = self.journal.get(display_name(path), stamp)
            # A failure may have been the network share's, so it is tried again.
            yield Piece(path, context, stamp, done if done and done.status != "failed" else None)

    def _judge_here(
        self, pieces: Iterable[Piece]
    ) -> Iterator[tuple[Piece, Assessment, str | None]]:
        for piece in pieces:
            result = (
                (piece.done, None)
                if piece.done
                else self.pipeline.assess_file(piece.path, piece.context)
            )
            yield piece, *result

    def _recorded(
        self, judged: Iterable[tuple[Piece, Assessment, str | None]], on_judged: Callable[[], None]
    ) -> Iterator[tuple[Path, Assessment]]:
        for piece, result, patient in judged:
            if piece.done:
                self.resumed += 1
            else:
                self.journal.put(piece.stamp, result, patient)
            on_judged()
            yield piece.path.parent, result

    def _by_folder(self, judged: Iterable[tuple[Path, Assessment]]) -> Iterator[Assessment]:
        small: list[Folder] = []
        for _, members in groupby(judged, key=lambda pair: pair[0]):
            names, evidence = folder = list[str](), dict[str, float]()
            for _, result in members:
                names.append(result.file)
                evidence |= shift.readings([result])
            if len(evidence) >= shift.FOLDER:
                yield from self._release([folder])
            else:
                small.append(folder)
        yield from self._release(small)

    def _release(self, folders: list[Folder]) -> Iterator[Assessment]:
        stream = recent.stream_of(self.pipeline.provenance, SOURCE)
        with self.store.write() as db:
            doubts = shift.shifted([f[1] for f in folders], partial(recent.observe, db, stream))
        for (names, _), doubt in zip(folders, doubts, strict=True):
            for name in names:
                result = self.journal.get(name)
                if result is None:
                    raise SetupError("Results of this run were erased while it ran. Run it again.")
                yield shift.withhold(result, doubt)


def file_stamp(path: Path) -> list[int]:
    """The change time also moves when a copy keeps the size and the modification time."""
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
