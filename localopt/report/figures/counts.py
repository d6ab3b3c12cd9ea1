"""The counts themselves: against sentence length, and as a distribution."""

import math
import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from localopt.report.figures.style import (
    COLORS,
    INK,
    count_axis,
    exponent,
    limits_from_one,
    mark_estimates,
    new_figure,
)
from localopt.report.results import Results, spread_out
from localopt.wording import shortened

MOST_PANELS = 12
MOST_ROWS = 30
_MOST_POINTS = 4000
_MOST_INTERVALS = 400
_BY_ROOT = {False: ("no word prefers the root", COLORS[0]), True: ("some word prefers the root", COLORS[2])}


def by_length(results: Results, counted: pd.DataFrame) -> Figure:
    group_of = results.group_of[counted.place].astype(np.int16)
    present = np.unique(group_of)
    panels = present[spread_out(len(present), MOST_PANELS)].tolist()
    columns = len(panels) if len(panels) < 4 else 2 if len(panels) == 4 else 3 if len(panels) < 10 else 4
    rows = math.ceil(len(panels) / columns)
    figure, grid = new_figure(rows, columns, 0.7 + rows * {1: 4.0, 2: 2.9, 3: 2.4, 4: 1.95}[columns])
    # The panels of one dataset share their scales, so that they can be compared by eye.
    longest = counted.n_words.groupby(counted.place).max().groupby(results.summary.dataset).max()
    for axes, number in zip(grid.flat, panels, strict=False):
        group = results.groups[number]
        _length_panel(
            axes, counted if len(present) == 1 else counted[group_of == number], int(longest[group.dataset])
        )
        axes.set_title(
            textwrap.fill(shortened(group.name, 80), 110 // columns), loc="left", size=9 - (columns == 4)
        )
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    figure.supxlabel("Words, n", size=9)
    figure.supylabel("Local optima", size=9)
    kinds = _BY_ROOT.values() if "root_is_best_head" in counted else [("exact", COLORS[0])]
    legend = {"bound, 2^(n-1)": Line2D([], [], color=INK, lw=1)} | {
        name: _marker(color, "o") for name, color in kinds
    }
    if (counted.status == "estimated").any():
        legend["estimate, with its 95% interval"] = _marker(COLORS[1], "D", hollow=True)
    figure.legend(legend.values(), legend, loc="outside upper right", ncols=4)
    return figure


def _length_panel(axes: Axes, sentences: pd.DataFrame, longest: int) -> None:
    axes.plot([1, longest], [0, (longest - 1) * math.log10(2)], color=INK, lw=1)
    size, alpha = (5, 1.0) if len(sentences) < 40 else (3, 0.45)
    prefers_root = sentences.get("root_is_best_head", pd.Series(False, sentences.index)).astype(bool)
    for value, (_, color) in _BY_ROOT.items():
        points = _thinned(sentences.loc[prefers_root == value, ["n_words", "optima"]], _MOST_POINTS)
        axes.plot(points.n_words, exponent(points.optima), "o", color=color, ms=size, mew=0, alpha=alpha)
    estimated = sentences[sentences.status == "estimated"]
    widest_first = np.argsort((estimated.optima_low / estimated.optima_high).to_numpy(), kind="stable")
    estimated = _thinned(estimated.iloc[widest_first], _MOST_INTERVALS)
    axes.vlines(
        estimated.n_words,
        exponent(estimated.optima_low),
        exponent(estimated.optima_high),
        color=COLORS[1],
        lw=1,
        zorder=3,
    )
    axes.plot(estimated.n_words, exponent(estimated.optima), "D", color=COLORS[1], ms=4, mfc="none", mew=0.7)
    axes.set(xlim=(0, longest * 1.04 + 0.5), ylim=limits_from_one((longest - 1) * math.log10(2)))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    count_axis(axes.yaxis)


def _thinned(sentences: pd.DataFrame, limit: int) -> pd.DataFrame:
    """The first sentence in each cell of a grid, so that an outlier is never dropped."""
    cells = 512
    while len(sentences) > limit // 4 and (cells == 512 or len(sentences) > limit):
        x, y = sentences.n_words.to_numpy(), exponent(sentences.optima)
        places = np.round(x / x.max() * cells) * 1024 + np.round(y / max(y.max(), 1) * cells)
        sentences, cells = sentences[~pd.Series(places).duplicated().to_numpy()], cells // 2
    return sentences


def _marker(color: str, shape: str, hollow: bool = False) -> Line2D:
    return Line2D([], [], ls="", marker=shape, ms=5, color=color, mfc="white" if hollow else color)


def distribution(results: Results, counted: pd.DataFrame) -> Figure:
    present = np.unique(counted.place)
    summary = results.summary.iloc[present[spread_out(len(present), MOST_ROWS)]]
    trials = {name: counted.optima[counted.place == place] for place, name in summary.trial.items()}
    figure, ((counts, growth),) = new_figure(
        1, 2, 1.1 + 0.24 * len(trials), sharey=True, width_ratios=[3, 1.3]
    )
    places = np.arange(len(trials))
    quartiles = [np.percentile(t, [0, 25, 75, 100], method="inverted_cdf") for t in trials.values()]
    least, lower, upper, most = exponent(quartiles).T
    counts.hlines(places, least, most, color=COLORS[0], lw=1)
    counts.hlines(places, lower, upper, color=COLORS[0], lw=8, alpha=0.35)
    legend = {}
    for name, label, shape in (("p50", "median", "o"), ("p90", "90th percentile", "s"), ("max", "most", ">")):
        values, estimated = summary[f"optima_{name}"], summary[f"optima_{name}_estimated"]
        mark_estimates(counts, exponent(values), places, estimated, COLORS[0], shape)
        legend[label] = _marker(COLORS[0], shape)
    if summary.estimated.any():
        legend["hollow: rests on an estimate"] = _marker(COLORS[0], "o", hollow=True)
    counts.set_yticks(places, [shortened(name, 56) for name in trials])
    counts.set(xlabel="Local optima", xlim=limits_from_one(most.max()), ylim=(len(trials) - 0.4, -0.6))
    count_axis(counts.xaxis, 7)
    legend["2^(n-1) doubles"] = growth.axvline(2, color=INK, lw=1)
    growth.plot(summary.growth_per_word, places, "o", color=COLORS[0], ms=5)
    span = [1.0, 2.0, *summary.growth_per_word.dropna()]
    growth.set(xlabel="Growth per added word", xlim=(min(span) - 0.1, max(span) + 0.1))
    growth.tick_params(left=False)
    figure.legend(legend.values(), legend, loc="outside upper right", ncols=len(legend))
    return figure
