"""Tables as CSV, JSON, Markdown and LaTeX. A user's text stays text in each."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from localopt.report.text_tables import TextTable
from localopt.wording import ESTIMATE_MARK, one_line, printable

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After a row's end, LaTeX would take these for an option.
    "[": "{[}",
    "*": "{*}",
}
_HEADER_WIDTH = 12
_LATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0306\u0307\u0308\u030a\u030c"
_LATEX_LETTERS = "ßæÆøØœŒıłŁçÇşŞ"
_LATEX_ANY_CHARACTER = r"\providecommand{\localoptchar}[2]{\ifdefined\Umathchar#2\else{[}U+#1{]}\fi}"
"""pdfLaTeX stops at most other scripts, so there they show as code points. XeLaTeX and LuaLaTeX set them."""


def as_csv(frame: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe in front."""
    texts = {
        name: column.astype(object).map(_csv_text, na_action="ignore")
        for name, column in frame.items()
        if not pd.api.types.is_numeric_dtype(column)
    }
    safe = pd.DataFrame({_csv_text(name): texts.get(name, column) for name, column in frame.items()})
    return str(safe.to_csv(index=False, lineterminator="\n"))


def _csv_text(cell: object) -> object:
    return re.sub(r"^(\s*[=+@-])", r"'\1", printable(cell)) if isinstance(cell, str) else cell


def as_json(frame: pd.DataFrame) -> str:
    """An array of records. JSON has no infinity, so the logarithm of 0 is null."""
    finite = frame.replace(-np.inf, np.nan)
    records = finite.astype(object).where(finite.notna(), None).to_dict("records")
    return "[\n" + ",\n".join(json.dumps(record, allow_nan=False) for record in records) + "\n]\n"


def as_markdown(table: TextTable) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(map(_markdown_text, cells)) + " |\n"

    rule = "".join("|:--" if place < table.text_columns else "|--:" for place in range(len(table.headers)))
    note = f"\n{_markdown_text(table.note)}\n" if table.note else ""
    return line(table.headers) + rule + "|\n" + "".join(map(line, table.rows)) + note


def _markdown_text(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_latex(table: TextTable) -> str:
    """A `tabular` that needs no package."""

    def line(cells: list[str], as_number: Callable[[str], str]) -> str:
        texts, numbers = (
            map(_latex_text, cells[: table.text_columns]),
            map(as_number, cells[table.text_columns :]),
        )
        return " & ".join([*texts, *numbers]) + r" \\"

    width = len(table.headers)
    lines = [
        r"\begin{tabular}{" + "l" * table.text_columns + "r" * (width - table.text_columns) + "}",
        *(r"\hline", line(table.headers, _latex_header), r"\hline"),
        *(line(row, _latex_number) for row in table.rows),
        r"\hline",
        *([rf"\multicolumn{{{width}}}{{l}}{{{_latex_number(table.note)}}} \\"] if table.note else []),
        r"\end{tabular}",
    ]
    preamble = [_LATEX_ANY_CHARACTER] if any(r"\localoptchar{" in text for text in lines) else []
    return "\n".join(preamble + lines) + "\n"


def _latex_text(text: str) -> str:
    return "".join(map(_latex_character, unicodedata.normalize("NFC", one_line(text)))).replace("--", "-{}-")


def _latex_character(char: str) -> str:
    if char.isascii() or char in _LATEX_LETTERS:
        return _LATEX.get(char, char)
    if char < "\u0180" and re.fullmatch(f"[a-zA-Z][{_LATEX_ACCENTS}]", unicodedata.normalize("NFD", char)):
        return char
    return rf"\localoptchar{{{ord(char):04X}}}{{{char}}}"


def _latex_number(text: str) -> str:
    text = re.sub(r"([0-9.]+)e([0-9]+)", r"$\1\\times10^{\2}$", text.replace("%", r"\%"))
    text = re.sub(r"(?<!\w)-(?=[0-9])", "$-$", text)
    return text.replace(ESTIMATE_MARK, r"$\approx$").replace("±", r"$\pm$").replace("₂", "$_2$")


def _latex_header(text: str) -> str:
    """On several short lines, so that the table fits a page."""
    lines = list(map(_latex_number, textwrap.wrap(text, _HEADER_WIDTH)))
    return (
        lines[0] if len(lines) == 1 else r"\begin{tabular}[b]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}"
    )
