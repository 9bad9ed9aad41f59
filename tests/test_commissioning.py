"""Commissioning and evaluation, on the real encoders."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

from appliance.config.settings import load_settings
from appliance.config.tasks import load_task
from appliance.domain import Case, Context, Picture, SetupError
from appliance.evaluation import synthetic
from appliance.evaluation.commission import commission, report_location
from appliance.evaluation.evaluate import judge_table, write_evaluation
from appliance.evaluation.significance import compare
from appliance.imaging import read_picture
from appliance.pipeline import Pipeline
from appliance.probe import archive
from appliance.probe.metrics import Outcome
from appliance.station.erasure import erase
from appliance.tables.labels import read_labels
from appliance.tools import features
from tests.support import DEMO, scripted, shape

GOOD = synthetic.draw("ragged", 1000)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8))


def quiet(*_):
    pass


@pytest.fixture
def labelled(shapes, site):
    return read_labels(shapes, load_task(site, DEMO))


def reasons(models, image=GOOD, protocol="tools", task=DEMO, **context):
    return (
        Pipeline(models, task, protocol)
        .assess(Case("x", Picture(image), Context(**context)), cached=True)
        .reasons
    )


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
def test_a_poor_image_is_deferred(models, site, image):
    assert "poor_image" in reasons(models, image)


def test_a_chest_film_is_the_wrong_modality_for_skin_and_a_leg_for_the_chest(models, data):
    def doubts(task, path):
        return Pipeline(models, task, "tools").assess(Case("x", read_picture(path))).reasons

    film, lesion = (min((data / name / "images").iterdir()) for name in ("nih-cxr", "ham10000"))
    assert (
        doubts("edema-vs-pneumonia", film) == doubts("skin-lesion", lesion) == ("not_commissioned",)
    )
    assert "wrong_modality" in doubts("skin-lesion", film)
    assert "wrong_modality" in doubts("edema-vs-pneumonia", lesion)
    leg = Case("x", replace(read_picture(film), body_part="EXTREMITY"))
    assert "wrong_modality" in Pipeline(models, "edema-vs-pneumonia", "tools").assess(leg).reasons


def test_any_change_voids_the_calibration(models, site, monkeypatch):
    void = ("not_commissioned",)
    with scripted(models):
        assert reasons(models) == reasons(models, protocol="contrastive") == ()
        assert reasons(models, protocol="single") == void
        with monkeypatch.context() as patch:
            patch.setattr(features, "VERSION", -1)
            assert Pipeline(models, DEMO, "tools").assess(shape()).reasons == void
        for name in ("dinov2", models.default_language):
            with monkeypatch.context() as patch:
                patch.setitem(
                    models._receipts,
                    name,
                    models._receipts[name].model_copy(update={"files": {"mmproj.gguf": ""}}),
                )
                assert Pipeline(models, DEMO).standing.doubt.code == "not_commissioned"
        models.settings = load_settings(roles={"judge": {"temperature": 1}})
        assert reasons(models, protocol="contrastive") == void
        models.settings = load_settings()
        (site / "prompts").mkdir()
        (site / "prompts" / "advocate.j2").write_text("Argue.")
        assert reasons(models, protocol="contrastive") == void and reasons(models) == ()
    path = site / "tasks" / f"{DEMO}.toml"
    path.write_text(path.read_text().replace('"urgent"', '"soon"'))
    assert reasons(models) == void


def test_duplicates_conflicts_and_unreadable_files_are_left_out(models, store, labelled, tmp_path):
    first, second = (case.load().image for case in labelled[:2])
    extra = [
        replace(labelled[0], name="copy", load=lambda: Picture(first.resize((400, 400)))),
        replace(labelled[1], name="conflict", label="ragged", load=lambda: Picture(second)),
        replace(labelled[0], name="gone", load=lambda: read_picture(tmp_path / "gone")),
    ]
    made, found = commission(models, store, "t", DEMO, labelled + extra, quiet, "tools")
    assert made.record.left_out == {
        "unreadable": 1,
        "duplicate": 1,
        "the same picture under conflicting labels": 2,
    }
    assert len(found.library.entries) == 109


def test_the_order_of_rows_does_not_matter_and_a_measured_panel_is_kept(
    models, store, site, labelled
):
    before = archive.load_record(site, DEMO)
    made, _ = commission(models, store, "t", DEMO, labelled[::-1], quiet, "tools")
    assert (made.record.id, made.record.panels) == (before.id, before.panels)


def test_too_few_cases_are_reported_and_too_little_changes_nothing(models, store, site, labelled):
    commission(models, store, "t", DEMO, labelled[:76], quiet, "tools")
    assert "7 more are needed" in report_location(site, DEMO).read_text()
    assert reasons(models, synthetic.draw("smooth", 1000)) == ("too_few_cases",)
    before = archive.location(site, DEMO).read_bytes()
    with pytest.raises(SetupError, match="Too few"):
        commission(models, store, "t", DEMO, labelled[:6], quiet, "tools")
    assert archive.location(site, DEMO).read_bytes() == before


def test_rows_outside_the_task_teach_what_neither_looks_like(models, store, labelled):
    def stray(seed):
        return Picture(synthetic.draw("smooth", seed, other_camera=True))

    others = [
        replace(labelled[0], label="bcc", load=lambda seed=seed: stray(seed))
        for seed in range(7000, 7012)
    ]
    commission(models, store, "t", DEMO, labelled + others, quiet, "tools")
    assert "outside_task" in reasons(models, stray(7100).image)


def test_a_barely_covered_skin_type_is_deferred(models, store, site, labelled):
    path = site / "tasks" / f"{DEMO}.toml"
    path.write_text('modality = "skin-photo"\n' + path.read_text())
    typed = [
        replace(case, context=Context(fitzpatrick=6 if n < 4 else 2))
        for n, case in enumerate(labelled)
    ]
    commission(models, store, "t", DEMO, typed, quiet, "tools")
    assert reasons(models, fitzpatrick=2) == ()
    assert reasons(models, fitzpatrick=6) == ("skin_type_not_covered",)


def test_a_panel_at_chance_leaves_the_result_as_the_tools_gave_it(models, store, labelled):
    with scripted(models, lambda *_: "smooth shape"):
        made, _ = commission(models, store, "t", DEMO, labelled, quiet, "single", 24)
        tools, panel = (
            Pipeline(models, DEMO, name).assess(shape(), cached=True)
            for name in ("tools", "single")
        )
    assert made.record.panels["single"].cases == 24 and panel.panel_scores["smooth"] > 0.9
    assert (panel.label, panel.scores) == (
        "ragged",
        tools.scores,
    ) and "not shown" in panel.panel_note


def test_a_patient_is_kept_out_of_similar_cases_and_can_be_erased(models, store, site, labelled):
    named = [
        replace(case, context=Context(group="MARKER" if n < 30 and n % 2 == 0 else None))
        for n, case in enumerate(labelled)
    ]
    made, _ = commission(models, store, "t", DEMO, named, quiet, "tools")
    theirs = {entry.digest for entry in made.library.entries if entry.patient}
    similar = Pipeline(models, DEMO, "tools").assess(shape(group="Marker"), cached=True).evidence[1]
    assert not theirs & {item.source for item in similar.items}
    erase(store, "t", "marker")
    stored = b"".join(path.read_bytes() for path in site.rglob("*") if path.is_file())
    assert not any(trace.encode() in stored for trace in ("marker", *theirs))
    assert len(archive.load(site, DEMO).library.entries) == 95


def test_a_damaged_commissioning_is_an_error_and_not_a_result(models, site):
    archive.location(site, DEMO).write_bytes(archive.location(site, DEMO).read_bytes()[:-100])
    with pytest.raises(SetupError, match="damaged"):
        Pipeline(models, DEMO)


def test_evaluate_counts_only_new_cases_and_resumes(models, store, site, labelled, tmp_path):
    task, out = load_task(site, DEMO), tmp_path / "out"
    new = read_labels(synthetic.write_set(tmp_path / "new", 3, 1000), task)
    (tmp_path / "new/images/synthetic-1000-0.png").write_bytes(b"")
    with scripted(models) as model:
        pipelines = [Pipeline(models, DEMO, name) for name in ("tools", "contrastive", "single")]
        with pytest.raises(SetupError, match="commissioned on these cases"):
            judge_table(pipelines, store, labelled[:4], out, quiet)
        judged, calls = (
            judge_table(pipelines, store, new + labelled[:4], out, quiet),
            len(model.calls),
        )
        assert (
            judge_table(pipelines, store, new + labelled[:4], out, quiet) == judged
            and len(model.calls) == calls
        )
    write_evaluation(task, judged, out)
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["cases"], metrics["left_out_as_commissioned"], len(metrics["comparisons"])) == (
        6,
        4,
        6,
    )
    assert metrics["protocols"]["tools"]["accuracy"] == pytest.approx(5 / 6)
    assert len(list(csv.DictReader((out / "cases.csv").read_text().splitlines()))) == 18
    assert "contrastive (panel alone)" in (out / "report.html").read_text()


def test_significance(site):
    task = load_task(site, DEMO)

    def outcomes(wrong):
        truths = task.names * 15
        return [
            Outcome(
                t, {name: float((name == t) != (n < wrong)) for name in task.names}, None, Context()
            )
            for n, t in enumerate(truths)
        ]

    assert set(compare(task, outcomes(3), outcomes(3)).values()) == {1}
    different = compare(task, outcomes(0), outcomes(10))
    assert different["p_accuracy"] == pytest.approx(2 / 2**10) and max(different.values()) < 0.01
