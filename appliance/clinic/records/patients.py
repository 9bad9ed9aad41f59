"""Patients and their lesions. A patient is an ID together with whoever issued it."""

import sqlite3
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import Any

from appliance.clinic.database.connection import Db
from appliance.domain import Context, Filing, Refused, patient_key
from appliance.domain.filing import folded, lesion_key, names_match

OLDEST = 130  # years
# A patient's own row, and those that were merged into it.
FAMILY = "(SELECT id FROM patients WHERE id = :person OR merged_into = :person)"
# The full years from a visit to a day. Written as a number, a date grows by 10,000 a year.
YEARS_SINCE = "((strftime('%Y%m%d', :day) - strftime('%Y%m%d', taken)) / 10000)"
# Each of two merged patients may have had an L1. `own` is the row that the lesion belongs to.
LESION_NAME = "lesions.name || iif(own.merged_into IS NULL, '', ' of ' || own.identifier)"


@dataclass(frozen=True)
class Patient:
    id: int
    identifier: str
    issuer: str | None
    name: str | None
    born: date | None
    sex: Any
    merged_into: int | None

    @property
    def person(self) -> int:
        """The row that holds this patient's details: their own, unless they were merged."""
        return self.merged_into or self.id

    @property
    def details(self) -> tuple[Context, Filing]:
        return (
            Context(group=self.identifier, sex=self.sex),
            Filing(name=self.name, born=self.born, issuer=self.issuer),
        )

    @property
    def described(self) -> str:
        """As in "Mia Arden, born 1960-01-02, female, ID issued by NORTH"."""
        parts = (
            self.name or "a patient without a name",
            f"born {self.born}" if self.born else None,
            self.sex,
            self.issuer and f"ID issued by {self.issuer}",
        )
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Lesion:
    id: int
    patient: int
    name: str
    site: str | None


def identifier_key(identifier: str | None) -> str | None:
    """Normalise a patient's ID for looking up."""
    return patient_key(unicodedata.normalize("NFKC", identifier or ""))


def load(db: Db, key: int) -> Patient:
    """Load a patient by the key of their row. Raises Refused if they were erased."""
    if not (row := db.execute("SELECT * FROM patients WHERE id = ?", (key,)).fetchone()):
        raise Refused("There is no such patient.")
    return _patient(row)


def with_identifier(db: Db, identifier: str | None, issuer: str | None = None) -> list[Patient]:
    """List the patients who have this ID: from this issuer, or without one from any."""
    query = """SELECT * FROM patients WHERE key = ?1 AND (?2 IS NULL OR issuer_key = ?2)
        ORDER BY issuer_key"""
    values = identifier_key(identifier), None if issuer is None else folded(issuer)
    return [_patient(row) for row in db.execute(query, values)]


def only_one(db: Db, identifier: str | None, issuer: str | None = None) -> Patient | None:
    """Find the patient who has this ID. Raises Refused if several have it."""
    found = with_identifier(db, identifier, issuer)
    if len({each.person for each in found}) > 1:
        raise Refused(f"{several_owners(found)} Give its issuer too.")
    return found[0] if found else None


def several_owners(owners: list[Patient]) -> str:
    """Say that an ID does not tell these patients apart."""
    listed = "; ".join(each.described for each in owners)
    return f"Several patients have the ID {owners[0].identifier}: {listed}."


def namesakes(db: Db, patient: Patient) -> list[Patient]:
    """List the other records with this one's name and birth date, which may be the same person."""
    query = "SELECT * FROM patients WHERE born = ? AND id != ? AND merged_into IS NULL"
    others = map(_patient, db.execute(query, (str(patient.born), patient.id)))
    return [x for x in others if patient.name and x.name and names_match(patient.name, x.name)]


def has_other_issuer(db: Db, issuer: str) -> bool:
    """Whether any patient's ID is from another issuer than this."""
    query = "SELECT 1 FROM patients WHERE issuer_key NOT IN ('', ?)"
    return bool(db.execute(query, (folded(issuer),)).fetchone())


def merged_into(db: Db, person: int) -> list[Patient]:
    """List the IDs that were merged into this patient."""
    query = "SELECT * FROM patients WHERE merged_into = ? ORDER BY id"
    return [_patient(row) for row in db.execute(query, (person,))]


def add(db: Db, identifier: str, issuer: str | None) -> Patient:
    query = "INSERT INTO patients (identifier, key, issuer, issuer_key) VALUES (?, ?, ?, ?)"
    values = identifier.strip(), identifier_key(identifier), issuer, folded(issuer or "")
    return load(db, db.execute(query, values).lastrowid or 0)


def set_issuer(db: Db, patient: Patient, issuer: str) -> None:
    query = "UPDATE patients SET issuer = ?, issuer_key = ? WHERE id = ?"
    db.execute(query, (issuer, folded(issuer), patient.id))


def set_details(db: Db, person: int, name: str | None, born: date | None, sex: str | None) -> None:
    query = "UPDATE patients SET name = ?, born = ?, sex = ? WHERE id = ?"
    db.execute(query, (name, born and str(born), sex, person))


def visits_of(db: Db, person: int) -> list[int]:
    """List the numbers of all of a patient's visits, oldest first."""
    query = f"SELECT id FROM visits WHERE patient IN {FAMILY} ORDER BY taken, id"
    return [number for (number,) in db.execute(query, {"person": person})]


def lesions_of(db: Db, person: int) -> list[Lesion]:
    query = f"""SELECT lesions.id, patient, {LESION_NAME}, site
        FROM lesions JOIN patients AS own ON own.id = patient
        WHERE patient IN {FAMILY} ORDER BY lesions.id"""
    return [Lesion(*row) for row in db.execute(query, {"person": person})]


def find_lesion(db: Db, patient: Patient, name: str | None) -> Lesion | None:
    """Find a lesion by its name under this very ID, or else by the name that the pages show."""
    if not (key := lesion_key(name)):
        return None
    query = "SELECT id, patient, name, site FROM lesions WHERE patient = ? AND key = ?"
    if row := db.execute(query, (patient.id, key)).fetchone():
        return Lesion(*row)
    merged = (each for each in lesions_of(db, patient.person) if each.patient != patient.person)
    return next((each for each in merged if lesion_key(each.name) == key), None)


def add_lesion(db: Db, patient: Patient, name: str) -> Lesion:
    query = "INSERT INTO lesions (patient, name, key) VALUES (?, ?, ?)"
    key = db.execute(query, (patient.id, name, lesion_key(name))).lastrowid or 0
    return Lesion(key, patient.id, name, None)


def set_site(db: Db, lesion: int, site: str | None) -> None:
    db.execute("UPDATE lesions SET site = ? WHERE id = ?", (site, lesion))
    # Release 0.2.0 let each of a lesion's visits name a body site of its own.
    db.execute("UPDATE visits SET site = NULL WHERE lesion = ?", (lesion,))


def new_lesion_name(db: Db, identifier: str | None) -> str:
    """A name that no lesion under this ID has."""
    query = """SELECT lesions.key FROM lesions JOIN patients ON patients.id = patient
        WHERE patients.key = ?"""
    used = {key for (key,) in db.execute(query, (identifier_key(identifier),))}
    return next(f"L{n}" for n in range(1, len(used) + 2) if f"l{n}" not in used)


def remove_if_unused(db: Db, person: int | None) -> None:
    """Delete a patient's lesions that have no visit, and the patient if no visit is left.

    The ID alone stays while a report that was issued under it does, so that erasure finds that.
    """
    values = {"person": person}
    db.execute(
        f"""DELETE FROM lesions WHERE patient IN {FAMILY}
        AND NOT EXISTS (SELECT 1 FROM visits WHERE lesion = lesions.id)""",
        values,
    )
    if person is None or visits_of(db, person):
        return
    db.execute(
        f"UPDATE patients SET name = NULL, born = NULL, sex = NULL WHERE id IN {FAMILY}", values
    )
    db.execute(
        f"""DELETE FROM patients WHERE id = :person
        AND NOT EXISTS (SELECT 1 FROM reports WHERE patient IN {FAMILY})""",
        values,
    )


def _patient(row: sqlite3.Row) -> Patient:
    fields = {name: row[name] for name in Patient.__dataclass_fields__}
    fields["born"] = row["born"] and date.fromisoformat(row["born"])
    return Patient(**fields)


def ages_on(db: Db, person: int, day: date) -> list[float]:
    """The ages on a day that follow from those of a patient's visits, highest first."""
    query = f"""SELECT DISTINCT age + {YEARS_SINCE}
        FROM visits WHERE patient IN {FAMILY} AND doubt IS NULL AND age NOT NULL ORDER BY 1 DESC"""
    return [age for (age,) in db.execute(query, {"person": person, "day": str(day)})]


def set_age_on(db: Db, person: int, age: float, day: date, slack: float) -> None:
    """Correct each visit's age that is over `slack` years from what an age on this day implies."""
    then = f"(:age - {YEARS_SINCE})"
    query = f"""UPDATE visits SET age = iif({then} BETWEEN 0 AND {OLDEST}, {then}, NULL)
        WHERE patient IN {FAMILY} AND doubt IS NULL AND abs(age - {then}) > :slack"""
    db.execute(query, {"person": person, "age": age, "day": str(day), "slack": slack})


def with_age(db: Db, patient: int, context: Context, day: date) -> Context:
    """Fill in a missing age from the patient's visits, if the record has no birth date to give it."""
    person = load(db, load(db, patient).person)
    if context.age is not None or person.born:
        return context
    # Ages are given in full years, so the highest that follows from any visit is the closest.
    ages = ages_on(db, person.id, day)
    return context.replace(age=ages[0]) if ages and 0 <= ages[0] <= OLDEST else context
