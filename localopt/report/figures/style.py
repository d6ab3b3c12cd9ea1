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
"""Okabe and Ito's palette, whose colours colour-blind readers can tell apart."""
INK, GREY = "#222222", "#7f7f7f"
MOST_NAMED = 8
"""The most lines that a figure's legend names."""
SMALL_TEXT = 7

_MARKERS = "osDPX*hp"
_DASHES: list[Any] = ["-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1))]
POINTS_PER_INCH = 72
_SANS_WIDTH = 1.13
"""The factor by which text in the figures' sans-serif font is wider than localopt's usual estimate."""
_LEGEND_LINE = 10.5
"""The height of one line of a legend, in points."""
_LEGEND_HANDLE = 34
"""The width, in points, that a legend's entry needs besides its text."""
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
    """A Matplotlib figure with its title, its caption, and the `name` that its exported files get.

    Once the figure has been exported, `png` holds its picture in Base64, for the report's page.
    """

    name: str
    title: str
    caption: str
    figure: Figure
    png: str = ""


class Series(NamedTuple):
    """The colour, marker and dashes of one plotted line. The last two identify it in black and white."""

    color: str
    marker: str = "o"
    dashes: Any = "-"

    def line(self, size: float = 3.5) -> dict[str, Any]:
        """Return the keyword arguments with which Matplotlib draws this line, with markers of this size."""
        return {
            "color": self.color,
            "marker": self.marker,
            "ls": self.dashes,
            "lw": 1.1,
            "ms": size,
            "mew": 0,
        }


def series_styles(n_lines: int) -> list[Series]:
    """Return a style for each of `n_lines` lines, cycling through the colours, markers and dashes.

    Use these for lines that do not belong to one dataset, and so do not take a dataset's colour.
    """
    return list(
        map(
            Series,
            itertools.islice(itertools.cycle(COLORS), n_lines),
            itertools.cycle(_MARKERS),
            itertools.cycle(_DASHES),
        )
    )


def shades(color: str, n_lines: int) -> list[Series]:
    """Return styles for several lines of one dataset: shades of its colour from dark to light."""
    colors = [
        to_hex(1 - strength * (1 - np.array(to_rgb(color)))) for strength in np.linspace(1, 0.45, n_lines)
    ]
    return list(map(Series, colors, itertools.cycle(_MARKERS), itertools.cycle(_DASHES)))


def dataset_colors(results: Results) -> list[str]:
    """Return a colour for each group of trials that repeat one experiment, chosen by the group's dataset.

    A dataset has the same colour in every figure.
    """
    numbers, _ = pd.factorize(np.array([group.dataset for group in results.groups], object))
    return [COLORS[number % len(COLORS)] for number in numbers]


def named_series(names: list[str], styles: list[Series]) -> list[tuple[str, Line2D]]:
    """Return a legend's entries for lines with these names and styles.

    If there are too many lines to name, only an evenly spaced selection gets entries.
    """
    shown = spread_out(len(names), MOST_NAMED)
    return [(names[index], Line2D([], [], **styles[index].line(4.5))) for index in shown]


def left_out(total: int, most: int, what: str) -> str:
    """Return a caption's remark that only `most` of `total` things are drawn, or "" if all of them are.

    `what` names the things, such as "panels".
    """
    return f" Only {most} of {total:,} {what} are drawn, evenly spread." if total > most else ""


def label_width(text: str, size: float = SMALL_TEXT) -> float:
    return text_width(text, size) * _SANS_WIDTH


def wrapped(text: str, width: float, size: float = 8, most_characters: int = 90) -> str:
    """Shorten a label to `most_characters`, and break it into lines of at most `width` points."""
    return "\n".join(wrap(shortened(text, most_characters), width, lambda line: label_width(line, size)))


class Canvas:
    """A maker of empty figures that are as wide as a paper's "column" or "page". All sizes are in points."""

    def __init__(self, width: str) -> None:
        self.width, self.is_column = WIDTHS[width], width == "column"
        self.most_panels = 8 if self.is_column else 12

    def figure(
        self, rows: int, columns: int, height: float, legend: Iterable[tuple[str, Any]] = (), **options: Any
    ) -> tuple[Figure, Any]:
        """Make a figure with a grid of empty panels and a legend under it, and return the figure and grid.

        `height` is that of the whole grid, in points. The legend's height is added to it.
        """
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
        """Make a figure of `n_panels` empty panels, each `height` points high, in as many columns as fit.

        Return the figure, its panels, and the width in points that a panel has for its title. Only the lowest
        panel of each column gets `x_label`.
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
    """Apply localopt's Matplotlib style inside a `with` block, in place of the user's own settings.

    Figures have to be both made and saved inside the block. If no installed font has some of their
    characters, one warning is issued at its end.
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
    """Return the fonts to use: Matplotlib's default, then installed ones for the scripts that it lacks."""
    return ["DejaVu Sans", *sorted(filter(_EXTRA_FONTS.fullmatch, get_font_names()))]


def export_figures(
    draw: Callable[[Canvas], Iterable[Drawn]], width: str
) -> tuple[list[Drawn], dict[str, bytes]]:
    """Call `draw` to make figures as wide as a paper's "column" or "page", and render them as files.

    Returns:
        The figures with their `png` filled in for an HTML page, and the PNG and PDF files by their names.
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
    """Return the bytes of a figure as a "png" or "pdf" file.

    The file holds no date, so that repeating a run gives the same bytes.
    """
    metadata: Mapping[str, Any] = (
        {"Software": None} if suffix == "png" else {"CreationDate": None, "Creator": None}
    )
    file = io.BytesIO()
    figure.savefig(file, format=suffix, dpi=220, metadata=metadata)
    return file.getvalue()


def _render(figure: Figure) -> dict[str, bytes]:
    engine = figure.get_layout_engine()
    if engine:  # Laying out takes longer than drawing, so it is done once for both formats.
        engine.execute(figure)
        figure.set_layout_engine(None)
    return {suffix: as_file(figure, suffix) for suffix in ("png", "pdf")}


def draw_band(
    axes: Axes, x: pd.Series, low: pd.Series, high: pd.Series, color: str, is_joined: bool = True
) -> None:
    """Draw the intervals from `low` to `high` as a band along `x`.

    An interval with no neighbour to be joined to is drawn as a bar. If `is_joined` is false, all are bars.
    """
    is_known = low.notna()
    has_neighbour = is_joined & (is_known.shift(1, fill_value=False) | is_known.shift(-1, fill_value=False))
    is_alone = is_known & ~has_neighbour
    if has_neighbour.any():
        axes.fill_between(x, low, high, color=color, alpha=0.16, lw=0)
    if is_alone.any():
        axes.vlines(x[is_alone], low[is_alone], high[is_alone], color=color, lw=3, alpha=0.3)


def mark_points(axes: Axes, x: Any, y: Any, rows: pd.DataFrame, size: float, marker: str = "o") -> None:
    """Draw a marker at each (x, y), styled by the matching row of `rows`.

    The column `color` gives the marker's colour. The marker is hollow if the column `estimated` is true. It
    is a hollow triangle if `at_least` is true, which means that the value is only a lower bound.
    """
    marks = rows.assign(x=np.asarray(x), y=np.asarray(y))
    for (at_least, estimated), own in marks.groupby(["at_least", "estimated"]):
        colors = own.color.tolist()
        style: dict[str, Any] = {"c": colors, "s": size, "lw": 0}
        if at_least or estimated:
            style = {"c": "white", "edgecolors": colors, "s": size + 5, "lw": 0.7}
        axes.scatter(own.x, own.y, marker="^" if at_least else marker, zorder=2.5, **style)


def notes_on_marks(rows: pd.DataFrame) -> str:
    """Return a caption's remarks on any values in `rows` that are drawn in a special way, or else "".

    These are unbounded intervals, estimates, lower bounds, and values of 0 optima, which have no marker.
    """
    notes = {
        " An interval that runs off the panel is open on that side.": np.isinf(rows[["low", "high"]]),
        " A hollow marker shows a value that rests on an estimated count.": rows.estimated & ~rows.at_least,
        " A triangle shows a value that is only a lower bound.": rows.at_least,
        " A count of 0 has no marker.": np.isinf(rows["mean"]),
    }
    return "".join(note for note, applies in notes.items() if np.any(applies))
