"""A clinic of drawn visits: dermoscopy, a photograph and an age, each of which tells something."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import appliance
from appliance.commissioning import archive, refit
from appliance.commissioning.collect import collect
from appliance.commissioning.conclusions import conclusions
from appliance.commissioning.encoders import candidate_recipes
from appliance.commissioning.report import commissioning_report
from appliance.commissioning.run import read_commissioning_table
from appliance.decision import priority
from appliance.decision.decide import decide
from appliance.domain import Case, Context, Limits, Picture, SetupError
from appliance.domain.task import Question
from appliance.evaluation.synthetic import draw
from appliance.metrics.performance import frequency
from appliance.pipeline import Pipeline
from appliance.protocols.wording import opening, percent
from appliance.reports.headline import headline
from tests.support import judge_visit, quiet

TASK = "melanoma-vs-nevus"
SHAPES = {"melanoma": "ragged", "nevus": "smooth"}
MISLEADING = {"dermoscopy": (0, 6), "photograph": (3,)}
COLUMNS = ["file", "label", "lesion_id", "image_type", "age", "clinic", "name"]


def picture(label, seed, kind):
    """A photograph is drawn anew, and in another light."""
    if kind == "dermoscopy":
        return draw(SHAPES[label], seed)
    pixels = np.asarray(draw(SHAPES[label], seed + 5000)) * (1.05, 0.8, 0.6)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_visits(folder, seeds, misleading=False):
    """With `misleading`, some pictures show the other diagnosis, and never both of a visit."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    with (folder / "table.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for seed in seeds:
            label, other = ("melanoma", "nevus")[:: 1 if seed % 2 else -1]
            age = round(np.clip(random.normal(65 if label == "melanoma" else 42, 14), 18, 90))
            for kind in ("dermoscopy", "photograph"):
                (folder / kind).mkdir(exist_ok=True)
                name = f"{kind}/{seed}.png"
                shown = other if misleading and seed // 2 % 12 in MISLEADING[kind] else label
                picture(shown, seed, kind).save(folder / name, compress_level=1)
                clinic = "north" if seed % 3 else "south"
                table.writerow([name, label, f"L{seed}", kind, age, clinic, f"Patient {seed}"])
    return folder / "table.csv"


@pytest.fixture(scope="module")
def clinic_home(small_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    table = write_visits(folder / "confirmed", range(120), misleading=True)
    appliance.commission(table, TASK, "tools", home=folder / "home", models=small_models)
    return folder / "home"


@pytest.fixture
def made(clinic_home, home):
    shutil.copytree(clinic_home / "commissioned", home / "commissioned")
    return archive.load(home, TASK, whole=True)


@pytest.fixture
def pipeline(made, services):
    return Pipeline(services, TASK, "tools")


def case(label, kind, seed=1001, **context):
    return Case(f"{kind}-{seed}.png", Picture(picture(label, seed, kind)), Context(**context))


def test_each_set_of_readers_has_thresholds_of_its_own_and_the_fullest_is_best(made):
    record = made.calibration
    figures = {each.readers: each.auroc for each in record.by_readers}
    fullest = ("dermoscopy", "photograph", "details")
    assert max(figures, key=figures.get) == fullest and len(figures) == 6
    thresholds = {(*record.for_readers(r).rules[""].thresholds().values(),) for r in figures}
    assert len(thresholds) == 6
    assert [visit.readers for visit in made.visits] == [fullest] * 120
    said = " ".join(conclusions(record))
    assert "on 60 lesions" in said and "patients" not in said and "called routine, by age" in said


def test_a_library_keeps_the_columns_of_categories_and_none_that_could_name_a_patient(made):
    assert {tuple(entry.columns) for entry in made.entries} == {("clinic",)}


def test_each_file_of_a_visit_carries_its_result_in_whatever_folder_it_lies(made, tmp_path):
    table = write_visits(tmp_path / "new", range(1000, 1004))
    (tmp_path / "new/photograph/1003.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    results = list(appliance.score(table.parent, TASK, "tools", cases=table))
    visits = {result.visit: [] for result in results}
    for result in results:
        visits[result.visit].append(result)
    *whole, (alone, broken) = visits.values()
    for first, second in whole:
        assert (first.reader, second.reader) == ("dermoscopy", "photograph")
        assert list(first.readers) == ["dermoscopy", "photograph", "details"]
        for field in ("status", "label", "triage", "reasons", "scores", "readers"):
            assert getattr(first, field) == getattr(second, field)
        assert first.outline != second.outline
    assert len(whole) == 3 and broken.status == "failed"
    assert list(alone.readers) == ["dermoscopy", "details"]
    assert appliance.evaluate(table, TASK, "tools").metrics["cases"] == 4


def test_a_visit_of_too_many_pictures_is_refused_before_any_is_read(made, tmp_path):
    for number in range(21):
        (tmp_path / f"{number}.png").write_bytes(b"")
    rows = "".join(f"{number}.png,L1\n" for number in range(21))
    (tmp_path / "table.csv").write_text(f"file,lesion_id\n{rows}")
    with pytest.raises(SetupError, match="21 images the same patient, lesion and date"):
        appliance.score(sorted(tmp_path.glob("*.png")), TASK, "tools", cases=tmp_path / "table.csv")


def test_pictures_are_recognised_by_their_look_and_their_order_moves_no_score(pipeline):
    cases = [
        case("nevus", "photograph"),
        case("nevus", "dermoscopy"),
        case("nevus", "dermoscopy", 7),
    ]
    results = judge_visit(pipeline, cases)
    assert [result.reader for result in results] == ["photograph", "dermoscopy", "dermoscopy"]
    assert judge_visit(pipeline, cases[::-1])[0].scores == results[0].scores
    ids = [exhibit.id for result in results for exhibit in result.exhibits]
    assert len(set(ids)) == len(ids)


def test_a_stated_type_that_its_look_contradicts_is_asked_about(pipeline):
    (result,) = judge_visit(pipeline, [case("nevus", "dermoscopy", image_type="photograph")])
    assert result.status == "deferred" and result.triage is None
    assert {"image_type_unclear", "wrong_modality"} & set(result.reasons)


def test_a_poor_photograph_is_set_aside_but_a_poor_dermoscopy_image_defers_the_visit(pipeline):
    def dark(good, kind):
        image = good.picture.image.point(lambda level: level // 8)
        return replace(good, picture=Picture(image), context=Context(image_type=kind))

    dermoscopy, photograph = case("melanoma", "dermoscopy"), case("melanoma", "photograph")
    kept, aside = judge_visit(pipeline, [dermoscopy, dark(photograph, "photograph")])
    assert aside.set_aside[0].code == "poor_image" and not kept.set_aside
    assert kept.scores == aside.scores == judge_visit(pipeline, [dermoscopy])[0].scores
    for result in judge_visit(pipeline, [dark(dermoscopy, "dermoscopy"), photograph]):
        assert "poor_image" in result.reasons


def test_youth_clears_no_lesion_that_its_images_would_not(pipeline):
    looked_routine = 0
    for seed in range(1000, 1010):
        pictures = [case("melanoma", "dermoscopy", seed), case("nevus", "photograph", seed)]
        by_images = judge_visit(pipeline, pictures)[0]
        young = judge_visit(pipeline, [replace(c, context=Context(age=18)) for c in pictures])[0]
        assert young.scores["nevus"] > by_images.scores["nevus"]
        assert young.triage != "routine" or by_images.triage == "routine"
        looked_routine += any("routine only once" in text for text in young.explanations)
    assert looked_routine


def test_a_melanoma_is_not_averaged_away_by_the_pictures_of_another_lesion(pipeline):
    def leaning(label):
        cases = (case(label, "dermoscopy", seed) for seed in range(1000, 1012))
        alone = ((each, judge_visit(pipeline, [each])[0]) for each in cases)
        return [c for c, result in alone if result.leaning == label and result.track_record]

    nevi, melanomas = leaning("nevus"), leaning("melanoma")
    assert "views_disagree" not in judge_visit(pipeline, nevi)[0].reasons
    result, *others, stray = judge_visit(pipeline, [*nevi, melanomas[0]])
    assert (result.leaning, result.label, result.triage) == ("nevus", None, None)
    assert "views_disagree" in result.reasons and "alone favours melanoma" in str(result)
    assert result.stances[-1].label == "melanoma"  # the skeptic will not rule it out
    assert stray.dissent == "melanoma" and not any(each.dissent for each in (result, *others))
    assert headline(stray, pipeline.task).title == "Possible melanoma"
    assert priority.rank(stray, pipeline.task) == priority.URGENT
    assert "views_disagree" not in judge_visit(pipeline, [*melanomas, nevi[0]])[0].reasons


def test_a_useless_image_gets_no_list_of_what_is_still_possible(pipeline):
    even = {"melanoma": 0.49, "nevus": 0.51}
    reading = pipeline.read(case("nevus", "dermoscopy")).replace(class_scores=even, scores=even)
    assert "ambiguous" in decide(reading, pipeline.calibration, None).reasons
    blank = reading.appearance.replace(quality=reading.appearance.quality | {"contrast": 0})
    result = decide(reading.replace(appearance=blank), pipeline.calibration, None)
    assert result.reasons == ("poor_image",)


def test_the_skeptic_gives_the_score_on_the_images_alone_which_rules_out(pipeline):
    lesion = case("nevus", "dermoscopy", 1002)
    alone = judge_visit(pipeline, [lesion])[0]
    aged = judge_visit(pipeline, [replace(lesion, context=Context(age=25))])[0]
    said = opening(pipeline.task, aged.stances[-1], aged.context, aged.moves)
    assert f"and {percent(alone.scores['melanoma'])} on the images alone" in said


def test_a_triage_has_a_track_record_of_its_own_unless_an_earlier_release_kept_none(made):
    scores = {"melanoma": 0.3, "nevus": 0.7}
    handed_back, triaged = frequency([True, False]), frequency([True] * 3)
    earlier = made.calibration.replace(track={"nevus deferred 2": handed_back})
    present = earlier.replace(track=earlier.track | {"nevus triaged 2": triaged})
    assert present.track_record(scores, suggested=False, triaged=True) == triaged
    assert present.track_record(scores, suggested=False, triaged=False) == handed_back
    assert earlier.track_record(scores, suggested=False, triaged=True) == handed_back


def test_a_task_commissioned_without_photographs_sets_them_aside(made, services, home):
    photographs = [entry.digest for entry in made.classifiers["photograph"].library.entries]
    archive.save(archive.location(home, TASK), refit.without(made, photographs))
    pipeline = Pipeline(services, TASK, "tools")
    photograph = case("nevus", "dermoscopy", 1002, image_type="photograph")
    assert "wrong_modality" in judge_visit(pipeline, [photograph])[0].reasons
    aside, kept = judge_visit(pipeline, [photograph, case("nevus", "dermoscopy")])
    assert aside.set_aside[0].code == "wrong_modality" and list(kept.readers) == ["dermoscopy"]


def test_other_limits_need_no_image_and_the_same_limits_give_the_same_commissioning(made):
    record = made.calibration
    assert refit.with_limits(made, record.task.limits).calibration == record
    looser = refit.with_limits(made, Limits(urgent=0.2)).calibration
    assert looser.id != record.id and looser.binding == record.binding
    assert looser.triaged.count > record.triaged.count


def test_the_work_up_asks_the_age_only_where_the_details_have_not_counted_it(made):
    age = Question(name="age", ask="How old is the patient?", usd=2, cuts=[45, 60])

    def answered(visits):
        entries = [e.replace(answers={"age": age.band(e.context.age)}) for e in visits.entries]
        return replace(visits, entries=entries)

    task = made.calibration.task.replace(questions=[age])
    record = made.calibration.replace(task=task)
    made = replace(made, calibration=record, held_out=tuple(map(answered, made.held_out)))
    made = refit.with_limits(made, task.limits)
    assert list(made.calibration.learnt.worth) == ["age"]
    assert made.calibration.for_readers(["dermoscopy", "details"]).learnt is None
    assert "The work-up" in commissioning_report(made)


def test_a_photograph_from_a_camera_with_too_few_cases_is_set_aside_as_that(made, services):
    photographs = made.classifiers["photograph"]
    others = {"photograph": replace(photographs, novelties={})}
    pipeline = Pipeline(services, TASK, "tools", lambda *_: replace(made, other_classifiers=others))
    kept, aside = judge_visit(pipeline, [case("nevus", "dermoscopy"), case("nevus", "photograph")])
    assert kept.validated and [doubt.code for doubt in aside.set_aside] == ["not_commissioned"]


def test_a_lesion_whose_pictures_have_different_labels_is_left_out(services, task, tmp_path):
    table = write_visits(tmp_path / "confirmed", range(4))
    table.write_text(
        table.read_text().replace("photograph/2.png,nevus", "photograph/2.png,melanoma")
    )
    read = read_commissioning_table(table, task, None, None, False)
    assert "nevus in line 6, and melanoma in line 7" in " ".join(read.summary.notices)
    cases = read.cases
    recipes = candidate_recipes(services.settings, task)
    found = collect(services, task, recipes, cases, (), quiet)
    assert len(found.left_out["one lesion under conflicting labels"]) == 2
    assert sorted(case.entry.file for case in found.cases) == ["0.png", "1.png", "3.png"]
