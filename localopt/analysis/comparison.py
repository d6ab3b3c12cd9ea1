"""Paired comparisons of trials, on the sentences that they share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from localopt.analysis.intervals import paired_interval
from localopt.analysis.lengths import length_bands
from localopt.analysis.pairing import (
    Pair,
    identified,
    listed,
    pairs_across,
    pairs_within,
    shared_sentences,
    trial_named,
)
from localopt.errors import InputError
from localopt.store.tables import Tables

_EXAMPLES = 10
_READ = ["trial", "sentence_id", "n_words", "status", "optima", "optima_exact", "optima_low", "optima_high"]
_READ += ["position", "text", "uas", "climb_success_rate"]

DIFFERENCES = {"uas": "uas_difference", "climb_success_rate": "success_difference"}


class Comparison(NamedTuple):
    pairs: pd.DataFrame
    by_length: pd.DataFrame
    examples: pd.DataFrame
    """The sentences that differ most, for each pair."""


def compare_pairs(a: Tables, b: Tables | None, trials: Sequence[str] | None, seed: int) -> pd.DataFrame:
    """A row for each pair of trials."""
    paired = paired_sentences(a, b, trials)
    return pd.DataFrame([_names(pair) | _statistics(both, seed) for pair, both in paired.items()])


def compare_in_full(a: Tables, b: Tables | None, trials: Sequence[str] | None, seed: int) -> Comparison:
    pairs, by_length, examples = [], [], []
    for pair, both in paired_sentences(a, b, trials).items():
        pairs.append(_names(pair) | _statistics(both, seed))
        for band, own in both.groupby(length_bands(both.n_words), observed=True):
            by_length.append(_names(pair) | {"words": band} | _statistics(own, seed))
        gaps = _log2_ratios(both).abs().mask((both.optima_a == 0) != (both.optima_b == 0), np.inf)
        most = both.loc[gaps[_order(both).abs() == 1].nlargest(_EXAMPLES).index]
        shown = [
            f"{name}_{side}"
            for name in ("optima", "status", "uas")
            for side in "ab"
            if f"{name}_{side}" in most
        ]
        text = (
            {"text": most.filter(regex="^text").bfill(axis=1).iloc[:, 0]}
            if "text" in most or "text_a" in most
            else {}
        )
        own = most[["sentence_id", "n_words", *shown]].assign(log2_ratio=_log2_ratios(most), **text)
        examples.append(pd.concat([pd.DataFrame(_names(pair), index=own.index), own], axis=1))
    return Comparison(pd.DataFrame(pairs), pd.DataFrame(by_length), pd.concat(examples, ignore_index=True))


def paired_sentences(a: Tables, b: Tables | None, trials: Sequence[str] | None) -> dict[Pair, pd.DataFrame]:
    """Only pairs that share some sentence."""
    other = b or a
    if trials is not None:
        if isinstance(trials, str) or len(trials) != 2:
            raise InputError(f"trials must be the names of two trials, not {trials!r}")
        pairs = [(trial_named(a, trials[0]).name, trial_named(other, trials[1]).name)]
    else:
        pairs = pairs_across(a.record, b.record) if b else pairs_within(a.record)
    ours = _sentences_by_trial(a)
    theirs = _sentences_by_trial(b) if b else ours
    paired = {(x, y): shared_sentences(ours[x], theirs[y]) for x, y in pairs if x in ours and y in theirs}
    if found := {pair: both for pair, both in paired.items() if len(both)}:
        return found
    names = [listed([trial.name for trial in run.record.trials]) for run in (a, other)]
    if pairs:
        cause = f"{pairs[0][0]} and {pairs[0][1]} share no counted sentence, going by ids and lengths"
    elif b:
        cause = (
            f"no trial of {a.folder} ({names[0]}) has the dataset, "
            f"swept values and labels of one of {b.folder} ({names[1]})"
        )
    else:
        cause = f"{a.folder} has only one trial, so give a second run"
    raise InputError(f"nothing to compare: {cause}. Name two trials with --trials A B, or with trials=(A, B)")


def _sentences_by_trial(run: Tables) -> dict[str, pd.DataFrame]:
    records = {trial.name: trial for trial in run.record.trials}
    by_trial = run.frame("sentences", _READ).groupby("trial", observed=True)
    return {name: identified(records[name], sentences) for name, sentences in by_trial}


def _names(pair: Pair) -> dict[str, str]:
    return {"trial_a": pair[0], "trial_b": pair[1]}


def _order(both: pd.DataFrame) -> pd.Series:
    """-1, 0 or 1 as b has fewer, equally many or more optima, and NaN where intervals overlap."""
    order = pd.Series(np.nan, both.index).mask(both.optima_high_b < both.optima_low_a, -1)
    order = order.mask(both.optima_low_b > both.optima_high_a, 1)
    # Exact counts that round to one float may still differ.
    level = both[order.isna() & (both.status_a == "exact") & (both.status_b == "exact")]
    digits = zip(map(int, level.optima_exact_a), map(int, level.optima_exact_b), strict=True)
    order[level.index] = [float((y > x) - (y < x)) for x, y in digits]
    return order


def _log2_ratios(both: pd.DataFrame) -> pd.Series:
    """NaN where either has no tree."""
    return np.log2(both.optima_b.where(both.optima_b > 0)) - np.log2(both.optima_a.where(both.optima_a > 0))


def _statistics(both: pd.DataFrame, seed: int) -> dict[str, Any]:
    order = _order(both)
    row: dict[str, Any] = {"sentences": len(both)}
    row |= {name: int((order == sign).sum()) for name, sign in (("fewer", -1), ("equal", 0), ("more", 1))}
    row["undecided"] = int(order.isna().sum())
    differences = {"log2_ratio": _log2_ratios(both)}
    for column, name in DIFFERENCES.items():
        if f"{column}_a" in both:
            differences[name] = both[f"{column}_b"] - both[f"{column}_a"]
    reasons: dict[str, list[str]] = {}
    for name, values in differences.items():
        weights = both.n_words if name == DIFFERENCES["uas"] else pd.Series(1, both.index)
        interval = paired_interval(values.dropna().to_numpy(), weights[values.notna()].to_numpy(float), seed)
        limit = np.inf if name == "log2_ratio" else 1.0  # The others are differences of two shares.
        row[name] = interval.mean
        row[f"{name}_low"], row[f"{name}_high"] = np.clip([interval.low, interval.high], -limit, limit)
        if interval.missing_because:
            reasons.setdefault(interval.missing_because, []).append(name)
    row["no_interval"] = "; ".join(f"{', '.join(names)}: {reason}" for reason, names in reasons.items())
    return row
