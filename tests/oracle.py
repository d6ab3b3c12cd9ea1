"""Brute-force versions of the first-order definitions, and graphs to test localopt on.

This module shares no code with localopt. A matrix of scores is indexed `[head, dependent]`, and a tree is
a tuple of -1 and then each word's head.
"""

import functools
import itertools
import math

import numpy as np


def is_tree(heads):
    """Return whether following `heads` leads from every word to the root."""
    for word in range(1, len(heads)):
        vertex = word
        for _ in heads:
            vertex = heads[vertex] if vertex else 0
        if vertex:
            return False
    return True


@functools.cache
def _every_tree(n, single_root):
    """Return the set of all trees over `n` words, or of those in which the root has a single child."""
    trees = ((-1, *heads) for heads in itertools.product(range(n + 1), repeat=n))
    return frozenset(tree for tree in trees if is_tree(tree) and (not single_root or tree.count(0) == 1))


def is_projective(tree):
    """Return whether no two arcs of a tree cross, including the arcs from the root."""
    spans = [sorted((head, word)) for word, head in enumerate(tree) if word]
    return not any(a < c < b < d for a, b in spans for c, d in spans)


def trees(scores, single_root=False, projective=False):
    """Return the set of all trees that obey the given rules and use no arc that scores -inf or NaN."""
    rows, n = np.asarray(scores).tolist(), len(scores) - 1
    allowed = _every_tree(n, single_root)
    for word in range(1, n + 1):
        forbidden = {head for head in range(n + 1) if head != word and not rows[head][word] > -math.inf}
        if forbidden:
            allowed = [tree for tree in allowed if tree[word] not in forbidden]
    return set(filter(is_projective, allowed) if projective else allowed)


def optima(scores, single_root=False, projective=False):
    """Return the set of local optima, by trying every move in every tree.

    A tree is a local optimum if no word can move to a better head, or to an equally good head with a lower
    index.
    """
    rows, n = np.asarray(scores).tolist(), len(scores) - 1
    allowed = trees(scores, single_root, projective)

    @functools.cache
    def better_heads(word, head):
        return [other for other in range(n + 1) if (rows[other][word], -other) > (rows[head][word], -head)]

    def improvable(tree):
        for word in range(1, n + 1):
            for head in better_heads(word, tree[word]):
                if (*tree[:word], head, *tree[word + 1 :]) in allowed:
                    return True
        return False

    return {tree for tree in allowed if not improvable(tree)}


def branch_counts(scores, single_root=False):
    """Return the number of local optima in each top-level branch of the count, by the branch's word.

    The branches come from the cycle of best heads that holds the lowest word. A word's branch has the optima
    in which its head lies outside that cycle. With a single root, a word's branch has the optima in which it
    is the root's child. If there are no branches, the whole count is under the key 0.
    """
    n, found = len(scores) - 1, optima(scores, single_root)
    if single_root:
        children = [r for r in range(1, n + 1) if scores[0][r] > -math.inf]
        return {r: sum(tree[r] == 0 for tree in found) for r in children} or {0: 0}
    best = {}
    for m in range(1, n + 1):
        heads = [h for h in range(n + 1) if h != m and scores[h][m] > -math.inf]
        best[m] = max(heads, key=lambda h: (scores[h][m], -h), default=0)
    for m in range(1, n + 1):
        path = [m]
        while len(path) <= n and path[-1]:
            path.append(best[path[-1]])
        if m in path[1:]:
            return {word: sum(tree[word] not in path for tree in found) for word in set(path)}
    return {0: len(found)}


def tally(trees):
    """Return how often each distinct tree occurs among the rows of an array, with the trees as tuples."""
    as_numbers = np.ravel_multi_index(trees[:, 1:].T, [trees.shape[1]] * (trees.shape[1] - 1))
    _, firsts, times = np.unique(as_numbers, return_index=True, return_counts=True)
    return dict(zip(map(tuple, trees[firsts].tolist()), times.tolist(), strict=True))


def score(scores, tree):
    """Return the sum of a tree's arc scores, rounded only once."""
    return math.fsum(scores[tree[m]][m] for m in range(1, len(tree)))


def small_graphs(count, seed, most_words=6):
    """Yield `count` small random score matrices that mix ties, weak root arcs and forbidden arcs."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        size = random.integers(2, most_words + 2)
        scores = random.normal(size=(size, size))
        scores[0] -= random.choice([0, 2])
        if random.random() < 0.5:
            scores = scores.round()
        scores[random.random((size, size)) < random.choice([0, 0, 0.2, 0.5])] = -np.inf
        scores[:, 0] = -np.inf
        np.fill_diagonal(scores, -np.inf)
        if not np.isfinite(scores).any():  # localopt refuses a matrix with no finite score as bad input.
            scores[0, 1] = 0.5
        yield scores


def random_scores(n, seed, root_bias=0.0):
    """Return a standard normal score matrix for `n` words, with `root_bias` added to the root's arcs."""
    scores = np.random.default_rng(seed).normal(size=(n + 1, n + 1))
    scores[0] += root_bias
    scores[:, 0] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    return scores


def side_by_side(blocks):
    """Join several sentences' score matrices into one, with every arc between the sentences forbidden.

    The joined sentence's number of local optima is the product of theirs.
    """
    size = 1 + sum(len(block) - 1 for block in blocks)
    scores, start = np.full((size, size), -np.inf), 1
    for block in blocks:
        words = slice(start, start + len(block) - 1)
        scores[0, words], scores[words, words] = block[0, 1:], block[1:, 1:]
        start = words.stop
    return scores


def rare_path(chain, crowd, future, seed):
    """Return a score matrix that misleads an estimate of its count, and a lower bound on that count.

    The matrix has three runs of words, whose lengths are `chain`, `crowd` and `future`. The counting
    recursion contracts cycles along the chain, and then through the crowd, whose words rank each other in
    random order. That makes many contracted graphs that many paths of the recursion reach. Only one path goes
    on into the last words: the one on which word 1 is always the word that takes a head outside the cycle.
    Sampling rarely keeps that path, yet it leads to 2^future optima, which is the bound that is returned.
    """
    random, size = np.random.default_rng(seed), 1 + chain + crowd + future
    first, middle, last = (list(part) for part in np.split(np.arange(1, size), [chain, chain + crowd]))
    orders = {word: [*first, *middle] for word in first} | {word: [1, *last] for word in last}
    orders |= {word: [first[-1], *random.permutation(middle)] for word in middle}
    orders |= {word: [*first, *random.permutation(middle)] for word in first[1:]}
    orders[1] += last
    scores = np.full((size, size), -np.inf)
    for word, heads in orders.items():
        heads = [head for head in [*heads, 0] if head != word]
        scores[heads, word] = -np.arange(len(heads))
    return scores, 2**future
