"""The figures that compare two trials, or two groups of trials, on the sentences that they share."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from localopt.analysis.comparison import Comparison
from localopt.analysis.lengths import BANDS
from localopt.report.comparison_tables import MEASURED, titles
from localopt.report.figures.style import (
    COLORS,
    INK,
    SMALL_TEXT,
    Canvas,
    Drawn,
    left_out,
    named_series,
    series_styles,
    wrapped,
)
from localopt.report.figures.ticks import number_axis, share_axis
from localopt.report.results import spread_out

_SHARES: dict[str, dict[str, Any]] = {
    "fewer": {"facecolor": COLORS[0]},
    "equal": {"facecolor": "#e6e6e6"},
    "undecided": {"facecolor": "white", "hatch": "......"},
    "more": {"facecolor": COLORS[1], "hatch": "//////"},
}


def draw_comparison(comparison: Comparison, canvas: Canvas) -> Iterator[Drawn]:
    """Yield two figures of the differences between compared trials: overall, and by sentence length."""
    most, total = 6 if canvas.is_column else 18, len(comparison.pairs)
    caption = (
        "Each row is named “A → B”. The bars divide the sentences by whether B has fewer optima than A, "
        "equally many or more. The points are B minus A, and the lines are their 95% intervals."
    )
    caption += left_out(total, most, "contrasts")
    yield Drawn("differences", "The differences", caption, _differences(comparison, canvas, most))
    caption = "Points are B minus A. Vertical lines are 95% intervals, where there are enough sentences."
    caption += left_out(total, len(COLORS), "contrasts")
    title = "The differences by sentence length"
    yield Drawn("differences_by_length", title, caption, _by_length(comparison, canvas))


def _measured(comparison: Comparison) -> list[str]:
    """Return the names of the differences between trials that have values to plot, such as "uas_difference".

    If none has a value, return ["log2_ratio"], the column for the ratio of the numbers of optima.
    """
    known = [name for name in MEASURED if name in comparison.pairs and comparison.pairs[name].notna().any()]
    return known or ["log2_ratio"]


def _differences(comparison: Comparison, canvas: Canvas, most: int) -> Figure:
    """Plot the differences between compared trials, such as in UAS, with one row per pair of trials.

    At most `most` pairs are drawn. The first panel shows the shares of the sentences in which the pair's
    second trial has fewer optima than the first, equally many, or more. In a figure as narrow as a paper's
    column, the rows are numbered, and the legend has their names.
    """
    chosen = spread_out(len(comparison.pairs), most)
    measured = _measured(comparison)
    all_titles = titles(comparison)
    pairs, indices = comparison.pairs.iloc[chosen], np.arange(len(chosen))
    kinds = [name for name in _SHARES if name != "undecided" or pairs.undecided.any()]
    legend = [(name, Patch(edgecolor=INK, lw=0.4, **_SHARES[name])) for name in kinds]
    n_panels = 1 + len(measured)
    if canvas.is_column:
        label_room, columns = 12.0, 2
        names = [str(number) for number in indices + 1]
        legend += [
            (f"{name}: {all_titles[index]}", Patch(visible=False))
            for name, index in zip(names, chosen, strict=True)
        ]
    else:
        label_room, columns = 0.28 * canvas.width, n_panels
        names = [wrapped(all_titles[index], label_room, SMALL_TEXT) for index in chosen]
    height = 54 + len(names) * (4 + 8.5 * max(name.count("\n") + 1 for name in names))
    rows, panel_width = math.ceil(n_panels / columns), (canvas.width - label_room) / columns - 14
    figure, grid = canvas.figure(rows, columns, rows * height, legend, sharey=True)
    shares, *others = grid.flat[:n_panels]
    for unused in grid.flat[n_panels:]:
        unused.remove()
    left = np.zeros(len(pairs))
    for name in kinds:
        share = (pairs[name] / pairs[list(_SHARES)].sum(axis=1)).to_numpy()
        shares.barh(indices, share, 0.55, left, edgecolor=INK, lw=0.4, **_SHARES[name])
        left = left + share
    shares.set_yticks(indices, names)
    shares.set(
        xlabel=wrapped("Sentences, by optima in B", panel_width), xlim=(0, 1), ylim=(len(pairs) - 0.5, -0.5)
    )
    share_axis(shares.xaxis, 2)
    for axes, name in zip(others, measured, strict=True):
        title, scale = MEASURED[name]
        axes.axvline(0, color=INK, lw=0.8)
        axes.hlines(
            indices, pairs[f"{name}_low"] * scale, pairs[f"{name}_high"] * scale, color=COLORS[0], lw=1.3
        )
        axes.plot(pairs[name] * scale, indices, "o", color=COLORS[0], ms=3.5)
        axes.set_xlabel(wrapped(title, panel_width))
        number_axis(axes.xaxis, 3)
        axes.tick_params(left=False)
    return figure


def _by_length(comparison: Comparison, canvas: Canvas) -> Figure:
    """Plot each kind of difference against sentence length, with a line for each compared pair of trials."""
    table, measured, all_titles = comparison.by_length, _measured(comparison), titles(comparison)
    chosen = spread_out(len(all_titles), len(COLORS))
    bands = [band for band in BANDS if band in set(table.words)]
    legend = named_series([all_titles[index] for index in chosen], series_styles(len(chosen)))
    figure, panels, width = canvas.panels(len(measured), 100 if canvas.is_column else 130, "Words", legend)
    for axes, name in zip(panels, measured, strict=True):
        title, scale = MEASURED[name]
        axes.axhline(0, color=INK, lw=0.8)
        for number, (index, series) in enumerate(zip(chosen, series_styles(len(chosen)), strict=True)):
            rows = table.loc[[index]]
            x = np.array(list(map(bands.index, rows.words))) + (number - (len(chosen) - 1) / 2) * 0.06
            axes.vlines(
                x, rows[f"{name}_low"] * scale, rows[f"{name}_high"] * scale, color=series.color, lw=0.8
            )
            axes.plot(x, rows[name] * scale, **series.line())
        number_axis(axes.yaxis, 5)
        axes.set_xticks(range(len(bands)), bands, rotation=0 if len(measured) < 3 or canvas.is_column else 45)
        axes.set_title(wrapped(title, width + 20), loc="left")
    return figure
