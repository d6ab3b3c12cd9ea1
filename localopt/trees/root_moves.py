"""An extra hill-climbing move that replaces the root's only child by another word.

If the root may have only one child, no change of a single head can replace that child. A *root move* changes
two heads at once: another word becomes the root's child, and the former child attaches somewhere below it. A
climb tries the best such move at each local optimum and then climbs on, so it still ends in a local optimum.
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
"""The most entries in an array of candidate trees that is built and scored at once. It limits memory."""
# The gain is relative to the size of the scores involved.
# It applies to moves that replace the root's only child.
_ROUNDING = 2.0**-40
"""The threshold for deciding whether to recompute a change in a tree's score in exact arithmetic.

A change that is smaller than this, relative to the scores, may be only a rounding error.
"""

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
    """Improve local optima in place, by replacing the root's only child and climbing again.

    Each tree makes its best root move, in which another word becomes the root's child and the former child
    takes a head under that word. It then climbs to an optimum, and repeats until no root move improves it.

    Args:
        trees: Local optima, one in each row.
        space: The set of the sentence's possible trees.
        arcs: The `[head, dependent]` arc scores.
        extra_scores: Returns each tree's score minus the sum of its arcs. None if that is always 0.
        tolerance: How much two results of `extra_scores` may differ by rounding alone.
        gap: Returns the exact score of its first tree minus that of its second, or 0 if the two tie.
        climb_all: Climbs from each row of an array by changes of one head, in place.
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
    """Return whether `tree` scores more than `other`, or ties with it and has a lower sum of head indices.

    `gap(tree, other)` must return the first score minus the second.
    """
    # This agrees with an ordinary climb, where a tie goes to the head with the lower index.
    gain = gap(tree, other)
    return gain > 0 or (gain == 0 and tree.sum() < other.sum())


def _after(trees: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Apply each of `moves` to a copy of its tree, and return the new trees, one per move.

    A move replaces the root's only child by another word. It is a row of four numbers: (index into `trees`,
    root's new child, root's old child, old child's new head).
    """
    rows, new_child, old_child, head = moves.T
    moved, places = trees[rows], np.arange(len(moves))
    moved[places, new_child], moved[places, old_child] = 0, head
    return np.asarray(moved)


def _extras(
    trees: np.ndarray, moves: np.ndarray, extra_scores: TreeFunction | None, tolerance: Tolerance
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the trees' higher-order scores after and before each move that replaces the root's child.

    The result is three arrays with one value per move: the score after, the score before, and the largest
    difference that counts as a tie. All are 0 if the scoring function `extra_scores` is None.
    """
    # A row of `moves` is (index into `trees`, root's new child, root's old child, old child's new head).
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
    """Make the best other word the root's only child in each tree, in place, even if the score falls.

    `moves` lists the changes to choose from. A tree with no such change is left alone. Return one code per
    tree: `_GAIN` if its score rose, `_IN_DOUBT` if the difference may be only rounding, and otherwise
    `_NO_GAIN`.
    """
    # A row of `moves` is (index into `trees`, root's new child, root's old child, old child's new head).
    # `after` and `before` have the tree's score minus its arcs, after and before each move. Moves whose gains
    # differ by at most `margins` tie, and the one that leaves the lowest sum of head indices wins.
    outcomes = np.empty(len(trees), np.int64)
    gains, doubts = np.empty(len(moves), arcs.dtype), np.empty(len(moves), arcs.dtype)
    last = 0
    for row in range(len(trees)):
        heads, first, best_gain = trees[row], last, -np.inf
        while last < len(moves) and moves[last, 0] == row:
            new_child, old_child, head = moves[last, 1], moves[last, 2], moves[last, 3]
            # Subtract the two root arcs first, so that a large penalty on both cannot hide a gain.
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
            # A move that gains less than the best gets a penalty larger than any difference between rises.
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
