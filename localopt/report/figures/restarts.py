"""The paper's curve: how the search improves with its restarts, for short and for long sentences."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from localopt.analysis.restarts import LONG, SHORT
from localopt.measures.search import SHORT_SENTENCE
from localopt.report.figures.style import Canvas, mark_lower_bounds, named_series, series_styles
from localopt.report.names import group_title
from localopt.report.results import Results, spread_out

MOST_LINES = 8

_BANDS = {SHORT: f"Up to {SHORT_SENTENCE} words", LONG: f"Over {SHORT_SENTENCE} words"}
_MEASURED = {"found_global_low": "Best tree found", "score_gap": "Score gap", "uas": "UAS"}
_ROW_HEIGHT = 92


def curves(results: Results, canvas: Canvas) -> Figure:
    """A column of panels for each band of lengths, and a line for each group of replicates."""
    table = results.curves.assign(group=results.group_of[results.curves.place])
    bands = [band for band in _BANDS if (table.length == band).any()]
    measured = [name for name in _MEASURED if table[name].notna().any()]
    if not table.best_is_certain.any():
        measured.remove("found_global_low")
    present = table.group.unique()
    groups = present[spread_out(len(present), MOST_LINES)]
    legend = named_series([group_title(results.groups[group]) for group in groups])
    figure, grid = canvas.figure(
        len(measured), len(bands), 30 + _ROW_HEIGHT * len(measured), legend, sharex=True
    )
    for band, panels in zip(bands, grid.T, strict=True):
        for group, series in zip(groups, series_styles(len(groups)), strict=True):
            own = table[(table.length == band) & (table.group == group)]
            means = own.groupby("restarts")[[*measured, "best_is_certain"]].mean()
            for name, axes in zip(measured, panels, strict=True):
                axes.plot(
                    means[name], color=series.color, ls=series.dashes, marker=series.marker, lw=1.1, ms=3
                )
                if name == "found_global_low" and (means.best_is_certain < 1).any():
                    mark_lower_bounds(axes, means.index, means[name], series.color)
        panels[0].set_title(_BANDS[band], loc="left")
        _restarts_axis(panels[-1], int(table.restarts.max()))
    for name, panels in zip(measured, grid, strict=True):
        panels[0].set_ylabel(_MEASURED[name])
        for axes in panels if name != "score_gap" else ():
            low, high = axes.get_ylim()
            axes.set_ylim(max(low, -0.02), min(high, 1 + 0.05 * (1 - low)))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _restarts_axis(axes: Axes, most: int) -> None:
    ticks = [10**power for power in range(len(str(most)))] if most >= 10 else sorted({1, most})
    axes.set(xscale="log", xlabel="Restarts")
    axes.minorticks_off()
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
