"""What a reader wants to know first, in words, for the terminal and the report."""

from collections.abc import Iterable, Iterator

import pandas as pd

from localopt.analysis.intervals import LEAST_SENTENCES
from localopt.analysis.lengths import correlations
from localopt.analysis.restarts import ALL
from localopt.report.headlines import headlines
from localopt.report.results import Results, spread_out
from localopt.wording import count_text, listing, number_text, plural, share_text, shortened

_LONG_SENTENCE = 10
_NEAR_THE_BOUND = 0.25
"""The share of its bound that the median long sentence has to reach."""
_MOST_CURVES = 4

PARTIAL = (
    "Partial: the run has not finished. Quick and costly sentences finish at different times, "
    "so those here are no fair sample, and every figure may still move."
)


def findings(results: Results) -> list[str]:
    """The headlines, and then whatever else a reader has to know of the numbers."""
    lines = [PARTIAL] if results.tables.partial else []
    failed = results.total("failed")
    if failed == results.total("sentences"):
        return [
            *lines,
            f"No sentence could be counted: {failed:,} failed." if failed else "No sentence is counted.",
        ]
    lines += [*headlines(results), *_restarts_needed(results)]
    if len(results.sentences):
        lines += [*_against_the_bound(results), *_causes(results), *_link_to_accuracy(results)]
        lines += _certainty_of_counts(results)
    return [*lines, *_what_is_missing(results)]


def _restarts_needed(results: Results) -> Iterator[str]:
    curves = results.curves
    if curves.empty:
        return
    ends = curves[curves.length == ALL].dropna(subset="found_global_low").groupby("place").tail(1)
    for row in ends.iloc[spread_out(len(ends), _MOST_CURVES)].itertuples():
        name, needed = shortened(results.titles[row.place], 70), results.summary.restarts_for_99[row.place]
        restarts, found = plural(row.restarts, "restart"), share_text(row.found_global_low)
        if row.best_is_certain == 0:
            yield f"{name}: no best tree is proved, so the data cannot tell whether search finds it."
        elif row.best_is_certain < 1:
            yield (
                f"{name}: with {restarts}, search finds a proved best tree in {found} of the sentences. "
                f"In {results.unproved[row.place]:,} none is proved, so the true share may be higher."
            )
        elif pd.isna(needed):
            yield (
                f"{name}: with {restarts}, search finds the best tree in {found} of the sentences, "
                "short of 99%."
            )
        else:
            yield (
                f"{name}: with {plural(int(needed), 'restart')}, search finds the best tree in 99% of the "
                "sentences."
            )
    if len(ends) > _MOST_CURVES:
        yield f"The summary has `restarts_for_99` for {len(ends) - _MOST_CURVES:,} more trials."


def _certainty_of_counts(results: Results) -> Iterator[str]:
    total = results.total
    line = f"Exact counts: {total('exact'):,}. Estimates: {total('estimated'):,}."
    if total("at_least"):
        line += f" Lower bounds: {total('at_least'):,}."
    kinds = [results.descriptions[place] for place in results.sentences.place.unique()]
    proved = [kind for kind in kinds if kind.bound_is_proved]
    if proved:
        broke = plural(total("bound_violations"), "sentence") if total("bound_violations") else "No sentence"
        subjects = "" if len(proved) == len(kinds) else f" with {_each_once(kind.subject for kind in proved)}"
        line += f" {broke}{subjects} broke the bound {_each_once(kind.bound for kind in proved)}."
    yield line
    unproved = [kind for kind in kinds if kind.bound and not kind.bound_is_proved]
    if unproved:
        yield (
            f"The theorem does not cover {_each_once(kind.subject for kind in unproved)}, so there "
            f"{_each_once(kind.bound for kind in unproved)} is only a line of reference. "
            f"Sentences that are known to lie above it: {total('above_bound'):,}."
        )
    if total("at_least"):
        yield (
            "A lower bound, marked ≥, is the number of optima that were found where the count was past "
            "count.max_states. The true count may be far higher."
        )


def _each_once(names: Iterable[str | None]) -> str:
    return listing([name for name in dict.fromkeys(names) if name])


def _what_is_missing(results: Results) -> Iterator[str]:
    uses_best_trees = "uas" in results.summary or "climb_success_rate" in results.summary
    if uses_best_trees and results.unproved.any():
        yield (
            f"In {plural(int(results.unproved.sum()), 'sentence')} the best tree is not proved, "
            "so the best one that was found stands in for it."
        )
    if results.total("no_tree"):
        yield (
            f"In {plural(results.total('no_tree'), 'sentence')} the allowed arcs hold no tree. There is no "
            f"optimum there{', and every head counts as wrong' if 'uas' in results.summary else ''}."
        )
    if results.total("failed"):
        yield f"{plural(results.total('failed'), 'sentence')} failed. The figures leave failures out."


def _against_the_bound(results: Results) -> Iterator[str]:
    shares, (growth, lengths) = results.summary.median_fraction_of_bound.dropna(), results.growth
    if len(shares):
        is_proved = all(results.descriptions[place].bound_is_proved for place in shares.index)
        bound = (
            "its bound"
            if is_proved
            else _each_once(results.descriptions[place].bound for place in shares.index)
        )
        line = (
            f"The median sentence reaches {_span(map(share_text, (shares.min(), shares.max())))} of {bound}"
        )
        line += _where_it_is_known(results, len(shares))
        if shares.nunique() > 1:
            lowest, highest = (
                shortened(results.titles[row], 70) for row in (shares.idxmin(), shares.idxmax())
            )
            line += f": least in {lowest}, and most in {highest}"
        yield f"{line}."
    if len(growth) and (results.sentences.place.value_counts()[growth.index] >= LEAST_SENTENCES).all():
        factor = _span(number_text(value, 2) for value in (growth.min(), growth.max()))
        where = (
            f", at the lengths from {lengths[0]} to {lengths[-1]} that the trials share" if lengths else ""
        )
        yield (
            "Each added word multiplies the count by "
            f"{factor}{where}{_where_it_is_known(results, len(growth))}."
        )


def _where_it_is_known(results: Results, n_trials: int) -> str:
    total = len(results.summary)
    return "" if n_trials == total else f", in the {n_trials:,} of {total:,} trials where that is known"


def _causes(results: Results) -> Iterator[str]:
    long = results.sentences[results.sentences.n_words >= _LONG_SENTENCE]
    for remark in dict.fromkeys(kind.near_the_bound for kind in results.descriptions if kind.near_the_bound):
        places = [place for place, kind in enumerate(results.descriptions) if kind.near_the_bound == remark]
        own = long[long.place.isin(places)]
        medians = (own.optima / own.bound).groupby(own.place).median()
        if len(own) >= LEAST_SENTENCES and (medians >= _NEAR_THE_BOUND).all():
            yield remark
    if "root_is_best_head" not in long or len(results.groups) > 1 or results.total("at_least"):
        return
    if correlations(long, "root_is_best_head").is_clear.any():
        medians = long.optima.groupby(long.root_is_best_head.astype(bool)).quantile(
            0.5, interpolation="lower"
        )
        yield (
            f"From {_LONG_SENTENCE} words on, the median count is {count_text(medians[True])} where "
            f"some word's best head is the root, and {count_text(medians[False])} where none is."
        )


def _link_to_accuracy(results: Results) -> Iterator[str]:
    table = results.correlations.dropna(subset="length_fixed")
    if table.empty:
        return
    clear = table[table.is_clear]
    if clear.empty:
        yield "The data cannot tell whether accuracy is linked to the count, among sentences of equal length."
        return
    span = _span(f"{value:+.2f}" for value in (clear.length_fixed.min(), clear.length_fixed.max()))
    where = (
        ""
        if len(clear) == len(table)
        else f" in the {len(clear):,} of {len(table):,} trials where it is clear"
    )
    yield (
        f"Among sentences of equal length, the rank correlation of accuracy with the count is {span}{where}."
    )


def _span(ends: Iterable[str]) -> str:
    texts = list(ends)
    return " to ".join(dict.fromkeys([texts[0], texts[-1]]))
