"""What the figures share: their style, their axis of counts, and their files."""

import base64
import io
import math
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from localopt.files.outputs import write_file
from localopt.report.results import spread_out
from localopt.wording import shortened

_WIDTH = 9.0
PAPER_WIDTH = 7.0
"""In inches. At a page's full width, the text of such a figure is about the size of a caption's."""
COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#000000"]
"""Okabe and Ito's, which stay apart for colour-blind readers."""
INK = "#222222"
MOST_NAMED = 12

_STYLE = {
    "text.parse_math": False,  # A trial's name may hold a dollar sign.
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Drawn(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


class Embedded(NamedTuple):
    title: str
    caption: str
    png: str
    is_sweep: bool


def export_figures(figures: Iterable[Drawn], folder: Path | None) -> tuple[list[Embedded], list[Path]]:
    """Draw the figures, which must be made lazily, for a page. A folder gets each as PNG and PDF."""
    embedded, paths = [], []
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for name, title, caption, figure in figures:
            files = _render(figure)
            embedded.append(
                Embedded(title, caption, base64.b64encode(files["png"]).decode(), name.startswith("sweep_"))
            )
            for suffix, content in files.items() if folder else ():
                assert folder
                paths.append(folder / f"{name}.{suffix}")
                write_file(paths[-1], content)
    return embedded, paths


def new_figure(
    rows: int, columns: int, height: float, width: float = _WIDTH, **shared: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def exponent(counts: Any) -> np.ndarray:
    """Counts are drawn as logarithms, since a log axis overflows near 2^999. A count of 0 is left out."""
    values = np.asarray(counts, float)
    return np.log10(np.where(values > 0, values, np.nan))


def count_axis(axis: Axis, ticks: int = 5) -> None:
    """Call it once the limits are set. Where they span few powers of ten, it also marks twos and fives."""

    def label(power: float, _: int) -> str:
        whole = math.floor(power + 1e-9)
        if high < 4.5:
            return f"{10**power:,.0f}"
        digit = round(10 ** (power - whole))
        return (
            f"{digit}"
            if not whole
            else f"{digit}·" * (digit > 1) + "10" + str(whole).translate(_SUPERSCRIPTS) * (whole > 1)
        )

    low, high = axis.get_view_interval()
    if high - low < 2.2:
        digits = (1, 2, 5) if high - low > 0.7 else range(1, 10)
        powers = [
            math.log10(digit) + whole
            for whole in range(max(math.floor(low), 0), math.ceil(high) + 1)
            for digit in digits
        ]
        axis.set_ticks([power for power in powers if low <= power <= high])
    else:
        axis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(label))


def limits_from_one(highest: float) -> tuple[float, float]:
    top = max(highest, 1.0)
    return -0.04 * top, 1.05 * top


def mark_estimates(axes: Axes, x: Any, y: Any, estimated: Any, color: str, marker: str = "o") -> None:
    """Hollow where the value rests on an estimate."""
    faces = np.where(np.asarray(estimated, bool), "white", color).tolist()
    axes.scatter(x, y, s=24, marker=marker, facecolors=faces, edgecolors=color, zorder=3)


def line_colors(n_lines: int) -> list[str]:
    """More lines than colours run from dark to light, in their order."""
    if n_lines <= len(COLORS):
        return COLORS[:n_lines]
    return [to_hex(color) for color in matplotlib.colormaps["viridis"](np.linspace(0, 0.92, n_lines))]


def legend_height(n_lines: int) -> float:
    return 0.2 * math.ceil(min(n_lines, MOST_NAMED) / 2)


def line_legend(figure: Figure, labels: list[str], columns: int | None = None) -> None:
    if labels:
        colors, named = line_colors(len(labels)), spread_out(len(labels), MOST_NAMED)
        handles = [Line2D([], [], color=colors[place], marker="o", ms=4) for place in named]
        # Matplotlib would hide a label that starts with an underscore.
        texts = [f" {shortened(labels[place], 95 if columns == 1 else 50)}" for place in named]
        figure.legend(
            handles,
            texts,
            loc="outside lower center",
            ncols=columns or (4 if max(map(len, texts)) < 22 else 2),
        )


def _render(figure: Figure) -> dict[str, bytes]:
    files = {"png": io.BytesIO(), "pdf": io.BytesIO()}
    if engine := figure.get_layout_engine():  # Laying out takes longer than drawing, so it is done once.
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(files["png"], format="png", dpi=160, metadata={"Software": None})
    figure.savefig(files["pdf"], format="pdf", metadata={"CreationDate": None, "Creator": None})
    return {suffix: file.getvalue() for suffix, file in files.items()}
