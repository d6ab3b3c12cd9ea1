"""The figures of a paired comparison."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from localopt.analysis.comparison import Comparison
from localopt.analysis.lengths import BANDS
from localopt.report.comparison import MEASURED
from localopt.report.figures.style import (
    COLORS,
    INK,
    PAPER_WIDTH,
    Drawn,
    legend_height,
    line_legend,
    new_figure,
)
from localopt.report.results import spread_out
from localopt.wording import shortened

_MOST_PAIRS = 24
_SHARES = {"fewer": COLORS[0], "equal": "#cccccc", "undecided": "#f0e442", "more": COLORS[1]}


def draw_comparison(comparison: Comparison) -> Iterator[Drawn]:
    cut = f" At most {_MOST_PAIRS} pairs are drawn." * (len(comparison.pairs) > _MOST_PAIRS)
    caption = f"B against A, where each pair reads “A → B”. Lines are 95% paired bootstrap intervals.{cut}"
    yield Drawn("differences", "The differences", caption, _differences(comparison))
    cut = f" At most {len(COLORS)} pairs are drawn." * (len(comparison.pairs) > len(COLORS))
    yield Drawn(
        "differences_by_length",
        "The differences by sentence length",
        f"B less A, with 95% intervals.{cut}",
        _by_length(comparison),
    )


def _measured(comparison: Comparison) -> list[str]:
    return [
        name
        for name in MEASURED
        if name == "log2_ratio" or (name in comparison.pairs and comparison.pairs[name].notna().any())
    ]


def _label(a: str, b: str, between: str = " ") -> str:
    return shortened(a, 44) if a == b else f"{shortened(a, 44)}{between}→ {shortened(b, 44)}"


def _differences(comparison: Comparison) -> Figure:
    pairs, names = (
        comparison.pairs.iloc[spread_out(len(comparison.pairs), _MOST_PAIRS)],
        _measured(comparison),
    )
    figure, ((shares, *others),) = new_figure(1, 1 + len(names), 1.2 + 0.4 * len(pairs), sharey=True)
    places, left = np.arange(len(pairs)), np.zeros(len(pairs))
    for name, color in _SHARES.items():
        if name != "undecided" or pairs.undecided.any():
            shares.barh(places, pairs[name] / pairs.sentences, 0.55, left, color=color, label=name)
            left = left + pairs[name] / pairs.sentences
    shares.set_yticks(
        places, [_label(a, b, "\n") for a, b in zip(pairs.trial_a, pairs.trial_b, strict=True)], size=8
    )
    shares.set(xlabel="Sentences, by optima in B", xlim=(0, 1), ylim=(len(pairs) - 0.5, -0.5))
    shares.xaxis.set_major_formatter(PercentFormatter(1))
    for axes, name in zip(others, names, strict=True):
        title, scale = MEASURED[name]
        axes.axvline(0, color=INK, lw=0.8)
        axes.hlines(
            places, pairs[f"{name}_low"] * scale, pairs[f"{name}_high"] * scale, color=COLORS[0], lw=1.5
        )
        axes.plot(pairs[name] * scale, places, "o", color=COLORS[0], ms=4)
        axes.set_xlabel(title)
        axes.tick_params(left=False)
    figure.legend(loc="outside upper right", ncols=4)
    return figure


def _by_length(comparison: Comparison) -> Figure:
    table, names = comparison.by_length, _measured(comparison)
    lines = list(table.groupby(["trial_a", "trial_b"], sort=False))
    lines, bands = (
        [lines[place] for place in spread_out(len(lines), len(COLORS))],
        [b for b in BANDS if b in set(table.words)],
    )
    figure, (row,) = new_figure(1, len(names), 2.5 + 2 * legend_height(len(lines)), PAPER_WIDTH)
    for axes, name in zip(row, names, strict=True):
        title, scale = MEASURED[name]
        axes.axhline(0, color=INK, lw=0.8)
        for place, ((_, own), color) in enumerate(zip(lines, COLORS, strict=False)):
            x = np.array(list(map(bands.index, own.words))) + (place - (len(lines) - 1) / 2) * 0.06
            axes.vlines(x, own[f"{name}_low"] * scale, own[f"{name}_high"] * scale, color=color, lw=1)
            axes.plot(x, own[name] * scale, "o-", color=color, ms=3.5, lw=1.2)
        axes.set_xticks(range(len(bands)), bands, size=8)
        axes.set_xlabel("Words")
        axes.set_title(title, loc="left")
    line_legend(figure, [_label(*pair) for pair, _ in lines], columns=1)
    return figure
