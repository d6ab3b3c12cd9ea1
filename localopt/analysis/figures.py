"""The report's figures. Their size depends on the number of trials, and not on that of sentences."""

import math
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from localopt.analysis.drawing import (
    COLORS,
    INK,
    count_axis,
    exponent,
    limits_from_one,
    mark_estimates,
    new_figure,
)
from localopt.analysis.line_figures import LEAST_PER_BIN, by_setting, search_success
from localopt.analysis.run import Run
from localopt.analysis.wording import bound_formula, shortened
from localopt.trees.theorem import bound

_MOST_TRIALS = 60
_MOST_POINTS = 4000
_MOST_INTERVALS = 400


class Drawn(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


def draw_all(run: Run) -> Iterator[Drawn]:
    wanted = ["trial", "dataset", "n_words", "status", "optima", "optima_low", "optima_high", "bound"]
    columns = run.sentences.columns.intersection([*wanted, "climb_success_rate", "found_global"])
    counted = run.sentences.loc[run.sentences.optima > 0, columns].astype({"n_words": int})
    if counted.empty:
        return
    trials = dict(list(counted.groupby("trial", sort=False)))
    shown = dict(list(trials.items())[:_MOST_TRIALS])
    cut = (
        f" Only the first {_MOST_TRIALS} of {len(trials):,} trials are drawn."
        if len(trials) > len(shown)
        else ""
    )
    single_root = {trial["name"]: trial["settings"]["count.single_root"] for trial in run.manifest["trials"]}
    yield Drawn(
        "optima_by_length",
        "Optima against sentence length",
        "Each point is a sentence, or several that would cover each other. The scale is logarithmic, "
        f"so an interval may be smaller than its marker.{cut}",
        _by_length(shown, single_root),
    )
    yield Drawn(
        "distribution",
        "Distribution and growth",
        "The bar spans the middle half of a trial's sentences, and the line all that have a tree. Growth "
        f"comes from a straight line fitted to the logarithms of the counts, so it needs two lengths.{cut}",
        _distribution(shown, run.summary.set_index("trial").loc[list(shown)]),
    )
    for setting in dict.fromkeys(name for trial in run.manifest["trials"] for name in trial["swept"]):
        caption = (
            f"Each line holds the other settings fixed, and more than {len(COLORS)} lines go unnamed. "
            "A hollow marker rests on an estimate."
        )
        yield Drawn(f"sweep_{setting}", f"Optima against {setting}", caption, by_setting(run, setting))
    if "climb_success_rate" in counted and len(searched := counted.dropna(subset="climb_success_rate")):
        caption = (
            "Sentences are grouped by their number of optima. A hollow marker stands for fewer than "
            f"{LEAST_PER_BIN} sentences."
        )
        yield Drawn(
            "search", "Search success against the number of optima", caption, search_success(searched)
        )


def _by_length(trials: dict[str, pd.DataFrame], single_root: dict[str, bool]) -> Figure:
    columns = len(trials) if len(trials) < 4 else 2 if len(trials) == 4 else 3 if len(trials) < 10 else 4
    rows = math.ceil(len(trials) / columns)
    figure, grid = new_figure(rows, columns, 0.7 + rows * {1: 4.0, 2: 2.9, 3: 2.4, 4: 1.95}[columns])
    # Trials of one dataset share their scales, so that they can be compared by eye.
    extents = pd.DataFrame([(t.dataset.iloc[0], t.n_words.max(), t.bound.max()) for t in trials.values()])
    extents = extents.groupby(0).max()
    for axes, (name, sentences) in zip(grid.flat, trials.items(), strict=False):
        longest, highest = extents.loc[sentences.dataset.iloc[0]]
        _length_panel(axes, sentences, int(longest), single_root[name])
        axes.set(xlim=(0, longest * 1.04 + 0.5), ylim=limits_from_one(math.log10(highest)))
        axes.set_title(
            textwrap.fill(shortened(name, 80), 110 // columns), loc="left", size=9 - (columns == 4)
        )
    for axes in grid.flat[len(trials) :]:
        axes.remove()
    figure.supxlabel("Words, n", size=9)
    figure.supylabel("Local optima", size=9)
    formulas = " or ".join(map(bound_formula, sorted({single_root[name] for name in trials})))
    legend = {f"bound, {formulas}": Line2D([], [], color=INK, lw=1), "exact": _marker(COLORS[0], "o")}
    if any((sentences.status == "estimated").any() for sentences in trials.values()):
        legend["estimate, with its 95% interval"] = _marker(COLORS[1], "D", hollow=True)
    figure.legend(legend.values(), legend, loc="outside upper right", ncols=3)
    return figure


def _length_panel(axes: Axes, sentences: pd.DataFrame, longest: int, single_root: bool) -> None:
    lengths = range(1, longest + 1)
    axes.plot(lengths, [math.log10(bound(n, single_root)) for n in lengths], color=INK, lw=1)
    exact = _thinned(sentences[sentences.status == "exact"], _MOST_POINTS)
    size, alpha = (5, 1.0) if len(exact) < 40 else (3, 0.45)
    axes.plot(exact.n_words, exponent(exact.optima), "o", color=COLORS[0], ms=size, mew=0, alpha=alpha)
    estimated = _thinned(sentences[sentences.status == "estimated"], _MOST_INTERVALS)
    ends = exponent(estimated.optima_low), exponent(estimated.optima_high)
    axes.vlines(estimated.n_words, *ends, color=COLORS[1], lw=1, zorder=3)
    axes.plot(
        estimated.n_words, exponent(estimated.optima), "D", color=COLORS[1], ms=3.5, mfc="none", mew=0.8
    )
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    count_axis(axes.yaxis)


def _thinned(sentences: pd.DataFrame, limit: int) -> pd.DataFrame:
    """One sentence per cell of a grid, so that an outlier is never dropped. The widest interval wins."""
    sentences = sentences.iloc[
        np.argsort((sentences.optima_low / sentences.optima_high).to_numpy(), kind="stable")
    ]
    cells = 512
    while len(sentences) > limit // 4 and (cells == 512 or len(sentences) > limit):
        x, y = sentences.n_words.to_numpy(), exponent(sentences.optima)
        places = np.round(x / x.max() * cells) * 1024 + np.round(y / max(y.max(), 1) * cells)
        sentences, cells = sentences[~pd.Series(places).duplicated().to_numpy()], cells // 2
    return sentences


def _marker(color: str, shape: str, hollow: bool = False) -> Line2D:
    return Line2D([], [], ls="", marker=shape, ms=5, color=color, mfc="white" if hollow else color)


def _distribution(trials: dict[str, pd.DataFrame], summary: pd.DataFrame) -> Figure:
    figure, ((counts, growth),) = new_figure(
        1, 2, 1.1 + 0.24 * len(trials), sharey=True, width_ratios=[3, 1.3]
    )
    places = np.arange(len(trials))
    quartiles = [np.percentile(t.optima, [0, 25, 75, 100], method="inverted_cdf") for t in trials.values()]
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
