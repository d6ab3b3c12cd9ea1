"""The root move: the root goes to another word, and its former child takes its best head under that one.

With a single root, no change of one head can replace the root's child. This move can. A climb tries it at
each optimum that it reaches, so it still ends in a local optimum.
"""

import itertools
from collections.abc import Callable

import numpy as np

from localopt.jit.decorators import for_type_of, kernel
from localopt.trees.climbs import CircleGuard, rows_as_bytes, trees_from_bytes
from localopt.trees.scoring_function import TreeFunction
from localopt.trees.space import TreeSpace
from localopt.trees.tolerance import Tolerance

_CELLS_PER_CALL = 2**20
_ROUNDING = 2.0**-40
"""A gain that is less than this share of the numbers it came from is worked out again exactly."""

_NO_GAIN, _GAIN, _IN_DOUBT = range(3)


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
    ends, guard = rows_as_bytes(trees), CircleGuard()
    climbing = dict.fromkeys(ends)
    while climbing:
        optima = trees_from_bytes(climbing)
        guard.check(optima)
        moves, moved = space.root_moves(optima), optima.copy()
        extras = _extras(optima, moves, extra_scores, tolerance)
        outcomes = for_type_of(arcs, _make_best_moves)(moved, moves, arcs, *extras).tolist()
        has_moved = [
            _is_better(moved[row], optima[row], gap) if outcome == _IN_DOUBT else outcome == _GAIN
            for row, outcome in enumerate(outcomes)
        ]
        if not any(has_moved):
            break
        moved = moved.compress(has_moved, axis=0)
        climb_all(moved)
        leads_to = dict(zip(itertools.compress(climbing, has_moved), rows_as_bytes(moved), strict=True))
        ends = [leads_to.get(end, end) for end in ends]
        climbing = dict.fromkeys(leads_to.values())
    trees[:] = trees_from_bytes(ends)


def _is_better(tree: np.ndarray, other: np.ndarray, gap: Callable[[np.ndarray, np.ndarray], float]) -> bool:
    """As with one head, a tie goes to the tree whose heads add up to less."""
    gain = gap(tree, other)
    return gain > 0 or (gain == 0 and tree.sum() < other.sum())


def _after(trees: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The tree that each move gives."""
    rows, new_child, old_child, head = moves.T
    moved, places = trees[rows], np.arange(len(moves))
    moved[places, new_child], moved[places, old_child] = 0, head
    return np.asarray(moved)


def _extras(
    trees: np.ndarray, moves: np.ndarray, extra_scores: TreeFunction | None, tolerance: Tolerance
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the extra scores after and before each move, and the margin within which the two tie."""
    if not (extra_scores and len(moves)):
        zeros = np.zeros(len(moves))
        return zeros, zeros, zeros
    step = max(_CELLS_PER_CALL // trees.shape[1], 1)
    blocks = (_after(trees, moves[start : start + step]) for start in range(0, len(moves), step))
    after, before = np.concatenate(list(map(extra_scores, blocks))), extra_scores(trees)[moves[:, 0]]
    return after, before, tolerance.between(after, before)


@kernel
def _make_best_moves(
    trees: np.ndarray,
    moves: np.ndarray,
    arcs: np.ndarray,
    after: np.ndarray,
    before: np.ndarray,
    margins: np.ndarray,
) -> np.ndarray:
    """Make each tree's best move in place, and say for each whether that gains, as far as floats can tell.

    Among moves that tie, the best is the one whose tree's heads add up to least.
    """
    outcomes = np.empty(len(trees), np.int64)
    gains, doubts = np.empty(len(moves), arcs.dtype), np.empty(len(moves), arcs.dtype)
    last = 0
    for row in range(len(trees)):
        heads, first, best_gain = trees[row], last, -np.inf
        while last < len(moves) and moves[last, 0] == row:
            new_child, old_child, head = moves[last, 1], moves[last, 2], moves[last, 3]
            # The root's arcs are taken from each other first, so that a penalty on them hides no gain.
            at_root = arcs[0, new_child] - arcs[0, old_child]
            added, lost = arcs[head, old_child], arcs[heads[new_child], new_child]
            gains[last] = at_root + added - lost + after[last] - before[last]
            doubts[last] = abs(at_root) + abs(added) + abs(lost) + abs(after[last]) + abs(before[last])
            if gains[last] > best_gain:
                best_gain = gains[last]
            last += 1
        best, least_rank = -1, 0
        for move in range(first, last):
            rise = moves[move, 3] - heads[moves[move, 1]]
            # No two rises differ by as much as this penalty.
            rank = rise if gains[move] + margins[move] >= best_gain else rise + 2 * len(heads)
            if best < 0 or rank < least_rank:
                best, least_rank = move, rank
        outcomes[row] = _NO_GAIN
        if best >= 0:
            heads[moves[best, 1]], heads[moves[best, 2]] = 0, moves[best, 3]
            if not abs(gains[best]) > _ROUNDING * doubts[best] + margins[best]:
                outcomes[row] = _IN_DOUBT
            elif gains[best] > 0:
                outcomes[row] = _GAIN
    return outcomes
