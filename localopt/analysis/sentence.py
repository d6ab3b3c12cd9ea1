"""Inside one sentence: its best optima, and the heads that each word gets among optima and among climbs."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from localopt.datasets.sentence import Sentence
from localopt.measures.landscape import word_rows
from localopt.trees.climbs import MAX_RESTARTS, Climbs
from localopt.trees.counts import SentenceCount
from localopt.trees.heads import best_heads
from localopt.trees.matrix import whole_number
from localopt.trees.problem import MAX_SAMPLES, Problem

DEFAULT_TOP, DEFAULT_SAMPLES, DEFAULT_RESTARTS = 10, 1000, 1000
MAX_TOP = 1_000_000_000

_OPTIMA = ["rank", "score", "gap", "changed_heads", "uas", "climb_share", "heads"]
_WORDS = ["word", "form", "upos", "best_head", "gold_head"]
_WORDS += ["optimum_share", "climb_share", "optimum_heads", "climb_heads"]
_WORD_TYPES = {"form": "str", "upos": "str", "best_head": "Int64", "gold_head": "Int64"}


class Effort(NamedTuple):
    """How many optima to list, how many to draw, and how many climbs to make."""

    top: int = DEFAULT_TOP
    samples: int = DEFAULT_SAMPLES
    restarts: int = DEFAULT_RESTARTS

    def check(self) -> None:
        whole_number("top", self.top, least=1, most=MAX_TOP)
        whole_number("samples", self.samples, least=1, most=MAX_SAMPLES)
        whole_number("restarts", self.restarts, least=1, most=MAX_RESTARTS)


@dataclass(repr=False, eq=False)
class Inside:
    """All that is known of one sentence's optima. `report.sentence.view.Landscape` describes the tables."""

    sentence: Sentence
    single_root: bool
    order: int
    count: SentenceCount
    bound: float
    best_is_certain: bool
    optima: pd.DataFrame
    words: pd.DataFrame
    sampling: str
    samples: int
    restarts: int
    success_rate: float | None
    """The share of the climbs that reached the best score."""
    cycles: list[list[int]]
    prefer_root: list[int]

    @property
    def forms(self) -> list[str | None]:
        return [form if isinstance(form, str) else None for form in self.words.form]

    @property
    def disputed(self) -> pd.DataFrame:
        """The rows of `words` whose head in the best tree some optimum lacks.

        The most disputed come first: those whose head is the rarest among optima and climbs together.
        """
        words = self.words[self.words.optimum_share < 1]
        agreement = words.optimum_share + words.climb_share.fillna(0)
        return words.loc[agreement.sort_values(kind="stable").index]

    @property
    def wrong_words(self) -> list[int]:
        """The words whose head in the best tree is not the gold one."""
        is_wrong = (self.words.best_head != self.words.gold_head).fillna(False)
        return [int(word) for word in self.words.word[is_wrong]]


def look_inside(sentence: Sentence, problem: Problem, effort: Effort) -> Inside:
    """Count, rank, sample and climb."""
    effort.check()
    count, best, words = problem.count(), problem.best_tree, word_rows(sentence)
    optima, sampling, n_seen, success_rate = [], "all", 0, None
    if best is not None:
        trees, sampling = problem.optima_seen(effort.samples)
        n_seen, climbs = len(trees), problem.climbs(effort.restarts)
        for row, head, shares in zip(words, best[1:].tolist(), head_shares(trees), strict=True):
            row |= {"best_head": head, "optimum_share": shares.get(head, 0.0), "optimum_heads": shares}
        if climbs:
            success_rate = problem.success_rate(best, climbs)
            for row, shares in zip(words, head_shares(climbs.ends, climbs.times), strict=True):
                row |= {"climb_share": shares.get(row["best_head"], 0.0), "climb_heads": shares}
        for rank, tree in enumerate(itertools.islice(problem.ranked_optima(), effort.top), 1):
            optima.append({"rank": rank} | _optimum_row(problem, best, tree, sentence.gold, climbs))
    return Inside(
        sentence,
        problem.rules.single_root,
        order=problem.order,
        count=count,
        bound=problem.bound,
        best_is_certain=problem.best_is_certain,
        optima=pd.DataFrame(optima, columns=_OPTIMA),
        words=pd.DataFrame(words, columns=_WORDS).astype(_WORD_TYPES),
        sampling=sampling,
        samples=n_seen,
        restarts=effort.restarts,
        success_rate=success_rate,
        cycles=problem.cycles(),
        prefer_root=[word for word, head in enumerate(best_heads(problem.arcs)) if head == 0],
    )


def _optimum_row(
    problem: Problem, best: np.ndarray, tree: np.ndarray, gold: np.ndarray | None, climbs: Climbs | None
) -> dict[str, Any]:
    return {
        "score": problem.score(tree),
        "gap": problem.gap(best, tree),
        "changed_heads": {word: int(tree[word]) for word in np.flatnonzero(tree != best).tolist()},
        "uas": np.nan if gold is None else (tree == gold)[1:].mean(),
        "climb_share": climbs.shares[(climbs.ends == tree).all(axis=1)].sum() if climbs else np.nan,
        "heads": tree,
    }


def head_shares(trees: np.ndarray, times: np.ndarray | None = None) -> list[dict[int, float]]:
    """For each word, the share of the trees that give it each head, the commonest first."""
    shares = []
    for heads in trees.T[1:]:
        counts = np.bincount(heads, times)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shares.append(dict(zip(order.tolist(), (counts[order] / counts.sum()).tolist(), strict=True)))
    return shares
