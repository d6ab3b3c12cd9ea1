"""Matrices that are checked together must come out exactly as each would alone."""

from pathlib import Path

import numpy as np
import pytest
from localopt.datasets.formats.listing import from_array
from localopt.datasets.layout import Orientation

from localopt.datasets.decoding import Decoding, Source

ODD_SCORES = [np.nan, np.inf, -np.inf, -1e4, 0.0, -2.0]


def awkward_matrices(seed):
    """Of every width of float and order in memory, with masks, ties and faults. Some are not even square."""
    random = np.random.default_rng(seed)
    for _ in range(200):
        size = int(random.integers(1, 8))
        matrix = random.standard_normal((size, size + (random.random() < 0.05))).round(random.integers(3))
        if random.random() < 0.6:
            matrix[:, 0] = random.choice(ODD_SCORES)
            np.fill_diagonal(matrix, random.choice(ODD_SCORES))
        matrix[random.random(matrix.shape) < random.choice([0, 0.1, 0.8])] = random.choice(ODD_SCORES)
        matrix = matrix.astype(random.choice(["f2", "f4", "f8", ">f4", "g"]))
        matrix.flags.writeable = False
        yield matrix.T if random.random() < 0.5 else matrix


@pytest.mark.parametrize("settings", [{}, {"forbidden_below": -1.3}, {"root_bias": -0.1}])
@pytest.mark.parametrize(
    ("layout", "named_axes"), [("head-dependent", False), ("head-dependent", True), ("dependent-head", False)]
)
def test_together_and_alone_give_the_same_sentences(layout, named_axes, settings):
    matrices = list(awkward_matrices(seed=len(layout) + named_axes))
    decoding = Decoding(layout, **settings)
    source = Source(Path("scores.npz"), from_array, Orientation(layout), named_axes, "")
    positions = range(10, 10 + len(matrices))
    together = decoding.sentences(source, positions, list(map(str, positions)), matrices)
    for position, matrix, sentence in zip(positions, matrices, together, strict=True):
        alone = decoding.check_alone(source, position, str(position), matrix)
        for field in ("position", "sentence_id", "n_words", "error", "matrix", "findings"):
            np.testing.assert_array_equal(getattr(sentence, field), getattr(alone, field), strict=True)
    assert 50 < sum(sentence.error is None for sentence in together) < len(together)
