"""The figures of the number of local optima: against sentence length, and as percentiles."""

import math

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from localopt.report.descriptions import THE_THEOREM
from localopt.report.figures.panels import GroupPanels
from localopt.report.figures.style import (
    INK,
    SMALL_TEXT,
    Canvas,
    Drawn,
    left_out,
    mark_points,
    named_series,
    notes_on_marks,
    series_styles,
    wrapped,
)
from localopt.report.figures.ticks import count_axis, exponent, limits_around, number_axis
from localopt.report.names import group_title
from localopt.report.quantities import title_of
from localopt.report.results import Results, spread_out
from localopt.trees.counts import AT_LEAST, ESTIMATED
from localopt.trees.problems import problem_named

_MOST_POINTS = 1500
"""The most sentences that one panel of the plot of optima against length draws."""
_UNCERTAIN = {ESTIMATED: ("estimate, with its 95% interval", "o"), AT_LEAST: ("lower bound", "^")}
_PERCENTILES = ["log2_optima_p50", "log2_optima_p90", "log2_optima_max"]


def by_length(results: Results, sentences: pd.DataFrame, panels: GroupPanels) -> Drawn:
    """Plot each sentence's number of local optima against its length n, with the line 2^(n-1) for comparison.

    Every sentence must have at least one optimum, since the y axis is logarithmic.
    """
    problems = [problem_named(results.manifest.trials[group.indices[0]].problem) for group in results.groups]
    has_bound = any(problem.has_bound for problem in problems)
    legend = [(THE_THEOREM, Line2D([], [], color=INK, lw=1))] if has_bound else []
    legend += [
        (name, Line2D([], [], ls="", marker=marker, ms=3.5, mfc="white", mew=0.7, color=INK))
        for status, (name, marker) in _UNCERTAIN.items()
        if results.total(status)
    ]
    # The sentences are shuffled, so that no group of trials has all its points drawn over the others.
    figure, drawn, note = panels.split(sentences.sample(frac=1, random_state=0), "Words, n", legend)
    for axes, own in drawn:
        longest, most = own.n_words.max(), own.optima.max()
        lengths = np.arange(1, longest + 1)
        bounds = problems[own.group.min()].log2_bounds(lengths) * math.log10(2)
        axes.plot(lengths, bounds, color=INK, lw=0.9)
        rows = _thinned(own)
        rows = rows.assign(
            color=panels.colors[rows.group],
            estimated=rows.status == ESTIMATED,
            at_least=rows.status == AT_LEAST,
        )
        mark_points(axes, rows.n_words, exponent(rows.optima), rows, 16 if len(rows) < 40 else 5)
        ends = exponent(rows.optima_low[rows.estimated]), exponent(rows.optima_high[rows.estimated])
        axes.vlines(rows.n_words[rows.estimated], *ends, color=INK, lw=0.7)
        axes.set(xlim=(0, longest * 1.04 + 0.5), ylim=limits_around([0, bounds[-1], math.log10(most)], 1))
        number_axis(axes.xaxis, 5, is_whole=True)
        count_axis(axes.yaxis)
    figure.supylabel(title_of("optima"))
    caption = "Each point is a sentence of one trial. Where many points overlap, only one is drawn."
    return Drawn("optima_by_length", "Optima against sentence length", caption + note, figure)


def _thinned(sentences: pd.DataFrame) -> pd.DataFrame:
    """Drop sentences whose points nearly coincide in a plot of optima against length, until few are left.

    The plot is divided into a grid. Each cell keeps one sentence whose number of optima is exact, one where
    it is estimated, and one where it is a lower bound. An outlier is therefore never dropped.
    """
    cells = 512
    while len(sentences) > _MOST_POINTS:
        x, y = sentences.n_words / sentences.n_words.max(), exponent(sentences.optima)
        grid = sentences[["status"]].assign(x=np.round(x * cells), y=np.round(y / max(y.max(), 1) * cells))
        sentences = sentences[~grid.duplicated()]
        cells //= 2
    return sentences


def distribution(results: Results, canvas: Canvas) -> Drawn:
    """Plot the median, 90th percentile and maximum of the sentences' numbers of local optima.

    The figure has one row for each group of trials that repeat one experiment.
    """
    groups = spread_out(len(results.groups), 12 if canvas.is_column else 24)
    names = [wrapped(group_title(results.groups[n]), 0.4 * canvas.width, SMALL_TEXT, 70) for n in groups]
    styles = [series._replace(dashes="") for series in series_styles(len(_PERCENTILES))]
    row_height = max(8.5 * name.count("\n") + 16 for name in names)
    legend = named_series(list(map(title_of, _PERCENTILES)), styles)
    figure, ((axes,),) = canvas.figure(1, 1, 48 + len(names) * row_height, legend)
    figures = [results.figures_to_draw(metric, groups) for metric in _PERCENTILES]
    left, right = limits_around(pd.concat(figures)[["mean", "low", "high"]].assign(one=0), 1)
    for offset, rows, series in zip((-0.22, 0, 0.22), figures, styles, strict=True):
        y = np.arange(len(groups)) + offset
        axes.hlines(y, rows.low.clip(left), rows.high.clip(upper=right), color=series.color, lw=1)
        mark_points(axes, rows["mean"], y, rows.assign(color=series.color), 18, series.marker)
    axes.set(xlabel=title_of("optima"), xlim=(left, right), ylim=(len(names) - 0.4, -0.6))
    axes.set_yticks(range(len(names)), names)
    count_axis(axes.xaxis, 3 if canvas.is_column else 6)
    caption = "Lines are 95% intervals." + notes_on_marks(pd.concat(figures))
    caption += left_out(len(results.groups), len(groups), "rows")
    return Drawn("distribution", "The distribution of the counts", caption, figure)
