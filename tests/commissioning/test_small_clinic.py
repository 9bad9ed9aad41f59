"""A department with its own camera and few cases: imports, sources, versions and honest words."""

import shutil
from dataclasses import replace

import pytest

import appliance
from appliance.clinic.audit import AuditLog
from appliance.clinic.privacy.erasure import erase
from appliance.commissioning import archive, versions
from appliance.commissioning.conclusions import conclusions
from appliance.commissioning.run import commission, table_cases
from appliance.config.tasks import load_task
from appliance.domain import Case, Context, Picture, Refused, SetupError
from appliance.evaluation import synthetic
from appliance.pipeline import Pipeline
from tests.support import DEMO, assess, quiet, run, shape


@pytest.fixture(scope="module")
def clinic_table(tmp_path_factory):
    return synthetic.write_set(tmp_path_factory.mktemp("clinic"), 48, 3000, other_camera=True)


@pytest.fixture
def clinic(clinic_table, site):
    return table_cases(clinic_table, load_task(site, DEMO), None, None, False)


def judged(services, label="smooth", other_camera=False, **context):
    picture = Picture(synthetic.draw(label, 1000, other_camera))
    return assess(Pipeline(services, DEMO, "tools"), Case("x", picture, Context(**context)))


def made_from(services, store, cases, **options):
    return commission(services, AuditLog(store), "t", DEMO, cases, quiet, "tools", **options)[
        0
    ].calibration


def imported(cases):
    return [replace(case, role="imported") for case in cases]


def test_with_imported_cases_alone_all_is_deferred_with_a_leaning_and_exhibits(
    site, shapes, services
):
    shutil.rmtree(site / "commissioned")
    done = run("commission", "--task", DEMO, "--learn-from", shapes, "--protocol", "tools")
    assert done.returncode == 0 and "every case is deferred" in done.stdout, done.stderr
    result = judged(services)
    assert (result.reasons, result.leaning, result.validated) == (
        ("not_commissioned",),
        "smooth",
        False,
    )
    assert result.exhibits and result.cannot_rule_out == ("ragged",) and result.triage is None


def test_an_import_alone_adds_to_the_sites_library(site, services, tmp_path):
    other = synthetic.write_set(tmp_path / "other", 6, 500)
    done = run("commission", "--task", DEMO, "--learn-from", other, "--protocol", "tools")
    assert "removed" not in done.stdout and judged(services).validated, done.stderr


def test_imported_cases_teach_but_only_the_sites_own_count_and_define_its_source(
    services, store, labelled, clinic
):
    record = made_from(services, store, clinic[:60] + imported(labelled))
    told = " ".join(conclusions(record))
    assert record.rules[""].bounds["ragged"].cases == 30 and record.performance.cases == 60
    assert (
        "30 images cannot show" in told
        and "The import" in told
        and "let it rule out ragged shape" in told
    )
    assert "roven" not in told + versions.report_location(store.home, DEMO).read_text()
    own = judged(services, other_camera=True)
    assert (own.reasons, own.cannot_rule_out) == (("too_few_cases",), ("ragged",))
    assert "unfamiliar_image" in judged(services).reasons


def test_another_camera_is_never_pooled_unnoticed_and_gets_its_own_proof_by_name(
    services, store, site, clinic
):
    with pytest.raises(SetupError, match="differ from those of the present library"):
        made_from(services, store, clinic[:60], keep_library=True)
    assert len(versions.listing(site, DEMO)) == 1
    named = [replace(case, context=Context(source="new")) for case in clinic[:60]]
    record = made_from(services, store, named, keep_library=True)
    assert {name: rule.bounds["ragged"].cases for name, rule in record.rules.items()} == {
        "": 55,
        "new": 30,
    }
    assert judged(services).label == "smooth"
    assert judged(services, other_camera=True).reasons == ("too_few_cases",)
    assert judged(services, source="new").label is None
    assert "this image's source" in judged(services, source="third").explanations[0]


def test_biopsied_cases_never_loosen_a_threshold_or_make_up_the_numbers(services, store, labelled):
    biopsied = [replace(case, role="biopsied") for case in labelled[80:]]
    rule = made_from(services, store, labelled[:80] + biopsied).rules[""]
    assert (rule.bounds["ragged"].more_needed, rule.bounds["ragged"].threshold) == (5, 0)


def test_confirmed_cases_are_added_to_the_library(site):
    assert (
        appliance.commission(None, DEMO, "tools", confirmed=True).calibration.performance.cases
        == 110
    )


def test_a_corrected_row_replaces_the_librarys_copy(services, store, site, labelled):
    corrected = [
        replace(labelled[0], label="smooth"),
        replace(labelled[1], context=Context(group="P1")),
    ]
    record = made_from(services, store, corrected, keep_library=True)
    assert record.changes[:2] == ("1 image with another label", "1 image with other details")
    assert (record.left_out, record.performance.cases) == ({}, 110)
    assert "suggested as ragged shape" in versions.report_location(site, DEMO).read_text()


def test_a_draft_counts_only_once_approved_and_can_be_rolled_back(services, store, site, labelled):
    def command(*words):
        return run("commissionings", *words, "--task", DEMO)

    def in_force():
        return judged(services).provenance.commissioning

    first = in_force()
    second = made_from(services, store, labelled[:-2], approver=None).id
    assert in_force() == first and "draft" in command("list").stdout
    assert command("rollback", 2).returncode == 2 and in_force() == first
    assert command("approve", "--by", "Test Lead").returncode == 0 and in_force() == second
    assert "Test Lead" in versions.report_location(site, DEMO).read_text()
    with pytest.raises(Refused, match="no draft"):
        versions.approve(AuditLog(store), "t", "Test Lead", DEMO)
    archive.location(site, DEMO).write_bytes(b"damaged")
    assert command("rollback", 1).returncode == 0 and in_force() == first
    assert [each.state for each in versions.listing(site, DEMO)] == ["in force", "earlier"]


def test_erasure_reaches_every_version(services, store, site, labelled):
    shutil.rmtree(site / "commissioned")
    named = [replace(labelled[0], context=Context(group="MARKER")), *labelled[1:]]
    for cases, approver in ((named, "t"), (labelled[1:], "t"), (named[:-2], None)):
        made_from(services, store, cases, approver=approver)
    digest = labelled[0].load().digest
    assert erase(store, "t", "marker").count("calibrated again") == 2
    stored = b"".join(path.read_bytes() for path in site.rglob("*") if path.is_file())
    assert b"marker" not in stored and digest.encode() not in stored
    assert [each.state for each in versions.listing(site, DEMO)] == ["earlier", "in force", "draft"]


def test_a_result_tells_of_neither_and_of_how_often_its_kind_was_right(services, store, labelled):
    lookalikes = [replace(case, label="bkl") for case in labelled[:40:2]]
    record = made_from(services, store, lookalikes + labelled[1:40:2] + labelled[40:])
    result = assess(Pipeline(services, DEMO, "tools"), shape())
    assert result.neither > 0.2 and result.track_record in record.track.values()
    assert sum(each.of - each.count for each in record.track.values()) >= len(lookalikes)


def test_a_light_skin_type_counts_as_a_blank_where_none_was_recorded(
    services, store, site, labelled
):
    path = site / "tasks" / f"{DEMO}.toml"
    path.write_text('modality = "skin-photo"\n' + path.read_text())
    made_from(services, store, labelled)
    assert [judged(services, fitzpatrick=n).label for n in (None, 1, 4, 5, 6)] == ["smooth"] * 3 + [
        None
    ] * 2
