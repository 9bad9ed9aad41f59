"""The base of every domain type, and the errors that the appliance raises."""

import hashlib
import json
import re
import traceback
import unicodedata
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array = NDArray[Any]
    Vector = NDArray[np.float32]
else:  # numpy is slow to import, and a command such as `backup` has no use for it
    Array = Vector = Any


class Frozen(BaseModel):
    """The base of the domain types: immutable, and strict about unknown fields."""

    # Inputs may be patient data, so they stay out of error messages.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. Unlike `model_copy`, it is validated."""
        return type(self)(**dict(self) | changes)


class Hashed(Frozen):
    """A type whose hash is stored, and must therefore stay the same when the type gains a field."""

    # The hashed fields, as one string for each version. Those of the first version always count.
    # A later version's count only while they differ from their defaults, so old hashes still match.
    HASHED: ClassVar[tuple[str, ...]]

    def hashed(self, without: Collection[str] = ()) -> dict[str, Any]:
        """The values that `fingerprint` covers."""
        first, *later = (version.split() for version in self.HASHED)
        fields = type(self).model_fields
        changed = [n for names in later for n in names if getattr(self, n) != fields[n].default]
        return {n: _hashed(getattr(self, n)) for n in first + changed if n not in without}


def _hashed(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_hashed(each) for each in value]
    return value.hashed() if isinstance(value, Hashed) else value


class SetupError(Exception):
    """The work cannot start. The message says what to put right."""


class Refused(SetupError):
    """A person asked for something that is not allowed. The message is for them."""


class UnreadableFile(Exception):
    """One file cannot be judged. The message names the cause and holds no patient data."""


class MalformedOutput(Exception):
    """A model returned something unusable. The case is deferred."""


class BudgetSpent(Exception):
    """The case needs more tokens than are allowed or fit. The case is deferred."""


class Cancelled(BaseException):
    """A person stopped the work. Not an Exception, so that no tool can report it as a failure."""


def trace(error: BaseException) -> str:
    """Format an unforeseen error's traceback.

    Its message is left out, since it could quote a case.
    """
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def fingerprint(*parts: Any) -> str:
    """A stable hash of plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def plain(text: str) -> str:
    """A name without its letter case, punctuation and spacing, for comparing spellings."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def now() -> str:
    """The present moment in UTC, in ISO 8601."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def counted(count: int, noun: str) -> str:
    """A number with its noun: "1 file", "2 files"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def with_notes(text: str, notes: Iterable[str | None], separator: str = "; ") -> str:
    """The text, followed in brackets by those notes that are not empty."""
    joined = separator.join(filter(None, notes))
    return f"{text} ({joined})" if joined else text
