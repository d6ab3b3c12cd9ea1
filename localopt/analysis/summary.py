"""This module builds the summary table, and computes confidence intervals for its statistics.

The table has one row per trial (one input under one choice of settings), with columns such as the mean UAS.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from localopt.analysis.means import Means
from localopt.analysis.trial_figures import percentile_intervals
from localopt.measures.base import REAL, Columns
from localopt.measures.registry import COUNTING, MEASURES
from localopt.store.manifest import TrialRecord
from localopt.store.results import measures_of
from localopt.store.tables import Tables


class SummaryBuilder:
    """An accumulator that turns per-sentence results into one row of statistics, such as UAS, per trial.

    A trial is one input under one choice of settings. Sentences are added in batches. Only one trial's values
    are held at a time, so the sentences must come in the order of their trials.
    """

    def __init__(self, trials: Sequence[TrialRecord]) -> None:
        self._trials = trials
        self._rows: dict[int, dict[str, Any]] = {}
        self._number = 0
        self._held: list[dict[str, np.ndarray]] = []
        self._means = Means()
        self._percentiles: list[dict[str, Any]] = []

    def add(self, trials: np.ndarray, sentences: Columns) -> None:
        """Add a batch of per-sentence results, which will later be summarised in one row per trial.

        `sentences` holds the results as columns, and `trials` holds the index of each sentence's trial. All
        the trials in one batch must have computed the same quantities, such as accuracy.
        """
        needed = {"n_words", *(name for measure in MEASURES for name in measure.summarised)}
        numbers = {name: column_as_floats(sentences[name]) for name in needed.intersection(sentences)}
        numbers["has_failed"] = pc.is_valid(sentences["error"]).to_numpy(zero_copy_only=False)
        is_sound = ~numbers["has_failed"]
        sound = numbers if is_sound.all() else {name: column[is_sound] for name, column in numbers.items()}
        for measure in measures_of(self._trials[trials[0]]):
            self._means.add(trials[is_sound], measure.averages(sound))
        starts = np.flatnonzero(np.diff(trials, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(trials)], strict=True):
            if trials[start] != self._number:
                self._close_trial()
            self._number = int(trials[start])
            self._held.append({name: column[start:end] for name, column in numbers.items()})

    def columns(self) -> Columns:
        """Finish the table of per-trial statistics, and return its columns by name.

        Every trial has a row, even a trial that has no sentences.
        """
        self._close_trial()
        for number in set(range(len(self._trials))) - self._rows.keys():
            self._number = number
            self._close_trial()
        rows = [self._rows[number] for number in range(len(self._trials))]
        return {name: [row.get(name) for row in rows] for name in set().union(*rows)}

    def intervals(self) -> pd.DataFrame:
        """Return the 95% intervals of every trial's means and percentiles, such as its mean UAS.

        A row has the trial's index (`number`), the statistic's name (`metric`), and the ends `low` and
        `high`. Call the method `columns` first, or the last trial's percentiles will be missing.
        """
        return pd.concat([self._means.frame(), pd.DataFrame(self._percentiles)])

    def _close_trial(self) -> None:
        """Summarise one trial's buffered sentences in a row of statistics, and then empty the buffer."""
        sentences = _CountedSentences(self._held)
        row = {"sentences": len(sentences.is_counted), "failed": int((~sentences.is_counted).sum())}
        for measure in measures_of(self._trials[self._number]):
            row |= measure.summarise(sentences)
        if COUNTING.name in self._trials[self._number].keys:
            self._percentiles += percentile_intervals(self._number, self._trials[self._number], sentences)
        self._rows[self._number], self._held = row, []


def stored_intervals(tables: Tables) -> pd.DataFrame:
    """Compute 95% intervals for each trial's means and percentiles, from a run's per-sentence table.

    This is for runs of earlier releases, which did not store such intervals. A row of the result has the
    trial's index (`number`), the statistic's name (`metric`), and the ends `low` and `high`.
    """
    wanted = sorted({"n_words", *(name for measure in MEASURES for name in measure.summarised)})
    frame = tables.frame("sentences", ["trial", "error", *wanted])
    frame = frame[frame.error.isna()]
    numbers = pd.Index(tables.summary.trial).get_indexer(frame.trial)
    # The sentence table does not say how many words are not punctuation, so each sentence is weighted by
    # its full length instead.
    frame = frame.assign(judged_words=frame.n_words).reindex(columns=wanted)
    sentences = {name: column.to_numpy(float, na_value=np.nan) for name, column in frame.items()}
    means, percentiles = Means(), []
    for measure in MEASURES:
        means.add(numbers, measure.averages(sentences))
    for number, rows in pd.Series(numbers).groupby(numbers).indices.items():
        of_trial = {name: sentences[name][rows] for name in ("optima", "optima_low", "optima_high", "bound")}
        if not np.isnan(of_trial["optima"]).any():
            percentiles += percentile_intervals(number, tables.record.trials[number], of_trial)
    return pd.concat([means.frame(), pd.DataFrame(percentiles)])


class _CountedSentences(Mapping[str, np.ndarray]):
    """A mapping from column names to one trial's per-sentence results, as arrays of floats.

    Sentences that have an error in place of results are left out. The values are held in batches, which are
    concatenated only when their column is asked for.
    """

    def __init__(self, slabs: list[dict[str, np.ndarray]]) -> None:
        self._slabs = slabs
        self.is_counted = self._joined("has_failed") == 0

    def _joined(self, name: str) -> np.ndarray:
        return np.concatenate([np.empty(0), *(slab[name] for slab in self._slabs)])

    def __getitem__(self, name: str) -> np.ndarray:
        return self._joined(name) if self.is_counted.all() else self._joined(name)[self.is_counted]

    def __iter__(self) -> Iterator[str]:
        return iter(self._slabs[0] if self._slabs else ())

    def __len__(self) -> int:
        return len(list(iter(self)))


def column_as_floats(column: Any) -> np.ndarray:
    """Return an Arrow column of numbers or booleans as floats, with NaN for null.

    A NumPy array is returned unchanged.
    """
    return column if isinstance(column, np.ndarray) else np.asarray(column.cast(REAL, safe=False).to_numpy())
