"""A committee's questions, answered in words. The command, the page and the report all use these."""

from collections.abc import Iterable

from appliance.commissioning.conclusions import dark_skin_lacking, gaps
from appliance.commissioning.record import CalibrationRecord
from appliance.committee.figures import Impact
from appliance.committee.forecast import PER
from appliance.committee.subgroups import CHANCE, Subgroups, Worst
from appliance.committee.tallies import more_needed, serious_cases
from appliance.config.tasks import shows_skin
from appliance.metrics.estimate import Estimate
from appliance.metrics.fairness import ENOUGH
from appliance.metrics.performance import Rate
from appliance.vision.exhibits.wording import listed

WORDINGS = 5  # that are quoted
WORTH_COLLECTING = 0.01  # of AUROC, from the last doubling of the cases


def amount(value: float) -> str:
    """A number of visits in 1,000. A small one keeps a decimal, so that it does not read as none."""
    return (
        f"{value:,.0f}"
        if value >= 9.95 or not value
        else f"{max(value, 0.1):.1f}".removesuffix(".0")
    )


def in_1000(estimate: Estimate) -> str:
    return f"{amount(estimate.value)} ({amount(estimate.low)} to {amount(estimate.high)})"


def as_share(estimate: Estimate | None) -> str:
    if estimate is None:
        return "never called"
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def percentage(share: float) -> str:
    """A limit or a confidence, with no decimals that it does not have."""
    return f"{100 * share:.3g}%"


def benign(record: CalibrationRecord) -> str:
    """What the cases that are truly routine are called in this task."""
    return "benign lesions" if shows_skin(record.task) else "routine cases"


def verdict(record: CalibrationRecord) -> str:
    """Whether the hospital's cases support calling anything routine, in one or two sentences."""
    task = record.task
    limit = percentage(task.limits.urgent)
    if record.stopped:
        return record.stopped
    if not record.performance:
        return "Not ready: the hospital has too few confirmed cases of its own, so every visit is handed back."
    if not record.beats_chance:
        return "Not ready: on the hospital's confirmed cases, it was not shown to beat chance."
    if lacking := more_needed(record):
        return (
            f"Not ready to rule out {listed(list(lacking))}: the hospital has too few confirmed cases "
            f"for a miss limit of {limit}. Until it has more, nothing is called routine."
        )
    if record.cancers_hidden:
        return (
            f"The miss limit of {limit} is supported only for all cancers together. The table does "
            "not tell them apart, so nothing shows how many melanomas are missed."
        )
    if len({label.serious for label in task.labels}) == 1:
        return (
            "The hospital's confirmed cases support its use as a second opinion on the diagnosis."
        )
    return (
        "The hospital's confirmed cases support its use as a second opinion, at a miss limit of "
        f"{limit}. A clinician still decides every visit."
    )


def answers(impact: Impact) -> dict[str, list[str]]:
    """Each question, with the paragraphs that answer it."""
    return {
        "What is saved?": [_saved(impact)],
        "What is missed?": [_missed(impact), *_missed_wordings(impact)],
        "How sure is that?": [_intervals(impact), *_promise(impact.record), _mix_caution(impact)],
        "For whom does it work worst?": _worst(impact),
        "What should be collected next?": [" ".join(_next(impact))],
    }


def _saved(impact: Impact) -> str:
    figures = impact.forecast
    cases = benign(impact.record)
    if not figures.truly_routine.visits:
        return f"Nothing can be spared, since the mix has no {cases}."
    step = "a biopsy" if shows_skin(impact.record.task) else "further tests"
    return (
        f"Of the {amount(figures.truly_routine.visits)} {cases} in {PER:,} visits, "
        f"{in_1000(figures.spared)} are called routine. Those could be spared {step}, where one "
        f"was planned and the clinician agrees. {amount(figures.truly_routine.serious.value)} are "
        "wrongly called serious, and the rest are handed back."
    )


def _missed(impact: Impact) -> str:
    figures = impact.forecast
    serious = [each for each in impact.tallies if each.is_serious and figures.mix[each.name]]
    if not serious:
        return "Nothing can be missed, since the mix has no serious diagnosis."
    parts = [
        f"{each.routine} of {each.visits} with {each.title} ({each.routine / each.visits:.1%})"
        for each in serious
        if each.routine
    ]
    opening = (
        f"Of the {amount(figures.truly_serious.visits)} serious cases in {PER:,} visits, "
        f"{in_1000(figures.missed)} are called routine."
    )
    text = f"{opening} Of the confirmed cases, it missed {listed(parts)}." if parts else opening
    if 0 < len(parts) < len(serious):
        text += " No other serious diagnosis was seen to be missed."
    if all(label.serious for label in impact.record.task.labels):
        wrongly = in_1000(figures.truly_serious.misdiagnosed)
        return f"Nothing is called routine. {wrongly} serious cases in {PER:,} visits are misdiagnosed."
    if not (wrong := figures.routine_wrong):
        return f"{text} No visit is called routine."
    odds = f", which is about one in {1 / wrong.value:,.0f}" if 0 < wrong.value < 0.5 else ""
    return f'{text} A call of "routine" is wrong in {as_share(wrong)} of cases{odds}.'


def _missed_wordings(impact: Impact) -> list[str]:
    """Quote the pathology, since an invasive melanoma that is missed matters more than one in situ."""
    commonest = impact.missed_wordings.most_common(WORDINGS)
    quoted = [f'"{wording[:80]}" ({count})' for wording, count in commonest]
    if len(impact.missed_wordings) > WORDINGS:
        quoted.append("others")
    return [f"The missed cases were {listed(quoted)}."] if quoted else []


def typed_mix(impact: Impact) -> str:
    """The shares that were typed in, as they were understood, and what follows from them."""
    shares = ", ".join(f"{name} {percentage(part)}" for name, part in impact.typed_mix.items())
    if not shares or "serious" in impact.typed_mix:
        return shares
    return (
        f"{shares}. Any other diagnoses fill the rest as among the confirmed cases, so "
        f"{impact.forecast.truly_serious.visits / PER:.0%} of the visits are serious"
    )


def _intervals(impact: Impact) -> str:
    return (
        f"The ranges are 95% intervals from {impact.visits:,} of the hospital's visits, each judged "
        "without having been learnt from."
    )


def _promise(record: CalibrationRecord) -> list[str]:
    held = [title for title in serious_cases(record) if title not in more_needed(record)]
    if not held:
        return []
    which = f"each of {listed(held)}" if len(held) > 1 else held[0]
    limit = record.task.limits.urgent
    confidence = record.task_in_file.limits.confidence
    return [
        f"The miss limit is {percentage(limit)} for {which}. "
        f"So sensitivity is at least {percentage(1 - limit)}, counting visits that are handed back "
        f"as caught. That holds at {percentage(confidence)} confidence: for any one diagnosis, up "
        f"to one commissioning in {1 / (1 - confidence):.0f} breaks it."
    ]


def _mix_caution(impact: Impact) -> str:
    """Say which mix the figures are for, and why a clinic's may be another."""
    serious = f"{impact.forecast.truly_serious.visits / PER:.0%} of the visits are serious"
    if impact.typed_mix:
        return "Within each diagnosis, the rates are those of cases that looked worrying enough to confirm."
    library = "biopsied lesions" if shows_skin(impact.record.task) else "confirmed cases"
    return (
        f"The mix is that of the confirmed cases, in which {serious}. A library of {library} is "
        "not the mix that walks in, so give your clinic's own mix before you plan with these figures."
    )


def _worst(impact: Impact) -> list[str]:
    columns = [each for each in impact.subgroups if not each.restates_diagnosis]
    if not columns:
        return ["The table has no column, such as age, sex or skin type, that could show this."]
    real, by_chance = list[str](), list[str]()
    if in_ranking := gaps(impact.record):
        meaning = (
            "That is beyond chance. It is not a rate of misses: an unsure visit is handed back."
        )
        real.append(" ".join([*in_ranking, meaning]))
    most_missed = [each.most_missed for each in columns if each.most_missed]
    least_spared = [each.least_spared for each in columns if each.least_spared]
    for found, wording in ((most_missed, _missed_more), (least_spared, _spared_less)):
        if found:
            # The worst of many columns is worse by chance alone than the worst of one.
            worst = min(found, key=lambda each: each.p_value).among(len(columns))
            if worst.p_value >= CHANCE:
                by_chance.append(wording(worst))
            else:  # a miss matters more than any other error
                real.insert(0 if found is most_missed else len(real), wording(worst))
    if by_chance and not real:
        real = ["No group fares worse by more than chance could explain."]
    lines = real + by_chance
    if unknown := _small_groups(columns):
        lines.append(f"Too few serious cases (under {ENOUGH}) to tell: {unknown}.")
    return lines or [f"No group fares worse, by {listed([each.column for each in columns])}."]


def about_groups(groups: Subgroups) -> list[str]:
    """Name the worse group of one column."""
    lines = [_missed_more(groups.most_missed)] if groups.most_missed else []
    lines += [_spared_less(groups.least_spared)] if groups.least_spared else []
    return lines or ["No group fares worse than the others."]


def _missed_more(worst: Worst) -> str:
    return _apart(worst, "Misses are most frequent", "serious cases were called routine")


def _spared_less(worst: Worst) -> str:
    return _apart(worst, "It saves least", "routine cases were called routine")


def _apart(worst: Worst, finding: str, counted: str) -> str:
    def share(rate: Rate) -> str:
        return f"{rate.count:,} of {rate.of:,} ({rate.value or 0:.1%})"

    if worst.p_value >= CHANCE:
        sure = "That may be chance."
    elif worst.p_within_diagnoses >= CHANCE:
        sure = "That may be due to which diagnoses the group has."
    else:
        sure = "That is probably real, even allowing for the diagnoses."
    return (
        f'{finding} where {worst.column} is "{worst.group}": {share(worst.rate)} {counted}, '
        f"against {share(worst.others)} in the other groups. {sure}"
    )


def _small_groups(columns: Iterable[Subgroups]) -> str:
    return "; ".join(
        f"{each.column} " + listed([f'"{group.name}"' for group in each.too_small])
        for each in columns
        if each.too_small
    )


def _next(impact: Impact) -> list[str]:
    record = impact.record
    lines = []
    if lacking := more_needed(record):
        lines.append(f"Before anything is called routine, {more_cases(lacking)}.")
    unsupported = {
        record.task.label(name).title: rule.bounds[name].more_needed
        for rule in record.rules.values()
        for name in rule.unsupported
    }
    if unsupported:
        lines.append(f"To suggest every diagnosis, {more_cases(unsupported)}.")
    stricter = [
        s for s in record.settings if s.more_needed and s.miss_limit < record.task.limits.urgent
    ]
    if stricter and not lacking:
        limit = percentage(stricter[-1].miss_limit)
        lines.append(f"For a miss limit of {limit}, {more_cases(stricter[-1].more_needed)}.")
    columns = [each for each in impact.subgroups if not each.restates_diagnosis]
    if _small_groups(columns):
        lines.append("Serious cases from the groups that have too few.")
    if dark := dark_skin_lacking(record):
        lines.append(f"Cases of skin type {listed(dark)}, with the type recorded.")
    if len(areas := list(record.learning_curve.values())) > 1:
        gain = areas[-1] - areas[-2]
        lines.append(
            f"More cases of any kind: the last doubling added {gain:.2f} to the AUROC."
            if gain >= WORTH_COLLECTING
            else "More of the same will teach it little: the learning curve has levelled off."
        )
    return [
        *lines,
        "Consecutive visits in a silent trial, to see the true mix beside your clinicians.",
    ]


def more_cases(lacking: dict[str, int]) -> str:
    return f"more confirmed cases: {', '.join(f'{n} of {title}' for title, n in lacking.items())}"
