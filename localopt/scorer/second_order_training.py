"""Training of the built-in second-order parser by averaged MIRA.

Trees are predicted by randomized hill climbing, as in Zhang, Lei, Barzilay and Jaakkola (2014).
"""

from collections.abc import Sequence

import numpy as np

from localopt.jit.decorators import kernel
from localopt.scorer.part_features import PartHashes, part_scores, weight_place
from localopt.scorer.training import (
    Example,
    Learner,
    add_arc_features,
    arcs_with_margin,
    averaged_weights,
    step,
)
from localopt.trees.counts import Budget
from localopt.trees.problem import ARCS
from localopt.trees.rules import Rules
from localopt.trees.second_order.parts import GRANDPARENTS, SIBLINGS
from localopt.trees.second_order.problem import SecondOrderProblem

SECOND_ORDER_VERSION = 2
"""The version number of the built-in parser's second-order features and training procedure.

It is part of the cache key of trained second-order models. Increase it whenever a change to the code alters
the trained weights, so that models cached earlier are not reused.
"""

_RESTARTS = 10
"""The number of climbs from random trees that are used to predict each training sentence's tree."""


def train_second_order(
    examples: Sequence[Example], hashes: Sequence[PartHashes], epochs: int, seed: int
) -> np.ndarray:
    """Train the second-order parser, and return one weight vector for arcs, siblings and grandparents.

    `hashes[i]` holds the hashes for the sibling and grandparent features of the sentence `examples[i]`.
    """

    def learn(learner: Learner, index: int, time: int) -> None:
        (sentence, gold), own = examples[index], hashes[index]
        arcs = arcs_with_margin(learner.weights, sentence, gold)
        problem = SecondOrderProblem(
            {ARCS: arcs} | parts_of(learner.weights, own), Rules(budget=Budget(seed=time))
        )
        predicted = _predict(problem, gold)
        touched = [add_arc_features(learner, sentence, gold, predicted)]
        touched += [
            _add_part_features(learner, own, tree, sign) for tree, sign in ((gold, 1), (predicted, -1))
        ]
        step(learner, np.concatenate(touched), problem.gap(predicted, gold), time)

    return averaged_weights(learn, len(examples), epochs, seed, "second-order scorer")


def parts_of(weights: np.ndarray, hashes: PartHashes) -> dict[str, np.ndarray]:
    """Return a sentence's scores under `weights` as the dict {"siblings": array, "grandparents": array}."""
    return {
        SIBLINGS: part_scores(weights, hashes.siblings, True),
        GRANDPARENTS: part_scores(weights, hashes.grandparents, False),
    }


def _predict(problem: SecondOrderProblem, gold: np.ndarray) -> np.ndarray:
    """Return the highest-scoring tree that several climbs reach, as the prediction for one training step.

    One climb starts from the gold tree, so the result never scores less than the gold tree. Another starts
    from the best tree under the arc scores alone, and the rest start from random trees.
    """
    best_by_arcs, climbs = problem.space.best_by_arcs(), problem.climbs(_RESTARTS)
    assert climbs is not None
    return problem.best_among(np.vstack([problem.climb(gold), problem.climb(best_by_arcs), climbs.ends]))


@kernel
def _add_part_features(learner: Learner, hashes: PartHashes, tree: np.ndarray, sign: int) -> np.ndarray:
    """Add a tree's sibling and grandparent feature counts to the pending MIRA update, `learner.direction`.

    `sign` multiplies the counts, and is 1 for the gold tree and -1 for the predicted tree. Return the
    positions in the weight vector that were touched, which may repeat.
    """
    n_templates = hashes.siblings.shape[2] + hashes.grandparents.shape[2]
    touched, n_touched = np.empty(len(tree) * n_templates, np.int64), 0
    last_child = np.zeros(len(tree), np.int64)
    for word in range(1, len(tree)):
        head = tree[word]
        if last_child[head]:
            for template in range(hashes.siblings.shape[2]):
                touched[n_touched] = weight_place(hashes.siblings, head, last_child[head], word, template)
                n_touched += 1
        if head:
            for template in range(hashes.grandparents.shape[2]):
                touched[n_touched] = weight_place(hashes.grandparents, tree[head], head, word, template)
                n_touched += 1
        last_child[head] = word
    for place in range(n_touched):
        learner.direction[touched[place]] += sign
    return touched[:n_touched]
