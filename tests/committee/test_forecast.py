"""The figures for 1,000 visits, their intervals, and the mix."""

import numpy as np
import pytest

from appliance.committee.forecast import Tally, forecast, mix_of, read_typed_mix
from appliance.domain import Refused
from appliance.metrics.estimate import paired_difference
from appliance.metrics.performance import Rate


def tally(name, is_serious, routine, serious, handed_back):
    return Tally(
        name=name, label=name, title=name, is_serious=is_serious, routine=routine,
        serious=serious, handed_back=handed_back, misdiagnosed=0,
    )  # fmt: skip


TALLIES = [
    tally("melanoma", True, 4, 36, 60),
    tally("bcc", True, 0, 50, 50),
    tally("nevus", False, 100, 20, 80),
]


def test_the_figures_are_those_that_a_calculator_gives(task):
    found = forecast(TALLIES, mix_of(task, TALLIES, read_typed_mix("Malignant melanoma = 10%")))
    assert found.mix == pytest.approx({"melanoma": 0.1, "bcc": 0.3, "nevus": 0.6})
    assert (found.spared.value, found.missed.value) == pytest.approx((300, 4))
    assert found.routine_wrong.value == pytest.approx(4 / 304)
    everyone = found.everyone
    assert (
        everyone.routine.value + everyone.serious.value + everyone.handed_back.value
        == pytest.approx(1000)
    )
    exact = Rate.counted(4, 100)
    melanoma = found.diagnoses["melanoma"].routine
    assert (melanoma.low, melanoma.high) == pytest.approx((100 * exact.low, 100 * exact.high))
    assert found.diagnoses["bcc"].routine.high > 10  # none of 100 missed is not "never"
    nested = mix_of(task, TALLIES, {"serious": 0.1, "melanoma": 0.02})
    assert nested == pytest.approx({"melanoma": 0.02, "bcc": 0.08, "nevus": 0.9})
    assert mix_of(task, TALLIES, {}) == {"melanoma": 0.25, "bcc": 0.25, "nevus": 0.5}
    assert read_typed_mix("basal cell carcinoma 8 %, nevus: 0.5") == {
        "basal cell carcinoma": 0.08,
        "nevus": 0.5,
    }
    assert read_typed_mix("melanoma=0,2,bcc=10%", "scc=1%") == {
        "melanoma": 0.2,
        "bcc": 0.1,
        "scc": 0.01,
    }
    assert mix_of(task, TALLIES, read_typed_mix("serious=0,1"))["bcc"] == pytest.approx(0.05)


def test_where_nothing_is_called_routine_no_rate_is_made_up(task):
    silent = [tally("melanoma", True, 0, 5, 5), tally("nevus", False, 0, 1, 9)]
    assert forecast(silent, mix_of(task, silent, {})).routine_wrong is None


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["melanoma"], "a diagnosis and its share"),
        (["melanoma=lots"], "not a share"),
        (["melanoma=5"], "from 0 to 1"),
        (["melanoma=nan"], "from 0 to 1"),
        (["melanoma=-1%"], "from 0 to 1"),
        (["melanoma=0.6", "nevus=0.6"], "add up to 120%"),
        (["serious=0.1", "nevus=0.5"], "add up to 60%"),
        (["serious=5%", "melanoma=10%"], "within serious add up to 10%, and must make 5%"),
        (["melanoma=0.1", "melanoma=0.1"], "two shares"),
        (["warts=0.1"], "may name melanoma, bcc, nevus"),
    ],
)
def test_a_mix_that_cannot_be_is_refused_in_words(task, entries, message):
    with pytest.raises(Refused, match=message):
        mix_of(task, TALLIES, read_typed_mix(*entries))


@pytest.mark.parametrize("shares", [(0.3, 0.3, 0.4), (0.01, 0.05, 0.94)])
def test_the_intervals_cover_the_truth_at_any_mix(shares):
    random = np.random.default_rng(0)
    rates = {"melanoma": (0.03, 0.4, 0.57), "bcc": (0.005, 0.6, 0.395), "nevus": (0.3, 0.1, 0.6)}
    mix = dict(zip(rates, shares, strict=True))
    missed = 1000 * sum(mix[name] * rates[name][0] for name in ("melanoma", "bcc"))
    spared = 1000 * mix["nevus"] * 0.3
    truth = {"missed": missed, "spared": spared, "routine_wrong": missed / (missed + spared)}
    covered = []
    for _ in range(200):
        drawn = [
            tally(n, n != "nevus", *random.multinomial(150, p).tolist()) for n, p in rates.items()
        ]
        found = forecast(drawn, mix)
        covered.append(
            [getattr(found, n).low <= x <= getattr(found, n).high for n, x in truth.items()]
        )
    assert np.mean(covered, axis=0).min() >= 0.93


def test_a_paired_interval_covers_the_truth_and_is_narrower_than_an_unpaired_one():
    random = np.random.default_rng(0)
    found = []
    for _ in range(300):
        first = random.random(100) < 0.6
        second = first | (random.random(100) < 0.125)
        found.append(paired_difference(first.tolist(), second.tolist()))
    assert np.mean([each.low <= 0.05 <= each.high for each in found]) >= 0.93
    assert np.mean([each.high - each.low for each in found]) < 0.13  # unpaired, it is 0.27


def test_a_cancer_of_a_pooled_label_can_be_named_alone_or_with_the_label(task):
    synonyms = ("melanoma", "bcc")
    pooled = task.labels[0].model_copy(
        update={"name": "malignant", "title": "malignant", "synonyms": synonyms}
    )
    task = task.model_copy(update={"labels": (pooled, task.labels[1])})
    tallies = [each.replace(label="malignant") if each.is_serious else each for each in TALLIES]
    assert mix_of(task, tallies, {"melanoma": 0.1})["melanoma"] == pytest.approx(0.1)
    assert mix_of(task, tallies, {"malignant": 0.1})["melanoma"] == pytest.approx(0.05)
