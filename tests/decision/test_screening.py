import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

from appliance.commissioning.collect import collect
from appliance.commissioning.encoders import candidate_recipes
from appliance.config.tasks import load_task
from appliance.domain import Case, Context, Picture
from appliance.evaluation import synthetic
from appliance.imaging import read_picture
from appliance.pipeline import Pipeline
from appliance.vision.quality import measure_quality
from tests.support import DEMO, assess, quiet

pytestmark = pytest.mark.usefixtures("real_models")

GOOD = synthetic.draw("ragged", 1000)


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8))


def reasons(services, image=GOOD, protocol="tools", task=DEMO, **context):
    return assess(
        Pipeline(services, task, protocol), Case("x", Picture(image), Context(**context))
    ).reasons


@pytest.mark.parametrize(
    "image",
    [
        Image.new("RGB", (224, 224), "tan"),
        NOISE,
        GOOD.filter(ImageFilter.GaussianBlur(4)),
        GOOD.point(lambda v: v // 8),
        GOOD.point(lambda v: v * 4),
        GOOD.resize((30, 30)),
    ],
    ids=["blank", "noise", "blurred", "dark", "blown out", "tiny"],
)
def test_a_poor_image_is_deferred(services, site, image):
    assert "poor_image" in reasons(services, image)


@pytest.mark.parametrize("radius", [4, 8, 12, 20])
def test_a_heavier_blur_is_not_taken_for_sharpness(data, radius):
    def is_blurred(image):
        file = io.BytesIO()
        image.save(file, "JPEG")
        return measure_quality(Image.open(file))["sharpness"] < 0.3  # a usual fitted floor

    images = [Image.open(path) for path in sorted((data / "ham10000" / "images").iterdir())[:40]]
    assert not any(map(is_blurred, images))
    assert sum(is_blurred(x.filter(ImageFilter.GaussianBlur(radius))) for x in images) >= 28


def test_a_chest_film_is_the_wrong_modality_for_skin_and_a_leg_for_the_chest(services, data):
    def doubts(task, path):
        return assess(Pipeline(services, task, "tools"), Case("x", read_picture(path))).reasons

    film, lesion = (min((data / name / "images").iterdir()) for name in ("nih-cxr", "ham10000"))
    assert (
        doubts("edema-vs-pneumonia", film) == doubts("skin-lesion", lesion) == ("not_commissioned",)
    )
    assert "wrong_modality" in doubts("skin-lesion", film)
    assert "wrong_modality" in doubts("edema-vs-pneumonia", lesion)
    leg = Case("x", replace(read_picture(film), body_part="EXTREMITY"))
    assert (
        "wrong_modality" in assess(Pipeline(services, "edema-vs-pneumonia", "tools"), leg).reasons
    )


def test_a_lateral_film_is_neither_judged_nor_learnt_by_a_frontal_task(services, site, labelled):
    chest, lateral = "edema-vs-pneumonia", Picture(GOOD.convert("L").convert("RGB"), side_view=True)
    result = assess(Pipeline(services, chest, "tools"), Case("x", lateral))
    assert "wrong_modality" in result.reasons and "lateral" in " ".join(result.explanations)
    arm = Case("x", Picture(GOOD, side_view=True))  # "lateral" means nothing to other tasks
    assert assess(Pipeline(services, DEMO, "tools"), arm).status == "suggested"
    task, cases = load_task(site, chest), [labelled[0], replace(labelled[1], load=lambda: lateral)]
    found = collect(services, task, candidate_recipes(services.settings, task), cases, [], quiet)
    assert found.left_out == {"not a frontal film": [labelled[1].name]}
