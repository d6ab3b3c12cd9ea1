"""Inside one sentence: its best optima, and the heads that each word gets among optima and among climbs."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from localopt.config.rules import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.measures.base import TEXT, Columns, ExtraTable, Measure, Setup, problems_of
from localopt.measures.landscape import word_rows
from localopt.trees.climbs import MAX_RESTARTS, Climbs
from localopt.trees.counts import Count, SentenceCount
from localopt.trees.heads import best_heads
from localopt.trees.matrix import whole_number
from localopt.trees.problem import MAX_SAMPLES, Problem

DEFAULT_TOP, DEFAULT_SAMPLES, DEFAULT_RESTARTS = 10, 1000, 1000
MAX_TOP = 1_000_000_000

RECORDED_TOP = 25
"""How many of its best optima are kept for a sentence whose scoring function `show` must not run."""


class Effort(NamedTuple):
    """How many optima to list, how many to draw, and how many climbs to make."""

    top: int = DEFAULT_TOP
    samples: int = DEFAULT_SAMPLES
    restarts: int = DEFAULT_RESTARTS

    @classmethod
    def of(cls, setup: Setup, top: int) -> "Effort":
        """With a trial's own samples and climbs, so that the shares are those of its table of words."""
        samples = setup["landscape.samples"]
        is_sparing = setup.get("tree_scorer") and not setup["count.enabled"]
        restarts = setup["search.restarts"] or samples or (0 if is_sparing else DEFAULT_RESTARTS)
        return cls(whole_number("top", top, least=1, most=MAX_TOP), samples or DEFAULT_SAMPLES, restarts)

    def checked(self) -> "Effort":
        return Effort(
            whole_number("top", self.top, least=1, most=MAX_TOP),
            whole_number("samples", self.samples, least=1, most=MAX_SAMPLES),
            whole_number("restarts", self.restarts, least=1, most=MAX_RESTARTS),
        )


@dataclasses.dataclass(repr=False, eq=False)
class Survey:
    """All that is known of one sentence's optima, as plain data."""

    count: SentenceCount
    bound: float
    best_is_certain: bool
    best_score_high: float | None
    """No tree scores more than this. None if there is no tree."""
    optimum_rows: list[dict[str, Any]]
    word_rows: list[dict[str, Any]]
    sampling: str
    samples: int
    restarts: int
    success_rate: float | None
    """The share of the climbs that reached the best score."""
    cycles: list[list[int]]
    prefer_root: list[int]

    def packed(self) -> str:
        return json.dumps(self, default=vars)

    @staticmethod
    def unpacked(text: str) -> "Survey":
        def with_whole_keys(fields: dict[str, Any]) -> dict[Any, Any]:
            return {int(key) if key.isdecimal() else key: value for key, value in fields.items()}

        fields = json.loads(text, object_hook=with_whole_keys)
        branches = {word: Count(**count) for word, count in fields["count"]["branches"].items()}
        return Survey(**fields | {"count": SentenceCount(**fields["count"] | {"branches": branches})})


def survey(sentence: Sentence, problem: Problem, effort: Effort) -> Survey:
    """Count, rank, sample and climb."""
    count, (best, upper_bound), words = problem.count(), problem.best, word_rows(sentence)
    optima, sampling, n_seen, success_rate = [], "all", 0, None
    if best is not None:
        trees, sampling = problem.optima_seen(effort.samples)
        n_seen, climbs = len(trees), problem.climbs(effort.restarts) if effort.restarts else None
        for row, head, shares in zip(words, best[1:].tolist(), head_shares(trees), strict=True):
            row |= {"best_head": head, "optimum_share": shares.get(head, 0.0), "optimum_heads": shares}
        if climbs:
            success_rate = problem.success_rate(best, climbs)
            for row, shares in zip(words, head_shares(climbs.ends, climbs.times), strict=True):
                row |= {"climb_share": shares.get(row["best_head"], 0.0), "climb_heads": shares}
        for rank, tree in enumerate(itertools.islice(problem.ranked_optima(), effort.top), 1):
            optima.append({"rank": rank} | _optimum_row(problem, best, tree, sentence.gold, climbs))
    return Survey(
        count=count,
        bound=problem.bound,
        best_is_certain=problem.best_is_certain,
        best_score_high=optima[0]["score"] if optima and upper_bound is None else upper_bound,
        optimum_rows=optima,
        word_rows=words,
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
        "heads": tree.tolist(),
    }


def head_shares(trees: np.ndarray, times: np.ndarray | None = None) -> list[dict[int, float]]:
    """For each word, the share of the trees that give it each head, the commonest first."""
    shares = []
    for heads in trees.T[1:]:
        counts = np.bincount(heads, times)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shares.append(dict(zip(order.tolist(), (counts[order] / counts.sum()).tolist(), strict=True)))
    return shares


class RecordedSurvey(Measure):
    """A run folder never runs a user's function, so what `show` needs of each sentence is kept by the run."""

    name = "surveys"
    depends_on = (*TREE_KEYS, "landscape.samples", "search.restarts", "search.root_moves", "seed")
    uses_gold = uses_optima = True
    table = ExtraTable("surveys", {"survey": TEXT})

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return bool(setup.get("tree_scorer"))

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        effort = Effort.of(setup, RECORDED_TOP)
        pairs = zip(sentences, problems_of(sentences, setup), strict=True)
        return {
            "surveys": [
                [{"survey": survey(sentence, problem, effort).packed()}] for sentence, problem in pairs
            ]
        }
