"""The decoders table: for each trial and decoder, the means over its sentences."""

import numpy as np
import pandas as pd

from localopt.analysis.summary import column_as_floats
from localopt.measures.base import Columns
from localopt.measures.decoders import DECODERS, QUANTITIES
from localopt.measures.registry import DECODING


class DecodersBuilder:
    def __init__(self) -> None:
        self._sums: list[pd.DataFrame] = []
        self._weights: list[pd.DataFrame] = []
        self._with_unproved_trees: set[int] = set()

    def add(self, trials: np.ndarray, sentences: Columns) -> None:
        """Take in some sentences, given the number of each one's trial. A failed one has no values."""
        values = pd.DataFrame({name: column_as_floats(sentences[name]) for name in DECODING.stored})
        weights = values.notna().astype(float)
        over_words = [name for name in values if name.endswith(("_uas", "_las"))]
        weights[over_words] = weights[over_words].mul(column_as_floats(sentences["n_words"]), axis=0)
        self._sums.append((values * weights).groupby(trials).sum())
        self._weights.append(weights.groupby(trials).sum())
        self._with_unproved_trees.update(trials[column_as_floats(sentences["best_is_certain"]) == 0].tolist())

    def columns(self) -> tuple[np.ndarray, Columns]:
        """The number of each row's trial, and the table's other columns."""
        if not self._sums:
            return np.empty(0, int), {}
        sums, weights = (pd.concat(slabs).groupby(level=0).sum() for slabs in (self._sums, self._weights))
        means = (sums / weights).to_numpy().reshape(-1, len(QUANTITIES))
        table = pd.DataFrame(means, columns=QUANTITIES).assign(
            trial=np.repeat(sums.index, len(DECODERS)), decoder=np.tile(DECODERS, len(sums))
        )
        # The proved sentences are the easy ones, so a share of them alone would flatter.
        table.loc[table.trial.isin(self._with_unproved_trees), "found_global"] = np.nan
        table = table.dropna(subset="is_tree")
        return table.pop("trial").to_numpy(), {name: column.to_numpy() for name, column in table.items()}
