"""A run's tables in the shapes that the report needs, each worked out once."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from localopt.analysis.groups import axes_of, group_numbers, group_statistics, named
from localopt.analysis.lengths import correlations
from localopt.config.counting import has_one_root_child
from localopt.store.tables import Tables
from localopt.trees.problems import PROBLEMS

_NUMBERS = ["trial", "n_words", "status", "optima", "optima_low", "optima_high"]
_OPTIONAL = ["root_is_best_head", "uas", "climb_success_rate"]


class Group(NamedTuple):
    name: str
    dataset: str
    axes: dict[str, Any]
    places: list[int]
    """Of its trials, in the summary."""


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
    def failures(self) -> pd.DataFrame:
        columns = ["trial", "sentence_id", "error"]
        if not self.summary.failed.any():
            return pd.DataFrame(columns=columns)
        return self.tables.frame("sentences", columns, ("status", ["failed"]))

    @functools.cached_property
    def groups(self) -> list[Group]:
        groups: dict[int, Group] = {}
        numbered = zip(self.group_of.tolist(), self.manifest.trials, axes_of(self.manifest), strict=True)
        for place, (number, trial, axes) in enumerate(numbered):
            groups.setdefault(
                number, Group(named(trial.dataset, axes), trial.dataset, axes, [])
            ).places.append(place)
        return list(groups.values())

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
        return correlations(self.sentences) if "uas" in self.sentences else pd.DataFrame({"length_fixed": []})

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
