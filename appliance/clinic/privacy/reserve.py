"""Disk space that the server sets aside, so that a patient can be erased on a full disk."""

import os
import shutil
from pathlib import Path

from appliance.config.files import file_stamp, matching

FILE = "reserve"
FOR_THE_LOG = 64 * 10**6  # while cases are deleted


def set_aside(home: Path) -> None:
    """Fill the reserve file, if the disk has room to spare."""
    size = _needed(home)
    path = home / FILE
    if shutil.disk_usage(home).free > 3 * size:
        path.touch(mode=0o600)
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, size)


def free_if_needed(home: Path) -> None:
    """Delete the reserve file, if the disk is too full for an erasure."""
    if home.exists() and shutil.disk_usage(home).free < _needed(home):
        (home / FILE).unlink(missing_ok=True)


def _needed(home: Path) -> int:
    """A database or a commissioning is written afresh beside itself, one at a time."""
    rewritten = [*home.glob("*.sqlite"), *matching(home, "commissioned/**/*.zip")]
    return FOR_THE_LOG + max(
        (size for path in rewritten for size in file_stamp(path)[:1]), default=0
    )
