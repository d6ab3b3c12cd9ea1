"""Compiles the kernels that the run of kernels.toml does not call, on the core that it leaves idle."""

import numpy as np

import localopt

if __name__ == "__main__":
    scores = np.random.default_rng(0).normal(size=(1, 41, 41))
    scores[0, 0] -= 9
    stated = {"layout": "head-dependent"}
    localopt.best_trees(scores, [40], **stated)
    localopt.landscape(scores[0, :6, :6], gold=range(5), **stated)
    localopt.count_optima(scores[0], max_states=50, **stated)
    localopt.count_optima(localopt.tight_scores(70))
    localopt.sample_optima(scores[0], 5, max_states=50, **stated)
    next(localopt.enumerate_optima(scores[0], **stated))
