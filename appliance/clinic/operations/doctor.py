"""The checks of `appliance doctor`. Each one does the real thing."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Literal

from filelock import FileLock, Timeout

from appliance.clinic import audit, lost_commissionings
from appliance.clinic.database import Store
from appliance.clinic.jobs import job_queue
from appliance.clinic.operations import integrity
from appliance.config.settings import Settings
from appliance.config.tasks import task_files
from appliance.domain import Case, Picture, SetupError
from appliance.evaluation.synthetic import draw
from appliance.imaging import find_files
from appliance.pipeline import Pipeline
from appliance.runtime import devices, gpus
from appliance.runtime.egress import is_sealed
from appliance.runtime.services import Services
from appliance.runtime.weights import Weights
from appliance.tools import specialist_vqa
from appliance.tools.toolbox import TOOLS, Toolbox

PLACES = {"cuda": "on the GPU (CUDA)", "cpu": "on the CPU"}


@dataclass(frozen=True)
class HealthCheck:
    """One line of `appliance doctor`."""

    name: str
    verdict: Literal["ok", "WARNING", "FAILED", "skipped"]  # a warning: it works, but could better
    finding: str


def run_checks(settings: Settings) -> Iterator[HealthCheck]:
    """Check the seal, the store, the folders, each model, each task and each tool."""
    yield HealthCheck("data folder", "ok", str(settings.home))
    yield HealthCheck("models folder", "ok", str(settings.models))
    yield run_check("egress", egress)
    yield run_check("store", partial(_store, settings))
    yield from _folders(settings)
    yield from _missing_tables(settings)
    weights = Weights(settings)
    yield from _cards(weights)
    yield _profile(weights)
    # A second copy of the language model could take the memory that the server's needs.
    serving = is_serving(settings)
    beside = {"device": "cpu", "profile": weights.profile()} if serving else {}
    with closing(Services.open(settings.model_copy(update=beside))) as services:
        for name in weights.needed():
            yield _model(services, weights, name, serving)
            if settings.spec(name).kind == "language" and weights.installed(name):
                marks = services.models.marks(name)
                passed = marks.skills and marks.passed(*marks.skills)
                yield HealthCheck(f"{name} exam", "ok" if passed else "WARNING", str(marks))
        for task in sorted(task_files(settings.home)):
            yield run_check(task, partial(_commissioning, services, task))
        yield from _tools(services, serving)


def is_serving(settings: Settings) -> bool:
    """Whether a server is running on this data folder."""
    lock = settings.home / "locks" / "server"
    if not lock.parent.exists():
        return False
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True


def run_check(name: str, check: Callable[[], str]) -> HealthCheck:
    """Run one check, and report a SetupError as its failure."""
    try:
        return HealthCheck(name, "ok", check())
    except SetupError as error:
        return HealthCheck(name, "FAILED", str(error))


def egress() -> str:
    """Check that the kernel refuses outbound connections."""
    if not is_sealed():
        why = "APPLIANCE_SEAL is off" if sys.platform == "linux" else "it needs Linux"
        raise SetupError(f"NOT enforced: {why}.")
    return "enforced: the kernel (seccomp) refuses outbound connections and datagrams"


def _store(settings: Settings) -> str:
    with closing(Store(settings.home)) as store:
        integrity.check_all(store)
        verified = audit.verify(store)
    if verified.problem:
        raise SetupError(verified.problem)
    if settings.home.stat().st_mode & 0o022:
        raise SetupError(f"Other users can write to {settings.home}.")
    return f"files and audit log intact, {verified.entries} entries"


def _folders(settings: Settings) -> Iterator[HealthCheck]:
    wanted = [("watched folder", watch.folder, os.R_OK) for watch in settings.watch]
    if settings.outbox:
        wanted.append(("outbox", settings.outbox.folder, os.W_OK))
    if file := settings.monitoring.audit_file:
        wanted.append(("audit file's folder", file.parent, os.W_OK))
    for name, folder, right in wanted:
        if folder.is_dir() and os.access(folder, right | os.X_OK):
            yield HealthCheck(name, "ok", str(folder))
        else:
            yield HealthCheck(
                name, "FAILED", f"{folder} is not there, or this user may not use it."
            )


def _missing_tables(settings: Settings) -> Iterator[HealthCheck]:
    """Only a warning, since a table may come with the first images."""
    for watch in settings.watch:
        if watch.table and watch.folder.is_dir():
            names = (path.name.casefold() for path in find_files([watch.folder]))
            if watch.table.casefold() not in names:
                said = f"No file in {watch.folder} or its subfolders is named {watch.table}."
                yield HealthCheck("watched table", "WARNING", said)


def _cards(weights: Weights) -> Iterator[HealthCheck]:
    if not gpus.visible():
        yield HealthCheck("GPU", "ok", gpus.why_none())
    working = devices.worker_cards(weights.settings, weights.gpu_need_gb())
    for card in gpus.visible():
        use = "gets a worker" if card in working else "is not used"
        yield HealthCheck(f"GPU {card.index}", "ok", f"{card}, driver {card.driver}, {use}")


def _profile(weights: Weights) -> HealthCheck:
    """A profile that the hospital chose is no oversight."""
    advice = weights.advice()
    finding = f"{weights.profile()}. {advice}" if advice else weights.profile()
    return HealthCheck(
        "profile", "WARNING" if advice and not weights.settings.profile else "ok", finding
    )


def _model(services: Services, weights: Weights, name: str, serving: bool) -> HealthCheck:
    settings = weights.settings
    models = services.models
    speaks = settings.spec(name).kind == "language"
    try:
        if damaged := weights.damaged(name):
            raise SetupError(f"Damaged: {', '.join(damaged)}. Run `appliance models pull`.")
        fp32 = not devices.vision_obstacle(services.settings)  # as a new commissioning would be
        device = None if serving and speaks else models.device_of(name, fp32=fp32)
        if serving:
            with closing(Store(settings.home)) as store:
                device = job_queue.devices(store).get(name)
    except SetupError as error:
        return HealthCheck(name, "FAILED", str(error))
    place = PLACES.get(device or "", "not yet used")
    if serving:
        place += " in the running server"
    finding = f"{place}, hash {models.hash(name)[:12]} verified"
    if device == "cuda" or not devices.chosen_gpu(settings):
        return HealthCheck(name, "ok", finding)
    obstacle = (
        devices.language_obstacle(settings, weights.gpu_need_gb())
        if speaks
        else devices.vision_obstacle(settings)
    )
    if device and not obstacle and serving and settings.spec(name).trimmed:
        obstacle = "A task that was commissioned without the GPU keeps off it until it is commissioned again."
    elif device and not obstacle:
        obstacle = "The GPU is full, or CUDA did not start. Run `appliance doctor --gpu`."
    return (
        HealthCheck(name, "WARNING", f"{finding}. {obstacle}")
        if obstacle
        else HealthCheck(name, "ok", finding)
    )


def _commissioning(services: Services, task: str) -> str:
    """In plain words, for the task's default protocol."""
    with closing(Store(services.settings.home)) as store:
        if lost := lost_commissionings.describe(store).get(task):
            raise SetupError(lost)
    pipeline = Pipeline(services, task)
    if pipeline.why_invalid:
        return (
            "Commissioned for `tools` only. " if pipeline.in_force else ""
        ) + f"{pipeline.why_invalid}."
    return f"Commissioned. {pipeline.panel_note}"


def _tools(services: Services, serving: bool) -> Iterator[HealthCheck]:
    try:
        pipelines = (
            Pipeline(services, task, "tools") for task in sorted(task_files(services.settings.home))
        )
        pipeline = next((p for p in pipelines if p.in_force), None)
        pipeline = pipeline or Pipeline(services, "melanoma-vs-nevus", "tools")
        left_out = [
            name
            for name in ("specialist_vqa", "general_vqa")
            if serving and services.passed(name, *specialist_vqa.SKILLS)
        ]
        look = pipeline.look_at(Case("drawn shape", Picture(draw("ragged", 0))))
    except SetupError as error:
        yield HealthCheck("tools", "FAILED", str(error))
        return
    for evidence in Toolbox(look, services, left_out).use_all(TOOLS):
        verdict: Literal["ok", "FAILED"] = "ok" if evidence.status == "ok" else "FAILED"
        yield HealthCheck(f"tool {evidence.tool}", verdict, evidence.summary[:110])
    for name in left_out:
        yield HealthCheck(
            f"tool {name}", "skipped", "It needs the language model. Stop the server first."
        )
