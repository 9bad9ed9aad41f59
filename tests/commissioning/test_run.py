from dataclasses import replace

import pytest

from appliance.clinic.audit import AuditLog
from appliance.clinic.privacy.erasure import erase
from appliance.commissioning import archive
from appliance.commissioning.run import commission
from appliance.commissioning.versions import report_location
from appliance.config.settings import load_settings
from appliance.domain import Case, Context, Picture, SetupError
from appliance.evaluation import synthetic
from appliance.imaging import read_picture
from appliance.pipeline import Pipeline
from appliance.runtime.marks import SKILLS
from appliance.vision.recipe import Recipe
from tests.support import DEMO, assess, quiet, scripted, shape

GOOD = synthetic.draw("ragged", 1000)


def reasons(services, image=GOOD, protocol="tools", task=DEMO, **context):
    return assess(
        Pipeline(services, task, protocol), Case("x", Picture(image), Context(**context))
    ).reasons


@pytest.mark.usefixtures("real_models")
def test_any_change_voids_the_calibration(services, store, labelled, site, monkeypatch):
    void = ("not_commissioned",)
    with scripted(services):
        assert reasons(services) == reasons(services, protocol="contrastive") == ()
        assert reasons(services, protocol="single") == void
        with monkeypatch.context() as patch:
            patch.setattr(Recipe, "stamp", "another")
            assert reasons(services) == void
    # Only a language model that has a say is part of what was measured.
    with scripted(services, skills=SKILLS):
        commission(services, AuditLog(store), "t", DEMO, labelled, quiet, "contrastive", 4)
        assert reasons(services, protocol="contrastive") == ()
        for name in ("dinov2-fast", services.model_name("reader")):
            with monkeypatch.context() as patch:
                patch.setitem(
                    services.models._receipts,
                    name,
                    services.models._receipts[name].model_copy(
                        update={"files": {"mmproj.gguf": ""}}
                    ),
                )
                assert Pipeline(services, DEMO, "contrastive").why_invalid
        hot = services.changed(roles=load_settings(roles={"judge": {"temperature": 1}}).roles)
        assert reasons(hot, protocol="contrastive") == void
        (site / "prompts").mkdir()
        (site / "prompts" / "advocate.j2").write_text("Argue.")
        assert reasons(services, protocol="contrastive") == void and reasons(services) == ()
    path = site / "tasks" / f"{DEMO}.toml"
    path.write_text(path.read_text().replace('"urgent"', '"soon"'))
    assert reasons(services) == void


def test_duplicates_conflicts_and_unreadable_files_are_left_out(
    services, store, labelled, tmp_path
):
    first, second = (case.load().image for case in labelled[:2])
    extra = [
        replace(labelled[0], name="copy", load=lambda: Picture(first.resize((400, 400)))),
        replace(labelled[1], name="conflict", label="ragged", load=lambda: Picture(second)),
        replace(labelled[0], name="gone", load=lambda: read_picture(tmp_path / "gone")),
    ]
    made, found = commission(services, AuditLog(store), "t", DEMO, labelled + extra, quiet, "tools")
    assert made.calibration.left_out == {
        "unreadable": 1,
        "duplicate": 1,
        "the same picture under conflicting labels": 2,
    }
    assert len(found.cases) == 109


def test_the_order_of_rows_does_not_matter_and_a_measured_panel_is_kept(
    services, store, site, labelled
):
    before = archive.load_calibration(site, DEMO)
    made, _ = commission(services, AuditLog(store), "t", DEMO, labelled[::-1], quiet, "tools")
    assert (made.calibration.id, made.calibration.panels) == (before.id, before.panels)


def test_too_few_cases_are_reported_and_too_little_changes_nothing(services, store, site, labelled):
    commission(services, AuditLog(store), "t", DEMO, labelled[:76], quiet, "tools")
    assert "7 more are needed" in report_location(site, DEMO).read_text()
    assert reasons(services, synthetic.draw("smooth", 1000)) == ("too_few_cases",)
    before = archive.location(site, DEMO).read_bytes()
    with pytest.raises(SetupError, match="Too few"):
        commission(services, AuditLog(store), "t", DEMO, labelled[:6], quiet, "tools")
    assert archive.location(site, DEMO).read_bytes() == before


def test_rows_outside_the_task_teach_what_neither_looks_like(services, store, labelled):
    def stray(seed):
        return Picture(synthetic.draw("smooth", seed, other_camera=True))

    others = [
        replace(labelled[0], label="bcc", load=lambda seed=seed: stray(seed))
        for seed in range(7000, 7012)
    ]
    commission(services, AuditLog(store), "t", DEMO, labelled + others, quiet, "tools")
    assert "outside_task" in reasons(services, stray(7100).image)


def test_a_barely_covered_skin_type_is_deferred(services, store, site, labelled):
    path = site / "tasks" / f"{DEMO}.toml"
    path.write_text('modality = "skin-photo"\n' + path.read_text())
    typed = [
        replace(case, context=Context(fitzpatrick=6 if n < 4 else 2))
        for n, case in enumerate(labelled)
    ]
    commission(services, AuditLog(store), "t", DEMO, typed, quiet, "tools")
    assert reasons(services, fitzpatrick=2) == ()
    assert reasons(services, fitzpatrick=6) == ("skin_type_not_covered",)


def test_a_panel_at_chance_leaves_the_result_as_the_tools_gave_it(services, store, labelled):
    with scripted(services, lambda *_: "smooth shape"):
        made, _ = commission(services, AuditLog(store), "t", DEMO, labelled, quiet, "single", 24)
        tools, panel = (
            assess(Pipeline(services, DEMO, name), shape()) for name in ("tools", "single")
        )
    assert made.calibration.panels["single"].cases == 24 and panel.panel_scores["smooth"] > 0.9
    assert (panel.label, panel.scores) == (
        "ragged",
        tools.scores,
    ) and "not shown" in panel.panel_note


def test_a_patient_is_kept_out_of_similar_cases_and_can_be_erased(services, store, site, labelled):
    named = [
        replace(case, context=Context(group="MARKER" if n < 30 and n % 2 == 0 else None))
        for n, case in enumerate(labelled)
    ]
    made, _ = commission(services, AuditLog(store), "t", DEMO, named, quiet, "tools")
    theirs = {entry.digest for entry in made.classifier.library.entries if entry.patient}
    similar = assess(Pipeline(services, DEMO, "tools"), shape(group="Marker")).evidence[1]
    assert not theirs & {item.source for item in similar.items}
    erase(store, "t", "marker")
    stored = b"".join(path.read_bytes() for path in site.rglob("*") if path.is_file())
    assert not any(trace.encode() in stored for trace in ("marker", *theirs))
    assert len(archive.load(site, DEMO).classifier.library.entries) == 95


def test_a_damaged_commissioning_is_an_error_and_not_a_result(services, site):
    archive.location(site, DEMO).write_bytes(archive.location(site, DEMO).read_bytes()[:-100])
    with pytest.raises(SetupError, match="damaged"):
        Pipeline(services, DEMO)


def test_more_images_than_fit_in_memory_are_refused_before_any_is_read(
    services, store, site, labelled, monkeypatch
):
    monkeypatch.setattr("appliance.commissioning.collect.memory_gb", lambda: 8)
    unread = [replace(labelled[0], load=pytest.fail)] * 60_000
    with pytest.raises(SetupError, match=r"60,000 images takes over 10 GB .* has 8 GB"):
        commission(services, AuditLog(store), "t", DEMO, unread, quiet, "tools")
