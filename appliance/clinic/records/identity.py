"""Whose an image is. Where its details and the record cannot both be true, a person must say."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from appliance.clinic.database.connection import Db
from appliance.clinic.records import patients
from appliance.clinic.records.patients import Lesion, Patient
from appliance.domain import Context, Filing
from appliance.domain.case import differences
from appliance.domain.filing import looks_garbled, sites_match

IdentityDoubt = Literal["details", "site", "issuer", "garbled", "header", "resent"]
AGE_SLACK = 5  # years; tables often round an age to the nearest five
# Between two visits' ages it is wider, since an old photograph may have come without its date.
VISITS_AGE_SLACK = 15
# The doubts that the record has no part in.
OF_THE_FILE = {
    "garbled": "The name may be garbled: it was not written in the character set that it states.",
    "header": "The DICOM file names another patient than its row or its folder does.",
    "resent": "This image was sent again later, under another patient or lesion.",
}


@dataclass(frozen=True)
class Match:
    """What the record has for a visit's details."""

    patient: Patient | None = None  # None if the ID is new, or if there is none
    lesion: Lesion | None = None
    doubt: IdentityDoubt | None = None
    why: str = ""  # the doubt in words


def match(db: Db, context: Context, filed: Filing) -> Match:
    """Look up the patient and the lesion that these details name. It writes nothing."""
    owners = _owners(db, context, filed)
    if len({each.person for each in owners}) > 1:
        return Match(owners[0], None, "issuer", patients.several_owners(owners))
    patient = owners[0] if owners else None
    if filed.name and looks_garbled(filed.name):
        return Match(patient, None, "garbled", OF_THE_FILE["garbled"])
    if not patient:
        return Match()
    person = patients.load(db, patient.person)
    # An ID that was merged may still come with the name that it had.
    if (differing := _differences(person, context, filed)) and (
        not patient.merged_into or _differences(patient, context, filed)
    ):
        return Match(patient, None, "details", _contradiction(patient, person.described, differing))
    if (age := other_age(db, person, context, filed)) is not None:
        described = f"{person.described}, aged about {age:.0f}"
        return Match(patient, None, "details", _contradiction(patient, described, ["age"]))
    lesion = patients.find_lesion(db, patient, filed.lesion)
    if lesion and lesion.site and context.site and not sites_match(lesion.site, context.site):
        why = f"This patient's lesion {lesion.name} is on record at: {lesion.site}."
        return Match(patient, lesion, "site", why)
    return Match(patient, lesion)


def explain(db: Db, doubt: IdentityDoubt, context: Context, filed: Filing) -> str:
    """Say why a visit's identity is in doubt."""
    return (
        OF_THE_FILE.get(doubt)
        or match(db, context, filed).why
        or "Its details contradicted the patient's record when it came."
    )


def _contradiction(patient: Patient, described: str, differing: list[str]) -> str:
    return (
        f"Patient {patient.identifier} is on record as {described}. "
        f"This visit gives another {' and '.join(differing)}."
    )


def other_age(db: Db, person: Patient, context: Context, filed: Filing) -> float | None:
    """The age that a patient's visits give, if it is far from this visit's and only the ID agrees."""
    told = context.age if filed.age is None else filed.age
    if told is None or person.born or _agrees(person, context, filed):
        return None
    ages = patients.ages_on(db, person.id, filed.taken or date.today())
    return ages[0] if ages and all(abs(age - told) > VISITS_AGE_SLACK for age in ages) else None


def _owners(db: Db, context: Context, filed: Filing) -> list[Patient]:
    """The patients whom an ID can mean."""
    known = patients.with_identifier(db, context.group)
    if filed.issuer:
        return patients.with_identifier(db, context.group, filed.issuer) or [
            each for each in known if not each.issuer and _is_theirs(db, each, context, filed)
        ]
    agreeing = [each for each in known if _agrees(each, context, filed)]
    return agreeing or known


def _is_theirs(db: Db, patient: Patient, context: Context, filed: Filing) -> bool:
    """Whether a record that names no issuer is that of a patient who comes with one.

    A name or a birth date can show it. A bare ID, as a folder's name gives, is taken to be of the
    hospital's own issuer, as long as it has only one and nothing speaks against that.
    """
    if patient.name or patient.born:
        return _agrees(patient, context, filed)
    has_others = patients.has_other_issuer(db, filed.issuer or "")
    is_other_age = other_age(db, patients.load(db, patient.person), context, filed) is not None
    return not (has_others or is_other_age or _differences(patient, context, filed))


def _agrees(patient: Patient, context: Context, filed: Filing) -> bool:
    compared = (patient.name and filed.name) or (patient.born and filed.born)
    return bool(compared) and not _differences(patient, context, filed)


def _differences(patient: Patient, context: Context, filed: Filing) -> list[str]:
    differing = differences(context.replace(group=None), filed, *patient.details)
    age = None if filed.born else filed.replace(born=patient.born).age
    if age is not None and context.age is not None and abs(age - context.age) > AGE_SLACK:
        differing.append("age")
    return differing
