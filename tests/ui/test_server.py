"""The running server: its guards, and what survives a crash."""

import re
import shutil
import socket
import subprocess

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from appliance.clinic import audit
from appliance.clinic.accounts.users import User
from appliance.clinic.jobs import job_queue
from appliance.clinic.operations.alarms import Alarms
from appliance.clinic.records import cases, reviews, visits
from appliance.clinic.records.cases import Order
from appliance.config.settings import load_settings
from appliance.domain import Context
from appliance.evaluation.synthetic import draw
from appliance.ui import login
from appliance.ui.guard import Guard
from appliance.ui.station import Station
from tests.server import PASSWORD, Server
from tests.support import DEMO, png, run, wait_for


@pytest.fixture(scope="module")
def server(real_site, tmp_path_factory):
    home = tmp_path_factory.mktemp("server") / "home"
    with Server(shutil.copytree(real_site, home)) as running:
        running.add_user("reader")
        running.add_user("other")
        wait_for_result(running, submit(running, "tools"))
        yield running


def submit(server, protocol="contrastive", seed=1000, source="workstation"):
    with server.store.write() as db:
        return cases.add(
            db,
            Order("reader", source, DEMO, protocol),
            "MARKER.png",
            png(draw("ragged", seed)),
            Context(),
        )


def wait_for_result(server, number):
    return wait_for(lambda: cases.find(server.store, number).assessment)


def wait_until_running(server, number, attempts=0):
    wait_for(
        lambda: (
            (job := job_queue.latest(server.store, "case", number)).state == "running"
            and job.attempts == attempts
        )
    )


def call(client, handler, *values, query=""):
    events = client.get("/config").json()["dependencies"]
    index = next(event["id"] for event in events if event["api_name"] == handler)
    return client.post(
        f"/gradio_api/run/predict{query}",
        json={"fn_index": index, "data": values, "session_hash": "x"},
    )


def test_no_route_answers_without_a_login(server):
    from gradio.routes import App

    from appliance.ui.app import create_app

    def paths(routes, prefix=""):
        for route in routes:
            inner = getattr(route, "original_router", None) or getattr(route, "app", None)
            if isinstance(inner, App) or hasattr(route, "original_router"):
                yield from paths(inner.routes, prefix)
            else:
                yield prefix + route.path

    found = set(paths(create_app(Station(load_settings(), server.store, Alarms())).app.app.routes))
    assert {"/own/case/{number}/image.png", "/gradio_api/upload", "/config"} <= found
    client = server.client()
    for path in found - {"/login", "/health", "/own/app.css", "/favicon.ico"}:
        for method in ("GET", "POST"):
            response = client.request(method, re.sub(r"\{.*?\}", "1", path))
            assert response.status_code in (303, 401) and len(response.content) < 20, path


def test_gradios_file_routes_do_not_exist_and_no_address_is_fetched(server):
    client = server.client("reader")
    with socket.create_server(("127.0.0.1", 0)) as mock:
        url = f"http://127.0.0.1:{mock.getsockname()[1]}/x"
        for path in (
            f"file={url}",
            f"proxy={url}",
            f"file={server.home}/store.sqlite",
            "queue/data",
            "run-history/records",
        ):
            assert client.get(f"/gradio_api/{path}").status_code == 404
        assert client.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
        planted = {"path": url, "meta": {"_type": "gradio.FileData"}}
        assert not call(client, "submit", planted, DEMO, "tools", *[planted] * 7).is_success
        mock.settimeout(0.2)
        with pytest.raises(TimeoutError):
            mock.accept()


def test_an_upload_belongs_to_its_user_and_leaves_no_file_or_log_line(server):
    reader, other = server.client("reader"), server.client("other")
    reader.post(
        "/own/tray/case", content=b"x", headers={"x-file-name": "MARKER.png"}
    ).raise_for_status()
    assert [client.get("/own/tray/case").json()["count"] for client in (reader, other)] == [1, 0]
    assert not list(server.home.rglob("*MARKER*")) and "MARKER" not in server.log.read_text()


def test_roles_are_checked_in_the_handlers(server):
    client = server.client("reader")
    for handler, values in [
        ("add", ("eve", "Eve", "administrator")),
        ("change_role", ("reader", "administrator")),
        ("erase_patient", ("x", "x", None)),
        ("commission", (DEMO, "", False, True, True, True)),
        ("put_in_force", (f"{DEMO}/1",)),
        ("draft", (DEMO, None)),
        ("import_pathology", ("", DEMO, "")),
        ("switch", (DEMO,)),
        ("do_merge", (None,)),
    ]:
        assert "Only an administrator" in call(client, handler, *values).text
    for tray in ("commission", "pathology"):
        assert client.post(f"/own/tray/{tray}", content=b"x").status_code == 400


def test_an_auditor_reads_the_log_and_no_patients_record(server):
    server.add_user("auditor", "auditor")
    client, number = server.client("auditor"), submit(server, "tools", seed=1003)
    wait_for_result(server, number)
    allowed = set()
    for event in client.get("/config").json()["dependencies"]:
        asked = {"fn_index": event["id"], "data": [None] * len(event["inputs"])}
        answer = client.post(f"/gradio_api/run/predict?id={number}", json=asked)
        if event["backend_fn"] and "An auditor reads" not in answer.text:
            allowed.add(re.sub(r"_\d+$", "", event["api_name"]))
    assert allowed == {"show", "redraw", "latest", "search", "verify", "follow"}
    assert "Intact" in call(client, "verify").text
    assert "Only an administrator" in call(server.client("reader"), "verify").text
    for part in ("image.png", "thumbnail.jpg", "report.pdf", "report.json"):
        assert client.get(f"/own/case/{number}/{part}").status_code == 403
    assert client.get(f"/case?id={number}").headers["location"] == "/system"
    for method in ("GET", "POST", "DELETE"):
        assert client.request(method, "/own/tray/case").status_code == 403
    with server.store.read() as db:
        done = {row[0] for row in db.execute("SELECT action FROM audit WHERE user = 'auditor'")}
    assert done == {"password changed", "logged in"}


def test_the_manual_is_served_behind_the_login(server):
    assert server.client().get("/manual/index.md").headers["location"].startswith("/login")
    client = server.client("reader")
    assert client.get("/manual?about=/system").headers["location"] == "/manual/sign-in.md"
    assert 'id="add-a-user"' in client.get("/manual/sign-in.md").text
    assert client.get("/manual/pictures/case.png").headers["content-type"] == "image/png"
    found = client.get("/manual/search", params={"words": "<b>miss limit"}).text
    assert "&lt;b&gt;miss" in found and "No section has" in found
    for missing in ("none.md", "pictures/none.png"):
        assert client.get(f"/manual/{missing}").status_code == 404


def test_other_sites_and_other_host_names_are_refused(server):
    client = server.client("reader")
    assert client.post("/logout", headers={"origin": "http://127.0.0.1:1"}).status_code == 403
    assert client.get("/login", headers={"host": "rebound.invalid"}).status_code == 400
    assert client.post("/password", content=b"x" * 200_000).status_code == 413
    image = client.get("/own/case/1/image.png")
    assert (
        image.headers["cache-control"] == "no-store"
        and "default-src 'self'" in image.headers["content-security-policy"]
    )
    assert client.get("/own/case/1/report.pdf").text == "This visit is not signed."


def test_a_link_survives_a_wrong_password_and_leads_nowhere_else(server):
    client, link = server.client(), "/patient?id=M%C3%BCller+7%2F1&tab=2"
    form = client.get(link).headers["location"]
    wrong = client.post(form, data={"username": "other", "password": "wrong"})
    assert f'action="{form}"' in wrong.text
    right = {"username": "other", "password": PASSWORD}
    assert client.post(form, data=right).headers["location"] == link
    for target in ("//elsewhere.invalid", "https://elsewhere.invalid/case", "/\\elsewhere.invalid"):
        assert client.post("/login", params={"next": target}, data=right).headers["location"] == "/"


@pytest.mark.parametrize(
    ("behind_proxy", "forwarded", "logged"),
    [
        (False, "192.0.2.1", "192.0.2.9"),
        (True, "192.0.2.1, 192.0.2.2", "192.0.2.2"),
        (True, "[2001:db8::1]:5000", "2001:db8::1"),
        (True, "<b>", "unknown"),
        (True, "", "192.0.2.9"),
    ],
)
def test_the_log_names_the_address_that_a_client_cannot_choose(
    store, behind_proxy, forwarded, logged
):
    station = Station(load_settings(server={"behind_proxy": behind_proxy}), store, Alarms())
    (app := FastAPI()).include_router(login.routes(station))
    client = TestClient(Guard(app, station), "http://localhost", client=("192.0.2.9", 1))
    client.post("/login", headers={"x-forwarded-for": forwarded})
    entry = audit.latest(store, 1)[0]
    assert (entry["action"], entry["address"]) == ("login refused", logged)


def test_another_address_needs_tls():
    done = run("serve", "--host", "0.0.0.0")
    assert done.returncode == 2 and "needs TLS" in done.stderr


def test_a_killed_worker_or_server_loses_no_case(server):
    number = submit(server, seed=1001)
    wait_until_running(server, number)
    server.kill_worker()
    wait_until_running(server, number, attempts=1)
    server.crash()
    server.start()
    assert wait_for_result(server, number).label == "ragged"


def test_a_case_that_crashes_the_worker_twice_fails_alone(server):
    poison, after = submit(server, seed=1002), submit(server, "tools")
    for attempts in range(2):
        wait_until_running(server, poison, attempts)
        server.kill_worker()
    assert wait_for_result(server, poison).reasons == ("not_judged",)
    assert wait_for_result(server, after).label == "ragged"


def test_a_full_disk_loses_nothing(real_site, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=120m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        with Server(shutil.copytree(real_site, disk / "home")) as server:
            server.add_user("reader")
            client, first = server.client("reader"), submit(server, "tools")
            wait_for_result(server, first)
            signer = User("reader", "Test User", "clinician", False, False, False)
            reviews.add(
                server.store, signer, (), first, visits.find(server.store, first).version, "reject"
            )
            second = submit(server, "single", seed=1001)
            wait_until_running(server, second)
            server.store.scrub()
            # More than fits, since the running server changes how much is free.
            with pytest.raises(OSError, match="No space left"):
                (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).total))
            refused = client.post("/own/tray/case", content=bytes(10**6))
            assert refused.status_code == 507 and "Nothing was saved" in refused.text
            (disk / "filler").unlink()
            assert (
                wait_for_result(server, second).scores
                and visits.find(server.store, first).signature
            )
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
