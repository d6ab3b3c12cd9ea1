"""Check the exact counts, estimates and intervals of whole runs against a separate program's counts."""

import tempfile
from typing import Any

import numpy as np
import pandas as pd

import localopt
from experiments.common import SCORE_SETS, matrices, reference, root_last, score_dataset


def against_reference(name: str, **count: Any) -> pd.DataFrame:
    """Count the optima of a named set of real scores, and print how they compare with the reference counts.

    `count` holds the settings of the config's `[count]` table. Return the rows of the sentences whose counts
    were estimated, with each one's relative error in the column `error`.
    """
    with tempfile.TemporaryDirectory() as folder:
        table = localopt.run(
            {"datasets": {name: score_dataset(name)}, "count": count}, folder, report=False
        ).sentences
    table = table.join(reference(name)[["exact", "best"]], on="sentence_id")
    both = table.dropna(subset=["exact", "optima_exact"])
    estimates = table[table.status == "estimated"]
    estimates = estimates.assign(error=estimates.optima / estimates.best - 1)
    spans = estimates.optima_high / estimates.optima_low
    print(
        f"{name} {count or ''}: {(table.status == 'exact').mean():.2%} exact, "
        f"{(table.status == 'failed').sum()} failed, {(both.exact != both.optima_exact).sum()} of "
        f"{len(both):,} disagree; {len(estimates)} estimates, at most "
        f"{max(estimates.error.abs(), default=0):.2%} off; {(spans < 1.1).sum()} intervals span less than "
        f"1.1, and the widest {max(spans, default=1):.4g}; largest exact count "
        f"{table.optima[table.status == 'exact'].max():.1e}"
    )
    return estimates


def with_a_single_root(name: str) -> None:
    """Count the single-root optima of a named set of real scores, and compare them with the reference counts.

    The reference counts allow the root several children. So only the sentences in which every word ranks the
    root last are compared, since there no optimum gives the root two children.
    """
    scores, config = matrices(name), {"datasets": {name: score_dataset(name)}, "count": {"single_root": True}}
    with tempfile.TemporaryDirectory() as folder:
        table = localopt.run(config, folder, report=False).sentences.join(
            reference(name).exact, on="sentence_id"
        )
    applies = [
        np.array_equal(*(np.argsort(-m, axis=0, kind="stable") for m in (s, root_last(s))))
        for s in scores.values()
    ]
    both = table[applies].dropna(subset=["exact", "optima_exact"])
    print(
        f"{name}, single root: {(table.status == 'exact').mean():.2%} exact, "
        f"{(table.status == 'failed').sum()} failed, {(both.exact != both.optima_exact).sum()} of "
        f"{len(both):,} disagree; the median has {table.fraction_of_bound.median():.0%} of the bound, and "
        f"the most {table.fraction_of_bound.max():.0%}"
    )


def main() -> None:
    for name in SCORE_SETS:
        against_reference(name)
        with_a_single_root(name)
    against_reference("rbg_en", max_states=3_000_000)
    forced = pd.concat(against_reference(name, max_states=1000) for name in SCORE_SETS).dropna(subset="exact")
    held = forced.best.between(forced.optima_low, forced.optima_high)
    print(
        f"At 1,000 states, {len(forced)} sentences of known count are estimated: {held.mean():.1%} of "
        f"intervals hold it, and the mean signed error is {forced.error.mean():+.3%}"
    )


if __name__ == "__main__":
    main()
