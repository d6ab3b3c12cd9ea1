"""Turning a laid-out sentence into plain lines and labels, which both SVG and Matplotlib can draw."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from localopt.report.sentence.layout import (
    ARROW,
    FAINT_INK,
    INK,
    LABEL_STEP,
    SMALL_SIZE,
    WORD_SIZE,
    WRONG_COLOR,
    Arc,
    Line,
    sans_width,
)

Point = tuple[float, float]

_CORNER = 2.5
_WORD_DROP, _NUMBER_DROP = 9.0, 17.5
"""The distances, in points, from the arrows' tips down to the baselines of a word and of its number."""


class Stroke(NamedTuple):
    """The shape of one drawn arc: a line through some points, and a triangle for its arrowhead."""

    arc: Arc
    points: list[Point]
    """The corners of the line that draws an arc, from its start to the base of its arrowhead."""
    arrowhead: list[Point]


class Label(NamedTuple):
    text: str
    x: float
    y: float
    size: float
    color: str
    is_centred: bool = True


class Picture(NamedTuple):
    width: float
    height: float
    strokes: list[Stroke]
    labels: list[Label]


def picture_of(lines: Sequence[Line]) -> Picture:
    """Convert the lines of a laid-out sentence into arrows and labels, with their coordinates in points."""
    strokes, labels, top = [], [], 0.0
    for line in lines:
        base = top + line.ascent
        for row, text in enumerate(line.heading, 1):
            labels.append(Label(text, 0.0, top + row * LABEL_STEP - 1, SMALL_SIZE, INK, is_centred=False))
        # Arcs outside the best tree come first, so that the best tree is drawn over them.
        strokes += [
            _between_words(line, arc, base) for arc in sorted(line.arcs, key=lambda arc: not arc.is_rival)
        ]
        for cell in line.cells:
            ink = WRONG_COLOR if cell.is_wrong else INK
            labels.append(Label(cell.label or cell.number, cell.x, base + _WORD_DROP, WORD_SIZE, ink))
            if cell.label:
                faint = WRONG_COLOR if cell.is_wrong else FAINT_INK
                labels.append(Label(cell.number, cell.x, base + _NUMBER_DROP, SMALL_SIZE, faint))
            for row, arc in enumerate(cell.from_above):
                y = base - line.reach - 1.5 - row * LABEL_STEP
                labels.append(Label(arc.head_label, cell.x, y, SMALL_SIZE, _label_color(arc)))
            if cell.from_above:
                x = cell.x + (ARROW if cell.from_above[0].is_rival else 0.0)
                strokes.append(_stroke(cell.from_above[0], [(x, base - line.reach)], (x, base)))
        top += line.height
    widths = [sum(cell.width for cell in line.cells) for line in lines]
    widths += [sans_width(text, SMALL_SIZE) for line in lines for text in line.heading]
    return Picture(max(widths), top, strokes, labels)


def _label_color(arc: Arc) -> str:
    """Return the colour of the label that names an arc's head, which is normally the arc's own colour.

    An arc that all optima share is drawn in a grey that is too faint for text, so its label is darker.
    """
    return FAINT_INK if arc.share == 1 and not arc.is_rival else arc.color


def _between_words(line: Line, arc: Arc, base: float) -> Stroke:
    start, end = line.ends_of(arc)
    top, corner = base - arc.height, math.copysign(_CORNER, end - start)
    way = [
        (start, base),
        (start, top + _CORNER),
        (start + corner, top),
        (end - corner, top),
        (end, top + _CORNER),
    ]
    return _stroke(arc, way, (end, base))


def _stroke(arc: Arc, way: list[Point], tip: Point) -> Stroke:
    x, y = tip
    arrowhead = [tip, (x - ARROW / 2, y - ARROW), (x + ARROW / 2, y - ARROW)]
    return Stroke(arc, [*way, (x, y - ARROW)], arrowhead)
