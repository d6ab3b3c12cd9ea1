"""Brute-force checks, on small graphs, of the proof that n words have at most 2^(n-1) local optima."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from localopt.trees.first_order.figure1 import break_ties, contract, count_by_figure1
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.first_order.theorem import bound, tight_scores
from localopt.trees.heads import best_heads, lowest_cycle, path_between
from localopt.trees.matrix import as_matrix
from localopt.trees.problem import ARCS
from localopt.trees.rules import Rules

Tree = tuple[int, ...]
Counter = Callable[..., int | None]
"""A function that takes a score matrix, and optionally `single_root`, and counts the local optima.

It returns None if it has no exact count.
"""
Cases = Iterator[str | None]
"""The results of testing a lemma or theorem: for each test case, None or the text of a counterexample."""

_EXHAUSTIVE_WORDS = 4
_SEARCHED_WORDS = 6
_RANDOM_GRAPHS_PER_LENGTH = 60
_TIGHT_WORDS = 70


class Check(NamedTuple):
    """The result of testing one lemma or theorem: how many cases ran, and any counterexample."""

    name: str
    claim: str
    cases: int
    counterexample: str | None


def _compiled_counter(scores: np.ndarray, single_root: bool = False) -> int | None:
    return FirstOrderProblem({ARCS: as_matrix(scores)}, Rules(single_root)).count().exact


def verify(counter: Counter = _compiled_counter) -> Iterator[Check]:
    """Test each step of the proof that n words have at most 2^(n-1) local optima, on small graphs.

    One result is yielded for each lemma, corollary and theorem. `counter` is tested along with them: it takes
    a score matrix, and returns its number of local optima.
    """
    # `counter` stands for the proof's F(G), the number of optima of the graph G.
    every_ranking = f"every ranking of heads for up to {_EXHAUSTIVE_WORDS} words"
    checks = [
        ("Lemma 1", "any tree reaches any other, one head at a time", _lemma_1()),
        ("Lemma 2", "an optimum keeps all arcs of a cycle but one", _lemma_2()),
        ("Lemma 3", "the optima are those of the contractions, uncontracted", _lemma_3()),
        ("Corollary 1", "the count is 1, or the sum over a cycle's contractions", _corollary_1(counter)),
        ("Corollary 2", "Figure 1 and the counter equal exhaustive search", _corollary_2(counter)),
        ("Theorem 1(a)", f"over {every_ranking}, the largest count is 2^(n-1)", _theorem_1a(counter)),
        (
            "Theorem 1(b)",
            f"the tight graph has 2^(n-1) optima, up to n = {_TIGHT_WORDS}",
            _theorem_1b(counter),
        ),
        ("Single root", "the bound is 2^(n-1) here too, and the tight graph meets it", _single_root(counter)),
    ]
    for name, claim, cases in checks:
        checked, counterexample = 0, None
        for counterexample in cases:
            checked += 1
            if counterexample:
                break
        yield Check(name, claim, checked, counterexample)


@functools.cache
def _all_trees(n_words: int) -> tuple[np.ndarray, np.ndarray]:
    """Return all dependency trees over `n_words` words, and a table of their subtrees.

    The trees are rows of heads. In the table, `[t, v, w]` is True if v is in the subtree of w in tree t.
    """
    vertices = np.arange(n_words + 1)
    heads = np.array(list(itertools.product([0], *[vertices] * n_words)))
    below = np.zeros((len(heads), n_words + 1, n_words + 1), bool)
    ancestors = np.broadcast_to(vertices, heads.shape)
    for _ in vertices:
        below |= ancestors[:, :, None] == vertices
        ancestors = np.take_along_axis(heads, ancestors, axis=1)
    is_tree = (ancestors == 0).all(axis=1)
    heads[:, 0] = -1
    return heads[is_tree], below[is_tree]


def _search(scores: np.ndarray, single_root: bool = False) -> set[Tree]:
    """Return the set of local optima, found by testing every tree against the definition."""
    trees, below = _all_trees(len(scores) - 1)
    if single_root:
        chosen = (trees == 0).sum(axis=1) == 1
        trees, below = trees[chosen], below[chosen]
        below[:, 0] = trees != 0  # No other word may move to the root.
    for word in range(1, len(scores)):
        choices = np.where(below[:, :, word], -np.inf, scores[:, word])
        heads = trees[:, word]
        keeps_head = (choices.argmax(axis=1) == heads) & (scores[heads, word] > -np.inf)
        trees, below = trees[keeps_head], below[keeps_head]
    return set(map(tuple, trees.tolist()))


def _rankings(n_words: int, root_last: bool = False) -> Iterator[np.ndarray]:
    """Yield one score matrix for each way in which `n_words` words can rank their possible heads.

    Two rankings count as the same if they differ only among heads that score worse than the root. With
    `root_last`, yield only the rankings in which the root is every word's worst head.
    """
    # If the root may have several children, no local optimum gives a word a head that scores below the root.

    def column(word: int, heads_above_root: tuple[int, ...]) -> np.ndarray:
        scores = np.full(n_words + 1, -float(n_words))
        scores[[*heads_above_root, 0]] = -np.arange(len(heads_above_root) + 1)
        scores[word] = -np.inf
        return scores

    sizes = [n_words - 1] if root_last else range(n_words)
    columns = [[np.full(n_words + 1, -np.inf)]]
    for word in range(1, n_words + 1):
        others = [head for head in range(1, n_words + 1) if head != word]
        columns.append(
            [column(word, above) for size in sizes for above in itertools.permutations(others, size)]
        )
    for choice in itertools.product(*columns):
        yield np.array(choice).T


def _graphs() -> Iterator[np.ndarray]:
    """Yield the small score matrices on which the lemmas about local optima are tested by brute force.

    For up to 3 words, there is a matrix for every way in which the words can rank their heads. For 4 to 6
    words, the matrices are random, with ties and forbidden arcs.
    """
    for n_words in range(1, _EXHAUSTIVE_WORDS):
        yield from _rankings(n_words)
    random = np.random.default_rng(0)
    for n_words in range(_EXHAUSTIVE_WORDS, _SEARCHED_WORDS + 1):
        for index in range(_RANDOM_GRAPHS_PER_LENGTH):
            scores = random.integers(1, 4 if index % 2 else 100, (n_words + 1, n_words + 1)).astype(float)
            scores[0] -= index % 3
            scores[random.random(scores.shape) < index % 5 / 10] = -np.inf
            scores[:, 0] = -np.inf
            np.fill_diagonal(scores, -np.inf)
            yield scores


def _unless(holds: bool, scores: np.ndarray, finding: str) -> str | None:
    """Return a message that reports a failed check, or None if the check passed (`holds` is True).

    The message is the text `finding`, followed by the matrix `scores` on which the check failed.
    """
    return None if holds else f"{finding}, for the [head, dependent] scores\n{scores}"


def _lemma_1() -> Cases:
    """Check that any tree can be turned into any other, one head at a time, without creating a cycle."""
    for n_words in range(1, _EXHAUSTIVE_WORDS + 1):
        trees = list(map(tuple, _all_trees(n_words)[0].tolist()))
        for start, goal in itertools.product(trees, repeat=2):
            path = np.array(path_between(np.array(start), np.array(goal)))
            steps = list(map(tuple, path.tolist()))
            holds = (
                (steps[0], steps[-1], len(steps)) == (start, goal, n_words + 1)
                and set(steps).issubset(trees)
                and (path[1:] != path[:-1]).sum(axis=1).max() <= 1
            )
            yield None if holds else f"the path from {start} to {goal} is {steps}"


def _lemma_2() -> Cases:
    """Check that every local optimum keeps all but one arc of a cycle formed by the words' best heads.

    If the best heads form a tree, that tree must be the only optimum.
    """
    for scores in _graphs():
        best, optima = best_heads(scores).tolist(), _search(scores)
        cycle = lowest_cycle(best)
        if cycle:
            holds = all(sum(tree[word] != best[word] for word in cycle) == 1 for tree in optima)
        else:
            holds = optima == (set() if -1 in best[1:] else {tuple(best)})
        yield _unless(holds, scores, f"the best heads are {best}, but the optima are {optima}")


def _uncontract(tree: Tree, scores: np.ndarray, cycle: list[int], entry_word: int) -> Tree:
    """Convert `tree`, in which the words of `cycle` are merged into one vertex, to a tree over all words.

    The word `entry_word` gets the merged vertex's head. The cycle's other words get their best heads under
    `scores`.
    """
    vertices = [vertex for vertex in range(len(scores)) if vertex not in cycle] + [entry_word]
    heads = best_heads(scores).tolist()
    for word, head in zip(vertices[1:], tree[1:], strict=True):
        heads[word] = cycle[scores[cycle, word].argmax()] if vertices[head] == entry_word else vertices[head]
    return tuple(heads)


def _lemma_3() -> Cases:
    """Check that contracting a cycle, as in Chu-Liu-Edmonds, neither loses nor duplicates a local optimum.

    When each word takes its best head, a cycle may form. Each choice of a word at which to break the cycle
    gives a smaller graph. The optima of these graphs must match the original optima one to one.
    """
    for scores in _graphs():
        optima, ranked = sorted(_search(scores)), break_ties(scores)
        found = [
            sorted(
                tuple(tree.tolist())
                for tree in FirstOrderProblem({ARCS: as_matrix(scores)}, Rules()).all_optima()
            )
        ]
        cycle = lowest_cycle(best_heads(ranked).tolist())
        if cycle:
            pairs = [(tree, word) for word in cycle for tree in _search(contract(ranked, cycle, word))]
            found.append(sorted(_uncontract(tree, ranked, cycle, word) for tree, word in pairs))
        holds = all(trees == optima for trees in found)
        yield _unless(holds, scores, f"uncontracting gives {found}, but the optima are {optima}")


def _corollary_1(counter: Counter) -> Cases:
    """Check that `counter`, a function that counts local optima, is consistent when a cycle is contracted.

    If the words' best heads form a tree, there must be 1 optimum. If they form a cycle, each choice of a word
    at which to break it gives a smaller graph. The counts for the smaller graphs must add up to the count for
    the original graph.
    """
    for scores in _graphs():
        best, ranked = best_heads(scores).tolist(), break_ties(scores)
        expected = int(-1 not in best[1:])
        cycle = lowest_cycle(best)
        if cycle:
            expected = sum(counter(contract(ranked, cycle, word)) or 0 for word in cycle)
        found = counter(scores)
        yield _unless(found == expected, scores, f"the count is {found}, but its parts give {expected}")


def _corollary_2(counter: Counter) -> Cases:
    """Check that three ways to count local optima agree: `counter`, a simple recursion, and brute force."""
    for scores in _graphs():
        found, reference, expected = counter(scores), count_by_figure1(scores), len(_search(scores))
        finding = f"the counter gives {found}, Figure 1 gives {reference}, and search finds {expected}"
        yield _unless(found == reference == expected, scores, finding)


def _theorem_1a(counter: Counter) -> Cases:
    """Check, for n up to 4, that the largest possible number of local optima for n words is 2^(n-1)."""
    for n_words in range(1, _EXHAUSTIVE_WORDS + 1):
        largest = 0.0
        for scores in _rankings(n_words):
            found = counter(scores)
            largest = max(largest, math.inf if found is None else found)
            yield _unless(largest <= bound(n_words), scores, f"the count {found} breaks the bound")
        if largest < bound(n_words):
            yield f"no ranking of {n_words} words has more than {largest} optima"


def _theorem_1b(counter: Counter) -> Cases:
    """Check that the bound of 2^(n-1) local optima for n words is reached by scores designed to reach it.

    `counter` is the function that counts the local optima of a score matrix.
    """
    for n_words in range(1, _TIGHT_WORDS + 1):
        scores = tight_scores(n_words)
        found = {counter(scores), len(_search(scores)) if n_words <= _SEARCHED_WORDS else bound(n_words)}
        yield _unless(found == {bound(n_words)}, scores, f"{n_words} words give the counts {found}")


def _single_root(counter: Counter) -> Cases:
    """Check `counter`, a function that counts local optima, on trees in which the root has only one child.

    Its counts must match brute force and be at most 2^(n-1) for n words. They must equal 2^(n-1) on scores
    designed to have the most optima.
    """
    # With a single root, it does not matter where a word ranks the root. So the rankings that put the root
    # last cover all cases.
    for scores in itertools.chain(_graphs(), _rankings(_EXHAUSTIVE_WORDS, root_last=True)):
        found, expected = counter(scores, single_root=True), len(_search(scores, single_root=True))
        holds = found == expected <= bound(len(scores) - 1)
        yield _unless(holds, scores, f"the counter gives {found}, and search finds {expected}")
    for n_words in range(1, _TIGHT_WORDS + 1):
        found = counter(tight_scores(n_words), single_root=True)
        holds = found == bound(n_words)
        yield _unless(holds, tight_scores(n_words), f"{n_words} words give the count {found}")
