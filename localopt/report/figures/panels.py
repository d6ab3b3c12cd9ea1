"""Figures with a panel for each group of trials that repeat one experiment, such as under different seeds.

Groups that differ only in one numeric setting share a panel, and their colour shows that setting's value.
"""

from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_hex
from matplotlib.figure import Figure

from localopt.report.curves import Axis
from localopt.report.figures.style import (
    GREY,
    INK,
    SMALL_TEXT,
    Canvas,
    Series,
    dataset_colors,
    draw_band,
    left_out,
    named_series,
    shades,
    wrapped,
)
from localopt.report.figures.ticks import tick_text
from localopt.report.names import capitalised, group_title
from localopt.report.results import Results, spread_out

_MOST_CURVES = 24
_MOST_BANDS = 3
"""The most curves in one panel that are drawn with their 95% bands, since more would cover each other."""


class GroupPanels:
    """Assigns a panel and a colour to each group of trials that repeat one experiment, and draws the panels.

    Groups that differ only in one numeric setting, such as the training size, share a panel and are coloured
    by that setting. If there are several such settings, the one with the most values is used. If there is
    none, each group has its own panel, in its dataset's colour.
    """

    def __init__(self, results: Results, axes: list[Axis], canvas: Canvas) -> None:
        self._canvas = canvas
        # A setting can decide the colours only if the groups on each of its lines all differ in it.
        numeric = [a for a in axes if not a.ticks and all(x.is_unique for x in a.lines.values())]
        self._axis = max(numeric, key=lambda axis: len(axis.values), default=None)
        self._titles = list(map(group_title, results.groups))
        self._panel_of, self._rank_of = np.arange(len(self._titles)), np.zeros(len(self._titles), int)
        self.colors = np.array([GREY] * len(self._titles) if self._axis else dataset_colors(results))
        if self._axis:
            palette = matplotlib.colormaps["viridis"](np.linspace(0.9, 0, len(self._axis.values)))
            self._palette = np.array(list(map(to_hex, palette)))
            for title, x in self._axis.lines.items():
                self._titles[x.index[0]], self._panel_of[x.index] = title, x.index[0]
                self._rank_of[x.index] = np.searchsorted(self._axis.values, x)
                self.colors[x.index] = self._palette[self._rank_of[x.index]]

    def split(
        self,
        rows: pd.DataFrame,
        x_label: str,
        legend: Iterable[tuple[str, Any]],
        by: Iterable[str] = (),
        **options: Any,
    ) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]], str]:
        """Make a figure with empty, titled panels, and divide `rows` among them for the caller to plot.

        A row's panel is chosen by its column `group`, which numbers the experiment that it comes from, and by
        the columns named in `by`. If `by` includes "part", that column's value joins the panel's title.

        Return the figure, a list of (panel, its rows), and a caption's note if some panels were left out.
        """
        canvas, by = self._canvas, list(by)
        every = list(rows.assign(panel=self._panel_of[rows.group]).groupby(["panel", *by], observed=True))
        shown = [every[index][1] for index in spread_out(len(every), canvas.most_panels)]
        height = 140 if len(shown) < 3 and not canvas.is_column else 96
        figure, panels, width = canvas.panels(
            len(shown), height, x_label, legend, may_be_narrow=True, **options
        )
        for axes, own in zip(panels, shown, strict=True):
            names = [self._titles[own.panel.iloc[0]], own.part.iloc[0] if "part" in by else ""]
            title = wrapped(", ".join(filter(None, names)), width + 22, SMALL_TEXT)
            axes.set_title(title, loc="left", size=SMALL_TEXT)
        if self._axis:
            self._color_bar(figure, panels, self._axis)
        return figure, list(zip(panels, shown, strict=True)), left_out(len(every), len(shown), "panels")

    def _color_bar(self, figure: Figure, panels: list[Axes], axis: Axis) -> None:
        """Add a colour bar that shows which colour stands for which value of the setting in `axis`.

        Each value gets an equal length of the bar, so the bar is readable however the values are spaced.
        """
        n_values, is_column = len(axis.values), self._canvas.is_column
        scale = ScalarMappable(Normalize(-0.5, n_values - 0.5), ListedColormap(self._palette))
        location, pad = ("top", 0.01) if is_column else ("right", 0.02)
        bar = figure.colorbar(scale, ax=panels, location=location, pad=pad, aspect=28)
        ranks = spread_out(n_values, 5)
        bar.set_ticks(ranks, labels=[tick_text(axis.values[rank]) for rank in ranks])
        bar.set_label(wrapped(capitalised(axis.title), 130, most_characters=50))

    def curves(
        self, points: pd.DataFrame, x_label: str, **options: Any
    ) -> tuple[Figure, list[tuple[Axes, Any]], str]:
        """Plot curves, and return the figure, a list of (panel, its points), and a note for the caption.

        `points` has the columns `x` and `mean` for the coordinates, `low` and `high` for the bands, and
        `quantity` for the y axis's name. There is one curve per pair of `group` (the number of an experiment)
        and `part` (a subset of its data, such as the short sentences).
        """
        parts = list(points.part.cat.remove_unused_categories().cat.categories)
        # A group's parts differ in their dashes, or get separate panels if colour already shows a setting.
        legend = [] if self._axis or len(parts) == 1 else named_series(parts, shades(INK, len(parts)))
        by = ["quantity", "part"] if self._axis else ["quantity"]
        figure, panels, note = self.split(points, x_label, legend, by, **options)
        has_one_quantity = points.quantity.nunique() == 1
        for axes, own in panels:
            groups = sorted(own.group.unique(), key=self._rank_of.__getitem__)
            groups = [groups[index] for index in spread_out(len(groups), _MOST_CURVES)]
            banded = [groups[index] for index in spread_out(len(groups), _MOST_BANDS)]
            for (group, part), curve in own[own.group.isin(groups)].groupby(["group", "part"], observed=True):
                color = self.colors[group]
                series = Series(color) if self._axis else shades(color, len(parts))[parts.index(part)]
                axes.plot(curve.x, curve["mean"], **series.line(size=1.8 if len(groups) > 5 else 2.8))
                if group in banded:
                    draw_band(axes, curve.x, curve.low, curve.high, series.color)
            axes.set_ylabel("" if has_one_quantity else own.quantity.iloc[0])
        if has_one_quantity:
            figure.supylabel(points.quantity.iloc[0])
        most = max(own.group.nunique() for _, own in panels)
        if most > _MOST_BANDS:
            note += " Bands are drawn only for the first, the middle and the last curve of a panel."
        return figure, panels, note + left_out(most, _MOST_CURVES, "curves in a panel")
