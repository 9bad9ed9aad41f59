"""What a person says about a case."""

import re
from typing import Literal

from pydantic import Field

from appliance.domain.base import Frozen

OTHER = "other"  # a diagnosis that the task does not list
ReviewKind = Literal["first_read", "accept", "amend", "reject", "pathology"]


class Review(Frozen):
    format: Literal[1] = 1
    kind: ReviewKind
    user: str
    full_name: str
    at: str
    result: int | None  # the stored result that the case had then
    label: str | None
    title: str | None  # title and code are copied, so that a later task file cannot change them
    icd10: str | None
    note: str = Field(default="", max_length=4000)

    @property
    def single_code(self) -> str | None:
        """A label that spans several codes, or has none, is reported in words alone."""
        return self.icd10 if re.fullmatch(r"[A-Z]\d\w(\.\w{1,4})?", self.icd10 or "") else None

    @property
    def signs(self) -> bool:
        return self.kind in ("accept", "amend", "reject")
