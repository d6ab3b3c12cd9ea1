"""What the figures share: their size and style, their marks and bands, their legends, and their files.

A figure is drawn at the width that it will have in print. Where panels do not fit side by side they go under
each other, so no text is ever smaller than 7 points.
"""

import base64
import contextlib
import functools
import io
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D

from localopt.report.results import Results, spread_out
from localopt.report.widths import WIDTHS, text_width, wrap
from localopt.wording import shortened

COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#7f7f7f"]
"""Okabe and Ito's, which stay apart for colour-blind readers."""
INK, GREY = "#222222", "#7f7f7f"
MOST_NAMED = 8
SMALL_TEXT = 7

_MARKERS = "osDPX*hp"
_DASHES: list[Any] = ["-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1))]
POINTS_PER_INCH = 72
_SANS_WIDTH = 1.13
"""How much wider the figures' font is than `text_width` says."""
_LEGEND_LINE = 10.5
_LEGEND_HANDLE = 34
_STYLE = {
    "text.parse_math": False,  # A trial's name may hold a dollar sign.
    "pdf.fonttype": 42,  # Publishers refuse the default, which is Type 3.
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "xtick.labelsize": SMALL_TEXT,
    "ytick.labelsize": SMALL_TEXT,
    "legend.fontsize": SMALL_TEXT,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ebebeb",
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "hatch.linewidth": 0.5,
}
_MISSING_GLYPH = r"Glyph (\d+) .*missing"
_EXTRA_FONTS = re.compile(
    "Noto Sans (CJK JP|SC|JP|KR|Bengali|Devanagari|Ethiopic|Tamil|Telugu|Thai)"
    "|Arial Unicode MS|Microsoft YaHei|Nirmala UI|Droid Sans Fallback"
)


class Drawn(NamedTuple):
    """A figure, with the name of its files. Once it is exported, `png` has its picture in Base64."""

    name: str
    title: str
    caption: str
    figure: Figure
    png: str = ""


class Series(NamedTuple):
    """How one line looks. Its marker and its dashes tell it from the others without colour."""

    color: str
    marker: str = "o"
    dashes: Any = "-"

    def line(self, size: float = 3.5) -> dict[str, Any]:
        """Give the options that draw this line, with markers of this size."""
        return {
            "color": self.color,
            "marker": self.marker,
            "ls": self.dashes,
            "lw": 1.1,
            "ms": size,
            "mew": 0,
        }


def series_styles(n_lines: int) -> list[Series]:
    """For lines that stand for no one dataset."""
    return list(
        map(
            Series,
            itertools.islice(itertools.cycle(COLORS), n_lines),
            itertools.cycle(_MARKERS),
            itertools.cycle(_DASHES),
        )
    )


def shades(color: str, n_lines: int) -> list[Series]:
    """For several lines of one dataset: its colour, from dark to light."""
    colors = [
        to_hex(1 - strength * (1 - np.array(to_rgb(color)))) for strength in np.linspace(1, 0.45, n_lines)
    ]
    return list(map(Series, colors, itertools.cycle(_MARKERS), itertools.cycle(_DASHES)))


def dataset_colors(results: Results) -> list[str]:
    """Give each group the colour that its dataset has in every figure."""
    numbers, _ = pd.factorize(np.array([group.dataset for group in results.groups], object))
    return [COLORS[number % len(COLORS)] for number in numbers]


def named_series(names: list[str], styles: list[Series]) -> list[tuple[str, Line2D]]:
    """Give a legend's entries for these lines, or for as many of them as it can hold."""
    shown = spread_out(len(names), MOST_NAMED)
    return [(names[index], Line2D([], [], **styles[index].line(4.5))) for index in shown]


def left_out(total: int, most: int, what: str) -> str:
    """Give the sentence for a caption that says how many panels or lines are drawn, unless all are."""
    return f" Only {most} of {total:,} {what} are drawn, evenly spread." if total > most else ""


def label_width(text: str, size: float = SMALL_TEXT) -> float:
    return text_width(text, size) * _SANS_WIDTH


def wrapped(text: str, width: float, size: float = 8, most_characters: int = 90) -> str:
    """A user's text on as many lines as this width in points calls for."""
    return "\n".join(wrap(shortened(text, most_characters), width, lambda line: label_width(line, size)))


class Canvas:
    """Makes figures of one width. All its sizes are in points."""

    def __init__(self, width: str) -> None:
        self.width, self.is_column = WIDTHS[width], width == "column"
        self.most_panels = 8 if self.is_column else 12

    def figure(
        self, rows: int, columns: int, height: float, legend: Iterable[tuple[str, Any]] = (), **options: Any
    ) -> tuple[Figure, Any]:
        """A grid of panels of this height in all, with the legend under it."""
        entries = list(legend)
        # Matplotlib would hide a label that starts with an underscore.
        labels = [" " + wrapped(label, self.width - 2 * _LEGEND_HANDLE, SMALL_TEXT) for label, _ in entries]
        widest = max((label_width(line) for label in labels for line in label.splitlines()), default=0)
        legend_columns = max(min(int((self.width - 10) // (widest + _LEGEND_HANDLE)), len(labels)), 1)
        legend_lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / legend_columns)
        size = self.width / POINTS_PER_INCH, (height + _LEGEND_LINE * legend_lines) / POINTS_PER_INCH
        figure = Figure(figsize=size, layout="constrained")
        grid = figure.subplots(rows, columns, squeeze=False, **options)
        if entries:
            figure.legend(
                [handle for _, handle in entries], labels, loc="outside lower center", ncols=legend_columns
            )
        return figure, grid

    def panels(
        self,
        n_panels: int,
        height: float,
        x_label: str,
        legend: Iterable[tuple[str, Any]] = (),
        may_be_narrow: bool = False,
        **options: Any,
    ) -> tuple[Figure, list[Axes], float]:
        """Make panels of this height each, in as many columns as fit, and also give the width of a title.

        The lowest panel of each column names the x axis.
        """
        if self.is_column:
            columns = 2 if may_be_narrow and n_panels > 2 else 1
        else:
            columns = 2 if n_panels == 4 else 4 if may_be_narrow and n_panels > 6 else min(n_panels, 3)
        rows = math.ceil(n_panels / columns)
        figure, grid = self.figure(rows, columns, 28 + rows * height, legend, **options)
        for unused in grid.flat[n_panels:]:
            unused.remove()
        panels, width = list(grid.flat[:n_panels]), self.width / columns - 45
        for axes in panels[-columns:]:
            axes.set_xlabel(wrapped(x_label, width, most_characters=50))
        return figure, panels, width


@contextlib.contextmanager
def figure_style() -> Iterator[None]:
    """Figures are made and saved within this, whatever the user's own settings of Matplotlib are.

    Warns once if some characters are in no font.
    """
    style: list[Any] = ["default", _STYLE | {"font.family": _fonts()}]
    with matplotlib.style.context(style), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        warnings.filterwarnings("always", _MISSING_GLYPH)
        yield
    missing: dict[str, None] = {}
    for warning in caught:
        glyph = re.match(_MISSING_GLYPH, str(warning.message))
        if glyph:
            missing[chr(int(glyph[1]))] = None
        else:
            warnings.warn(warning.message, stacklevel=1)
    if missing:
        warnings.warn(
            f"no installed font has {' '.join(list(missing)[:8])}, so PDF and PNG files show boxes there. "
            "Install the Noto Sans font of that script, or save a sentence as .svg, .tex or .html",
            stacklevel=1,
        )


@functools.cache
def _fonts() -> list[str]:
    """Matplotlib's own font, and then the installed ones that have the scripts which it lacks."""
    return ["DejaVu Sans", *sorted(filter(_EXTRA_FONTS.fullmatch, get_font_names()))]


def export_figures(
    draw: Callable[[Canvas], Iterable[Drawn]], width: str
) -> tuple[list[Drawn], dict[str, bytes]]:
    """Draw some figures at their width in print. A web page shows the same pictures.

    Returns:
        The figures for the page, and the PNG and PDF files by their names.
    """
    shown = []
    exports: dict[str, bytes] = {}
    with figure_style():
        for drawn in draw(Canvas(width)):
            files = _render(drawn.figure)
            shown.append(drawn._replace(png=base64.b64encode(files["png"]).decode()))
            exports |= {f"{drawn.name}.{suffix}": content for suffix, content in files.items()}
    return shown, exports


def as_file(figure: Figure, suffix: str) -> bytes:
    """The figure as "png" or "pdf". It holds no date, so that a repeated run gives the same bytes."""
    metadata: Mapping[str, Any] = (
        {"Software": None} if suffix == "png" else {"CreationDate": None, "Creator": None}
    )
    file = io.BytesIO()
    figure.savefig(file, format=suffix, dpi=220, metadata=metadata)
    return file.getvalue()


def _render(figure: Figure) -> dict[str, bytes]:
    engine = figure.get_layout_engine()
    if engine:  # Laying out takes longer than drawing, so it is done once.
        engine.execute(figure)
        figure.set_layout_engine(None)
    return {suffix: as_file(figure, suffix) for suffix in ("png", "pdf")}


def draw_band(
    axes: Axes, x: pd.Series, low: pd.Series, high: pd.Series, color: str, is_joined: bool = True
) -> None:
    """Draw intervals as a band. One that has no neighbour to be joined to is drawn as a bar."""
    is_known = low.notna()
    has_neighbour = is_joined & (is_known.shift(1, fill_value=False) | is_known.shift(-1, fill_value=False))
    is_alone = is_known & ~has_neighbour
    if has_neighbour.any():
        axes.fill_between(x, low, high, color=color, alpha=0.16, lw=0)
    if is_alone.any():
        axes.vlines(x[is_alone], low[is_alone], high[is_alone], color=color, lw=3, alpha=0.3)


def mark_points(axes: Axes, x: Any, y: Any, rows: pd.DataFrame, size: float, marker: str = "o") -> None:
    """Mark some rows in their `color`. One that is `estimated` is hollow, and one `at_least` a triangle."""
    marks = rows.assign(x=np.asarray(x), y=np.asarray(y))
    for (at_least, estimated), own in marks.groupby(["at_least", "estimated"]):
        colors = own.color.tolist()
        style: dict[str, Any] = {"c": colors, "s": size, "lw": 0}
        if at_least or estimated:
            style = {"c": "white", "edgecolors": colors, "s": size + 5, "lw": 0.7}
        axes.scatter(own.x, own.y, marker="^" if at_least else marker, zorder=2.5, **style)


def notes_on_marks(rows: pd.DataFrame) -> str:
    """Give the sentences for a caption that explain how these rows of the groups table are drawn."""
    notes = {
        " An interval that runs off the panel is open on that side.": np.isinf(rows[["low", "high"]]),
        " A hollow marker rests on an estimate.": rows.estimated & ~rows.at_least,
        " A triangle is only a lower bound.": rows.at_least,
        " A count of 0 has no marker.": np.isinf(rows["mean"]),
    }
    return "".join(note for note, applies in notes.items() if np.any(applies))
