"""Whether the landscape matters: search and accuracy against the count, and errors against agreement."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from localopt.analysis.lengths import length_bands
from localopt.report.figures.style import (
    COLORS,
    count_axis,
    exponent,
    legend_height,
    limits_from_one,
    line_colors,
    line_legend,
    mark_estimates,
    new_figure,
)
from localopt.report.results import Results, spread_out
from localopt.wording import shortened

LEAST_PER_BIN = 5
_MOST_PANELS = 6
_BINS_PER_BAND = 5
_AGREEMENT = [0, 0.2, 0.4, 0.6, 0.8, 0.95, 1]


def _pooled(results: Results, places: pd.Series, most: int) -> tuple[pd.Series, list[str]]:
    """A number for each row, by its trial's group or else its dataset, and the names of those numbers."""
    if len(results.groups) <= most:
        return pd.Series(results.group_of[places], places.index), [group.name for group in results.groups]
    codes, datasets = pd.factorize(results.summary.dataset)
    return pd.Series(codes[places], places.index), [f"{dataset}, all trials" for dataset in datasets]


def _binned_line(axes: Axes, x: pd.Series, y: pd.Series, bins: pd.Series, color: str) -> None:
    groups = pd.DataFrame({"x": x, "y": y}).groupby(bins, observed=True)
    means = groups.mean()
    axes.plot(means.x, means.y, color=color, lw=1.2)
    mark_estimates(axes, means.x, means.y, groups.size() < LEAST_PER_BIN, color)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def search_success(results: Results, sentences: pd.DataFrame) -> Figure:
    numbers, names = _pooled(results, sentences.place, len(COLORS))
    powers, rates = pd.Series(exponent(sentences.optima), sentences.index), sentences.climb_success_rate
    step, lines = max(0.5, math.ceil(powers.max() / 14)), numbers.groupby(numbers).groups
    figure, (row,) = new_figure(1, 2, 3.0 + legend_height(len(lines)), sharey=True)
    restarts = " or ".join(f"{number:,}" for number in results.restarts()[:4])
    panels = {
        "Climbs that reach the best score": rates,
        f"Sentences where one of {restarts} climbs does": 1.0 * (rates > 0),
    }
    for axes, (title, shares) in zip(row, panels.items(), strict=True):
        for own, color in zip(lines.values(), line_colors(len(lines)), strict=True):
            _binned_line(axes, powers[own], shares[own], np.ceil(powers[own] / step), color)
        axes.set(xlabel="Local optima", xlim=limits_from_one(powers.max()), ylim=(-0.04, 1.04))
        axes.set_title(title, loc="left")
        count_axis(axes.xaxis, 7)
    line_legend(figure, [names[number] for number in lines])
    return figure


def accuracy_by_count(results: Results, sentences: pd.DataFrame) -> Figure:
    numbers, names = _pooled(results, sentences.place, _MOST_PANELS)
    present = np.unique(numbers)
    chosen = present[spread_out(len(present), _MOST_PANELS)]
    columns = 2 if len(chosen) == 4 else min(len(chosen), 3)
    rows = math.ceil(len(chosen) / columns)
    figure, grid = new_figure(rows, columns, 0.6 + 2.5 * rows, sharey=True)
    bands = length_bands(sentences.n_words).cat.remove_unused_categories()
    for axes, number in zip(grid.flat, chosen, strict=False):
        for band, color in zip(bands.cat.categories, COLORS, strict=False):
            own = sentences.loc[(numbers == number) & (bands == band), ["optima", "uas"]]
            if len(own):
                powers = pd.Series(exponent(own.optima), own.index)
                edges = np.quantile(powers, np.arange(1, _BINS_PER_BAND) / _BINS_PER_BAND)
                _binned_line(
                    axes, powers, own.uas, pd.Series(np.searchsorted(edges, powers), own.index), color
                )
        axes.set_title(shortened(names[number], 130 // columns), loc="left")
        axes.set_xlabel("Local optima")
        count_axis(axes.xaxis)
    for axes in grid.flat[len(chosen) :]:
        axes.remove()
    figure.supylabel("UAS of the best tree", size=9)
    line_legend(figure, [f"{band} words" for band in bands.cat.categories], columns=5)
    return figure


def errors_by_agreement(results: Results) -> Figure | None:
    if "words" not in results.tables:
        return None
    words = results.tables.frame(
        "words", ["trial", "best_head", "gold_head", "climb_share", "optimum_share"]
    ).dropna()
    if words.empty:
        return None
    places = pd.Series(
        pd.Index(results.summary.trial).get_indexer(words.trial.cat.categories)[words.trial.cat.codes],
        words.index,
    )
    numbers, names = _pooled(results, places, len(COLORS))
    is_wrong, lines = (words.best_head != words.gold_head).astype(float), numbers.groupby(numbers).groups
    figure, (row,) = new_figure(1, 2, 3.0 + legend_height(len(lines)), sharey=True)
    for axes, (column, who) in zip(
        row, (("climb_share", "climbs"), ("optimum_share", "optima")), strict=True
    ):
        bins = pd.Series(np.searchsorted(_AGREEMENT, words[column], side="right"), words.index)
        for own, color in zip(lines.values(), line_colors(len(lines)), strict=True):
            _binned_line(axes, words[column][own], is_wrong[own], bins[own], color)
        axes.set(
            xlabel=f"Share of {who} that agree with the best tree's head",
            xlim=(-0.03, 1.03),
            ylim=(-0.04, 1.04),
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    row[0].set_ylabel("Words whose head is wrong")
    line_legend(figure, [names[number] for number in lines])
    return figure
