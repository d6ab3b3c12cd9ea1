"""The ticks and limits of the figures' axes.

Every tick stands at a short number, and its label is exactly that number. A label has as many digits as that
takes, so none is rounded and no two are alike. Set an axis's limits before setting its ticks.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_PLAIN_POWERS = range(-4, 4)
"""Numbers of these orders of magnitude are always written without a power of ten."""


def tick_text(number: float | Decimal) -> str:
    """Format a number in full, such as "1,250", "0.005" or "2.5·10⁹", without a float's rounding noise."""
    exact = Decimal(f"{number + 0:.15g}").normalize()
    power = exact.adjusted()
    digits = exact.scaleb(-power)
    plain = f"{exact:,f}"
    with_power = f"{digits:f}·10{str(power).translate(_SUPERSCRIPTS)}".removeprefix("1·")
    return (plain if power in _PLAIN_POWERS else min(plain, with_power, key=len)).replace("-", "−")


def exponent(counts: Any) -> np.ndarray:
    """Return the logarithms to base 10 of some counts, with NaN for a count of 0.

    Counts are plotted as logarithms on a linear axis, since Matplotlib's log axis overflows near 2^999.
    """
    values = np.asarray(counts, float)
    return np.log10(np.where(values > 0, values, np.nan))


def limits_around(values: Any, least_span: float) -> tuple[float, float]:
    """Return axis limits that contain the finite values with a margin, and span at least `least_span`.

    Infinite values are ignored, so an interval with an open end does not stretch the axis.
    """
    finite = np.ma.masked_invalid(np.asarray(values, float)).compressed()
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    margin = 0.06 * max(high - low, least_span)
    return low - margin, max(high, low + least_span) + margin


def number_axis(axis: Axis, most: int = 4, is_whole: bool = False) -> None:
    """Put an axis's ticks at round numbers, which divide it into at most `most` steps."""
    ticks = _round_numbers(*axis.get_view_interval(), most, is_whole)
    axis.set_ticks(list(map(float, ticks)), list(map(tick_text, ticks)))


def share_axis(axis: Axis, most: int = 5) -> None:
    """Put ticks at round percentages on an axis whose values are shares between 0 and 1."""
    low, high = np.clip(axis.get_view_interval(), 0, 1)
    ticks = _round_numbers(low, high, most)
    axis.set_ticks(list(map(float, ticks)), [f"{tick_text(100 * tick)}%" for tick in ticks])


def count_axis(axis: Axis, most: int = 5) -> None:
    """Put ticks at round counts on an axis whose values are the counts' logarithms to base 10.

    The ticks are powers of ten if the axis spans at least two of them, and are finer if it does not.
    """
    low, high = np.maximum(axis.get_view_interval(), 0)
    first = math.floor(low)
    if high - low >= 2:
        counts = [10**power for power in _round_numbers(low, high, most, is_whole=True)]
    elif high - low >= 1:
        counts = [digit * Decimal(10) ** power for power in range(first, first + 3) for digit in (1, 3)]
    else:
        unit = max(first - 12, 0)  # Counts are divided by 10^unit, so that they fit a float.
        multiples = _round_numbers(10 ** (low - unit), 10 ** (high - unit), most, is_whole=True)
        counts = [Decimal(1), *(tick.scaleb(unit) for tick in multiples if tick > 1 and tick % 1 == 0)]
    ticks = {float(count.log10()): tick_text(count) for count in counts if low <= count.log10() <= high}
    axis.set_ticks(list(ticks), list(ticks.values()))


def value_axis(axis: Axis, values: Sequence[float], n_labels: float) -> None:
    """Put ticks at the given increasing values, skipping any that would crowd its neighbour.

    `n_labels` is the number of labels that the axis has room for.
    """
    places = axis.get_transform().transform(values)
    kept = [0]
    for index, place in enumerate(places):
        if place - places[kept[-1]] > (places[-1] - places[0]) / max(n_labels, 1.01):
            kept.append(index)
    axis.set_ticks([values[index] for index in kept], [tick_text(values[index]) for index in kept])


def _round_numbers(low: float, high: float, most: int, is_whole: bool = False) -> list[Decimal]:
    """Return the multiples of a round step, such as 0.2 or 50, that lie between `low` and `high`.

    The step is chosen so that the range holds at most `most` steps.
    """
    ticks = MaxNLocator(most, steps=[1, 2, 5, 10], integer=is_whole).tick_values(low, high)
    step = Decimal(f"{ticks[1] - ticks[0]:.0e}")
    multiples = (step * round(tick / float(step)) for tick in ticks)
    return [tick for tick in multiples if low <= float(tick) <= high]
