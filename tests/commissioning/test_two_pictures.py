"""The panel and the work-up, at a clinic whose visits have a photograph and a dermoscopy image."""

import json
import math

import pytest

from appliance.clinic.jobs.worker import Worker
from appliance.clinic.records import cases
from appliance.clinic.records.cases import Order
from appliance.clinic.workups import workup_job
from appliance.commissioning.conclusions import conclusions
from appliance.domain import Context, Stance
from appliance.pipeline import Pipeline
from appliance.protocols import wording
from appliance.workup.entries import TypedAnswer
from tests.commissioning.test_visits import (  # noqa: F401 (fixtures)
    TASK,
    case,
    clinic_home,
    made,
    picture,
    write_visits,
)
from tests.support import judge_visit, pair, png, run, scripted
from tests.workup.asking import ANN, as_shown

pytestmark = pytest.mark.usefixtures("made")


def debated(services, in_dermoscopy, in_photograph):
    visit = [case(in_dermoscopy, "dermoscopy"), case(in_photograph, "photograph")]
    services = services.changed(embedder=services.settings.main_encoder)  # no other is installed
    with scripted(services):
        return judge_visit(Pipeline(services, TASK, "debate"), visit)


def test_pictures_that_disagree_go_to_adjudication_with_the_exhibits_of_both(services):
    dermoscopy, photograph = debated(services, "melanoma", "nevus")
    views = {each.role: each.label for each in dermoscopy.stances}
    assert (views["specialist"], views["generalist"]) == ("melanoma", "nevus")
    assert dermoscopy.turns == photograph.turns and dermoscopy.synthesis.dissent
    advocates = [turn for turn in dermoscopy.turns if turn.role == "advocate"]
    argued = {claim.exhibit for turn in advocates for claim in turn.claims}
    assert dermoscopy.exhibits and photograph.exhibits
    assert argued == {each.id for each in (*dermoscopy.exhibits, *photograph.exhibits)}
    moves = {
        each.reader: each.log_odds * (1 if each.label == "melanoma" else -1)
        for each in dermoscopy.moves
    }
    assert moves["dermoscopy"] > 0 > moves["photograph"]
    odds = math.log(dermoscopy.scores["melanoma"] / dermoscopy.scores["nevus"])
    assert sum(moves.values()) == pytest.approx(odds, abs=0.01)
    assert (
        f"the photograph ({math.exp(-moves['photograph']):.1f}-fold)" in dermoscopy.turns[-1].text
    )


def test_pictures_that_agree_need_no_adjudication(services):
    result, _ = debated(services, "melanoma", "melanoma")
    assert result.synthesis.consensus == 1 and "judge" not in {turn.role for turn in result.turns}


def test_a_diagnosis_outside_the_task_is_named_first_when_it_leads(task):
    stance = Stance(role="specialist", readers=("dermoscopy",), scores=pair(0.9), neither=0.7)
    assert wording.opening(task, stance, Context(), ()) == (
        "The dermoscopy favours a diagnosis outside this task (70%) over melanoma (27%)."
    )


@pytest.mark.parametrize("kind", ["photograph", "dermoscopy"])
def test_only_a_photograph_gets_the_step_of_dermoscopy_and_only_once(services, store, kind):
    worker = Worker(services, store)

    def work():
        while worker.step():
            pass
        return cases.find(store, number).chart

    with store.write() as db:
        order = Order("a", "workstation", TASK, "tools")
        number = cases.add(db, order, "x.png", png(picture("nevus", 1000, kind)), Context())
    work()
    workup_job.begin(store, ANN, number)
    (step,) = work().proposal.requests
    assert step.wants_image == (kind == "photograph")
    if step.wants_image:
        assert step.usd == 40 and "dermoscopy settled" in as_shown(services, store, number)
        editor = workup_job.WorkupEditor(services.settings, store, ANN, number)
        editor.answer([TypedAnswer(text=step.text)], skip=True)
        assert not work().proposal.requests[0].wants_image and work().cost == 0


def test_the_command_plots_accuracy_against_the_share_that_needs_dermoscopy(made, tmp_path):  # noqa: F811
    worth = made.calibration.dermoscopy
    assert worth.helps and worth.right_after.value >= worth.right_before.value
    assert any("the work-up proposes it" in line for line in conclusions(made.calibration))
    table = write_visits(tmp_path / "new", range(1000, 1016), misleading=True)
    done = run("workup", table, "--task", TASK, "--out", tmp_path / "played.jsonl")
    assert done.returncode == 0 and "where needed" in done.stdout, done.stderr
    lines = [json.loads(line) for line in (tmp_path / "played.jsonl").read_text().splitlines()]
    assert len(lines) == 16 and any(line["turns"] for line in lines)
    for line in lines:
        assert line["cost"] == 40 * len(line["turns"]) and (line["turns"] or line["triage"])
        assert (line["scores"] != line["image_scores"]) == bool(line["turns"])
    assert [sum(line["chosen"][n]["cost"] > 0 for line in lines) for n in (0, 5, 10)] == [0, 8, 16]
    assert "share of visits that get dermoscopy" in (tmp_path / "played.jsonl.html").read_text()
