"""A result's one line, its picture's caption, and the colour of its diagnosis."""

import pytest

from appliance.config.tasks import load_task
from appliance.domain import Assessment, Provenance, Reason
from appliance.reports.headline import headline
from appliance.reports.marks import mark

MADE = Provenance(version="0", task="skin-cancer", protocol="tools")


@pytest.mark.parametrize(
    ("changes", "title"),
    [
        ({}, "Possible melanoma"),
        ({"triage": "serious"}, "Serious, most like melanoma"),
        ({"leaning": "nevus"}, "No suggestion"),
        ({"leaning": "nevus", "triage": "routine"}, "Routine, most like melanocytic nevus"),
        ({"leaning": "nevus", "triage": "routine", "cannot_rule_out": ("scc",)}, "No suggestion"),
        ({"reasons": (Reason.WRONG_MODALITY,)}, "No suggestion"),
        ({"validated": False}, "No suggestion"),
        ({"validated": False, "provenance": MADE.replace(credits=("A",))}, "Possible melanoma"),
    ],
)
def test_a_deferral_warns_where_it_can_and_never_reassures_where_it_cannot(home, changes, title):
    deferred = Assessment(
        file="a.png",
        status="deferred",
        leaning="melanoma",
        reasons=(Reason.AMBIGUOUS,),
        explanations=("",),
        validated=True,
        provenance=MADE,
    )
    assert headline(deferred.replace(**changes), load_task(home, "skin-cancer")).title == title


def test_a_picture_is_captioned_only_with_a_kind_that_is_known():
    fields = {"file": "a", "status": "deferred", "explanations": ("",), "reader": "dermoscopy"}
    assumed = Assessment(**fields, reasons=(Reason.AMBIGUOUS,), provenance=MADE)
    recognised = assumed.replace(provenance=MADE.replace(commissioning="1"))
    unclear = recognised.replace(reasons=(Reason.IMAGE_TYPE_UNCLEAR,))
    assert [x.known_kind for x in (assumed, recognised, unclear)] == [None, "dermoscopy", None]
    assert recognised.replace(reasons=(Reason.WRONG_MODALITY,)).known_kind is None


def test_a_colour_is_one_diagnosis_and_melanoma_and_nevus_keep_theirs(home):
    wide, narrow = (load_task(home, name) for name in ("skin-cancer", "melanoma-vs-nevus"))
    assert len({mark(wide, name).colour for name in wide.names}) == len(wide.names)
    assert all(mark(wide, name) == mark(narrow, name) for name in narrow.names)
