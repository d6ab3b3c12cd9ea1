"""Placing the words and arcs of a sentence's drawing. SVG, PDF, PNG and TikZ all draw this one layout.

Sizes are in points, and y runs downward. A sentence that is wider than the drawing is wrapped into lines. An
arc whose head is the root, or lies on another line, comes down from above, under the name of that head.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from localopt.report.sentence.words import Forms, runs_right_to_left
from localopt.report.widths import text_width, wrap
from localopt.wording import share_text, shortened

WORD_SIZE, SMALL_SIZE = 8, 7
LABEL_STEP = 8
"""The line spacing, in points, of a drawing's heading and of the head labels stacked above a word."""
ARROW = 3.5
"""The length and the width of an arrowhead, in points."""
WRONG_COLOR, INK, FAINT_INK = "#b2182b", "#222222", "#666666"

CAPTION = (
    "An arc points from a head to its dependent. An arc that comes from above is labelled with its head: the "
    "root, or the number of a word on another line. Grey arcs are in every optimum that was seen. Blue arcs "
    "are in the best tree, but not in every optimum. Dashed orange arcs, and labels in brackets, are rival "
    "heads: the best tree lacks them, but at least 5% of the optima have them. The thicker a blue or orange "
    "arc, the more optima have it."
)
CAPTION_OF_ERRORS = "A star marks a word whose head in the best tree is not the gold one."

_LEAST_RIVAL_SHARE = 0.05
"""An arc that is not in the best tree is drawn only if at least this share of the local optima have it.

The drawing's caption, `CAPTION`, states this number too.
"""
_MOST_RIVALS = 2
_LONGEST_LABEL = 18
_WORD_GAP, _LEAST_CELL, _MOST_SPARE = 6.0, 25.0, 14.0
_SANS_WIDTH = 1.1
_LOWEST_ARC, _LEVEL_STEP = 9.0, 3.5
_PORT = 3.0
"""The distance, in points, between the ends of arcs at one word, so that they do not cover each other."""
_WORDS_HEIGHT, _LINE_GAP = 19.0, 5.0


class Disputes(NamedTuple):
    """The data for drawing a sentence: its words, its best tree, and the heads that other optima give them.

    `forms`, `best` and `shares` each have one item for each word, and none for the root.
    """

    forms: Forms
    best: Sequence[int]
    shares: Sequence[Mapping[int, float]]
    """For each word, a dict {head: share of the local optima that choose it}, the commonest head first."""
    wrong: Sequence[int] = ()
    """The numbers of the words whose head in the best tree is not their gold head."""
    heading: str = ""


class Arc(NamedTuple):
    """An arc to draw, with the share of the optima that have it. A rival is an arc outside the best tree."""

    head: int
    word: int
    share: float
    is_rival: bool
    height: float = 0.0

    @property
    def color(self) -> str:
        if self.is_rival:
            return "#d55e00"
        return "#8c8c8c" if self.share == 1 else "#0072b2"

    @property
    def thickness(self) -> float:
        return 0.5 if self.share == 1 and not self.is_rival else round(0.6 + 0.9 * self.share, 2)

    @property
    def head_label(self) -> str:
        name = str(self.head) if self.head else "root"
        return f"({name})" if self.is_rival else name

    @property
    def tooltip(self) -> str:
        return f"{self.head or 'root'} → {self.word}: {share_text(self.share)} of the optima"


class Cell(NamedTuple):
    """One word of a sentence's drawing, with its label, the x of its centre, and its width."""

    word: int
    label: str
    x: float
    width: float
    is_wrong: bool
    from_above: list[Arc]
    """The arcs into this word whose head is the root, or a word on another line of the drawing.

    They are drawn as one arrow from above, in the style of the first of them.
    """

    @property
    def number(self) -> str:
        return f"{self.word}*" if self.is_wrong else str(self.word)


class Line(NamedTuple):
    """One line of a sentence's drawing: the words that fit side by side, and the arcs over them."""

    heading: list[str]
    """The lines of text to print above this line of the drawing, if any."""
    cells: list[Cell]
    """The words on this line of the drawing, with their positions, from left to right."""
    arcs: list[Arc]
    """The arcs whose head and dependent are both on this line of the drawing."""
    reach: float
    """The length, in points, of the arrows that come down from above, for heads that are not on this line."""

    @property
    def ascent(self) -> float:
        """The height, in points, of what is drawn above this line's words: its heading, labels and arcs."""
        most_labels = max(len(cell.from_above) for cell in self.cells)
        return self.reach + LABEL_STEP * (most_labels + len(self.heading)) + (2 if self.heading else 0)

    @property
    def height(self) -> float:
        return self.ascent + _WORDS_HEIGHT + _LINE_GAP

    def ends_of(self, arc: Arc) -> tuple[float, float]:
        """Return the x at which an arc leaves its head, and the x at which it reaches its dependent."""
        xs = {cell.word: cell.x for cell in self.cells}
        side = math.copysign(1, xs[arc.word] - xs[arc.head])
        rival_shift = _PORT if arc.is_rival else 0.0
        return xs[arc.head] + side * (2 * _PORT + rival_shift / 2), xs[arc.word] - side * rival_shift


def sans_width(text: str, size: float) -> float:
    """Estimate the width of a text in points, in the sans-serif font of the SVG, PDF and PNG drawings."""
    return text_width(text, size) * _SANS_WIDTH


def lay_out(
    disputes: Disputes,
    width: float,
    most_height: float = math.inf,
    width_of: Callable[[str, float], float] = sans_width,
) -> list[Line]:
    """Wrap a sentence's drawing into lines of at most `width` points, and place its words and arcs on them.

    If the drawing would be taller than `most_height` points, it is cut to the consecutive lines where the
    local optima disagree most on the heads. A heading then says which words are shown.
    """
    labels = [_fitted(form or "", width, width_of) for form in disputes.forms]
    widths = [max(width_of(label, WORD_SIZE) + _WORD_GAP, _LEAST_CELL) for label in labels]
    lines = [_line(disputes, words, labels, widths, width) for words in _wrapped(widths, width)]
    heading = disputes.heading
    if sum(line.height for line in lines) > most_height:
        lines = _most_disputed(lines, disputes, most_height)
        shown = [cell.word for line in lines for cell in line.cells]
        cut = f"Words {min(shown)} to {max(shown)} of {len(labels)}, where the optima disagree most"
        heading = f"{heading}. {cut}" if heading else cut
    heading_lines = wrap(heading, width - _WORD_GAP, lambda text: width_of(text, SMALL_SIZE))
    return [lines[0]._replace(heading=heading_lines), *lines[1:]]


def _fitted(form: str, width: float, width_of: Callable[[str, float], float]) -> str:
    """Shorten a word's form for a drawing, until it takes up at most half of a line of `width` points."""
    longest = _LONGEST_LABEL
    while longest > 3 and width_of(shortened(form, longest), WORD_SIZE) + _WORD_GAP > width / 2:
        longest -= 1
    return shortened(form, longest)


def _wrapped(widths: Sequence[float], width: float) -> list[list[int]]:
    """Divide words of these widths into lines of at most `width`, and return each line's word numbers."""
    lines: list[list[int]] = [[]]
    used = 0.0
    for word, its_width in enumerate(widths, 1):
        if lines[-1] and used + its_width > width:
            lines.append([])
            used = 0.0
        lines[-1].append(word)
        used += its_width
    return lines


def _line(disputes: Disputes, words: list[int], labels: list[str], widths: list[float], width: float) -> Line:
    """Lay out one line of a sentence's drawing, which holds the words with the numbers in `words`."""
    spare = min((width - sum(widths[word - 1] for word in words)) / len(words), _MOST_SPARE)
    in_reading_order = words[::-1] if runs_right_to_left("".join(labels)) else words
    cells, within, left = [], [], 0.0
    for word in in_reading_order:
        arcs, its_width = _arcs_of(disputes, word), widths[word - 1] + spare
        within += [arc for arc in arcs if arc.head in words]
        from_above = [arc for arc in arcs if arc.head not in words]
        cells.append(
            Cell(word, labels[word - 1], left + its_width / 2, its_width, word in disputes.wrong, from_above)
        )
        left += its_width
    stacked = _stacked(within)
    reach = max((arc.height + _LEVEL_STEP for arc in stacked), default=_LOWEST_ARC)
    return Line([], cells, stacked, reach)


def _arcs_of(disputes: Disputes, word: int) -> list[Arc]:
    """Return the arcs to draw into a word: the best tree's, then the commonest ones from other optima."""
    best, shares = disputes.best[word - 1], disputes.shares[word - 1]
    rivals = [head for head, share in shares.items() if head != best and share >= _LEAST_RIVAL_SHARE]
    return [
        Arc(best, word, shares.get(best, 0.0), is_rival=False),
        *(Arc(head, word, shares[head], is_rival=True) for head in rivals[:_MOST_RIVALS]),
    ]


def _stacked(arcs: list[Arc]) -> list[Arc]:
    """Return the arcs with their heights set, so that each lies above every shorter arc that it overlaps."""
    placed: list[Arc] = []
    for arc in sorted(arcs, key=lambda arc: (abs(arc.head - arc.word), arc.is_rival)):
        left, right = sorted((arc.head, arc.word))
        below = [
            other.height + _LEVEL_STEP
            for other in placed
            if min(other.head, other.word) < right and max(other.head, other.word) > left
        ]
        placed.append(arc._replace(height=max(below, default=_LOWEST_ARC)))
    return placed


def _most_disputed(lines: list[Line], disputes: Disputes, most_height: float) -> list[Line]:
    """Return the consecutive lines of a drawing, within `most_height`, where the optima disagree most."""

    def stretch_from(first: int) -> list[Line]:
        stretch = [lines[first]]
        for line in lines[first + 1 :]:
            if sum(earlier.height for earlier in stretch) + line.height > most_height:
                break
            stretch.append(line)
        return stretch

    def disagreement(stretch: list[Line]) -> float:
        words = [cell.word for line in stretch for cell in line.cells]
        return sum(1 - disputes.shares[word - 1].get(disputes.best[word - 1], 0.0) for word in words)

    return max(map(stretch_from, range(len(lines))), key=disagreement)
