"""Says whose an ID is, so that an administrator can check it before an erasure."""

from dataclasses import replace

from appliance.clinic.database.connection import Db, Store
from appliance.clinic.records import cases, patients
from appliance.domain.base import counted

NOBODY = "No visit is filed under this ID. Confirmed cases, uploads or saved results may have it."


def of_id(store: Store, identifier: str | None) -> list[tuple[patients.Patient, str]]:
    """List the patients who have this ID, each with a description."""
    with store.read() as db:
        return [(each, _described(db, each)) for each in patients.with_identifier(db, identifier)]


def whose(store: Store, identifier: str | None, case: int | None, issuer: str | None) -> str:
    """Say whose this ID or image is. Raises Refused if several have the ID, or there is no such image."""
    with store.read() as db:
        if case is not None:
            image = cases.load(db, case)
            patient = ", ".join(filter(None, (image.filing.name, image.context.group)))
            return f"This is {image.file}, of {patient or 'a patient without an ID'}."
        owner = patients.only_one(db, identifier, issuer)
        return f"This is {_described(db, owner)}." if owner else NOBODY


def _described(db: Db, patient: patients.Patient) -> str:
    person = patients.load(db, patient.person)
    family = [person, *patients.merged_into(db, person.id)]
    other_ids = [f"also ID {each.identifier}" for each in family if each.id != patient.id]
    if not (count := len(patients.visits_of(db, person.id))):
        return "an ID whose visits have all been moved away, and which only their old reports have"
    visits = counted(count, "visit")
    return ", ".join([replace(person, issuer=patient.issuer).described, *other_ids, visits])
