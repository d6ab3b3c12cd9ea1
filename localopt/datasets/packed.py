"""This module packs a batch's arc scores into one array, to check and decode them in compiled loops.

That avoids running Python code for each sentence. The checks and the decoder are the same as for a single
matrix. Sentences with invalid or tied scores are skipped, and left for the caller to decode one at a time.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from localopt.datasets.arcs import SOUND, ScoreFormat, fits, forbid_arcs, head_first
from localopt.datasets.checks import note_decoded, note_signs
from localopt.datasets.formats.records import Shape
from localopt.jit.decorators import kernel
from localopt.trees.first_order.best import best_tree_without_ties
from localopt.trees.matrix import MAX_WORDS

_PLAIN_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}


class PackedMatrices(NamedTuple):
    """A batch's score matrices in one flat array, with each one's shape and the index at which it starts."""

    cells: np.ndarray
    """The scores of all the matrices in one flat array, matrix after matrix and row by row."""
    shapes: np.ndarray
    starts: np.ndarray


def packed_matrices(matrices: Any, shapes: list[Shape] | None) -> PackedMatrices | None:
    """Concatenate a batch's score matrices, without their padding, into one flat array.

    `matrices` is either one padded array or a list of unpadded matrices. For a padded array, `shapes` has
    each matrix's shape without padding. For a list, `shapes` is None. Returns None unless the matrices are
    NumPy arrays of float32 or float64, of supported shapes.
    """
    if shapes is not None and isinstance(matrices, list):
        return None
    arrays = matrices if shapes is None else [matrices]
    if {type(array) for array in arrays} != {np.ndarray} or not {
        array.dtype for array in arrays
    } <= _PLAIN_FLOATS:
        return None
    all_shapes = [array.shape for array in arrays] if shapes is None else shapes
    if not all_shapes or not all(map(_is_usable, set(all_shapes))):
        return None
    sizes = np.fromiter(itertools.chain.from_iterable(all_shapes), np.int64).reshape(-1, 2)
    starts = np.append(0, np.cumsum(sizes[:, 0] * sizes[:, 1]))
    if shapes is None:
        return PackedMatrices(np.concatenate(arrays, axis=None, dtype=np.float64), sizes, starts)
    return PackedMatrices(_without_padding(matrices, sizes, starts), sizes, starts)


def _is_usable(shape: Shape) -> bool:
    return len(shape) == 2 and shape[1] - shape[0] in (0, 1) and 0 < shape[0] <= MAX_WORDS - 1


@kernel
def _without_padding(padded: np.ndarray, shapes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the cells of a padded batch in one flat array, with each matrix cut to its entry in `shapes`."""
    cells = np.empty(starts[-1])
    for index in range(len(shapes)):
        n_columns = shapes[index, 1]
        for row in range(shapes[index, 0]):
            for column in range(n_columns):
                cells[starts[index] + row * n_columns + column] = padded[index, row, column]
    return cells


@kernel
def matrix_at(packed: PackedMatrices, index: int) -> np.ndarray:
    cells = packed.cells[packed.starts[index] : packed.starts[index + 1]]
    return cells.reshape((packed.shapes[index, 0], packed.shapes[index, 1]))


def check_the_rest(packed: PackedMatrices, stated: ScoreFormat, checks: np.ndarray) -> None:
    """Validate those score matrices in `packed` that are not yet marked as valid in `checks`.

    `checks` has one record per matrix. Findings, such as whether the matrix allows a tree, are written to it.
    `stated` is the user's settings for reading the matrices.
    """
    _note_all_signs(
        packed, *stated.for_kernels(), stated.values == "log", stated.values == "probability", checks
    )


@kernel
def _note_all_signs(
    packed: PackedMatrices,
    layout: int,
    forbidden_below: float,
    nan_forbids: bool,
    are_logs: bool,
    are_probabilities: bool,
    checks: np.ndarray,
) -> None:
    """Examine each score matrix in `packed`, and write findings such as whether it allows a tree to `checks`.

    A matrix whose record in `checks` already marks it as usable is skipped.
    """
    for index in range(len(checks)):
        if checks[index]["is_sound"]:
            continue
        note_signs(
            matrix_at(packed, index),
            layout,
            forbidden_below,
            nan_forbids,
            are_logs,
            are_probabilities,
            checks,
            index,
        )


@kernel
def decode_packed(
    packed: PackedMatrices,
    layout: int,
    forbidden_below: float,
    nan_forbids: bool,
    single_root: bool,
    heads: np.ndarray,
    checks: np.ndarray,
) -> None:
    """Find the best tree of each matrix of log scores in `packed`, and write it into that row of `heads`.

    A sentence with invalid or tied scores is skipped, and its row is left unchanged. `checks` has a
    validation record for each sentence. Decoding usually shows that the scores are valid, which is then noted
    in that record.
    """
    for index in range(len(heads)):
        matrix = matrix_at(packed, index)
        if not fits(matrix.shape[0], matrix.shape[1], layout):
            continue
        arcs = head_first(matrix, layout)
        if forbid_arcs(arcs, forbidden_below, nan_forbids) == SOUND:
            tree = best_tree_without_ties(arcs, single_root)
            for word in range(1, len(tree)):
                heads[index, word] = tree[word]
            if len(tree) > 1:
                note_decoded(arcs, checks, index)
