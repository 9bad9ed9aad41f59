"""DICOM over TLS, in and out, against Orthanc and against peers with the wrong certificates."""

import json
import socket
import ssl

import pytest
from pynetdicom import AE, evt

from appliance.clinic import audit, dicom_network
from appliance.clinic.delivery import deliveries
from appliance.clinic.delivery.pacs_sender import PacsSender
from appliance.clinic.intake.pacs_receiver import listening
from appliance.config.server import DicomTls, Pacs
from appliance.domain import SetupError
from appliance.evaluation.synthetic import draw
from tests.clinic.delivery.test_pacs_sender import PDF, signed
from tests.hospital import ORTHANC, Authority, orthanc
from tests.support import DEMO, dicom, dicom_bytes, free_port, wait_for

ECHO = "1.2.840.10008.1.1"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    ours, foreign = Authority(folder), Authority(folder, "foreign")
    return {
        "reader": ours.files("127.0.0.1"),
        "archive": ours.files("localhost"),
        "foreign": foreign.files("localhost") | {"authority": str(ours.file)},
        "distrustful": ours.files("localhost") | {"authority": str(foreign.file)},
    }


def link(tls, archive_port=1, host="localhost"):
    return Pacs(
        port=free_port(),
        callers=[{"title": "ORTHANC", "address": "127.0.0.1"}],
        routes=[{"modality": "OT", "task": DEMO}],
        archive={"title": "ORTHANC", "host": host, "port": archive_port},
        tls=tls,
    )


def echoes(pacs, context):
    entity = AE("ORTHANC")
    entity.add_requested_context(ECHO)
    tls = context and (context, "127.0.0.1")
    association = entity.associate("127.0.0.1", pacs.port, ae_title=pacs.title, tls_args=tls)
    answered = association.is_established and association.send_c_echo().Status == 0
    association.release()
    return answered


@pytest.mark.skipif(not ORTHANC, reason="needs Orthanc")
@pytest.mark.usefixtures("other_programs")
def test_orthanc_sends_an_image_and_takes_its_report(store, files, tmp_path):
    pacs, image = link(files["reader"], free_port()), dicom(draw("ragged", 1), "RGB")
    with (
        listening(pacs, store),
        orthanc(tmp_path, pacs.archive.port, pacs.port, files["archive"]) as archive,
    ):
        study = archive.post("/instances", content=dicom_bytes(image)).json()["ParentStudy"]
        archive.post("/modalities/reader/store", content=study).raise_for_status()
        arrival = audit.latest(store, 1)[0]
        assert (arrival["action"], arrival["address"]) == ("case added", "127.0.0.1")
        signed(store, dicom_bytes(image))
        PacsSender(store, pacs, pacs.archive).deliver()
        assert deliveries.backlog(store, "pacs").waiting == 0
        assert len(archive.get(f"/studies/{study}/instances").json()) == 3


def test_only_a_caller_with_a_trusted_certificate_gets_in(store, files, caplog):
    pacs, good = link(files["reader"]), dicom_network.for_calling(DicomTls(**files["archive"]))
    anonymous = ssl.create_default_context(cafile=files["reader"]["authority"])
    foreign = dicom_network.for_calling(DicomTls(**files["foreign"]))
    with listening(pacs, store), socket.create_connection(("127.0.0.1", pacs.port)) as silent:
        assert [echoes(pacs, each) for each in (None, anonymous, foreign)] == [False] * 3
        assert echoes(pacs, good)
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):  # it still hangs, and held nobody up
            silent.recv(1)
        wait_for(lambda: caplog.text.count("A DICOM caller at 127.0.0.1 was refused: TLS") == 3)
    assert "did not return a certificate" in caplog.text


@pytest.mark.parametrize(
    ("theirs", "host", "problem"),
    [
        ("archive", "localhost", None),
        ("archive", "127.0.0.1", "ip address mismatch"),
        ("foreign", "localhost", "unable to get local issuer certificate"),
        ("distrustful", "localhost", "unknown ca"),
    ],
)
def test_a_report_goes_only_to_the_archive_that_was_named(store, files, theirs, host, problem):
    entity, seen, pacs = AE("ORTHANC"), [], link(files["reader"], free_port(), host)
    entity.add_supported_context(PDF)
    handlers = [
        (evt.EVT_CONN_OPEN, dicom_network.shake_hands, [lambda *_: None]),
        (evt.EVT_C_STORE, lambda event: seen.append(event) or 0),
    ]
    context = dicom_network.for_listening(DicomTls(**files[theirs]))
    entity.start_server(("127.0.0.1", pacs.archive.port), False, context, handlers)
    signed(store)
    PacsSender(store, pacs, pacs.archive).deliver()
    entity.shutdown()
    assert len(seen) == (0 if problem else 1)
    assert (problem or "null") in json.dumps(deliveries.backlog(store, "pacs").problem)


def test_a_file_that_cannot_be_used_is_named(files, tmp_path):
    (der := tmp_path / "authority.cer").write_bytes(b"0\x82\x01")
    for change, message in [
        ({"key": files["archive"]["key"]}, "the key is another certificate's"),
        ({"key": tmp_path / "absent.pem"}, "absent.pem cannot be used: No such file"),
        ({"authority": der}, "authority.cer cannot be used: PEM is needed"),
    ]:
        with pytest.raises(SetupError, match=message):
            dicom_network.for_listening(DicomTls(**files["reader"] | change))
