"""The audit file and the metrics."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from appliance.clinic import audit, audit_search
from appliance.clinic.operations.alarms import Alarms
from appliance.clinic.operations.audit_feed import append_new
from appliance.clinic.operations.monitoring import Metrics
from appliance.clinic.records import cases
from appliance.clinic.records.cases import Order
from appliance.config.settings import Settings, load_settings
from appliance.domain import Context, SetupError, fingerprint
from tests.clinic.accounts.test_openid import SETTINGS
from tests.clinic.database.test_store import DEFERRED, TASK, judged, sign
from tests.support import run


def test_the_audit_file_outlasts_rotation_and_failure_and_holds_the_chain(store, tmp_path):
    file = tmp_path / "log" / "audit.jsonl"
    number = judged(store, patient="MARKER")
    with pytest.raises(SetupError, match="cannot be written"):
        append_new(store, file)
    file.parent.mkdir()
    append_new(store, file)
    rotated = file.rename(file.with_suffix(".1"))
    file.write_text('{"seq": 3, "at')  # as a full disk leaves it
    with audit.from_client("192.0.2.7"):
        sign(store, number, note="MARKER")
    append_new(store, file)
    append_new(store, file)
    lines = rotated.read_text().splitlines() + file.read_text().splitlines()[1:]
    assert lines == run("audit", "export").stdout.splitlines() and "MARKER" not in str(lines)
    head, entries = "", list(map(json.loads, lines))
    for entry in entries:
        head = fingerprint(head, [entry[k] for k in ("at", "user", "action", "case_id", "detail")])
        assert entry["hash"] == head
    assert (entries[0]["address"], entries[-1]["address"]) == (None, "192.0.2.7")
    for text, found in (("192.0.2.7", 2), ("192.0.2", 0), ("#1", 4), ("SIGNED", 1), ("review", 0)):
        assert len(audit_search.search(store, text, 9)) == found, text
    with store.write() as db:
        db.execute("UPDATE audit SET detail = replace(detail, '192.0.2.7', '192.0.2.8')")
    assert "was changed" in audit.verify(store).problem


def test_secrets_come_from_variables_and_do_not_reach_the_workers(monkeypatch):
    monkeypatch.setenv("APPLIANCE_MONITORING__METRICS_TOKEN", token := "1234567890123456")
    monkeypatch.setenv("APPLIANCE_SIGN_IN__CLIENT_SECRET", "true")
    settings = load_settings(sign_in=SETTINGS)
    assert settings.monitoring.metrics_token.get_secret_value() == token
    assert settings.sign_in.client_secret.get_secret_value() == "true"
    monkeypatch.delenv("APPLIANCE_MONITORING__METRICS_TOKEN")
    assert Settings(**json.loads(settings.model_dump_json())).monitoring.metrics_token is None


def test_metrics_count_and_name_nobody(store):
    metrics = Metrics(store, alarms := Alarms())
    sign(store, judged(store, patient="MARKER"), name="marker", note="MARKER")
    metrics.text()
    judged(store, DEFERRED)
    with store.write() as db:
        cases.add(db, Order("marker", "folder:/MARKER", TASK.name), "MARKER.png", b"x", Context())
        db.execute("UPDATE cases SET created = '2020-01-01T00:00:00+00:00'")
    alarms.set("watched_folder", None, "/MARKER is gone")
    text = metrics.text().decode()
    values = {
        (sample.name.removeprefix("second_reader_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert "marker" not in text.lower() and '"melanoma"' not in text
    assert {key[1:3]: n for key, n in values.items() if key[0] == "cases"} == {
        ("true", "suggested"): 1,
        ("false", "deferred"): 1,
        ("false", "waiting"): 1,
    }
    assert (values["alarm", "watched_folder"], values["alarm", "pacs"]) == (1, 0)
    assert (values["jobs", "queued"], values["audit_events_total", "case added"]) == (1, 3)
    assert values["longest_wait_seconds",] > 365 * 86400
