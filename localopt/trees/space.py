"""Testing, sampling and listing the possible trees of one sentence.

A possible tree uses no arc scored -inf. The user's settings may also demand that it be projective, or that
the root have exactly one child.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from localopt.errors import InputError
from localopt.jit.decorators import for_type_of, inner, kernel
from localopt.trees.exact_sums import exact_arcs
from localopt.trees.first_order.best import maximum_tree
from localopt.trees.first_order.counting.branches import has_tree
from localopt.trees.first_order.ranking import Ranking, rank
from localopt.trees.heads import NO_HEAD, as_tree, crosses, first_crossing, forms_a_tree, is_under
from localopt.trees.projective import eisner
from localopt.trees.rules import Rules
from localopt.trees.starts import NO_ROOT_CHILD, draw_trees, root_child_chances

_CELLS_PER_BLOCK = 2**22


def trees_per_block(n_words: int) -> int:
    """Return how many trees of `n_words` words to process in one batch. Longer sentences get fewer."""
    # This keeps each compiled call short. The number falls with the square of the length, because a climb
    # copies each tree once for every head that a word could take.
    return max(_CELLS_PER_BLOCK // (n_words + 1) ** 2, 1)


class TreeSpace:
    """The set of a sentence's possible trees, with methods to test, sample and list them.

    The trees use no arc scored -inf. The `rules` may also demand projectivity or a single root.
    """

    def __init__(self, arcs: np.ndarray, rules: Rules) -> None:
        self._arcs, self._single_root, self._projective = arcs, rules.single_root, rules.projective
        self.n_words = len(arcs) - 1

    @functools.cached_property
    def allowed(self) -> np.ndarray:
        """A boolean `[head, dependent]` matrix that is True where the arc's score is above -inf."""
        return np.asarray(self._arcs > -np.inf)

    @functools.cached_property
    def ranking(self) -> Ranking:
        return rank(self._arcs, self._single_root)

    @functools.cached_property
    def _chart(self) -> eisner.Chart:
        """Eisner's chart, holding the number of projective subtrees over each span."""
        return eisner.counting_chart(self.allowed, self._single_root)

    @functools.cached_property
    def _root_child_cdf(self) -> np.ndarray:
        return root_child_chances(self.ranking)

    @functools.cached_property
    def has_tree(self) -> bool:
        if self._projective:
            return self._chart.total > 0
        return has_tree(self.ranking, np.arange(self.n_words + 1, dtype=np.int16))

    @functools.cached_property
    def n_trees(self) -> float:
        """The number of possible trees for this sentence, as a float that may be rounded."""
        # It comes from the matrix-tree theorem, or for projective trees from Eisner's chart.
        if self._projective:
            return self._chart.total
        from_root, between_words = self.allowed[0, 1:], self.allowed[1:, 1:]
        laplacian = np.diag(between_words.sum(axis=0)) - between_words.astype(float)
        if self._single_root:
            laplacian[0] = from_root
        else:
            laplacian += np.diag(from_root)
        with np.errstate(over="ignore"):
            return float(np.round(np.exp(np.linalg.slogdet(laplacian).logabsdet)))

    # Single trees.

    def checked(self, heads: Any) -> np.ndarray:
        """Return a user's `heads` as a new array, or raise InputError if they are not a valid tree.

        Projectivity and a single root are checked too, if they are required. Arc scores are not checked.
        """
        tree = as_tree(heads, self.n_words, self._single_root)
        word = first_crossing(tree) if self._projective else 0
        if word:
            raise InputError(f"the arc to word {word} crosses another, so the tree is not projective")
        return tree

    def holds(self, heads: np.ndarray) -> bool:
        """Return whether `heads`, an array of each word's head, is one of this sentence's possible trees.

        It must be a tree, and use no arc scored -inf. If this object was created with the setting
        `projective`, no arcs may cross. With the setting `single_root`, the root must have exactly one child.
        """
        is_tree = for_type_of(self._arcs, _is_tree_of_allowed_arcs)(self._arcs, self._single_root, heads)
        return bool(is_tree) and not (self._projective and first_crossing(heads))

    def best_by_arcs(self) -> np.ndarray:
        """Return the tree with the highest sum of arc scores.

        The tree obeys this object's settings `projective` and `single_root`. At least one such tree must have
        a finite score.
        """
        if self._projective:
            return eisner.best_tree(self._arcs, self._single_root)
        return maximum_tree(exact_arcs(self._arcs), self._single_root)

    # Many trees.

    def draw(self, stream: np.ndarray, trees: np.ndarray) -> bool:
        """Fill each row of `trees` with a uniformly random tree of this sentence.

        Return True, or False if sampling took too long. `stream` is the random generator's state.
        """
        if self._projective:
            eisner.draw_trees(self._chart, stream, trees)
            return True
        root_child_cdf = self._root_child_cdf if self._single_root else NO_ROOT_CHILD
        return draw_trees(self.ranking.order, root_child_cdf, stream, trees)

    def listed(self) -> Iterator[np.ndarray]:
        """Yield each of the sentence's possible trees once, in batches: arrays with one tree in each row."""
        size = trees_per_block(self.n_words)
        if self._projective:
            yield from eisner.listed_trees(self._chart, size)
            return
        for allowed in self._choices_of_the_root():
            heads, n_listed = np.full(self.n_words + 1, NO_HEAD), size
            while n_listed == size:
                trees = np.empty((size, self.n_words + 1), np.int64)
                n_listed = _list_next_trees(allowed, heads, trees)
                if n_listed:
                    yield trees[:n_listed]

    def _choices_of_the_root(self) -> Iterator[np.ndarray]:
        """Yield boolean `[head, dependent]` masks of usable arcs, one per choice of the root's child.

        In each mask, that word must attach to the root and no other word may. If the root may have several
        children, yield just one mask, of all arcs scored above -inf.
        """
        if not self._single_root:
            yield self.allowed
            return
        for child in np.flatnonzero(self.allowed[0]):
            allowed = self.allowed.copy()
            allowed[0] = allowed[:, child] = False
            allowed[0, child] = True
            yield allowed

    # Moves.

    def legal_heads(self, trees: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Return a boolean array whose entry `[i, h]` says if word `words[i]` of `trees[i]` can take head h.

        The new arc must not score -inf or make a cycle. It must also keep the tree projective or
        single-rooted, if that is required. The word's present head is always marked True.
        """
        return _legal_heads(self.allowed, self._single_root, self._projective, trees, words)

    def root_moves(self, trees: np.ndarray) -> np.ndarray:
        """List the ways to replace the root's only child by another word, in each of the trees.

        Each row of the result is (index of the tree, root's new child, root's old child, old child's new
        head). No move adds an arc scored -inf, or breaks projectivity if that is required.
        """
        return _root_moves(self.allowed, self._projective, trees)


@kernel
def _is_tree_of_allowed_arcs(arcs: np.ndarray, single_root: bool, heads: np.ndarray) -> bool:
    for word in range(1, len(heads)):
        if arcs[heads[word], word] == -np.inf:
            return False
    return forms_a_tree(heads, single_root)


@kernel
def _legal_heads(
    allowed: np.ndarray, single_root: bool, projective: bool, trees: np.ndarray, words: np.ndarray
) -> np.ndarray:
    legal = np.zeros(trees.shape, np.bool_)
    for row in range(len(trees)):
        heads, word = trees[row], words[row]
        legal[row, heads[word]] = True
        for head in range(int(single_root), len(heads)):
            if allowed[head, word] and not is_under(heads, head, word):
                legal[row, head] = not (projective and crosses(heads, head, word))
    return legal


@kernel
def _root_moves(allowed: np.ndarray, projective: bool, trees: np.ndarray) -> np.ndarray:
    """List the ways to replace the root's only child by another word, in each of the trees.

    Each row of the result is (index of the tree, root's new child, root's old child, old child's new head). A
    new arc must be True in `allowed[head, word]`. With `projective`, it must cross no other arc.
    """
    # That head must be in the new child's subtree, since every other word is still a descendant of the old
    # child.
    size, n_moves = trees.shape[1], 0
    moves = np.empty((len(trees) * size * size // 2, 4), np.int64)
    for row in range(len(trees)):
        heads, old_child = trees[row].copy(), 1
        while heads[old_child] != 0:
            old_child += 1
        for head in range(1, size):
            new_child = head
            while new_child != old_child and allowed[head, old_child]:
                above = heads[new_child]
                heads[new_child], heads[old_child] = 0, head
                is_blocked = projective and (crosses(heads, 0, new_child) or crosses(heads, head, old_child))
                if allowed[0, new_child] and not is_blocked:
                    moves[n_moves, 0], moves[n_moves, 1] = row, new_child
                    moves[n_moves, 2], moves[n_moves, 3] = old_child, head
                    n_moves += 1
                heads[new_child], heads[old_child] = above, 0
                new_child = above
    return moves[:n_moves]


@kernel
def _list_next_trees(allowed: np.ndarray, heads: np.ndarray, trees: np.ndarray) -> int:
    """Fill `trees` with the next batch of trees in lexicographic order. Return how many rows were filled.

    Only arcs that are True in `allowed[head, word]` are used. `heads` is the last tree listed so far, and is
    updated in place. For the first call, fill it with -1.
    """
    last, n_listed = len(heads) - 1, 0
    reaches_root = np.empty(len(heads), np.bool_)
    word = 1 if heads[last] == NO_HEAD else last
    while word > 0 and n_listed < len(trees):
        heads[word] += 1
        if heads[word] > last:
            heads[word] = NO_HEAD
            word -= 1
        elif allowed[heads[word], word] and _can_be_finished(allowed, heads, reaches_root):
            if word < last:
                word += 1
            else:
                for vertex in range(len(heads)):
                    trees[n_listed, vertex] = heads[vertex]
                n_listed += 1
    return n_listed


@inner
def _can_be_finished(allowed: np.ndarray, heads: np.ndarray, reaches_root: np.ndarray) -> bool:
    """Return whether the partial tree `heads` can be completed with arcs that are True in `allowed`.

    A word without a head has -1 in `heads`. `reaches_root` is scratch space.
    """
    # Without this test, listing all trees could spend most of its time on partial trees that lead nowhere.
    for vertex in range(len(heads)):
        reaches_root[vertex] = vertex == 0
    n_reaching, n_before = 1, 0
    while n_before < n_reaching < len(heads):
        n_before = n_reaching
        for word in range(1, len(heads)):
            if reaches_root[word]:
                continue
            if heads[word] != NO_HEAD:
                reaches_root[word] = reaches_root[heads[word]]
            else:
                for head in range(len(heads)):
                    reaches_root[word] |= allowed[head, word] and reaches_root[head]
            n_reaching += reaches_root[word]
    return n_reaching == len(heads)
