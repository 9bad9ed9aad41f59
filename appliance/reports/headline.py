"""A result in one line, worded alike on its page, in the worklist and on the contact sheet."""

from dataclasses import dataclass
from typing import Literal

from appliance.domain import Assessment, Reason, Task


@dataclass(frozen=True)
class Headline:
    """What a clinic acts on, what the appliance thinks, and what to do about it."""

    answer: Literal["serious", "routine", "handed back", "not judged"]
    title: str
    advice: str = ""
    pressing: bool = False  # it needs a person, and the likeliest diagnosis is serious

    @property
    def tone(self) -> str:
        """Its classes in a style sheet. Only an answer within the error limits is `suggested`."""
        firm = self.answer in ("serious", "routine")
        serious = self.answer == "serious" or self.pressing
        return ("suggested" if firm else "deferred") + (" serious" if serious else "")


def headline(result: Assessment, task: Task | None) -> Headline:
    """Word a result. `task` may have been edited or removed since it was judged."""
    if result.status == "failed":
        return Headline("not judged", "Not judged")
    labels = {label.name: label for label in task.labels} if task else {}
    likeliest = labels.get(result.label or result.dissent or result.leaning or "")
    if result.label:
        if not likeliest:
            return Headline(
                "handed back", f"Suggests {result.label}", "Its task has changed since."
            )
        return Headline(
            "serious" if likeliest.serious else "routine", f"Suggests {likeliest.title}"
        )
    # A leaning says nothing if no confirmed case stands behind it, or for the wrong kind of image.
    taught = result.validated or result.provenance.credits
    if likeliest and taught and Reason.WRONG_MODALITY not in result.reasons:
        if result.triage == "serious":
            advice = "Every diagnosis that is still possible is serious."
            return Headline("serious", f"Serious, most like {likeliest.title}", advice)
        if result.is_cleared:
            advice = "The serious diagnoses score low enough to be ruled out."
            return Headline("routine", f"Routine, most like {likeliest.title}", advice)
        if likeliest.serious:
            when = "today" if likeliest.urgency == "urgent" else "soon"
            unsure = result.validated and Reason.AMBIGUOUS in result.reasons
            why = "Not certain enough to suggest" if unsure else "This is only a leaning"
            why = "One image favours it, against the others" if result.dissent else why
            advice = f"{why}: please review {when}."
            return Headline("handed back", f"Possible {likeliest.title}", advice, pressing=True)
    return Headline("handed back", "No suggestion", "This visit needs your judgement.")
