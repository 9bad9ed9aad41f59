"""From the click on "Judge this case" to the first advocate's words, in Chromium."""

import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

from appliance.config.tasks import load_task
from appliance.domain import Case
from tests.browser import click, launch, log_in, upload
from tests.server import Server
from tests.support import png


def first_word(commissioned: Path, task: str, cases: list[Case]) -> dict[str, float] | None:
    if not shutil.which("chromium"):
        print("chromium is not on the PATH, so the page is not timed.")
        return None
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        server = Server(shutil.copytree(commissioned, Path(folder, "home")))
        server.add_user("reader")
        with server:
            page = launch(playwright).new_page(base_url=server.url)
            page.set_default_timeout(600_000)
            log_in(page, "reader")
            title = load_task(server.home, task).title
            cold, *warm = (_one_case(page, title, case) for case in cases)
    return {"seconds": median(warm), "seconds_after_a_start": cold, "cases": len(warm)}


def _one_case(page: Page, title: str, case: Case) -> float:
    page.goto("/")
    page.get_by_label(title).check()
    upload(page, "case.png", png(case.picture.image))
    start = time.perf_counter()
    click(page, "Judge this case")
    page.wait_for_function("() => document.querySelector('.brief')", polling=50)
    waited = time.perf_counter() - start
    page.get_by_role("button", name="Sign my diagnosis").wait_for()
    return waited
