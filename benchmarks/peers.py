"""Replays our own calls through llama.cpp's stock interfaces, and times the encoders in PyTorch."""

import io
import json
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL.Image import Image, Resampling

from appliance.reports.pages import data_uri
from appliance.runtime.hardware import gpu_names
from appliance.runtime.models import Models

Stage = list[tuple[str, int]]  # independent calls: a prompt, and the tokens to write
SLOTS, PORT = 4, 18_431
TORCH = """
import json, statistics, sys, time, torch, transformers
torch.set_num_threads(int(sys.argv[1]))
device, total = "cuda" if torch.cuda.is_available() else "cpu", 0
for source, revision, size in json.loads(sys.argv[2]):
    model = transformers.AutoModel.from_pretrained(source, revision=revision).eval().to(device)
    tower, times = getattr(model, "vision_model", model), []
    for _ in range(12):
        start = time.perf_counter()
        with torch.inference_mode():
            tower(pixel_values=torch.rand(1, 3, size, size, device=device)).pooler_output.cpu()
        times.append(time.perf_counter() - start)
    total += statistics.median(times[2:])
print(total)
"""


def _messages(models: Models, image: Image, prompt: str) -> Any:
    scale, file = models.settings.spec(models.default_language).size / max(image.size), io.BytesIO()
    image.resize(
        (round(image.width * scale), round(image.height * scale)), Resampling.LANCZOS
    ).save(file, "PNG")
    picture = {"type": "image_url", "image_url": {"url": data_uri("png", file.getvalue())}}
    return [{"role": "user", "content": [picture, {"type": "text", "text": prompt}]}]


def _files(models: Models) -> tuple[Path, Path]:
    folder = models.settings.models / models.default_language
    return folder / "model.gguf", folder / "mmproj.gguf"


@contextmanager
def chat_handler(models: Models) -> Iterator[Any]:
    from llama_cpp import Llama
    from llama_cpp.llama_chat_format import MTMDChatHandler

    (weights, projector), threads = _files(models), models.settings.threads
    handler = MTMDChatHandler(clip_model_path=str(projector), verbose=False)
    options: dict[str, Any] = {
        "n_threads": threads,
        "n_threads_batch": threads,
        "n_gpu_layers": -1 if gpu_names() else 0,
    }
    model = Llama(str(weights), chat_handler=handler, n_ctx=4096, verbose=False, **options)

    def replay(image: Image, stages: list[Stage]) -> None:
        for prompt, tokens in (call for stage in stages for call in stage):
            messages = _messages(models, image, prompt)
            model.create_chat_completion(
                messages, temperature=0, max_tokens=tokens, logit_bias={model.token_eos(): -100}
            )

    try:
        yield replay
    finally:
        model.close()


@contextmanager
def llama_server(models: Models, program: str) -> Iterator[Any]:
    (weights, projector), url = _files(models), f"http://127.0.0.1:{PORT}"
    command = [program, "-m", str(weights), "--mmproj", str(projector), "--port", str(PORT)]
    command += [
        "--threads",
        str(models.settings.threads),
        "--parallel",
        str(SLOTS),
        "--ctx-size",
        "8192",
    ]

    def ask(image: Image, prompt: str, tokens: int) -> None:
        body = {
            "messages": _messages(models, image, prompt),
            "max_tokens": tokens,
            "temperature": 0,
            "cache_prompt": True,
            "ignore_eos": True,
        }
        request = urllib.request.Request(
            f"{url}/v1/chat/completions",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        urllib.request.urlopen(request).read()

    def replay(image: Image, stages: list[Stage]) -> None:
        with ThreadPoolExecutor(SLOTS) as pool:
            for stage in stages:
                list(pool.map(lambda call: ask(image, *call), stage))

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _ready(url):
                if server.poll() is not None:
                    raise SystemExit(f"{program} did not start.")
                time.sleep(0.3)
            yield replay
        finally:
            server.kill()


def _ready(url: str) -> bool:
    try:
        return bool(urllib.request.urlopen(f"{url}/health").read())
    except OSError:
        return False


def torch_seconds(models: Models) -> float:
    """One pass through each encoder, in the export environment. It fetches the checkpoints."""
    specs = [(models.settings.spec(e.name), e.facts["size"]) for e in models.encoders]
    sources = json.dumps([(spec.source, spec.revision, size) for spec, size in specs])
    python = models.settings.models / ".work" / "env" / "bin" / "python"
    command = [str(python), "-c", TORCH, str(models.settings.threads), sources]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
