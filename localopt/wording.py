"""Formatting of numbers and of users' text, shared by the terminal, the report and the exports."""

import json
import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

ESTIMATE_MARK = "≈"
AT_LEAST_MARK = "≥"
NOTHING = "-"
"""The text that is shown in place of a missing number."""

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
LEAST_PERCENTAGE = 0.001
"""The smallest share that is written as a percentage. A smaller one becomes a fraction, such as 1/2,048."""


def printable(text: str) -> str:
    """Return the text with its control characters written as escapes, since a terminal would act on them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """Return the text on a single line, with whitespace collapsed and control characters escaped."""
    return " ".join(printable(text).split())


def shortened(text: str, limit: int) -> str:
    """Return the text on one line of at most `limit` characters, with "…" for what is cut from its middle.

    Both ends are kept, since similar names tend to differ at the start or the end.
    """
    text = one_line(text)
    return text if len(text) <= limit else f"{text[: limit // 3]}…{text[-(limit - limit // 3 - 1) :]}"


def _is_missing(value: Any) -> bool:
    """Return whether a value is NaN or is not a real number at all, such as None or pandas' NA."""
    return not isinstance(value, numbers.Real) or math.isnan(value)


def mark_of(estimated: Any = False, at_least: Any = False) -> str:
    """Return the sign to put before a number: "≥" for a lower bound, "≈" for an estimate, or else ""."""
    if at_least:
        return AT_LEAST_MARK
    return ESTIMATE_MARK if estimated else ""


def count_text(value: Any, estimated: Any = False, at_least: Any = False) -> str:
    """Format a count as "1,234", or as "1.23e6" from a million on, with "≈" or "≥" if it is not exact."""
    if _is_missing(value):
        return NOTHING
    text = f"{value:,.0f}" if value < 1e6 else f"{value:.2e}".replace("e+0", "e").replace("e+", "e")
    return mark_of(estimated, at_least) + text


def count_with_status(value: Any, status: str) -> str:
    """Format a count, with "≈" in front if its status is "estimated", or "≥" if it is "at_least"."""
    return count_text(value, status == "estimated", status == "at_least")


def listing(items: Sequence[str], most: int = 4, between: str = ", ") -> str:
    """Join items as "a, b and c". If there are more than `most`, shorten the list to "a, b and 7 more"."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return f"{between.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def number_text(value: Any, digits: int) -> str:
    """Format a number with this many digits after the point, or return "-" if it is missing."""
    return NOTHING if _is_missing(value) else f"{value:.{digits}f}"


def share_text(share: Any) -> str:
    """Format a share between 0 and 1 as a percentage, or as a fraction such as 1/2,048 if it is tiny.

    Only a share of exactly 0 or 1 is shown as 0.0% or 100.0%.
    """
    if _is_missing(share):
        return NOTHING
    if 0 < share < LEAST_PERCENTAGE:
        return f"1/{count_text(1 / share)}"
    return f"{math.floor(share * 1000) / 10 if 0.999 < share < 1 else share * 100:.1f}%"


def setting_text(value: object) -> str:
    """Format a setting's value as it would be written in a config, but with no quotes around a string."""
    return value if isinstance(value, str) else json.dumps(value)


def plural(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 trial" or "1,200 trials"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
