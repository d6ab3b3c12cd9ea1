"""`Results`, which selects and groups the rows of a run's tables for its report."""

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
        """Read some columns of a table whose rows belong to trials, and number each row's trial and group.

        The added column `trial_index` is the trial's row in the summary, and `group` is the number of the
        trial's group of replicates.
        """
        frame = self.tables.frame(table, ["trial", *columns])
        indices = pd.Index(self.summary.trial).get_indexer(frame.trial.cat.categories).astype(np.int32)
        trial_index = indices[frame.trial.cat.codes]
        return frame.assign(trial_index=trial_index, group=self.group_of.astype(np.int32)[trial_index])

    @functools.cached_property
    def measured(self) -> pd.DataFrame:
        """A row for each sentence of each trial that did not fail, with its length, count and accuracy.

        The columns of the count are NaN where a trial does not count optima.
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
        """For each trial, the wording for its kind of problem, such as "second-order scores"."""
        return [
            describe(problem_named(trial.problem), rules_of(trial.settings)) for trial in self.manifest.trials
        ]

    @functools.cached_property
    def titles(self) -> list[str]:
        """The name that the report prints for each trial: its dataset's title and its swept settings."""
        titles = []
        for trial, number in zip(self.manifest.trials, self.group_of, strict=True):
            replicate = {name: trial.swept[name] for name in self.manifest.replicates if name in trial.swept}
            titles.append(titled(self.groups[number].title, self.groups[number].axes | replicate))
        return titles

    @functools.cached_property
    def is_proved(self) -> np.ndarray:
        """For each group of replicate trials, whether every sentence's best tree is proved to be best."""
        shares = self.summary.get("best_is_certain", pd.Series(1.0, self.summary.index))
        return np.asarray(shares.fillna(1).groupby(self.group_of).min() == 1)

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """The curves of search success against the number of restarts, for each group of replicate trials.

        `group_curves` describes the columns. Only a run that made climbs has these curves.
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
        """The table with the mean and 95% interval of each metric, for each group of replicate trials.

        For a run of an earlier release, it is computed again with this release's intervals.
        """
        return groups_of_run(self.tables)

    @functools.cached_property
    def _figures(self) -> dict[str, pd.DataFrame]:
        table = self.groups_table
        numbers = groups_of_rows(table.metric.to_numpy())
        return dict(list(table[list(GROUP)].set_axis(numbers).groupby("metric")))

    def figures(self, metric: str) -> pd.DataFrame:
        """Return one metric's mean and interval for each group of replicate trials that has the metric.

        These are rows of the groups table, indexed by the group's number. The result may be empty.
        """
        return self._figures.get(metric, self.groups_table.head(0))

    def figures_to_draw(self, metric: str, groups: list[int]) -> pd.DataFrame:
        """Return one metric's mean and interval for these groups of replicate trials, ready to be plotted.

        Counts of optima become logarithms to base 10. A group that lacks the metric gets a row of NaN.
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
