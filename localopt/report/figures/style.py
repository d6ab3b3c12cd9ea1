"""What the figures share: their size and style, their axis of counts, their legends, and their files.

A figure is drawn at the width that it will have in print. Where panels do not fit side by side they go under
each other, so no text is ever smaller than 7 points.
"""

import base64
import bisect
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
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from localopt.report.names import group_title
from localopt.report.results import Results, spread_out
from localopt.report.widths import WIDTHS, text_width, wrap
from localopt.wording import shortened

COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#7f7f7f"]
"""Okabe and Ito's, which stay apart for colour-blind readers."""
INK = "#222222"
MOST_NAMED = 8
SMALL_TEXT = 7

_MARKERS = "osDvPX*h"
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
    "hatch.linewidth": 0.5,
}
_MISSING_GLYPH = r"Glyph (\d+) .*missing"
_EXTRA_FONTS = re.compile(
    "Noto Sans (CJK JP|SC|JP|KR|Bengali|Devanagari|Ethiopic|Tamil|Telugu|Thai)"
    "|Arial Unicode MS|Microsoft YaHei|Nirmala UI|Droid Sans Fallback"
)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Drawn(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


class Embedded(NamedTuple):
    name: str
    title: str
    caption: str
    png: str


class Series(NamedTuple):
    """How one line looks. Its marker and its dashes tell it from the others without colour."""

    color: str
    marker: str = "o"
    dashes: Any = "-"

    def handle(self, line: bool = True, hollow: bool = False) -> Line2D:
        face = "white" if hollow else self.color
        dashes = self.dashes if line else ""
        return Line2D([], [], color=self.color, marker=self.marker, ls=dashes, lw=1.1, ms=4, mfc=face)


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


def color_of(results: Results, group: int) -> str:
    """A dataset has the same colour in every figure."""
    datasets = list(dict.fromkeys(other.dataset for other in results.groups))
    return COLORS[datasets.index(results.groups[group].dataset) % len(COLORS)]


def named_series(names: list[str], styles: list[Series]) -> list[tuple[str, Line2D]]:
    return [(names[index], styles[index].handle()) for index in spread_out(len(names), MOST_NAMED)]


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
        legend: Iterable[tuple[str, Any]] = (),
        may_be_narrow: bool = False,
        **options: Any,
    ) -> tuple[Figure, list[Axes], float]:
        """Panels of this height each, in as many columns as fit. Also gives the width of a panel's title."""
        if self.is_column:
            columns = 2 if may_be_narrow and n_panels > 2 else 1
        else:
            columns = 2 if n_panels == 4 else 4 if may_be_narrow and n_panels > 6 else min(n_panels, 3)
        rows = math.ceil(n_panels / columns)
        figure, grid = self.figure(rows, columns, 16 + rows * height, legend, **options)
        for unused in grid.flat[n_panels:]:
            unused.remove()
        return figure, list(grid.flat[:n_panels]), self.width / columns - 45

    def group_panels(
        self, results: Results, groups: Any, legend: Iterable[tuple[str, Any]], **options: Any
    ) -> tuple[Figure, dict[int, Axes]]:
        """A titled panel for each of these groups, by its number, or for as many as fit."""
        present = np.unique(groups)
        shown = present[spread_out(len(present), self.most_panels)].tolist()
        height = 170 if len(shown) == 1 and not self.is_column else 120
        figure, panels, width = self.panels(len(shown), height, legend, may_be_narrow=True, **options)
        for axes, number in zip(panels, shown, strict=True):
            title = wrapped(group_title(results.groups[number]), width + 15, SMALL_TEXT)
            axes.set_title(title, loc="left", size=SMALL_TEXT)
        return figure, dict(zip(shown, panels, strict=True))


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
    draw: Callable[[Canvas], Iterable[Drawn]], width: str | None
) -> tuple[list[Embedded], dict[str, bytes]]:
    """Draw some figures for a web page and, if a width is given, for print.

    Returns:
        The figures for the page, and the PNG and PDF files for print by their names.
    """
    embedded = []
    exports: dict[str, bytes] = {}
    with figure_style():
        for canvas_width in dict.fromkeys(["page", width or "page"]):
            for name, title, caption, figure in draw(Canvas(canvas_width)):
                files = _render(figure)
                if canvas_width == "page":
                    embedded.append(Embedded(name, title, caption, base64.b64encode(files["png"]).decode()))
                if canvas_width == width:
                    exports |= {f"{name}.{suffix}": content for suffix, content in files.items()}
    return embedded, exports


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


def exponent(counts: Any) -> np.ndarray:
    """Counts are drawn as logarithms, since a log axis overflows near 2^999. A count of 0 is left out."""
    values = np.asarray(counts, float)
    return np.log10(np.where(values > 0, values, np.nan))


def count_axis(axis: Axis, ticks: int = 5) -> None:
    """Call it once the limits are set. Where they span few powers of ten, it also marks twos and fives."""

    def label(power: float, _: int) -> str:
        if high < 3.5:
            return f"{10**power:,.0f}"
        whole = math.floor(power + 1e-9)
        digit = round(10 ** (power - whole))
        if whole == 0:
            return str(digit)
        ten = "10" if whole == 1 else "10" + str(whole).translate(_SUPERSCRIPTS)
        return ten if digit == 1 else f"{digit}·{ten}"

    low, high = axis.get_view_interval()
    if high - low < 2.2:
        digits = (1, 2, 5) if high - low > 0.7 else range(1, 10)
        wholes = range(max(math.floor(low) - 1, 0), max(math.ceil(high), 0) + 2)
        powers = [math.log10(digit) + whole for whole in wholes for digit in digits]
        first, end = bisect.bisect_left(powers, low), bisect.bisect_right(powers, high)
        if end - first < 2:  # The limits then widen, to take in the nearest tick on each side.
            first, end = max(first - 1, 0), max(end + 1, 2)
        axis.set_ticks(powers[first:end])
    else:
        axis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=2))
    axis.set_major_formatter(FuncFormatter(label))


def limits_from_one(highest: float) -> tuple[float, float]:
    top = max(highest, 1.0)
    return -0.04 * top, 1.05 * top


def mark_points(axes: Axes, x: Any, y: Any, is_hollow: Any, series: Series) -> None:
    faces = np.where(np.asarray(is_hollow, bool), "white", series.color).tolist()
    axes.scatter(
        x, y, s=16, marker=series.marker, facecolors=faces, edgecolors=series.color, lw=0.8, zorder=3
    )


def mark_lower_bounds(axes: Axes, x: Any, y: Any, color: str, upward: bool = True) -> None:
    """An arrowhead beside each point, toward where its true value may lie."""
    right, up = (0.0, 5.5) if upward else (5.5, 0.0)
    beside = offset_copy(axes.transData, axes.get_figure(root=True), right, up, units="points")
    axes.plot(
        x,
        y,
        ls="",
        marker="^" if upward else ">",
        ms=3.5,
        mew=0,
        color=color,
        transform=beside,
        clip_on=False,
        in_layout=False,
        scalex=False,
        scaley=False,
    )
