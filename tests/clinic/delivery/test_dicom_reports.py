"""The regions in a structured report."""

import re
import shutil
import subprocess
from types import SimpleNamespace

import highdicom as hd
import numpy as np
import pytest

from appliance.clinic.delivery.dicom_reports import replies
from appliance.config.server import Pacs
from appliance.imaging import read_picture
from tests.clinic.delivery.marked import marked_report
from tests.support import dicom, dicom_bytes


@pytest.fixture
def header(tmp_path):
    (tmp_path / "film").write_bytes(dicom_bytes(dicom(np.zeros((200, 400), np.uint8))))
    return read_picture(tmp_path / "film").header.tags


def written(folder, report, header):
    pacs = Pacs(
        callers=[{"title": "CAMERA", "address": "127.0.0.1"}],
        routes=[{"modality": "OT", "task": "test"}],
    )
    image = SimpleNamespace(id=1, uid="1", task=report.task, assessment=report.assessment)
    replies(pacs, report, image, header, 1)[0].save_as(folder / "sr.dcm")
    return hd.sr.srread(folder / "sr.dcm")


def test_regions_are_closed_lines_in_the_pixels_of_the_source(header, tmp_path):
    groups = written(tmp_path, marked_report(), header).content.get_planar_roi_measurement_groups()
    assert [each.tracking_identifier for each in groups] == [
        "Lesion outline",
        "Exhibit X1",
        "Exhibit X2",
    ]
    assert groups[1].roi.value.tolist() == [[100, 100], [200, 100], [200, 150], [100, 100]]


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
def test_a_report_with_regions_is_valid(header, tmp_path):
    written(tmp_path, marked_report(), header)
    verdict = subprocess.run(
        ["dciodvfy", tmp_path / "sr.dcm"], capture_output=True, text=True
    ).stderr
    assert "EnhancedSR" in verdict
    assert [line for line in verdict.splitlines() if line.startswith("Error")] == []


def test_a_deferred_case_sends_regions_and_no_side(header, tmp_path):
    report = written(tmp_path, marked_report(deferred=True), header)
    texts = " ".join(each.value for each in report.iterall() if each.keyword == "TextValue")
    assert "Lower left, darker" in texts and not re.search("melanoma|nevus", texts)


def test_a_header_that_was_kept_without_its_size_gives_no_regions(header, tmp_path):
    del header["00280010"], header["00280011"]
    assert not written(
        tmp_path, marked_report(), header
    ).content.get_planar_roi_measurement_groups()
