"""The counts themselves: against sentence length, and as a distribution."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from localopt.report.descriptions import THE_THEOREM
from localopt.report.figures.style import (
    COLORS,
    INK,
    SMALL_TEXT,
    Canvas,
    Series,
    count_axis,
    exponent,
    limits_from_one,
    mark_lower_bounds,
    mark_points,
    wrapped,
)
from localopt.report.names import group_title
from localopt.report.results import Results, flags_of, spread_out
from localopt.trees.counts import AT_LEAST, ESTIMATED
from localopt.trees.problem import Problem
from localopt.trees.problems import problem_named

_MOST_POINTS = 4000
_MOST_INTERVALS = 400
_BY_ROOT = {
    False: ("no word prefers the root", Series(COLORS[0], "o")),
    True: ("some word prefers the root", Series(COLORS[1], "s")),
}
_ESTIMATE, _LOWER_BOUND = Series(COLORS[4], "D"), Series(COLORS[7], "^")
_PERCENTILES = {"p50": ("median", "o"), "p90": ("90th percentile", "s"), "max": ("most", "D")}


def most_panels(canvas: Canvas) -> int:
    return 8 if canvas.is_column else 12


def most_rows(canvas: Canvas) -> int:
    return 12 if canvas.is_column else 24


def by_length(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Figure:
    group_of = results.group_of[sentences.place].astype(np.int16)
    present = np.unique(group_of)
    shown = present[spread_out(len(present), most_panels(canvas))].tolist()
    problems = [problem_named(trial.problem) for trial in results.manifest.trials]
    kinds = [kind for kind in results.descriptions if kind.bound]
    name = "bound" if all(kind.bound_is_proved for kind in kinds) else "line of reference"
    legend = [
        (f"{name}, {bound}", Line2D([], [], color=INK, lw=1))
        for bound in dict.fromkeys(own.bound for own in kinds)
    ]
    legend += [(label, series.handle(line=False)) for label, series in _BY_ROOT.values()]
    if (sentences.status == ESTIMATED).any():
        legend.append(("estimate, with its 95% interval", _ESTIMATE.handle(line=False, hollow=True)))
    if (sentences.status == AT_LEAST).any():
        legend.append(("lower bound", _LOWER_BOUND.handle(line=False, hollow=True)))
    height = 200 if len(shown) == 1 and not canvas.is_column else 125
    figure, panels, title_width = canvas.panels(len(shown), height, legend, may_be_narrow=True)
    # The panels of one dataset share their scales, so that they can be compared by eye.
    datasets = results.summary.dataset
    extremes = sentences[["n_words", "optima"]].groupby(sentences.place).max().groupby(datasets).max()
    for axes, number in zip(panels, shown, strict=True):
        group = results.groups[number]
        own = sentences if len(present) == 1 else sentences[group_of == number]
        longest, most = extremes.loc[group.dataset]
        _length_panel(axes, own, int(longest), most, problems[group.indices[0]])
        axes.set_title(wrapped(group_title(group), title_width, SMALL_TEXT), loc="left", size=SMALL_TEXT)
        axes.set_xlabel("Words, n")
    figure.supylabel("Local optima")
    return figure


def _length_panel(
    axes: Axes, sentences: pd.DataFrame, longest: int, most: float, problem: type[Problem]
) -> None:
    lengths = np.arange(1, longest + 1)
    bounds = problem.log2_bounds(lengths) * math.log10(2)
    axes.plot(lengths, bounds, color=INK, lw=1)
    size, alpha = (4, 1.0) if len(sentences) < 40 else (2.2, 0.55)
    is_lower_bound = sentences.status == AT_LEAST
    prefers_root = flags_of(sentences, "root_is_best_head")
    for value, (_, series) in _BY_ROOT.items():
        points = _thinned(
            sentences.loc[(prefers_root == value) & ~is_lower_bound, ["n_words", "optima"]], _MOST_POINTS
        )
        axes.plot(
            points.n_words,
            exponent(points.optima),
            series.marker,
            color=series.color,
            ms=size,
            mew=0,
            alpha=alpha,
        )
    estimated = sentences[sentences.status == ESTIMATED]
    widest_first = np.argsort((estimated.optima_low / estimated.optima_high).to_numpy(), kind="stable")
    estimated = _thinned(estimated.iloc[widest_first], _MOST_INTERVALS)
    ends = exponent(estimated.optima_low), exponent(estimated.optima_high)
    axes.vlines(estimated.n_words, *ends, color=_ESTIMATE.color, lw=1, zorder=3)
    for points, series in (
        (estimated, _ESTIMATE),
        (_thinned(sentences[is_lower_bound], _MOST_POINTS), _LOWER_BOUND),
    ):
        axes.plot(
            points.n_words,
            exponent(points.optima),
            series.marker,
            color=series.color,
            ms=3,
            mfc="none",
            mew=0.6,
        )
    axes.set(xlim=(0, longest * 1.04 + 0.5), ylim=limits_from_one(np.fmax(bounds[-1], math.log10(most))))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    count_axis(axes.yaxis)


def _thinned(sentences: pd.DataFrame, limit: int) -> pd.DataFrame:
    """The first sentence in each cell of a grid, so that an outlier is never dropped."""
    if len(sentences) <= limit // 4:
        return sentences
    cells = 512
    while True:
        x, y = sentences.n_words.to_numpy(), exponent(sentences.optima)
        places = np.round(x / x.max() * cells) * 1024 + np.round(y / max(y.max(), 1) * cells)
        sentences = sentences[~pd.Series(places).duplicated().to_numpy()]
        if len(sentences) <= limit:
            return sentences
        cells //= 2


def distribution(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Figure:
    """A row for each trial. In a column, which has no room at the side, a row's name stands above it."""
    present = np.unique(sentences.place)
    summary = results.summary.iloc[present[spread_out(len(present), most_rows(canvas))]]
    name_width = (0.66 if canvas.is_column else 0.4) * canvas.width
    names = [wrapped(results.title_of(place), name_width, SMALL_TEXT, 70) for place in summary.index]
    legend = [
        (label, Series(COLORS[0], marker).handle(line=False)) for label, marker in _PERCENTILES.values()
    ]
    shows_the_theorem = any(kind.bound == THE_THEOREM for kind in results.descriptions)
    if shows_the_theorem:
        legend.append((f"growth of {THE_THEOREM}", Line2D([], [], color=INK, lw=1)))
    if results.total("estimated"):
        legend.append(("rests on an estimate", Series(COLORS[0]).handle(line=False, hollow=True)))
    if results.total("at_least"):
        legend.append(("lower bound", Series(COLORS[0], ">").handle(line=False)))
    name_height = 8.5 * max(name.count("\n") + 1 for name in names)
    row_height = name_height + (13 if canvas.is_column else 5)
    figure, ((counts, growth),) = canvas.figure(
        1,
        2,
        (70 if canvas.is_column else 52) + len(names) * row_height,
        legend,
        sharey=True,
        width_ratios=[3, 1.2],
    )
    growth.tick_params(left=False)
    places = np.arange(len(names))
    by_trial = (sentences.optima[sentences.place == place] for place in summary.index)
    least, lower, upper, most = exponent(
        [np.percentile(own, [0, 25, 75, 100], method="inverted_cdf") for own in by_trial]
    ).T
    counts.hlines(places, least, most, color=COLORS[0], lw=1)
    counts.hlines(places, lower, upper, color=COLORS[0], lw=6, alpha=0.35)
    for name, (_, marker) in _PERCENTILES.items():
        values = exponent(summary[f"optima_{name}"])
        at_least = flags_of(summary, f"optima_{name}_at_least").to_numpy()
        mark_points(
            counts, values, places, flags_of(summary, f"optima_{name}_estimated"), Series(COLORS[0], marker)
        )
        mark_lower_bounds(counts, values[at_least], places[at_least], COLORS[0], upward=False)
    counts.set(xlabel="Local optima", xlim=limits_from_one(most.max()))
    if canvas.is_column:
        _name_rows_above(counts, names)
    else:
        counts.set_yticks(places, names)
        counts.set_ylim(len(names) - 0.4, -0.6)
    count_axis(counts.xaxis, 4 if canvas.is_column else 6)
    if shows_the_theorem:
        growth.axvline(2, color=INK, lw=1)
    factors = results.growth.by_trial.reindex(summary.index)
    growth.plot(factors, places, "o", color=COLORS[0], ms=4)
    span = [1.0, 2.0, *factors.dropna()]
    growth.set(
        xlabel="Growth\nper word" if canvas.is_column else "Growth per word",
        xlim=(min(span) - 0.1, max(span) + 0.1),
    )
    return figure


def _name_rows_above(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), [""] * len(names))
    axes.set_ylim(len(names) - 0.7, -0.9)
    for place, name in enumerate(names):
        axes.annotate(
            name,
            (0, place),
            (3, 4),
            axes.get_yaxis_transform(),
            "offset points",
            size=SMALL_TEXT,
            va="bottom",
            in_layout=False,
        )
