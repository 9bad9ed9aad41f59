"""`appliance impact`, choosing a miss limit, comparing versions and the report, on drawn shapes."""

import io
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy.stats import fisher_exact
from typer.testing import CliRunner

import appliance
from appliance.cli import app
from appliance.clinic.audit import AuditLog
from appliance.clinic.delivery.page_pdf import page_as_pdf
from appliance.commissioning import archive, versions
from appliance.commissioning.report import commissioning_report
from appliance.committee import answers
from appliance.committee.choice import draft_with_limit
from appliance.committee.comparison import compare_versions
from appliance.committee.figures import Impact
from appliance.domain import Refused
from appliance.evaluation import synthetic
from appliance.runtime.vision import ImageModel
from tests.support import DEMO


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setenv("APPLIANCE_SEAL", "false")

    def run(*words):
        done = CliRunner().invoke(app, [*map(str, words), "--task", DEMO], catch_exceptions=False)
        return done.stdout

    return run


@pytest.fixture
def trail(site, store):
    return AuditLog(store)


def pdf_pages(html):
    return [
        " ".join(page.extract_text().split())
        for page in PdfReader(io.BytesIO(page_as_pdf(html))).pages
    ]


def test_the_command_weighs_the_held_out_counts_to_the_mix(site, command, tmp_path):
    visits = archive.read_visits(archive.location(site, DEMO))
    spared = np.mean([visit.triage == "routine" for visit in visits if visit.label == "smooth"])
    found = json.loads(command("impact", "--mix", "ragged=5%", "--json"))
    assert spared > 0 and found["spared"]["value"] == pytest.approx(950 * spared)
    assert found["mix"] == pytest.approx({"ragged": 0.05, "smooth": 0.95})
    assert [bool(each["more_needed"]) for each in found["settings"]] == [True, True, True, False]
    versions.report_location(site, DEMO, 1).unlink()  # it is then made afresh
    told = command("impact", "--by", "Sex", "--pdf", tmp_path / "report.pdf")
    mixed = command("impact", "--mix", "serious=5%", "--pdf", tmp_path / "clinic.pdf")
    assert "At this mix: serious 5%." in mixed
    assert "Of the 50 serious cases" in PdfReader(tmp_path / "clinic.pdf").pages[0].extract_text()
    assert "not the mix that walks in" in told and "female" in told
    assert "What is missed?" in PdfReader(tmp_path / "report.pdf").pages[0].extract_text()
    for words, message in {
        ("--by", "room"): "These do: sex, age",
        ("--version", 9): "no version 9",
        ("--pdf", tmp_path / "report.pdf"): "a new .pdf file",
    }.items():
        with pytest.raises(Refused, match=message):
            command("impact", *words)
    with pytest.raises(Refused, match="has not been commissioned"):
        appliance.impact("skin-cancer")


def test_a_chosen_limit_reads_no_image_gives_its_figures_and_outlasts_new_cases(
    site, trail, command, monkeypatch, tmp_path
):
    promised = appliance.impact(DEMO).settings[-1][1]
    with pytest.raises(Refused, match="5% needs more confirmed cases: 4 of ragged shape"):
        draft_with_limit(trail, "lead", DEMO, 0.05)
    with monkeypatch.context() as patched:
        patched.delattr(ImageModel, "graph")
        assert "Version 2 is a draft" in command("commissionings", "draft", "--miss-limit", "10%")
    assert appliance.impact(DEMO, version=2).forecast == promised
    assert versions.in_force(site, DEMO).task.limits.urgent == 0.05
    assert re.search(r"Miss limit +5% +10%", command("commissionings", "compare"))

    versions.approve(trail, "lead", "Test Lead", DEMO)
    task_file = site / "tasks" / f"{DEMO}.toml"
    task_file.write_text(re.sub(r'icd10 = "', 'icd10 = "X', task_file.read_text()))
    (result,) = appliance.score(synthetic.draw("ragged", 1000), DEMO, "tools")
    assert result.label == "ragged"
    assert result.provenance.commissioning == appliance.impact(DEMO, version=2).record.id
    more = synthetic.write_set(tmp_path / "more", 1, 2000)
    assert (
        appliance.commission(more, DEMO, "tools", keep_library=True).calibration.task.limits.urgent
        == 0.1
    )
    draft_with_limit(trail, "lead", DEMO, None)
    assert appliance.impact(DEMO, version=4).record.file_limits is None


def test_a_stopped_version_cannot_be_freed_by_another_limit(site, trail):
    stop = {versions.in_force(site, DEMO).id: "Suggestions are stopped."}
    archive.stops_location(site, DEMO).write_text(json.dumps(stop))
    assert answers.verdict(appliance.impact(DEMO).record) == "Suggestions are stopped."
    with pytest.raises(Refused, match="Suggestions are stopped"):
        draft_with_limit(trail, "lead", DEMO, 0.1)


def test_a_comparison_names_the_cases_that_change_and_the_names_that_are_lost(
    site, shapes, monkeypatch
):
    rows = pd.read_csv(shapes)
    fewer = rows.drop(rows[rows.label == "ragged"].index[:20])  # too few to rule it out
    appliance.commission(fewer, DEMO, "tools", images=shapes.parent, draft=True)
    before = archive.read_visits(archive.location(site, DEMO))
    spared = {v.entry.file for v in before if (v.label, v.triage) == ("smooth", "routine")}
    monkeypatch.setattr(
        "appliance.committee.comparison.pattern_names",
        lambda classifier, notes: (
            {"p1": "fringe"} if len(classifier.library.entries) == 110 else {}
        ),
    )
    monkeypatch.setattr("appliance.committee.comparison.load_notes", lambda *_: ("a note",))
    found = compare_versions(site, DEMO, 2)
    lost = [change for change in found.changes if change.effect == "no longer spared"]
    assert spared and {change.file.partition(",")[0] for change in lost} == spared
    assert found.shared == 90 and found.names_lost == ["fringe"]
    assert next(row for row in found.figures if "spared" in row[0])[2].startswith("0 (")
    assert answers.verdict(appliance.impact(DEMO, version=2).record).startswith(
        "Not ready to rule out ragged"
    )


def with_misses_in_one_room(made):
    """Ten ragged shapes are called routine, and all are from the annex."""
    visits = []
    for visit in made.visits:
        missed = visit.label == "ragged" and sum(v.label == "ragged" for v in visits) < 10
        entry = visit.entry.replace(
            columns={"room": "<b>annex" if missed or len(visits) % 5 == 0 else "main"},
            wording=f"<i>Ragged, in situ {len(visits)}",
        )
        called = "routine" if missed else None
        visits.append(replace(visit, entry=entry, triage=called, suggested=None))
    return replace(made, visits=tuple(visits))


def test_a_gap_that_may_be_chance_does_not_lead_the_answer(site):
    made = archive.load(site, DEMO, whole=True)
    ragged = next(visit for visit in made.visits if visit.label == "ragged")
    visits = [
        replace(
            visit,
            entry=visit.entry.replace(columns={"room": "annex" if place % 3 == 0 else "main"}),
            triage="routine" if visit is ragged or visit.label == "smooth" else None,
        )
        for place, visit in enumerate(made.visits)
    ]
    first, *rest = answers.answers(Impact.of(made.calibration, visits))[
        "For whom does it work worst?"
    ]
    assert first.startswith("No group fares worse by more than chance")
    assert "That may be chance" in rest[0]


def test_the_report_names_the_worse_group_and_shows_the_missed_cases(site):
    made = with_misses_in_one_room(archive.load(site, DEMO, whole=True))
    worst = Impact.of(made.calibration, made.visits).by("room").most_missed
    table = [[rate.count, rate.of - rate.count] for rate in (worst.rate, worst.others)]
    assert worst.p_value == pytest.approx(fisher_exact(table, "greater").pvalue)

    html = commissioning_report(made)
    assert "<b>annex" not in html and "<i>" not in html
    first, *later = pdf_pages(html)
    for words in (
        "Of 1,000 visits",
        "What is not supported",
        'where room is "<b>annex"',
        "collected next",
        "Ragged, in situ",
    ):
        assert words in first
    rest = " ".join([first, *later]).partition("Diagnoses and miss limits")[2]
    missed = next(visit.entry for visit in made.visits if visit.triage)
    assert missed.wording in rest and missed.file in rest
    order = [
        "Sensitivity",
        "Confusion matrix",
        "calibration",
        "Learning curve",
        "Subgroups",
        "Missed cases (10)",
        "Methods",
    ]
    assert sorted(order, key=rest.index) == order


def test_a_group_without_a_case_is_named_as_too_small_to_tell(site):
    made = archive.load(site, DEMO, whole=True)
    adults = [visit for visit in made.visits if visit.entry.context.age >= 40]
    assert Impact.of(made.calibration, adults).by("age").too_small[0].name == "0 to 39"


def test_a_column_of_numbers_is_split_into_thirds_and_one_of_names_is_not_kept(site, shapes):
    rows = pd.read_csv(shapes).assign(depth=np.arange(110) / 7, who=[f"N{n}" for n in range(110)])
    appliance.commission(rows, DEMO, "tools", images=shapes.parent)
    found = appliance.impact(DEMO)
    assert [group.visits for group in found.by("depth").groups] == [37, 37, 36]
    assert "who" not in [each.column for each in found.subgroups]
