import pytest

from appliance.protocols.wording import first_two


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
