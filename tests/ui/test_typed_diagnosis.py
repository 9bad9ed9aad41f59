import pytest

from appliance.config.tasks import load_task
from appliance.ui.pages.sign_form import typed_diagnosis


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("SCC", "scc"),
        ("Basal cell carcinoma", "bcc"),
        ("naevus", "nevus"),
        ("seborrheic keratosis", "bkl"),
        ("melanoma in situ", "melanoma"),
        ("melanom", "melanoma"),
        ("carcinoma", None),
        ("zebroma", None),
    ],
)
def test_a_typed_diagnosis_is_taken_only_if_it_means_one_label(home, text, label):
    assert typed_diagnosis(text, [load_task(home, "skin-cancer")]) == label
