"""The figures of a paired comparison."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from localopt.analysis.comparison import Comparison
from localopt.analysis.lengths import BANDS
from localopt.report.comparison_tables import MEASURED, titles
from localopt.report.figures.style import (
    COLORS,
    INK,
    SMALL_TEXT,
    Canvas,
    Drawn,
    named_series,
    series_styles,
    wrapped,
)
from localopt.report.results import spread_out

_SHARES: dict[str, dict[str, Any]] = {
    "fewer": {"facecolor": COLORS[0]},
    "equal": {"facecolor": "#e6e6e6"},
    "undecided": {"facecolor": "white", "hatch": "......"},
    "more": {"facecolor": COLORS[1], "hatch": "//////"},
}


def draw_comparison(comparison: Comparison, canvas: Canvas) -> Iterator[Drawn]:
    most = 6 if canvas.is_column else 18
    caption = "B less A, where each row reads “A → B”. Lines are 95% intervals."
    yield Drawn(
        "differences",
        "The differences",
        caption + _left_out(comparison, most),
        _differences(comparison, canvas, most),
    )
    caption = "B less A, with 95% intervals where a band has enough sentences."
    figure = _by_length(comparison, canvas)
    yield Drawn(
        "differences_by_length",
        "The differences by sentence length",
        caption + _left_out(comparison, len(COLORS)),
        figure,
    )


def _left_out(comparison: Comparison, most: int) -> str:
    return f" Only {most} of {len(comparison.pairs):,} are drawn." if len(comparison.pairs) > most else ""


def _measured(comparison: Comparison) -> list[str]:
    known = [name for name in MEASURED if name in comparison.pairs and comparison.pairs[name].notna().any()]
    return known or ["log2_ratio"]


def _differences(comparison: Comparison, canvas: Canvas, most: int) -> Figure:
    """A row for each contrast. In a column, the rows are numbered, and the legend has their names."""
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
    shares.set_xticks([0, 0.5, 1])
    shares.xaxis.set_major_formatter(PercentFormatter(1))
    for axes, name in zip(others, measured, strict=True):
        title, scale = MEASURED[name]
        axes.axvline(0, color=INK, lw=0.8)
        axes.hlines(
            indices, pairs[f"{name}_low"] * scale, pairs[f"{name}_high"] * scale, color=COLORS[0], lw=1.3
        )
        axes.plot(pairs[name] * scale, indices, "o", color=COLORS[0], ms=3.5)
        axes.set_xlabel(wrapped(title, panel_width))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.tick_params(left=False)
    return figure


def _by_length(comparison: Comparison, canvas: Canvas) -> Figure:
    table, measured, all_titles = comparison.by_length, _measured(comparison), titles(comparison)
    chosen = spread_out(len(all_titles), len(COLORS))
    bands = [band for band in BANDS if band in set(table.words)]
    legend = named_series([all_titles[index] for index in chosen], series_styles(len(chosen)))
    figure, panels, _ = canvas.panels(len(measured), 115 if canvas.is_column else 140, legend)
    for axes, name in zip(panels, measured, strict=True):
        title, scale = MEASURED[name]
        axes.axhline(0, color=INK, lw=0.8)
        for number, (index, series) in enumerate(zip(chosen, series_styles(len(chosen)), strict=True)):
            rows = table.loc[[index]]
            x = np.array(list(map(bands.index, rows.words))) + (number - (len(chosen) - 1) / 2) * 0.06
            axes.vlines(
                x, rows[f"{name}_low"] * scale, rows[f"{name}_high"] * scale, color=series.color, lw=0.8
            )
            axes.plot(
                x,
                rows[name] * scale,
                color=series.color,
                marker=series.marker,
                ls=series.dashes,
                ms=3.5,
                lw=1.1,
            )
        axes.set_xticks(range(len(bands)), bands, rotation=0 if len(measured) < 3 or canvas.is_column else 45)
        axes.set_xlabel("Words")
        axes.set_title(title, loc="left")
    return figure
