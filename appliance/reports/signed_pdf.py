"""A signed case as a PDF."""

import io
import threading

from PIL import Image as Pixels
from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, Image, Paragraph, SimpleDocTemplate

from appliance.domain import SKIN_TYPES, Assessment
from appliance.reports.fonts import FONT, in_fonts
from appliance.reports.signed import ACTS, DISCLAIMER, SignedReport

IMAGE_SIDE = 210  # points
BODY = ParagraphStyle("body", fontName=FONT, fontSize=9.5, leading=13.5, spaceAfter=3)
SMALL = ParagraphStyle("small", BODY, fontSize=7.5, leading=10, textColor=HexColor("#566170"))
HEADING = ParagraphStyle(
    "heading", BODY, fontSize=12, leading=16, spaceBefore=10, textColor=HexColor("#1d4f9c")
)
TITLE = ParagraphStyle("title", BODY, fontSize=16, leading=21)
_one_at_a_time = threading.Lock()  # ReportLab's fonts are global


def as_pdf(report: SignedReport) -> bytes:
    context, signature = report.context, report.signature
    details = {
        "Patient": report.patient_name,
        "Patient ID": context.group,
        "Age": None if context.age is None else f"{context.age:g}",
        "Sex": context.sex,
        "Site": context.site,
        "Skin type": SKIN_TYPES.get(context.fitzpatrick or 0),
        "History": context.history,
        "File": report.file,
    }
    with _one_at_a_time:
        story: list[Flowable] = [_text(f"Case {report.number}: {report.task}", TITLE)]
        story += [_text(f"{name}: {value}") for name, value in details.items() if value]
        story += [_text("Conclusion", HEADING), _text(report.conclusion), _text(signature.note)]
        story += [
            _text(f"Signed by {signature.full_name} ({signature.user}), {_when(signature.at)}.")
        ]
        story += [_picture(report.image)] if report.image else []
        story += [_text("Second reading", HEADING), _text(report.second_reading)]
        story += _provenance(report.assessment) if report.assessment else []
        if report.workup:
            story.append(_text(f"Work-up (${report.workup.cost:.2f})", HEADING))
            story += [_text(f"{done.text}: {done.answer}") for done in report.workup.answered]
        story.append(_text("All reviews", HEADING))
        for review in report.reviews:
            said = f": {review.title}" if review.title else ""
            story.append(
                _text(
                    f"{_when(review.at)}. {review.full_name} {ACTS[review.kind]}{said}. {review.note}"
                )
            )
        file = io.BytesIO()
        document = SimpleDocTemplate(
            file,
            pagesize=A4,
            title=f"Case {report.number}",
            author=signature.full_name,
            topMargin=48,
            bottomMargin=48,
        )
        document.build([*story, _text(DISCLAIMER, SMALL)])
    return file.getvalue()


def _provenance(result: Assessment) -> list[Flowable]:
    made_by = result.provenance
    models = ", ".join(f"{name} {digest[:12]}" for name, digest in made_by.models.items())
    line = f"Version {made_by.version}, protocol {made_by.protocol}, commissioning {made_by.commissioning or 'none'}."
    return [_text(f"{line} Models: {models or 'none'}.", SMALL)]


def _text(text: str, style: ParagraphStyle = BODY) -> Paragraph:
    return Paragraph(in_fonts(text), style)


def _when(moment: str) -> str:
    return moment[:16].replace("T", " ") + " UTC"


def _picture(png: bytes) -> Image:
    pixels, file = Pixels.open(io.BytesIO(png)), io.BytesIO()
    pixels.thumbnail((900, 900))
    pixels.save(file, "JPEG", quality=92)
    scale = IMAGE_SIDE / max(pixels.size)
    return Image(file, pixels.width * scale, pixels.height * scale, hAlign="LEFT")
