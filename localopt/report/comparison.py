"""The report of a paired comparison: what the terminal shows, and a page with figures and exports."""

import functools
from collections.abc import Collection
from pathlib import Path

from localopt.analysis.comparison import Comparison, Contrast, compare_in_full, examples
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
    """It shows the pooled contrasts, or with `pool` false the single pairs. The exports always have both."""

    def __init__(self, singles: list[Contrast], pooled: list[Contrast], pool: bool, seed: int) -> None:
        self._singles, self._pooled, self._seed = singles, pooled, seed
        self._shows_pooled = pool and len(pooled) < len(singles)
        self._examples = examples(singles)
        self.shown = self._of_pooled if self._shows_pooled else self._of_singles

    @functools.cached_property
    def _of_singles(self) -> Comparison:
        return compare_in_full(self._singles, self._seed)

    @functools.cached_property
    def _of_pooled(self) -> Comparison:
        has_replicates = len(self._pooled) < len(self._singles)
        return compare_in_full(self._pooled, self._seed) if has_replicates else self._of_singles

    def tables(self, most_rows: int) -> dict[str, TextTable]:
        """By title, the tables that have rows."""
        files = ("contrasts", "contrasts_by_length") if self._shows_pooled else ("pairs", "by_length")
        sides = [single.sides for single in self._singles]
        tables = {
            "Contrasts" if self._shows_pooled else "Pairs of trials": (
                comparison_tables.pairs_table(self.shown),
                files[0],
                most_rows,
            ),
            "By sentence length": (comparison_tables.lengths_table(self.shown), files[1], most_rows),
            "The sentences that differ most": (
                comparison_tables.examples_table(sides, self._examples),
                "examples",
                _MOST_EXAMPLES if self._shows_pooled else most_rows,
            ),
        }
        return {
            title: table.cut_to(most, f"{file}.csv, which --out writes")
            for title, (table, file, most) in tables.items()
            if table.rows
        }

    def write(self, title: str, folder: Path, width: str, inputs: Collection[InputFile]) -> Path:
        """Write the page and its exports, but over none of the inputs. Returns the page's path."""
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
