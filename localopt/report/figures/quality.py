"""Whether the landscape matters: search and accuracy against the count, and errors against agreement.

Each group of trials has a panel of its own, since unlike trials must not be pooled.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from localopt.measures.shares import Sums, share_interval
from localopt.report.figures.style import (
    INK,
    Canvas,
    Series,
    color_of,
    count_axis,
    exponent,
    limits_from_one,
    named_series,
    shades,
)
from localopt.report.results import Results

_AGREEMENT = [0, 0.2, 0.4, 0.6, 0.8, 0.95, 1]
_LENGTHS = {"up to 10 words": 10, "11 to 20": 20, "21 to 30": 30, "over 30": np.inf}


def _binned_line(
    axes: Axes, x: np.ndarray, shares: pd.Series, bins: np.ndarray, series: Series, replicates: int
) -> pd.Series:
    """Draw and return each bin's mean. Replicates repeat the same sentences, so they narrow no interval."""
    values = shares.to_numpy(float)
    sums = (
        pd.DataFrame({"size": 1, "x": x, "total": values, "squares": values**2}).groupby(bins).sum()
        / replicates
    )
    centres, means = sums.x / sums["size"], sums.total / sums["size"]
    axes.vlines(
        centres,
        *share_interval(Sums.unweighted(sums["size"], sums.total, sums.squares)),
        color=series.color,
        lw=0.6,
        alpha=0.7,
    )
    axes.plot(centres, means, color=series.color, ls=series.dashes, marker=series.marker, lw=1.1, ms=3)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return means


def _by_count(
    axes: Axes, sentences: pd.DataFrame, column: str, n_bins: int, series: Series, replicates: int
) -> pd.Series:
    """The bins are of about equal size, and equal counts stay together."""
    powers = exponent(sentences.optima)
    bins = np.searchsorted(np.quantile(powers, np.arange(1, n_bins) / n_bins), powers)
    return _binned_line(axes, powers, sentences[column], bins, series, replicates)


def _optima_axis(axes: Axes) -> None:
    axes.set(xlabel="Local optima", xlim=limits_from_one(axes.get_xlim()[1]))
    count_axis(axes.xaxis, 3)


def search_success(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Figure:
    groups = results.group_of[sentences.trial_index]
    figure, panels = canvas.group_panels(results, groups, (), sharey=True)
    for group, axes in panels.items():
        series, replicates = Series(color_of(results, group)), len(results.groups[group].indices)
        _by_count(axes, sentences[groups == group], "climb_success_rate", 10, series, replicates)
        axes.set_ylim(-0.04, 1.04)
        _optima_axis(axes)
    figure.supylabel("Climbs that reach the best score found")
    return figure


def accuracy_by_count(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Figure:
    groups = results.group_of[sentences.trial_index]
    bands = pd.cut(
        sentences.n_words, [0, *_LENGTHS.values()], labels=list(_LENGTHS)
    ).cat.remove_unused_categories()
    names = list(bands.cat.categories)
    figure, panels = canvas.group_panels(results, groups, named_series(names, shades(INK, len(names))))
    for group, axes in panels.items():
        means, replicates = [], len(results.groups[group].indices)
        for band, series in zip(names, shades(color_of(results, group), len(names)), strict=True):
            rows = sentences[(groups == group) & (bands == band)]
            if len(rows):
                means += _by_count(axes, rows, "uas", 4, series, replicates).tolist()
        # The wide intervals of small bins would otherwise flatten a real fall.
        axes.set_ylim(max(min(means) - 0.05, -0.01), min(max(means) + 0.05, 1.01))
        _optima_axis(axes)
    figure.supylabel("UAS of the best tree")
    return figure


def errors_by_agreement(results: Results, canvas: Canvas) -> Figure | None:
    if "words" not in results.tables:
        return None
    sources = {"climb_share": "among climbs", "optimum_share": "among optima"}
    words = results.tables.frame("words", ["trial", "best_head", "gold_head", *sources]).dropna()
    if words.empty:
        return None
    trial_indices = pd.Index(results.summary.trial).get_indexer(words.trial.cat.categories)
    groups = results.group_of[trial_indices[words.trial.cat.codes]]
    figure, panels = canvas.group_panels(
        results, groups, named_series(list(sources.values()), shades(INK, 2)), sharey=True
    )
    for group, axes in panels.items():
        rows, replicates = words[groups == group], len(results.groups[group].indices)
        for column, series in zip(sources, shades(color_of(results, group), 2), strict=True):
            shares = rows[column].to_numpy()
            bins = np.searchsorted(_AGREEMENT, shares, side="right")
            _binned_line(axes, shares, rows.best_head != rows.gold_head, bins, series, replicates)
        axes.set(xlabel="Agreement on the head", xlim=(-0.03, 1.03), ylim=(-0.04, 1.04))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.supylabel("Words whose head is wrong")
    return figure
