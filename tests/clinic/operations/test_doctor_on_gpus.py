"""What `doctor`, the System page and the workers do on mock machines, with the real models."""

import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from appliance.clinic.jobs import job_queue
from appliance.clinic.operations import doctor, gpu_check, supervisor
from appliance.commissioning.binding import APART
from appliance.commissioning.encoders import candidate_recipes
from appliance.config.files import private_folder
from appliance.config.settings import load_settings
from appliance.config.tasks import load_task
from appliance.domain import SetupError
from appliance.runtime.llama.model import LlamaModel
from appliance.runtime.marks import SKILLS, Mark, Marks
from appliance.runtime.models import Models
from appliance.runtime.services import Services
from appliance.vision.features import extract
from tests.runtime.machines import A4000, DISPLAY, H100, V100, uuid, write_program
from tests.support import DEMO, shape, wait_for

pytestmark = pytest.mark.usefixtures("real_models")


def test_beside_a_server_doctor_loads_no_language_model(site, store, monkeypatch):
    marks = Marks(skills={skill: Mark(right=12, of=12) for skill in SKILLS})
    monkeypatch.setattr(Models, "marks", lambda *_: marks)
    monkeypatch.setattr(LlamaModel, "__init__", lambda *_: pytest.fail("a second copy"))
    monkeypatch.setattr("appliance.runtime.weights.Weights._intact", lambda *_: True)  # for speed
    with store.write() as db:
        job_queue.note_devices(db, {"smolvlm-256m": "cuda"})
    with FileLock(private_folder(site / "locks") / "server"):
        checks = {check.name: check for check in doctor.run_checks(load_settings())}
        with pytest.raises(SetupError, match="Stop the server"):
            list(gpu_check.run_gpu_checks(load_settings()))
    assert "GPU (CUDA) in the running server" in checks["smolvlm-256m"].finding
    assert checks["tool general_vqa"].verdict == "skipped"
    assert checks["tool classifier"].verdict == "ok"


def test_doctor_says_why_a_card_is_not_used(machine, services):
    machine.has(V100, toolkit=False)
    weights = services.models.weights
    for name, why in (("smolvlm-256m", "CUDA toolkit"), ("minilm", "compute capability 7.0")):
        check = doctor._model(services, weights, name, serving=False)
        assert check.verdict == "WARNING" and why in check.finding


def test_the_server_starts_workers_on_the_capable_cards_alone(machine, store, monkeypatch):
    machine.has(DISPLAY, H100, A4000)
    started = set()
    monkeypatch.setattr(
        supervisor._WorkerProcess,
        "tend",
        lambda own: started.add(own.environment["CUDA_VISIBLE_DEVICES"]),
    )
    with supervisor.running(load_settings(), store):
        wait_for(lambda: len(started) >= 2)
    assert started == {uuid(1), uuid(2)}


def test_the_gpu_check_fails_where_nothing_can_use_a_gpu(machine):
    machine.has(DISPLAY)
    *_, last = gpu_check.run_gpu_checks(load_settings())
    assert last.verdict == "FAILED" and "too small" in last.finding


def test_the_gpu_check_never_passes_off_the_cpu_as_a_gpu(services):
    if services.models.device_of("minilm") == "cuda":
        pytest.skip("this machine has a GPU")
    paths = dict(gpu_check._paths(services, services.models))
    for name in ("minilm", "dinov2-fast", "batches", "smolvlm-256m scores", "seal"):
        assert doctor.run_check(name, paths[name]).verdict == "FAILED"


def test_the_gpu_check_names_the_path_that_ended_its_process(machine, site, tmp_path, monkeypatch):
    machine.has(H100)
    told = '{"name": "a", "verdict": "ok", "finding": "1 ms"}', "CUDA error", '{"name": "b"}'
    script = (
        f"#!/bin/sh\ncat >{tmp_path}/given\nprintf '%s\\n' '" + "' '".join(told) + "'\nkill -9 $$"
    )
    write_program(tmp_path / "python", script)
    monkeypatch.setattr("sys.executable", os.fspath(tmp_path / "python"))
    checks = list(gpu_check.run_gpu_checks(load_settings()))
    assert [(c.name, c.verdict) for c in checks[-2:]] == [("a", "ok"), ("b", "FAILED")]
    assert uuid(0) not in str(checks) and str(site) not in Path(tmp_path, "given").read_text()


def test_a_task_keeps_its_arithmetic_when_a_gpu_comes_or_goes(site, services, machine):
    """Else every folder would look shifted. With no CUDA here, the fp32 graph runs on the CPU."""
    task, image = load_task(site, DEMO), shape().picture.image
    (int8,) = candidate_recipes(services.settings, task)
    before = extract(services, int8, image).vector
    machine.has(H100)
    (fp32,) = candidate_recipes(services.settings, task)
    with closing(Services.open(services.settings)) as later:
        assert (extract(later, int8, image).vector == before).all()
        machine.has()
        gap = np.linalg.norm(extract(later, fp32, image).vector.astype(float) - before)
    assert 0 < gap < APART * np.linalg.norm(before.astype(float)) and fp32.stamp != int8.stamp


def test_asking_for_a_gpu_where_there_is_none_fails_for_the_int8_encoder_too(machine):
    with pytest.raises(SetupError, match="GPU was asked for"):
        Models(load_settings(device="cuda")).device_of("dinov2-fast")
    machine.has(H100)
    assert Models(load_settings(device="cuda")).device_of("dinov2-fast") == "cpu"
