"""Proving the best second-order tree, by dual decomposition inside branch and bound.

Each arc has three copies, whose prices add up to its score. The whole sentence picks a tree of the first
copies. Each head picks a *row* of children among the second, and its own head among the third, and is paid
the sibling and grandparent parts of that choice. Whatever the prices, these separate maxima add up to a
bound on every tree's score. A *round* works that bound out, and moves the prices against the copies'
disagreement. Where the bound stops falling, the search branches on one arc.

The decomposition is that of Koo, Rush, Collins, Jaakkola and Sontag (2010).
"""

import math
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.exact_sums import ExactArcs, reduced_arcs
from localopt.trees.first_order.best import maximum_tree
from localopt.trees.second_order.climb import climb, new_climber
from localopt.trees.second_order.scores import Scores, terms_of

_TOLERANCE = 1e-8
"""A tree is proved once the bound is within this share of a typical part, beyond the bound's own rounding."""

_MOST_ROUNDING = 1e-4
"""A bound that rounding may have moved by more than this share of a typical part proves nothing."""

_MOMENTUM = 0.7
_LEAST_STEP = 1e-3
"""A smaller step is dropped, so that most prices stand still and their rows need no new search."""

_ROUNDS_PER_LOOK = 100
_STALLED = 0.7
"""A node is divided once the rounds between two looks leave more than this share of its gap."""

_FULL_ROUNDS_UP_TO = 60
"""A round of a longer sentence is charged as several, in step with its cost."""

_CELLS_PER_CALL = 2 * 10**9
_TREE_BITS = 46
_EPSILON = 2.0**-52

_OPEN, _CLOSED = range(2)


class _ProofNode(NamedTuple):
    """The trees over some of the arcs, with the prices that bound them. All tables are by `[head, word]`."""

    allowed: np.ndarray
    as_child: np.ndarray
    as_own_head: np.ndarray
    """The prices of the second and the third copy. The first has the rest of the arc's score."""
    child_step: np.ndarray
    own_head_step: np.ndarray
    votes: np.ndarray
    """The recent share of the copies that chose the arc."""
    row_bound: np.ndarray
    """By `[own head, head]`: no row of the head is worth more, beside that own head."""
    bound: np.ndarray
    """One number: no tree of the node scores more."""


class _ProofSearch(NamedTuple):
    """What all nodes share. The arcs are reduced, which changes no tree's rank."""

    arcs: np.ndarray
    pair_promise: np.ndarray
    """The most that a child can change in the sibling parts of its head's row."""
    best_tree: np.ndarray
    best_score: np.ndarray
    """One number."""
    typical_part: float
    most_gain: float
    """No tree's parts add up to more.

    Parts that are far below 0 are in no maximum, and so cost no precision.
    """


def prove_best(scores: Scores, start: np.ndarray, max_rounds: int) -> tuple[np.ndarray, float | None]:
    """Search for a tree that scores more than `start`, which is a local optimum.

    Returns:
        The best optimum that was found. With it None if it is proved, and else a bound on every tree's score.
    """
    n_words = len(start) - 1
    if not scores.magnitude:  # All parts are 0, and `start` is at least as good as the arcs' best tree.
        return start, None
    search, offset = _new_search(scores, start)
    rounds_left = max(int(max_rounds / max(n_words / _FULL_ROUNDS_UP_TO, 1) ** 4), 1)
    waiting = [_first_node(search)]
    while waiting and rounds_left > 0:
        is_closed, rounds = _lower_the_bound(scores, search, waiting[-1], rounds_left)
        rounds_left -= rounds
        node = waiting.pop()
        if not is_closed:
            waiting += _divided(node)
    if not waiting:
        return search.best_tree, None
    bound = max(search.best_score[0], *(node.bound[0] for node in waiting))
    return search.best_tree, float(bound + offset + 4 * _EPSILON * (abs(bound) + abs(offset)))


def _new_search(scores: Scores, start: np.ndarray) -> tuple[_ProofSearch, float]:
    """Also gives what was taken off every tree's score."""
    arcs, offset = reduced_arcs(scores.arcs, scores.single_root)
    words = np.arange(1, len(start))
    parts = terms_of(scores, start[None])[0, len(words) :]
    most_gain = 2 * len(start) * max(scores.siblings.max(), scores.grandparents.max())
    typical_part = min(
        _typical(parts), _typical(arcs[np.isfinite(arcs)]), most_gain or math.inf, scores.magnitude
    )
    score = np.array([arcs[start[1:], words].sum() + parts.sum()])
    return _ProofSearch(arcs, scores.pair_promise, start.copy(), score, typical_part, most_gain), offset


def _typical(values: np.ndarray) -> float:
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else math.inf


def _first_node(search: _ProofSearch) -> _ProofNode:
    """An arc is left out if it alone costs more than all the parts could make up for."""
    allowed = search.arcs >= 2 * min(search.best_score[0] - search.most_gain, 0)
    third = np.where(allowed, search.arcs / 3, 0.0)
    return _new_node(allowed, third, third, math.inf)


def _new_node(allowed: np.ndarray, as_child: np.ndarray, as_own_head: np.ndarray, bound: float) -> _ProofNode:
    child_step, own_head_step, votes = np.zeros((3, *allowed.shape))
    row_bound = np.full(allowed.shape, np.inf)
    prices = as_child.copy(), as_own_head.copy()
    return _ProofNode(allowed, *prices, child_step, own_head_step, votes, row_bound, np.array([bound]))


def _lower_the_bound(
    scores: Scores, search: _ProofSearch, node: _ProofNode, most_rounds: int
) -> tuple[bool, int]:
    """Make rounds until the node is closed or its bound stalls. Returns which, and the number of rounds."""
    per_call = max(_CELLS_PER_CALL // len(node.allowed) ** 4, 1)  # So that Ctrl-C gets through.
    rounds, earlier_gap = 0, math.inf
    while rounds < most_rounds:
        until_the_look = _ROUNDS_PER_LOOK - rounds % _ROUNDS_PER_LOOK
        until = rounds + min(per_call, until_the_look, most_rounds - rounds)
        state, rounds = _make_rounds(scores, search, node, rounds, until)
        if state == _CLOSED:
            return True, rounds
        if rounds % _ROUNDS_PER_LOOK == 0:
            gap = node.bound[0] - search.best_score[0]
            if not gap < _STALLED * earlier_gap:
                break
            earlier_gap = gap
    return False, rounds


def _divided(node: _ProofNode) -> list[_ProofNode]:
    """The trees without the arc whose votes are nearest to a half, and those with it, which come first."""
    is_open = node.allowed & (node.allowed.sum(axis=0) > 1)
    if not is_open.any():
        return [node]
    head, word = np.unravel_index(np.where(is_open, np.abs(node.votes - 0.5), np.inf).argmin(), is_open.shape)
    without_it, with_it = node.allowed.copy(), node.allowed.copy()
    without_it[head, word] = with_it[:, word] = False
    with_it[head, word] = True
    return [_new_node(own, node.as_child, node.as_own_head, node.bound[0]) for own in (without_it, with_it)]


class _Choices(NamedTuple):
    """What the heads chose in the last round, and room for the search of one row."""

    children: np.ndarray
    """By `[head, word]`."""
    own_head: np.ndarray
    is_exact: np.ndarray
    """By `[own head, head]`: whether `_ProofNode.row_bound` is the best row's very worth."""
    candidates: np.ndarray
    worth_up_to: np.ndarray
    previous: np.ndarray


@kernel
def _make_rounds(
    scores: Scores, search: _ProofSearch, node: _ProofNode, rounds: int, until: int
) -> tuple[int, int]:
    """Go on from round number `rounds`. Returns the node's state, and the number of rounds by then."""
    size = len(search.arcs)
    choices = _Choices(
        np.zeros((size, size), np.bool_),
        np.full(size, -1),
        np.zeros((size, size), np.bool_),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(size, np.int64),
    )
    in_tree = ExactArcs(np.zeros((size, size, 1), np.int64), node.allowed.T.copy())
    climber, last_tree = new_climber(size), search.best_tree.copy()
    while rounds < until:
        rounds += 1
        largest = _price_the_tree(search, node, in_tree)
        tree = maximum_tree(in_tree, scores.single_root)
        if len(tree) == 0:
            return _CLOSED, rounds
        if _differ(tree, last_tree):
            last_tree, optimum = tree, tree.copy()
            climb(scores, climber, optimum)
            _offer(scores, search, optimum)

        dual = 0.0
        for word in range(1, size):
            head = tree[word]
            dual += search.arcs[head, word] - node.as_child[head, word] - node.as_own_head[head, word]
        for head in range(size):
            dual += _choose_row(scores, search, node, choices, head)
        rounding = size * (largest * 2.0**-_TREE_BITS + 8 * _EPSILON * (size * largest + search.most_gain))
        node.bound[0] = min(node.bound[0], dual + rounding)
        gap = dual - search.best_score[0]
        is_precise = rounding <= _MOST_ROUNDING * search.typical_part
        if gap <= (_TOLERANCE * search.typical_part + rounding if is_precise else -rounding):
            return _CLOSED, rounds
        _move_prices(node, choices, tree, max(gap, 0.0), rounds)
    return _OPEN, rounds


@inner
def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    differences = 0
    for place in range(len(first)):
        differences += first[place] != second[place]
    return differences > 0


@inner
def _price_the_tree(search: _ProofSearch, node: _ProofNode, in_tree: ExactArcs) -> float:
    """Write the first copies' prices as whole numbers. Returns a bound on the size of any price."""
    size, largest = len(search.arcs), search.typical_part
    for head in range(size):
        for word in range(1, size):
            if node.allowed[head, word]:
                prices = abs(node.as_child[head, word]) + abs(node.as_own_head[head, word])
                largest = max(largest, abs(search.arcs[head, word]) + prices)
    scale = 2.0**_TREE_BITS / largest
    for head in range(size):
        for word in range(1, size):
            if node.allowed[head, word]:
                price = search.arcs[head, word] - node.as_child[head, word] - node.as_own_head[head, word]
                in_tree.digits[word, head, 0] = math.floor(price * scale)
    return float(largest)


@kernel
def _offer(scores: Scores, search: _ProofSearch, tree: np.ndarray) -> None:
    """Keep the tree if it surely scores more than the best so far."""
    terms = terms_of(scores, tree.reshape(1, -1))[0]
    for word in range(1, len(tree)):
        terms[word - 1] = search.arcs[tree[word], word]
    score = terms.sum()
    if score > search.best_score[0] + _EPSILON * len(terms) * np.abs(terms).sum():
        search.best_score[0] = score
        for word in range(len(tree)):
            search.best_tree[word] = tree[word]


@inner
def _choose_row(
    scores: Scores, search: _ProofSearch, node: _ProofNode, choices: _Choices, head: int
) -> float:
    """Let a head choose its own head and its row, and return their worth.

    A row is searched only for an own head whose bound is the highest, so most are never searched again.
    """
    searched = choices.own_head[head] if choices.is_exact[max(choices.own_head[head], 0), head] else -1
    while True:
        own_head, top = 0, node.row_bound[0, 0] if head == 0 else -np.inf
        for other in range(len(search.arcs) if head else 0):
            worth = node.row_bound[other, head] + node.as_own_head[other, head]
            if node.allowed[other, head] and worth > top:
                own_head, top = other, worth
        if own_head == searched:
            choices.own_head[head] = own_head
            return float(top)
        node.row_bound[own_head, head] = _search_row(scores, search, node, choices, own_head, head)
        choices.is_exact[own_head, head], searched = True, own_head


@inner
def _search_row(
    scores: Scores, search: _ProofSearch, node: _ProofNode, choices: _Choices, own_head: int, head: int
) -> float:
    """Find the best row of children by Viterbi's algorithm, write it to `choices`, and return its worth."""
    has_one_child = scores.single_root and head == 0
    n_candidates, last, top = 0, -1, -np.inf if has_one_child else 0.0
    for word in range(1, len(search.arcs)):
        choices.children[head, word] = False
        alone = node.as_child[head, word] + scores.grandparents[own_head, head, word]
        can_gain = has_one_child or alone + search.pair_promise[head, word] > 0
        if not (node.allowed[head, word] and word != own_head and can_gain):
            continue
        before, previous = 0.0, -1
        for place in range(0 if has_one_child else n_candidates):
            worth = choices.worth_up_to[place] + scores.siblings[head, choices.candidates[place], word]
            if worth > before:
                before, previous = worth, place
        choices.candidates[n_candidates], choices.previous[n_candidates] = word, previous
        choices.worth_up_to[n_candidates] = before + alone
        if before + alone > top:
            top, last = before + alone, n_candidates
        n_candidates += 1
    while last >= 0:
        choices.children[head, choices.candidates[last]] = True
        last = choices.previous[last]
    return top


@inner
def _move_prices(node: _ProofNode, choices: _Choices, tree: np.ndarray, gap: float, rounds: int) -> None:
    """Take Polyak's step toward the best tree that is known, with momentum."""
    size, squared_length, memory = len(tree), 0.0, 1 / min(rounds, 50)
    for head in range(size):
        for word in range(1, size):
            as_child, as_own_head = choices.children[head, word], choices.own_head[word] == head
            share = (int(tree[word] == head) + int(as_child) + int(as_own_head)) / 3
            node.votes[head, word] += memory * (share - node.votes[head, word])
            child_step = _MOMENTUM * node.child_step[head, word] + as_child - share
            own_head_step = _MOMENTUM * node.own_head_step[head, word] + as_own_head - share
            if abs(child_step) + abs(own_head_step) < _LEAST_STEP:
                child_step = own_head_step = 0.0
            node.child_step[head, word], node.own_head_step[head, word] = child_step, own_head_step
            squared_length += child_step**2 + own_head_step**2 + (child_step + own_head_step) ** 2
    length = gap / max(squared_length, 1e-9)
    for head in range(size):
        rise, has_changed = 0.0, False
        for word in range(1, size):
            change = -length * node.child_step[head, word]
            node.as_child[head, word] += change
            node.as_own_head[head, word] -= length * node.own_head_step[head, word]
            rise, has_changed = rise + max(change, 0.0), has_changed or change != 0
        for own_head in range(size if has_changed else 0):
            node.row_bound[own_head, head] += rise
            choices.is_exact[own_head, head] = False
