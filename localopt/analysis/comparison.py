"""This module compares two trials, or two groups of replicate trials, on the sentences that they share."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from localopt import portable_math
from localopt.analysis.annotation import OBSTACLES, gravest
from localopt.analysis.groups import Group, groups_of
from localopt.analysis.intervals import pooled_interval
from localopt.analysis.lengths import BANDS, length_bands
from localopt.analysis.pairing import Chosen, Pair, paired_sentences
from localopt.datasets.matching import MatchBy
from localopt.store.manifest import Manifest
from localopt.store.migrations import up_to_date
from localopt.store.tables import Tables
from localopt.trees.counts import AT_LEAST, EXACT

_EXAMPLES = 10
"""The most sentences that are listed as examples of where two trials' counts differ."""
_DIFFERENCES = {"uas": "uas_difference", "las": "las_difference", "climb_success_rate": "success_difference"}
"""The sentence columns that are compared by subtraction, each with the name of the column for B minus A."""


class Contrast(NamedTuple):
    """Two things to compare, A and B, which are either single trials or groups of replicate trials.

    `replicates` has a frame for each pair of a trial of A and a trial of B, with the sentences that they
    share.
    """

    names: Pair
    sides: tuple[Group, Group]
    replicates: list[pd.DataFrame]


class Comparison:
    """The tables of statistics for some comparisons of A with B. Each table is computed when first used."""

    def __init__(self, chosen: Sequence[Contrast], seed: int) -> None:
        self._chosen, self._seed = chosen, seed
        self.sides = [contrast.sides for contrast in chosen]

    @functools.cached_property
    def pairs(self) -> pd.DataFrame:
        """A table with a row of statistics for each compared pair of trials or of groups of trials."""
        return pd.DataFrame(
            [_names(contrast) | _statistics(contrast.replicates, self._seed) for contrast in self._chosen]
        )

    @functools.cached_property
    def by_length(self) -> pd.DataFrame:
        """A table with a row of statistics for each compared pair and each band of sentence lengths.

        Its index is the number of the pair's row in `Comparison.pairs`.
        """
        rows, indices = [], []
        for index, contrast in enumerate(self._chosen):
            banded = [(both, length_bands(both.n_words)) for both in contrast.replicates]
            for band in BANDS:
                within = [both[bands == band] for both, bands in banded]
                if not all(both.failed.all() for both in within):
                    rows.append(_names(contrast) | {"words": band} | _statistics(within, self._seed))
                    indices.append(index)
        return pd.DataFrame(rows, indices)


def contrasts(
    a: Tables, b: Tables | None, chosen: Chosen | None, match: MatchBy = "auto"
) -> tuple[list[Contrast], list[Contrast]]:
    """Pair up the trials of runs `a` and `b`, or of `a` alone, and return two lists of what to compare.

    The first list has each pair of single trials. In the second, pairs that are replicates of each other are
    pooled into one pair of groups. `chosen` may name the trials of each side.
    """
    a, b = up_to_date(a), b and up_to_date(b)
    (single_a, group_a), (single_b, group_b) = (
        _sides(a, chosen and chosen[0]),
        _sides(b or a, chosen and chosen[1]),
    )
    singles, pooled = [], dict[Any, list[Contrast]]()
    for names, both in paired_sentences(a, b, chosen, match).items():
        singles.append(Contrast(names, (single_a[names[0]], single_b[names[1]]), [both]))
        groups = group_a[names[0]].name, group_b[names[1]].name
        are_replicates_of_one = b is None and groups[0] == groups[1]
        pooled.setdefault(names if are_replicates_of_one else groups, []).append(singles[-1])
    result = []
    for names, members in pooled.items():
        first = members[0].names
        sides = group_a[first[0]], group_b[first[1]]
        replicates = [member.replicates[0] for member in members]
        result.append(Contrast(names, sides, replicates) if len(members) > 1 else members[0])
    return singles, result


def _sides(run: Tables, chosen: Sequence[str] | None) -> tuple[dict[str, Group], dict[str, Group]]:
    """Return two dicts by trial name: the trial as a group of one, and the group of all its replicates.

    If `chosen` names a single trial, the user did not ask for its replicates, so both dicts hold groups of
    one.
    """
    singles, groups, manifest = {}, {}, run.record
    for group in groups_of(manifest):
        for index in group.indices:
            name = manifest.trials[index].name
            singles[name], groups[name] = as_a_group(index, group, manifest), group
    return singles, singles if chosen and len(chosen) == 1 else groups


def as_a_group(index: int, group: Group, manifest: Manifest) -> Group:
    """Return one trial of a group of replicates as a group of its own, named also by its replicate values.

    For example, the trial's seed is added to the `axes` that name the group.
    """
    swept = manifest.trials[index].swept
    replicate = {name: value for name, value in swept.items() if name in manifest.replicates}
    return group._replace(axes=group.axes | replicate, indices=[index])


def examples(singles: Sequence[Contrast]) -> pd.DataFrame:
    """Return the sentences whose numbers of optima differ most, for each pair of trials.

    The frame's index is the pair's position in `singles`.
    """
    tables = []
    for index, contrast in enumerate(singles):
        (both,) = contrast.replicates
        has_tree_once = (both.optima_a == 0) != (both.optima_b == 0)
        gaps = _log2_ratio(both.optima_a.clip(1), both.optima_b.clip(1)).abs().mask(has_tree_once, np.inf)
        most = both.loc[gaps[_order(both).abs() == 1].nlargest(_EXAMPLES).index]
        shown = [
            f"{name}_{side}"
            for name in ("optima", "status", "uas", "las")
            for side in "ab"
            if f"{name}_{side}" in most
        ]
        table = most[["sentence_id", "n_words", *shown]].assign(log2_ratio=_log2_ratios(most))
        texts = most.filter(regex="^text")
        if len(texts.columns):
            table["text"] = texts.iloc[:, 0].fillna(texts.iloc[:, -1])
        table = pd.concat([pd.DataFrame(_names(contrast), index=table.index), table], axis=1)
        tables.append(table.set_axis([index] * len(table)))
    return pd.concat(tables)


def _names(contrast: Contrast) -> dict[str, str]:
    return {"trial_a": contrast.names[0], "trial_b": contrast.names[1]}


def _order(both: pd.DataFrame) -> pd.Series:
    """Return -1, 0 or 1 for each sentence, if trial B has fewer, equally many or more optima than trial A.

    The value is NaN where estimates or lower bounds leave the order uncertain.
    """
    order = np.full(len(both), np.nan)
    order[both.optima_high_b < both.optima_low_a] = -1
    order[both.optima_low_b > both.optima_high_a] = 1
    # Exact counts that round to one float may still differ.
    is_level = np.isnan(order) & (both.status_a == EXACT) & (both.status_b == EXACT)
    of_a, of_b = (map(int, both[f"optima_exact_{side}"][is_level].tolist()) for side in "ab")
    order[is_level] = [(b > a) - (b < a) for a, b in zip(of_a, of_b, strict=True)]
    return pd.Series(order, both.index)


def _log2_ratios(both: pd.DataFrame) -> pd.Series:
    """Return log2 of trial B's count over trial A's, for each sentence that they share.

    The value is NaN where either trial has no tree, or only a lower bound on its count.
    """
    a, b = (
        both[f"optima_{side}"].where((both[f"optima_{side}"] > 0) & (both[f"status_{side}"] != AT_LEAST))
        for side in "ab"
    )
    return _log2_ratio(a, b)


def _log2_ratio(a: pd.Series, b: pd.Series) -> pd.Series:
    """Return log2(b / a) for each pair of values."""
    return pd.Series(portable_math.log2(b) - portable_math.log2(a), a.index)


def _statistics(replicates: list[pd.DataFrame], seed: int) -> dict[str, Any]:
    """Return one row of statistics on B minus A, such as the mean difference in UAS and its interval.

    `replicates` has the shared sentences of each pair of trials. If there are several pairs, the numbers of
    sentences with fewer, equally many and more optima are means over the pairs.
    """
    both = pd.concat(replicates, keys=range(len(replicates)), names=["replicate", None]).reset_index(level=0)
    n_failed, both = both.identity[both.failed].nunique(), both[~both.failed].reset_index(drop=True)
    order, sentence_numbers = _order(both), pd.factorize(both.identity)[0]
    tallies = {"fewer": order == -1, "equal": order == 0, "more": order == 1, "undecided": order.isna()}
    row: dict[str, Any] = {"sentences": int(sentence_numbers.max()) + 1}
    for name, is_so in tallies.items():
        row[name] = int(is_so.sum()) if len(replicates) == 1 else is_so.sum() / len(replicates)
    differences = {"log2_ratio": _log2_ratios(both)}
    for column, name in _DIFFERENCES.items():
        if f"{column}_a" in both:
            differences[name] = both[f"{column}_b"] - both[f"{column}_a"]
    reasons: dict[str, list[str]] = {}
    gold_differs = gravest(both.gold_differs.unique())
    if gold_differs:
        # No difference is reported, since one on only the sentences whose annotation agrees would be
        # mistaken for the difference on all of them.
        accuracies, reason = OBSTACLES[gold_differs]
        for name in (_DIFFERENCES[column] for column in accuracies if f"{column}_a" in both):
            differences[name] = np.nan
            reasons.setdefault(reason, []).append(name)
    n_words = np.ones(row["sentences"])
    n_words[sentence_numbers] = both.n_words
    for name, values in differences.items():
        grid = np.full((len(replicates), row["sentences"]), np.nan)
        grid[both.replicate, sentence_numbers] = values
        interval = pooled_interval(
            grid, n_words if name in ("uas_difference", "las_difference") else np.ones(len(n_words)), seed
        )
        limit = np.inf if name == "log2_ratio" else 1.0  # The others are differences of two shares.
        row[name] = interval.mean
        row[f"{name}_low"], row[f"{name}_high"] = np.clip([interval.low, interval.high], -limit, limit)
        if interval.missing_because:
            reasons.setdefault(interval.missing_because, []).append(name)
    has_lower_bound = (both.status_a == AT_LEAST) | (both.status_b == AT_LEAST)
    lacks_a_tree = (both.optima_high_a == 0) | (both.optima_high_b == 0)
    lacks_a_tree |= (both.filter(regex="^best_score") == -np.inf).any(axis=1)
    return row | {
        "replicates": len(replicates),
        "lower_bounds": both.identity[has_lower_bound].nunique(),
        "failed": n_failed,
        "no_tree": both.identity[lacks_a_tree].nunique(),
        "gold_differs": gold_differs,
        "no_interval": "; ".join(f"{', '.join(names)}: {reason}" for reason, names in reasons.items()),
    }
