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
    INK,
    SMALL_TEXT,
    Canvas,
    Series,
    color_of,
    count_axis,
    exponent,
    limits_from_one,
    mark_lower_bounds,
    mark_points,
    wrapped,
)
from localopt.report.results import Results, spread_out
from localopt.trees.counts import AT_LEAST, ESTIMATED
from localopt.trees.problem import Problem
from localopt.trees.problems import problem_named

_MOST_POINTS = 4000
_MOST_INTERVALS = 400
_ESTIMATE, _LOWER_BOUND = Series(INK, "D"), Series(INK, "^")
_PERCENTILES = {"p50": ("median", "o"), "p90": ("90th percentile", "s"), "max": ("most", "D")}


def most_rows(canvas: Canvas) -> int:
    return 12 if canvas.is_column else 24


def by_length(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Figure:
    group_of = results.group_of[sentences.trial_index].astype(np.int16)
    problems = [problem_named(trial.problem) for trial in results.manifest.trials]
    legend = (
        [(THE_THEOREM, Line2D([], [], color=INK, lw=1))]
        if any(problem.has_bound for problem in problems)
        else []
    )
    if (sentences.status == ESTIMATED).any():
        legend.append(("estimate, with its 95% interval", _ESTIMATE.handle(line=False, hollow=True)))
    if (sentences.status == AT_LEAST).any():
        legend.append(("lower bound", _LOWER_BOUND.handle(line=False, hollow=True)))
    figure, panels = canvas.group_panels(results, group_of, legend)
    # The panels of one dataset share their scales, so that they can be compared by eye.
    datasets = results.summary.dataset
    extremes = sentences[["n_words", "optima"]].groupby(sentences.trial_index).max().groupby(datasets).max()
    for number, axes in panels.items():
        group = results.groups[number]
        longest, most = extremes.loc[group.dataset]
        problem, color = problems[group.indices[0]], color_of(results, number)
        _length_panel(axes, sentences[group_of == number], int(longest), most, problem, color)
        axes.set_xlabel("Words, n")
    figure.supylabel("Local optima")
    return figure


def _length_panel(
    axes: Axes, sentences: pd.DataFrame, longest: int, most: float, problem: type[Problem], color: str
) -> None:
    lengths = np.arange(1, longest + 1)
    bounds = problem.log2_bounds(lengths) * math.log10(2)
    axes.plot(lengths, bounds, color=INK, lw=1)
    size, alpha = (4, 1.0) if len(sentences) < 40 else (2.2, 0.55)
    is_lower_bound = sentences.status == AT_LEAST
    points = _thinned(sentences.loc[~is_lower_bound, ["n_words", "optima"]], _MOST_POINTS)
    axes.plot(points.n_words, exponent(points.optima), "o", color=color, ms=size, mew=0, alpha=alpha)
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
        indices = np.round(x / x.max() * cells) * 1024 + np.round(y / max(y.max(), 1) * cells)
        sentences = sentences[~pd.Series(indices).duplicated().to_numpy()]
        if len(sentences) <= limit:
            return sentences
        cells //= 2


def distribution(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Figure:
    """A row for each trial. In a column, which has no room at the side, a row's name stands above it."""
    present = np.unique(sentences.trial_index)
    summary = results.summary.iloc[present[spread_out(len(present), most_rows(canvas))]]
    name_width = (0.66 if canvas.is_column else 0.4) * canvas.width
    names = [wrapped(results.titles[index], name_width, SMALL_TEXT, 70) for index in summary.index]
    legend = [(label, Series(INK, marker).handle(line=False)) for label, marker in _PERCENTILES.values()]
    if results.total("estimated"):
        legend.append(("rests on an estimate", Series(INK).handle(line=False, hollow=True)))
    if results.total("at_least"):
        legend.append(("lower bound", Series(INK, ">").handle(line=False)))
    name_height = 8.5 * max(name.count("\n") + 1 for name in names)
    row_height = name_height + (13 if canvas.is_column else 5)
    figure, ((counts,),) = canvas.figure(1, 1, 52 + len(names) * row_height, legend)
    indices = np.arange(len(names))
    for row, (index, trial) in enumerate(summary.iterrows()):
        color, optima = (
            color_of(results, results.group_of[index]),
            sentences.optima[sentences.trial_index == index],
        )
        least, lower, upper, most = exponent(np.percentile(optima, [0, 25, 75, 100], method="inverted_cdf"))
        counts.hlines(row, least, most, color=color, lw=1)
        counts.hlines(row, lower, upper, color=color, lw=6, alpha=0.35)
        for name, (_, marker) in _PERCENTILES.items():
            value = exponent([trial[f"optima_{name}"]])
            mark_points(
                counts, value, [row], [trial[f"optima_{name}_estimated"] is True], Series(color, marker)
            )
            if trial[f"optima_{name}_at_least"] is True:
                mark_lower_bounds(counts, value, [row], color, upward=False)
    counts.set(xlabel="Local optima", xlim=limits_from_one(math.log10(summary.optima_max.max())))
    if canvas.is_column:
        _name_rows_above(counts, names)
    else:
        counts.set_yticks(indices, names)
        counts.set_ylim(len(names) - 0.4, -0.6)
    count_axis(counts.xaxis, 4 if canvas.is_column else 6)
    return figure


def _name_rows_above(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), [""] * len(names))
    axes.set_ylim(len(names) - 0.7, -0.9)
    for index, name in enumerate(names):
        axes.annotate(
            name,
            (0, index),
            (3, 4),
            axes.get_yaxis_transform(),
            "offset points",
            size=SMALL_TEXT,
            va="bottom",
            in_layout=False,
        )
