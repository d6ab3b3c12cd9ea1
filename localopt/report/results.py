"""A run's tables in the shapes that the report needs, each worked out once."""

import functools

import numpy as np
import pandas as pd

from localopt.analysis.groups import Group, group_numbers, group_statistics, groups_of
from localopt.analysis.lengths import Growth, correlations, shared_growth
from localopt.config.rules import rules_of
from localopt.report.descriptions import Description, describe
from localopt.report.names import titled
from localopt.store.manifest import TrialRecord
from localopt.store.migrations import up_to_date
from localopt.store.tables import Tables
from localopt.trees.counts import AT_LEAST
from localopt.trees.problems import problem_named

_COUNTS = ["status", "optima", "optima_low", "optima_high", "bound"]
_OTHERS = ["trial", "n_words", "error", "root_is_best_head", "uas", "climb_success_rate"]


class Results:
    def __init__(self, tables: Tables) -> None:
        self.stored, self.tables = tables, up_to_date(tables)
        self.manifest, self.summary = self.tables.record, self.tables.summary

    @functools.cached_property
    def measured(self) -> pd.DataFrame:
        """Numbers only, of the sentences that did not fail. `place` is the trial's row in the summary."""
        frame = self.tables.frame("sentences", [*_OTHERS, *_COUNTS])
        frame = frame[frame.pop("error").isna()].assign(
            **{name: np.nan for name in _COUNTS if name not in frame}
        )
        places = pd.Index(self.summary.trial).get_indexer(frame.trial.cat.categories).astype(np.int32)
        return frame.assign(place=places[frame.trial.cat.codes], n_words=frame.n_words.astype(np.int16))

    @functools.cached_property
    def sentences(self) -> pd.DataFrame:
        """Those of `measured` whose trials count."""
        return self.measured[self.measured.optima.notna()]

    @functools.cached_property
    def counted(self) -> pd.DataFrame:
        """Those of `sentences` whose number of optima is a count or an estimate, and no mere lower bound."""
        return self.sentences[self.sentences.status != AT_LEAST]

    @property
    def has_counts(self) -> bool:
        return "exact" in self.summary

    @functools.cached_property
    def descriptions(self) -> list[Description]:
        """Of each trial's problem."""
        return list(map(description_of, self.manifest.trials))

    @functools.cached_property
    def titles(self) -> list[str]:
        """Each trial's name, but with its dataset's title if that has one."""
        return [
            self.title_of(place) if own.title else own.name for place, own in enumerate(self.manifest.trials)
        ]

    def title_of(self, place: int) -> str:
        """A trial's dataset and settings, in words."""
        group, swept = self.groups[self.group_of[place]], self.manifest.trials[place].swept
        replicate = {name: swept[name] for name in self.manifest.replicates if name in swept}
        return titled(group.title, group.axes | replicate)

    @functools.cached_property
    def growth(self) -> Growth:
        """A lone trial needs no shared lengths, and has the summary's figure."""
        if len(self.summary) == 1 and self.has_counts:
            return Growth(self.summary.growth_per_word.dropna(), [])
        return shared_growth(self.sentences)

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """The restarts table, with each row's `place`. It is empty for a run with no search."""
        if "restarts" not in self.tables:
            return pd.DataFrame()
        table = self.tables.frame("restarts")
        return table.assign(place=pd.Index(self.summary.trial).get_indexer(table.trial))

    @functools.cached_property
    def unproved(self) -> pd.Series:
        """By trial, how many sentences have a best tree that is not proved."""
        if "best_is_certain" not in self.summary:
            return pd.Series(0, self.summary.index)
        shares = 1 - self.summary.best_is_certain.fillna(1)
        return (shares * (self.summary.sentences - self.summary.failed)).round().astype(int)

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
    def _statistics(self) -> dict[str, pd.DataFrame]:
        stats = group_statistics(self.manifest, self.summary)
        return {metric: own.set_index("group") for metric, own in stats.groupby("metric")}

    def metric(self, name: str) -> pd.DataFrame | None:
        """By group, as in groups.parquet. None if no trial has it."""
        stats = self._statistics.get(name)
        return stats if stats is not None and stats["mean"].notna().any() else None

    @functools.cached_property
    def correlations(self) -> pd.DataFrame:
        """Of accuracy with the count. A sentence that has no tree would link the two by definition."""
        if "uas" not in self.sentences:
            return pd.DataFrame({"length_fixed": []})
        return correlations(self.counted[self.counted.optima > 0])

    def restarts(self) -> list[int]:
        return sorted({trial.settings["search.restarts"] for trial in self.manifest.trials} - {0})


def spread_out(total: int, most: int) -> list[int]:
    """Up to `most` places, evenly from the first to the last."""
    return np.unique(np.linspace(0, total - 1, min(total, most)).round().astype(int)).tolist()


def description_of(trial: TrialRecord) -> Description:
    return describe(problem_named(trial.problem), rules_of(trial.settings))


def flags_of(summary: pd.DataFrame, column: str) -> pd.Series:
    """A column of truth values, which is all false if the run does not have it."""
    return (
        summary[column].fillna(False).astype(bool) if column in summary else pd.Series(False, summary.index)
    )
