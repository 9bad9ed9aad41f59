"""Seeded simulations and properties of the probe. No models are needed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax
from scipy.stats import norm

from appliance.config.tasks import load_task
from appliance.domain import Context, ranked
from appliance.probe import shift
from appliance.probe.fitting import assign_folds, fit_head
from appliance.probe.limits import allowed_errors, bound, cases_needed
from appliance.probe.metrics import Outcome, measure
from appliance.probe.novelty import fit_novelty
from appliance.probe.panel_weight import weigh_panel
from appliance.probe.rule import fit_rule
from appliance.probe.subgroups import measure_fairness
from appliance.tools.head import as_scores, kernel


@pytest.fixture
def task(home):
    return load_task(home, "melanoma-vs-nevus")


def pair(melanoma):
    return {"melanoma": float(melanoma), "nevus": float(1 - melanoma)}


def suggestion(task, rule, scores):
    return None if rule.doubts(task, scores) else ranked({n: scores[n] for n in task.names})[0]


@pytest.mark.parametrize(
    ("cases", "limit"), [(45, 0.05), (120, 0.05), (334, 0.05), (22, 0.1), (700, 0.1)]
)
def test_a_limit_holds_at_the_stated_confidence(cases, limit):
    random = np.random.default_rng(cases)
    thresholds = [
        bound(expit(random.normal(0.5, 1, cases)).tolist(), limit, 0.9).threshold
        for _ in range(1000)
    ]
    broken = np.mean(norm.cdf(logit(thresholds), 0.5) > limit)
    assert 0.03 < broken < 0.1 + 0.025  # and not so cautious that it would be useless


def test_the_limits_hold_from_features_to_suggestion_with_repeated_patients(task):
    """Fits the real head 40 times. Each patient has two near-identical images, which must not leak."""
    random, broken = np.random.default_rng(0), []

    def patients(count):
        labels = np.repeat(task.names, count)
        vectors = random.normal(size=(2 * count, 30))
        vectors[:count, :3] += 1
        return vectors, labels

    for _ in range(40):
        vectors, labels = patients(80)
        twice = (np.repeat(vectors, 2, 0) + random.normal(0, 0.05, (320, 30))).astype(np.float16)
        names, groups = np.repeat(labels, 2).tolist(), [str(row // 2) for row in range(320)]
        head, held_out = fit_head(twice, names, task.names, assign_folds(names, groups))
        rule = fit_rule(task, {"melanoma": held_out[:160:2], "nevus": held_out[160::2]}, ())
        future, truth = patients(1000)
        logits = (
            kernel(head.direction(future.astype(np.float16)) @ head.basis.T) @ head.weights
            + head.bias
        )
        said = np.array(
            [suggestion(task, rule, as_scores(task.names, row)) or "" for row in logits]
        )
        wrong = (said != truth) & (said != "")
        broken.append([wrong[:1000].mean() > 0.05, wrong[1000:].mean() > 0.10])
    assert (np.mean(broken, axis=0) <= 0.175).all()  # 0.10, and the noise of 40 trials


def test_class_conditional_sets_hold_each_limit_among_seven_labels(home):
    task, random = load_task(home, "skin-lesion"), np.random.default_rng(1)

    def scores(index, count):
        rows = softmax(random.normal(size=(count, 7)) + 3 * np.eye(7)[index], axis=1)
        return [dict(zip(task.names, row, strict=True)) for row in rows]

    rule = fit_rule(task, {name: scores(n, 300) for n, name in enumerate(task.names)}, ())
    for n, label in enumerate(task.labels):
        said = [suggestion(task, rule, each) for each in scores(n, 1000)]
        assert np.mean([s not in (None, label.name) for s in said]) <= task.limits.of(label)
        assert said.count(label.name) > 400


@given(st.integers(0, 44), st.floats(0, 1))
def test_with_too_few_melanomas_nevus_is_never_suggested(tmp_path_factory, count, score):
    task = load_task(tmp_path_factory.getbasetemp(), "melanoma-vs-nevus")
    rule = fit_rule(task, {"melanoma": [pair(0.99)] * count, "nevus": [pair(0.01)] * 100}, ())
    assert rule.bounds["melanoma"].more_needed == 45 - count
    assert suggestion(task, rule, pair(score)) != "nevus"


@given(st.floats(0.005, 0.5), st.floats(0.5, 0.99))
def test_the_number_of_cases_asked_for_is_just_enough(limit, confidence):
    needed = cases_needed(limit, confidence)
    assert (
        allowed_errors(needed, limit, confidence - 1e-9)
        >= 0
        > allowed_errors(needed - 1, limit, confidence + 1e-9)
    )


def test_serious_cases_outside_the_task_are_seldom_called_routine(task):
    random = np.random.default_rng(2)

    def scores(centre, count):
        rows = softmax(random.normal(centre, 1, (count, 3)), axis=1)
        return [dict(zip(("melanoma", "nevus", "bcc"), row, strict=True)) for row in rows]

    held_out = {
        "melanoma": scores([3, 0, 0], 200),
        "nevus": scores([0, 3, 0], 200),
        "bcc": scores([0, 2, 2], 200),
    }
    rule = fit_rule(task, held_out, {"bcc"})
    assert (
        np.mean([suggestion(task, rule, each) == "nevus" for each in scores([0, 2, 2], 3000)])
        <= 0.05
    )


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("pqrstuvwxyz")), min_size=1))
def test_a_patient_stays_in_one_fold(rows):
    labels, groups = zip(*rows, strict=True)
    assert len(set(zip(groups, assign_folds(labels, groups), strict=True))) == len(set(groups))


def folder(familiarities, name="f"):
    return {f"{name}{n}": shift.evidence(value) for n, value in enumerate(familiarities)}


def no_window(key, evidence):
    return [evidence]


def test_home_folders_seldom_raise_the_alarm_and_foreign_ones_do():
    random = np.random.default_rng(3)
    for size in (3, 10, 30, 500):
        alarms = [shift.shifted([folder(random.random(size))], no_window)[0] for _ in range(400)]
        assert sum(alarm is not None for alarm in alarms) <= 4
    assert all(shift.shifted([folder(random.random(30) ** 4)], no_window)[0] for _ in range(100))


def test_a_stray_image_or_folder_does_not_stop_the_good_cases():
    good, few = folder(np.linspace(0.05, 1, 30)), folder([0.3, 0.6], "few")
    folders = [
        good | folder([0], "stray"),
        folder([0] * 50, "large"),
        folder([0] * 8, "small"),
        few,
    ]
    assert [doubt is not None for doubt in shift.shifted(folders, no_window)] == [
        False,
        True,
        True,
        False,
    ]


def test_a_folder_for_each_patient_does_not_hide_a_shift():
    assert all(shift.shifted([folder([0.03], f"p{n}-") for n in range(20)], no_window))


def test_the_window_raises_and_lifts_the_alarm():
    strange, usual = [shift.evidence(0.01)], [shift.evidence(0.5)]
    assert not shift.window_shifted(usual * 20 + strange * 2)
    assert shift.window_shifted(usual * 20 + strange * 4)
    assert not shift.window_shifted(strange * 300 + usual * 7)


def test_familiarity_is_uniform_at_home_and_small_elsewhere():
    random = np.random.default_rng(4)
    mixing = random.normal(size=(10, 200))

    def images(count):
        return random.normal(size=(count, 10)) @ mixing + random.normal(size=(count, 200))

    novelty = fit_novelty(images(400), ["a"] * 400, np.arange(400) % 10)
    assert np.mean([novelty.familiarity(row, "a") <= 0.02 for row in images(1000)]) < 0.04
    assert (
        np.mean(
            [novelty.familiarity(row + random.normal(size=200), "a") <= 0.02 for row in images(100)]
        )
        > 0.9
    )


def panel_cases(skill, tools_skill, bias=0):
    random = np.random.default_rng(5)
    return [
        (
            name,
            pair(expit(random.normal(sign * tools_skill))),
            pair(expit(random.normal(sign * skill) + bias)),
        )
        for name, sign in [("melanoma", 1), ("nevus", -1)] * 40
    ]


def test_a_panel_at_chance_changes_nothing(task):
    record = weigh_panel(task, panel_cases(0, 1), {})
    assert "not shown to beat chance on 80" in record.note
    assert record.blend(pair(0.9), pair(0.001)) == pair(0.9) and not record.doubts(
        task, pair(0.9), pair(0.001)
    )


def test_a_panel_that_only_repeats_the_tools_cannot_veto(task):
    echoes = [
        (name, tools, pair(0.5 + 0.1 * (tools["melanoma"] > 0.5)))
        for name, tools, _ in panel_cases(0, 1)
    ]
    record = weigh_panel(task, echoes, {}, informed=True)
    assert record.p_value < 0.01 and "repeating the classifier" in record.note
    assert not record.doubts(task, pair(0.1), pair(0.99))


def test_a_skilled_panel_counts_and_vetoes_but_its_bias_does_not(task):
    record = weigh_panel(task, panel_cases(1.5, 0.5, bias=3), {})
    assert record.weight > 0
    assert [doubt.code for doubt in record.doubts(task, pair(0.1), pair(0.995))] == [
        "panel_disagrees"
    ]
    assert not record.doubts(task, pair(0.1), pair(0.85))  # for this panel, that means nevus


def test_metrics_keep_failed_and_deferred_cases_in_the_denominators(task):
    rows = [
        ("melanoma", pair(0.9), "melanoma"),
        ("melanoma", pair(0.2), "nevus"),
        ("nevus", pair(0.3), None),
        ("nevus", {}, None),
    ]
    found = measure(
        task, [Outcome(*row, Context()) for row in [*rows, ("bcc", pair(0.1), "nevus")]]
    )
    assert (found.cases, found.failed, found.accuracy, found.youden, found.auroc) == (
        4,
        1,
        0.5,
        0,
        0.5,
    )
    assert (found.coverage.value, found.error_among_suggested.value) == (0.5, 0.5)
    assert found.macro_f1 == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert found.brier == pytest.approx((0.02 + 1.28 + 0.18 + 0.5) / 4)
    assert found.outside["bcc"]["nevus"].count == 1


@pytest.mark.parametrize(
    ("count", "men_missed", "verdict"),
    [
        (15, False, "not enough evidence"),
        (200, False, "no gap over 10 points"),
        (200, True, "gap found"),
    ],
)
def test_little_evidence_is_never_called_fair(task, count, men_missed, verdict):
    outcomes = [
        Outcome(
            truth,
            pair(truth == "melanoma" and not (men_missed and sex == "male")),
            None,
            Context(sex=sex, fitzpatrick=1 + (sex == "male")),
        )
        for sex in ("female", "male")
        for truth in task.names * count
    ]
    found = measure_fairness(task, outcomes, skin=True)
    assert found["sex"].verdict == verdict
    assert not found["skin type"].verdict.startswith("no gap")  # four types were never seen
