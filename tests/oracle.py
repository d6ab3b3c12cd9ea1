"""Brute force from the definitions. It shares no code with the package."""

import functools
import itertools
import math

import numpy as np


def is_tree(heads):
    for word in range(1, len(heads)):
        vertex = word
        for _ in heads:
            vertex = heads[vertex] if vertex else 0
        if vertex:
            return False
    return True


@functools.cache
def _every_tree(n, single_root):
    trees = ((-1, *heads) for heads in itertools.product(range(n + 1), repeat=n))
    return frozenset(tree for tree in trees if is_tree(tree) and (not single_root or tree.count(0) == 1))


def is_projective(tree):
    spans = [sorted((head, word)) for word, head in enumerate(tree) if word]
    return not any(a < c < b < d for a, b in spans for c, d in spans)


def trees(scores, single_root=False, projective=False):
    rows, n = np.asarray(scores).tolist(), len(scores) - 1
    allowed = _every_tree(n, single_root)
    for word in range(1, n + 1):
        forbidden = {head for head in range(n + 1) if head != word and not rows[head][word] > -math.inf}
        if forbidden:
            allowed = [tree for tree in allowed if tree[word] not in forbidden]
    return set(filter(is_projective, allowed) if projective else allowed)


def optima(scores, single_root=False, projective=False):
    """The trees in which no word can move to a better head, or to an equal and lower one."""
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
    """How often each distinct row of an array of trees comes."""
    as_numbers = np.ravel_multi_index(trees[:, 1:].T, [trees.shape[1]] * (trees.shape[1] - 1))
    _, firsts, times = np.unique(as_numbers, return_index=True, return_counts=True)
    return dict(zip(map(tuple, trees[firsts].tolist()), times.tolist(), strict=True))


def score(scores, tree):
    return math.fsum(scores[tree[m]][m] for m in range(1, len(tree)))


def small_graphs(count, seed, most_words=6):
    """Seeded graphs that mix distinct scores, ties, weak root arcs and forbidden arcs."""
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
        if not np.isfinite(scores).any():  # That is no graph without a tree, but a fault of the input.
            scores[0, 1] = 0.5
        yield scores


def random_scores(n, seed, root_bias=0.0):
    scores = np.random.default_rng(seed).normal(size=(n + 1, n + 1))
    scores[0] += root_bias
    scores[:, 0] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    return scores


def side_by_side(blocks):
    """One sentence made of several with no arc between them. Its count is the product of theirs."""
    size = 1 + sum(len(block) - 1 for block in blocks)
    scores, start = np.full((size, size), -np.inf), 1
    for block in blocks:
        words = slice(start, start + len(block) - 1)
        scores[0, words], scores[words, words] = block[0, 1:], block[1:, 1:]
        start = words.stop
    return scores


def rare_path(chain, crowd, future, seed):
    """A graph in which one light path later multiplies by 2^future, and that least number of optima.

    A group grows along a chain and then through a crowd of shuffled words, which makes many heavy
    rows. Only the path on which word 1 stays the entry word throughout goes on into the last words.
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
