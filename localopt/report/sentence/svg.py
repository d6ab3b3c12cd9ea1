"""Drawing a sentence with its arcs as SVG."""

from collections.abc import Sequence

from markupsafe import Markup

from localopt.report.pages import render
from localopt.report.sentence.layout import Disputes, Line, lay_out
from localopt.report.sentence.shapes import picture_of

_SCREEN_WIDTH = 600.0
"""The width, in points, at which a sentence is wrapped when it is drawn for an HTML page."""
_PIXELS_PER_POINT = 1.55
"""The scale of a sentence's drawing on screen, chosen so that it fills the width of the report's page."""


def svg_for_print(lines: Sequence[Line]) -> str:
    """Return an SVG file that draws a laid-out sentence at its size in print."""
    return render("arcs.svg", picture=picture_of(lines), scale=1, unit="pt")


def svg_for_screen(disputes: Disputes) -> Markup:
    """Return an SVG element that draws a sentence for an HTML page. It shows every word, however many."""
    picture = picture_of(lay_out(disputes, _SCREEN_WIDTH))
    return Markup(render("arcs.svg", picture=picture, scale=_PIXELS_PER_POINT, unit=""))
