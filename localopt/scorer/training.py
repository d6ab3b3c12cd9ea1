"""Averaged MIRA: after each sentence, the smallest step that puts the gold tree ahead by a margin."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import kernel
from localopt.scorer.features import N_WEIGHTS, Encoded, arc_scores, list_features, new_feature_list
from localopt.trees.exact_sums import split_scores
from localopt.trees.first_order.best import maximum_tree
from localopt.trees.random_numbers import below, new_stream

SCORER_VERSION = 1
"""Part of every stored model's key. Raise it when a change here or to the features alters the weights."""

_LARGEST_STEP = 0.003


class Example(NamedTuple):
    sentence: Encoded
    heads: np.ndarray


class _Learner(NamedTuple):
    weights: np.ndarray
    timed_steps: np.ndarray
    """The sum of each step times its time, from which the average follows without a pass per sentence."""
    direction: np.ndarray
    """The gold tree's features less the predicted tree's. All zero between sentences."""


def train(examples: Sequence[Example], epochs: int, seed: int) -> np.ndarray:
    """The averaged weights. The seed orders the sentences within each epoch."""
    learner = _Learner(np.zeros(N_WEIGHTS, np.float32), np.zeros(N_WEIGHTS), np.zeros(N_WEIGHTS, np.float32))
    stream = new_stream("training", seed)
    time = 0
    for _ in range(epochs):
        for index in _shuffled(len(examples), stream):
            _learn(learner, examples[index].sentence, examples[index].heads, time)
            time += 1
    return (learner.weights - learner.timed_steps / max(time, 1)).astype(np.float32)


@kernel
def _shuffled(size: int, stream: np.ndarray) -> np.ndarray:
    order = np.arange(size)
    for place in range(size - 1, 0, -1):
        other = below(stream, place + 1)
        order[place], order[other] = order[other], order[place]
    return order


@kernel
def _learn(learner: _Learner, sentence: Encoded, gold: np.ndarray, time: int) -> None:
    scores = arc_scores(learner.weights, sentence)
    for word in range(1, len(gold)):  # A tree must lose by one for each wrong head.
        scores[gold[word], word] -= 1
    predicted = maximum_tree(split_scores(scores), False)
    features = new_feature_list(sentence)
    touched = np.empty(2 * len(gold) * len(features.places), np.int64)
    n_touched, loss = 0, 0.0
    for word in range(1, len(gold)):
        if predicted[word] != gold[word]:
            loss += scores[predicted[word], word] - scores[gold[word], word]
            for head, sign in ((gold[word], 1), (predicted[word], -1)):
                for feature in range(list_features(sentence, head, word, features)):
                    learner.direction[features.places[feature]] += sign
                    touched[n_touched] = features.places[feature]
                    n_touched += 1
    _step(learner, touched[:n_touched], loss, time)


@kernel
def _step(learner: _Learner, touched: np.ndarray, loss: float, time: int) -> None:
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
