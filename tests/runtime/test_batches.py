"""Batches on a GPU. With no CUDA here, a mock card makes the same graph run on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import numpy as np
import pytest

from appliance.clinic.operations import gpu_check
from appliance.commissioning.encoders import candidate_recipes
from appliance.domain import SetupError
from appliance.evaluation.synthetic import draw
from appliance.runtime.batches import BATCH, BatchedGraph
from appliance.runtime.hardware import on_all_cores
from appliance.runtime.services import Services
from appliance.vision.features import extract
from tests.runtime.machines import H100

IMAGES = [draw(label, seed) for label in ("ragged", "smooth") for seed in range(5)]


@pytest.fixture
def on_gpu(services, machine):
    machine.has(H100)
    with closing(Services.open(services.settings)) as opened:
        yield opened


def test_an_images_features_do_not_depend_on_its_batch(on_gpu, task):
    (recipe,) = candidate_recipes(on_gpu.settings, task)
    lane, lanes = on_gpu.for_many_images()
    together = list(on_all_cores(lambda image: extract(lane, recipe, image).vector, IMAGES, lanes))
    assert lane.batched and not np.array_equal(together[0], together[1])
    for row in (0, -1):
        assert np.array_equal(together[row], extract(lane, recipe, IMAGES[row]).vector)


def test_the_real_encoder_gives_in_a_batch_what_it_gives_alone(real_models, on_gpu):
    encoder = on_gpu.models.image_model("dinov2-fast")

    def last_layer(image, batched=True):
        return encoder.encode(image, ["layer_8"], 1, fp32=True, batched=batched)["layer_8"]

    for image, found in zip(IMAGES[:3], on_all_cores(last_layer, IMAGES[:3], 3), strict=True):
        alone = last_layer(image, batched=False)
        assert np.linalg.norm(found - alone) < 1e-5 * np.linalg.norm(alone)


def test_waiting_images_share_a_call_and_each_hears_of_its_failure(on_gpu, monkeypatch):
    encoder = on_gpu.models.image_model("dinov2-fast")
    graph = encoder.graph(1, fp32=True, batched=True)
    calls = []

    def out_of_memory(_, feed):
        calls.append(len({image.tobytes() for image in feed["pixel_values"]}))
        raise RuntimeError("out of memory")

    monkeypatch.setattr(graph._session, "run", out_of_memory)
    graph._runner.submit((free := Event()).wait)  # the card is busy until all are waiting
    with ThreadPoolExecutor(len(IMAGES)) as pool:
        answers = [pool.submit(encoder.encode, image, (), 1, True, True) for image in IMAGES]
        while len(graph._waiting) < len(IMAGES) and not any(each.done() for each in answers):
            free.wait(0.01)
        free.set()
    assert calls == [BATCH, len(IMAGES) - BATCH]
    assert {str(answer.exception()) for answer in answers} == {"out of memory"}


def test_eight_bit_images_never_share_a_call(on_gpu):
    encoder = on_gpu.models.image_model("dinov2-fast")
    assert encoder.graph(1, fp32=False, batched=True) is encoder.graph(1)


def test_the_gpu_check_compares_batches_with_single_images(on_gpu, monkeypatch):
    monkeypatch.setattr(gpu_check, "_require_cuda", lambda *_: None)
    monkeypatch.setattr(gpu_check, "BATCH", 1)  # so that it draws few images
    check = dict(gpu_check._paths(on_gpu, on_gpu.models))["batches"]
    assert "for 4 images" in check()
    monkeypatch.setattr(
        BatchedGraph, "_infer", lambda _, names, __: [np.ones((256, 24))] * len(names)
    )
    with pytest.raises(SetupError, match="the limit is"):
        check()
