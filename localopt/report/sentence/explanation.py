"""Explaining one sentence's optima in prose: how many there are, how they affect search, and their cause."""

import math
from collections.abc import Iterator

from localopt.report.descriptions import rules_in_words
from localopt.report.sentence.surveyed import SurveyedSentence
from localopt.report.sentence.words import branches_sentence, quoted_words
from localopt.report.text_tables import interval_text
from localopt.trees.counts import AT_LEAST, EXACT
from localopt.wording import count_text, plural, share_text

_CONFIDENCE = 0.99
"""A sentence's explanation says how many climbs are needed to find the best tree with this probability."""
_EASY, _HARD = 0.5, 0.05
"""The thresholds for describing how hard a sentence is to search, as shares of the climbs that succeed.

Search has "little" trouble at 0.5 or more, "some" trouble at 0.05 or more, and "much" trouble below that.
"""
_CYCLES_NAMED = 2


def explanation(landscape: SurveyedSentence) -> list[str]:
    """Return a few short paragraphs that explain a sentence's local optima.

    They say how many optima there are, how often climbs find the best tree, why there are several optima, and
    where the best tree differs from the gold tree.
    """
    paragraphs = [_how_many(landscape)]
    if not landscape.optima.empty:
        paragraphs += [_search(landscape), _causes(landscape), _correctness(landscape)]
    texts = [" ".join(sentences) for sentences in paragraphs]
    return [text for text in texts if text]


def count_in_words(landscape: SurveyedSentence) -> str:
    """Return a phrase with a sentence's length and number of optima, such as "9 words: 1 local optimum"."""
    count = landscape.count
    if count.status == EXACT:
        amount = f"{count.exact:,}"
    elif count.status == AT_LEAST:
        amount = f"at least {count.value:,.0f}"
    else:
        amount = f"about {count_text(count.value)}"
    rule = rules_in_words(landscape.rules) and f", {rules_in_words(landscape.rules)}"
    noun = "optimum" if count.value == 1 else "optima"
    return f"{plural(len(landscape.words), 'word')}{rule}: {amount} local {noun}"


def _how_many(landscape: SurveyedSentence) -> Iterator[str]:
    """Yield the remarks on how many optima a sentence has, and on what is uncertain about that."""
    count, kind = landscape.count, landscape.description
    bound = f"{landscape.bound:,.0f}" if count.status == EXACT else count_text(landscape.bound)
    yield count_in_words(landscape) + (f", of at most {bound}." if kind.bound_is_proved else ".")
    yield "A local optimum is a tree that no change of one word's head improves."
    if landscape.optima.empty:
        yield "There is none, since the allowed arcs hold no tree."
        return
    if count.status == AT_LEAST:
        yield (
            f"With {kind.subject}, this sentence is too long to count within the budget (--max-states), "
            "so these are only the optima that were found. There may be far more."
        )
    elif count.status != EXACT:
        yield f"The count is an estimate, with a 95% interval of {interval_text(count.low, count.high)}."
    if not landscape.best_is_certain:
        high = landscape.best_score_high
        limit = (
            f", though none scores more than {high:.6g}" if high is not None and math.isfinite(high) else ""
        )
        yield (
            "The best tree is not proved, so another may score higher than the one that is shown "
            f"here{limit}."
        )
    if kind.bound and not kind.bound_is_proved:
        verb = "exceeds" if count.low > landscape.bound else "may exceed"
        yield f"The theorem's bound of {bound} does not cover {kind.subject}, and a count here {verb} it."


def _search(landscape: SurveyedSentence) -> Iterator[str]:
    """Yield the remarks on how often climbs reach a sentence's best score, or nothing if none were made."""
    rate = landscape.success_rate
    if rate is None:
        return
    yield "A climb starts from a random tree, and changes one head at a time until it reaches an optimum."
    if landscape.rules.moves_the_root:
        yield "It may also make another word the root's child."
    climbs = plural(landscape.restarts, "climb")
    best = "the best score" if landscape.best_is_certain else "the best score that was found"
    if rate == 1:
        yield f"Search has no trouble here: of {climbs}, every one reaches {best}."
    elif rate == 0:
        yield f"Search is in trouble here: of {climbs}, none reaches {best}."
    else:
        verdict = "little" if rate >= _EASY else "some" if rate >= _HARD else "much"
        needed = math.ceil(math.log(1 - _CONFIDENCE) / math.log(1 - rate))
        yield (
            f"Search has {verdict} trouble here: {share_text(rate)} of {climbs} reach {best}, "
            f"so {plural(needed, 'climb')} would find it {_CONFIDENCE * 100:.0f} times in 100."
        )


def _causes(landscape: SurveyedSentence) -> Iterator[str]:
    """Yield the remarks on which heads a sentence's optima disagree on, and on why there are several."""
    if landscape.count.value <= 1:
        return
    forms, disputed = landscape.forms, landscape.disputed.word.tolist()
    if len(disputed) > 3:
        most = quoted_words(disputed[:3], forms)
        yield f"The optima disagree on the heads of {len(disputed):,} words. The most disputed are {most}."
    elif disputed:
        heads = "head" if len(disputed) == 1 else "heads"
        yield f"The optima disagree on the {heads} of {quoted_words(disputed, forms)}."
    yield from _cycles(landscape)
    yield landscape.description.cause or _about_the_root(landscape)
    count = landscape.count
    shares = {word: branch.value / count.value for word, branch in count.branches.items() if branch.value}
    if len(shares) > 1 and count.status != AT_LEAST:
        largest_first = dict(sorted(shares.items(), key=lambda item: -item[1]))
        yield branches_sentence(largest_first, forms, landscape.description)


def _cycles(landscape: SurveyedSentence) -> Iterator[str]:
    """Yield the remarks on the cycles that form if each word takes its highest-scoring head, if any do."""
    forms, cycles = landscape.forms, landscape.cycles
    if cycles:
        named = [f"one through {quoted_words(cycle, forms)}" for cycle in cycles[:_CYCLES_NAMED]]
        if len(cycles) == 1:
            which = f"a cycle through {quoted_words(cycles[0], forms)}, which no tree allows"
        else:
            others = [f"{len(cycles) - _CYCLES_NAMED:,} more"] if len(cycles) > _CYCLES_NAMED else []
            which = f"{len(cycles):,} cycles, which no tree allows: {'; '.join(named + others)}"
        yield f"If each word took its favourite head, the one with the highest score, there would be {which}."
        if landscape.description.cause is None:
            yield "The optima are the different ways of breaking such cycles."


def _about_the_root(landscape: SurveyedSentence) -> str:
    if not landscape.prefer_root:
        return "No word prefers the root, so in every tree some word must give up its favourite head."
    return f"The root is the favourite head of {quoted_words(landscape.prefer_root, landscape.forms)}."


def _correctness(landscape: SurveyedSentence) -> Iterator[str]:
    """Yield the remarks on where a sentence's best tree differs from its gold tree, if it has one."""
    words = landscape.words
    if words.gold_head.isna().all():
        return
    tree = "The best tree" if landscape.best_is_certain else "The best tree that was found"
    wrong = landscape.wrong_words
    if not wrong:
        yield f"{tree} is right: it has the same heads as the treebank's gold tree."
        return
    yield (
        f"{tree} differs from the treebank's gold tree in {len(wrong):,} of "
        f"{plural(len(words), 'head')}: at {quoted_words(wrong, landscape.forms)}."
    )
    right = landscape.optima[landscape.optima.uas == 1]
    if len(right):
        yield f"The gold tree is itself an optimum, of rank {right['rank'].iloc[0]:,} by score."
