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
from matplotlib.ticker import MaxNLocator, PercentFormatter

from localopt.analysis.drawing import (
    COLORS,
    INK,
    WIDTH,
    count_axis,
    exponent,
    limits_from_one,
    mark_estimates,
    new_figure,
)
from localopt.analysis.run import Run
from localopt.analysis.wording import bound_formula, shortened
from localopt.trees.theorem import bound

MOST_TRIALS = 60
_MOST_POINTS = 4000
_MOST_INTERVALS = 400
_LEAST_PER_BIN = 5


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
    shown = dict(list(trials.items())[:MOST_TRIALS])
    cut = (
        f" Only the first {MOST_TRIALS} of {len(trials):,} trials are drawn."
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
        caption = "Each line holds the other settings fixed. A hollow marker rests on an estimate."
        yield Drawn(f"sweep_{setting}", f"Optima against {setting}", caption, _by_setting(run, setting))
    if "climb_success_rate" in counted and len(searched := counted.dropna(subset="climb_success_rate")):
        caption = (
            "Sentences are grouped by their number of optima. A hollow marker stands for fewer than "
            f"{_LEAST_PER_BIN} sentences."
        )
        yield Drawn("search", "Search success against the number of optima", caption, _search(searched))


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


def _by_setting(run: Run, setting: str) -> Figure:
    swept = {trial["name"]: trial["swept"] for trial in run.manifest["trials"] if setting in trial["swept"]}
    summary = run.summary[run.summary.trial.isin(swept)]
    values = summary[setting]
    is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    codes, names = pd.factorize(values)
    summary = summary.assign(x=values.astype(float) if is_number else codes).sort_values("x", kind="stable")
    # Settings that move in step with this one, as zipped ones do, would leave a point per line.
    others = [name for name in dict.fromkeys(n for own in swept.values() for n in own) if name != setting]
    others = [name for name in others if (summary.groupby(["dataset", "x"])[name].nunique() > 1).any()]
    labels = [
        ", ".join(
            [
                row.dataset,
                *(f"{name}={swept[row.trial][name]}" for name in others if name in swept[row.trial]),
            ]
        )
        for row in summary.itertuples()
    ]
    lines = dict(list(summary.groupby(np.array(labels), sort=False)))
    panels = {"optima_p50": "Median optima", "optima_p90": "Optima at the 90th percentile"}
    panels |= {"uas": "UAS"} if "uas" in summary and summary.uas.notna().any() else {}
    figure, (row,) = new_figure(1, len(panels), 2.9 + _legend_height(len(lines)))
    for axes, (column, title) in zip(row, panels.items(), strict=True):
        for place, line in enumerate(lines.values()):
            color = COLORS[place] if len(lines) <= len(COLORS) else COLORS[0]
            y = line.uas if column == "uas" else exponent(line[column])
            axes.plot(line.x, y, color=color, lw=1.2)
            mark_estimates(axes, line.x, y, line.get(f"{column}_estimated", line.x * 0).fillna(False), color)
        if column == "uas":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.set_ylim(limits_from_one(np.nanmax([0, *exponent(summary.optima_p90)])))
            count_axis(axes.yaxis)
        axes.set_xlabel(setting)
        axes.set_title(title, loc="left")
        _setting_axis(axes, summary.x, None if is_number else [shortened(str(name), 22) for name in names])
    _line_legend(figure, list(lines))
    return figure


def _setting_axis(axes: Axes, x: pd.Series, names: list[str] | None) -> None:
    if names:
        every = math.ceil(len(names) / 12)
        axes.set_xticks(range(0, len(names), every), names[::every], rotation=30, ha="right")
        return
    if x.min() > 0 and x.max() >= 50 * x.min():
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.xaxis.set_major_formatter("{x:g}")
    elif (x % 1 == 0).all():
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _search(sentences: pd.DataFrame) -> Figure:
    by = "trial" if sentences.trial.nunique() <= len(COLORS) else "dataset"
    powers = exponent(sentences.optima)
    step = max(0.5, math.ceil(powers.max() / 14))
    shares = sentences[["climb_success_rate", "found_global"]].astype(float).assign(power=powers)
    lines = dict(list(shares.groupby(sentences[by], sort=False)))
    figure, (row,) = new_figure(1, 2, 3.0 + _legend_height(len(lines)), WIDTH, sharey=True)
    titles = {
        "climb_success_rate": "Climbs that reach the best score",
        "found_global": "Sentences where some climb does",
    }
    for axes, (column, title) in zip(row, titles.items(), strict=True):
        for place, line in enumerate(lines.values()):
            color = COLORS[place] if len(lines) <= len(COLORS) else COLORS[0]
            bins = line.groupby(np.ceil(line.power / step))
            means = bins.mean()
            axes.plot(means.power, means[column], color=color, lw=1.2)
            mark_estimates(axes, means.power, means[column], bins.size() < _LEAST_PER_BIN, color)
        axes.set(xlabel="Local optima", xlim=limits_from_one(powers.max()), ylim=(-0.04, 1.04))
        axes.set_title(title, loc="left")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        count_axis(axes.xaxis, 7)
    _line_legend(figure, [name if by == "trial" else f"{name}, all trials" for name in lines])
    return figure


def _legend_height(n_lines: int) -> float:
    return 0.2 * math.ceil(n_lines / 2) if n_lines <= len(COLORS) else 0.0


def _line_legend(figure: Figure, labels: list[str]) -> None:
    """More lines than colours share one colour, and need none."""
    if len(labels) <= len(COLORS):
        handles = [Line2D([], [], color=color, marker="o", ms=4) for color in COLORS[: len(labels)]]
        # Matplotlib would hide a label that starts with an underscore.
        texts = [f" {shortened(label, 60)}" for label in labels]
        figure.legend(handles, texts, loc="outside lower center", ncols=2)
