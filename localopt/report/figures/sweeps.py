"""The figures that plot the number of optima, the success of search and the accuracy against a setting."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from localopt.report.curves import Axis
from localopt.report.figures.style import (
    MOST_NAMED,
    Canvas,
    Drawn,
    Series,
    dataset_colors,
    draw_band,
    label_width,
    left_out,
    mark_points,
    named_series,
    notes_on_marks,
    shades,
    wrapped,
)
from localopt.report.figures.ticks import count_axis, limits_around, share_axis, tick_text, value_axis
from localopt.report.names import capitalised
from localopt.report.quantities import title_of
from localopt.report.results import Results, spread_out
from localopt.wording import shortened

_MOST_LINES = 40
_MOST_NAMES = 7
_METRICS = ["multiple_optima", "log2_optima_p50", "log2_optima_p90", "climb_success_rate", "uas", "las"]


def by_settings(results: Results, axes: list[Axis], canvas: Canvas) -> Iterator[Drawn]:
    """Yield a figure of the run's results against each setting in `axes`, such as the training size.

    A figure has a panel for each main metric that the run has, such as UAS or the median number of optima.
    """
    metrics = [metric for metric in _METRICS if results.figures(metric)["mean"].notna().any()]
    names: list[str] = []
    for axis in axes if metrics else []:
        # The user's name for a label becomes a file name, so it must not hold a slash or a dot.
        name = "sweep_" + re.sub(r"[^\w-]", "_", axis.name)[:60]
        names.append(f"{name}_{len(names)}" if name in names else name)
        yield _by_setting(results, metrics, axis, canvas, names[-1])


def _by_setting(results: Results, metrics: list[str], axis: Axis, canvas: Canvas, name: str) -> Drawn:
    lines = dict(list(axis.lines.items())[index] for index in spread_out(len(axis.lines), _MOST_LINES))
    styles = _styles(results, list(lines.values()))
    legend = named_series(list(lines), styles) if len(lines) > 1 else []
    height = (82 if canvas.is_column else 106) + (15 if axis.ticks else 0)
    figure, panels, width = canvas.panels(
        len(metrics), height, capitalised(axis.title), legend, sharex=canvas.is_column
    )
    groups = [group for x in lines.values() for group in x.index]
    figures = [results.figures_to_draw(metric, groups) for metric in metrics]
    for axes, metric, rows in zip(panels, metrics, figures, strict=True):
        is_count = metric.startswith("log2_")
        axes.set_ylim(limits_around(rows[["mean", "low", "high"]], 0.5 if is_count else 0.001))
        (count_axis if is_count else share_axis)(axes.yaxis)
        _setting_axis(axes, axis, width)
        for index, (x, series) in enumerate(zip(lines.values(), styles, strict=True)):
            # If the setting's values are not numbers, the lines' bars are shifted to stand side by side.
            shift = (index - (len(lines) - 1) / 2) * 0.5 / len(lines) if axis.ticks else 0
            _line(axes, x + shift, rows.loc[x.index], series, is_joined=not axis.ticks)
        axes.set_title(wrapped(title_of(metric, all(results.is_proved[groups])), width + 35), loc="left")
    over = "the sentences and the replicates" if results.has_replicates else "the sentences"
    caption = f"{'Bars' if axis.ticks else 'Bands'} are 95% intervals over {over}."
    caption += notes_on_marks(pd.concat(figures)) + left_out(len(axis.lines), len(lines), "lines")
    if len(lines) > MOST_NAMED:
        caption += f" The legend names only {MOST_NAMED} lines. The others have the shades in between."
    return Drawn(name, f"The results against {axis.title}", caption, figure)


def _styles(results: Results, lines: list[pd.Series]) -> list[Series]:
    """Return a colour, marker and dashes for each line. A dataset's lines get shades of one colour."""
    colors = np.take(dataset_colors(results), [x.index[0] for x in lines]).tolist()
    unused = {color: iter(shades(color, colors.count(color))) for color in colors}
    return [next(unused[color]) for color in colors]


def _line(axes: Axes, x: pd.Series, rows: pd.DataFrame, series: Series, is_joined: bool) -> None:
    """Draw one line of a metric against a setting: the mean and interval in each of `rows`, at its `x`.

    The panel's y limits must already be set, since an unbounded interval is drawn running off the panel. A
    value that is only a lower bound is not joined to its neighbours, since the line could show a fall where
    the true value rises.
    """
    bottom, top = axes.get_ylim()
    far = 3 * (top - bottom)
    low, high = (end.clip(bottom - far, top + far) for end in (rows.low, rows.high))
    draw_band(axes, x, low, high, series.color, is_joined)
    if is_joined:
        axes.plot(x, rows["mean"].mask(rows.at_least), **series._replace(marker="").line())
    mark_points(
        axes, x, rows["mean"], rows.assign(color=series.color), 20 if len(x) < 12 else 8, series.marker
    )


def _setting_axis(axes: Axes, axis: Axis, width: float) -> None:
    """Set up an x axis that shows a setting, with ticks at as many of its values as fit in `width` points."""
    if axis.ticks:
        indices = spread_out(len(axis.ticks), _MOST_NAMES)
        texts = [shortened(axis.ticks[index], 16) for index in indices]
        if len(set(texts)) < len(texts):  # Shortening made some names equal, so number them.
            texts = [f"{index + 1}: {text}" for index, text in zip(indices, texts, strict=True)]
        fits = max(map(label_width, texts)) * len(texts) < width
        axes.set_xticks(indices, texts, rotation=0 if fits else 90)
        axes.set_xlim(-0.5, len(axis.ticks) - 0.5)
        return
    x = axis.values
    if x[0] >= 0 and x[-1] >= max(3 * np.median(x), 8 * x[x > 0][0]):  # The values would crowd at the left.
        axes.set_xscale("symlog", linthresh=x[x > 0][0], linscale=0.4)
        axes.minorticks_off()
    widest = max(label_width(tick_text(value)) for value in x)
    value_axis(axes.xaxis, x.tolist(), 0.9 * width / max(widest + 4, 22))
