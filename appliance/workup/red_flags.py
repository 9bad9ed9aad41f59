"""Emergencies that the record hints at. A rule finds them, so no model can overlook one."""

import re
from functools import cache

from appliance.config.files import read_toml
from appliance.domain import Frozen, plain
from appliance.domain.chart import Chart
from appliance.workup.terms import DATA, mentions

DENIAL = re.compile(r"\b(no|not|denies|denied|denying|without|negative for|never)\b.*")
CLAUSE_END = re.compile(
    r"[.;\n]|\b(?:but|however|except|although|reports|has(?! no)|now)\b", re.IGNORECASE
)


class RedFlag(Frozen):
    concern: str
    signs: tuple[str, ...]
    ask: str
    tests: tuple[str, ...]


@cache
def _flags() -> list[RedFlag]:
    return [RedFlag(**flag) for flag in read_toml(DATA / "red-flags.toml")["flags"]]


def raised(chart: Chart) -> list[RedFlag]:
    texts = [chart.vignette, *(request.answer or "" for request in chart.answered)]
    stated = [DENIAL.sub("", plain(part)) for text in texts for part in CLAUSE_END.split(text)]
    return [
        flag for flag in _flags() if any(mentions(s, sign) for s in stated for sign in flag.signs)
    ]
