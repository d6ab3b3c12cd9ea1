"""This module compares the results of two trials on the sentences that they share.

A trial is one input under one choice of settings. Two groups of trials can be compared too, where each group
repeats one experiment, for example with different seeds.
"""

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
"""The most sentences that are listed as examples of where two trials' numbers of local optima differ."""
_DIFFERENCES = {"uas": "uas_difference", "las": "las_difference", "climb_success_rate": "success_difference"}
"""A map from each metric on which two trials are compared to the output column for its mean difference.

A difference is the second trial's value for a sentence minus the first trial's.
"""


class Contrast(NamedTuple):
    """The data for one comparison between two experiments, such as two parsers on one treebank.

    `names` holds the two experiments' names, and `sides` their trials. An experiment has several trials if it
    was repeated, for example with different seeds. `replicates` has one DataFrame per repetition, with both
    experiments' results on the sentences that they share.
    """

    names: Pair
    sides: tuple[Group, Group]
    replicates: list[pd.DataFrame]


class Comparison:
    """Tables of statistics, such as the mean difference in UAS, for pairs of compared trials.

    A trial is one input under one choice of settings. Each table is computed when it is first used.
    """

    def __init__(self, chosen: Sequence[Contrast], seed: int) -> None:
        self._chosen, self._seed = chosen, seed
        self.sides = [contrast.sides for contrast in chosen]

    @functools.cached_property
    def pairs(self) -> pd.DataFrame:
        """A table of statistics, such as the mean difference in UAS, with one row per compared pair.

        A pair is two trials, or two groups of trials that each repeat one experiment.
        """
        return pd.DataFrame(
            [_names(contrast) | _statistics(contrast.replicates, self._seed) for contrast in self._chosen]
        )

    @functools.cached_property
    def by_length(self) -> pd.DataFrame:
        """A table of the differences between compared trials, such as in UAS, broken down by sentence length.

        Each comparison has one row per range of lengths, such as 11-20 words. The index says which comparison
        a row belongs to, counting from 0.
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
    """Return the comparisons to make between the trials of runs `a` and `b`, or within `a` if `b` is None.

    The result is two lists. The first has one comparison per pair of trials. In the second, comparisons that
    repeat one another, for example with different seeds, are merged.

    Args:
        chosen: Two lists with the names of the trials to compare, or None to pair the trials automatically.
        match: How to match up the sentences of two trials, for example by position.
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
    """Return two dicts, each of which maps a trial's name to a group of trials.

    In the first dict, the group holds only that trial. In the second, the group also holds the trial's
    repetitions, such as those with other seeds.

    `chosen` names the trials that the user asked to compare. If it names just one, the repetitions are left
    out of the second dict too.
    """
    singles, groups, manifest = {}, {}, run.record
    for group in groups_of(manifest):
        for index in group.indices:
            name = manifest.trials[index].name
            singles[name], groups[name] = as_a_group(index, group, manifest), group
    return singles, singles if chosen and len(chosen) == 1 else groups


def as_a_group(index: int, group: Group, manifest: Manifest) -> Group:
    """Return a copy of `group` that holds only one trial: the run's trial number `index`.

    `group` holds trials that repeat one experiment, for example with different seeds. The copy's name also
    shows which repetition it is, so "en (epochs=5)" may become "en (epochs=5, seed=1)".
    """
    swept = manifest.trials[index].swept
    replicate = {name: value for name, value in swept.items() if name in manifest.replicates}
    return group._replace(axes=group.axes | replicate, indices=[index])


def examples(singles: Sequence[Contrast]) -> pd.DataFrame:
    """Return, for each compared pair of trials, the sentences whose numbers of local optima differ most.

    `singles` lists the pairs. The result's index is the position of each row's pair in that list.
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
    """Return, for each sentence, the sign of the change in its number of local optima between two trials.

    `both` has one row per sentence, with the trials' columns suffixed _a and _b. The sign is that of b minus
    a: -1, 0 or 1. It is NaN if the numbers are only estimates or lower bounds that leave the order uncertain.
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
    """Return log2(b / a) for each sentence, where a and b are its numbers of local optima in two trials.

    `both` has one row per sentence, with the trials' columns suffixed _a and _b. The result is NaN if either
    number is 0 or only a lower bound.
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
    """Return statistics on how a trial b differs from a trial a, such as the mean change in UAS.

    `replicates` has one DataFrame per repetition of the comparison. Each has one row per sentence, with the
    two trials' columns suffixed _a and _b. Differences are b minus a, and come with 95% bootstrap intervals,
    for which `seed` is the random seed.
    """
    # Tallies, such as how many sentences have fewer local optima in b, are averaged over the repetitions.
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
