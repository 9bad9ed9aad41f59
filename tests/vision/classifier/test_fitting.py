import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from appliance.metrics.performance import auroc
from appliance.vision.classifier import fitting
from appliance.vision.classifier.fitting import assign_folds, compressed, fit_head
from appliance.vision.classifier.novelty import fit_novelty


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("pqrstuvwxyz")), min_size=1))
def test_a_patient_stays_in_one_fold(rows):
    labels, groups = zip(*rows, strict=True)
    assert len(set(zip(groups, assign_folds(labels, groups), strict=True))) == len(set(groups))


def test_familiarity_is_uniform_at_home_and_small_elsewhere():
    random = np.random.default_rng(4)
    mixing = random.normal(size=(10, 200))

    def images(count):
        return random.normal(size=(count, 10)) @ mixing + random.normal(size=(count, 200))

    novelty = fit_novelty(images(400), ["a"] * 400, np.arange(400) % 10)
    assert (
        np.mean([novelty.rank(novelty.residual(row), "a") <= 0.02 for row in images(1000)]) < 0.04
    )
    assert (
        np.mean(
            [
                novelty.rank(novelty.residual(row + random.normal(size=200)), "a") <= 0.02
                for row in images(100)
            ]
        )
        > 0.9
    )


def test_a_held_out_score_owes_nothing_to_its_own_patient():
    """Labels are noise, and each patient has three near-identical images with their copies."""
    random = np.random.default_rng(0)
    views = [np.repeat(random.normal(size=(100, 50)), 3, 0)] * 2 + random.normal(
        0, 0.05, (2, 300, 50)
    )
    labels, truth = ["a"] * 150 + ["b"] * 150, np.repeat([0, 1], 150)

    def area(groups):
        return auroc(
            truth,
            softmax(fit_head(list(views.astype("f2")), labels, groups, ("a", "b"))[1][0], axis=1),
        )

    assert (
        area([str(row // 3) for row in range(300)]) < 0.62
        and area(list(map(str, range(300)))) > 0.95
    )


def test_a_compressed_head_scores_alike_and_finds_neighbours_beyond_its_landmarks(monkeypatch):
    monkeypatch.setattr(fitting, "LANDMARKS", 100)
    monkeypatch.setattr(fitting, "DIMENSIONS", 24)
    random = np.random.default_rng(0)
    causes = random.normal(size=(500, 12))
    vectors = (causes @ random.normal(size=(12, 600)) + random.normal(0, 3, (500, 600))).astype(
        "f2"
    )
    labels = np.where(causes[:300, 0] > 0, "a", "b").tolist()
    head = fit_head([vectors[:300]], labels, list(map(str, range(300))), ("a", "b"))[0]
    small = compressed(head, vectors[:300])
    full, approximate = (np.diff(h.logits(h.similarity(vectors[300:]))) for h in (head, small))
    assert small.basis.shape == (100, 26) and (full - approximate).std() < 0.05 * full.std()
    assert [small.neighbours(vector)[0][0] for vector in vectors[:300]] == list(range(300))


def test_beyond_the_landmarks_limit_retaken_copies_give_way_to_other_cases(monkeypatch):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(140, 300))
    views = [(vectors + random.normal(0, 0.3, vectors.shape)).astype("f2") for _ in range(2)]
    labels = np.where(vectors[:, 0] > 0, "a", "b").tolist()

    def fitted(cases):
        groups = list(map(str, range(cases)))
        return fit_head([view[:cases] for view in views], labels[:cases], groups, ("a", "b"))[0]

    exact = fitted(90)
    monkeypatch.setattr(fitting, "LANDMARKS", 120)
    heads = [fitted(cases) for cases in (60, 90, 140)]
    assert [(len(head.rows), len(head.basis)) for head in heads] == [(60, 120), *[(90, 120)] * 2]
    future = random.normal(size=(200, 300)).astype("f2")
    odds = [np.diff(head.logits(head.similarity(future))).ravel() for head in (exact, heads[1])]
    assert np.corrcoef(odds)[0, 1] > 0.97
