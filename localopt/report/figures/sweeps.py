"""The counts, and the accuracy, against a swept setting or a label."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from localopt.report.curves import Axis
from localopt.report.figures.style import (
    Canvas,
    Series,
    color_of,
    count_axis,
    exponent,
    label_width,
    mark_lower_bounds,
    mark_points,
    named_series,
    shades,
    wrapped,
)
from localopt.report.names import capitalised
from localopt.report.results import Results, spread_out
from localopt.wording import shortened

MOST_LINES = 40
_MOST_MARKERS = 40
_MOST_TICKS = 7
_PANELS = {
    "multiple_optima": "More than one optimum",
    "log2_optima_p50": "Median optima",
    "log2_optima_p90": "Optima at the 90th percentile",
    "climb_success_rate": "Climbs that succeed",
    "uas": "UAS",
    "las": "LAS",
}
_DECADES_PER_BIT = math.log10(2)


def by_setting(results: Results, axis: Axis, canvas: Canvas) -> Figure | None:
    metrics = [metric for metric in _PANELS if results.figures(metric)["mean"].notna().any()]
    if not metrics:
        return None
    lines = dict(list(axis.lines.items())[index] for index in spread_out(len(axis.lines), MOST_LINES))
    styles = _styles(results, lines)
    legend = named_series(list(lines), styles) if len(lines) > 1 else []
    has_turned_ticks = bool(axis.ticks)
    height = (85 if canvas.is_column else 125) + (15 if has_turned_ticks else 0)
    figure, panels, width = canvas.panels(len(metrics), height, legend, sharex=canvas.is_column)
    for axes, metric in zip(panels, metrics, strict=True):
        _panel(axes, results, metric, lines, styles, is_numeric=not axis.ticks)
        axes.set_title(wrapped(_PANELS[metric], width + 20), loc="left")
        _setting_axis(axes, np.unique(np.concatenate(list(lines.values()))), axis.ticks, width)
        if not canvas.is_column or axes is panels[-1]:
            axes.set_xlabel(wrapped(capitalised(axis.title), width, most_characters=50))
    return figure


def _styles(results: Results, lines: dict[str, pd.Series]) -> list[Series]:
    """The lines of one dataset are shades of its colour."""
    colors = [color_of(results, int(groups.index[0])) for groups in lines.values()]
    unused = {color: iter(shades(color, colors.count(color))) for color in colors}
    return [next(unused[color]) for color in colors]


def _panel(
    axes: Axes,
    results: Results,
    metric: str,
    lines: dict[str, pd.Series],
    styles: list[Series],
    is_numeric: bool,
) -> None:
    stats, is_count = results.figures(metric), metric.startswith("log2_")
    of_trials = results.summary[metric.removeprefix("log2_")].to_numpy(float, na_value=np.nan)
    if is_count:
        of_trials = exponent(of_trials)
        stats = stats.assign(**{name: stats[name] * _DECADES_PER_BIT for name in ("mean", "low", "high")})
    for index, (x, series) in enumerate(zip(lines.values(), styles, strict=True)):
        if not is_numeric:  # The lines' bars then stand side by side.
            x = x + (index - (len(lines) - 1) / 2) * 0.3 / len(lines)
        n_markers = len(x) * len(lines)
        _line(axes, x, stats.loc[x.index], series, is_numeric, is_crowded=n_markers > 2 * _MOST_MARKERS)
        if results.has_replicates and n_markers <= _MOST_MARKERS:
            points = [
                (at, of_trials[trial]) for group, at in x.items() for trial in results.groups[group].indices
            ]
            axes.plot(*zip(*points, strict=True), "o", color=series.color, ms=1.6, mew=0, alpha=0.7)
    low, high = axes.get_ylim()
    if is_count:
        top = max(high, _DECADES_PER_BIT)
        axes.set_ylim(max(low, -0.04 * top), top)
        count_axis(axes.yaxis, 4)
    else:
        axes.set_ylim(max(low, -0.01), min(high, 1.01))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if high - low > 0.05 else 1))


def _line(
    axes: Axes, x: pd.Series, stats: pd.DataFrame, series: Series, is_numeric: bool, is_crowded: bool
) -> None:
    """Values that are no numbers have nothing between them, and so get bars and no line.

    No line leads to a lower bound either, since it would show a fall where the count may well rise.
    """
    # A lower bound gets an arrowhead in place of a top.
    high = stats.high.mask(stats.at_least, stats["mean"])
    if is_numeric:
        joined = stats[["mean", "low", "high"]].mask(stats.at_least, axis=0)
        axes.fill_between(x, joined.low, joined.high, color=series.color, alpha=0.15, lw=0)
        axes.plot(x, joined["mean"], color=series.color, ls=series.dashes, lw=1.1)
    if not is_numeric or len(x) == 1:
        axes.vlines(x, stats.low, high, color=series.color, lw=3, alpha=0.25)
    marked = (
        stats.estimated | stats.at_least
        if is_crowded and is_numeric and len(x) > 1
        else pd.Series(True, x.index)
    )
    mark_points(axes, x[marked], stats["mean"][marked], stats.estimated[marked], series)
    mark_lower_bounds(axes, x[stats.at_least], stats["mean"][stats.at_least], series.color)


def _setting_axis(axes: Axes, x: np.ndarray, names: list[str] | None, width: float) -> None:
    """The ticks stand at the swept values, and at as many of them as have room."""
    if names:
        indices = spread_out(len(names), _MOST_TICKS)
        texts = [shortened(names[index], 16) for index in indices]
        fits = max(map(label_width, texts)) * len(texts) < width
        axes.set_xticks(indices, texts, rotation=0 if fits else 90)
        axes.set_xlim(-0.5, len(names) - 0.5)
        return
    if _suits_a_log_scale(x):
        if x[0]:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=x[1], linscale=0.4)
        axes.minorticks_off()
    scaled = axes.xaxis.get_transform().transform(x)
    points = 0.9 * width * (scaled - scaled[0]) / max(scaled[-1] - scaled[0], 1e-300)
    texts = [f"{value:,.6g}" if abs(value) < 1e5 else f"{value:.3g}".replace("e+0", "e") for value in x]
    kept: list[int] = []
    for index in dict.fromkeys([0, len(x) - 1, *range(len(x))]):  # The two ends come first.
        gaps = (
            abs(points[index] - points[other]) - label_width(texts[index] + texts[other]) / 2
            for other in kept
        )
        if all(gap > 4 for gap in gaps):
            kept.append(index)
    axes.set_xticks(x[sorted(kept)], [texts[index] for index in sorted(kept)])


def _suits_a_log_scale(x: np.ndarray) -> bool:
    """Whether the values span a wide range, and lie more evenly on such a scale."""
    positive = x[x > 0]
    if x[0] < 0 or len(x) < 3 or positive[-1] < 8 * positive[0]:
        return False
    linear, logarithmic = np.diff(x), np.diff(np.log(positive))
    return bool(linear.max() / linear.min() > 1.5 * logarithmic.max() / logarithmic.min())
