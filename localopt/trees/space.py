"""The set of trees that a sentence may have, given its forbidden arcs, `single_root` and `projective`."""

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
    """Return how many trees of `n_words` words to process at once, so that each compiled call stays short.

    The number falls with the square of the length, because a climb copies each tree once for every head that
    a word could take.
    """
    return max(_CELLS_PER_BLOCK // (n_words + 1) ** 2, 1)


class TreeSpace:
    """The set of trees that a sentence may have, given its forbidden arcs, `single_root` and `projective`.

    Its methods test, draw and list those trees, and find the legal moves between them.
    """

    def __init__(self, arcs: np.ndarray, rules: Rules) -> None:
        self._arcs, self._single_root, self._projective = arcs, rules.single_root, rules.projective
        self.n_words = len(arcs) - 1

    @functools.cached_property
    def allowed(self) -> np.ndarray:
        """Whether each arc is allowed, indexed as `allowed[head, word]`."""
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
        """The number of allowed trees, as a float that may be rounded.

        It comes from the matrix-tree theorem, or for projective trees from Eisner's chart.
        """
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
        """Return a copy of a user's tree, or raise InputError if it is not a tree that the rules allow."""
        tree = as_tree(heads, self.n_words, self._single_root)
        word = first_crossing(tree) if self._projective else 0
        if word:
            raise InputError(f"the arc to word {word} crosses another, so the tree is not projective")
        return tree

    def holds(self, heads: np.ndarray) -> bool:
        """Return whether these heads form a tree that the rules and the forbidden arcs allow."""
        is_tree = for_type_of(self._arcs, _is_tree_of_allowed_arcs)(self._arcs, self._single_root, heads)
        return bool(is_tree) and not (self._projective and first_crossing(heads))

    def best_by_arcs(self) -> np.ndarray:
        """Return an allowed tree with the highest sum of arc scores. At least one tree must be allowed."""
        if self._projective:
            return eisner.best_tree(self._arcs, self._single_root)
        return maximum_tree(exact_arcs(self._arcs), self._single_root)

    # Many trees.

    def draw(self, stream: np.ndarray, trees: np.ndarray) -> bool:
        """Fill each row of `trees` with a tree sampled uniformly from the allowed trees.

        Return True, or False if sampling took too long. `stream` is the random generator's state.
        """
        if self._projective:
            eisner.draw_trees(self._chart, stream, trees)
            return True
        root_child_cdf = self._root_child_cdf if self._single_root else NO_ROOT_CHILD
        return draw_trees(self.ranking.order, root_child_cdf, stream, trees)

    def listed(self) -> Iterator[np.ndarray]:
        """Yield every allowed tree once, in arrays that have one tree in each row."""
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
        """Yield one boolean matrix of allowed arcs for each word that can be the root's only child.

        In each matrix, that word must attach to the root and no other word may. If the root may have several
        children, the matrix of all allowed arcs is yielded just once.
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
        """Return `legal[row, head]`: whether word `words[row]` of `trees[row]` could take that head.

        All other words keep their heads. The word's present head counts as legal.
        """
        return _legal_heads(self.allowed, self._single_root, self._projective, trees, words)

    def root_moves(self, trees: np.ndarray) -> np.ndarray:
        """Return every legal way to replace the root's only child by another word, in each of the trees.

        Each row of the result is one move, with four columns: the index of the tree, the root's new child,
        its old child, and the old child's new head.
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
    """Return every legal way to replace the root's only child by another word, in each of the trees.

    Each row of the result has the index of the tree, the root's new child, the root's old child, and the new
    head of that old child.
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
    """Fill `trees` with the next allowed trees in lexicographic order, and return how many rows were filled.

    `heads` is the last tree that was listed, and is advanced in place so that the next call continues from
    there. For the first call, fill `heads` with NO_HEAD.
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
    """Return whether the partial tree `heads` can be completed to a tree, using only `allowed` arcs.

    Words without a head have NO_HEAD, and `reaches_root` is scratch space. Without this test, listing all
    trees could spend most of its time on partial trees that lead nowhere.
    """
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
