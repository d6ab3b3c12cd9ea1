"""Training of the built-in parser by averaged MIRA.

After each sentence, the weights take the smallest step that puts the gold tree ahead of the predicted tree by
a margin. The result is the average of the weights over all steps.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from localopt.jit.activity import report_progress
from localopt.jit.decorators import kernel
from localopt.scorer.features import N_WEIGHTS, Encoded, arc_scores, list_features, new_feature_list
from localopt.trees.exact_sums import split_scores
from localopt.trees.first_order.best import maximum_tree
from localopt.trees.random_numbers import below, new_stream

SCORER_VERSION = 1
"""The version number of the built-in parser's features and training procedure.

It is part of the cache key of every trained model. Increase it whenever a change to the code alters the
trained weights, so that models cached earlier are not reused.
"""

_LARGEST_STEP = 0.003
"""The cap on the step size of one MIRA update, which limits how far one sentence can move the weights."""
_STEPS_PER_REPORT = 50


class Example(NamedTuple):
    """A training sentence with its gold heads."""

    sentence: Encoded
    heads: np.ndarray


class Learner(NamedTuple):
    """The vectors that MIRA training updates, each with an entry for every feature weight."""

    weights: np.ndarray
    timed_steps: np.ndarray
    """The sum of all updates to the weights, each multiplied by the number of training steps before it.

    This is the usual trick for averaging weights without summing them at every step. After T steps, the
    average is `weights - timed_steps / T`.
    """
    direction: np.ndarray
    """The direction of the pending MIRA update: the gold tree's feature counts minus the predicted tree's.

    It is all zero between sentences.
    """


def train(examples: Sequence[Example], epochs: int, seed: int) -> np.ndarray:
    """Train the first-order parser, and return its weight vector."""

    def learn(learner: Learner, index: int, time: int) -> None:
        _learn(learner, examples[index].sentence, examples[index].heads, time)

    return averaged_weights(learn, len(examples), epochs, seed, "first-order scorer")


def averaged_weights(
    learn: Callable[[Learner, int, int], None], n_examples: int, epochs: int, seed: int, name: str
) -> np.ndarray:
    """Run the epochs of online training, and return the weights averaged over all steps.

    `learn(learner, index, time)` must update the weights on the example with that index, where `time` is the
    number of steps so far. The seed shuffles the examples in each epoch. `name` is the model's name in
    progress reports.
    """
    learner = Learner(np.zeros(N_WEIGHTS, np.float32), np.zeros(N_WEIGHTS), np.zeros(N_WEIGHTS, np.float32))
    stream = new_stream("training", seed)
    time = 0
    for epoch in range(1, epochs + 1):
        for index in _shuffled(n_examples, stream):
            learn(learner, index, time)
            time += 1
            if time % _STEPS_PER_REPORT == 0:
                report_progress(
                    f"Training the {name}: epoch {epoch} of {epochs}, {time / epochs / n_examples:.0%} done"
                )
    averaged, moved = learner.weights, np.flatnonzero(learner.timed_steps)  # Most weights never move.
    averaged[moved] = averaged[moved] - learner.timed_steps[moved] / max(time, 1)
    return averaged


@kernel
def _shuffled(size: int, stream: np.ndarray) -> np.ndarray:
    """Return a random permutation of `range(size)`, drawn from the random number generator `stream`."""
    order = np.arange(size)
    for place in range(size - 1, 0, -1):
        other = below(stream, place + 1)
        order[place], order[other] = order[other], order[place]
    return order


@kernel
def _learn(learner: Learner, sentence: Encoded, gold: np.ndarray, time: int) -> None:
    """Predict one sentence's tree with the first-order model, and make a MIRA update towards the gold tree.

    `time` is the number of training steps so far, which is needed for averaging the weights.
    """
    scores = arcs_with_margin(learner.weights, sentence, gold)
    predicted, loss = maximum_tree(split_scores(scores), False), 0.0
    for word in range(1, len(gold)):
        if predicted[word] != gold[word]:
            loss += scores[predicted[word], word] - scores[gold[word], word]
    step(learner, add_arc_features(learner, sentence, gold, predicted), loss, time)


@kernel
def arcs_with_margin(weights: np.ndarray, sentence: Encoded, gold: np.ndarray) -> np.ndarray:
    """Return the arc scores with 1 subtracted from each gold arc, for cost-augmented decoding in training.

    Under these scores, the gold tree wins only if its true score leads each other tree by a margin: the
    number of wrong heads in that tree.
    """
    scores = arc_scores(weights, sentence)
    for word in range(1, len(gold)):
        scores[gold[word], word] -= 1
    return scores


@kernel
def add_arc_features(
    learner: Learner, sentence: Encoded, gold: np.ndarray, predicted: np.ndarray
) -> np.ndarray:
    """Add the gold arcs' feature counts minus the predicted arcs' to the pending update, `learner.direction`.

    Return the positions in the weight vector that were touched, which may repeat.
    """
    features = new_feature_list(sentence)
    touched, n_touched = np.empty(2 * len(gold) * len(features.indices), np.int64), 0
    for word in range(1, len(gold)):
        if predicted[word] != gold[word]:
            for head, sign in ((gold[word], 1), (predicted[word], -1)):
                for feature in range(list_features(sentence, head, word, features)):
                    learner.direction[features.indices[feature]] += sign
                    touched[n_touched] = features.indices[feature]
                    n_touched += 1
    return touched[:n_touched]


@kernel
def step(learner: Learner, touched: np.ndarray, loss: float, time: int) -> None:
    """Make one MIRA update: move the weights along `learner.direction`, and then reset that vector to zero.

    The direction is the gold tree's feature counts minus the predicted tree's, and `touched` must list all
    its nonzero positions. The step size is the hinge loss `loss` divided by the direction's squared norm,
    capped at `_LARGEST_STEP`. `time` is the number of training steps so far, which is needed for averaging
    the weights.
    """
    changes = np.empty(len(touched))
    squared_length = 0.0
    for index, place in enumerate(touched):  # A repeated position is already zero, so it counts once.
        changes[index] = learner.direction[place]
        learner.direction[place] = 0
        squared_length += changes[index] ** 2
    size = min(loss / squared_length, _LARGEST_STEP) if squared_length else 0.0
    for index, place in enumerate(touched):
        learner.weights[place] += size * changes[index]
        learner.timed_steps[place] += size * changes[index] * time
