"""Numbers and users' text, put the same way for the terminal, the report and the exports."""

import json
import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

ESTIMATE_MARK = "≈"
AT_LEAST_MARK = "≥"
NOTHING = "-"

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
LEAST_PERCENTAGE = 0.001
"""A smaller share is written as a fraction, such as 1/2,048."""


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def shortened(text: str, limit: int) -> str:
    """On one line, keeping both ends, where trials' names differ."""
    text = one_line(text)
    return text if len(text) <= limit else f"{text[: limit // 3]}…{text[-(limit - limit // 3 - 1) :]}"


def _is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA."""
    return not isinstance(value, numbers.Real) or math.isnan(value)


def mark_of(estimated: Any = False, at_least: Any = False) -> str:
    """What stands before a figure that is not certain."""
    if at_least:
        return AT_LEAST_MARK
    return ESTIMATE_MARK if estimated else ""


def count_text(value: Any, estimated: Any = False, at_least: Any = False) -> str:
    if _is_missing(value):
        return NOTHING
    text = f"{value:,.0f}" if value < 1e6 else f"{value:.2e}".replace("e+0", "e").replace("e+", "e")
    return mark_of(estimated, at_least) + text


def count_with_status(value: Any, status: str) -> str:
    return count_text(value, status == "estimated", status == "at_least")


def listing(items: Sequence[str], most: int = 4, between: str = ", ") -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return f"{between.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def number_text(value: Any, digits: int) -> str:
    return NOTHING if _is_missing(value) else f"{value:.{digits}f}"


def share_text(share: Any) -> str:
    """Never rounded to all or to nothing."""
    if _is_missing(share):
        return NOTHING
    if 0 < share < LEAST_PERCENTAGE:
        return f"1/{count_text(1 / share)}"
    return f"{math.floor(share * 1000) / 10 if 0.999 < share < 1 else share * 100:.1f}%"


def setting_text(value: object) -> str:
    """As a config would spell it, but with no quotes."""
    return value if isinstance(value, str) else json.dumps(value)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
