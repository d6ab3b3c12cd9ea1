"""Brute-force versions of the second-order definitions, and scores to test localopt on.

This module shares no code with localopt. A sentence's scores are a tuple (arcs, siblings, grandparents).
"""

import itertools
from fractions import Fraction

import numpy as np

from tests import oracle


def parts_of(tree):
    """Return the indices of the sibling scores and of the grandparent scores that a tree uses.

    The first list holds (head, left, right) for adjacent children of a head. The second holds (grandparent,
    head, word).
    """
    words = range(1, len(tree))
    siblings = [
        (head, left, right)
        for head in range(len(tree))
        for left, right in itertools.pairwise([word for word in words if tree[word] == head])
    ]
    return siblings, [(tree[tree[word]], tree[word], word) for word in words if tree[word]]


def score(scores, tree):
    """Return a tree's score as an exact fraction, given `scores` as (arcs, siblings, grandparents)."""
    arcs, siblings, grandparents = scores
    pairs, chains = parts_of(tree)
    terms = [arcs[tree[word], word] for word in range(1, len(tree))]
    terms += [siblings[pair] for pair in pairs] + [grandparents[chain] for chain in chains]
    return sum(map(Fraction, map(float, terms)))


def optima(scores, single_root=False, projective=False, score=score):
    """Return a dict from each local optimum to its score, by trying every move in every tree.

    A tree is a local optimum if no change of one word's head raises its score, or keeps the score and gives
    the word a head with a lower index.
    """
    by_tree = {tree: score(scores, tree) for tree in oracle.trees(scores[0], single_root, projective)}

    def improvable(tree):
        for word, head in itertools.product(range(1, len(tree)), range(len(tree))):
            other = (*tree[:word], head, *tree[word + 1 :])
            if other in by_tree and (by_tree[other], -head) > (by_tree[tree], -tree[word]):
                return True
        return False

    return {tree: own for tree, own in by_tree.items() if not improvable(tree)}


def random_scores(n_words, seed, weight=1.0):
    """Return standard normal (arcs, siblings, grandparents), with the last two multiplied by `weight`."""
    random, size = np.random.default_rng(seed), n_words + 1
    siblings, grandparents = weight * random.normal(size=(2, size, size, size))
    return oracle.random_scores(n_words, seed), siblings, grandparents


def small_graphs(count, seed, single_root):
    """Yield `count` small random tuples (arcs, siblings, grandparents) that are hard to handle correctly.

    They have ties, near ties, very low scores and forbidden arcs. The sibling and grandparent entries that no
    allowed tree uses hold junk, such as NaN, which must not affect any result.
    """
    random = np.random.default_rng(seed)
    for number in range(count):
        size = int(random.integers(2, 7 if number % 8 == 0 else 6))
        arcs, siblings, grandparents = random_scores(size - 1, int(random.integers(2**31)))
        if number % 4 == 1:  # Many sums tie.
            arcs, siblings, grandparents = (np.round(own) for own in (arcs, siblings, grandparents))
        if number % 4 == 2:  # Many sums nearly tie, as 0.1 + 0.2 and 0.3 do.
            arcs, siblings, grandparents = (np.round(own) / 10 for own in (2 * arcs, siblings, grandparents))
        if number % 8 == 3:  # Some arcs score far below the others, but not so low as to count as forbidden.
            arcs[(random.random(arcs.shape) < 0.4) & np.isfinite(arcs)] -= 3000
        if number % 3 == 0:
            arcs[random.random(arcs.shape) < 0.3] = -np.inf
        if not np.isfinite(arcs).any():
            arcs[0, 1] = 0.5
        used = [parts_of(tree) for tree in oracle.trees(arcs, single_root)]
        for kind, cube in enumerate((siblings, grandparents)):
            is_junk = np.ones(cube.shape, bool)
            for entry in {entry for own in used for entry in own[kind]}:
                is_junk[entry] = False
            cube[is_junk] = random.choice([np.nan, np.inf, -np.inf, 1e30, 7.0], is_junk.sum())
        yield arcs, siblings, grandparents
