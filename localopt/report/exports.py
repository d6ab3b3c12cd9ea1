"""Tables as CSV, JSON and Markdown, escaped so that a user's text is never read as a formula or as markup."""

import json
import re

import numpy as np
import pandas as pd

from localopt.report.text_tables import TextTable
from localopt.wording import one_line, printable


def as_csv(frame: pd.DataFrame) -> str:
    """Return a DataFrame as CSV text.

    Text that starts like a formula gets an apostrophe in front, since a spreadsheet would otherwise run it.
    """
    texts = {
        name: column.astype(object).map(_csv_text, na_action="ignore")
        for name, column in frame.items()
        if not pd.api.types.is_numeric_dtype(column)
    }
    safe = pd.DataFrame({_csv_text(name): texts.get(name, column) for name, column in frame.items()})
    return str(safe.to_csv(index=False, lineterminator="\n"))


def _csv_text(cell: object) -> object:
    if isinstance(cell, np.ndarray):
        return json.dumps(cell.tolist())
    return re.sub(r"^(\s*[=+@-])", r"'\1", printable(cell)) if isinstance(cell, str) else cell


def as_json(frame: pd.DataFrame) -> str:
    """Return a DataFrame as a JSON array with an object for each row.

    JSON has no infinity, so infinite values become null. Examples are the logarithm of 0, and the top of the
    interval of a count that is only a lower bound.
    """
    finite = frame.assign(**frame.select_dtypes("float").replace([-np.inf, np.inf], np.nan))
    records = finite.astype(object).where(finite.notna(), None).to_dict("records")
    return (
        "[\n"
        + ",\n".join(json.dumps(record, allow_nan=False, default=np.ndarray.tolist) for record in records)
        + "\n]\n"
    )


def as_markdown(table: TextTable) -> str:
    def line(cells: list[str], n_texts: int = table.text_columns) -> str:
        return "| " + " | ".join([*map(_markdown_text, cells[:n_texts]), *cells[n_texts:]]) + " |\n"

    rule = "".join("|:--" if index < table.text_columns else "|--:" for index in range(len(table.headers)))
    note = f"\n{_markdown_text(table.note)}\n" if table.note else ""
    return line(table.headers, len(table.headers)) + rule + "|\n" + "".join(map(line, table.rows)) + note


def _markdown_text(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
