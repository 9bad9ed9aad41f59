import pytest

from appliance.domain import Move
from appliance.protocols.wording import first_two, moved


@pytest.mark.parametrize(
    ("melanoma", "neither", "said"),
    [
        (0.3, None, "melanocytic nevus (70%) over melanoma (30%)"),
        (0.502, None, "melanoma (50%) only just over melanocytic nevus (50%)"),
        (0.9, 0.2, "melanoma (72%) over a diagnosis outside this task (20%)"),
        (0.9, 0.6, "a diagnosis outside this task (60%) over melanoma (36%)"),
    ],
)
def test_the_two_likeliest_have_their_shares_among_all_diagnoses(task, melanoma, neither, said):
    assert first_two(task, {"melanoma": melanoma, "nevus": 1 - melanoma}, neither) == said


def test_the_moderator_says_who_speaks_for_each_side_and_how_strongly(task):
    odds = {"dermoscopy": 1.46, "photograph": -0.34, "details": -0.64}
    moves = [
        Move(reader=reader, label="melanoma", against="nevus", log_odds=log_odds)
        for reader, log_odds in odds.items()
    ]
    assert moved(task, moves) == (
        "The two likeliest are melanoma and melanocytic nevus. "
        "For melanoma: the dermoscopy (4.3-fold). "
        "For melanocytic nevus: the photograph (1.4-fold) and the details (1.9-fold)."
    )
