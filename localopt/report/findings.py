"""What a reader wants to know first, in words, for the terminal and the report."""

from collections.abc import Iterable, Iterator

import pandas as pd

from localopt.config.counting import has_one_root_child
from localopt.report.curves import axes_to_draw, from_log2
from localopt.report.results import Results, spread_out
from localopt.wording import count_text, number_text, plural, share_text, shortened

_MOST_LINES = 4
_LONG_SENTENCE = 10

PARTIAL = (
    "Partial: the run has not finished. Quick and costly sentences finish at different times, "
    "so those here are no fair sample, and every figure may still move."
)


def doubt_text(doubtful: int, setting: str = "count.max_states") -> str:
    return (
        f"{plural(doubtful, 'estimate')} may be too low, even beyond the 95% interval: "
        "rare paths that the sampling "
        "can miss could hold more than as many optima again, up to `optima_ceiling`. "
        f"For an exact count, raise {setting}."
    )


def findings(results: Results) -> list[str]:
    totals = results.summary[
        ["sentences", "exact", "estimated", "failed", "bound_violations", "no_tree"]
    ].sum()
    lines = [PARTIAL] if results.tables.partial else []
    if totals.failed == totals.sentences:
        return [
            *lines,
            f"No sentence could be counted: {totals.failed:,} failed."
            if totals.failed
            else "No sentence is counted.",
        ]
    lines += [*_result(results), *_against_the_bound(results), *_causes(results)]
    broke = plural(totals.bound_violations, "sentence") if totals.bound_violations else "No sentence"
    lines.append(
        f"Exact counts: {totals.exact:,}. Estimates: {totals.estimated:,}. {broke} broke the bound 2^(n-1)."
    )
    if doubtful := int(results.summary.get("doubtful", pd.Series([0])).sum()):
        lines.append(doubt_text(doubtful))
    if results.has_old_bound:
        lines.append(
            "This run's stored columns have n·2^(n-2) as the bound with a single root, which is too high. "
            "This report uses 2^(n-1)."
        )
    if totals.no_tree:
        lines.append(
            f"In {plural(totals.no_tree, 'sentence')} the allowed arcs hold no tree, so the count is 0."
        )
    if totals.failed:
        lines.append(f"{plural(totals.failed, 'sentence')} failed. The figures leave failures out.")
    return lines


def _typical(results: Results, percentile: str, group: int) -> str:
    """With replicates, their geometric mean."""
    stats, places = results.metric(f"log2_optima_{percentile}"), results.groups[group].places
    if stats is None or pd.isna(stats["mean"][group]):
        return count_text(results.summary[f"optima_{percentile}"][places].max())
    return count_text(from_log2(stats["mean"][group]), stats.estimated[group])


def _move(first: str, last: str) -> str:
    return f"starts and ends at {first}" if first == last else f"goes from {first} to {last}"


def _result(results: Results) -> Iterator[str]:
    axis, uas = next(iter(axes_to_draw(results)), None), results.metric("uas")
    lines = {name: x for name, x in axis.lines.items() if len(x) > 1} if axis else {}
    for place in spread_out(len(lines), _MOST_LINES):
        assert axis
        name, x = list(lines.items())[place]
        ends = x.index[0], x.index[-1]
        moves = [
            f"{title} {_move(*(_typical(results, percentile, end) for end in ends))}"
            for title, percentile in (
                ("the median count of optima", "p50"),
                ("the 90th percentile", "p90"),
            )
        ]
        if uas is not None and uas["mean"][list(ends)].notna().all():
            moves.append(f"UAS {_move(*(share_text(uas['mean'][end]) for end in ends))}")
        change = f"from {shortened(axis.shown(x.iloc[0]), 40)} to {shortened(axis.shown(x.iloc[-1]), 40)}"
        yield (
            f"{shortened(name, 70)}: as {axis.title} goes {change}, {', '.join(moves[:-1])} and {moves[-1]}."
        )
    for group in () if lines else spread_out(len(results.groups), _MOST_LINES):
        median, most, hardest = (_typical(results, percentile, group) for percentile in ("p50", "p90", "max"))
        yield (
            f"{shortened(results.groups[group].name, 70)}: the median sentence has {median} local "
            f"{'optimum' if median == '1' else 'optima'}, nine in ten have at most {most}, "
            f"and the hardest has {hardest}."
        )
    if (left := len(lines or results.groups) - _MOST_LINES) > 0:
        yield f"The figures and tables have {left:,} more."
    if results.has_replicates:
        sizes = _span(str(size) for size in sorted({len(group.places) for group in results.groups}))
        yield f"These are means over {sizes} replicates, and geometric ones for the counts."


def _against_the_bound(results: Results) -> Iterator[str]:
    shares, growth = results.median_shares, results.summary.growth_per_word.dropna()
    line = f"The median sentence reaches {_span(map(share_text, (shares.min(), shares.max())))} of its bound"
    if shares.nunique() > 1:
        lowest, highest = (
            shortened(results.summary.trial[row], 70) for row in (shares.idxmin(), shares.idxmax())
        )
        line += f": least in {lowest}, and most in {highest}"
    if len(growth):
        factor = _span(number_text(value, 2) for value in (growth.min(), growth.max()))
        line += f". Each added word multiplies the count by {factor}, and the bound by 2"
    yield f"{line}."


def _causes(results: Results) -> Iterator[str]:
    sentences = results.sentences
    if any(has_one_root_child(trial.settings) for trial in results.manifest.trials):
        yield (
            "With a single root, a parser's count lies near the bound, "
            "and so mostly measures sentence length."
        )
    elif "root_is_best_head" in sentences and len(results.groups) == 1:
        long = sentences[sentences.n_words >= _LONG_SENTENCE]
        medians = long.optima.groupby(long.root_is_best_head.astype(bool)).quantile(
            0.5, interpolation="lower"
        )
        if len(medians) == 2:
            yield (
                f"From {_LONG_SENTENCE} words on, "
                f"the median count is {count_text(medians[True])} where some word's "
                f"best head is the root, and {count_text(medians[False])} where none is."
            )
    if len(fixed := results.correlations.length_fixed.dropna()):
        span = _span(f"{value:+.2f}" for value in (fixed.min(), fixed.max()))
        yield f"Among sentences of equal length, the rank correlation of accuracy with the count is {span}."


def _span(ends: Iterable[str]) -> str:
    texts = list(ends)
    return " to ".join(dict.fromkeys([texts[0], texts[-1]]))
