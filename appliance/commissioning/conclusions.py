"""What a commissioning's cases support and what they do not, in plain words."""

from collections.abc import Iterator

from appliance.commissioning.reader_conclusions import diagnosis_titles, reader_conclusions
from appliance.commissioning.record import OUTLOOK_CASES, CalibrationRecord
from appliance.config.tasks import other_titles
from appliance.decision.binomial_bound import Bound
from appliance.decision.rule import Rule
from appliance.domain import Label, Task
from appliance.metrics.fairness import ENOUGH, UNRECORDED, Fairness, positives


def conclusions(record: CalibrationRecord) -> list[str]:
    """All of them: the limits that hold, those that do not, and what else was measured."""
    return supported(record) + not_supported(record) + gaps(record) + notes(record)


def supported(record: CalibrationRecord) -> list[str]:
    """State each error limit that holds. Never "proven": the bound is for held-out scores."""
    task = record.task
    lines = []
    for where, rule in _cameras(record):
        lines += [
            f"Supported{where} by cross-validation on {bound.cases} {record.unit}, at "
            f"{record.task_in_file.limits.confidence:.0%} confidence: {_promise(title, bound)}."
            for label in task.labels
            for title, bound in rule.bounds_by_title(label).items()
            if not bound.more_needed
        ]
        guarded = " or ".join(other_titles(task.modality).get(name, name) for name in rule.guarded)
        if guarded and any(not label.serious for label in task.labels):
            lines.append(
                f"Outside the task{where}, at most {task.limits.urgent:.0%} of {guarded} "
                "cases are suggested as something routine."
            )
    return lines


def not_supported(record: CalibrationRecord) -> list[str]:
    """State each limit that lacks the cases, and each other reason for caution."""
    task = record.task
    if not record.rules:
        return [
            "Not supported: the hospital has too few cases of its own, so every case is "
            "deferred. Its leaning and exhibits come from the imported cases."
        ]
    lines = [
        f"Not supported{where}: {bound.cases} {record.unit} cannot show that "
        f"{_promise(title, bound)}. {bound.more_needed} more are needed. Until then "
        f"{_consequence(record, label, rule)}."
        for where, rule in _cameras(record)
        for label in task.labels
        for title, bound in rule.bounds_by_title(label).items()
        if bound.more_needed
    ]
    lines += [
        f'The table does not say which cancer each case of "{task.label(name).title}" is, so the '
        "limit holds only for all of them together. Many basal cell carcinomas can then hide missed "
        "melanomas. Give each row's diagnosis, as its label or in a column `diagnosis`."
        for name in record.cancers_hidden
    ]
    titles = diagnosis_titles(task)
    lines += [
        f"Over the miss limit: {rate} of the held-out cases of {titles[name]} were called routine."
        for name, rate in record.called_routine.items()
        if (rate.value or 0) > task.limits.urgent
    ]
    if (performance := record.performance) and not performance.outside:
        lines.append(
            "No confirmed case lies outside the task, so nothing shows how such cases fare."
        )
    if dark := dark_skin_lacking(record):
        lines.append(
            f"Skin type {' or '.join(dark)}: too few confirmed cases have it, so a visit that is "
            "recorded with it is handed back."
        )
    if not record.beats_chance:
        lines.append("The classifier was not shown to beat chance. Do not rely on its leanings.")
    return lines


def gaps(record: CalibrationRecord) -> list[str]:
    """State each gap in the leanings between groups of patients that is beyond chance, widest first."""
    found = [
        _gap(record.task, attribute, measured)
        for attribute, measured in record.fairness.items()
        if measured.verdict == "gap found"
    ]
    return [sentence for _, sentence in sorted(found, reverse=True)]


def dark_skin_lacking(record: CalibrationRecord) -> list[str]:
    """Which of the skin types V and VI have too few cases to be judged."""
    by_type = record.fairness.get("skin type")
    return [name for name in ("V", "VI") if by_type and by_type.groups[name].cases < ENOUGH]


def _gap(task: Task, attribute: str, measured: Fairness) -> tuple[float, str]:
    """The widest gap between two groups, by either of the two errors, and a sentence on it."""
    groups = {n: g for n, g in measured.groups.items() if n != UNRECORDED and g.cases >= ENOUGH}
    first, *others = positives(task)
    sought = "a serious diagnosis" if others else task.label(first).title
    errors = {
        ("wrongly leans to it", "without"): {
            name: (g.false_positive.count, g.false_positive.of) for name, g in groups.items()
        },
        ("leans to something else", "with"): {
            name: (g.true_positive.of - g.true_positive.count, g.true_positive.of)
            for name, g in groups.items()
        },
    }
    found = []
    for (error, having), counts in errors.items():
        rates = {name: count / of for name, (count, of) in counts.items() if of}
        if len(rates) > 1:
            best, *_, worst = sorted(rates, key=rates.__getitem__)
            count, of = counts[worst]
            sentence = (
                f"Among cases {having} {sought}, the appliance {error} more often where "
                f'{attribute} is "{worst}": in {count} of {of} ({rates[worst]:.0%}), against '
                f'{rates[best]:.0%} where it is "{best}".'
            )
            found.append((rates[worst] - rates[best], sentence))
    return max(found)


def notes(record: CalibrationRecord) -> list[str]:
    """What else was measured: the readers, an import, shortcuts, the work-up and the panel."""
    lines = reader_conclusions(record) + _outlook(record) + _accuracy(record) + _workup(record)
    for name, panel in record.panels.items():
        planted = f" True claims told from planted ones, on the hospital's images: {panel.planted}."
        lines.append(
            f"The panel of the protocol '{name}': {panel.note}{planted if panel.planted else ''}"
        )
    return lines


def _cameras(record: CalibrationRecord) -> Iterator[tuple[str, Rule]]:
    """Each camera's thresholds, after the words that name the camera, if it needs naming."""
    for source, rule in record.rules.items():
        named = source or len(record.rules) > 1
        yield f" for {source or 'the unnamed source'}" if named else "", rule


def _promise(title: str, bound: Bound) -> str:
    return f"at most {bound.limit:.0%} of {title} cases are suggested as something else"


def _consequence(record: CalibrationRecord, label: Label, rule: Rule) -> str:
    if label.name in rule.unsupported:
        return "it is never suggested"
    if not label.serious and sum(not each.serious for each in record.task.labels) > 1:
        return "nothing is suggested, unless another routine diagnosis gets enough cases first"
    others = [other.title for other in record.task.labels if other != label]
    blocked = f"{others[0]} is never" if len(others) == 1 else "no other diagnosis is"
    return f"{label.title} is never ruled out, so {blocked} suggested"


def _outlook(record: CalibrationRecord) -> list[str]:
    lines = []
    task = record.task
    for each in record.outlook:
        mix = ", ".join(
            f"{count} {task.label(name).title}" for name, count in each.more.items() if count
        )
        others = f", {rest} others" if (rest := OUTLOOK_CASES - sum(each.more.values())) > 1 else ""
        where = each.source and f" from {each.source}"
        first = " and ".join(task.label(name).title for name in each.provable)
        gain = round(100 * (each.coverage_then - each.coverage_now))
        buys = [f"let it rule out {first}"] if first else []
        buys += (
            [f"add about {gain} points to the share of cases with a suggestion"] if gain > 0 else []
        )
        lines.append(
            f"The next {OUTLOOK_CASES} cases{where}, at the present mix ({mix}{others}), "
            f"would {' and '.join(buys) or 'hardly move the thresholds'}. "
            "What they would teach is not counted."
        )
    return lines


def _workup(record: CalibrationRecord) -> list[str]:
    if not (asking := record.asking):
        return []
    figures = (
        f"on {asking.cases} cases, balanced accuracy goes from {asking.accuracy_before:.3f} to "
        f"{asking.accuracy_after:.3f} with {asking.asked:.1f} questions a case (${asking.usd:.2f}; "
        f"p = {asking.p_value:.2g} for a lower log loss)."
    )
    if not record.learnt:
        return [f"Answers were not shown to help, so they will move no score: {figures}"]
    lines = [f"The work-up has learnt {', '.join(asking.questions)}: {figures}"]
    if rest := [
        q.name for q in record.task.questions if q.choices and q.name not in asking.questions
    ]:
        lines.append(f"Too few cases have an answer to learn {', '.join(rest)}.")
    if not (asking.whole and asking.by_image and asking.by_image_before):
        return [
            *lines,
            "Not supported: within the limits, the work-up would add too few suggestions. "
            "It shows its differential, and suggests nothing.",
        ]
    names = " and ".join(name or "the unnamed source" for name in record.learnt.checked)
    where = f" for {names}" if len(record.rules) > 1 else ""
    return [
        *lines,
        f"The limits{where} hold for the image and the work-up together, wherever it stops. "
        f"Together they suggest in {asking.whole.coverage} of cases. That takes the image alone "
        f"from {asking.by_image_before.value:.1%} to {asking.by_image.value:.1%}.",
    ]


def _accuracy(record: CalibrationRecord) -> list[str]:
    lines = []
    if (found := record.imported) and found.alone is not None and found.p_value is not None:
        verdict = (
            "helped"
            if found.p_value < 0.05 and found.together > found.alone
            else "was not shown to help"
        )
        lines.append(
            f"The import {verdict}: on the hospital's own cases, AUROC is {found.together:.2f} with it "
            f"and {found.alone:.2f} without (p = {found.p_value:.2g} for a lower log loss)."
        )
    if cuts := record.shortcuts:
        lines.append(
            f"Does it read the lesion, or the skin round it? On {cuts.cases} images, AUROC is "
            f"{cuts.whole:.2f} from the whole image, at most {cuts.lesion_alone:.2f} from the "
            f"lesion alone and at most {cuts.skin_alone:.2f} from the skin alone."
        )
        if cuts.skin_alone > 0.7:
            lines[-1] += " The skin alone tells a lot, so expect less in other patients."
    return lines + [
        f"The encoder {offer.encoder} is {'kept' if offer.kept else 'left out'}: it changes the "
        f"log loss by {-offer.gain:+.1%} (p = {offer.p_value:.2g}) and takes {offer.slowdown:.1f} "
        "times as long."
        for offer in record.offers
    ]
