"""Reading configuration files, and writing the site's files safely."""

import os
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from appliance.domain import SetupError, explain

PACKAGE = Path(__file__).parent.parent
SHIPPED = PACKAGE / "configs"

M = TypeVar("M", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SetupError(f"{path} cannot be read: {error}") from None


def read_model(kind: type[M], path: Path, **given: Any) -> M:
    try:
        return kind.model_validate(given | read_toml(path))
    except ValidationError as error:
        raise SetupError(f"{path}: {explain(error)}") from None


def private_folder(path: Path) -> Path:
    """Create a folder, and any missing parent, that only its owner can enter."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private draft that takes the place of `path` only once it is whole and on disk."""
    handle, name = tempfile.mkstemp(dir=private_folder(path.parent), prefix=".draft-")
    draft = Path(name)
    try:
        yield draft
        os.fsync(handle)
        draft.replace(path)
    finally:
        os.close(handle)
        draft.unlink(missing_ok=True)


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """Inside the data folder, so that patient data never reaches the system's temporary one."""
    with tempfile.TemporaryDirectory(dir=private_folder(home / "scratch")) as name:
        yield Path(name)


def check_replaceable(path: Path, mark: str) -> None:
    """An output may replace only a file that begins the way that output does."""
    if path.exists():
        with path.open(encoding="utf-8", errors="replace") as file:
            opening = file.read(1000)
        if opening and mark not in opening:
            raise SetupError(
                f"{path} exists and was not written by this command. Choose another name."
            )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
