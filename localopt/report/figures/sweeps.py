"""The counts, and the accuracy, against a swept setting or a label."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from localopt.report.curves import Axis
from localopt.report.figures.style import (
    PAPER_WIDTH,
    count_axis,
    exponent,
    legend_height,
    line_colors,
    line_legend,
    mark_estimates,
    new_figure,
)
from localopt.report.results import Results, spread_out
from localopt.wording import shortened

MOST_LINES = 40
_MOST_MARKERS = 40
_MOST_TICKS = 7
_PANELS = {
    "log2_optima_p50": "Median optima",
    "log2_optima_p90": "Optima at the 90th percentile",
    "uas": "UAS",
}
_DECADES_PER_BIT = math.log10(2)


def by_setting(results: Results, axis: Axis) -> Figure | None:
    panels = {metric: stats for metric in _PANELS if (stats := results.metric(metric)) is not None}
    if not panels:
        return None
    lines = dict(list(axis.lines.items())[place] for place in spread_out(len(axis.lines), MOST_LINES))
    named = list(lines) if len(lines) > 1 else []
    figure, (row,) = new_figure(1, len(panels), 2.5 + legend_height(len(named)), PAPER_WIDTH)
    for axes, (metric, stats) in zip(row, panels.items(), strict=True):
        is_count = metric != "uas"
        each = (
            exponent(results.summary[metric.removeprefix("log2_")])
            if is_count
            else results.summary.uas.to_numpy()
        )
        values = stats[["mean", "low", "high"]] * (_DECADES_PER_BIT if is_count else 1)
        for place, (x, color) in enumerate(zip(lines.values(), line_colors(len(lines)), strict=True)):
            shifted = x + (place - (len(lines) - 1) / 2) * 0.3 / len(lines) * bool(axis.ticks)
            own = values.loc[x.index].assign(estimated=stats.estimated)
            _line(axes, shifted, own, color, not axis.ticks, len(x) * len(lines) > 2 * _MOST_MARKERS)
            if results.has_replicates and len(x) * len(lines) <= _MOST_MARKERS:
                points = [
                    (at, each[trial])
                    for group, at in shifted.items()
                    for trial in results.groups[group].places
                ]
                axes.plot(*zip(*points, strict=True), "o", color=color, ms=2, mew=0, alpha=0.7)
        low, high = axes.get_ylim()
        if is_count:
            top = max(high, math.log10(2))
            axes.set_ylim(max(low, -0.04 * top), top)
            count_axis(axes.yaxis)
        else:
            axes.set_ylim(max(low, 0), min(high, 1.01))
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if high - low > 0.05 else 1))
        axes.set_xlabel(shortened(axis.title, 36))
        axes.set_title(_PANELS[metric], loc="left")
        _setting_axis(axes, np.unique(np.concatenate(list(lines.values()))), axis.ticks)
    line_legend(figure, named)
    return figure


def _line(
    axes: Axes, x: pd.Series, values: pd.DataFrame, color: str, is_numeric: bool, is_crowded: bool
) -> None:
    """Values that are no numbers have nothing between them, and so get bars and no line."""
    if is_numeric:
        axes.fill_between(x, values.low, values.high, color=color, alpha=0.15, lw=0)
        axes.plot(x, values["mean"], color=color, lw=1.2)
    if not is_numeric or len(x) == 1:
        axes.vlines(x, values.low, values.high, color=color, lw=4, alpha=0.25)
    marked = values.estimated.to_numpy(bool) | (not (is_crowded and is_numeric and len(x) > 1))
    mark_estimates(axes, x[marked], values["mean"][marked], values.estimated[marked], color)


def _setting_axis(axes: Axes, x: np.ndarray, names: list[str] | None) -> None:
    if names:
        places = spread_out(len(names), _MOST_TICKS)
        texts = [shortened(names[place], 22) for place in places]
        axes.set_xticks(places, texts, rotation=90 if max(map(len, texts)) * len(texts) > 28 else 0)
        axes.set_xlim(-0.5, len(names) - 0.5)
        return
    positive = x[x > 0]
    steps = np.diff(x)
    if (
        x[0] >= 0
        and len(positive) > 1
        and x[-1] >= 8 * positive[0]
        and (len(x) == 2 or steps.max() >= 4 * steps.min())
        and (len(x) > 2 or x[-1] >= 50 * x[0])
    ):
        axes.set_xscale("log") if x[0] else axes.set_xscale("symlog", linthresh=positive[0], linscale=0.4)
        axes.minorticks_off()
        if len(x) <= _MOST_TICKS:
            axes.set_xticks(x)
        axes.xaxis.set_major_formatter(
            lambda value, _: f"{value:,.6g}" if value < 1e5 else f"{value:.0e}".replace("e+0", "e")
        )
    elif (x % 1 == 0).all():
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
