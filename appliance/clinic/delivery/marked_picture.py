"""A PDF's picture, with the outline and the regions drawn over it as lines."""

import io
from collections.abc import Sequence

from PIL import Image as Pixels
from reportlab.graphics.shapes import Drawing, Polygon, String
from reportlab.lib.colors import HexColor, black, white
from reportlab.platypus import Flowable, Image, Spacer, Table

from appliance.clinic.delivery.fonts import FONT
from appliance.clinic.delivery.regions import Region, anchor
from appliance.domain import Task
from appliance.domain.argument import Points
from appliance.reports.marks import mark

SIDE = 250  # points


def marked_picture(
    png: bytes, outline: Points | None, regions: Sequence[Region], task: Task | None
) -> Flowable:
    """Draw the outline and the regions over a picture, for the PDF."""
    pixels = Pixels.open(io.BytesIO(png))
    file = io.BytesIO()
    pixels.thumbnail((900, 900))
    pixels.save(file, "JPEG", quality=92)
    width, height = (side * SIDE / max(pixels.size) for side in pixels.size)
    drawing = Drawing(width, height)

    def line(edge: Points, colour: object, dashes: list[int] | None) -> None:
        points = [value for x, y in edge for value in (x * width, (1 - y) * height)]
        for ink, thickness in ((black, 1.0), (colour, 0.6)):  # seen on pale skin and on dark
            drawing.add(
                Polygon(
                    points,
                    fillColor=None,
                    strokeColor=ink,
                    strokeWidth=thickness,
                    strokeDashArray=dashes,
                )
            )

    drawn = [region for region in regions if region.edge]
    for region in drawn:
        style = mark(task, region.favours or "")
        line(region.edge, HexColor(style.colour), [3, 2] if style.dashed else None)
    if outline:  # last, since the regions' lines run along it
        line(outline, white, [1, 2])
    for region in drawn:
        x, y = anchor(region.edge, outline)
        for ink, shift in ((black, 0.4), (white, 0)):
            place = x * width + shift, (1 - y) * height - 2 - shift
            drawing.add(
                String(
                    *place,
                    region.id,
                    fontName=FONT,
                    fontSize=6.5,
                    fillColor=ink,
                    textAnchor="middle",
                )
            )
    # The negative space takes the lines back over the picture. One cell is never split.
    layers = [Image(file, width, height, hAlign="LEFT"), Spacer(0, -height), drawing]
    return Table([[layers]], hAlign="LEFT", style=[("LEFTPADDING", (0, 0), (0, 0), 0)])
