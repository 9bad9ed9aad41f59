"""`make bench`: the appliance and each peer in turn, on the same images. Writes build/bench.json."""

import argparse
import json
import os
import platform
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import platformdirs

import appliance
from appliance.config.settings import load_settings
from appliance.config.tasks import load_task
from appliance.domain import Case
from appliance.pipeline import Pipeline
from appliance.runtime.services import Services
from appliance.tables.labels import read_labels
from benchmarks import peers, release
from benchmarks.page import page_times
from benchmarks.release import TASK, Figures, against
from benchmarks.stopwatch import drop_picture, panel_calls, seconds

# Data folders of its own, so that a site's commissioning is never replaced.
WORK = platformdirs.user_cache_path("second-reader") / "bench"
OUT = Path("build/bench.json")


def whole_cases(services: Services, cases: list[Case]) -> Figures:
    figures = {}
    for name in ("tools", "contrastive", "debate", "single", "care"):
        pipeline, times = Pipeline(services, TASK, name), []
        pipeline.warm_up()
        for case in cases:
            drop_picture(services)
            times.append(seconds(pipeline.read, case))
        figures[name] = median(times)
    return {"case_seconds": figures}


def python_api(files: list[Path]) -> Figures:
    def run(some: list[Path]) -> float:
        start = time.perf_counter()
        results = list(appliance.score(some, TASK, "tools"))
        return (time.perf_counter() - start) / len(results)

    return {"api_seconds_an_image": {"one": run(files[:1]), "many": run(files)}}


def language_peers(services: Services, cases: list[Case], replays: dict[str, Any]) -> Figures:
    """Each ratio is for the peer's own tokens, and `as_shipped` for `care` as users run it."""
    care, figures = Pipeline(services, TASK, "care"), {}
    care.warm_up()
    ours, calls = zip(*(panel_calls(care, case) for case in cases), strict=True)
    shipped = median(panel_calls(care, case, twice=False)[0] for case in cases)
    for key, peer in replays.items():
        with peer as replay:
            pairs = zip(cases, calls, strict=True)
            theirs = median(seconds(replay, case.picture.image, own) for case, own in pairs)
        figures[key] = against(median(ours), theirs, len(cases))
        figures[key] |= {"as_shipped": against(shipped, theirs, len(cases))}
    return figures


def native_server(services: Services, cases: list[Case], program: str | None) -> Figures:
    if not program:
        return {}
    slots = {"vs_native_server": 4, "vs_native_server_one_slot": 1}
    replays = {key: peers.llama_server(services, program, n) for key, n in slots.items()}
    return language_peers(services, cases, replays)


def encoder_peer(services: Services, cases: list[Case]) -> Figures:
    """Ours includes resizing each image. PyTorch is handed the pixels ready."""
    images, encoder = [c.picture.image for c in cases], services.models.image_model("dinov2-fast")
    theirs, device = peers.torch_seconds(services, encoder, images)
    ours = median(seconds(encoder.encode, image, ()) for image in images)
    return {"vs_torch": against(ours, theirs, len(cases)) | {"peer_device": device}}


def main() -> None:
    parts = ("release", "cases", "api", "page", "torch", "peers", "server")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with commission.csv and test.csv")
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--argued-cases", type=int, default=5)
    parser.add_argument("--native-server", help="a llama-server that was built for this machine")
    parser.add_argument(
        "--only", nargs="+", choices=parts, default=parts, help="the first makes the data folder"
    )
    options = parser.parse_args()

    os.environ["APPLIANCE_HOME"] = str(home := WORK / "ours")
    task, table = load_task(home, TASK), options.data.resolve() / "commission.csv"
    rows = read_labels(table.with_name("test.csv"), task)
    sample, few = random.Random(0).sample(rows, min(options.cases, len(rows))), options.argued_cases
    files, cases = [Path(row.name) for row in sample], [Case(r.name, r.load()) for r in sample[:40]]
    services = Services.open(load_settings())
    work = {
        "release": lambda: release.compare(WORK, table, len(read_labels(table, task)), files, few),
        "cases": lambda: whole_cases(services, cases[:few]),
        "api": lambda: python_api(files),
        "page": lambda: page_times(WORK, table, files),
        "torch": lambda: encoder_peer(services, cases),
        "peers": lambda: language_peers(
            services, cases[:3], {"vs_chat_handler": peers.chat_handler(services)}
        ),
        "server": lambda: native_server(services, cases[:3], options.native_server),
    }
    figures: Figures = {
        "machine": {"processor": platform.machine(), "threads": services.settings.threads}
    }
    starts = (
        seconds(subprocess.check_output, [sys.executable, "-m", "appliance", "--help"])
        for _ in range(7)
    )
    figures["help_seconds"] = median(starts)
    OUT.parent.mkdir(exist_ok=True)
    for part in options.only:
        print(f"Timing: {part}.", flush=True)
        figures |= work[part]()
        OUT.write_text(json.dumps(figures, indent=1))
    print(OUT.read_text())


if __name__ == "__main__":
    main()
