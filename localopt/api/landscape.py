"""The public function `landscape`, which shows the local optima of one sentence."""

from collections.abc import Sequence
from operator import length_hint

from numpy.typing import ArrayLike

from localopt.api.arguments import Scores, gold_tree, problem_of
from localopt.datasets.arcs import Layout, Nan, Values, checked_format
from localopt.datasets.conll import annotate
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.measures.survey import DEFAULT_RESTARTS, DEFAULT_SAMPLES, DEFAULT_TOP, Effort, survey
from localopt.report.sentence.view import Landscape
from localopt.signals import interruptible
from localopt.trees.counts import DEFAULT_MAX_STATES, DEFAULT_PRECISION, checked_budget
from localopt.trees.rules import Rules


@interruptible
def landscape(
    scores: Scores,
    words: Sequence[str] | None = None,
    gold: ArrayLike | None = None,
    single_root: bool = False,
    seed: int = 0,
    *,
    top: int = DEFAULT_TOP,
    samples: int = DEFAULT_SAMPLES,
    restarts: int = DEFAULT_RESTARTS,
    max_states: int = DEFAULT_MAX_STATES,
    root_moves: bool = True,
    projective: bool = False,
    layout: Layout = "auto",
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
) -> Landscape:
    """Show which trees are a sentence's local optima, and on which words' heads they disagree.

    Args:
        scores, single_root, max_states, projective, layout, values, forbidden_below, nan: The sentence's
            scores, which trees are allowed, the limit on the work of counting, and how to read the matrix, as
            for `count_optima`.
        words: The text of the n words, without the root.
        gold: Each word's gold head, with or without the root's -1 in front.
        seed: The seed for the sample of optima, for the climbs, and for any estimate of the number of optima.
        top: How many of the highest-scoring optima to list.
        samples: How many optima to draw at random, to see where they disagree. If the sentence has at most
            this many optima, all of them are used.
        restarts: How many climbs to make, each from a random tree.
        root_moves: With `single_root`, whether a climb may also make another word the root's child.

    Returns:
        A `Landscape`. It has the DataFrames `optima` and `words`, the `count` of optima, and the methods
        `to_html`, `to_conllu`, `to_json` and `save`.
    """
    effort = Effort(top, samples, restarts).checked()
    rules = Rules(
        bool(single_root),
        checked_budget(max_states, DEFAULT_PRECISION, seed),
        bool(projective),
        bool(root_moves),
        restarts=effort.restarts,
    )
    problem = problem_of(scores, rules, checked_format(layout, values, forbidden_below, nan), gold)
    n_words = problem.n_words
    tree = None if gold is None else gold_tree(gold, n_words)
    if words is not None and (isinstance(words, str) or length_hint(words) != n_words):
        raise InputError(f"words must be a list of the sentence's {n_words} words, without the root")
    sentence = Sentence(0, "", n_words, dict(problem.arrays), tree)
    if words is not None:
        sentence.annotated = annotate(list(map(str, words)), tree)
    return Landscape(sentence, survey(sentence, problem, effort), type(problem), rules)
