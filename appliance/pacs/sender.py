"""Sends signed reports from the outbox, and tries again until the archive has them."""

import logging
import time
from typing import Any

from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE

from appliance.config.service import Archive, Pacs
from appliance.domain import trace
from appliance.pacs.replies import replies
from appliance.reports.signed import signed_report
from appliance.store import Store, audit, cases
from appliance.store.database import now

LONGEST_WAIT = 300  # seconds
log = logging.getLogger("appliance")


def send_due(pacs: Pacs, store: Store) -> None:
    with store.read() as db:
        due = db.execute(
            """SELECT outbox.review AS id, attempts, case_id, (SELECT count(*) FROM reviews AS earlier
            WHERE earlier.case_id = reviews.case_id AND earlier.id <= reviews.id) AS reviews
            FROM outbox JOIN reviews ON reviews.id = outbox.review
            WHERE sent IS NULL AND due <= ? ORDER BY outbox.review LIMIT 20""",
            (time.time(),),
        ).fetchall()
    for entry in due if pacs.archive else ():
        try:
            problem = _send(pacs, store, entry["case_id"], entry["reviews"])
        except Exception as error:  # one bad case must not hold up the others
            log.error("The report of case %d cannot be made.\n%s", entry["case_id"], trace(error))
            problem = "The report cannot be made."
        with store.write() as db:
            wait = min(2 ** min(entry["attempts"], 10), LONGEST_WAIT)
            db.execute(
                "UPDATE outbox SET attempts = attempts + 1, due = ?, sent = ?, problem = ? WHERE review = ?",
                (time.time() + wait, None if problem else now(), problem, entry["id"]),
            )
            if not problem:
                audit.record(db, audit.SYSTEM, "sent to PACS", entry["case_id"])


def _send(pacs: Pacs, store: Store, number: int, reviews: int) -> str | None:
    """The report as it stood at that review. Returns what went wrong, if anything."""
    case, image = cases.find(store, number), cases.image(store, number)
    history = case.reviews[:reviews]
    report = signed_report(case, history, image.data)
    objects = replies(pacs, report, image.header or {}, sum(review.signs for review in history))
    return _store_all(pacs.title, pacs.archive, objects) if pacs.archive else "No archive is set."


def _store_all(title: str, archive: Archive, objects: list[Dataset]) -> str | None:
    entity = AE(title)
    entity.connection_timeout = 10
    for each in objects:
        entity.add_requested_context(
            each.SOPClassUID, [ExplicitVRLittleEndian, ImplicitVRLittleEndian]
        )
    link: Any = entity.associate(archive.host, archive.port, ae_title=archive.title)
    if not link.is_established:
        return (
            "The archive refused the association."
            if link.is_rejected
            else "The archive does not answer."
        )
    try:
        if link.rejected_contexts:
            return "The archive does not take structured reports or PDFs."
        for each in objects:
            status = link.send_c_store(each).get("Status")
            if status is None or not (status == 0 or status >> 12 == 0xB):  # 0xBxxx are warnings
                return f"The archive did not store it (status {status})."
    finally:
        link.release()
    return None
