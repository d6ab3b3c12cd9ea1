"""What every view of a sentence can do: be a page, and be saved in the format that a file's suffix names."""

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
"""Of a drawing for print, in points. With its caption, it then fits on a page."""


def checked_suffix(path: str | os.PathLike[str]) -> str:
    check_is_no_folder(os.fspath(path))
    suffix, known = suffix_of(Path(path)), [*TEXT_SUFFIXES, *DRAWING_SUFFIXES]
    if suffix not in known:
        raise InputError(
            f"{path}: the suffix {suffix!r} names no format. The formats are {listing(known, len(known))}"
        )
    return suffix


def lines_for_print(drawings: list[Disputes], suffix: str, width: str) -> list[Line]:
    """Some drawings under each other, for a column or a page."""
    width_of = latex_width if suffix == ".tex" else sans_width
    most_height = _MOST_HEIGHT / len(drawings)
    return [line for drawing in drawings for line in lay_out(drawing, WIDTHS[width], most_height, width_of)]


def drawing_file(drawings: list[Disputes], suffix: str, width: str) -> bytes | str:
    lines = lines_for_print(drawings, suffix, width)
    if suffix == ".svg":
        return svg_for_print(lines)
    if suffix == ".tex":
        return as_tikz(lines)
    from localopt.report.figures.sentences import sentence_file  # Only these two need Matplotlib.

    return sentence_file(lines, suffix.removeprefix("."))


class View(ABC):
    """One sentence, under one trial or under two."""

    width = "page"
    """That of its drawing in print, unless `save` is told another."""
    inputs: Sequence[InputFile] = ()
    """The files that it was made from, which `save` refuses to replace."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def text(self) -> str:
        """The sentence itself, or nothing if the input has no words."""

    @abstractmethod
    def lines(self) -> list[str]:
        """What there is to know, in a few short paragraphs."""

    @abstractmethod
    def tables(self) -> dict[str, TextTable]:
        """By title. Each one's note explains its columns."""

    @abstractmethod
    def drawings(self) -> list[Disputes]:
        """What to draw. There is nothing if the allowed arcs hold no tree."""

    @abstractmethod
    def to_conllu(self) -> str:
        """The best optima in order. A changed arc has the relation `dep` or `root`, and DEPS is blank."""

    @abstractmethod
    def to_json(self) -> str:
        """All the numbers."""

    def to_html(self) -> str:
        """A page that opens offline."""
        return render(
            "landscape.html", title=self.title, text=self.text, tables=self.tables(), **self._summary()
        )

    def save(self, path: str | os.PathLike[str], width: str | None = None) -> None:
        """Write a file, in the format that its suffix names.

        Args:
            path: Ends in .html, .json or .conllu; or for the drawing alone in .svg, .pdf, .png or .tex.
                The last is for the LaTeX package tikz-dependency.
            width: Of the drawing: "column" for 7.7 cm, or "page" for 16 cm. By default it is the run's
                `report.width`, or "page".

        Raises:
            InputError: For another suffix or width, for the drawing of a sentence that has no tree, and for
                the path of an input or of a file that a run keeps.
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
        drawings = self.drawings()
        has_errors = any(drawing.wrong for drawing in drawings)
        return {
            "lines": self.lines(),
            "drawings": list(map(svg_for_screen, drawings)),
            "caption": f"{CAPTION} {CAPTION_OF_ERRORS}" if has_errors else CAPTION,
        }

    def _repr_html_(self) -> str:
        return render("notebook.html", **self._summary())
