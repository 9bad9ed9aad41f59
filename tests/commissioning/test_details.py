"""Thresholds for a visit with the patient's details, whose images must clear it too."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from appliance.commissioning.camera_cases import CameraCases
from appliance.commissioning.held_out import HeldOutVisits
from appliance.decision.calibration import Calibration, ReaderSet
from appliance.decision.decide import decide
from appliance.decision.screening import FLOORS, Screen
from appliance.domain import Context
from appliance.vision.classifier.library import LibraryCase
from appliance.vision.classifier.model import HeldOut
from tests.support import pair

READERS = ("dermoscopy", "details")


def clinic(random, count):
    """So many melanomas and nevi, as their images score them and then with their details."""
    labels = ["melanoma"] * count + ["nevus"] * count
    sign = np.repeat([1, -1], count)
    by_images = random.normal(2 * sign, 2)
    joined = by_images + random.normal(0.3 * sign, 0.8)
    quality = {name: 2 * floor for name, (floor, _) in FLOORS.items()}
    known = {"patient": None, "context": Context(), "quality": quality, "modality": None}
    entries = [LibraryCase(digest=str(n), label=name, **known) for n, name in enumerate(labels)]
    first, second = ([HeldOut(pair(s), False) for s in expit(x)] for x in (by_images, joined))
    classes = ("melanoma", "nevus")
    images = HeldOutVisits(READERS[:1], classes, entries, labels, [1] * len(labels), [first])
    scores = [view.scores for view in first]
    return images, replace(images, readers=READERS, views=[second], image_scores=scores)


def calibration(task, images, joined):
    alone = CameraCases(task, images, "")
    rules = {"": CameraCases(task, joined, "", alone).rule()}
    return Calibration(
        id="1",
        task=task,
        binding={},
        rules={"": alone.rule()},
        screen=Screen(),
        fairness={},
        reader_sets=[ReaderSet(readers=READERS, rules=rules)],
    )


def results(visits, calibration):
    readings = (visits.reading(row, calibration) for row in range(len(visits.entries)))
    return [decide(reading, calibration, None) for reading in readings]


def test_the_details_clear_no_more_than_the_images_and_take_few_answers_away(task):
    random = np.random.default_rng(0)
    for _ in range(5):
        made = calibration(task, *clinic(random, 200))
        by_images, joined = (
            np.array([result.label == "nevus" for result in results(visits, made)])
            for visits in clinic(random, 150)
        )
        assert not (joined & ~by_images).any()
        assert joined.sum() >= 0.93 * by_images.sum() > 50


def test_a_visit_that_its_images_leave_open_is_told_so_in_their_words(task):
    images, joined = clinic(np.random.default_rng(0), 200)
    made = calibration(task, images, joined)
    deferred = [
        (by_images.explanations, result.explanations)
        for by_images, result in zip(results(images, made), results(joined, made), strict=True)
        if by_images.leaning == result.leaning == "nevus" and not by_images.label
    ]
    assert len(deferred) > 20 and all(theirs == ours for theirs, ours in deferred)
