"""A laid-out sentence as SVG."""

from collections.abc import Sequence

from markupsafe import Markup

from localopt.report.pages import render
from localopt.report.sentence.layout import Disputes, Line, lay_out
from localopt.report.sentence.shapes import picture_of

_SCREEN_WIDTH = 600.0
_PIXELS_PER_POINT = 1.55
"""With these two, a drawing fills the width of a report's page."""


def svg_for_print(lines: Sequence[Line]) -> str:
    """A file at its true size."""
    return render("arcs.svg", picture=picture_of(lines), scale=1, unit="pt")


def svg_for_screen(disputes: Disputes) -> Markup:
    """An element for a page. No word is left out."""
    picture = picture_of(lay_out(disputes, _SCREEN_WIDTH))
    return Markup(render("arcs.svg", picture=picture, scale=_PIXELS_PER_POINT, unit=""))
