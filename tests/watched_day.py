"""Run by test_egress inside a network namespace: scores, serves a browser and idles, under strace."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests import server as serving
from tests.support import COMMAND, DEMO

MOCK = "192.0.2.1"  # an address for documentation, given to this namespace's own loopback
PLANTED = f"""
import socket
with socket.create_server(("{MOCK}", 8080)), socket.socket(type=socket.SOCK_DGRAM) as names:
    names.bind(("127.0.0.1", 53))
    socket.create_connection(("{MOCK}", 8080))
    names.sendto(b"query", ("127.0.0.1", 53))
"""


def main(folder):
    def traced(name):
        calls = "trace=connect,sendto,sendmsg,sendmmsg"
        return [
            "strace",
            "-D",
            "-f",
            "--seccomp-bpf",
            "-s0",
            "-e",
            calls,
            "-o",
            str(folder / f"{name}.trace"),
        ]

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{MOCK}/32", "dev", "lo"], check=True)
    subprocess.run([*traced("planted"), sys.executable, "-c", PLANTED], check=True)
    own = {"TMPDIR": str(folder / "tmp"), "XDG_CACHE_HOME": str(folder / "cache")}
    score = [
        *traced("score"),
        *COMMAND,
        "score",
        folder / "in",
        "--task",
        DEMO,
        "--protocol",
        "single",
    ]
    assert subprocess.run(score, env=os.environ | own).returncode == 1

    serving.COMMAND = [*traced("serve"), *COMMAND]
    with (
        serving.Server(Path(os.environ["APPLIANCE_HOME"]), **own) as server,
        sync_playwright() as playwright,
    ):
        server.add_user("reader")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=server.url)
        page.set_default_timeout(180_000)
        page.request.post("/login", form={"username": "reader", "password": serving.PASSWORD})
        page.goto("/")
        page.locator("input[type=file]").set_input_files(folder / "in" / "MARKERFILE.dcm")
        page.get_by_text("Ready: MARKERFILE").wait_for()
        page.get_by_label("Image tools only").check()
        page.get_by_role("button", name="Judge this case").click()
        page.get_by_role("button", name="Accept and sign").click()
        assert page.request.get(page.get_by_role("link", name="PDF").get_attribute("href")).ok
        time.sleep(30)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
