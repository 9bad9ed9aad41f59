import numpy as np
import pytest
from PIL import Image, ImageDraw
from reportlab.pdfgen.canvas import Canvas
from scipy.special import logit

from appliance.domain import Case, Picture, SetupError
from appliance.evaluation.synthetic import draw
from appliance.pipeline import Pipeline
from appliance.tools import documents, fairness, similar_cases, uncertainty
from appliance.tools.features import cached_features, extract
from appliance.tools.heat_map import SIDE, heat_map
from tests.support import DEMO, shape


def look_at(models, case, task=DEMO):
    return Pipeline(models, task, "tools").look_at(case)


def test_cached_features_are_the_fresh_ones(models, commissioned):
    """If this fails, preprocessing has changed: raise `features.VERSION`."""
    picture = Picture(draw("ragged", 0))
    assert cached_features(models, picture).vector == pytest.approx(
        extract(models, picture).vector, rel=0.01, abs=0.01
    )


def test_a_dermatoscopes_rim_and_hair_do_not_darken_the_skin_type():
    def skin(colour, rim):
        image = Image.new("RGB", (300, 300), "black" if rim else colour)
        pen = ImageDraw.Draw(image)
        pen.ellipse([0, 0, 300, 300], colour)
        pen.ellipse([100, 100, 200, 200], (70, 40, 30))
        for x in range(20, 300, 60) if rim else ():
            pen.line([x, 0, x + 30, 300], (30, 20, 10), 2)
        return fairness.typology_angle(image)

    assert [fairness.skin_type(skin((245, 220, 205), rim)) for rim in (False, True)] == [1, 1]
    assert fairness.skin_type(skin((95, 62, 42), False)) == 6
    assert skin((0, 0, 0), True) is None


def test_the_recorded_skin_type_comes_first(models):
    assert (
        fairness.run(look_at(models, shape(fitzpatrick=5), "skin-photo")).summary
        == "Recorded skin type V."
    )


def test_no_prediction_set_is_claimed_without_calibration(models, site):
    assert "not calibrated" in uncertainty.run(look_at(models, shape(), "skin-lesion")).summary
    assert "Not ruled out: ragged shape." in uncertainty.run(look_at(models, shape())).summary


def test_similar_cases_never_include_the_case_itself(models, site):
    own = Picture(draw("ragged", 3))
    for picture in (
        own,
        Picture(own.image.resize((300, 300)).transpose(Image.Transpose.ROTATE_90)),
    ):
        items = similar_cases.run(look_at(models, Case("x", picture))).items
        assert len(items) == 5 and own.digest not in [item.source for item in items]


def test_hiding_the_hot_region_moves_the_score_more_than_hiding_a_cold_one(models, site):
    def fall(case, before, region):
        mask = Image.fromarray(region.astype(np.uint8) * 255).resize(
            (224, 224), Image.Resampling.BILINEAR
        )
        ground = Image.new("RGB", (224, 224), case.picture.image.getpixel((4, 4)))
        hidden = Picture(Image.composite(ground, case.picture.image, mask))
        return logit(before) - logit(look_at(models, Case("x", hidden)).scores["ragged"])

    for seed in (1000, 1001):
        case = shape(seed=seed)
        look = look_at(models, case)
        order = np.argsort(np.argsort(np.ravel(heat_map(look)))).reshape(SIDE, SIDE)
        hot, cold = (
            fall(case, look.scores["ragged"], region)
            for region in (order >= SIDE**2 - 50, order < 50)
        )
        assert hot > abs(cold)


def test_an_imported_pdf_is_cited_by_page(models, home, tmp_path):
    pdf = Canvas(str(tmp_path / "local.pdf"))
    for text in (
        "The car park closes at nine.",
        "Refer a new dark band in a fingernail within two weeks.",
    ):
        pdf.drawString(50, 700, text)
        pdf.showPage()
    pdf.save()
    documents.import_document(models, tmp_path / "local.pdf")
    ((passage, _),) = documents.search(models, "when to refer a dark nail streak", 1)
    assert (passage.document, passage.place) == ("local.pdf", "page 2")
    documents.remove_document(home, "local.pdf")
    assert all("model-written" in document.name for document in documents.shelf(home))


def test_a_damaged_document_is_refused(models, tmp_path):
    (tmp_path / "bad.pdf").write_bytes(b"%PDF-1.4 and no more")
    with pytest.raises(SetupError, match="damaged"):
        documents.import_document(models, tmp_path / "bad.pdf")
