"""`appliance doctor --gpu`: runs every CUDA path, compares it with the CPU, and times it.

It uses drawn images and an empty data folder, so its report holds nothing of a patient. Each card
is tried in a process of its own, as a worker would be, because a CUDA fault ends the process.
"""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime

from appliance import __version__
from appliance.clinic.operations.doctor import HealthCheck, egress, is_serving, run_check
from appliance.config.settings import Settings
from appliance.domain import Case, Picture, SetupError, Vector
from appliance.evaluation.synthetic import draw
from appliance.pipeline import Pipeline
from appliance.protocols.forms import Reading
from appliance.runtime import devices, gpus
from appliance.runtime.batches import BATCH
from appliance.runtime.gpus import Gpu
from appliance.runtime.hardware import on_all_cores
from appliance.runtime.language import FormRequest, MultipleChoice
from appliance.runtime.models import Models
from appliance.runtime.services import Services
from appliance.runtime.weights import Weights

ROUNDING = 1e-3  # between two fp32 runs, as a share of the output
SCORE_GAP = 0.1  # in probability; llama.cpp rounds its activations differently on each device
QUESTIONS = [
    MultipleChoice("What colour is the spot?", ("brown", "green", "blue")),
    MultipleChoice("Is its edge ragged?", ("yes", "no")),
]


def run_gpu_checks(settings: Settings) -> Iterator[HealthCheck]:
    """Check and time every CUDA path on each card."""
    if is_serving(settings):
        raise SetupError("Stop the server first: this loads every model, and needs the GPU alone.")
    if settings.device == "cuda":  # one runtime is timed although the other cannot use the card
        settings = settings.model_copy(update={"device": "auto"})
    weights = Weights(settings)
    yield HealthCheck(
        "software",
        "ok",
        f"Second Reader {__version__}, ONNX Runtime {onnxruntime.__version__}, "
        f"llama-cpp-python {version('llama-cpp-python')}, {settings.threads} threads",
    )
    cards = devices.worker_cards(settings, weights.gpu_need_gb())
    if not cards:
        yield HealthCheck("GPU", "FAILED", devices.vision_obstacle(settings) or gpus.why_none())
        return
    for card in gpus.visible():
        about = f"{card}, compute capability {card.capability}, driver {card.driver}"
        yield HealthCheck(f"GPU {card.index}", "ok" if card in cards else "skipped", about)
    for card in cards:  # in turn, or they would slow each other's runs on the CPU
        yield from _in_a_process(settings, card, f"GPU {card.index}: " if len(cards) > 1 else "")


def _in_a_process(settings: Settings, card: Gpu, prefix: str) -> Iterator[HealthCheck]:
    with TemporaryDirectory() as home:
        emptied = {"home": Path(home), "plugins": (), "prompts": ()}
        child = subprocess.run(
            [sys.executable, "-P", "-m", "appliance.clinic.operations.gpu_check"],
            input=settings.model_copy(update=emptied).model_dump_json(),
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": card.uuid},
        )
    begun = "start"
    for line in child.stdout.splitlines():
        if line.startswith("{"):  # native code prints too
            told = json.loads(line)
            begun = told["name"]
            if "verdict" in told:
                yield HealthCheck(**told | {"name": prefix + begun})
    if child.returncode:
        ended = f"The process ended here with status {child.returncode}."
        yield HealthCheck(prefix + begun, "FAILED", ended)


def _paths(gpu: Services, cpu: Models) -> Iterator[tuple[str, Callable[[], str]]]:
    settings = gpu.settings
    models = gpu.models
    for name in models.weights.needed():
        kind = settings.spec(name).kind
        if kind == "language":
            yield f"{name} scores", partial(_scores, models, cpu, name)
            yield f"{name} writing", partial(_writing, models, name)
        else:
            yield name, partial(_graph, models, cpu, name)
    if settings.spec(settings.main_encoder).trimmed:
        yield "batches", partial(_batches, models, settings.main_encoder)
    for protocol in ("tools", "contrastive", "care", "debate"):
        yield f"protocol {protocol}", partial(_protocol, gpu, protocol)
    yield "memory", partial(_memory, models.weights)
    yield "seal", _seal


def _graph(gpu: Models, cpu: Models, name: str) -> str:
    settings = gpu.weights.settings
    spec = settings.spec(name)
    image = draw("ragged", 0)

    def run(models: Models) -> Any:
        if spec.kind == "embedder":
            return models.embedder.embed(["a dermoscopic image of a melanoma"])
        outputs = models.image_model(name, spec.kind).encode(image, (), fp32=True)
        return np.concatenate([output.ravel() for output in outputs.values()])

    _require_cuda(gpu, name, devices.vision_obstacle(settings))
    found = run(gpu)
    expected = run(cpu)
    gap = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    times = f"{_timed(partial(run, gpu), 9)} (CPU {_timed(partial(run, cpu), 9)})"
    return _within(f"{times}; differs from the CPU by {gap:.1e} of its output", gap, ROUNDING)


def _batches(gpu: Models, name: str) -> str:
    """The main encoder as commissioning runs it, against one image a call."""
    _require_cuda(gpu, name, devices.vision_obstacle(gpu.weights.settings))
    encoder = gpu.image_model(name)
    images = [draw("ragged", seed) for seed in range(4 * BATCH)]

    def run(batched: bool) -> list[dict[str, Vector]]:
        encode = partial(encoder.encode, outputs=(), threads=1, fp32=True, batched=batched)
        return list(on_all_cores(encode, images, 2 * BATCH))

    gap = max(
        float(np.linalg.norm(found[key] - alone[key]) / np.linalg.norm(alone[key]))
        for found, alone in zip(run(True), run(False), strict=True)
        for key in alone
    )
    batched, singly = (_timed(partial(run, each), 3) for each in (True, False))
    times = f"{batched} for {len(images)} images (one a call {singly})"
    return _within(f"{times}; they differ by {gap:.1e} of an output", gap, ROUNDING)


def _scores(gpu: Models, cpu: Models, name: str) -> str:
    weights = gpu.weights
    _require_cuda(gpu, name, devices.language_obstacle(weights.settings, weights.gpu_need_gb()))

    def run(models: Models, pictures: Iterator[Picture], answers: list[float]) -> None:
        for scores in models.language(name).score(next(pictures), QUESTIONS):
            answers += scores.values()

    found = list[float]()
    expected = list[float]()
    on_gpu = partial(run, gpu, _pictures(), found)
    on_cpu = partial(run, cpu, _pictures(), expected)
    first = _timed(on_gpu, 1)
    later = _timed(on_gpu, 3)
    with closing(cpu):
        cpu.language(name)
        times = f"{later} an image (the first {first}, CPU {_timed(on_cpu, 1)})"
    gap = np.abs(np.subtract(found[: len(expected)], expected)).max()
    return _within(f"{times}; probabilities differ from the CPU's by {gap:.3f}", gap, SCORE_GAP)


def _writing(gpu: Models, name: str) -> str:
    """Four branches at once, as in a debate."""
    _require_cuda(gpu, name, "See its scores.")
    requests = [FormRequest("Describe the spot.", Reading, 0.7, seed) for seed in range(4)]
    model = gpu.language(name)
    picture = next(_pictures())
    model.generate(picture, requests)
    started = time.perf_counter()
    tokens = sum(filled.tokens for filled in model.generate(picture, requests))
    return f"{tokens / (time.perf_counter() - started):.0f} tokens a second over four branches"


def _protocol(services: Services, protocol: str) -> str:
    pipeline = Pipeline(services, "melanoma-vs-nevus", protocol)
    pictures = _pictures()
    on_cpu = [name for name, device in pipeline.warm_up().items() if device != "cuda"]

    def run() -> None:
        if faults := pipeline.read(Case("drawn shape", next(pictures))).faults:
            raise SetupError(faults[0].text)

    run()
    but = f", with {' and '.join(on_cpu)} on the CPU" if on_cpu else ""
    return f"{_timed(run, 3)} a case, not commissioned{but}"


def _memory(weights: Weights) -> str:
    (card,) = gpus.visible()
    expected = f"the appliance allows {weights.gpu_need_gb():.1f} GB for these models"
    return f"{gpus.used_gb(card):.1f} GB of the card are in use; {expected}"


def _seal() -> str:
    """After all else, so that the driver's own threads are there. It calls only itself."""
    egress()
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as caller:
        try:
            caller.connect(listener.getsockname())
        except PermissionError:
            threads = [file.read_text() for file in Path("/proc/self/task").glob("*/status")]
            if all("\nSeccomp:\t2" in status for status in threads):
                return f"all of this ran sealed; each of {len(threads)} threads has the filter"
    raise SetupError("NOT enforced: a thread can make connections.")


def _require_cuda(models: Models, name: str, obstacle: str | None) -> None:
    if models.device_of(name, fp32=True) != "cuda":
        raise SetupError(f"On the CPU. {obstacle or 'The GPU is full, or CUDA did not start.'}")


def _within(finding: str, gap: float, limit: float) -> str:
    if not gap <= limit:
        raise SetupError(f"{finding}, and the limit is {limit}")
    return finding


def _pictures() -> Iterator[Picture]:
    """Each is new to the caches, and none is square."""
    return (Picture(draw("ragged", seed).resize((600, 450))) for seed in range(100))


def _timed(work: Callable[[], object], runs: int) -> str:
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return f"{median(seconds) * 1000:,.1f} ms"


def main() -> None:
    """Says what it begins, and then how that went, as JSON lines."""
    settings = Settings(**json.loads(sys.stdin.read()))
    cpu = Models(devices.on_cpu(settings))
    with closing(Services.open(settings)) as services:
        for name, path in _paths(services, cpu):
            print(json.dumps({"name": name}), flush=True)
            try:
                check = run_check(name, path)
            except Exception as error:  # the runtimes' errors share no base class
                check = HealthCheck(name, "FAILED", f"{type(error).__name__}: {error}"[:500])
            print(json.dumps(asdict(check)), flush=True)


if __name__ == "__main__":
    main()
