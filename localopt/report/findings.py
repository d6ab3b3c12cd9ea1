"""What a reader wants to know first, in words, for the terminal and the report."""

from collections.abc import Iterable, Iterator

from localopt.config.counting import has_one_root_child
from localopt.report.headlines import headlines
from localopt.report.names import BOUND
from localopt.report.results import Results
from localopt.trees.problems import PROBLEMS
from localopt.wording import count_text, number_text, plural, share_text, shortened

_CLEAR_CORRELATION = 3.0
"""In standard errors. It is more than two, since the largest of several trials' correlations is judged."""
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
    """The headlines, and then whatever else a reader has to know of the counts."""
    lines = [PARTIAL] if results.tables.partial else []
    failed = results.total("failed")
    if failed == results.total("sentences"):
        return [
            *lines,
            f"No sentence could be counted: {failed:,} failed." if failed else "No sentence is counted.",
        ]
    return [
        *lines,
        *headlines(results),
        *_against_the_bound(results),
        *_causes(results),
        *_certainty(results),
    ]


def _certainty(results: Results) -> Iterator[str]:
    total = results.total
    line = f"Exact counts: {total('exact'):,}. Estimates: {total('estimated'):,}."
    if total("at_least"):
        line += f" Lower bounds: {total('at_least'):,}."
    are_proved = [PROBLEMS[trial.problem].bound_is_proved for trial in results.manifest.trials]
    if any(are_proved):
        kind = "sentence" if all(are_proved) else "first-order sentence"
        broke = plural(total("bound_violations"), kind) if total("bound_violations") else f"No {kind}"
        line += f" {broke} broke the bound {BOUND}."
    yield line
    if not all(are_proved):
        yield (
            f"The theorem does not cover second-order scores, so there {BOUND} is only a line of reference. "
            f"Sentences that are known to lie above it: {total('above_bound'):,}."
        )
    if total("at_least"):
        yield (
            "A lower bound, marked ≥, is the number of optima that climbs found where the search was past "
            "count.max_states. The true count may be far higher, "
            "and the best tree is only the best one found."
        )
    if total("doubtful"):
        yield doubt_text(total("doubtful"))
    if results.has_old_bound:
        yield (
            "This run's stored columns have n·2^(n-2) as the bound with a single root, which is too high. "
            "This report uses 2^(n-1)."
        )
    if total("no_tree"):
        yield f"In {plural(total('no_tree'), 'sentence')} the allowed arcs hold no tree, so the count is 0."
    if total("failed"):
        yield f"{plural(total('failed'), 'sentence')} failed. The figures leave failures out."


def _against_the_bound(results: Results) -> Iterator[str]:
    shares, growth = results.median_shares, results.summary.growth_per_word.dropna()
    if shares.empty:
        return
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
    if any(
        has_one_root_child(trial.settings) and PROBLEMS[trial.problem].order == 1
        for trial in results.manifest.trials
    ):
        yield (
            "With a single root, a parser's count lies near the bound, "
            "and so mostly measures sentence length."
        )
    elif "root_is_best_head" in sentences and len(results.groups) == 1 and not results.total("at_least"):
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
    correlations = results.correlations.dropna(subset="length_fixed")
    if len(correlations):
        fixed = correlations.length_fixed
        span = _span(f"{value:+.2f}" for value in (fixed.min(), fixed.max()))
        is_clear = (fixed.abs() > _CLEAR_CORRELATION / correlations.sentences**0.5).any()
        doubt = "" if is_clear else ", which is no clear sign of a link"
        yield (
            f"Among sentences of equal length, the rank correlation of accuracy with the count "
            f"is {span}{doubt}."
        )


def _span(ends: Iterable[str]) -> str:
    texts = list(ends)
    return " to ".join(dict.fromkeys([texts[0], texts[-1]]))
