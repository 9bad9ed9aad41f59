"""What this machine has."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from appliance.config.manifest import ProfileName, manifest


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def cores_for_the_models() -> Iterator[None]:
    """NumPy's threads spin after each product, which slowed the next model call by a tenth."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _gpus() -> dict[str, float]:
    """Memory in GB, by the identifier that CUDA_VISIBLE_DEVICES takes."""
    query = ["nvidia-smi", "--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
        return {
            name: float(mb) / 1024 for name, mb in (line.split(",") for line in lines.splitlines())
        }
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}


def gpu_names() -> list[str]:
    """The NVIDIA GPUs that this process may use."""
    visible = os.getenv("CUDA_VISIBLE_DEVICES")
    if visible is None or not _gpus():
        return list(_gpus())
    return [name for name in visible.split(",") if name not in ("", "-1")]


def gpu_memory_gb() -> float:
    """Of the largest; 0 if there is none."""
    return max(_gpus().values()) if gpu_names() else 0


def best_profile() -> ProfileName:
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return next(
        name
        for name, profile in manifest().profiles.items()
        if gpu_memory_gb() >= profile.gpu_memory_gb and memory_gb >= profile.memory_gb
    )
