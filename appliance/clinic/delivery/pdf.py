"""A report as a PDF."""

import io
from collections.abc import Iterator

from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, KeepTogether, Paragraph, SimpleDocTemplate

from appliance.clinic.delivery.fonts import FONT, ONE_AT_A_TIME, in_fonts
from appliance.clinic.delivery.marked_picture import marked_picture
from appliance.clinic.delivery.regions import regions, title_of
from appliance.clinic.delivery.signed_report import (
    ACTS,
    DISCLAIMER,
    Heading,
    SignedReport,
    Withdrawal,
)
from appliance.domain import SKIN_TYPES, Assessment, Task
from appliance.domain.task import DETAILS
from appliance.reports.marks import mark

BODY = ParagraphStyle("body", fontName=FONT, fontSize=9.5, leading=13.5, spaceAfter=3)
SMALL = ParagraphStyle("small", BODY, fontSize=7.5, leading=10, textColor=HexColor("#566170"))
HEADING = ParagraphStyle(
    "heading", BODY, fontSize=12, leading=16, spaceBefore=10, textColor=HexColor("#1d4f9c")
)
ALERT = ParagraphStyle("alert", BODY, fontSize=11, leading=15, textColor=HexColor("#b3261e"))
TITLE = ParagraphStyle("title", BODY, fontSize=16, leading=21)
MARGIN = 48  # points
LOST_IMAGE = "This image is not shown, because its file in the appliance is damaged or missing."


def as_pdf(report: SignedReport | Withdrawal) -> bytes:
    """Lay a report out as a PDF. Each of its pages names the patient."""
    with ONE_AT_A_TIME:
        file = io.BytesIO()
        document = SimpleDocTemplate(file, pagesize=A4, title=f"Visit {report.number}")
        whose = _text(_whose(report), SMALL)
        _, height = whose.wrap(document.width - 12, A4[1])
        document.topMargin = MARGIN + height
        document.bottomMargin = MARGIN

        def name_page(canvas: Canvas, _: object) -> None:
            left = document.leftMargin + 6  # the text's own padding
            whose.drawOn(canvas, left, A4[1] - document.topMargin + 8)
            footer = _text(f"Visit {report.number}, page {canvas.getPageNumber()}", SMALL)
            footer.wrap(document.width, MARGIN)
            footer.drawOn(canvas, left, MARGIN / 2)

        if isinstance(report, SignedReport):
            document.author = report.signature.full_name
            story = [*_details(report), *_findings(report), *_pictures(report), *_history(report)]
        else:
            story = [
                _text(f"Visit {report.number}: report withdrawn", TITLE),
                _text(f"Issued {_when(report.issued)}."),
                _text(report.conclusion, ALERT),
            ]
        story.append(_text(DISCLAIMER, SMALL))
        document.build(story, onFirstPage=name_page, onLaterPages=name_page)
    return file.getvalue()


def _whose(report: Heading) -> str:
    filed = report.filing
    patient = report.context.group
    parts = [
        report.patient_name,
        patient and f"ID {patient}{f' ({filed.issuer})' if filed.issuer else ''}",
        f"born {filed.born}" if filed.born else None,
    ]
    return ", ".join(filter(None, parts)) or "The patient is not identified."


def _details(report: SignedReport) -> Iterator[Flowable]:
    context = report.context
    task = report.tasks.get(report.task)
    yield _text(f"Visit {report.number}: {task.title if task else report.task}", TITLE)
    if report.version > 1:
        yield _text(
            f"Version {report.version}, issued {_when(report.issued)}. "
            "It replaces every earlier version of this report."
        )
    details = {
        "Patient": report.patient_name,
        "Patient ID": context.group,
        "Born": report.filing.born,
        "Age": None if context.age is None else f"{context.age:g}",
        "Sex": context.sex,
        "Date": report.filing.taken,
        "Accession number": report.accession,
        "Lesion": report.filing.lesion,
        "Body site": context.site,
        "Skin type": SKIN_TYPES.get(context.fitzpatrick or 0),
        "History": context.history,
    }
    yield from (_text(f"{name}: {value}") for name, value in details.items() if value)


def _findings(report: SignedReport) -> Iterator[Flowable]:
    signature = report.signature
    if report.pathology:
        yield _text("Pathology", HEADING)
        yield _text(report.pathology_line, ALERT if report.opening else BODY)
    yield _text("Conclusion", HEADING)
    yield _text(report.conclusion)
    yield _text(signature.note)
    yield _text(f"Signed by {signature.full_name} ({signature.user}), {_when(signature.at)}.")
    yield _text("Second reading", HEADING)
    yield _text(report.second_reading)
    if result := report.result or report.assessment:
        if result.label:
            yield _text(_by_picture(result, report.tasks.get(result.provenance.task)))
        yield _provenance(result)


def _by_picture(result: Assessment, task: Task | None) -> str:
    """Say what each kind of picture shows alone, where the result joins several."""
    said = [
        f"in the {reader}, {title_of(task, max(scores, key=scores.__getitem__))}"
        for reader, scores in result.readers.items()
        if reader != DETAILS
    ]
    return f"The likeliest diagnosis in each picture alone: {'; '.join(said)}." if said[1:] else ""


def _pictures(report: SignedReport) -> Iterator[Flowable]:
    joined = report.result or report.assessment
    first = (report.file, report.task, report.assessment, report.image)
    others = [(view.file, view.task, view.assessment, view.image) for view in report.views]
    for place, (file, task, result, png) in enumerate([first, *others], 1):
        kind = f" ({result.known_kind})" if result and result.known_kind else ""
        name = "" if report.has_moved else f": {file}"  # it may name the first patient
        part = [_text(f"Image {place}{kind}{name}", HEADING), _text(_left_out(result, joined))]
        if png:
            part.append(_figure(png, result, report.tasks.get(task)))
        elif result and result.status != "failed":
            part.append(_text(LOST_IMAGE, ALERT))
        yield KeepTogether(part)
        if png and result:
            yield from _key(result, report.tasks.get(task))


def _left_out(own: Assessment | None, joined: Assessment | None) -> str:
    """Say what holds for an image apart from its visit's result."""
    if own is None:
        return "It was not judged."
    if own.set_aside:
        return " ".join(["The visit was judged without it.", *(why.text for why in own.set_aside)])
    return "" if joined and own.explanations == joined.explanations else " ".join(own.explanations)


def _figure(png: bytes, result: Assessment | None, task: Task | None) -> Flowable:
    outline, marked = (result.outline, regions(result, task)) if result else (None, [])
    return marked_picture(png, outline, marked, task)


def _key(result: Assessment, task: Task | None) -> Iterator[Flowable]:
    marked = regions(result, task)
    if result.outline:
        yield _text("The dotted line is the lesion's outline, as the appliance found it.", SMALL)
    for label in dict.fromkeys(region.favours for region in marked if region.favours):
        style = mark(task, label)
        line = "Dashed" if style.dashed else "Solid"
        said = in_fonts(f"{line} regions of this colour favour {title_of(task, label)}.")
        yield Paragraph(f'<font backColor="{style.colour}">{"&nbsp;" * 6}</font> {said}', SMALL)
    if marked:
        yield _text("The numbered regions are those that the appliance examined.", SMALL)
    yield from (_text(f"{region.id}: {region.text}") for region in marked)


def _history(report: SignedReport) -> Iterator[Flowable]:
    for heading, lines in report.workup_parts():
        yield _text(heading, HEADING)
        yield from map(_text, lines)
    yield _text("History of this report", HEADING)
    for review in (each for each in report.reviews if each.kind != "first_read"):
        said = f": {review.diagnosis}" if review.title else ""
        said += f"; plan: {review.planned}" if review.plan else ""
        note = f"Note: {review.note}" if said and review.note else review.note
        yield _text(f"{_when(review.at)}. {review.full_name} {ACTS[review.kind]}{said}. {note}")


def _provenance(result: Assessment) -> Flowable:
    made_by = result.provenance
    models = ", ".join(f"{name} {digest[:12]}" for name, digest in made_by.models.items())
    line = (
        f"For the hospital's IT, to trace this result: Second Reader {made_by.version}; "
        f"commissioning {made_by.commissioning or 'none'}; models {models or 'none'}."
    )
    if made_by.credits:  # the public libraries' licences require it
        line += f" The task learnt from {'; '.join(made_by.credits)}."
    return _text(line, SMALL)


def _text(text: str, style: ParagraphStyle = BODY) -> Paragraph:
    return Paragraph(in_fonts(text), style)


def _when(moment: str) -> str:
    return moment[:16].replace("T", " ") + " UTC"
