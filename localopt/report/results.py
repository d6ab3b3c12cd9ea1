"""A run's tables in the shapes that the report needs, each worked out once."""

import functools

import numpy as np
import pandas as pd

from localopt.analysis.groups import Group, group_numbers, group_statistics, groups_of
from localopt.analysis.lengths import correlations
from localopt.config.counting import has_one_root_child
from localopt.store.tables import Tables
from localopt.trees.counts import AT_LEAST
from localopt.trees.problems import PROBLEMS

_NUMBERS = ["trial", "n_words", "status", "optima", "optima_low", "optima_high"]
_OPTIONAL = ["root_is_best_head", "uas", "climb_success_rate"]


class Results:
    def __init__(self, tables: Tables) -> None:
        self.tables, self.manifest, self.summary = tables, tables.record, tables.summary

    @functools.cached_property
    def sentences(self) -> pd.DataFrame:
        """Numbers only, of the sentences that did not fail. `place` is the trial's row in the summary."""
        frame = self.tables.frame("sentences", [*_NUMBERS, *_OPTIONAL])
        if frame.optima.isna().any():
            frame = frame[frame.optima.notna()]
        places = pd.Index(self.summary.trial).get_indexer(frame.trial.cat.categories).astype(np.int32)
        return frame.assign(place=places[frame.trial.cat.codes], n_words=frame.n_words.astype(np.int16))

    @functools.cached_property
    def counted(self) -> pd.DataFrame:
        """Those of `sentences` whose number of optima is a count or an estimate, and no mere lower bound."""
        is_lower_bound = self.sentences.status == AT_LEAST
        return self.sentences[~is_lower_bound] if is_lower_bound.any() else self.sentences

    def total(self, column: str) -> int:
        """The sum of a summary column that counts sentences. It is 0 if the run is too old to have it."""
        is_a_label = any(column in trial.labels for trial in self.manifest.trials)
        return int(self.summary[column].sum()) if column in self.summary and not is_a_label else 0

    @functools.cached_property
    def failures(self) -> pd.DataFrame:
        columns = ["trial", "sentence_id", "error"]
        if not self.summary.failed.any():
            return pd.DataFrame(columns=columns)
        return self.tables.frame("sentences", columns, ("status", ["failed"]))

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
        return correlations(self.counted) if "uas" in self.sentences else pd.DataFrame({"length_fixed": []})

    @property
    def has_old_bound(self) -> bool:
        """Format 1 stored a bound for a single root that is n/2 times too high."""
        return self.manifest.format_version == 1 and any(
            has_one_root_child(trial.settings) for trial in self.manifest.trials
        )

    @functools.cached_property
    def median_shares(self) -> pd.Series:
        """Of the bound, by trial."""
        if not self.has_old_bound:
            return self.summary.median_fraction_of_bound.dropna()
        shares = self.sentences.optima / bounds_of(self.tables, self.sentences)
        return shares.groupby(self.sentences.place).quantile(0.5, interpolation="lower")

    def restarts(self) -> list[int]:
        return sorted({trial.settings["search.restarts"] for trial in self.manifest.trials} - {0})


def spread_out(total: int, most: int) -> list[int]:
    """Up to `most` places, evenly from the first to the last."""
    return np.unique(np.linspace(0, total - 1, min(total, most)).round().astype(int)).tolist()


def bounds_of(tables: Tables, sentences: pd.DataFrame) -> list[float]:
    """Each sentence's bound, from its `trial` and `n_words`. Format 1 stored some that are too high."""
    problems = {trial.name: PROBLEMS[trial.problem] for trial in tables.record.trials}
    rows = zip(sentences.trial, sentences.n_words, strict=True)
    return [float(np.exp2(problems[trial].log2_bounds(np.array(n_words, float)))) for trial, n_words in rows]


def flags_of(summary: pd.DataFrame, column: str) -> pd.Series:
    """A column of truth values, which is all false if the run is too old to have it."""
    return (
        summary[column].fillna(False).astype(bool) if column in summary else pd.Series(False, summary.index)
    )
