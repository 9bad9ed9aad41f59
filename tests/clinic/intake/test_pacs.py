import shutil
import subprocess

import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE

from appliance.clinic.accounts.users import User
from appliance.clinic.audit_search import search
from appliance.clinic.delivery import deliveries
from appliance.clinic.intake.pacs_receiver import listening
from appliance.clinic.records import cases, reviews, visits, worklist
from appliance.config.server import Pacs
from appliance.config.tasks import load_task
from appliance.evaluation.synthetic import draw
from tests.hospital import ORTHANC, orthanc
from tests.server import Server
from tests.support import DEMO, dicom, free_port, wait_for


def test_only_configured_callers_and_routes_are_accepted(store):
    callers = [
        {"title": "CAMERA", "address": "127.0.0.1"},
        {"title": "ELSEWHERE", "address": "127.0.0.2"},
    ]
    pacs = Pacs(port=free_port(), callers=callers, routes=[{"modality": "XC", "task": DEMO}])
    photo, other = (dicom(draw("ragged", 1), "RGB", Modality=modality) for modality in ("XC", "CT"))

    def associate(title, called=pacs.title):
        entity = AE(title)
        entity.add_requested_context(photo.SOPClassUID, photo.file_meta.TransferSyntaxUID)
        entity.add_requested_context("1.2.840.10008.1.1")
        return entity.associate("127.0.0.1", pacs.port, ae_title=called)

    with listening(pacs, store):
        assert (
            not associate("STRANGER").is_established and not associate("ELSEWHERE").is_established
        )
        assert not associate("CAMERA", "ANOTHER").is_established
        wait_for(lambda: len(search(store, "refused", 9)) == 2)
        assert [each.concerns for each in search(store, "refused 127.0.0.1", 9)] == [
            "title CAMERA, why Called AE title not recognised",
            "title STRANGER, why not configured",  # and not the next from that address
        ]
        link = associate("CAMERA")
        assert link.send_c_echo().Status == 0
        assert [link.send_c_store(each).Status for each in (photo, photo, other)] == [0, 0, 0x0124]
        link.release()
    assert worklist.search(store, worklist.Filter("all")).total == 1


@pytest.mark.parametrize(
    ("offered", "taken"),
    [
        ([uid.JPEGLSLossless, uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian], 0),
        ([uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian], 0),
        ([uid.JPEGBaseline8Bit, uid.JPEG2000, uid.JPEG2000Lossless, uid.JPEGLosslessSV1], 2),
        (["1.2.3", uid.JPEG2000MCLossless, uid.JPEG2000, uid.JPEGBaseline8Bit], 2),
        ([uid.MPEG2MPML], 0),
    ],
)
def test_the_first_lossless_syntax_of_each_offer_is_taken(offered, taken, store):
    callers = [{"title": "CAMERA", "address": "127.0.0.1"}]
    pacs = Pacs(port=free_port(), callers=callers, routes=[{"modality": "XC", "task": DEMO}])
    entity, other = AE("CAMERA"), [uid.RLELossless, uid.JPEGLSLossless]
    for syntaxes in (offered, other):
        entity.add_requested_context(uid.SecondaryCaptureImageStorage, syntaxes)
    with listening(pacs, store):
        link = entity.associate("127.0.0.1", pacs.port, ae_title=pacs.title)
        agreed = [context.transfer_syntax[0] for context in link.accepted_contexts]
        link.release()
    assert agreed == [offered[taken], other[0]]


@pytest.mark.skipif(
    not (ORTHANC and shutil.which("dciodvfy")), reason="needs Orthanc and dicom3tools"
)
@pytest.mark.usefixtures("real_models")
def test_a_film_from_orthanc_comes_back_as_two_valid_objects(site, data, tmp_path):
    ours, theirs = free_port(), free_port()
    (site / "config.toml").write_text(f"""[pacs]
        port = {ours}
        callers = [{{ title = "ORTHANC", address = "127.0.0.1" }}]
        routes = [{{ modality = "CR", body_part = "CHEST", task = "edema-vs-pneumonia", protocol = "tools" }}]
        archive = {{ title = "ORTHANC", host = "localhost", port = {theirs} }}""")
    film = next((data / "dicom" / "images").glob("1.2.276*"))
    signer, task = (
        User("r", "Тест Читатель", "clinician", False, False, False),
        load_task(site, "edema-vs-pneumonia"),
    )
    with Server(site) as server:
        with orthanc(tmp_path, theirs, ours) as pacs:
            study = pacs.post("/instances", content=film.read_bytes()).json()["ParentStudy"]
            pacs.post("/modalities/reader/store", content=study).raise_for_status()
        assert wait_for(lambda: cases.find(server.store, 1).assessment).status == "deferred"
        assert deliveries.backlog(server.store, "pacs").waiting == 0
        for kind, label in (("reject", None), ("amend", "pneumonia")):
            reviews.add(
                server.store, signer, [task], 1, visits.find(server.store, 1).version, kind, label
            )
        assert (
            wait_for(lambda: deliveries.backlog(server.store, "pacs").problem)
            == "The archive does not answer."
        )
        with orthanc(tmp_path, theirs, ours) as pacs:
            wait_for(lambda: not deliveries.backlog(server.store, "pacs").waiting)
            for instance in pacs.get(f"/studies/{study}/instances").json():
                (tmp_path / f"{instance['ID']}.dcm").write_bytes(
                    pacs.get(f"/instances/{instance['ID']}/file").content
                )
    replies = {
        (found.Modality, found.InstanceNumber): found
        for found in map(pydicom.dcmread, tmp_path.glob("*.dcm"))
        if found.Modality != "CR"
    }
    assert set(replies) == {("SR", 1), ("SR", 2), ("DOC", 1), ("DOC", 2), ("KO", 2)}
    assert "J18.9" in str(replies["SR", 2]) and "I10" not in str(replies["SR", 1])
    assert replies["SR", 2].ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert replies["DOC", 2].EncapsulatedDocument.startswith(b"%PDF")
    for reply in replies.values():
        verdict = subprocess.run(
            ["dciodvfy", reply.filename], capture_output=True, text=True, errors="replace"
        ).stderr
        assert [line for line in verdict.splitlines() if line.startswith("Error")] == []
