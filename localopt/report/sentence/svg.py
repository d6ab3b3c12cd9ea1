"""A sentence drawn as arcs over its words, with disputed heads weighted by their share of the optima."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from localopt.report.pages import render
from localopt.wording import share_text, shortened

_PAGE_WIDTH = 940.0
_LEAST_ZOOM = 0.8
"""A drawing shrinks this far to fit the page, before its words are set upright."""
_MOST_SPARE = 40.0
_CHARACTER_WIDTH = 7.4
_WORD_GAP = 14.0
_LEAST_STEP = 11.5
"""Between upright words, which is how a long sentence is set."""
_LEAST_RIVAL_SHARE = 0.05
_MOST_RIVALS = 2
_AGREED, _DISPUTED, _RIVAL = "#8c8c8c", "#0072b2", "#d55e00"

CAPTION = (
    "Arcs point from a head to its word, and a line from above marks a child of the root. Grey: "
    "every optimum seen has "
    "the arc. Blue: the best tree has it, and some optima do not. Orange: "
    "a rival head that at least 5% of the optima "
    "prefer. The thicker an arc, the larger its share."
)


def draw_arcs(
    forms: Sequence[str | None],
    best: Sequence[int],
    shares: Sequence[Mapping[int, float]],
    gold: Sequence[int | None] = (),
) -> Markup:
    """An SVG element. Each argument has an item per word, and `shares` has the commonest head first."""
    labels = [shortened(form, 24) if form else "" for form in forms]
    widths = [max(_width(label) + _WORD_GAP, 30.0) for label in labels]
    is_upright = sum(widths) > _PAGE_WIDTH / _LEAST_ZOOM
    spare = min(max(_PAGE_WIDTH - sum(widths), 0) / len(labels), _MOST_SPARE)
    steps = [max(_PAGE_WIDTH / len(labels), _LEAST_STEP) if is_upright else own + spare for own in widths]
    width = sum(steps)
    xs = [sum(steps[:place]) + step / 2 for place, step in enumerate(steps)]
    if _runs_right_to_left("".join(labels)):
        xs = [width - x for x in xs]

    chosen = []
    for word, (head, own) in enumerate(zip(best, shares, strict=True), 1):
        rivals = [other for other, share in own.items() if other != head and share >= _LEAST_RIVAL_SHARE]
        chosen += [(other, word, own[other], _RIVAL) for other in rivals[:_MOST_RIVALS]]
        chosen.append((head, word, own.get(head, 0.0), _AGREED if own.get(head) == 1 else _DISPUTED))
    base = 22 + max(_rise(abs(xs[head - 1] - xs[word - 1])) if head else 20 for head, word, _, _ in chosen)
    name = ["the root", *(f"{word} {label}".strip() for word, label in enumerate(labels, 1))]
    spread = min(steps) / 5
    arcs = [
        _arc(xs[head - 1] if head else None, xs[word - 1], base, spread * (color == _RIVAL), spread)
        | {"color": color, "width": round(0.6 + 1.6 * share, 2) if color != _AGREED else 1.1}
        | {
            "opacity": round(0.35 + 0.65 * share, 2) if color == _RIVAL else 1,
            "title": f"{name[head]} → {name[word]}: {share_text(share)}",
        }
        for head, word, share, color in sorted(chosen, key=lambda arc: arc[3] != _RIVAL)
    ]
    wrong = {
        word
        for word, (head, truth) in enumerate(zip(best, gold, strict=False), 1)
        if truth not in (None, head)
    }
    words = [
        {"x": round(x, 1), "number": word, "label": labels[word - 1], "wrong": word in wrong}
        for word, x in enumerate(xs, 1)
    ]
    below = 24 + max(map(_width, labels)) * 0.9 if is_upright else 38
    return Markup(
        render(
            "arcs.svg",
            width=round(width),
            height=round(base + below),
            base=round(base),
            arcs=arcs,
            words=words,
            upright=is_upright,
            zoom=1 if is_upright else min(_PAGE_WIDTH / width, 1),
        )
    )


def _arc(start: float | None, end: float, base: float, shift: float, spread: float) -> dict[str, Any]:
    """An arc leaves its head a little to the side, so that it does not cover the arrow that arrives there."""
    base, tip = round(base), round(base) - 5
    if start is None:
        end += shift
        return {"path": f"M{end:.1f},{4 + 2 * shift:.0f}V{tip}", "arrow": f"M{end:.1f},{base}l-2.5,-6h5z"}
    side = math.copysign(1, end - start)
    start, end = start + side * spread, end - side * shift
    top = tip - _rise(abs(end - start)) * 4 / 3
    path = f"M{start:.1f},{base}C{start:.1f},{top:.1f} {end:.1f},{top:.1f} {end:.1f},{tip}"
    return {"path": path, "arrow": f"M{end:.1f},{base}l-2.5,-6h5z"}


def _rise(span: float) -> float:
    return 1.7 * span**0.7


def _width(label: str) -> float:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in label)
    return _CHARACTER_WIDTH * (sum(not unicodedata.combining(char) for char in label) + 0.8 * wide)


def _runs_right_to_left(text: str) -> bool:
    directions = list(map(unicodedata.bidirectional, text))
    return directions.count("R") + directions.count("AL") > directions.count("L")
