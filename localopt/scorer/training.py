"""Averaged MIRA: after each sentence, the smallest step that puts the gold tree ahead by a margin."""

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
"""Part of every stored model's key. Raise it when a change here or to the features alters the weights."""

_LARGEST_STEP = 0.003
_STEPS_PER_REPORT = 50


class Example(NamedTuple):
    sentence: Encoded
    heads: np.ndarray


class Learner(NamedTuple):
    weights: np.ndarray
    timed_steps: np.ndarray
    """The sum of each step times its time, from which the average follows without a pass per sentence."""
    direction: np.ndarray
    """The gold tree's features less the predicted tree's. All zero between sentences."""


def train(examples: Sequence[Example], epochs: int, seed: int) -> np.ndarray:
    """The weights of a first-order scorer."""

    def learn(learner: Learner, index: int, time: int) -> None:
        _learn(learner, examples[index].sentence, examples[index].heads, time)

    return averaged_weights(learn, len(examples), epochs, seed, "first-order scorer")


def averaged_weights(
    learn: Callable[[Learner, int, int], None], n_examples: int, epochs: int, seed: int, name: str
) -> np.ndarray:
    """`learn` takes one step, given an example's index and the time. The seed orders each epoch."""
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
    order = np.arange(size)
    for place in range(size - 1, 0, -1):
        other = below(stream, place + 1)
        order[place], order[other] = order[other], order[place]
    return order


@kernel
def _learn(learner: Learner, sentence: Encoded, gold: np.ndarray, time: int) -> None:
    scores = arcs_with_margin(learner.weights, sentence, gold)
    predicted, loss = maximum_tree(split_scores(scores), False), 0.0
    for word in range(1, len(gold)):
        if predicted[word] != gold[word]:
            loss += scores[predicted[word], word] - scores[gold[word], word]
    step(learner, add_arc_features(learner, sentence, gold, predicted), loss, time)


@kernel
def arcs_with_margin(weights: np.ndarray, sentence: Encoded, gold: np.ndarray) -> np.ndarray:
    """The arcs' scores, such that the gold tree is best only if others lose by one for each wrong head."""
    scores = arc_scores(weights, sentence)
    for word in range(1, len(gold)):
        scores[gold[word], word] -= 1
    return scores


@kernel
def add_arc_features(
    learner: Learner, sentence: Encoded, gold: np.ndarray, predicted: np.ndarray
) -> np.ndarray:
    """Add the gold arcs' features to the direction, less the predicted ones'. Returns their places."""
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
    """Move the weights along the direction, which is not zero only at the touched places, and clear it."""
    changes = np.empty(len(touched))
    squared_length = 0.0
    for index, place in enumerate(touched):  # A place that comes again finds zero.
        changes[index] = learner.direction[place]
        learner.direction[place] = 0
        squared_length += changes[index] ** 2
    size = min(loss / squared_length, _LARGEST_STEP) if squared_length else 0.0
    for index, place in enumerate(touched):
        learner.weights[place] += size * changes[index]
        learner.timed_steps[place] += size * changes[index] * time
