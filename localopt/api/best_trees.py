"""The public function `best_trees`, which finds the highest-scoring tree of each sentence in a batch."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from localopt.datasets.arcs import Layout, Nan, ScoreFormat, Values, checked_format
from localopt.datasets.batch import Batch, given_parts, matrices_and_shapes, names_of
from localopt.datasets.checks import CHECK, refuse_root_penalty, settle
from localopt.datasets.packed import PackedMatrices, check_the_rest, decode_packed, matrix_at, packed_matrices
from localopt.datasets.sentence import Sentence
from localopt.errors import BadSentence, naming
from localopt.signals import interruptible
from localopt.trees.counts import Budget
from localopt.trees.heads import NO_HEAD
from localopt.trees.matrix import whole_number
from localopt.trees.problem import Problem
from localopt.trees.problems import choose_problem
from localopt.trees.rules import DEFAULT_MAX_ROUNDS, Rules
from localopt.trees.second_order.parts import SiblingLayout

_CALLER = 4
"""The `stacklevel` that attributes a warning to the user's code.

It skips the helper that warns, `best_trees` and its decorator.
"""


@interruptible
def best_trees(
    scores: Any,
    lengths: Any = None,
    mask: Any = None,
    layout: Layout = "auto",
    *,
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
    gold: Any = None,
    ids: Any = None,
    single_root: bool = False,
    projective: bool = False,
    seed: int = 0,
    root_moves: bool = True,
    max_rounds: int = DEFAULT_MAX_ROUNDS,
    siblings: Any = None,
    grandparents: Any = None,
    sibling_layout: SiblingLayout | None = None,
) -> np.ndarray:
    """Return the highest-scoring tree of each sentence in a batch, as a parser's evaluation loop needs.

    `scores` holds the arc scores, as a list of matrices or as a padded array of shape (sentences, size,
    size). A padded array needs `lengths` or `mask`. All arguments are described under `count_batch`, and each
    tree is the one that `best_tree` returns. `gold` is used only to check which axis is the head, so gold
    heads that do not form a tree are ignored with a warning. `ids` are used only to name sentences in
    messages.

    A warning is issued if some sentence's scores cannot be used. With second-order scores, a tree may not be
    proved to be the best. The best tree that was found is then returned, also with a warning.

    Returns:
        An integer array of shape (sentences, width) that holds each word's head. For a padded batch, the
        width is the batch's own. Otherwise it is one more than the number of words in the longest sentence.
        The root's position and the padding hold -1. A sentence with no allowed tree, or with unusable scores,
        gets a whole row of -1.
    """
    budget = Budget(seed=whole_number("seed", seed, least=0))
    max_rounds = whole_number("max_rounds", max_rounds, least=1)
    rules = Rules(bool(single_root), budget, bool(projective), bool(root_moves), max_rounds)
    stated = checked_format(layout, values, forbidden_below, nan)
    parts = given_parts(siblings, grandparents)

    matrices, shapes = matrices_and_shapes(scores, lengths, mask, stated)
    least_width = np.shape(matrices[0])[1] + (layout == "root-diagonal") if shapes else 1
    packed = None if parts or projective or gold is not None else packed_matrices(matrices, shapes)
    if packed:
        heads, sentences = _decode_together(packed, stated, rules, names_of(ids, len(matrices)), least_width)
    else:
        batch = Batch(matrices, lengths, mask, stated, gold, ids)
        if parts:
            batch.attach_parts(parts, sibling_layout)
        refuse_root_penalty(batch.checks, rules, "scores")
        _warn_of_gold_faults(batch)
        sentences = batch.sentences
        width = max([least_width, *((sentence.n_words or 0) + 1 for sentence in sentences)])
        heads = np.full((len(sentences), width), NO_HEAD)
    _decode_each(sentences, choose_problem(parts, False, rules), rules, heads)
    return heads


def _warn_of_gold_faults(batch: Batch) -> None:
    if batch.gold_faults:
        position, fault = next(iter(batch.gold_faults.items()))
        warnings.warn(
            f"the gold heads of {len(batch.gold_faults):,} of {len(batch.sentences):,} sentences are no tree "
            f"and were ignored, such as those of sentence {batch.sentences[position].sentence_id}: {fault}",
            stacklevel=_CALLER,
        )


def _decode_together(
    packed: PackedMatrices, stated: ScoreFormat, rules: Rules, names: list[str], least_width: int
) -> tuple[np.ndarray, list[Sentence]]:
    """Find the best trees of a batch of first-order score matrices in one call to compiled code.

    Return (heads, remaining). `heads` has one row per sentence, and at least `least_width` columns.
    `remaining` lists the sentences that got no tree here, which the caller must decode one by one. If the
    scores are probabilities, every sentence remains.
    """
    checks = np.zeros(len(names), CHECK)
    widest = int(packed.shapes[:, 1].max()) + (stated.layout == "root-diagonal")
    heads = np.full((len(names), max(least_width, widest)), NO_HEAD)
    if stated.layout != "auto":
        decode_packed(packed, *stated.for_kernels(), rules.single_root, heads, checks)
    check_the_rest(packed, stated, checks)
    with naming("scores"):
        score_format = settle(stated, checks, names)
    refuse_root_penalty(checks, rules, "scores")
    if stated.layout == "auto":
        decode_packed(packed, *score_format.for_kernels(), rules.single_root, heads, checks)
    if score_format.values != "log":
        heads[:] = NO_HEAD
    sentences = [
        Sentence(index, names[index], None)
        for index in np.flatnonzero((heads[:, 1:2] == NO_HEAD).all(axis=1)).tolist()
    ]
    for sentence in sentences:
        try:
            sentence.read_arcs(matrix_at(packed, sentence.position), score_format)
        except BadSentence as error:
            sentence.fail(str(error))
    return heads, sentences


def _decode_each(sentences: Sequence[Sentence], kind: type[Problem], rules: Rules, heads: np.ndarray) -> None:
    """Decode the sentences one by one, and write each best tree into that sentence's row of `heads`.

    Warn if some sentences cannot be decoded, or if some trees are not proved to be the best.
    """
    n_unproved = 0
    for sentence in sentences:
        try:
            problem = None if sentence.error else sentence.problem(kind, rules)
            if problem and problem.best_tree is not None:
                heads[sentence.position, : problem.n_words + 1] = problem.best_tree
                n_unproved += not problem.best_is_certain
        except BadSentence as error:
            sentence.fail(str(error))
    failed = [sentence for sentence in sentences if sentence.error]
    if failed:
        first = f"sentence {failed[0].sentence_id}: {failed[0].error}"
        warnings.warn(
            f"{len(failed):,} of {len(heads):,} sentences failed, such as {first}", stacklevel=_CALLER
        )
    if n_unproved:
        warnings.warn(
            f"{n_unproved:,} of {len(heads):,} trees are not proved to be the best", stacklevel=_CALLER
        )
