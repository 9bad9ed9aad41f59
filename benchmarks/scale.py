"""Time a file and peak memory of `appliance score`, for folders of different sizes.

Usage: python -m benchmarks.scale TASK IMAGE_FOLDER SIZE... [--encode-once]
The folder's images are linked again and again. With --encode-once each distinct image goes through
the encoders once, before the clock starts: their cost is the same for every file and would hide the rest.
"""

import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import typer

from appliance.cli.score import score
from appliance.tools import features, look

DISTINCT = 50


def one_run(task: str, images: Path, size: int, encode_once: bool) -> None:
    sources = sorted(images.resolve().iterdir())[:DISTINCT]
    with tempfile.TemporaryDirectory() as name, Path(os.devnull).open("w") as quiet:

        def run(folder: Path, count: int) -> float:
            folder.mkdir()
            for number, source in zip(range(count), itertools.cycle(sources), strict=False):
                (folder / f"{number}.jpg").symlink_to(source)
            start = time.perf_counter()
            with suppress(typer.Exit), redirect_stdout(quiet):
                score([folder], task, "tools", out=folder.with_suffix(".csv"))
            return time.perf_counter() - start

        with patch.object(
            look, "extract", features.cached_features if encode_once else features.extract
        ):
            run(Path(name, "warm"), DISTINCT)
            spent = run(Path(name, "timed"), size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{size} files: {1000 * spent / size:.1f} ms a file, peak {peak:.0f} MB")


def main() -> None:
    flags = [word for word in sys.argv if word == "--encode-once"]
    task, images, *sizes = (word for word in sys.argv[1:] if word not in flags)
    if len(sizes) == 1:
        return one_run(task, Path(images), int(sizes[0]), bool(flags))
    for size in sizes:  # each in a process of its own, for its own peak
        subprocess.run(
            [sys.executable, "-m", "benchmarks.scale", task, images, size, *flags], check=True
        )
    return None


if __name__ == "__main__":
    main()
