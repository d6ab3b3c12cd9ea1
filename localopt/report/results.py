"""A run's tables in the shapes that the report needs, each worked out once."""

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
    def __init__(self, tables: Tables) -> None:
        self.stored, self.tables = tables, up_to_date(tables)
        self.manifest, self.summary = self.tables.record, self.tables.summary

    def numbered(self, table: str, columns: list[str]) -> pd.DataFrame:
        """Read some columns of a table, with each row's `group` and its trial's row in the summary."""
        frame = self.tables.frame(table, ["trial", *columns])
        indices = pd.Index(self.summary.trial).get_indexer(frame.trial.cat.categories).astype(np.int32)
        trial_index = indices[frame.trial.cat.codes]
        return frame.assign(trial_index=trial_index, group=self.group_of.astype(np.int32)[trial_index])

    @functools.cached_property
    def measured(self) -> pd.DataFrame:
        """The numbers of the sentences that did not fail."""
        frame = self.numbered("sentences", [*_OTHERS, *_COUNTS])
        frame = frame.assign(**{name: np.nan for name in _COUNTS if name not in frame})
        return frame[frame.pop("error").isna()].astype({"n_words": np.int16})

    @functools.cached_property
    def sentences(self) -> pd.DataFrame:
        """Those of `measured` whose trials count."""
        return self.measured[self.measured.optima.notna()]

    @functools.cached_property
    def counted(self) -> pd.DataFrame:
        """Those of `sentences` whose number of optima is a count or an estimate, and no mere lower bound."""
        return self.sentences[self.sentences.status != AT_LEAST]

    @functools.cached_property
    def descriptions(self) -> list[Description]:
        """Of each trial's problem."""
        return [
            describe(problem_named(trial.problem), rules_of(trial.settings)) for trial in self.manifest.trials
        ]

    @functools.cached_property
    def titles(self) -> list[str]:
        """Each trial's dataset and settings, in words."""
        titles = []
        for trial, number in zip(self.manifest.trials, self.group_of, strict=True):
            replicate = {name: trial.swept[name] for name in self.manifest.replicates if name in trial.swept}
            titles.append(titled(self.groups[number].title, self.groups[number].axes | replicate))
        return titles

    @functools.cached_property
    def is_proved(self) -> np.ndarray:
        """For each group, whether all of its best trees are proved."""
        shares = self.summary.get("best_is_certain", pd.Series(1.0, self.summary.index))
        return np.asarray(shares.fillna(1).groupby(self.group_of).min() == 1)

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """The groups' restarts curves, as `group_curves` gives them. The run must have searched."""
        return group_curves(self.tables)

    def total(self, column: str) -> int:
        """The sum of a summary column that counts sentences. It is 0 if the run does not have it."""
        return int(self.summary[column].sum()) if column in self.summary else 0

    @functools.cached_property
    def failures(self) -> pd.DataFrame:
        columns = ["trial", "sentence_id", "error"]
        if not self.summary.failed.any():
            return pd.DataFrame(columns=columns)
        return self.tables.frame("sentences", columns, ("error", None))

    @functools.cached_property
    def groups(self) -> list[Group]:
        return groups_of(self.manifest)

    @functools.cached_property
    def group_of(self) -> np.ndarray:
        return group_numbers(self.manifest)

    @property
    def has_replicates(self) -> bool:
        return len(self.groups) < len(self.summary)

    @functools.cached_property
    def groups_table(self) -> pd.DataFrame:
        """The groups table, with today's intervals also for the run of an earlier release."""
        return groups_of_run(self.tables)

    @functools.cached_property
    def _figures(self) -> dict[str, pd.DataFrame]:
        table = self.groups_table
        numbers = groups_of_rows(table.metric.to_numpy())
        return dict(list(table[list(GROUP)].set_axis(numbers).groupby("metric")))

    def figures(self, metric: str) -> pd.DataFrame:
        """Give the rows of the groups table for one metric, by the group's number. There may be none."""
        return self._figures.get(metric, self.groups_table.head(0))

    def figures_to_draw(self, metric: str, groups: list[int]) -> pd.DataFrame:
        """Give a row of `figures` for each of these groups, with counts as their logarithms to base 10."""
        rows = self.figures(metric).reindex(groups)
        ends = rows[["mean", "low", "high"]] * (math.log10(2) if metric.startswith("log2_") else 1)
        return ends.assign(estimated=rows.estimated.eq(True), at_least=rows.at_least.eq(True))

    @functools.cached_property
    def correlations(self) -> pd.DataFrame:
        """Of accuracy with the count. A sentence that has no tree would link the two by definition."""
        if "uas" not in self.sentences:
            return pd.DataFrame({"length_fixed": []})
        return correlations(self.counted[self.counted.optima > 0])


def spread_out(total: int, most: int) -> list[int]:
    """Up to `most` indices, evenly from the first to the last."""
    return np.unique(np.linspace(0, total - 1, min(total, most)).round().astype(int)).tolist()
