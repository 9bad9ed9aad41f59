"""One of the appliance's own HTML reports as a PDF, so that the two can never differ.

It knows only what those reports use: headings, paragraphs, lists, tables, pictures and cards.
"""

import base64
import io
from html.parser import HTMLParser
from itertools import chain

import numpy as np
from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import CondPageBreak, Flowable, Image, Paragraph, SimpleDocTemplate, Table

from appliance.clinic.delivery.fonts import FONT, ONE_AT_A_TIME, in_fonts

MARGIN = 42  # points
WIDTH = A4[0] - 2 * MARGIN - 12
UNDER_A_HEADING = 80  # points that a page must have left for a section to begin on it
CARDS = 4  # in a row
GREY = "#566170"
TEXT = ParagraphStyle("text", fontName=FONT, fontSize=8.5, leading=11.5, spaceAfter=3)
CELL = ParagraphStyle("cell", TEXT, fontSize=7.5, leading=9.5, spaceAfter=0)
HEADING = ParagraphStyle(
    "heading", TEXT, fontSize=11.5, leading=15, spaceBefore=7, textColor="#1d4f9c", keepWithNext=1
)
STYLES = {
    "h1": ParagraphStyle("title", TEXT, fontSize=15, leading=19),
    "h2": ParagraphStyle("section", HEADING, keepWithNext=0),  # a long table may follow it
    "h3": ParagraphStyle("subheading", HEADING, fontSize=9.5, leading=12.5),
    "p": TEXT,
    "li": ParagraphStyle("item", TEXT, leftIndent=10, bulletText="•", spaceAfter=1.5),
    "th": ParagraphStyle("column", CELL, textColor=GREY),
    "td": CELL,
    "div": CELL,
}
LOOKS: dict[str, dict[str, object]] = {
    "warn": {"textColor": "#8a4b00"},
    "quiet": {"textColor": GREY, "fontSize": 7.5, "leading": 10},
    "verdict": {"fontSize": 11, "leading": 14.5},
}
RULED = [
    ("VALIGN", (0, 0), (-1, -1), "TOP"),
    ("LEFTPADDING", (0, 0), (-1, -1), 0),
    ("TOPPADDING", (0, 0), (-1, -1), 2),
    ("BOTTOMPADDING", (0, 0), (-1, -1), 2),
    ("LINEBELOW", (0, 0), (-1, -1), 0.3, HexColor("#dde2e8")),
]
Cell = list[Flowable]


def page_as_pdf(html: str) -> bytes:
    """Lay a report out on A4 pages, each with the report's title and its number."""
    file = io.BytesIO()
    with ONE_AT_A_TIME:
        page = _Page()
        page.feed(html)

        def footer(canvas: Canvas, _: object) -> None:
            line = Paragraph(
                in_fonts(f"{page.title} · page {canvas.getPageNumber()}"), STYLES["th"]
            )
            line.wrapOn(canvas, WIDTH, MARGIN)
            line.drawOn(canvas, MARGIN + 6, MARGIN / 2)

        margins = {f"{side}Margin": MARGIN for side in ("left", "right", "top", "bottom")}
        document = SimpleDocTemplate(file, pagesize=A4, title=page.title, **margins)
        document.build(page.story, onFirstPage=footer, onLaterPages=footer)
    return file.getvalue()


class _Page(HTMLParser):
    """Collects a page's flowables. Cards become the cells of a table."""

    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.story: list[Flowable] = []
        self._into = self.story  # or a cell
        self._rows: list[list[Cell]] = []
        self._open: list[str] = []  # the tags whose text is treated apart
        self._divisions: list[bool] = []  # of each open <div>, whether it holds the cards
        self._style = TEXT
        self._markup = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        classes = given.get("class", "").split()
        if tag in ("title", "style", "small"):
            self._open.append(tag)
        if tag in ("b", "br") and self._markup and self._divisions:
            self._end_paragraph()
        if tag in (*STYLES, "tr", "table", "img"):
            self._end_paragraph()
        if tag == "h2":
            self.story.append(CondPageBreak(UNDER_A_HEADING))
        if tag in STYLES:
            look = {key: value for name in classes for key, value in LOOKS.get(name, {}).items()}
            self._style = ParagraphStyle(tag, STYLES[tag], **look)
        if tag == "div":
            self._divisions.append("cards" in classes)
        if tag == "tr" or ("card" in classes and (not self._rows or self._rows[-1][CARDS - 1 :])):
            self._rows.append([])
        if tag in ("td", "th") or "card" in classes:
            self._into = []
            self._rows[-1].append(self._into)
        if tag == "img":
            self._into.append(self._picture(given["src"], int(given.get("width", 0))))

    def handle_endtag(self, tag: str) -> None:
        if self._open[-1:] == [tag]:
            self._open.pop()
        if tag in (*STYLES, "table", "ul") or (tag == "b" and self._divisions):
            self._end_paragraph()
        cards = tag == "div" and self._divisions.pop()
        if (tag == "table" or cards) and self._rows:
            self.story.append(_table(self._rows, cards))
            self._rows = []
            self._into = self.story

    def handle_data(self, data: str) -> None:
        if "title" in self._open:
            self.title += data
        elif "style" not in self._open:
            # `in_fonts` drops the spaces round a text, which here part it from its neighbours.
            before, after = (" " if end.isspace() else "" for end in (data[0], data[-1]))
            text = before + in_fonts(data) + after
            self._markup += f'<font color="{GREY}">{text}</font>' if self._open else text

    def _end_paragraph(self) -> None:
        if self._markup.strip():
            self._into.append(Paragraph(self._markup, self._style))
        self._markup = ""

    def _picture(self, address: str, pixels_wide: int) -> Flowable:
        data = base64.b64decode(address.partition(",")[2])
        width, height = ImageReader(io.BytesIO(data)).getSize()
        room = WIDTH / CARDS - 8 if self._divisions else 0.75 * pixels_wide or WIDTH
        scale = min(room / max(width, height if self._divisions else 0), 0.5)
        return Image(io.BytesIO(data), width * scale, height * scale, hAlign="LEFT", mask="auto")


def _table(rows: list[list[Cell]], cards: bool) -> Flowable:
    """A row with too few cells has its last one span the rest."""
    count = CARDS if cards else max(map(len, rows))
    padded = [row + [[] for _ in range(count - len(row))] for row in rows]
    if cards:
        return Table(padded, [WIDTH / count] * count, style=RULED)
    spans = [("SPAN", (len(row) - 1, n), (-1, n)) for n, row in enumerate(rows) if len(row) < count]
    columns = zip(*(row for row in rows if len(row) == count), strict=True)
    widths = _shared_width([list(chain.from_iterable(column)) for column in columns])
    return Table(padded, widths, style=RULED + spans, repeatRows=1, spaceAfter=5)


def _shared_width(columns: list[Cell]) -> list[float]:
    """Give each column room for its longest word, and share the rest by what it holds."""
    least, wanted = (
        np.array([max((_room(part)[n] for part in column), default=0) + 7 for column in columns])
        for n in (0, 1)
    )
    spare = np.clip((WIDTH - least.sum()) / max(wanted.sum() - least.sum(), 1), 0, 1)
    widths = least + spare * (wanted - least)
    return list(widths * WIDTH / widths.sum())


def _room(part: Flowable) -> tuple[float, float]:
    """The least width that a cell's part can take, and about what it takes on one line."""
    if isinstance(part, Image):
        return part.drawWidth, part.drawWidth
    one_line = len(part.getPlainText()) * 0.56 * CELL.fontSize
    return min(part.minWidth(), WIDTH / 2), min(
        max(min(one_line, WIDTH / 4), part.minWidth()), WIDTH / 2
    )
