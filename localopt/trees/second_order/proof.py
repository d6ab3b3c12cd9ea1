"""Finding the best second-order tree, by dual decomposition inside branch and bound.

Dual decomposition finds good trees, and an upper bound on every tree's score. A tree that reaches the bound
is proved to be the best. If the bound stops falling, the search branches on whether some arc is in the tree.
"""

# The best tree is NP-hard to find, so the problem is split into easy ones that may disagree. Each arc has
# three *copies*, and its score is divided among them. A copy's share is its *price*. The prices of the second
# and third copies are the Lagrange multipliers, and the first copy has the rest of the score.
#
# - The whole sentence picks the maximum spanning tree of the first copies.
# - Each head picks a sequence of children, its *row*, among the second copies, and its *own head* among the
#   third. It earns their prices, and the sibling and grandparent scores (the *parts*) of that choice.
#
# Whatever the prices, these separate maxima add up to an upper bound on every tree's score. A *round*
# computes that bound, and then moves the prices so that the three copies of each arc tend to agree. It also
# climbs from the spanning tree, in case that leads to a better tree.
#
# A *node* of the branch and bound is the set of all trees over some of the arcs. It is *closed* once its
# bound is no higher than the score of the best tree found. If its bound stops falling before then, it is
# divided into the trees with one arc and those without it. The best tree is proved when every node is closed.
#
# The decomposition is that of Koo, Rush, Collins, Jaakkola and Sontag (2010).

import math
from typing import NamedTuple

import numpy as np

from localopt.jit.decorators import inner, kernel
from localopt.trees.exact_sums import ExactArcs, reduced_arcs
from localopt.trees.first_order.best import maximum_tree
from localopt.trees.second_order.climb import climb, new_climber
from localopt.trees.second_order.scores import Scores, terms_of

# The upper bound's rounding error is allowed on top of this.
_TOLERANCE = 1e-8
"""The duality gap at which dual decomposition accepts a tree as the best.

The gap is measured relative to a typical sibling or grandparent score.
"""

# If the rounding error may exceed this, the tree's score must reach the upper bound plus the possible error.
_MOST_ROUNDING = 1e-4
"""The largest rounding error that dual decomposition may ignore when it certifies a tree as the best.

The error is measured relative to a typical sibling or grandparent score.
"""

_MOMENTUM = 0.7
"""The fraction of the previous subgradient step that dual decomposition carries over into the next."""
# Most multipliers then stay unchanged, so that results from the previous iteration can be reused.
_LEAST_STEP = 1e-3
"""The threshold below which dual decomposition skips an update to an arc's Lagrange multipliers."""

_ROUNDS_PER_LOOK = 100
"""The number of iterations of dual decomposition between checks that its upper bound is still falling."""
# After a stall, the search splits the trees into two sets, by branch and bound.
_STALLED = 0.7
"""The threshold for deciding that dual decomposition has stopped making progress.

The duality gap is checked at regular intervals. To count as progress, it must fall below this fraction of its
value at the previous check.
"""

# For n words, the user's limit on iterations is multiplied by (this length / n)^4.
_FULL_ROUNDS_UP_TO = 60
"""The longest sentence, in words, for which dual decomposition gets the user's full number of iterations.

Longer sentences get fewer iterations, because each iteration costs more.
"""

_CELLS_PER_CALL = 2 * 10**9
"""The most operations in one batch of iterations of dual decomposition.

An iteration on n words counts as (n + 1)^4 operations. Iterations run in batches because Ctrl-C cannot
interrupt compiled code.
"""
_TREE_BITS = 46
"""The precision, in bits, to which dual decomposition rounds arc weights before it runs Chu-Liu-Edmonds."""
_EPSILON = 2.0**-52

_OPEN, _CLOSED = range(2)
"""The two outcomes for a node of branch and bound: it may still hold a better tree, or it holds none."""


class _ProofNode(NamedTuple):
    """A set of trees that is searched for the best second-order tree: one node of branch and bound.

    The set is all trees made of the arcs in `allowed[head, word]`. The node also holds an upper bound on
    their scores, and the state of the dual decomposition that computes this bound.
    """

    # Dual decomposition divides each arc's score among three subproblems: the maximum spanning tree, the
    # head's choice of children, and the dependent's choice of a head. The shares of the last two, `as_child`
    # and `as_own_head`, are the Lagrange multipliers. The matrices with an entry per arc are indexed by
    # `[head, word]`.

    allowed: np.ndarray
    as_child: np.ndarray
    """Lagrange multipliers for finding the best tree by dual decomposition, one for each arc.

    In the decomposition, each head picks its children independently of the other heads.
    `as_child[head, word]` is the reward that `head` gets for picking `word`.
    """
    as_own_head: np.ndarray
    """Lagrange multipliers for finding the best tree by dual decomposition, one for each arc.

    In the decomposition, each word picks its head independently of the other words. `as_own_head[head, word]`
    is the reward that `word` gets for picking `head`.
    """
    child_step: np.ndarray
    """The previous subgradient direction in dual decomposition, kept to give the next update momentum.

    Entry `[head, word]` is for the Lagrange multiplier that rewards `head` for picking `word` as a child.
    """
    own_head_step: np.ndarray
    """The previous subgradient direction in dual decomposition, kept to give the next update momentum.

    Entry `[head, word]` is for the Lagrange multiplier that rewards `word` for picking `head` as its head.
    """
    # Three subproblems can choose an arc: the spanning tree, the head's choice of children, and the word's
    # choice of a head. The value is the fraction of them that did, averaged over recent iterations.
    votes: np.ndarray
    """For each arc, the fraction of dual decomposition's subproblems that chose it in recent iterations.

    A value near 0.5 means that the subproblems disagree about the arc.
    """
    # A set's score sums the children's Lagrange multipliers, sibling scores and grandparent scores.
    row_bound: np.ndarray
    """`row_bound[g, h]` is an upper bound on the score of any set of children of word h, when h has head g.

    Dual decomposition caches these bounds, so that it can skip heads g that cannot be the best for h.
    """
    bound: np.ndarray
    """An upper bound on the score of every tree in this node of branch and bound, as a one-element array."""


class _ProofSearch(NamedTuple):
    """The shared data of a branch-and-bound search for the best tree, such as the best tree found so far."""

    arcs: np.ndarray
    """The arc scores, shifted so that none is above 0. Every tree's score shifts by the same constant."""
    pair_promise: np.ndarray
    """An upper bound on how much a tree's sibling scores rise when an arc is added, as `[head, word]`."""
    best_tree: np.ndarray
    # The offset arises because the tree is scored with the shifted scores in `arcs`.
    best_score: np.ndarray
    """The score of the best tree found so far, up to a constant offset, held in a one-element array."""
    # The tolerances are used in proving that a tree is the best. The value is capped at the size of a typical
    # arc score.
    typical_part: float
    """The size of a typical sibling or grandparent score, which sets the scale of numerical tolerances."""
    # Very negative scores do not affect this scale of rounding errors, which is safe because the
    # maximizations never pick them.
    most_gain: float
    """An upper bound on the sum of the sibling and grandparent scores of any tree.

    It is also used to estimate the size of rounding errors.
    """


def prove_best(scores: Scores, start: np.ndarray, max_rounds: int) -> tuple[np.ndarray, float | None]:
    """Search for the tree with the highest second-order score, and try to prove that none is better.

    `start` is the tree to begin from. It must be a local optimum, and score at least as much as the tree that
    is best by arc scores alone. `max_rounds` limits the iterations of dual decomposition.

    Return `(tree, None)` if the tree found is proved to be the best. If the iterations run out first, return
    `(tree, bound)`, where no tree scores more than `bound`. Either way, `tree` is a local optimum.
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
    """Set up the search for the best second-order tree, with `start` as the best tree so far.

    Return (search state, offset). Add the offset to a tree's score in the search to get its true score.
    """
    # The scores are shifted so that no arc scores more than 0.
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
    """Return the median absolute value of the numbers that are not 0, or inf if there are none."""
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else math.inf


def _first_node(search: _ProofSearch) -> _ProofNode:
    """Start the branch-and-bound search for the best second-order tree, and return its first node.

    The node stands for all the trees that could be the best. It excludes only arcs that score so low that no
    tree with one of them could beat the best tree found so far.
    """
    # Each arc's score starts out divided equally among the three subproblems of dual decomposition.
    allowed = search.arcs >= 2 * min(search.best_score[0] - search.most_gain, 0)
    third = np.where(allowed, search.arcs / 3, 0.0)
    return _new_node(allowed, third, third, math.inf)


def _new_node(allowed: np.ndarray, as_child: np.ndarray, as_own_head: np.ndarray, bound: float) -> _ProofNode:
    """Return a branch-and-bound node that stands for all trees made of `allowed` arcs.

    `bound` is a known upper bound on those trees' scores. `as_child` and `as_own_head` are the initial
    Lagrange multipliers for dual decomposition, and are copied.
    """
    child_step, own_head_step, votes = np.zeros((3, *allowed.shape))
    row_bound = np.full(allowed.shape, np.inf)
    prices = as_child.copy(), as_own_head.copy()
    return _ProofNode(allowed, *prices, child_step, own_head_step, votes, row_bound, np.array([bound]))


def _lower_the_bound(
    scores: Scores, search: _ProofSearch, node: _ProofNode, most_rounds: int
) -> tuple[bool, int]:
    """Try to prove that the set of trees `node` holds no tree better than the best one found so far.

    Dual decomposition lowers an upper bound on the set's scores, for at most `most_rounds` iterations. It
    gives up sooner if the bound stops falling. Return whether the proof succeeded, and the number of
    iterations run.
    """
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
    """Split the set of trees `node` in two, by branching on one arc.

    Return [the trees without that arc, the trees with it]. If no word has a choice of heads, return `[node]`.
    """
    # The arc is the one on which the subproblems of dual decomposition disagree most. The caller searches the
    # last node first.
    is_open = node.allowed & (node.allowed.sum(axis=0) > 1)
    if not is_open.any():
        return [node]
    head, word = np.unravel_index(np.where(is_open, np.abs(node.votes - 0.5), np.inf).argmin(), is_open.shape)
    without_it, with_it = node.allowed.copy(), node.allowed.copy()
    without_it[head, word] = with_it[:, word] = False
    with_it[head, word] = True
    return [_new_node(own, node.as_child, node.as_own_head, node.bound[0]) for own in (without_it, with_it)]


class _Choices(NamedTuple):
    """The head and the children that each word picked, in the search for the best tree by dual decomposition.

    Each word picks independently, so the picks need not form a tree. There are also scratch arrays for
    picking children by Viterbi's algorithm.
    """

    children: np.ndarray
    """The children that each head picked for itself, in the search for the best tree by dual decomposition.

    `children[head, word]` is True if `head` picked `word` in the latest iteration.
    """
    own_head: np.ndarray
    """The head that each word picked for itself, in the search for the best tree by dual decomposition.

    The entry is -1 if the word has not picked yet.
    """
    # The cached scores are in `_ProofNode.row_bound`.
    is_exact: np.ndarray
    """`is_exact[g, h]` says whether the cached score of word h's best children, given head g, is up to date.

    If it is False, the cached score is only an upper bound.
    """
    candidates: np.ndarray
    """The candidate children, from left to right, in the Viterbi search for one head's best children."""
    worth_up_to: np.ndarray
    """The Viterbi table for picking one head's best sequence of children, from left to right.

    Entry i is the best score of a sequence that ends with the i-th candidate child.
    """
    previous: np.ndarray
    """The Viterbi backpointers: for each candidate child, the index of its best preceding sibling, or -1."""


@kernel
def _make_rounds(
    scores: Scores, search: _ProofSearch, node: _ProofNode, rounds: int, until: int
) -> tuple[int, int]:
    """Run iterations of dual decomposition, to look for a better tree in the set of trees `node`.

    The iteration count starts at `rounds`, and goes up to at most `until`. Return (status, final count). The
    status is _CLOSED if no tree in the set can beat the best one found, and _OPEN if one still might.
    """
    # Each iteration solves the subproblems, tightens the node's upper bound, hill-climbs in search of a
    # better tree, and updates the Lagrange multipliers.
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
    """Write to `in_tree` the arc weights for the spanning-tree subproblem of dual decomposition.

    An arc's weight is its score minus its Lagrange multipliers, scaled to an integer. Return an upper bound
    on the absolute value of any weight before scaling.
    """
    # The caller uses the bound to estimate rounding errors.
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
    """Record the tree as the best so far, if it beats the previous best by more than a rounding error."""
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
    """Let the word `head` pick its own best parent and children, without regard to what other words pick.

    This is one step of finding the best tree by dual decomposition. Write the picks to `choices`, and return
    their score.
    """
    # Each possible parent has a cached upper bound on the score. Only the parent with the highest bound is
    # evaluated exactly, and this repeats until the highest bound is exact. So most parents are never
    # evaluated in an iteration.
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
    """Find the best sequence of children for `head`, whose parent is `own_head`, by Viterbi's algorithm.

    This is one step of finding the best tree by dual decomposition. Write the children to `choices`, and
    return their score.
    """
    # A sequence's score is the sum of its children's Lagrange multipliers, sibling scores and grandparent
    # scores.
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
    """Update the Lagrange multipliers in `node`, by one subgradient step of dual decomposition.

    `tree` and `choices` are the subproblems' solutions, which the step brings closer to agreement. `gap` is
    the duality gap, and `rounds` is the number of iterations so far.
    """
    # The step has momentum, and Polyak's length, which is in proportion to `gap`. This also updates
    # `node.votes`, the running average of how often each arc is chosen.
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
        # No sequence of children gains more than `rise`, so the cached bounds stay valid when raised by it.
        for own_head in range(size if has_changed else 0):
            node.row_bound[own_head, head] += rise
            choices.is_exact[own_head, head] = False
