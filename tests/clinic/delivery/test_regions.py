"""The regions in a signed PDF."""

import io
import re

import pytest
from matplotlib.path import Path as Shape
from pypdf import PdfReader
from reportlab.lib.colors import HexColor

from appliance.clinic.delivery.pdf import as_pdf
from appliance.clinic.delivery.regions import anchor
from appliance.reports.marks import mark
from tests.clinic.database.test_store import TASK
from tests.clinic.delivery.marked import marked_report


def printed(report):
    (page,) = PdfReader(io.BytesIO(as_pdf(report))).pages
    assert len(page.images) == 1
    return " ".join(page.extract_text().split()), page.get_contents().get_data()


def test_a_suggestion_lists_its_exhibits_with_their_sides_and_strikes():
    text, drawn = printed(marked_report())
    assert "X1: Lower left, darker than the rest. It favours melanoma." in text
    assert "It favours melanocytic nevus. It failed the appliance's own checks" in text
    assert not re.search("Pattern|weigh|log-odds|protocol", text)
    assert b"[3 2] 0 d" in drawn


def test_a_deferred_case_gives_away_no_side_in_words_or_lines():
    text, drawn = printed(marked_report(deferred=True))
    assert "It failed the appliance's own checks" in text
    text = text.replace(TASK.title, "")
    assert not re.search("melanoma|nevus|0.77", text) and b"[3 2] 0 d" not in drawn


@pytest.mark.parametrize("suggestion", ["melanoma", "nevus"])
def test_a_diagnosis_has_the_colour_that_the_page_gives_it(suggestion):
    text, drawn = printed(marked_report(label=suggestion))
    strokes = [tuple(map(float, rgb.split())) for rgb in re.findall(rb"([\d. ]+) RG", drawn)]
    colours = [HexColor(mark(TASK, label).colour).rgb() for label in ("melanoma", "nevus")]
    coloured = [rgb for rgb in strokes if len(set(rgb)) > 1]
    assert coloured == [pytest.approx(rgb, abs=1e-3) for rgb in colours]  # X1, and then X2
    assert "Dashed regions of this colour favour melanocytic nevus." in text


def test_an_unqualified_model_strikes_nothing():
    assert "failed" not in printed(marked_report(trusted=False))[0]


def test_an_open_claim_is_not_called_struck():
    text, _ = printed(marked_report(verdict="indeterminate"))
    assert "could not confirm it" in text and "failed" not in text


def test_an_id_is_written_inside_a_hollow_region():
    hollow = ((0, 0), (0.2, 0), (0.2, 0.8), (0.7, 0.8), (0.7, 0), (1, 0), (1, 1), (0, 1))
    assert Shape(hollow).contains_point(anchor(hollow))


def test_an_id_is_written_beside_a_small_lesion_and_stays_in_the_picture():
    for left in (0.0, 0.45, 0.9):
        small = ((left, 0.4), (left + 0.1, 0.4), (left + 0.1, 0.5), (left, 0.5))
        half = ((left, 0.4), (left + 0.05, 0.4), (left + 0.05, 0.5), (left, 0.5))
        assert not Shape([*small, small[0]]).contains_point(anchor(small, small))
        assert all(0 < side < 1 for side in anchor(half, small))


def test_a_public_library_gets_its_credit():
    report = marked_report()
    credited = report.assessment.provenance.replace(credits=("A library (CC BY 4.0)",))
    text, _ = printed(report.replace(assessment=report.assessment.replace(provenance=credited)))
    assert "The task learnt from A library (CC BY 4.0)." in text
