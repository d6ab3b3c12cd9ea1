"""The public function that looks inside one sentence."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from localopt.analysis.sentence import DEFAULT_RESTARTS, DEFAULT_SAMPLES, DEFAULT_TOP, Effort, look_inside
from localopt.api.arguments import Scores, problem_of
from localopt.datasets.conll import annotate
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.report.sentence.view import Landscape
from localopt.signals import interruptible
from localopt.trees.counts import DEFAULT_MAX_STATES, DEFAULT_PRECISION, checked_budget
from localopt.trees.heads import as_tree
from localopt.trees.layouts import StatedLayout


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
    layout: StatedLayout = "head-dependent",
) -> Landscape:
    """Look inside one sentence: which trees its optima are, and where they disagree.

    Args:
        scores, single_root, max_states, layout: As for `count_optima`.
        words: The n words.
        gold: Each word's gold head, with or without -1 in front.
        seed: For the sample, the climbs and an estimated count.
        top: How many of the best optima to list.
        samples: How many optima to draw. If there are no more than that, all are used.
        restarts: How many hill climbs to run.

    Returns:
        The DataFrames `optima` and `words`, the `count`, and `to_html`, `to_conllu`, `to_json` and `save`.
    """
    problem = problem_of(scores, layout, single_root, checked_budget(max_states, DEFAULT_PRECISION, seed))
    n_words = problem.n_words
    gold_tree = None if gold is None else _gold_tree(np.asarray(gold), n_words)
    if words is not None and (isinstance(words, str) or len(words) != n_words):
        raise InputError(f"words must be a list of the sentence's {n_words} words, without the root")
    annotated = None if words is None else annotate(list(map(str, words)), gold_tree)
    sentence = Sentence(
        0, "", n_words, problem.arcs, gold_tree, annotated, parts=problem.parts, problem_class=type(problem)
    )
    return Landscape.of(look_inside(sentence, problem, Effort(top, samples, restarts)))


def _gold_tree(heads: np.ndarray, n_words: int) -> np.ndarray:
    lacks_root = heads.shape == (n_words,) and heads[0] != -1
    return as_tree(np.array([-1, *heads.tolist()]) if lacks_root else heads, n_words)
