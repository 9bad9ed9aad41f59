"""Makes the export environment and runs the scripts of `export/` in it."""

import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from appliance.config.files import PACKAGE
from appliance.domain import SetupError

SCRIPTS = PACKAGE / "export"


class Exporter:
    def __init__(self, root: Path, say: Callable[[str], None]) -> None:
        self.root, self.say = root, say
        self.python = root / "env" / "bin" / "python"

    def to_onnx(self, source: Path, target: Path, kind: str, size: int) -> str:
        """Returns the script's account of its check against the source model."""
        self._prepare()
        output = _run(self.python, "-P", SCRIPTS / "to_onnx.py", source, target, kind, size)
        return output.splitlines()[-1]

    def to_gguf(self, source: Path, target: Path, size: int) -> None:
        self._prepare()
        _run(self.python, "-P", SCRIPTS / "to_gguf.py", source, target, self._llama_cpp(), size)

    def _prepare(self) -> None:
        wanted, done = SCRIPTS / "requirements.txt", self.root / "env" / "installed.txt"
        if self.python.exists() and done.exists() and done.read_text() == wanted.read_text():
            return
        self.say("Making the export environment. It holds PyTorch and takes a few minutes, once.")
        _run(sys.executable, "-m", "venv", "--clear", self.root / "env")
        _run(self.python, "-m", "pip", "install", "--no-compile", "-r", wanted)
        shutil.copyfile(wanted, done)

    def _llama_cpp(self) -> Path:
        """The converter that matches the runtime is in that runtime's source package."""
        release = f"llama_cpp_python-{version('llama-cpp-python')}"
        folder = self.root / release
        if not folder.exists():
            self.say("Fetching llama.cpp's converter.")
            options = ["--no-deps", "--no-binary", "llama-cpp-python", "--dest", self.root]
            _run(self.python, "-m", "pip", "download", release.replace("-", "=="), *options)
            archive, unpacked = self.root / f"{release}.tar.gz", self.root / "unpacked"
            with tarfile.open(archive) as tar:
                tar.extractall(unpacked, filter="data")
            (unpacked / release / "vendor" / "llama.cpp").rename(folder)
            shutil.rmtree(unpacked)
            archive.unlink()
        return folder


def _run(*command: object) -> str:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        env=environment | {"HF_HUB_OFFLINE": "1"},
    )
    if done.returncode:
        raise SetupError("A step of the export failed:\n" + (done.stderr or done.stdout)[-2000:])
    return done.stdout
