"""The report of `localopt compare`: its tables for the terminal, and its page with figures and exports."""

import functools
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from localopt.analysis.comparison import Comparison, Contrast, examples
from localopt.files.inputs import InputFile
from localopt.report import comparison_tables
from localopt.report.exports import as_csv, as_markdown
from localopt.report.latex_tables import as_latex
from localopt.report.pages import render
from localopt.report.text_tables import TextTable
from localopt.report.widths import WIDTHS
from localopt.store.folder import EXPORTS
from localopt.store.outputs import write_outputs

PAGE = "comparison.html"

_MOST_ROWS = 60
_MOST_EXAMPLES = 10


class ComparisonReport:
    """The tables, HTML page and exports that compare pairs of trials on the sentences that they share.

    A trial is one input under one choice of settings. `singles` lists pairs of single trials. `pooled` lists
    pairs of groups, where a group holds the repeats of one experiment, such as under different seeds. The
    pooled pairs are shown if `pool` is true and there are repeats. The exports always have both kinds.
    """

    def __init__(self, singles: list[Contrast], pooled: list[Contrast], pool: bool, seed: int) -> None:
        has_replicates = len(pooled) < len(singles)
        self._singles, self._of_singles = singles, Comparison(singles, seed)
        self._of_pooled = Comparison(pooled, seed) if has_replicates else self._of_singles
        self._shows_pooled = pool and has_replicates
        self.shown = self._of_pooled if self._shows_pooled else self._of_singles

    @functools.cached_property
    def _examples(self) -> pd.DataFrame:
        return examples(self._singles)

    def first_table(self, most_rows: int) -> TextTable:
        """Return the comparison's main table, with a row for each pair of trials or of groups of trials."""
        file = "contrasts" if self._shows_pooled else "pairs"
        return _cut(comparison_tables.pairs_table(self.shown), most_rows, file)

    def tables(self, most_rows: int) -> dict[str, TextTable]:
        """Return the comparison's tables by their titles, leaving out any that has no rows."""
        tables = {
            "Contrasts" if self._shows_pooled else "Pairs of trials": self.first_table(most_rows),
            "By sentence length": _cut(
                comparison_tables.lengths_table(self.shown),
                most_rows,
                "contrasts_by_length" if self._shows_pooled else "by_length",
            ),
            "The sentences that differ most": _cut(
                comparison_tables.examples_table(self._of_singles.sides, self._examples),
                _MOST_EXAMPLES if self._shows_pooled else most_rows,
                "examples",
            ),
        }
        return {title: table for title, table in tables.items() if table.rows}

    def write(self, title: str, folder: Path, width: str, inputs: Collection[InputFile]) -> Path:
        """Write comparison.html and its tables and figures into `folder`, and return the page's path.

        The exports fit a paper's "column" or "page", as `width` says. The files in `inputs` are never
        overwritten.
        """
        from localopt.report.figures.comparison import draw_comparison  # Only a page needs Matplotlib.
        from localopt.report.figures.style import export_figures

        frames = {
            "pairs": self._of_singles.pairs,
            "by_length": self._of_singles.by_length,
            "contrasts": self._of_pooled.pairs,
            "contrasts_by_length": self._of_pooled.by_length,
            "examples": self._examples,
        }
        figures, figure_files = export_figures(functools.partial(draw_comparison, self.shown), width)
        exports: dict[str, bytes | str] = dict(figure_files)
        for name, frame in frames.items():
            exports[f"{name}.csv"] = as_csv(frame.reset_index(drop=True))
        for name, comparison in (("pairs", self._of_singles), ("contrasts", self._of_pooled)):
            table = comparison_tables.pairs_table(comparison)
            exports[f"{name}.md"] = as_markdown(table)
            exports[f"{name}.tex"] = as_latex(table, WIDTHS[width])
        page = render("comparison.html", title=title, figures=figures, tables=self.tables(_MOST_ROWS))
        files = {str(folder / EXPORTS / name): content for name, content in exports.items()}
        write_outputs(files | {str(folder / PAGE): page}, inputs)
        return folder / PAGE


def _cut(table: TextTable, most_rows: int, file: str) -> TextTable:
    """Keep at most `most_rows` evenly spread rows of a table, with a note that `file`.csv has all rows."""
    return table.cut_to(most_rows, f"{file}.csv, which --out writes")
