"""Whole runs against the reference counts: exact counts, estimates, and the coverage of intervals."""

import tempfile
from typing import Any

import pandas as pd

import localopt
from experiments.common import SCORE_SETS, reference, score_dataset


def against_reference(name: str, **count: Any) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        table = localopt.run({"datasets": {name: score_dataset(name)}, "count": count}, folder).sentences
    table = table.join(reference(name)[["exact", "best"]], on="sentence_id")
    both = table.dropna(subset=["exact", "optima_exact"])
    estimates = table[table.status == "estimated"]
    estimates = estimates.assign(error=estimates.optima / estimates.best - 1)
    print(
        f"{name} {count or ''}: {(table.status == 'exact').mean():.2%} exact, "
        f"{(table.status == 'failed').sum()} failed, {(both.exact != both.optima_exact).sum()} of "
        f"{len(both):,} disagree; {len(estimates)} estimates, "
        f"at most {max(estimates.error.abs(), default=0):.2%} off; "
        f"largest exact count {table.optima[table.status == 'exact'].max():.1e}"
    )
    return estimates


def main() -> None:
    for name in SCORE_SETS:
        against_reference(name)
    against_reference("rbg_en", max_states=3_000_000)
    forced = pd.concat(against_reference(name, max_states=1000) for name in SCORE_SETS).dropna(subset="exact")
    held = forced.best.between(forced.optima_low, forced.optima_high)
    print(
        f"At 1,000 states, {len(forced)} sentences of known count are estimated: {held.mean():.1%} of "
        f"intervals hold it, and the mean signed error is {forced.error.mean():+.3%}"
    )


if __name__ == "__main__":
    main()
