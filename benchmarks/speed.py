"""`make bench`: the appliance and each peer in turn, on the same images. Writes build/bench.json."""

import argparse
import json
import os
import platform
import random
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

import platformdirs

from appliance.config.settings import load_settings
from appliance.domain import Assessment, Case
from appliance.pipeline import Pipeline
from appliance.runtime.models import Models
from appliance.tables.labels import read_labels
from benchmarks import peers
from benchmarks.first_word import first_word
from benchmarks.stopwatch import drop_picture, native_time, panel_calls, seconds

TASK = "melanoma-vs-nevus"
APPLIANCE = [sys.executable, "-m", "appliance"]
# A data folder of its own, so that a site's commissioning is never replaced.
HOME = platformdirs.user_cache_path("second-reader") / "bench"
OUT = Path("build/bench.json")
Figures = dict[str, Any]


def against(ours: float, peer: float, cases: int) -> Figures:
    return {"ratio": peer / ours, "ours_seconds": ours, "peer_seconds": peer, "cases": cases}


def judge(pipeline: Pipeline, case: Case) -> tuple[float, Assessment]:
    drop_picture(pipeline.models)
    start, result = time.perf_counter(), pipeline.assess(case)
    return time.perf_counter() - start, result


def whole_cases(full: Pipeline, cases: list[Case], few: int) -> Figures:
    auto, single = (
        Pipeline(full.models, TASK, name, full.commissioning) for name in ("auto", "single")
    )
    with native_time() as inside:
        slow, argued = zip(*(judge(full, case) for case in cases), strict=True)
    quick, screened = zip(*(judge(auto, case) for case in cases), strict=True)
    return {
        # Means, since the median of `auto` is that of a case which the tools settle.
        "auto_vs_contrastive": against(fmean(quick), fmean(slow), len(cases))
        | {
            "settled_by_tools": sum(not result.turns for result in screened),
            "same_outcome": sum(a.label == b.label for a, b in zip(argued, screened, strict=True)),
        },
        "contrastive_seconds": median(slow),
        "one_look_seconds": median(judge(single, case)[0] for case in cases[:few]),
        "share_outside_runtimes": 1 - sum(inside) / sum(slow),
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def language_peers(full: Pipeline, cases: list[Case], native: str | None) -> Figures:
    models, figures = full.models, Figures(vs_llama_server=None)
    replays = {"vs_chat_handler": peers.chat_handler(models)}
    if program := shutil.which("llama-server"):
        replays["vs_llama_server"] = peers.llama_server(models, program, slots=4)
    else:
        print("llama-server is not on the PATH, so it is not measured.")
    if native:
        replays["vs_native_server"] = peers.llama_server(models, native, slots=4)
        replays["vs_native_server_one_slot"] = peers.llama_server(models, native, slots=1)
    ours, calls = zip(*(panel_calls(full, case) for case in cases), strict=True)
    for key, peer in replays.items():
        print(f"Timing {key}.", flush=True)
        with peer as replay:
            pairs = zip(cases, calls, strict=True)
            theirs = [seconds(replay, case.picture.image, own) for case, own in pairs]
        figures[key] = against(median(ours), median(theirs), len(cases))
    return figures


def encoder_peer(models: Models, cases: list[Case]) -> Figures:
    """Ours includes resizing each image. PyTorch is handed the pixels ready."""
    images = [case.picture.image for case in cases]
    theirs, device = peers.torch_seconds(models, images)
    ours = sum(median(seconds(each.encode, image) for image in images) for each in models.encoders)
    return {"vs_torch": against(ours, theirs, len(cases)) | {"peer_device": device}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with commission.csv and test.csv")
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--peer-cases", type=int, default=3)
    parser.add_argument("--native-server", help="a llama-server that was built for this machine")
    options = parser.parse_args()
    os.environ["APPLIANCE_HOME"] = str(HOME)
    table = options.data / "commission.csv"
    if subprocess.run([*APPLIANCE, "commission", table, "--task", TASK]).returncode:
        raise SystemExit(f"The benchmark could not commission {TASK} on {table}.")

    models = Models(load_settings())
    full = Pipeline(models, TASK, "contrastive")
    rows = read_labels(options.data / "test.csv", full.task)
    rows = [row for row in rows if row.label in full.task.names]
    sample = random.Random(0).sample(rows, min(options.cases, len(rows)))
    cases, few = [Case(row.name, row.load()) for row in sample], options.peer_cases
    machine = {"processor": platform.machine(), "threads": models.settings.threads}
    figures: Figures = {"machine": machine | {"devices": full.warm_up()}}
    print(f"Judging {len(cases)} cases with each protocol.", flush=True)
    figures |= whole_cases(full, cases, few)
    figures |= encoder_peer(models, cases)
    figures |= language_peers(full, cases[:few], options.native_server)
    models.close()
    figures["first_word"] = first_word(HOME, TASK, cases[: few + 1])
    starts = (seconds(subprocess.check_output, [*APPLIANCE, "--help"]) for _ in range(7))
    figures["help_seconds"] = median(starts)
    OUT.parent.mkdir(exist_ok=True)
    OUT.write_text(json.dumps(figures, indent=1))
    print(OUT.read_text())


if __name__ == "__main__":
    main()
