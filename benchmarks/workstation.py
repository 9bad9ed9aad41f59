"""How long each page takes to open in Chromium, with 100,000 stored visits.

python -m benchmarks.workstation DATA-FOLDER VISITS.csv

The data folder has `skin-cancer` commissioned, and is otherwise empty. The first run fills it, and
later runs use it as it is. The table names real images, with `lesion_id` and `image_type`.
"""

import csv
import json
import sys
from datetime import date
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, sync_playwright

from appliance.clinic import audit
from appliance.clinic.accounts import users
from appliance.clinic.jobs import batches, job_queue
from appliance.clinic.records import cases, results, reviews, visits
from appliance.clinic.records.cases import Order
from appliance.clinic.workups import workup_job
from appliance.config.tasks import load_task
from appliance.domain import Context, Filing
from tests.browser import launch, log_in
from tests.server import Server
from tests.support import suggested, wait_for

TASK = "skin-cancer"
VISITS = 100_000
BATCH = 5000
BIOPSIED = 30  # one visit in so many has a pathology result
REAL = 60  # the latest images, which the worker judges
ROUNDS = 3
# Each page's address, and the part of it that is drawn last.
PAGES = {
    "/": "body:has([data-took]) .tray",
    "/worklist": "tr[data-open]",
    "/worklist?batch=1": "tr[data-open]",
    "/case?id={visit}": ".similar",
    "/patient?id={visit}": ".timeline",
    "/patient?id={visit}&with={earlier}": ".pair",
    "/workup": "tr[data-open]",
    "/workup?id={visit}": "[aria-label='The record']",
    "/batch": ".sr td",
    "/quality": ".icons",
    "/quality?tab=commission": ".tray",
    "/quality?tab=versions": ".chip",
    "/quality?tab=use": "meter",
    "/quality?tab=trial": "p.spaced",
    "/atlas": ".pattern",
    "/system": ".whole",
    "/manual/index.md": "main h1",
}
# The browser reads the clock itself, since asking it again and again would slow it down.
OPENED = """async (selector) => {
    const frame = () => new Promise((done, fail) =>
        performance.now() < 30000 ? requestAnimationFrame(done) : fail(`No ${selector} in 30 s`));
    const shown = (each) => each.offsetParent && each.getBoundingClientRect().top < innerHeight;
    while (![...document.querySelectorAll(selector)].some((each) => each.offsetParent)) await frame();
    while ([...document.images].some((each) => !each.complete && shown(each))) await frame();
    return performance.now();
}"""


def fill(server: Server) -> None:
    """Four visits to a patient, each with a short result, no picture and three audit entries."""
    store, task = server.store, load_task(server.home, TASK)
    made = suggested("nevus", TASK), suggested("bkl", TASK)
    numbers = []
    for start in range(0, VISITS, BATCH):
        with store.write() as db:
            order = Order("lead", "batch", TASK, None, batches.add(db, "lead", TASK, "batch"))
            for n in range(start, start + BATCH):
                context = Context(group=f"patient-{n // 4}")
                day = date(2020, 1, 1 + n % 4)
                filed = Filing(name=f"Patient {n // 4}", lesion=f"L{n % 2}", taken=day)
                numbers.append(cases.add(db, order, f"{n}.png", b"", context, filed, queue=False))
                results.save(db, numbers[-1], made[n % 2], task)
                audit.record(db, "lead", "viewed", numbers[-1])
    user = users.list_users(store)[0]
    biopsied = numbers[BATCH:-BATCH:BIOPSIED]
    with store.write() as db:  # only a visit with a picture takes a pathology result
        db.executemany("UPDATE cases SET digest = uid WHERE id = ?", zip(biopsied))
    for n, number in enumerate(biopsied):
        reviews.add(store, user, [task], number, None, "pathology", ("nevus", "bcc")[n % 3 == 0])


def add_real_visits(server: Server, table: Path) -> None:
    """Each two lesions of the table are filed as two visits of one, so that they can be compared."""
    rows = list(csv.DictReader(table.read_text().splitlines()))[:REAL]
    lesions = list(dict.fromkeys(row["lesion_id"] for row in rows))
    with server.store.write() as db:
        for row in rows:
            patient, month = divmod(lesions.index(row["lesion_id"]), 2)
            kind = "dermoscopy" if row["image_type"].startswith("derm") else "photograph"
            context = Context(group=f"real-{patient}", age=float(row["age"] or 50), image_type=kind)
            filed = Filing(lesion="L1", taken=date(2021, 1 + month, 1))
            data = (table.parent / row["file"]).read_bytes()
            order = Order("lead", "workstation", TASK, "tools")
            cases.add(db, order, Path(row["file"]).name, data, context, filed)


def open_page(page: Page, address: str, last_part: str) -> int:
    """Milliseconds until the page shows its content, with the pictures that are on the screen."""
    page.goto(address, wait_until="commit")
    milliseconds = round(page.evaluate(OPENED, last_part))
    page.wait_for_load_state("networkidle")
    return milliseconds


def main(home: Path, table: Path) -> None:
    server = Server(home)
    store = server.store
    if not users.list_users(store):
        server.add_user("lead", "administrator")
        fill(server)
        add_real_visits(server, table)
    with server, sync_playwright() as playwright:
        wait_for(lambda: not any(job_queue.counts(store).values()))
        with store.read() as db:
            latest = visits.load(db, db.execute("SELECT max(id) FROM visits").fetchone()[0])
            earlier = visits.of_patient(db, latest)[0]
        workup_job.begin(store, users.list_users(store)[0], latest.number)
        page = launch(playwright).new_page(
            base_url=server.url, viewport={"width": 1366, "height": 768}
        )
        log_in(page, "lead")
        page.wait_for_load_state("networkidle")
        for pattern, last_part in PAGES.items():
            address = pattern.format(visit=latest.number, earlier=earlier.number)
            first, *later = (open_page(page, address, last_part) for _ in range(1 + ROUNDS))
            figures = {"first_ms": first, "median_ms": median(later), "slowest_ms": max(later)}
            print(json.dumps({"page": pattern} | figures), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
