"""Tells a damaged commissioning's file from a whole one. It is quick to import, for backups."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.domain import SetupError

FROM_A_BACKUP = (
    "You can instead restore a backup into a spare folder, and copy the task's files from its "
    "`commissioned`. Then erase again each patient who was erased since that backup."
)


def check(path: Path) -> None:
    """Read all of a commissioning's file. Raises SetupError if any of it is damaged."""
    with opened(path) as file:
        if file.testzip():
            raise zipfile.BadZipFile


@contextmanager
def opened(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a commissioning's file. Raises SetupError, with the cure, if what is read is damaged."""
    with refusing_damage(path), zipfile.ZipFile(path) as file:
        yield file


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn the errors of reading a damaged commissioning into a SetupError."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    # What zipfile raises depends on which bytes are damaged.
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, OSError, RuntimeError):
        if path.parent.name == "commissioned":
            cure = f"`appliance commissionings rollback --task {path.stem}`"
        else:
            cure = f"`appliance commissionings remove {path.stem} --task {path.parent.name}`"
        raise SetupError(f"{path} is damaged. Run {cure}. {FROM_A_BACKUP}") from None
