"""Drawing a sentence with its arcs as PDF or PNG, once it has been laid out in lines."""

import io
from collections.abc import Iterable, Sequence

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from localopt.report.figures.style import POINTS_PER_INCH, as_file, figure_style
from localopt.report.sentence.layout import Line
from localopt.report.sentence.shapes import picture_of

_RIVAL_DASHES = (0, (2.5, 1.5))


def sentence_file(lines: Sequence[Line], suffix: str) -> bytes:
    """Draw a laid-out sentence with its arcs, and return the file's bytes. `suffix` is "pdf" or "png"."""
    with figure_style():
        return as_file(_figure(lines), suffix)


def sentences_pdf(drawings: Iterable[Sequence[Line]]) -> bytes:
    """Return the bytes of a PDF file that has a page for each laid-out sentence, drawn with its arcs."""
    file = io.BytesIO()
    with figure_style(), PdfPages(file, metadata={"CreationDate": None, "Creator": None}) as pages:
        for lines in drawings:
            pages.savefig(_figure(lines))
    return file.getvalue()


def _figure(lines: Sequence[Line]) -> Figure:
    width, height, strokes, labels = picture_of(lines)
    figure = Figure(figsize=(width / POINTS_PER_INCH, height / POINTS_PER_INCH))
    from_points = Affine2D().scale(1 / width, -1 / height).translate(0, 1) + figure.transFigure
    colors = [stroke.arc.color for stroke in strokes]
    ways = LineCollection(
        [stroke.points for stroke in strokes],
        colors=colors,
        linewidths=[stroke.arc.thickness for stroke in strokes],
        linestyles=[_RIVAL_DASHES if stroke.arc.is_rival else "-" for stroke in strokes],
        transform=from_points,
    )
    arrowheads = PolyCollection(
        [stroke.arrowhead for stroke in strokes], facecolors=colors, linewidths=0, transform=from_points
    )
    figure.add_artist(ways)
    figure.add_artist(arrowheads)
    for label in labels:
        figure.text(
            label.x,
            label.y,
            label.text,
            size=label.size,
            color=label.color,
            horizontalalignment="center" if label.is_centred else "left",
            parse_math=False,
            transform=from_points,
        )
    return figure
