"""This module generates the datasets of `kind = "random"`, whose arc scores are standard normal noise.

`root_bias` is added to the root's arcs, and `signal` to the arcs of a random tree that serves as gold.
"""

import functools
import math

import numpy as np
from pydantic import Field, model_validator

from localopt.config.settings import Lengths, Positive, Shift
from localopt.datasets.dataset import Dataset, ExtensibleKind
from localopt.datasets.inputs import Inputs
from localopt.datasets.sentence import Sentence
from localopt.datasets.synthetic import GeneratedArcs, Stack
from localopt.jit.decorators import inner, kernel
from localopt.trees.random_numbers import below, mix, new_stream, uniform
from localopt.trees.second_order.parts import KINDS

MAX_SENTENCES = 100_000_000


class RandomSettings(ExtensibleKind):
    """The config settings of a dataset with `kind = "random"`, whose scores are standard normal noise."""

    lengths: Lengths
    sentences: Positive = Field(100, le=MAX_SENTENCES)
    root_bias: Shift = 0.0
    signal: Shift = 0.0
    second_order_weight: Shift = 0.0

    @model_validator(mode="after")
    def _check_size(self) -> "RandomSettings":
        total = self.sentences * len(self.lengths)
        if total > MAX_SENTENCES:
            raise ValueError(f"sentences times lengths is {total:,}, and the limit is {MAX_SENTENCES:,}")
        return self

    @property
    def has_parts(self) -> bool:
        return bool(self.second_order_weight)

    def open(self, inputs: Inputs) -> Dataset:
        recipe = functools.partial(_stack, self)
        add_parts = functools.partial(_add_parts, self) if self.second_order_weight else None
        arcs = GeneratedArcs(
            self, self.lengths, self.sentences, recipe, is_seeded=True, has_gold=True, add_parts=add_parts
        )
        return self.dataset(inputs, arcs)


def _stack(settings: RandomSettings, seed: int, positions: np.ndarray, n_words: int) -> Stack:
    """Return random score matrices and gold trees for the sentences at `positions`, all of `n_words` words.

    A sentence's random noise stays the same if the dataset's other sentence lengths change. It also stays the
    same if `settings` adds a different bonus to the root's arcs or the gold arcs.
    """
    start, indices = new_stream("random", seed, n_words)[0], positions % settings.sentences
    return noisy_scores(n_words, settings.root_bias, settings.signal, start, indices)


def _add_parts(settings: RandomSettings, seed: int, sentence: Sentence) -> None:
    """Give a sentence random sibling and grandparent scores, times `settings.second_order_weight`."""
    # These scores have their own random generator, so that the weight changes none of the random numbers.
    size = len(sentence.arcs)
    stream = new_stream("random parts", seed, size - 1, sentence.position % settings.sentences)
    cubes = _normal_numbers(2 * size**3, stream).reshape(2, size, size, size)
    sentence.arrays |= zip(KINDS, settings.second_order_weight * cubes, strict=True)


@kernel
def _normal_numbers(even_number: int, stream: np.ndarray) -> np.ndarray:
    """Return `even_number` standard normal numbers, drawn from the random generator state `stream`."""
    numbers = np.empty(even_number)
    for first in range(0, even_number, 2):
        numbers[first], numbers[first + 1] = _normal_pair(stream)
    return numbers


@kernel
def noisy_scores(
    n_words: int, root_bias: float, signal: float, seed: np.uint64, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix of standard normal arc scores and a random gold tree for each sentence in `indices`.

    `signal` is added to the gold tree's arcs, and `root_bias` to the arcs from the root.
    """
    matrices = np.empty((len(indices), n_words + 1, n_words + 1))
    hidden = np.full((len(indices), n_words + 1), -1)
    stream = np.empty(1, np.uint64)
    for row, index in enumerate(indices):
        stream[0] = mix(seed + mix(np.uint64(index)))
        _fill_with_noise(matrices[row], stream)
        _draw_single_root_tree(hidden[row], stream)
        for word in range(1, n_words + 1):
            matrices[row, 0, word] += root_bias
            matrices[row, hidden[row, word], word] += signal
    return matrices, hidden


@inner
def _fill_with_noise(scores: np.ndarray, stream: np.ndarray) -> None:
    last = len(scores) - 1
    for head in range(last + 1):
        for word in range(1, last + 1, 2):
            scores[head, min(word + 1, last)], scores[head, word] = _normal_pair(stream)
        scores[head, 0] = scores[head, head] = -np.inf


@inner
def _normal_pair(stream: np.ndarray) -> tuple[float, float]:
    """Return two independent standard normal numbers, drawn by Marsaglia's polar method."""
    while True:
        x, y = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        square = x * x + y * y
        if 0 < square < 1:
            scale = math.sqrt(-2 * math.log(square) / square)
            return x * scale, y * scale


@inner
def _draw_single_root_tree(heads: np.ndarray, stream: np.ndarray) -> None:
    """Fill `heads`, which must start as all -1, with a uniformly random tree whose root has one child.

    This is the method of Aldous and Broder: in a random walk over the words, each word's head is the word
    from which the walk first entered it.
    """
    n_words = len(heads) - 1
    previous = entered = 0
    while entered < n_words:
        word = 1 + below(stream, n_words)
        if heads[word] < 0:
            heads[word] = previous
            entered += 1
        previous = word
