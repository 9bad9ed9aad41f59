"""The records as JSON lines, one a visit."""

import json
from collections.abc import Iterator
from typing import Any

from appliance.clinic import audit
from appliance.clinic.database import Store
from appliance.clinic.records import visits
from appliance.clinic.records.visits import Visit
from appliance.domain import Review


def lines(store: Store, user: str) -> Iterator[str]:
    """Yield every visit as it stood at one moment, in the order of their numbers."""
    with store.write() as db:
        audit.record(db, user, "records exported")
    with store.read() as db:
        for (number,) in db.execute("SELECT id FROM visits ORDER BY id"):
            yield json.dumps(_fields(visits.load(db, number)), default=str)


def _fields(visit: Visit) -> dict[str, Any]:
    context = visit.context
    filed = visit.filing
    patient = {
        "id": context.group,
        "issuer": filed.issuer,
        "name": filed.name,
        "birth_date": filed.born,
        "sex": context.sex,
    }
    return {
        "visit": visit.number,
        "patient": patient if visit.patient else None,
        "lesion": filed.lesion,
        "site": context.site,
        "date": filed.taken,
        "files": [image.file for image in visit.images if image.state != "workup"],
        "identity": "doubtful" if visit.is_doubtful else "confirmed",
        "task": visit.task,
        "status": visit.status,
        "label": visit.label,
        "signature": _review(visit.signature, "kind", "plan", "due"),
        "pathology": _review(visit.pathology, "serious"),
    }


def _review(review: Review | None, *more: str) -> dict[str, Any] | None:
    names = ("label", "diagnosis", "icd10", "note", "full_name", "at", *more)
    return {name: getattr(review, name) for name in names} if review else None
