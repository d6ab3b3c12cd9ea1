"""A kind of scores that the package does not know: the root takes one word, and all others hang from that."""

import functools

import numpy as np

from localopt.config.settings import Lengths
from localopt.datasets.base import Dataset, Kind, in_chunks
from localopt.datasets.sentence import Sentence
from localopt.trees.climbs import Climbs
from localopt.trees.counts import BranchCount, exact_count
from localopt.trees.problem import Problem


class StarProblem(Problem):
    """Each of the n stars is an optimum, and scores the number of its centre."""

    name = "stars"
    order = 1
    bound_is_proved = True

    @classmethod
    def log2_bounds(cls, n_words):
        return np.log2(2 * n_words)

    def star(self, centre):
        return np.array([-1, *(0 if word == centre else centre for word in range(1, self.n_words + 1))])

    def score(self, tree):
        return float(tree.tolist().index(0))

    def is_optimum(self, tree):
        return np.array_equal(tree, self.climb(tree))

    def climb(self, start):
        return self.star(start.tolist().index(0))

    def _climb_from_random_trees(self, restarts):
        return Climbs(self.star(1)[None], np.ones(1), np.array([restarts]))

    def branches(self):
        return dict.fromkeys(
            range(1, self.n_words + 1), functools.partial(BranchCount, exact_count(1), {}, 1)
        )

    def ranked_optima(self):
        return map(self.star, range(self.n_words, 0, -1))


class Stars(Dataset):
    problem_class = StarProblem

    def __init__(self, lengths):
        self.lengths = lengths

    @property
    def reading_identity(self):
        return "stars", self.lengths

    def matrix_identity(self, seed):
        return self.reading_identity

    def ids(self):
        return [f"star{n}" for n in self.lengths]

    def chunks(self, wanted, seed, size):
        return in_chunks(((place, self.lengths[place], 8) for place in np.flatnonzero(wanted)), decode, size)


def decode(positions, lengths, model):
    return [
        Sentence(int(position), f"star{n}", n, np.zeros((n + 1, n + 1)), problem_class=StarProblem)
        for position, n in zip(positions, lengths, strict=True)
    ]


class StarsSettings(Kind):
    lengths: Lengths

    def open(self, inputs):
        return Stars(self.lengths)
