"""What the figures share: their style, their axis of counts, and their files."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

_WIDTH = 9.0
COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#000000"]
"""Okabe and Ito's, which stay apart for colour-blind readers."""
INK = "#222222"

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


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(rows: int, columns: int, height: float, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def exponent(counts: Any) -> np.ndarray:
    """Counts are drawn as logarithms, since a log axis overflows near 2^999. A count of 0 is left out."""
    values = np.asarray(counts, float)
    return np.log10(np.where(values > 0, values, np.nan))


def count_axis(axis: Axis, ticks: int = 5) -> None:
    def label(power: float, _: int) -> str:
        return f"{10**power:.0f}" if power <= 1 else "10" + f"{power:.0f}".translate(_SUPERSCRIPTS)

    axis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(label))


def limits_from_one(highest: float) -> tuple[float, float]:
    top = max(highest, 1.0)
    return -0.04 * top, 1.05 * top


def mark_estimates(axes: Axes, x: Any, y: Any, estimated: Any, color: str, marker: str = "o") -> None:
    """Hollow where the value rests on an estimate."""
    faces = np.where(np.asarray(estimated, bool), "white", color).tolist()
    axes.scatter(x, y, s=24, marker=marker, facecolors=faces, edgecolors=color, zorder=3)


def render(figure: Figure) -> dict[str, bytes]:
    files = {"png": io.BytesIO(), "pdf": io.BytesIO()}
    if engine := figure.get_layout_engine():  # Laying out takes longer than drawing, so it is done once.
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(files["png"], format="png", dpi=160, metadata={"Software": None})
    figure.savefig(files["pdf"], format="pdf", metadata={"CreationDate": None, "Creator": None})
    return {suffix: file.getvalue() for suffix, file in files.items()}
