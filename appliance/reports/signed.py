"""A signed case: what every form of its report says, and its JSON and FHIR forms."""

import uuid
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from appliance.domain import Assessment, Context, Frozen, Refused, Review
from appliance.domain.chart import Chart
from appliance.store.cases import StoredCase

DISCLAIMER = (
    "Made with Second Reader, which is decision support and not a certified medical device."
)
ACTS = {
    "accept": "accepted the suggestion",
    "amend": "gave their own diagnosis",
    "reject": "rejected the result and gave no diagnosis",
    "first_read": "read it first",
    "pathology": "entered the pathology result",
}


class SignedReport(Frozen):
    format: Literal[1] = 1
    number: int
    uid: str
    file: str
    task: str
    patient_name: str | None
    context: Context
    signature: Review
    reviews: tuple[Review, ...]
    assessment: Assessment | None
    workup: Chart | None
    image: bytes | None = Field(default=None, exclude=True, repr=False)

    @property
    def conclusion(self) -> str:
        signature = self.signature
        code = f" (ICD-10 {signature.icd10})" if signature.icd10 else ""
        diagnosis = f"Diagnosis: {signature.title}{code}." if signature.label else "No diagnosis."
        return f"{diagnosis} {signature.full_name} {ACTS[signature.kind]}."

    @property
    def second_reading(self) -> str:
        """A deferred case's leaning is left out, so that nobody can take it for a finding."""
        result = self.assessment
        if result is None:
            return "The appliance did not judge this case."
        if result.label:
            return f"The appliance suggested {result.label}."
        return " ".join(["The appliance made no suggestion.", *result.explanations])


def signed_report(case: StoredCase, reviews: Sequence[Review], image: bytes | None) -> SignedReport:
    signature = next((review for review in reversed(reviews) if review.signs), None)
    if signature is None:
        raise Refused("This case is not signed.")
    return SignedReport(
        number=case.id,
        uid=case.uid,
        file=case.file,
        task=case.task,
        patient_name=case.patient_name,
        context=case.context,
        signature=signature,
        reviews=tuple(reviews),
        assessment=case.assessment,
        workup=case.chart,
        image=image if case.digest else None,
    )


def as_fhir(report: SignedReport) -> dict[str, Any]:
    """A DiagnosticReport that is valid in FHIR R4 and R5."""
    signature, patient = report.signature, report.context.group
    subject = {"identifier": patient and {"value": patient}, "display": report.patient_name}
    coding = {"system": "http://hl7.org/fhir/sid/icd-10-cm", "code": signature.single_code}
    diagnosis = {"coding": signature.single_code and [coding], "text": signature.title}
    resource = {
        "resourceType": "DiagnosticReport",
        "id": report.uid,
        "identifier": [{"system": "urn:ietf:rfc:3986", "value": uuid.UUID(report.uid).urn}],
        "status": "amended" if sum(review.signs for review in report.reviews) > 1 else "final",
        "code": {
            "coding": [{"system": "http://loinc.org", "code": "18748-4"}],
            "text": f"Image reading: {report.task}",
        },
        "subject": _present(subject),
        "issued": signature.at,
        "resultsInterpreter": [{"display": signature.full_name}],
        "conclusion": " ".join(
            filter(None, [report.conclusion, signature.note, report.second_reading, DISCLAIMER])
        ),
        "conclusionCode": signature.label and [_present(diagnosis)],
    }
    return _present(resource)


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """FHIR allows no empty element."""
    return {name: value for name, value in fields.items() if value}
