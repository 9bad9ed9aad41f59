"""From how each diagnosis's held-out visits fared, to what becomes of 1,000 visits of any mix."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from appliance.domain import Frozen, Refused, Task, plain
from appliance.metrics.estimate import Estimate, share, total

PER = 1000
ROUNDING = 0.011  # by which typed shares may miss 100%


class Tally(Frozen):
    """What became of the held-out visits of one diagnosis."""

    name: str
    label: str  # in a pooled label such as "malignant", each cancer has a tally of its own
    title: str
    is_serious: bool
    routine: int
    serious: int
    handed_back: int
    misdiagnosed: int  # suggested as another diagnosis, of either kind

    @property
    def visits(self) -> int:
        return self.routine + self.serious + self.handed_back


class Setting(Frozen):
    """A miss limit that can be chosen, and how the held-out visits fare under it."""

    miss_limit: float
    cases_needed: int  # of each serious diagnosis, before it can be picked
    more_needed: dict[str, int]  # by the title of each diagnosis that has too few
    tallies: tuple[Tally, ...]  # none while it cannot be picked


class Calls(Frozen):
    """Some of the 1,000 visits, and what they are called."""

    visits: float
    routine: Estimate
    serious: Estimate
    handed_back: Estimate
    misdiagnosed: Estimate


class Forecast(Frozen):
    """What becomes of 1,000 visits. The intervals are those of the long-run average."""

    mix: dict[str, float]  # each diagnosis's share
    everyone: Calls
    truly_serious: Calls
    truly_routine: Calls
    diagnoses: dict[str, Calls]
    spared: Estimate  # truly routine, and called so
    missed: Estimate  # serious, and called routine
    routine_wrong: Estimate | None  # the share of the calls of "routine"; None if there are none
    serious_wrong: Estimate | None


def forecast(tallies: Sequence[Tally], mix: Mapping[str, float]) -> Forecast:
    """Weigh each diagnosis's held-out rates by its share of the mix."""

    def calls(some: Iterable[Tally]) -> Calls:
        visits = {each: PER * mix.get(each.name, 0) for each in some}

        def called(count: Callable[[Tally], int]) -> Estimate:
            return total(
                Estimate.counted(count(each), each.visits).times(number)
                for each, number in visits.items()
            )

        return Calls(
            visits=sum(visits.values()),
            routine=called(lambda each: each.routine),
            serious=called(lambda each: each.serious),
            handed_back=called(lambda each: each.handed_back),
            misdiagnosed=called(lambda each: each.misdiagnosed),
        )

    serious = calls(each for each in tallies if each.is_serious)
    routine = calls(each for each in tallies if not each.is_serious)
    return Forecast(
        mix={each.name: mix.get(each.name, 0) for each in tallies},
        everyone=calls(tallies),
        truly_serious=serious,
        truly_routine=routine,
        diagnoses={each.name: calls([each]) for each in tallies},
        spared=routine.routine,
        missed=serious.routine,
        routine_wrong=share(serious.routine, routine.routine),
        serious_wrong=share(routine.serious, serious.serious),
    )


def mix_of(task: Task, tallies: Sequence[Tally], typed: Mapping[str, float]) -> dict[str, float]:
    """Give the typed diagnoses their shares. The others share the rest as the confirmed cases do.

    A diagnosis may be named inside a wider name, as melanoma is inside "serious". Raises Refused for
    a mix that cannot be.
    """
    parts = [(_meant(task, tallies, name, part), name, part) for name, part in typed.items()]
    parts.sort(key=lambda each: len(each[0]))
    shares = dict[str, float]()
    for meant, name, part in [*parts, (list(tallies), "", 1.0)]:
        rest = [each for each in meant if each.name not in shares]
        given = sum(shares.get(each.name, 0) for each in meant)
        if given > part + ROUNDING or (not rest and given < part - ROUNDING):
            whose = f"within {name[:60]}" if name else "of the mix"
            raise Refused(f"The shares {whose} add up to {given:.0%}, and must make {part:.0%}.")
        visits = sum(each.visits for each in rest)
        shares |= {each.name: max(part - given, 0) * each.visits / visits for each in rest}
    return {each.name: shares[each.name] / sum(shares.values()) for each in tallies}


def _meant(task: Task, tallies: Sequence[Tally], name: str, part: float) -> list[Tally]:
    """The diagnoses that a name in a mix stands for."""
    if not 0 <= part <= 1:
        raise Refused(f"The share of {name[:60]} must be from 0 to 1, as in 0.05 or 5%.")
    label = task.find_label(name)
    wanted = plain(name)
    meant = [each for each in tallies if wanted in (plain(each.name), plain(each.title))]
    # A pooled label may have a cancer's name among its synonyms, which then means that cancer alone.
    if label and (not meant or wanted in (plain(label.name), plain(label.title))):
        meant = [each for each in tallies if each.label == label.name]
    if not (meant or label) and wanted in ("serious", "routine", "benign"):
        meant = [each for each in tallies if each.is_serious == (wanted == "serious")]
    if not meant and (part or not label):
        raise Refused(
            f"No held-out visit has the diagnosis '{name[:60]}', so nothing shows how it fares. "
            f"A mix may name {', '.join(each.name for each in tallies)}, serious or routine."
        )
    return meant


def read_typed_mix(*lines: str) -> dict[str, float]:
    """Read lines such as "melanoma=0.05, bcc 10%". A comma before a digit is a decimal one."""
    mix = {}
    for entry in filter(str.strip, re.split(r"[;\n]|,(?!\d)", "\n".join(lines))):
        name, _, part = (text.strip() for text in entry.rpartition("="))
        if not name and (spaced := re.fullmatch(r"(.*\S)\s+([\d.,]+ ?%?)", part)):
            name, part = spaced[1].rstrip(":"), spaced[2]
        if not name:
            raise Refused(f"Write '{entry[:60]}' as a diagnosis and its share: melanoma=5%.")
        if name in mix:
            raise Refused(f"The mix gives {name[:60]} two shares.")
        mix[name] = read_share(part)
    return mix


def read_share(text: str) -> float:
    """Read "5%", "0.05" or "0,05" as a share."""
    number = text.strip().removesuffix("%")
    try:
        return float(number.replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        raise Refused(f"'{text[:60]}' is not a share. Write it as 5% or 0.05.") from None
