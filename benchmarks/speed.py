"""`make bench`: the appliance and each peer in turn, on the same images. Writes build/bench.json."""

import argparse
import json
import platform
import random
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from appliance.config.settings import load_settings
from appliance.domain import Case
from appliance.pipeline import Pipeline
from appliance.protocols.panel import Panel
from appliance.runtime.llama import model as llama
from appliance.runtime.models import Models
from appliance.tables.labels import read_labels
from benchmarks import peers

TASK = "melanoma-vs-nevus"


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def against(ours: float, peer: float, cases: int) -> dict[str, float]:
    return {"ours_seconds": ours, "peer_seconds": peer, "ratio": peer / ours, "cases": cases}


@contextmanager
def native_time() -> Iterator[list[float]]:
    """Collects the time spent inside the two runtimes."""
    spent: list[float] = []

    def timed(real: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start, result = time.perf_counter(), real(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return call

    import onnxruntime
    from llama_cpp import mtmd_cpp

    owners = {
        "run": onnxruntime.InferenceSession,
        "llama_decode": sys.modules["llama_cpp"],
        "mtmd_helper_eval_chunk_single": mtmd_cpp,
    }
    with ExitStack() as stack:
        for name, owner in owners.items():
            stack.enter_context(patch.object(owner, name, timed(getattr(owner, name))))
        yield spent


def our_calls(pipeline: Pipeline, case: Case) -> tuple[float, list[peers.Stage]]:
    """The panel's time on a case, and its calls as a peer has to make them."""
    model, stages = pipeline.models.language(pipeline.models.default_language), list[peers.Stage]()
    generate, score = model.generate, model.score

    def generating(picture: Any, requests: Any) -> Any:
        filled = generate(picture, requests)
        stages.append([(r.prompt, f.tokens) for r, f in zip(requests, filled, strict=True)])
        return filled

    def scoring(picture: Any, questions: Any) -> Any:
        orders = [
            (q.prompt, order) for q in questions for order in llama.rotations(sorted(q.options))
        ]
        stages.append([(llama.lettered(prompt, order), 1) for prompt, order in orders])
        return score(picture, questions)

    panel = Panel(pipeline.look_at(case), pipeline.protocol.rules, lambda _: None)
    panel.tools.use_all(["concepts"])  # not a language-model call, so not timed
    with patch.object(model, "generate", generating), patch.object(model, "score", scoring):
        return seconds(pipeline.hear, panel), stages


def whole_cases(full: Pipeline, auto: Pipeline, cases: list[Case]) -> dict[str, Any]:
    times, first_words = list[float](), list[float]()
    with native_time() as inside:
        for case in cases:
            start, spoken = time.perf_counter(), list[float]()
            full.assess(case, lambda _: spoken.append(time.perf_counter()))  # noqa: B023
            times.append(time.perf_counter() - start)
            first_words.append(spoken[0] - start)
    quick = [seconds(auto.assess, case) for case in cases]
    return {
        "auto_vs_contrastive": against(
            sum(quick) / len(cases), sum(times) / len(cases), len(cases)
        ),
        "contrastive_seconds": median(times),
        "first_turn_seconds": median(first_words),
        "share_outside_runtimes": 1 - sum(inside) / sum(times),
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help=f"cases that {TASK} was not commissioned on")
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--peer-cases", type=int, default=3)
    options = parser.parse_args()
    models = Models(load_settings())
    full, auto = (Pipeline(models, TASK, protocol) for protocol in ("contrastive", "auto"))
    if full.standing.doubt:
        raise SystemExit(f"Commission {TASK} first: `auto` settles nothing until then.")
    rows = [row for row in read_labels(options.labels, full.task) if row.label in full.task.names]
    cases = [Case(row.name, row.load()) for row in random.Random(0).sample(rows, options.cases)]
    devices = full.warm_up()
    figures = whole_cases(full, auto, cases)

    few = cases[: options.peer_cases]
    ours = [our_calls(full, case) for case in few]
    replays = {"vs_chat_handler": peers.chat_handler(models)}
    if program := shutil.which("llama-server"):
        replays["vs_llama_server"] = peers.llama_server(models, program)
    else:
        figures["vs_llama_server"] = None
        print("llama-server is not on the PATH, so it was not measured.")
    for key, peer in replays.items():
        with peer as replay:
            theirs = [
                seconds(replay, c.picture.image, calls)
                for c, (_, calls) in zip(few, ours, strict=True)
            ]
        figures[key] = against(median(own for own, _ in ours), median(theirs), len(few))

    encoders = sum(
        median(seconds(e.encode, c.picture.image) for c in cases) for e in models.encoders
    )
    figures["vs_torch"] = against(encoders, peers.torch_seconds(models), len(cases))
    command = [sys.executable, "-m", "appliance", "--help"]
    figures["help_seconds"] = median(seconds(subprocess.check_output, command) for _ in range(7))
    figures["machine"] = {
        "platform": platform.machine(),
        "threads": models.settings.threads,
        "devices": devices,
    }
    Path("build").mkdir(exist_ok=True)
    Path("build/bench.json").write_text(json.dumps(figures, indent=1))
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
