"""The paper's curve: how the search improves with its restarts, for short and for long sentences."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from localopt.analysis.restarts import LONG, SHORT
from localopt.measures.search import SHORT_SENTENCE
from localopt.report.figures.style import INK, Canvas, color_of, named_series, shades
from localopt.report.results import Results

_BANDS = {SHORT: f"up to {SHORT_SENTENCE} words", LONG: f"over {SHORT_SENTENCE} words"}


def curves(results: Results, canvas: Canvas) -> Figure:
    """A group whose best trees are not all proved shows its score gap, since that is what is known."""
    table = results.curves.dropna(subset="mean")
    legend = named_series(list(_BANDS.values()), shades(INK, len(_BANDS)))
    are_all_proved = bool(results.is_proved.all())
    figure, panels = canvas.group_panels(results, table.group, legend, sharey=are_all_proved)
    for group, axes in panels.items():
        rows, is_proved = table[table.group == group], results.is_proved[group]
        for band, series in zip(_BANDS, shades(color_of(results, group), len(_BANDS)), strict=True):
            metric = "found_global" if is_proved else "score_gap"
            means = rows[(rows.length == band) & (rows.metric == metric)].set_index("restarts")
            line = means["mean"]
            axes.plot(
                line,
                color=series.color,
                ls=series.dashes,
                marker=series.marker if is_proved else "",
                lw=1.1,
                ms=2.5,
            )
            if is_proved:
                ends = means.low, means.high
                axes.fill_between(means.index, *ends, color=series.color, alpha=0.25, lw=0)
                axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        most = int(rows.restarts.max())
        ticks = [10**power for power in range(len(str(most)))] if most >= 10 else sorted({1, most})
        axes.set(xscale="log", xlabel="Restarts")
        axes.minorticks_off()
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        if not are_all_proved:
            axes.set_ylabel("Best tree found" if is_proved else "Score gap")
    if are_all_proved:
        figure.supylabel("Best tree found")
    return figure
