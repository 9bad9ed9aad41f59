"""The data folder's size, and how long a clinician waits while the store is busy.

Usage: python -m benchmarks.storage IMAGES PHOTOGRAPHS CHECKOUT...

Photographs of 12 megapixels are made from nine of the images in the folder IMAGES, with sensor
noise. The server of each CHECKOUT gets the same ones from a watched folder. It is then backed up,
erases a patient, clears 200 uploads, and judges and releases an uploaded batch of 200. Meanwhile a
clinician opens an image ten times a second, which is audited and so needs the write lock. Only the
command and the server are used, so that any release since 0.2.0 can be measured.
"""

import compileall
import io
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from PIL import Image

from tests.released import sites
from tests.server import PASSWORD
from tests.support import COMMAND, free_port

SIZE = (4032, 3024)
UPLOADS = 200  # that are cleared, and as many that are judged
RELEASED = Path(sites.__file__).with_name("v0_2_0")
WATCH = """[[watch]]
folder = "{}"
task = "{}"
protocol = "tools"
pattern = "{{patient}}_*"
quiet_seconds = 1
"""


def photographs(images: Path) -> Iterator[bytes]:
    """One JPEG again and again, with other steps of its quantisation, so that its pixels differ."""
    picture = Image.new("RGB", SIZE)
    width, height = SIZE[0] // 3, SIZE[1] // 3
    for number, path in enumerate(sorted(images.iterdir())[:9]):
        tile = Image.open(path).convert("RGB").resize((width, height))
        picture.paste(tile, (number % 3 * width, number // 3 * height))
    random = np.random.default_rng(0)
    pixels = np.asarray(picture) + random.normal(0, 3.4, (*SIZE[::-1], 1))
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    table = file.getvalue().index(b"\xff\xdb") + 6
    for number in range(2**14):
        data = bytearray(file.getvalue())
        for bit in range(14):
            data[table + bit] += number >> bit & 1
        yield bytes(data)


@contextmanager
def served(home: Path) -> Iterator[httpx.Client]:
    """Start a server, and yield a client that is logged in."""
    port = free_port()
    command = [*COMMAND, "serve", "--port", str(port)]
    with (
        subprocess.Popen(command, env=os.environ | {"APPLIANCE_HOME": str(home)}) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client,
    ):
        try:
            while not client.cookies and server.poll() is None:
                time.sleep(1)
                with suppress(httpx.TransportError):
                    client.post("/login", data={"username": "reader", "password": PASSWORD})
            yield client
        finally:
            server.terminate()


@contextmanager
def timed(name: str, client: httpx.Client) -> Iterator[None]:
    """Print how long the block takes, and the longest that the clinician waits meanwhile."""
    done = threading.Event()

    def clinician() -> float:
        waits = list[float]()
        while not (waits and done.wait(0.1)):
            asked = time.perf_counter()
            client.get("/own/case/1/image.png").raise_for_status()
            client.post("/own/me").raise_for_status()  # as a click does, to keep the session
            waits.append(time.perf_counter() - asked)
        return max(waits)

    with ThreadPoolExecutor(1) as pool:
        longest, began = pool.submit(clinician), time.perf_counter()
        try:
            yield
        finally:
            took = time.perf_counter() - began
            done.set()
        print(f"{name:20}{took:7.2f} s; longest wait {longest.result():.2f} s", flush=True)


def wait_for_results(home: Path, source: str, count: int) -> None:
    """Wait until so many images from this source have a result, and no batch is held."""
    query = """SELECT count(*) >= ? AND NOT EXISTS (SELECT 1 FROM batches WHERE NOT released)
        FROM cases WHERE source LIKE ? AND file LIKE 'P%.jpg' AND result"""
    with closing(sqlite3.connect(home / "store.sqlite")) as db:
        while not db.execute(query, (count, f"{source}%")).fetchall()[0][0]:
            time.sleep(1)


def judge_uploads(client: httpx.Client, events: list[dict[str, Any]]) -> None:
    """Press the Batch page's button, which is one of these events of the pages."""
    shown = client.get("/own/tray/batch").json()["version"]
    submit = next(event["id"] for event in events if "trayVersion('batch')" in (event["js"] or ""))
    call = {"fn_index": submit, "data": [shown, sites.TASK, "tools", ""], "session_hash": "x"}
    answer = client.post("/gradio_api/run/predict", json=call).text
    assert "accepted" in answer, answer


def measure(folder: Path, images: Path, count: int) -> None:
    share, backups = folder / "share", folder / "backups"
    share.mkdir()
    backups.mkdir()
    home = sites.restore(RELEASED, folder / "home")
    (home / "config.toml").write_text(WATCH.format(share, sites.TASK))
    supply = enumerate(photographs(images))

    def drop(many: int) -> None:
        for number, data in islice(supply, many):
            (share / f"P{number // 4}_{number}.jpg").write_bytes(data)

    def upload() -> None:
        for number, data in islice(supply, min(count, UPLOADS)):
            name = {"x-file-name": f"P{number}.jpg"}
            client.post("/own/tray/batch", content=data, headers=name).raise_for_status()

    def back_up(name: str) -> None:
        takes_a_folder = (home / "images").exists()
        with timed(name, client):
            sites.command(home, "backup", backups if takes_a_folder else backups / name)

    drop(count)
    with served(home) as client:
        with timed("Watched folder", client):
            wait_for_results(home, "folder", count)
        time.sleep(35)  # until the server has tidied up
        size = sum(path.stat().st_size for path in home.rglob("*") if path.name != "reserve")
        print(f"{'Data folder':20}{size / 10**6:7.0f} MB, without the reserve", flush=True)
        back_up("First backup")
        drop(1)
        wait_for_results(home, "folder", count + 1)
        back_up("Second backup")
        with timed("Erasure", client):
            sites.command(home, "erase", "P1", "--yes")
        upload()
        with timed("Clear", client):
            client.delete("/own/tray/batch").raise_for_status()
        upload()
        events = client.get("/config").json()["dependencies"]
        with timed("Uploaded batch", client):
            judge_uploads(client, events)
            wait_for_results(home, "batch", min(count, UPLOADS))


def main() -> None:
    images, count = Path(sys.argv[1]).absolute(), int(sys.argv[2])
    for checkout in [Path(name).absolute() for name in sys.argv[3:]]:
        print(f"{count} photographs with {checkout}", flush=True)
        os.chdir(checkout)
        compileall.compile_dir(checkout / "appliance", quiet=1)  # as an installation does
        os.environ["PYTHONPATH"] = str(checkout)
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), images, count)


if __name__ == "__main__":
    main()
