"""The restarts table: what decoding with so many restarts gives, by trial and band of lengths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.analysis.summary import column_as_floats
from localopt.measures.base import Columns
from localopt.measures.search import CURVES, SHORT_SENTENCE
from localopt.measures.shares import share_interval
from localopt.store.manifest import TrialRecord
from localopt.trees.climbs import restart_steps

ALL, SHORT, LONG = "all", f"up_to_{SHORT_SENTENCE}", f"over_{SHORT_SENTENCE}"


class _Band:
    """The sums over some sentences of one trial."""

    def __init__(self, n_steps: int) -> None:
        self.n_sentences = self.n_certain = 0
        self.sums = {name: np.zeros(n_steps) for name in CURVES}
        self.weights = dict.fromkeys(CURVES, 0.0)
        self.squares_of_found = np.zeros(n_steps)

    def add(self, sentences: pa.Table) -> None:
        self.n_sentences += len(sentences)
        self.n_certain += int(column_as_floats(sentences["best_is_certain"]).sum())
        for name, stored in CURVES.items():
            having = sentences.filter(pc.is_valid(sentences[stored]))
            curves = pc.list_flatten(having[stored]).to_numpy().reshape(len(having), len(self.sums[name]))
            weights = column_as_floats(having["n_words"]) if name in ("uas", "las") else np.ones(len(having))
            self.sums[name] += (curves * weights[:, None]).sum(axis=0)
            self.weights[name] += weights.sum()
            if name == "found_global":
                self.squares_of_found += np.square(curves).sum(axis=0)

    def row(self, step: int) -> dict[str, Any]:
        """An unproved best tree leaves `found_global` open, and is a miss in its lower bound."""
        means = {name: self.sums[name][step] / weight for name, weight in self.weights.items() if weight}
        n_searched = self.weights["score_gap"]
        if self.weights["found_global"] < n_searched:
            means.pop("found_global", None)
        elif n_searched:
            low, high = share_interval(
                n_searched, self.sums["found_global"][step], self.squares_of_found[step]
            )
            means |= {"found_global_ci_low": float(low), "found_global_ci_high": float(high)}
        return means | {
            "sentences": self.n_sentences,
            "best_is_certain": self.n_certain / self.n_sentences,
            "found_global_low": self.sums["found_global"][step] / n_searched if n_searched else None,
        }


class RestartsBuilder:
    def __init__(self, trials: Sequence[TrialRecord]) -> None:
        self._steps = [restart_steps(trial.settings["search.restarts"] or 1) for trial in trials]
        self._bands: dict[int, dict[str, _Band]] = {}

    def add(self, trials: np.ndarray, sentences: Columns) -> None:
        """Take in some searched sentences, given the number of each one's trial, which must not fall."""
        table = pa.table({name: sentences[name] for name in ("n_words", "best_is_certain", *CURVES.values())})
        is_sound = pc.is_null(sentences["error"]).to_numpy(zero_copy_only=False)
        is_short = column_as_floats(sentences["n_words"]) <= SHORT_SENTENCE
        in_band = {ALL: is_sound, SHORT: is_sound & is_short, LONG: is_sound & ~is_short}
        numbers, starts, sizes = np.unique(trials, return_index=True, return_counts=True)
        for number, start, size in zip(numbers.tolist(), starts.tolist(), sizes.tolist(), strict=True):
            bands = self._bands.setdefault(
                number, {name: _Band(len(self._steps[number])) for name in in_band}
            )
            for name, flags in in_band.items():
                bands[name].add(table.slice(start, size).filter(flags[start : start + size]))

    def columns(self) -> tuple[np.ndarray, Columns]:
        """The number of each row's trial, and the table's own columns."""
        rows = [
            {"trial": number, "length": name, "restarts": restarts} | band.row(step)
            for number, bands in self._bands.items()
            for name, band in bands.items()
            if band.n_sentences
            for step, restarts in enumerate(self._steps[number])
        ]
        columns = {name: [row.get(name) for row in rows] for name in set().union(*rows)}
        return np.array(columns.pop("trial", []), int), columns
