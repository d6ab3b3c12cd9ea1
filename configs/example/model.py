"""A model with the paper's kinds of higher-order feature: grand-siblings and valency.

Its weights are set by hand, to show the interface. A real model would learn them, or bring them in `arrays`.
"""

import numpy as np

GRAND_SIBLING_WEIGHT = 0.3
VALENCY_WEIGHTS = np.array([0.0, -0.4, 0.2, 0.3, 0.0, -0.6])
"""What a word scores for having 0, 1, 2, ... children. The last weight is also for any larger number."""


def score(trees, sentence):
    """One number for each row of `trees`, which holds -1 and then each word's head."""
    return GRAND_SIBLING_WEIGHT * grand_siblings(trees) + valency(trees)


def grand_siblings(trees):
    """Count the neighbouring siblings that both lie beyond their head, as seen from its own head."""
    children = 1 + np.argsort(trees[:, 1:], axis=1, kind="stable")
    heads = np.take_along_axis(trees, children, axis=1)
    left, right, head = children[:, :-1], children[:, 1:], heads[:, 1:]
    are_siblings = (heads[:, :-1] == head) & (head > 0)
    grandparent = np.take_along_axis(trees, head, axis=1)
    lead_away = np.where(grandparent < head, head < left, right < head)
    return (are_siblings & lead_away).sum(axis=1)


def valency(trees):
    """Add up what each word scores for its number of children."""
    n_trees, size = trees.shape
    cells = trees[:, 1:] + size * np.arange(n_trees)[:, None]
    n_children = np.bincount(cells.ravel(), minlength=trees.size).reshape(trees.shape)[:, 1:]
    return VALENCY_WEIGHTS[np.minimum(n_children, len(VALENCY_WEIGHTS) - 1)].sum(axis=1)
