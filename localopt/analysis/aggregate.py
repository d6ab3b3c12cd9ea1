"""From one trial's branch rows to its sentences, its summary and its tasks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from localopt.analysis.schemas import PERCENTILES
from localopt.rows import WITH_FIRST_BRANCH
from localopt.trees.matrix import EXACT_FLOAT_LIMIT, MAX_WORDS
from localopt.trees.tally import Count, total
from localopt.trees.theorem import bound

SHORT_SENTENCE = 15
"""The paper reports search apart for sentences of up to this many words."""

_OF_A_TASK = ["worker", "started", "seconds"]
_NUMBERS = ["optima", "optima_low", "optima_high"]
_WITH_EVERY_BRANCH = ["sentence_id", "n_words", "n_branches", "has_ties"]


def renamed_sentences(chunks: Iterable[pa.Table]) -> pd.Series:
    """By position, a new id for each sentence whose own has come before."""
    ids = pa.chunked_array(
        [
            rows["sentence_id"].filter(np.diff(rows["position"], prepend=-1) > 0).combine_chunks()
            for rows in chunks
        ],
        pa.string(),
    )
    if pc.count_distinct(ids).as_py() == len(ids):
        return pd.Series([], dtype="str")
    distinct = pd.Series(_distinct(ids.to_pylist()))
    return distinct[distinct != ids.to_pandas()]


def branch_frame(rows: pa.Table, renamed: pd.Series) -> pd.DataFrame:
    """`rows` are whole sentences, `in_order`."""
    branches = rows.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
    if len(renamed):
        branches["sentence_id"] = branches.position.map(renamed).astype("str").fillna(branches.sentence_id)
    return _with_logarithm(branches)


def _distinct(ids: list[str]) -> list[str]:
    """A repeated id gets #2, #3 and so on, so that the tables can be joined on it."""
    taken, last_number, result = set(ids), dict[str, int](), []
    for original in ids:
        name, number = original, last_number.get(original, 0) + 1
        if number > 1:
            while (name := f"{original}#{number}") in taken:
                number += 1
            taken.add(name)
        last_number[original] = number
        result.append(name)
    return result


def _with_logarithm(frame: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(divide="ignore"):
        return frame.assign(log2_optima=np.log2(frame.optima))


def sentence_frame(branches: pd.DataFrame, single_root: bool) -> pd.DataFrame:
    flags = {name: branches.status == name for name in ("estimated", "failed")}
    groups = branches.assign(**flags).groupby("position", sort=False)
    first = branches.loc[
        ~branches.position.duplicated(), ["position", *_WITH_EVERY_BRANCH, *WITH_FIRST_BRANCH]
    ]
    sentences = first.set_index("position").join(groups[_NUMBERS].sum()).assign(rows=groups.size())
    estimated, failed = groups.estimated.any(), groups.failed.any()
    sentences["status"] = (
        pd.Series("exact", sentences.index).mask(estimated, "estimated").mask(failed, "failed")
    )
    sentences["error"] = branches[flags["failed"]].groupby("position").error.first()
    sentences.loc[failed, _NUMBERS] = np.nan
    sentences["whole"] = failed | (sentences.pop("rows") == sentences.n_branches)

    # Floats add exactly below 2^53. Larger counts, and estimates, are added as `count_optima` adds them.
    plain = (sentences.status == "exact") & (sentences.optima < EXACT_FLOAT_LIMIT)
    digits = pa.array(sentences.optima.where(plain), from_pandas=True).cast(pa.int64()).cast(pa.string())
    sentences["optima_exact"] = pd.array(digits, dtype="str")
    if len(others := sentences.index[~plain & ~failed]):
        totals = _totals(branches[branches.position.isin(others)])
        sentences.loc[others, _NUMBERS] = [(count.value, count.low, count.high) for count in totals]
        sentences.loc[others, "optima_exact"] = [None if c.exact is None else str(c.exact) for c in totals]

    bounds = {n: float(bound(int(n), single_root)) for n in sentences.n_words.unique() if 1 <= n <= MAX_WORDS}
    sentences["bound"] = sentences.n_words.map(bounds).astype(float)
    sentences["log2_bound"] = np.log2(sentences.bound)
    sentences["fraction_of_bound"] = sentences.optima / sentences.bound
    rate = sentences.climb_success_rate
    sentences["found_global"] = (rate > 0).astype("boolean").mask(rate.isna())
    return _with_logarithm(sentences).reset_index()


def _totals(branches: pd.DataFrame) -> list[Count]:
    counts: dict[int, list[Count]] = {}
    for position, digits, *numbers in branches[["position", "optima_exact", *_NUMBERS]].itertuples(
        index=False
    ):
        counts.setdefault(position, []).append(
            Count(int(digits) if isinstance(digits, str) else None, *numbers)
        )
    return [total(parts) for parts in counts.values()]


def summary_row(sentences: pd.DataFrame, single_root: bool) -> dict[str, Any]:
    """Failed sentences count under `sentences` and `failed`, and nowhere else."""
    counted = sentences[sentences.status != "failed"]
    row: dict[str, Any] = {"sentences": len(sentences)}
    row |= {status: (sentences.status == status).sum() for status in ("exact", "estimated", "failed")}
    row |= {"bound_violations": _violations(counted, single_root), "no_tree": (counted.optima == 0).sum()}
    if counted.empty:
        return row
    for name, percent in PERCENTILES.items():
        value, low, high = (np.percentile(counted[c], percent, method="inverted_cdf") for c in _NUMBERS)
        # An exact value still rests on an estimate whose interval could move it to another rank.
        is_exact = low == high and (counted.status[counted.optima == value] == "exact").any()
        row |= {name: value, f"{name}_estimated": not is_exact}
    judged, short = counted[counted.uas.notna()], counted.n_words <= SHORT_SENTENCE
    return row | {
        "mean_words": counted.n_words.mean(),
        "median_fraction_of_bound": np.percentile(counted.fraction_of_bound, 50, method="inverted_cdf"),
        "growth_per_word": _growth(counted[counted.optima > 0]),
        "climb_success_rate": counted.climb_success_rate.mean(),
        "found_global_up_to_15": counted.found_global[short].astype(float).mean(),
        "found_global_over_15": counted.found_global[~short].astype(float).mean(),
        "uas": np.average(judged.uas, weights=judged.n_words) if len(judged) else np.nan,
        "gold_is_optimum": counted.gold_is_optimum.astype(float).mean(),
    }


def _violations(counted: pd.DataFrame, single_root: bool) -> int:
    """A large count that rounds to its bound is compared digit by digit."""
    level = counted[(counted.optima == counted.bound) & (counted.bound >= EXACT_FLOAT_LIMIT)]
    level = level[level.status == "exact"]
    pairs = zip(level.optima_exact, level.n_words, strict=True)
    return int((counted.optima > counted.bound).sum()) + sum(
        int(d) > bound(int(n), single_root) for d, n in pairs
    )


def _growth(sentences: pd.DataFrame) -> float:
    """The factor per added word, from a least-squares line through the logarithms."""
    if sentences.n_words.nunique() < 2:
        return np.nan
    # Plain sums, since BLAS may round differently from one machine or thread count to the next.
    lengths = sentences.n_words - sentences.n_words.mean()
    return float(2 ** ((lengths * sentences.log2_optima).sum() / (lengths * lengths).sum()))


def task_shares(branches: pd.DataFrame) -> pd.DataFrame:
    """What each task did for these sentences."""
    shares = branches.groupby("task", observed=True).agg(
        **{name: (name, "first") for name in _OF_A_TASK},
        n_sentences=("position", "nunique"),
        n_branches=("position", "size"),
    )
    return shares.reset_index().astype({"task": "str", "worker": "str"})


def task_frame(shares: list[pd.DataFrame], training: dict[str, Any] | None) -> pd.DataFrame:
    sums = dict.fromkeys(_OF_A_TASK, "first") | {"n_sentences": "sum", "n_branches": "sum"}
    tasks = pd.concat(shares).groupby("task", as_index=False).agg(sums).assign(kind="count")
    if training:
        tasks = pd.concat(
            [pd.DataFrame([training | {"kind": "train", "n_sentences": 0, "n_branches": 0}]), tasks]
        )
    started = pd.to_datetime((tasks.started * 1e6).astype("int64"), unit="us", utc=True)
    return tasks.assign(started=started).sort_values(["started", "task"])
