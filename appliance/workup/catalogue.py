"""Tests, with their price, wait and burden. The site's `catalogue.csv` adds to the shipped one."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from appliance.domain import Frozen, explain, plain
from appliance.domain.chart import Request
from appliance.tables.read import Row, read_table
from appliance.workup.terms import DATA, words

UNKNOWN_USD = 500
COLUMNS = ("test", "usd", "hours", "burden")


class Offer(Frozen):
    name: str = Field(pattern=r"^\S[^\r\n]*$", max_length=100)
    usd: float = Field(gt=0)
    hours: float | None = Field(ge=0)
    burden: Literal["low", "moderate", "high"] | None
    estimated: bool

    def request(self, reason: str) -> Request:
        return Request(text=self.name, reason=reason, **self.model_dump(exclude={"name"}))


class Catalogue:
    def __init__(self, home: Path) -> None:
        self.offers: dict[str, Offer] = {}
        for path in (DATA / "catalogue.csv", home / "catalogue.csv"):
            if path.exists():
                rows = read_table(path, lambda h: set(COLUMNS) <= set(h), ", ".join(COLUMNS))
                own: dict[str, Offer] = {}
                for row in rows:
                    offer = _offer(row)
                    if own.setdefault(plain(offer.name), offer) != offer:
                        raise row.problem(f"'{offer.name}' is listed before, with other figures.")
                self.offers |= own

    def find(self, name: str) -> Offer:
        """An unknown test is never free."""
        alike = (offer for offer in self.offers.values() if words(offer.name) == words(name))
        unknown = Offer(
            name=" ".join(name.split())[:100],
            usd=UNKNOWN_USD,
            hours=None,
            burden=None,
            estimated=True,
        )
        return self.offers.get(plain(name)) or next(alike, unknown)


def _offer(row: Row) -> Offer:
    try:
        return Offer.model_validate(
            {
                "name": row.get("test"),
                "usd": _number(row, "usd"),
                "hours": _number(row, "hours"),
                "burden": plain(row.get("burden")),
                "estimated": plain(row.get("price_source")) == "estimate",
            }
        )
    except ValidationError as error:
        raise row.problem(explain(error)) from None


def _number(row: Row, column: str) -> float:
    text = re.sub(r"[$\s]|USD", "", row.get(column))
    if match := re.fullmatch(
        r"(\d+|\d{1,3}(?:([.,])\d{3})+(?=[.,]))(?:(?!\2)[.,](\d{1,2}|\d{4,}))?", text
    ):
        return float(f"{re.sub('[.,]', '', match[1])}.{match[3] or 0}")
    raise row.problem(
        f"'{row.get(column)[:40]}' is not a clear number. Write {column} like 1200.50."
    )
