"""Tool 1: the hospital's own classifier, or zero-shot scores, and any classifier added by config."""

from scipy.special import softmax

from appliance.decision.rule import outside_score
from appliance.domain import Item, ranked
from appliance.runtime.services import Services
from appliance.tools.look import Look, Result


def run(look: Look, services: Services) -> Result:
    source = "zero-shot, unvalidated"
    if look.classified:
        own_cases = look.classified.classifier.library.local.any()
        source = "the hospital's classifier" if own_cases else "learnt elsewhere, unvalidated"
    items = [
        Item(name=look.task.label(name).title, score=look.scores[name], source=source)
        for name in ranked(look.scores)
    ]
    # In words, as on the page's bars, a share is among all diagnoses and not only the task's.
    within = 1 - outside_score(look.task, look.class_scores)
    summary = f"{_listed(items[:3], within)} ({source})."
    for name in services.settings.classifiers:
        model = services.models.image_model(name, "classifier")
        logits = model.classify(look.case.picture.image)
        scores = dict(zip(logits, softmax(list(logits.values())).tolist(), strict=True))
        source = f"{model.name}, unvalidated"
        top = [
            Item(name=_title(look, name), score=scores[name], source=source)
            for name in ranked(scores)[:3]
        ]
        items += top
        summary += f" {_listed(top)} ({source})."
    return Result(summary, tuple(items))


def _title(look: Look, name: str) -> str:
    """Another model's "mel" is the task's "melanoma"."""
    label = look.task.find_label(name)
    return label.title if label else name


def _listed(items: list[Item], scale: float = 1) -> str:
    shares = ((item.name, scale * (item.score or 0)) for item in items)
    return ", ".join(f"{name} {min(max(share, 0.01), 0.99):.0%}" for name, share in shares)
