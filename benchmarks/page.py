"""From the click on "Judge" to the decision on one image, in Chromium, against release 0.2.0.

python -m benchmarks.page COMMISSION.csv FOLDER-OF-IMAGES WORK-FOLDER

Both releases are commissioned on the table once. The work folder keeps that for the next run.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from subprocess import PIPE

from playwright.sync_api import Page, sync_playwright

from appliance.config.tasks import load_task
from benchmarks.release import ROOT, TASK, Figures, Side, against, sides
from tests.browser import launch, log_in, upload

# How many images are timed under each choice. One more goes first, and loads the models.
ROUNDS = {"Image tools only": 9, "Full argument": 3}
# It runs in each checkout, and serves until its standard input is closed.
SERVE = """
import sys
from pathlib import Path
from tests.server import Server
server = Server(Path(sys.argv[1]))
server.add_user("reader")
with server:
    print(server.url, flush=True)
    sys.stdin.read()
"""
# The browser reads the clock itself, since asking it again and again would slow it down.
STOPWATCH = """
addEventListener("click", () => { sessionStorage.clicked = Date.now(); }, true);
window.decided = new Promise((done) => new MutationObserver(() => {
    if (document.querySelector(".banner:is(.suggested, .deferred)"))
        requestAnimationFrame(() => done((Date.now() - sessionStorage.clicked) / 1000));
}).observe(document, { childList: true, subtree: true }));
"""


def page_times(work: Path, table: Path, files: list[Path]) -> Figures:
    """The releases take turns, on the same files, so that a busy machine slows both alike."""
    both = Side(ROOT, work / "ours"), Side(work / "release", work / "theirs")
    if not all((side.home / "commissioned").exists() for side in both):
        for side in sides(work):
            side.run("commission", table, "--task", TASK, "--panel-cases", 0)
    title, unused = load_task(work / "ours", TASK).title, iter(files)
    times = defaultdict[tuple[str, int], list[float]](list)
    with sync_playwright() as playwright, ExitStack() as stack:
        browser = launch(playwright)
        pages = [browser.new_page(base_url=stack.enter_context(_serving(side))) for side in both]
        for page in pages:
            page.set_default_timeout(120_000)
            page.add_init_script(STOPWATCH)
            log_in(page, "reader")
        for choice, rounds in ROUNDS.items():
            for _, file in zip(range(rounds + 1), unused, strict=False):
                for number, page in enumerate(pages):
                    times[choice, number].append(_judge(page, title, choice, file))
    return {
        f"click_to_decision_vs_release, {choice}": against(
            median(times[choice, 0][1:]), median(times[choice, 1][1:]), rounds
        )
        | {"ours_first_seconds": times[choice, 0][0], "peer_first_seconds": times[choice, 1][0]}
        for choice, rounds in ROUNDS.items()
    }


@contextmanager
def _serving(side: Side) -> Iterator[str]:
    """Serve a side's commissionings from a new data folder, so that no image is in its cache."""
    with tempfile.TemporaryDirectory(dir=side.home.parent) as folder:
        home = Path(folder, "home")
        shutil.copytree(side.home / "commissioned", home / "commissioned", copy_function=os.link)
        command = [sys.executable, "-c", SERVE, str(home)]
        # The worker does not import from the folder that it runs in.
        env = os.environ | {"PYTHONPATH": f"{side.code}:{os.getenv('PYTHONPATH', '')}"}
        with subprocess.Popen(
            command, cwd=side.code, env=env, stdin=PIPE, stdout=PIPE, text=True
        ) as server:
            assert server.stdout
            yield server.stdout.readline().strip()


def _judge(page: Page, title: str, choice: str, file: Path) -> float:
    page.goto("/")
    page.locator("[data-took]").wait_for(state="attached")  # the tasks are in their order
    page.get_by_label(title).check()
    page.get_by_label(choice).check()
    upload(page, file.name, file.read_bytes())
    page.wait_for_timeout(500)  # a person is slower than that
    page.get_by_role("button", name="Judge this").click()
    page.wait_for_url("**/case?id=*", wait_until="commit")
    seconds = float(page.evaluate("decided"))
    page.get_by_role("button", name="Cancel").wait_for(state="hidden")  # the argument has ended
    page.goto("about:blank")  # an open page goes on asking
    return seconds


if __name__ == "__main__":
    labels, images, kept = (Path(each).resolve() for each in sys.argv[1:])
    print(json.dumps(page_times(kept, labels, sorted(images.iterdir())), indent=1))
