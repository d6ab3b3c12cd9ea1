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
    SMALL_TEXT,
    Canvas,
    Series,
    count_axis,
    exponent,
    limits_from_one,
    mark_points,
    named_series,
    series_styles,
    wrapped,
)
from localopt.report.names import group_title
from localopt.report.results import Results, spread_out

LEAST_PER_BIN = 5
_MOST_PANELS = 6
_BINS_PER_BAND = 5
_AGREEMENT = [0, 0.2, 0.4, 0.6, 0.8, 0.95, 1]
_PANEL_HEIGHT = 135


def _pooled(results: Results, places: pd.Series, most: int) -> tuple[pd.Series, list[str]]:
    """A number for each row, by its trial's group or else its dataset, and the names of those numbers."""
    if len(results.groups) <= most:
        return pd.Series(results.group_of[places], places.index), list(map(group_title, results.groups))
    codes, datasets = pd.factorize(results.summary.dataset)
    titles = {group.dataset: group.title for group in results.groups}
    return pd.Series(codes[places], places.index), [f"{titles[dataset]}, all trials" for dataset in datasets]


def _binned_line(axes: Axes, x: pd.Series, y: pd.Series, bins: pd.Series, series: Series) -> None:
    groups = pd.DataFrame({"x": x, "y": y}).groupby(bins, observed=True)
    means = groups.mean()
    axes.plot(means.x, means.y, color=series.color, ls=series.dashes, lw=1.1)
    mark_points(axes, means.x, means.y, groups.size() < LEAST_PER_BIN, series)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def search_success(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Figure:
    numbers, names = _pooled(results, sentences.place, len(COLORS))
    powers, rates = pd.Series(exponent(sentences.optima), sentences.index), sentences.climb_success_rate
    step, lines = max(0.5, math.ceil(powers.max() / 14)), numbers.groupby(numbers).groups
    legend = named_series([names[number] for number in lines])
    figure, panels, width = canvas.panels(2, _PANEL_HEIGHT, legend, sharey=True)
    restarts = " or ".join(f"{number:,}" for number in results.restarts()[:4])
    shares = {
        f"Climbs that reach the best score{' found' if results.unproved.any() else ''}": rates,
        f"Sentences where one of {restarts} climbs does": (rates > 0).astype(float),
    }
    for axes, (title, values) in zip(panels, shares.items(), strict=True):
        for own, series in zip(lines.values(), series_styles(len(lines)), strict=True):
            _binned_line(axes, powers[own], values[own], np.ceil(powers[own] / step), series)
        axes.set(xlabel="Local optima", xlim=limits_from_one(powers.max()), ylim=(-0.04, 1.04))
        axes.set_title(wrapped(title, width), loc="left")
        count_axis(axes.xaxis, 6)
    return figure


def accuracy_by_count(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Figure:
    numbers, names = _pooled(results, sentences.place, _MOST_PANELS)
    present = np.unique(numbers)
    chosen = present[spread_out(len(present), _MOST_PANELS)]
    bands = length_bands(sentences.n_words).cat.remove_unused_categories()
    legend = named_series([f"{band} words" for band in bands.cat.categories])
    figure, panels, width = canvas.panels(len(chosen), _PANEL_HEIGHT, legend, may_be_narrow=True, sharey=True)
    for axes, number in zip(panels, chosen, strict=True):
        for band, series in zip(bands.cat.categories, series_styles(len(legend)), strict=True):
            own = sentences.loc[(numbers == number) & (bands == band), ["optima", "uas"]]
            if len(own):
                powers = pd.Series(exponent(own.optima), own.index)
                edges = np.quantile(powers, np.arange(1, _BINS_PER_BAND) / _BINS_PER_BAND)
                _binned_line(
                    axes, powers, own.uas, pd.Series(np.searchsorted(edges, powers), own.index), series
                )
        axes.set_title(wrapped(names[number], width, SMALL_TEXT), loc="left", size=SMALL_TEXT)
        axes.set_xlabel("Local optima")
        count_axis(axes.xaxis, 3 if width < 100 else 5)
    figure.supylabel("UAS of the best tree")
    return figure


def errors_by_agreement(results: Results, canvas: Canvas) -> Figure | None:
    if "words" not in results.tables:
        return None
    columns = ["trial", "best_head", "gold_head", "climb_share", "optimum_share"]
    words = results.tables.frame("words", columns).dropna()
    if words.empty:
        return None
    place_of_trial = pd.Index(results.summary.trial).get_indexer(words.trial.cat.categories)
    numbers, names = _pooled(
        results, pd.Series(place_of_trial[words.trial.cat.codes], words.index), len(COLORS)
    )
    is_wrong, lines = (words.best_head != words.gold_head).astype(float), numbers.groupby(numbers).groups
    legend = named_series([names[number] for number in lines])
    figure, panels, _ = canvas.panels(2, _PANEL_HEIGHT, legend, sharey=True)
    for axes, (column, who) in zip(
        panels, {"climb_share": "Climbs", "optimum_share": "Optima"}.items(), strict=True
    ):
        bins = pd.Series(np.searchsorted(_AGREEMENT, words[column], side="right"), words.index)
        for own, series in zip(lines.values(), series_styles(len(lines)), strict=True):
            _binned_line(axes, words[column][own], is_wrong[own], bins[own], series)
        axes.set(xlabel=f"{who} that agree on its head", xlim=(-0.03, 1.03), ylim=(-0.04, 1.04))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.supylabel("Words whose head is wrong")
    return figure
