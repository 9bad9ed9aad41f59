"""What commissioning hands to the tools."""

from collections.abc import Callable
from dataclasses import dataclass

from appliance.domain import Context, Scores, ranked
from appliance.tools.head import Head
from appliance.tools.library import Library


@dataclass(frozen=True)
class Site:
    library: Library
    head: Head
    thresholds: Scores
    attest: Callable[[Context], str]  # the measured fairness figures for a patient like this

    def not_ruled_out(self, scores: Scores) -> list[str]:
        return prediction_set(scores, self.thresholds)


def prediction_set(scores: Scores, thresholds: Scores) -> list[str]:
    return [name for name in ranked(scores) if scores[name] >= thresholds[name]]
