"""Figures with a panel for each group. The groups along a numeric axis share one, and are shaded by it."""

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


class GroupPanels:
    """Knows each group's panel and colour. Of several numeric axes, that with the most values shades."""

    def __init__(self, results: Results, axes: list[Axis], canvas: Canvas) -> None:
        self._canvas = canvas
        # An axis can shade only if it alone tells apart the groups of each line.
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
        """Give a figure, its titled panels with the rows that each shows, and a note for the caption.

        Rows are split by their `group`, and by the columns `by`. A `part` among those joins the title.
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
        """Each value has an equal stretch of the bar, so that it suits any spacing of the values."""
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
        """Draw a curve for each `group` and `part`, through its points' `x` and `mean`. Returns as `split`.

        The parts of a group are told apart by their dashes, or by their panels where groups are shaded. The
        points' `quantity` names the y axis.
        """
        parts = list(points.part.cat.remove_unused_categories().cat.categories)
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
            note += " Only the first, the middle and the last curve have their bands."
        return figure, panels, note + left_out(most, _MOST_CURVES, "curves in a panel")
