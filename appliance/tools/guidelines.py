"""Tool 5: the passages of the hospital's documents that bear on the two leading labels."""

import re
import textwrap

from appliance.domain import Item, Label, plain, ranked
from appliance.runtime.services import Services
from appliance.tools.guideline_shelf import search
from appliance.tools.look import Look, Result

RELEVANT = 0.3  # cosine; unrelated text scores below this


def run(look: Look, services: Services) -> Result:
    labels = [look.task.label(name) for name in ranked(look.scores)[:2]]
    queries = [f"criteria for {label.title} in a {look.task.image}" for label in labels]
    # Near in meaning is not enough: notes on other diagnoses of the same kind of image are near too.
    found = {
        passage: fit
        for query in queries
        for passage, fit in search(services, query, 3)
        if fit >= RELEVANT
        and any(_names(label, f"{passage.place} {passage.text[:200]}") for label in labels)
    }
    items = tuple(
        Item(name=passage.document, score=fit, text=passage.text, source=passage.place)
        for passage, fit in found.items()
    )
    if not items:
        return Result("No passage bears on this visit.", found_nothing=True)
    # Quote up to the first sentence that names the leading label.
    sentences = re.split(r"(?<=\.) (?=[A-Z])", items[0].text or "")
    naming = (n for n, text in enumerate(sentences) if _names(labels[0], text))
    quote = textwrap.shorten(" ".join(sentences[: next(naming, 0) + 1]), 400, placeholder="…")
    return Result(f'Under "{items[0].source}" ({items[0].name}): "{quote}"', items)


def _names(label: Label, text: str) -> bool:
    return any(name in plain(text) for name in label.spellings if len(name) > 3)
