"""Reading configuration files, and writing the hospital's files safely."""

import fcntl
import glob
import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from appliance.domain import SetupError, explain

PACKAGE = Path(__file__).parent.parent
SHIPPED = PACKAGE / "configs"
DRAFT = ".draft-"
T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Raises SetupError with the cause."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:  # the line is not quoted, since it may hold a secret
        line = re.search(r"at (line \d+)", str(error))
        raise SetupError(
            f"{path} cannot be read: there is a mistake at {line[1] if line else 'its end'}. "
            "Check that text stands in straight quotes (single ones, if it has a backslash), "
            "that brackets are closed, and that nothing is set twice."
        ) from None


def read_model(kind: type[M], path: Path, **given: Any) -> M:
    """Parse a TOML file into a pydantic type. Raises SetupError, which names the faulty field."""
    try:
        return kind.model_validate(given | read_toml(path))
    except ValidationError as error:
        raise SetupError(f"{path}: {explain(error, kind)}") from None


def read_stored(kind: type[T], path: Path) -> T:
    """Parse a JSON file that the appliance wrote. Raises SetupError, which names it, if it is damaged."""
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except ValidationError:
        raise SetupError(f"{path} is damaged. Restore it from a backup.") from None


def private_folder(path: Path) -> Path:
    """Create a folder, and any missing parent, that only its owner can enter."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a private temporary folder. It is locked while in use, so that `sweep` spares it."""
    while True:
        folder = Path(tempfile.mkdtemp(dir=private_folder(parent), prefix=DRAFT))
        with suppress(FileNotFoundError):
            handle = os.open(folder, os.O_RDONLY)
            fcntl.flock(handle, fcntl.LOCK_EX)
            if folder.exists():  # unless it was swept before it was locked
                break
            os.close(handle)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(handle)


def matching(folder: Path, pattern: str) -> list[Path]:
    """List the paths that match, in order. A wildcard matches no hidden name, such as a draft's.

    `Path.glob` enters drafts, and fails if one is deleted meanwhile.
    """
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted(folder / name for name in found)


def sweep(drafts: Iterable[Path]) -> list[Path]:
    """Delete the drafts that no running process holds, and return the others."""
    held = []
    for draft in list(drafts):
        with suppress(FileNotFoundError, PermissionError), ExitStack() as stack:
            stack.callback(os.close, handle := os.open(draft, os.O_RDONLY))
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                held.append(draft)
            else:
                (shutil.rmtree if draft.is_dir() else os.unlink)(draft)
    return held


def sweep_home(home: Path) -> list[Path]:
    """Delete the drafts that killed processes left in a data folder, and return those still in use."""
    places = (f"{DRAFT}*", f"*/{DRAFT}*", f"commissioned/*/{DRAFT}*", "scratch/tmp*")
    return sweep(draft for place in places for draft in matching(home, place))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private draft that takes the place of `path` only once it is whole and on disk."""
    with draft_folder(path.parent) as folder:
        (draft := folder / "draft").touch(mode=0o600)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file)
        draft.replace(path)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Put a folder's new entries on disk. Some network shares cannot, and need not."""
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, handle := os.open(path, os.O_RDONLY))
        os.fsync(handle)


def scratch_folder(home: Path) -> AbstractContextManager[Path]:
    """A temporary folder for patient data.

    Inside the data folder, so that patient data never reaches the system's temporary one.
    """
    return draft_folder(home / "scratch")


def check_replaceable(path: Path, mark: str) -> None:
    """Refuse to overwrite a file unless it contains `mark` near its start, as our own output does."""
    if path.exists():
        with path.open(encoding="utf-8", errors="replace") as file:
            opening = file.read(1000)
        if opening and mark not in opening:
            raise SetupError(
                f"{path} exists and was not written by this command. Choose another name."
            )


def write_text(path: Path, text: str) -> None:
    """Write a text file atomically, readable only by its owner."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def file_stamp(path: Path) -> list[int]:
    """A file's size and times, for noticing that it changed. Empty if it is not there.

    The change time also moves when a copy keeps the size and the modification time.
    """
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
