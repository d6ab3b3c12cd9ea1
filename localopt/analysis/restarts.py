"""This module makes the restarts table, which shows how well search does with each number of restarts.

The table has a curve for each trial and band of sentence lengths.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from localopt.analysis.means import Means
from localopt.analysis.summary import column_as_floats
from localopt.measures.base import Average, Columns, share
from localopt.measures.search import CURVES, SHORT_SENTENCE
from localopt.measures.shares import CURVE_TAIL
from localopt.store.manifest import TrialRecord
from localopt.trees.climbs import MAX_RESTARTS, restart_steps

ALL, SHORT, LONG = "all", f"up_to_{SHORT_SENTENCE}", f"over_{SHORT_SENTENCE}"
GAP_OF_ONE_CLIMB, GAP_LEFT = "score_gap_of_one_climb", "score_gap_left"
"""The names of two metrics, each the best tree's score minus the score that hill climbing reaches.

The first is measured after a single climb, and the second after all the restarts.
"""

_BANDS = (ALL, SHORT, LONG)
_MOST_STEPS = len(restart_steps(MAX_RESTARTS))


class RestartsBuilder:
    """An accumulator for curves of how well hill climbing does against the number of restarts.

    Sentences are added in batches, and their results are averaged. Each trial has three curves: for short
    sentences, for long sentences, and for all.
    """

    def __init__(self, trials: Sequence[TrialRecord]) -> None:
        self._steps = [restart_steps(trial.settings["search.restarts"] or 1) for trial in trials]
        self._n_steps = np.array(list(map(len, self._steps)))
        # A curve's point is identified by its flat index in an array of this shape.
        self._shape = len(trials), len(_BANDS), _MOST_STEPS
        self._means = Means()

    def add(self, trials: np.ndarray, sentences: Columns) -> None:
        """Add a batch of sentences' hill-climbing results to the running means for each number of restarts.

        `sentences` holds the results as columns. `trials` holds the index of each sentence's trial, and must
        be in ascending order.
        """
        n_words, is_certain = (column_as_floats(sentences[name]) for name in ("n_words", "best_is_certain"))
        n_steps = self._n_steps[trials]
        is_sound = pc.is_null(sentences["error"]).to_numpy(zero_copy_only=False)
        is_short = n_words <= SHORT_SENTENCE
        curves = {name: _by_step(sentences[stored], n_steps) for name, stored in CURVES.items()}
        for band, in_band in ((SHORT, is_sound & is_short), (LONG, is_sound & ~is_short)):
            steps, rows = np.nonzero(in_band & (np.arange(n_steps.max())[:, None] < n_steps))
            found, gaps, uas, las = (curve[rows, steps] for curve in curves.values())
            averages = {
                "best_is_certain": share(is_certain[rows]),
                # For this lower bound, a searched sentence whose best tree is not proved counts as a miss.
                "found_global_low": share(np.where(np.isnan(gaps), np.nan, np.nan_to_num(found))),
                "found_global": share(found, tail=CURVE_TAIL),
                "score_gap": Average(gaps, least=0),
                "uas": share(uas, n_words[rows]),
                "las": share(las, n_words[rows]),
            }
            points = np.ravel_multi_index((trials[rows], _BANDS.index(band), steps), self._shape)
            self._means.add(points, averages, self._for_all_lengths)

    def _for_all_lengths(self, points: np.ndarray) -> np.ndarray:
        """Replace the sentence-length part of each index in `points`, "short" or "long", with "all lengths".

        Each index is a flat index into a 3-D array of mean hill-climbing results. That array's axes are the
        trial, the range of sentence lengths, and the number of restarts.
        """
        trials, _, steps = np.unravel_index(points, self._shape)
        return np.asarray(np.ravel_multi_index((trials, _BANDS.index(ALL), steps), self._shape))

    def frame(self) -> pd.DataFrame:
        """Return mean hill-climbing results, per combination of trial, length range and number of restarts.

        The columns `number` (the trial's index), `length` and `restarts` identify a row. The results include
        `uas` and `found_global`, which is how often the best tree is found. `value` is how far the search
        scores below the best tree on average, with a 95% interval from `low` to `high`.
        """
        means = self._means.frame().set_index("number")
        points = means.index.unique()

        def of(metric: str) -> pd.DataFrame:
            return means[means.metric == metric].reindex(points)

        found, gaps = of("found_global"), of("score_gap")
        # The chance of finding the best tree is unknown if any sentence's best tree is not proved.
        found = found.where(found["size"] == gaps["size"])
        numbers, bands, steps = np.unravel_index(points, self._shape)
        columns = {name: of(name).value for name in ("uas", "las", "best_is_certain", "found_global_low")}
        return gaps.assign(
            number=numbers,
            length=np.take(_BANDS, bands),
            restarts=[self._steps[number][step] for number, step in zip(numbers, steps, strict=True)],
            sentences=of("best_is_certain")["size"],
            found_global=found.value,
            found_global_ci_low=found.low,
            found_global_ci_high=found.high,
            score_gap=gaps.value,
            **columns,
        ).reset_index(drop=True)


def _by_step(curves: pa.ChunkedArray, n_steps: np.ndarray) -> np.ndarray:
    """Turn an Arrow column of lists into a 2-D array with one row per list, padded with NaN.

    `n_steps` holds the length of each list. A null list becomes a row of NaN.
    """
    has_curve = pc.is_valid(curves).to_numpy(zero_copy_only=False)
    values = np.full((len(n_steps), n_steps.max()), np.nan)
    values[has_curve[:, None] & (np.arange(n_steps.max()) < n_steps[:, None])] = pc.list_flatten(curves)
    return values


def score_gap_figures(curves: pd.DataFrame) -> pd.DataFrame:
    """Return two rows per trial that say how far hill climbing scores below the best tree, on average.

    One row is for a single climb, and the other is for the best of all the restarts. `curves` is the table to
    select them from. Its column `value` has the mean gap in score at each number of restarts.
    """
    by_trial = curves[curves.length == ALL].groupby("number")
    return pd.concat(
        [by_trial.head(1).assign(metric=GAP_OF_ONE_CLIMB), by_trial.tail(1).assign(metric=GAP_LEFT)]
    )
