"""This module makes the table that compares decoders, such as hill climbing and exact decoding.

The table has each decoder's mean results, such as its UAS, over the sentences of each trial.
"""

import numpy as np
import pandas as pd

from localopt.analysis.means import Means
from localopt.analysis.summary import column_as_floats
from localopt.analysis.trial_figures import INTERVAL
from localopt.measures.base import Average, Columns, share
from localopt.measures.decoders import DECODERS, QUANTITIES

UAS_GAP = "uas_gap"
"""The name of the column that holds the highest-scoring tree's UAS minus the UAS of a decoder's output."""


class DecodersBuilder:
    """An accumulator that averages each decoder's results, such as UAS, over the sentences of each trial.

    A trial is one input under one choice of settings. The sentences are added in batches.
    """

    def __init__(self) -> None:
        self._means = Means()
        self._with_unproved_trees: set[int] = set()

    def add(self, trials: np.ndarray, sentences: Columns) -> None:
        """Add the decoders' results on a batch of sentences, such as UAS, to each trial's running means.

        `sentences` holds the results as columns, and `trials` holds the index of each sentence's trial. A
        sentence that has an error in place of results is ignored.
        """
        n_words, best_uas = (column_as_floats(sentences[name]) for name in ("n_words", "best_tree_uas"))
        for decoder in DECODERS:
            averages = {}
            for quantity in QUANTITIES:
                values = column_as_floats(sentences[f"{decoder}_{quantity}"])
                averages[f"{decoder}_{quantity}"] = share(
                    values, n_words if quantity in ("uas", "las") else None
                )
            # A mean of equal accuracies may differ from them by rounding, which must not count as a gap.
            gaps = (best_uas - averages[f"{decoder}_uas"].values).round(12)
            self._means.add(trials, averages | {f"{decoder}_{UAS_GAP}": Average(gaps, n_words, -1, 1)})
        self._with_unproved_trees.update(trials[column_as_floats(sentences["best_is_certain"]) == 0].tolist())

    def figures(self) -> pd.DataFrame:
        """Return the decoders' mean results with 95% intervals, in one row per pair of trial and metric.

        The column `number` is the trial's index. The column `metric` joins the names of a decoder and a
        quantity: "one_climb_uas" is the UAS of the decoder "one_climb".
        """
        figures = self._means.frame()
        figures.loc[figures.metric == f"best_tree_{UAS_GAP}", ["low", "high"]] = 0.0
        # Sentences with a proved best tree are the easy ones, so a share of them alone would flatter.
        is_open = figures.metric.str.endswith("found_global") & figures.number.isin(self._with_unproved_trees)
        figures.loc[is_open, ["value", *INTERVAL]] = np.nan
        return figures


def decoders_columns(figures: pd.DataFrame) -> tuple[np.ndarray, Columns]:
    """Pivot the decoders' mean results into one row per pair of trial and decoder.

    `figures` has one row per pair of trial and metric, such as "one_climb_uas". Return an array with the
    trial index of each new row, and the new columns by name, such as `decoder` and `uas`.
    """
    numbers = figures.number.unique()

    def column(quantity: str, field: str = "value") -> np.ndarray:
        metrics = [f"{decoder}_{quantity}" for decoder in DECODERS]
        wide = figures[figures.metric.isin(metrics)].pivot(index="number", columns="metric", values=field)
        return np.asarray(wide.reindex(index=numbers, columns=metrics).to_numpy(float).ravel())

    columns = {quantity: column(quantity) for quantity in (*QUANTITIES, UAS_GAP)}
    columns |= {f"{UAS_GAP}_{end}": column(UAS_GAP, end) for end in ("low", "high")}
    columns["decoder"] = np.tile(DECODERS, len(numbers))
    applies = ~np.isnan(columns["is_tree"])
    return np.repeat(numbers, len(DECODERS))[applies], {
        name: cells[applies] for name, cells in columns.items()
    }


def decoder_figures(table: pd.DataFrame) -> pd.DataFrame:
    """Unpivot a table of decoders' mean results into one row per pair of trial and metric.

    `table` was stored by an earlier release, and has one row per pair of trial and decoder. A metric joins
    the names of a decoder and a column, as in "one_climb_uas". The result has no confidence intervals, since
    that release stored none.
    """
    best_uas = table[table.decoder == "best_tree"].set_index("number").uas
    table = table.assign(**{UAS_GAP: table.number.map(best_uas) - table.uas})
    figures = table.melt(["number", "decoder"], [*QUANTITIES, UAS_GAP], "quantity").dropna(subset="value")
    return figures.assign(metric=figures.decoder + "_" + figures.quantity)
