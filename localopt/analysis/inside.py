"""Inside one sentence: its best optima, and the heads that each word gets among optima and among climbs."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from localopt.datasets.sentence import Sentence
from localopt.measures.landscape import optima_seen, word_rows
from localopt.trees.counting.count import Budget, count_optima
from localopt.trees.counting.tally import SentenceCount
from localopt.trees.digits import exact_arcs, score_gap
from localopt.trees.heads import all_cycles, best_heads
from localopt.trees.optima.ranked import by_falling_score

DEFAULT_TOP, DEFAULT_SAMPLES, DEFAULT_RESTARTS = 10, 1000, 1000

_OPTIMA = ["rank", "score", "gap", "changed_heads", "uas", "climb_share", "heads"]
_WORDS = [
    "word",
    "form",
    "upos",
    "best_head",
    "gold_head",
    "optimum_share",
    "climb_share",
    "optimum_heads",
    "climb_heads",
]


@dataclass(repr=False, eq=False)
class Inside:
    sentence: Sentence
    single_root: bool
    count: SentenceCount
    optima: pd.DataFrame
    """The best ones. `report.landscape.Landscape` describes the columns."""
    words: pd.DataFrame
    """As in a run's words table, and `optimum_heads` and `climb_heads`: dicts from each head to its share."""
    sampling: str
    samples: int
    restarts: int
    cycles: list[list[int]]
    """Of each word's highest-scoring head. With a single root, the root is left out of that choice."""
    prefer_root: list[int]
    """The words that rank the root first."""


def look_inside(
    sentence: Sentence, single_root: bool, budget: Budget, top: int, samples: int, restarts: int
) -> dict[str, Any]:
    """The fields of `Inside`."""
    matrix, ranking, best = sentence.scores, sentence.ranking(single_root), sentence.best_tree(single_root)
    words, optima, sampling, seen = word_rows(sentence), [], "all", 0
    if best is not None:
        trees, sampling = optima_seen(sentence, single_root, samples, budget.seed, budget.max_states)
        seen, climbs = len(trees), sentence.climbs(single_root, restarts, budget.seed)
        for row, head, shares in zip(words, best[1:].tolist(), head_shares(trees), strict=True):
            row |= {"best_head": head, "optimum_share": shares.get(head, 0.0), "optimum_heads": shares}
        for row, shares in zip(words, head_shares(climbs.ends, climbs.times) if climbs else (), strict=False):
            row |= {"climb_share": shares.get(row["best_head"], 0.0), "climb_heads": shares}
        for rank, tree in enumerate(itertools.islice(by_falling_score(exact_arcs(matrix), ranking), top), 1):
            with np.errstate(over="ignore"):
                score = float(matrix[tree[1:], np.arange(1, len(tree))].sum())
            optima.append(
                [
                    rank,
                    score,
                    score_gap(matrix, best, tree),
                    {word: int(tree[word]) for word in np.flatnonzero(tree != best).tolist()},
                    np.nan if sentence.gold is None else (tree == sentence.gold)[1:].mean(),
                    climbs.shares[(climbs.ends == tree).all(axis=1)].sum() if climbs else np.nan,
                    tree,
                ]
            )
    types = {"form": "str", "upos": "str", "best_head": "Int64", "gold_head": "Int64"}
    return {
        "sentence": sentence,
        "single_root": single_root,
        "count": count_optima(
            matrix, budget.max_states, single_root, budget.seed, precision=budget.precision
        ),
        "optima": pd.DataFrame(optima, columns=_OPTIMA),
        "words": pd.DataFrame(words, columns=_WORDS).astype(types),
        "sampling": sampling,
        "samples": seen,
        "restarts": restarts,
        "cycles": all_cycles(ranking.order[:, 0].tolist()),
        "prefer_root": [word for word, head in enumerate(best_heads(matrix)) if head == 0],
    }


def head_shares(trees: np.ndarray, times: np.ndarray | None = None) -> list[dict[int, float]]:
    """For each word, the share of the trees that give it each head, the commonest first."""
    shares = []
    for heads in trees.T[1:]:
        counts = np.bincount(heads, times)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shares.append(dict(zip(order.tolist(), (counts[order] / counts.sum()).tolist(), strict=True)))
    return shares
