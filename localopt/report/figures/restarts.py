"""The figure of how search improves with the number of restarts, for short and for long sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from localopt.analysis.restarts import LONG, SHORT
from localopt.measures.search import SHORT_SENTENCE
from localopt.report.figures.panels import GroupPanels
from localopt.report.figures.style import Drawn
from localopt.report.figures.ticks import count_axis, exponent, limits_around, number_axis, share_axis
from localopt.report.quantities import title_of
from localopt.report.results import Results

_BANDS = {SHORT: f"up to {SHORT_SENTENCE} words", LONG: f"over {SHORT_SENTENCE} words"}


def curves(results: Results, panels: GroupPanels) -> Iterator[Drawn]:
    """Plot the chance of finding the best tree against the number of restarts, if the run made climbs.

    If the trees that were found are not proved to be the highest-scoring, that chance is unknown. The plot
    then shows how far the score falls short of the best score found.
    """
    if "restarts" not in results.tables:
        return
    table = results.curves
    is_shown = table.metric == np.where(results.is_proved[table.group], "found_global", "score_gap")
    points = table.assign(
        part=pd.Categorical(table.length.map(_BANDS), list(_BANDS.values())),
        x=exponent(table.restarts),
        quantity=table.metric.map(title_of),
    )[is_shown].dropna(subset=["part", "mean"])
    if points.empty:
        return
    has_gaps = (points.metric == "score_gap").any()
    figure, drawn, note = panels.curves(
        points.sort_values("x", kind="stable"), "Restarts", sharey=not has_gaps
    )
    for axes, own in drawn:
        axes.set_xlim(limits_around(own.x, 0.3))
        count_axis(axes.xaxis, 4)
        (number_axis if own.metric.iloc[0] == "score_gap" else share_axis)(axes.yaxis)
    caption = (
        "The chance that at least one of this many climbs ends in the best tree. Bands are 95% intervals."
    )
    if has_gaps:
        caption += " Where best trees are not proved, a curve shows the mean gap to the best score found."
    yield Drawn("restarts", "What restarts find", caption + note, figure)
