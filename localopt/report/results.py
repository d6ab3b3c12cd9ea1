"""Selecting and grouping the rows of a run's tables for its report."""

import functools
import math

import numpy as np
import pandas as pd

from localopt.analysis.group_figures import group_curves, groups_of_rows, groups_of_run
from localopt.analysis.groups import Group, group_numbers, groups_of
from localopt.analysis.lengths import correlations
from localopt.analysis.schemas import GROUP
from localopt.config.rules import rules_of
from localopt.report.descriptions import Description, describe
from localopt.report.names import titled
from localopt.store.migrations import up_to_date
from localopt.store.tables import Tables
from localopt.trees.counts import AT_LEAST
from localopt.trees.problems import problem_named

_COUNTS = ["status", "optima", "optima_low", "optima_high", "bound"]
_OTHERS = ["n_words", "error", "uas", "climb_success_rate"]


class Results:
    """A run's tables, with the selections and groupings that its report needs, each worked out once.

    A group is a set of trials that repeat one experiment, and these trials are its replicates. `stored` holds
    the tables as they were written, and `tables` holds them brought up to this release's format.
    """

    def __init__(self, tables: Tables) -> None:
        self.stored, self.tables = tables, up_to_date(tables)
        self.manifest, self.summary = self.tables.record, self.tables.summary

    def numbered(self, table: str, columns: list[str]) -> pd.DataFrame:
        """Read `columns` from the run's table named `table`, and add the columns `trial_index` and `group`.

        `trial_index` is the position in the run of the row's trial (one input under one choice of settings).
        `group` is a number shared by the trials that repeat one experiment, such as under different seeds.
        """
        frame = self.tables.frame(table, ["trial", *columns])
        indices = pd.Index(self.summary.trial).get_indexer(frame.trial.cat.categories).astype(np.int32)
        trial_index = indices[frame.trial.cat.codes]
        return frame.assign(trial_index=trial_index, group=self.group_of.astype(np.int32)[trial_index])

    @functools.cached_property
    def measured(self) -> pd.DataFrame:
        """The length, number of local optima and UAS of each sentence, with one row per trial and sentence.

        Sentences that got an error are left out. The number of optima is NaN if the trial did not count them.
        """
        frame = self.numbered("sentences", [*_OTHERS, *_COUNTS])
        frame = frame.assign(**{name: np.nan for name in _COUNTS if name not in frame})
        return frame[frame.pop("error").isna()].astype({"n_words": np.int16})

    @functools.cached_property
    def sentences(self) -> pd.DataFrame:
        """A row for each sentence that has a number of optima: exact, estimated or only a lower bound."""
        return self.measured[self.measured.optima.notna()]

    @functools.cached_property
    def counted(self) -> pd.DataFrame:
        """A row for each sentence whose number of optima is exact or estimated, not just a lower bound."""
        return self.sentences[self.sentences.status != AT_LEAST]

    @functools.cached_property
    def descriptions(self) -> list[Description]:
        """For each trial, the phrases that describe its kind of parsing, such as "second-order scores"."""
        return [
            describe(problem_named(trial.problem), rules_of(trial.settings)) for trial in self.manifest.trials
        ]

    @functools.cached_property
    def titles(self) -> list[str]:
        """Each trial's name in the report: its dataset's title, and the settings that vary within the run."""
        titles = []
        for trial, number in zip(self.manifest.trials, self.group_of, strict=True):
            replicate = {name: trial.swept[name] for name in self.manifest.replicates if name in trial.swept}
            titles.append(titled(self.groups[number].title, self.groups[number].axes | replicate))
        return titles

    @functools.cached_property
    def is_proved(self) -> np.ndarray:
        """Whether the best tree found for every sentence is proved to be the highest-scoring tree.

        The array has one entry for each group of trials that repeat one experiment.
        """
        shares = self.summary.get("best_is_certain", pd.Series(1.0, self.summary.index))
        return np.asarray(shares.fillna(1).groupby(self.group_of).min() == 1)

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """The curves of how search improves with the number of restarts, with one row per point.

        The columns include `group` (the number of an experiment), `length` (a range of sentence lengths),
        `restarts`, `metric` and `mean`. The metric is either the chance of finding the best tree, or the gap
        to its score. Only a run that made climbs has these curves.
        """
        return group_curves(self.tables)

    def total(self, column: str) -> int:
        """Sum a summary column, such as "failed", over all trials. Return 0 if there is no such column."""
        return int(self.summary[column].sum()) if column in self.summary else 0

    @functools.cached_property
    def failures(self) -> pd.DataFrame:
        """The trial, id and error message of each sentence that failed."""
        columns = ["trial", "sentence_id", "error"]
        if not self.summary.failed.any():
            return pd.DataFrame(columns=columns)
        return self.tables.frame("sentences", columns, ("error", None))

    @functools.cached_property
    def groups(self) -> list[Group]:
        return groups_of(self.manifest)

    @functools.cached_property
    def group_of(self) -> np.ndarray:
        """For each trial, the number of its group, which is the set of trials that repeat one experiment."""
        return group_numbers(self.manifest)

    @property
    def has_replicates(self) -> bool:
        """Whether some experiment was repeated in several trials, such as under different seeds."""
        return len(self.groups) < len(self.summary)

    @functools.cached_property
    def groups_table(self) -> pd.DataFrame:
        """The mean and 95% interval of each metric, for each group of trials that repeat one experiment.

        For a run stored by an earlier release of localopt, the table is computed again by the current method.
        """
        return groups_of_run(self.tables)

    @functools.cached_property
    def _figures(self) -> dict[str, pd.DataFrame]:
        table = self.groups_table
        numbers = groups_of_rows(table.metric.to_numpy())
        return dict(list(table[list(GROUP)].set_axis(numbers).groupby("metric")))

    def figures(self, metric: str) -> pd.DataFrame:
        """Return one metric's mean and 95% interval for each group of trials that repeat one experiment.

        The index is the group's number, and the columns include `mean`, `low` and `high`. A group that lacks
        the metric has no row, so the result may be empty.
        """
        return self._figures.get(metric, self.groups_table.head(0))

    def figures_to_draw(self, metric: str, groups: list[int]) -> pd.DataFrame:
        """Return one metric's `mean`, `low` and `high` for plotting, with a row for each number in `groups`.

        A group is a set of trials that repeat one experiment. A group that lacks the metric gets NaN. Numbers
        of optima become logarithms to base 10.
        """
        rows = self.figures(metric).reindex(groups)
        ends = rows[["mean", "low", "high"]] * (math.log10(2) if metric.startswith("log2_") else 1)
        return ends.assign(estimated=rows.estimated.eq(True), at_least=rows.at_least.eq(True))

    @functools.cached_property
    def correlations(self) -> pd.DataFrame:
        """For each trial, the correlation between a sentence's UAS and its number of optima.

        Sentences with no tree are left out. They have 0 optima and a UAS of 0 by definition, which would
        create a correlation.
        """
        if "uas" not in self.sentences:
            return pd.DataFrame({"length_fixed": []})
        return correlations(self.counted[self.counted.optima > 0])


def spread_out(total: int, most: int) -> list[int]:
    """Return at most `most` indices into `total` items, evenly spaced from the first item to the last."""
    return np.unique(np.linspace(0, total - 1, min(total, most)).round().astype(int)).tolist()
