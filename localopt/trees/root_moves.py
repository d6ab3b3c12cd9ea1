"""The root move: the root goes to another word, and its former child takes its best head under that one.

With a single root, no change of one head can replace the root's child. This move can. A climb tries it at
each optimum that it reaches, so it still ends in a local optimum.
"""

from collections.abc import Callable

import numpy as np

from localopt.trees.climbs import CircleGuard
from localopt.trees.scoring_function import TreeFunction
from localopt.trees.space import TreeSpace
from localopt.trees.tolerance import Tolerance

_CELLS_PER_CALL = 2**20
_ROUNDING = 2.0**-40
"""A gain that is less than this share of the numbers it came from is worked out again exactly."""


def climb_on_by_root_moves(
    trees: np.ndarray,
    space: TreeSpace,
    arcs: np.ndarray,
    extra_scores: TreeFunction | None,
    tolerance: Tolerance,
    gap: Callable[[np.ndarray, np.ndarray], float],
    climb_all: Callable[[np.ndarray], None],
) -> None:
    """From each optimum in place, make the best root move and climb again, for as long as that gains.

    Args:
        trees: Local optima, a row each.
        space: The allowed trees.
        arcs: Their arcs' scores.
        extra_scores: What trees score beyond their arcs, or None if that is always 0.
        tolerance: How much extra scores may differ by rounding alone.
        gap: How much less its second tree scores than its first, exactly, or 0 if the two tie.
        climb_all: Climbs by changes of one head, in place.
    """
    climbing, guard = np.arange(len(trees)), CircleGuard()
    while len(climbing):
        guard.check(trees[climbing])
        optima, which = np.unique(trees[climbing], axis=0, return_inverse=True)
        which = which.ravel()  # NumPy 2.0.0 gives it two dimensions.
        moves = space.root_moves(optima)
        gains, doubts, margins = _gains(optima, moves, arcs, extra_scores, tolerance)
        best_gains = np.full(len(optima), -np.inf)
        np.fmax.at(best_gains, moves[:, 0], gains)
        is_behind = ~(gains + margins >= best_gains[moves[:, 0]])
        # As with one head, a tie goes to the tree whose heads add up to less.
        rises = moves[:, 3] - optima[moves[:, 0], moves[:, 1]]
        best_first = np.lexsort((rises, is_behind, moves[:, 0]))
        has_moved = np.zeros(len(optima), bool)
        for move in best_first[np.diff(moves[best_first, 0], prepend=-1) != 0].tolist():
            row, gain = moves[move, 0], gains[move]
            if not abs(gain) > doubts[move] + margins[move]:
                gain = gap(_after(optima, moves[[move]])[0], optima[row])
            if gain > 0 or (gain == 0 and rises[move] < 0):
                optima[row], has_moved[row] = _after(optima, moves[[move]])[0], True
        moved = optima[has_moved]
        if len(moved):
            climb_all(moved)
        optima[has_moved] = moved
        trees[climbing] = optima[which]
        climbing = climbing[has_moved[which]]


def _after(trees: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The tree that each move gives."""
    rows, new_child, old_child, head = moves.T
    moved, places = trees[rows], np.arange(len(moves))
    moved[places, new_child], moved[places, old_child] = 0, head
    return np.asarray(moved)


@np.errstate(over="ignore", invalid="ignore")
def _gains(
    trees: np.ndarray,
    moves: np.ndarray,
    arcs: np.ndarray,
    extra_scores: TreeFunction | None,
    tolerance: Tolerance,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each move gains in floats, how far that sum may be off, and the tolerance of its extra scores."""
    rows, new_child, old_child, head = moves.T
    # The root's arcs are taken from each other first, so that a penalty on them hides no gain.
    terms = [arcs[0, new_child] - arcs[0, old_child]]
    terms += [arcs[head, old_child], -arcs[trees[rows, new_child], new_child]]
    margins = np.zeros(len(moves))
    if extra_scores and len(moves):
        step = max(_CELLS_PER_CALL // trees.shape[1], 1)
        blocks = (_after(trees, moves[start : start + step]) for start in range(0, len(moves), step))
        after, before = np.concatenate(list(map(extra_scores, blocks))), extra_scores(trees)[rows]
        terms += [after, -before]
        margins = tolerance.between(after, before)
    return np.sum(terms, axis=0), _ROUNDING * np.abs(terms).sum(axis=0), margins
