"""What the engine needs from its host. The clinic implements these, so the engine knows no database."""

from pathlib import Path
from typing import Any, Protocol

from appliance.domain.reading import CaseReading

CONSOLE = "(command line)"  # the audit log's name for a user of the command line or the Python API
SYSTEM = "(appliance)"  # and for what nobody asked for


class AuditTrail(Protocol):
    """A data folder whose changes are written to an audit log."""

    @property
    def home(self) -> Path:
        """The data folder."""

    def length(self) -> int:
        """The number of entries so far."""

    def record(self, user: str, action: str, **detail: Any) -> None:
        """Append an entry."""

    def has_entry(self, after: int, action: str, task: str) -> bool:
        """Whether this action on this task was recorded later than the first `after` entries."""

    def last_in_force(self) -> dict[str, int]:
        """For each task, the number of the version that was last put in force."""


class Journal(Protocol):
    """The saved readings of one run, from which it can resume."""

    @property
    def run(self) -> str:
        """The run's identifier."""

    def get(self, file: str, stamp: str | None = None) -> CaseReading | None:
        """A file's saved reading. With a stamp, only one that was saved under the same stamp."""

    def put(self, stamp: str, reading: CaseReading, patient: str | None) -> None:
        """Save a reading. `patient` lets an erasure find it."""

    def last_output(self) -> tuple[str, str | None] | None:
        """The command that last wrote this run's result file, and the file's hash if it finished."""

    def note_output(self, command: str, written: str | None) -> None:
        """Record what `last_output` will return."""

    def discard(self) -> None:
        """Delete the saved readings."""


class RunHistory(Protocol):
    """What is remembered between runs of `score` and `evaluate`."""

    def journal(self, run: str) -> Journal:
        """The journal of the run with this identifier."""

    def shift_window(self, commissioning: str | None, digest: str, step: float) -> list[float]:
        """Add an image to the rolling test for distribution shift, and return the window up to it."""
