"""The widths in print that exported tables and figures have to fit, and how to measure and wrap text."""

import unicodedata
from collections.abc import Callable

WIDTHS = {"column": 7.7 / 2.54 * 72, "page": 16 / 2.54 * 72}
"""The widths, in points, of one column and of the whole page of a two-column paper."""

_EMS = {
    " ": 0.36,
    "il.,:;!'|[]’‘": 0.31,
    "fj-₂": 0.36,
    "rst()I": 0.43,
    "cez": 0.48,
    "0123456789agov/*": 0.54,
    "bdhknpquxyJS?": 0.6,
    "w": 0.78,
    "m%+<>=&#@": 0.9,
    "MW—…→": 1.1,
    "±≈≥×": 0.84,
}
"""The assumed widths of characters, in ems. Each key is a string of the characters that share one width."""
_EMS_OF = {character: ems for characters, ems in _EMS.items() for character in characters}
_OTHER_EMS, _WIDE_EMS = 0.84, 1.05


def text_width(text: str, size: float) -> float:
    """Estimate the width of a text in points, at the font size `size`.

    The estimate is never below the width in Computer Modern, which is the widest of the usual fonts.
    """
    ems = 0.0
    for character in unicodedata.normalize("NFD", text):
        if not unicodedata.combining(character):
            is_wide = unicodedata.east_asian_width(character) in "WF"
            ems += _EMS_OF.get(character, _WIDE_EMS if is_wide else _OTHER_EMS)
    return ems * size


def wrap(text: str, width: float, width_of: Callable[[str], float]) -> list[str]:
    """Break a text into lines of at most this width. A word is broken only if it is wider than a line."""
    lines, width = list[str](), width + 1e-6
    for word in text.split():
        if lines and width_of(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
            continue
        lines.append("")
        for character in word:
            if lines[-1] and width_of(lines[-1] + character) > width:
                lines.append("")
            lines[-1] += character
    return lines
