"""Files a visit under its patient and lesion, and reads its details back from them.

Each detail is stored once. A visit holds a name, birth date, sex, lesion or body site itself only
while no patient or lesion does: because it has none, or because its identity is in doubt.
"""

import sqlite3
from dataclasses import asdict, dataclass
from datetime import date

from appliance.clinic.database.connection import Db
from appliance.clinic.records import identity, patients
from appliance.clinic.records.identity import IdentityDoubt
from appliance.clinic.records.patients import LESION_NAME, OLDEST, Patient
from appliance.domain import MAX_PICTURES, Context, Filing
from appliance.domain.case import MAX_HISTORY, differences
from appliance.domain.filing import is_placeholder, lesion_key

DETAILS = f"""SELECT visits.*, person.id AS person, person.identifier, person.issuer,
    person.name AS patient_name, person.born AS patient_born, person.sex AS patient_sex,
    {LESION_NAME} AS filed_lesion, lesions.site AS lesion_site
    FROM visits LEFT JOIN patients AS own ON own.id = visits.patient
    LEFT JOIN patients AS person ON person.id = coalesce(own.merged_into, own.id)
    LEFT JOIN lesions ON lesions.id = visits.lesion"""


@dataclass(frozen=True)
class Place:
    """Where a visit is filed, as its row has it."""

    patient: int | None
    lesion: int | None
    doubt: IdentityDoubt | None
    taken: str
    name: str | None = None
    born: str | None = None
    sex: str | None = None
    lesion_name: str | None = None
    site: str | None = None


def row_of(db: Db, visit: int) -> sqlite3.Row:
    """A visit's row, joined with its patient's and its lesion's."""
    row: sqlite3.Row = db.execute(f"{DETAILS} WHERE visits.id = ?", (visit,)).fetchone()
    return row


def details_of(row: sqlite3.Row) -> tuple[Context, Filing]:
    """Read a visit's details from its joined row. A doubtful one gets none from the record."""
    whose = "patient_" if row["person"] and not row["doubt"] else ""
    filed = Filing(
        name=row[f"{whose}name"],
        born=row[f"{whose}born"],
        lesion=row["filed_lesion"] or row["lesion_name"],
        taken=row["taken"],
        issuer=None if row["doubt"] == "issuer" else row["issuer"],
    )
    context = Context(
        group=row["identifier"],
        age=filed.age if filed.age is not None and 0 <= filed.age <= OLDEST else row["age"],
        sex=row[f"{whose}sex"],
        site=row["site"] or row["lesion_site"],
        fitzpatrick=row["skin_type"],
        history=row["history"],
    )
    return context, filed


def place_of(row: sqlite3.Row) -> Place:
    return Place(**{name: row[name] for name in Place.__dataclass_fields__})


def without_placeholder(context: Context) -> Context:
    """Drop an ID such as "UNKNOWN", which would make one patient of strangers."""
    return context.replace(group=None) if is_placeholder(context.group or "") else context


def place(db: Db, context: Context, filed: Filing, doubt: IdentityDoubt | None = None) -> Place:
    """Find or add the patient and the lesion that these details name, and fill their gaps.

    Details that are in doubt, or that contradict the record, change nothing in it.
    """
    context = without_placeholder(context)
    filed = filed.completed(Filing(taken=date.today()))
    found = identity.match(db, context, filed)
    doubt = doubt or found.doubt
    patient = found.patient
    if context.group and not patient:
        patient = patients.add(db, context.group, filed.issuer)
    if doubt or not patient:
        return as_told(patient.id if patient else None, doubt, context, filed)
    _fill_gaps(db, patient, context, filed)
    return under(db, patient, context.site, filed)


def as_told(
    patient: int | None, doubt: IdentityDoubt | None, context: Context, filed: Filing
) -> Place:
    """The place of a visit that keeps its details to itself."""
    born = str(filed.born) if filed.born else None
    told = filed.name, born, context.sex, filed.lesion, context.site
    return Place(patient, None, doubt, str(filed.taken), *told)


def under(db: Db, patient: Patient, site: str | None, filed: Filing) -> Place:
    """The place of a visit that is surely this patient's. Its lesion is added if it is new."""
    if not filed.lesion:
        return Place(patient.id, None, None, str(filed.taken), site=site)
    lesion = patients.find_lesion(db, patient, filed.lesion)
    lesion = lesion or patients.add_lesion(db, patient, filed.lesion)
    if site and not lesion.site:
        patients.set_site(db, lesion.id, site)
    return Place(lesion.patient, lesion.id, None, str(filed.taken))


def _fill_gaps(db: Db, patient: Patient, context: Context, filed: Filing) -> None:
    if filed.issuer and not patient.issuer:
        patients.set_issuer(db, patient, filed.issuer)
    if not patient.merged_into:  # undoing the merge could not take these back
        name = patient.name or filed.name
        born = patient.born or filed.born
        patients.set_details(db, patient.id, name, born, patient.sex or context.sex)


def save_place(db: Db, visit: int, where: Place) -> None:
    columns = asdict(where)
    assignments = ", ".join(f"{name} = :{name}" for name in columns)
    db.execute(f"UPDATE visits SET {assignments} WHERE id = :id", columns | {"id": visit})


def save_context(db: Db, visit: int, context: Context) -> None:
    """Write what belongs to the visit alone. Its red flags are then found again."""
    db.execute(
        """UPDATE visits SET age = :age, skin_type = :fitzpatrick, history = :history,
        flagged = iif(history IS :history, flagged, NULL) WHERE id = :id""",
        dict(context) | {"id": visit},
    )


def add_context(db: Db, visit: int, context: Context) -> None:
    """Add to a visit what came with another of its images."""
    row = row_of(db, visit)
    both = Context(
        age=context.age if row["age"] is None else row["age"],
        fitzpatrick=row["skin_type"] or context.fitzpatrick,
        history=_both_histories(row["history"], context.history) or None,
    )
    save_context(db, visit, both)


def open_visit(db: Db, where: Place, context: Context, images: int = 1) -> int | None:
    """Find the unsigned visit of the same lesion and day that has room for these images."""
    if not (where.lesion or where.lesion_name):
        return None
    query = f"""{DETAILS} WHERE visits.patient = :patient AND taken = :taken AND doubt IS :doubt
        AND signature IS NULL AND state != 'workup' ORDER BY visits.id"""
    told = Context.model_validate({"sex": where.sex}), Filing(name=where.name, born=where.born)
    for row in db.execute(query, asdict(where)).fetchall():
        (count,) = db.execute("SELECT count(*) FROM cases WHERE visit = ?", (row["id"],)).fetchone()
        if (
            row["lesion"] == where.lesion
            and lesion_key(row["lesion_name"]) == lesion_key(where.lesion_name)
            and not differences(*told, *details_of(row))  # two strangers may come under one ID
            and count + images <= MAX_PICTURES
            and len(_both_histories(row["history"], context.history)) <= MAX_HISTORY
        ):
            return int(row["id"])
    return None


def _both_histories(first: str | None, second: str | None) -> str:
    if (second or "") in (first or ""):
        return first or ""
    return "\n".join(filter(None, (first, second)))
