"""The work-up's part of a signed report: red flags, the entries as typed, and added images."""

from collections.abc import Iterator
from typing import Any

from appliance.clinic.records.visits import Visit
from appliance.domain import Frozen
from appliance.domain.chart import Chart, ChartEntry
from appliance.domain.review import Flag, Review


class JudgedImage(Frozen):
    case: int
    file: str
    task: str
    result: str


class WorkupSection(Frozen):
    """The fields that a work-up gives a signed report."""

    workup: Chart | None = None
    red_flags: tuple[Flag, ...] = ()
    added_images: tuple[JudgedImage, ...] = ()

    @property
    def warning(self) -> str:
        flags = "; ".join(f'{flag.concern} ("{flag.words}")' for flag in self.red_flags)
        return flags and f"Red flags in the record when it was signed: {flags}."

    def workup_parts(self) -> list[tuple[str, list[str]]]:
        """Headings, each with its paragraphs."""
        parts = [("Red flags", [self.warning])] if self.red_flags else []
        if self.workup:
            chart = self.workup.for_clinicians()
            lines = [line for text in self._lines(chart) for line in text.splitlines()]
            parts.append(("Work-up", lines or ["Nothing was entered."]))
        return parts

    def _lines(self, chart: Chart) -> Iterator[str]:
        for step in chart.steps:
            entries = (each for each in step.requests if each.on_record and not each.image)
            yield from (_entry(each, is_test=step.action == "test") for each in entries)
        for image in self.added_images:
            yield f"Added image {image.file}: {image.result}."
        if chart.result and chart.result.title:
            yield f"From the image and these answers, the appliance suggested {chart.result.title}."


def workup_fields(visit: Visit, signature: Review) -> dict[str, Any]:
    """Gather those fields as they stood at the signature."""
    # A later result is none that the signer saw.
    chart = visit.chart and visit.chart.as_of(signature.at)
    if chart and not chart.as_signed:  # what has been signed never changes
        chart = chart.for_clinicians()
    return {
        "workup": chart,
        "red_flags": signature.red_flags,
        "added_images": tuple(
            JudgedImage(case=each.case, file=each.file, task=each.task, result=each.said)
            for each in (chart.images if chart else ())
        ),
    }


def _entry(request: ChartEntry, is_test: bool) -> str:
    name = request.text if request.text.endswith(("?", ":")) else f"{request.text}:"
    price = request.price if is_test and request.answer else ""
    about = "; ".join(filter(None, (request.by, price)))
    note = request.note and f" Note: {request.note}"
    return f"{name} {request.answer or 'not done'}{about and f' [{about}]'}{note}"
