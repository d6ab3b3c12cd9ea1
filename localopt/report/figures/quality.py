"""The figures that show whether local optima matter to a parser.

They plot accuracy and the success of search against the number of optima, and a word's errors against how
many climbs and optima agree on its head.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from localopt.analysis.binned import binned_shares, even_bins
from localopt.report.figures.panels import GroupPanels
from localopt.report.figures.style import Drawn
from localopt.report.figures.ticks import count_axis, exponent, limits_around, share_axis
from localopt.report.quantities import title_of
from localopt.report.results import Results

_AGREEMENT = [0, 0.2, 0.4, 0.6, 0.8, 0.95, 1]
"""The edges of the bins for the share of climbs or optima that agree with the best tree on a word's head."""
_SOURCES = {"climb_share": "among climbs", "optimum_share": "among optima"}
_LENGTHS = {"up to 10 words": 10, "11 to 20 words": 20, "21 to 30 words": 30, "over 30 words": np.inf}
_EVERY_REPLICATE = " A point is drawn only if every replicate has a value for it."


def by_count(results: Results, panels: GroupPanels) -> Iterator[Drawn]:
    """Yield plots of UAS, and of how often one climb finds the best tree, against the number of optima.

    A plot is left out if the run has no data for it.
    """
    counted = results.counted[results.counted.optima > 0].reindex(
        columns=["trial_index", "group", "n_words", "optima", "uas", "climb_success_rate"]
    )
    lengths = pd.cut(counted.n_words, [0, *_LENGTHS.values()], labels=list(_LENGTHS))
    accuracy = counted.assign(part=lengths, weight=counted.n_words)
    search = counted.assign(part=pd.Categorical([""] * len(counted)), weight=1)
    caption = "Each point is a mean over sentences with similar numbers of optima. Bands are 95% intervals."
    if results.total("at_least"):
        caption += " Sentences with only a lower bound are left out."
    if results.has_replicates:
        caption += _EVERY_REPLICATE
    for name, metric, rows, n_bins in (
        ("accuracy", "uas", accuracy, 4),
        ("search", "climb_success_rate", search, 10),
    ):
        rows = rows.assign(x=exponent(rows.optima), share=rows[metric]).dropna(subset="share")
        points = binned_shares(rows.assign(bin=even_bins(rows, n_bins)), results.group_of)
        if len(points):
            quantity = title_of(metric, all(results.is_proved))
            figure, drawn, note = panels.curves(
                points.assign(quantity=quantity), title_of("optima"), sharey=True
            )
            for axes, own in drawn:
                axes.set_xlim(limits_around([0, *own.x], 0.5))
                count_axis(axes.xaxis, 4)
                share_axis(axes.yaxis)
            yield Drawn(name, f"{name.capitalize()} against the number of optima", caption + note, figure)


def errors_by_agreement(results: Results, panels: GroupPanels) -> Iterator[Drawn]:
    """Plot how often a word's head in the best tree is wrong, against the agreement on that head.

    The agreement is the share of the climbs, or of the local optima, that give the word the same head.
    """
    if "words" not in results.tables:
        return
    words = results.numbered("words", ["best_head", "gold_head", *_SOURCES]).dropna()
    rows = words.assign(share=words.best_head != words.gold_head, weight=1).melt(
        ["trial_index", "group", "share", "weight"], list(_SOURCES), "part", "x"
    )
    parts = pd.Categorical(rows.part.map(_SOURCES), list(_SOURCES.values()))
    bins = np.searchsorted(_AGREEMENT, rows.x, side="right")
    points = binned_shares(rows.assign(part=parts, bin=bins), results.group_of)
    if points.empty:
        return
    figure, drawn, note = panels.curves(
        points.assign(quantity=title_of("wrong_heads")), title_of("agreement"), sharey=True
    )
    for axes, _ in drawn:
        axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
        share_axis(axes.xaxis, 3)
        share_axis(axes.yaxis)
    caption = (
        "A word's agreement is the share of the climbs, or of the optima, that give it the same head as the "
        "best tree. The bands are 95% intervals that treat the words as independent."
    )
    caption += _EVERY_REPLICATE if results.has_replicates else ""
    yield Drawn("agreement", "Errors against agreement with the best tree's head", caption + note, figure)
