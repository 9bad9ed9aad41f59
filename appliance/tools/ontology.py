"""Tool 7: names, families, codes and urgency, straight from the task file."""

from appliance.domain import Item, ranked
from appliance.tools.look import Look, Result


def run(look: Look) -> Result:
    labels = [look.task.label(name) for name in ranked(look.scores)]
    items = tuple(
        Item(
            name=label.title,
            text=f"ICD-10 {label.icd10}; {label.urgency}; {' > '.join(label.family) or 'no family'}"
            f"; also called {', '.join(label.synonyms) or 'nothing else'}",
        )
        for label in labels
    )
    leading = (
        f"{label.title}: {', '.join([*label.family[-1:], label.urgency])}" for label in labels[:2]
    )
    return Result("; ".join(leading) + ".", items)
