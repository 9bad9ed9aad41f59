"""A hospital with a public library, and few or no cases of its own."""

import io

import pytest
from PIL import Image

import appliance
from appliance.commissioning import archive, collect
from appliance.config.arrays import load_arrays
from appliance.config.settings import load_settings
from appliance.domain import SetupError
from appliance.library.features import recipes_for
from appliance.runtime.batches import BatchedGraph
from appliance.runtime.services import Services
from tests.library.publishers import COUNT, picture
from tests.runtime.machines import H100
from tests.support import shape

TASK = "melanoma-vs-nevus"


def test_a_library_is_read_once_and_gives_leanings_but_no_suggestion(pull, home, monkeypatch):
    with pytest.raises(SetupError, match="appliance library pull ham10000"):
        appliance.commission(None, TASK, "tools", learn_from="ham10000")
    pull("ham10000")
    monkeypatch.setattr(collect, "packed_features", None)
    made = appliance.commission(None, TASK, "tools", learn_from="HAM10000")
    assert not made.left_out and "How HAM10000 was read" in made.tables[0]
    (result,) = appliance.score(shape().picture.image, TASK, "tools")
    assert (result.status, result.validated) == ("deferred", False)
    assert result.leaning and "not_commissioned" in result.reasons
    credit = "Tschandl, Rosendahl and Kittler, Sci Data 5:180161, CC BY-NC 4.0"
    assert result.provenance.credits == (f"HAM10000 ({credit})",)
    (similar,) = (each for each in result.evidence if each.tool == "similar_cases")
    assert {item.text for item in similar.items} == {credit}


def test_on_a_gpu_a_library_is_read_in_batches_and_a_visit_alone(pull, machine, monkeypatch):
    machine.has(H100)  # with no CUDA here, its graph runs on the CPU
    views, infer = [], BatchedGraph._infer
    monkeypatch.setattr(BatchedGraph, "_infer", lambda *given: views.append(1) or infer(*given))
    pull("ham10000")
    assert len(views) == 4 * COUNT
    appliance.commission(None, TASK, "tools", learn_from="ham10000")
    views.clear()
    (result,) = appliance.score(shape().picture.image, TASK, "tools")
    assert result.leaning and not views


def test_no_lesion_is_both_public_and_the_hospitals_own(pull, home, tmp_path):
    pull("milk10k")
    (tmp_path / "0.jpg").write_bytes(picture(0))
    Image.open(tmp_path / "0.jpg").rotate(90).save(tmp_path / "turned.png")
    (tmp_path / "ISIC_0000001_cropped.jpg").write_bytes(picture(201))
    (tmp_path / "another.jpg").write_bytes(picture(202))
    (table := tmp_path / "own.csv").write_text(
        "file,label,lesion_id\nturned.png,melanoma,A\nISIC_0000001_cropped.jpg,nevus,B\n"
        "another.jpg,melanoma,IL_0000002\n"
    )
    appliance.commission(table, TASK, "tools", learn_from="milk10k")
    entries = archive.read_entries(archive.location(home, TASK))
    public = {entry.patient for entry in entries if entry.role == "imported"}
    assert public == {f"il_{number:07}" for number in range(3, COUNT)}
    assert sum(entry.role == "own" for entry in entries) == 3
    (tmp_path / "ISIC_0000005.jpg").write_bytes(picture(205))
    (tmp_path / "new.jpg").write_bytes(picture(206))
    table.write_text("file,label\nISIC_0000005.jpg,nevus\nnew.jpg,melanoma\n")
    assert appliance.evaluate(table, TASK, "tools").truth == ["melanoma"]


def test_a_cluster_reads_the_same_features(pull, other_programs):
    distributed = pytest.importorskip("distributed")

    def features(library):
        (key,) = recipes_for(Services.open(load_settings()), library)
        stored = library.contents.get("ISIC_0000001", key)
        library.contents.forget(["ISIC_0000001"])
        return load_arrays(io.BytesIO(stored))["vectors"].tolist()

    here = features(pull("isic", limit=2))
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        assert features(pull("isic", limit=2, scheduler=cluster.scheduler_address)) == here
        assert any("on_a_worker" in name for name in cluster.scheduler.task_prefixes)
