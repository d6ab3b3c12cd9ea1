"""A kind of problem that the package does not know, as a user would add it."""

from typing import ClassVar

import numpy as np

from localopt.trees.problem import Axes, Problem


class ThirdOrder(Problem):
    """A word also scores for its chain of three ancestors."""

    name = "third_order"
    order = 3
    axes: ClassVar = {"chains": Axes(("great_grandparent", "grandparent", "head", "dependent"))}

    def extra_scores(self, trees):
        heads = trees[:, 1:]
        grandparents = np.take_along_axis(trees, heads, axis=1)
        great_grandparents = np.take_along_axis(trees, grandparents.clip(0), axis=1)
        parts = self.arrays["chains"][great_grandparents, grandparents, heads, np.arange(1, self.n_words + 1)]
        return np.where(grandparents > 0, parts, 0.0).sum(axis=1)
