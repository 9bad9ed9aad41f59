"""What the appliance is asked about. A case never holds its true label."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from appliance.domain.base import Frozen
from appliance.domain.filing import Filing, names_match

MAX_HISTORY = 4000  # characters
if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PICTURES = 20  # in one visit
PREVIEW = 672  # pixels
SKIN_TYPES = dict(enumerate(("I", "II", "III", "IV", "V", "VI"), 1))


# What a confirmed case may do. Imported ones only teach. Biopsied ones are a biased sample, so they
# teach and may tighten a threshold, but never loosen one.
CaseRole = Literal["own", "imported", "biopsied"]
# Which picture of a skin lesion an image is: through a dermatoscope, or a clinical photograph.
ImageType = Literal["dermoscopy", "photograph"]


class Context(Frozen):
    """What was recorded about the patient. None means not available."""

    group: str | None = Field(default=None, max_length=200)  # patient or lesion
    age: float | None = Field(default=None, ge=0, le=130)
    sex: Literal["female", "male", "other"] | None = None
    site: str | None = Field(default=None, max_length=200)
    fitzpatrick: int | None = Field(default=None, ge=1, le=6)
    history: str | None = Field(default=None, max_length=MAX_HISTORY)
    # The camera, as the hospital names it. A result file leaves it out where there is none.
    source: str | None = Field(default=None, max_length=64, exclude_if=lambda name: name is None)
    # What the table or a person says that this picture is. It is left out in the same way.
    image_type: ImageType | None = Field(default=None, exclude_if=lambda kind: kind is None)


def patient_key(group: str | None) -> str | None:
    """Normalise a patient ID for comparing. None if it is blank."""
    return (group or "").strip().casefold() or None


@dataclass(frozen=True, repr=False)
class Header:
    """What a DICOM file says about its patient and study."""

    tags: dict[str, Any]  # what a reply must repeat, in DICOM's JSON form
    filing: Filing
    context: Context
    garbled: bool = False  # whether the name may have been read in the wrong character set

    def completed(self, context: Context) -> Context:
        """Fill the gaps in `context` from the header. What a person or a table gave comes first."""
        return self.context.replace(**(context.model_dump(exclude_none=True)))

    def contradiction(self, context: Context, filing: Filing) -> str | None:
        """Say in words how the header contradicts the entered details, or None if it does not.

        It quotes no value, since it may be stored with the other patient's case.
        """
        stated = self.filing.replace(name=None) if self.garbled else self.filing
        differing = differences(context, filing, self.context, stated)
        if context.age is not None and abs(context.age - (self.context.age or context.age)) > 1:
            differing.append("age")
        if not differing:
            return None
        return (
            f"The DICOM file has another {' and '.join(differing)} than the one that was entered. "
            "Check that it is this patient's image. To use the file's own, leave that field empty."
        )


def differences(context: Context, filing: Filing, other: Context, filed: Filing) -> list[str]:
    """Name the lasting details (ID, name, birth date, sex) in which two records of a patient
    differ.
    """
    ids = (patient_key(context.group), patient_key(other.group))
    sexes = (context.sex, other.sex)
    differs = {
        "Patient ID": all(ids) and ids[0] != ids[1],
        "name": filing.name and filed.name and not names_match(filing.name, filed.name),
        "birth date": filing.born and filed.born and filing.born != filed.born,
        "sex": all(sexes) and sexes[0] != sexes[1],
    }
    return [detail for detail, found in differs.items() if found]


@dataclass(frozen=True)
class Picture:
    """Upright 8-bit sRGB pixels, and what a DICOM header said they show."""

    image: "Image"
    modality: str | None = None
    body_part: str | None = None
    side_view: bool = False  # lateral, oblique or decubitus
    header: Header | None = None
    fixes: tuple[str, ...] = ()  # what in its file release 0.1.0 drew differently

    def completed(self, context: Context) -> Context:
        return self.header.completed(context) if self.header else context

    @cached_property
    def digest(self) -> str:
        """A hash of the pixels, which identifies the picture."""
        return hashlib.sha256(repr(self.image.size).encode() + self.image.tobytes()).hexdigest()

    @cached_property
    def preview(self) -> "Image":
        """A reduced copy for measuring. It is still three times the size that an encoder reads."""
        factor = min(self.image.size) // PREVIEW
        return self.image.reduce(factor) if factor > 1 else self.image


@dataclass(frozen=True)
class Case:
    """One picture with the patient's details, as the engine receives it."""

    file: str  # for the record only; no model sees it
    picture: Picture
    context: Context = field(default_factory=Context)

    def __post_init__(self) -> None:
        # Here, so that no way in can forget it.
        object.__setattr__(self, "context", self.picture.completed(self.context))

    @property
    def patient(self) -> str | None:
        return patient_key(self.context.group)
