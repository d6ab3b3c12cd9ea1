"""The base class for showing one sentence's optima, which makes its HTML page and saves it in any format."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from localopt.errors import InputError
from localopt.files.inputs import InputFile, suffix_of
from localopt.report.latex_text import latex_width
from localopt.report.pages import render
from localopt.report.sentence.layout import CAPTION, CAPTION_OF_ERRORS, Disputes, Line, lay_out, sans_width
from localopt.report.sentence.svg import svg_for_print, svg_for_screen
from localopt.report.sentence.tikz import as_tikz
from localopt.report.text_tables import TextTable
from localopt.report.widths import WIDTHS
from localopt.store.outputs import check_is_no_folder, write_outputs
from localopt.wording import listing

TEXT_SUFFIXES = (".html", ".htm", ".json", ".conllu")
DRAWING_SUFFIXES = (".svg", ".pdf", ".png", ".tex")

_MOST_HEIGHT = 500.0
"""The greatest height of a sentence's drawing in print, in points. It then fits a page with its caption."""


def checked_suffix(path: str | os.PathLike[str]) -> str:
    """Return a path's suffix. Raise InputError for a folder, or a format that a sentence is not saved in."""
    check_is_no_folder(os.fspath(path))
    suffix, known = suffix_of(Path(path)), [*TEXT_SUFFIXES, *DRAWING_SUFFIXES]
    if suffix not in known:
        raise InputError(
            f"{path}: the suffix {suffix!r} names no format. The formats are {listing(known, len(known))}"
        )
    return suffix


def lines_for_print(drawings: list[Disputes], suffix: str, width: str) -> list[Line]:
    """Lay out some drawings of a sentence under each other, to fit a paper's "column" or "page".

    `suffix` names the file's format, which decides the font that the words are measured in.
    """
    width_of = latex_width if suffix == ".tex" else sans_width
    most_height = _MOST_HEIGHT / len(drawings)
    return [line for drawing in drawings for line in lay_out(drawing, WIDTHS[width], most_height, width_of)]


def drawing_file(drawings: list[Disputes], suffix: str, width: str) -> bytes | str:
    """Return the content of a .svg, .tex, .pdf or .png file that holds these drawings of a sentence."""
    lines = lines_for_print(drawings, suffix, width)
    if suffix == ".svg":
        return svg_for_print(lines)
    if suffix == ".tex":
        return as_tikz(lines)
    from localopt.report.figures.sentences import sentence_file  # Only PDF and PNG need Matplotlib.

    return sentence_file(lines, suffix.removeprefix("."))


class View(ABC):
    """The base class for presenting one sentence's optima, under one trial or under two side by side."""

    width = "page"
    """The width of the sentence's drawing in print, "column" or "page", unless `save` is given another."""
    inputs: Sequence[InputFile] = ()
    """The input files that the sentence was read from, which `save` refuses to overwrite."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def text(self) -> str:
        """The text of the sentence, or "" if the input has no word forms."""

    @abstractmethod
    def lines(self) -> list[str]:
        """Return a few short paragraphs that describe the sentence's optima."""

    @abstractmethod
    def tables(self) -> dict[str, TextTable]:
        """Return tables that describe the sentence's local optima, as a dict from each title to its table.

        Every table comes with a note that explains its columns.
        """

    @abstractmethod
    def drawings(self) -> list[Disputes]:
        """Return the data for each drawing of the sentence, or [] if its allowed arcs form no tree."""

    @abstractmethod
    def to_conllu(self) -> str:
        """Return the sentence's best optima as CoNLL-U, the best first.

        An arc has the parser's relation if the input has relations, and otherwise `dep` or `root`. DEPS is
        blank.
        """

    @abstractmethod
    def to_json(self) -> str:
        """Return JSON with the sentence's number of local optima, its best optima, and its words' heads."""

    def to_html(self) -> str:
        """Return an HTML page with the sentence's explanation, drawing and tables. The page opens offline."""
        return render(
            "landscape.html", title=self.title, text=self.text, tables=self.tables(), **self._summary()
        )

    def save(self, path: str | os.PathLike[str], width: str | None = None) -> None:
        """Save the sentence's page, data or drawing to a file, in the format that the suffix names.

        Args:
            path: The file to write. It ends in .html, .json or .conllu, or for the drawing alone in .svg,
                .pdf, .png or .tex. A .tex file needs the LaTeX package tikz-dependency.
            width: The width of the drawing: "column" for 7.7 cm, or "page" for 16 cm. The default is the
                run's `report.width`, or "page" if the sentence is not from a run.

        Raises:
            InputError: If the suffix or the width is unknown, if a drawing is asked for and the sentence has
                no tree, or if the path is that of an input or of a file that a run keeps.
        """
        suffix, width = checked_suffix(path), width or self.width
        if width not in WIDTHS:
            raise InputError(f'width must be "column" or "page", not {width!r}')
        content: bytes | str
        if suffix in TEXT_SUFFIXES:
            content = {".json": self.to_json, ".conllu": self.to_conllu}.get(suffix, self.to_html)()
        elif self.drawings():
            content = drawing_file(self.drawings(), suffix, width)
        else:
            raise InputError(f"{path}: there is nothing to draw, since the allowed arcs hold no tree")
        write_outputs({os.fspath(path): content}, self.inputs)

    def _summary(self) -> dict[str, Any]:
        """Return the paragraphs, SVG drawings and caption that both the HTML page and a notebook show."""
        drawings = self.drawings()
        has_errors = any(drawing.wrong for drawing in drawings)
        return {
            "lines": self.lines(),
            "drawings": list(map(svg_for_screen, drawings)),
            "caption": f"{CAPTION} {CAPTION_OF_ERRORS}" if has_errors else CAPTION,
        }

    def _repr_html_(self) -> str:
        return render("notebook.html", **self._summary())
