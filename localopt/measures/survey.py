"""This module examines one sentence in detail, for the command `localopt show` and the report's diagrams.

It lists the highest-scoring local optima. It also finds how often each word gets each head, both among the
optima and among the trees at which climbs end.
"""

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
"""How many of the best local optima a run stores per sentence, if a user's own function scores the trees.

The command `localopt show` must not run that function, so it can list only the optima that were stored.
"""


class Effort(NamedTuple):
    """Three numbers that set how thoroughly one sentence's local optima are examined.

    `top` is how many of the best optima to list. `samples` is how many optima to sample at random. `restarts`
    is how many climbs to run.
    """

    top: int = DEFAULT_TOP
    samples: int = DEFAULT_SAMPLES
    restarts: int = DEFAULT_RESTARTS

    @classmethod
    def of(cls, setup: Setup, top: int) -> "Effort":
        """Return how many of a sentence's optima to list, how many to sample, and how many climbs to run.

        `top` is the number of optima to list. The other two numbers are read from `setup`, a mapping of
        settings such as "search.restarts". Defaults are used for those that are not set. The exception is a
        user's scoring function with counting turned off: by default it gets no climbs.
        """
        # Using a trial's own settings makes the results agree with those that the trial stored for each word.
        samples = setup["landscape.samples"]
        is_sparing = setup.get("tree_scorer") and not setup["count.enabled"]
        restarts = setup["search.restarts"] or samples or (0 if is_sparing else DEFAULT_RESTARTS)
        return cls(whole_number("top", top, least=1, most=MAX_TOP), samples or DEFAULT_SAMPLES, restarts)

    def checked(self) -> "Effort":
        """Return a copy of this tuple with its fields `top`, `samples` and `restarts` converted to int.

        Raise InputError if a field is not a whole number, is below 1, or is too large.
        """
        return Effort(
            whole_number("top", self.top, least=1, most=MAX_TOP),
            whole_number("samples", self.samples, least=1, most=MAX_SAMPLES),
            whole_number("restarts", self.restarts, least=1, most=MAX_RESTARTS),
        )


@dataclasses.dataclass(repr=False, eq=False)
class Survey:
    """A detailed description of one sentence's local optima, as plain data that can be stored as JSON."""

    count: SentenceCount
    bound: float
    best_is_certain: bool
    best_score_high: float | None
    """An upper bound on the score of any tree of the sentence, or None if it has no tree."""
    optimum_rows: list[dict[str, Any]]
    word_rows: list[dict[str, Any]]
    sampling: str
    """How the local optima were chosen for this sentence's statistics on how often each word gets each head.

    It is "all" (every optimum), "uniform" (a uniform random sample), "approximate" (a sample that is not
    quite uniform), or "found" (only optima that search happened to find).
    """
    samples: int
    restarts: int
    success_rate: float | None
    """The share of the climbs that reached the best tree's score, or None if no climb was made."""
    cycles: list[list[int]]
    """The cycles that form when every word takes its highest-scoring head, each as a list of word indices.

    In a non-projective first-order model, these cycles are why a sentence has several local optima. For other
    models the list is empty.
    """
    prefer_root: list[int]
    """The words whose highest-scoring arc comes from the root."""

    def packed(self) -> str:
        """Return this description of a sentence's optima as JSON."""
        return json.dumps(self, default=vars)

    @staticmethod
    def unpacked(text: str) -> "Survey":
        """Read a description of a sentence's optima back from the JSON that `Survey.packed` wrote."""

        def with_whole_keys(fields: dict[str, Any]) -> dict[Any, Any]:
            return {int(key) if key.isdecimal() else key: value for key, value in fields.items()}

        fields = json.loads(text, object_hook=with_whole_keys)
        branches = {word: Count(**count) for word, count in fields["count"]["branches"].items()}
        return Survey(**fields | {"count": SentenceCount(**fields["count"] | {"branches": branches})})


def survey(sentence: Sentence, problem: Problem, effort: Effort) -> Survey:
    """Describe one sentence's optima: count them, list the best, sample them, and see where climbs end."""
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
    """Return a dict that describes the local optimum `tree`.

    The dict has the tree's score and its UAS against `gold`. It also says how the tree differs from the
    highest-scoring tree, `best`, and what share of `climbs` ended at it.
    """
    return {
        "score": problem.score(tree),
        "gap": problem.gap(best, tree),
        "changed_heads": {word: int(tree[word]) for word in np.flatnonzero(tree != best).tolist()},
        "uas": np.nan if gold is None else (tree == gold)[1:].mean(),
        "climb_share": climbs.shares[(climbs.ends == tree).all(axis=1)].sum() if climbs else np.nan,
        "heads": tree.tolist(),
    }


def head_shares(trees: np.ndarray, times: np.ndarray | None = None) -> list[dict[int, float]]:
    """Return, for each word, a dict from each head to the share of `trees` in which the word has that head.

    `trees` has one row of heads per tree. The commonest head comes first in each dict. If `times` is given,
    tree i counts `times[i]` times.
    """
    shares = []
    for heads in trees.T[1:]:
        counts = np.bincount(heads, times)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shares.append(dict(zip(order.tolist(), (counts[order] / counts.sum()).tolist(), strict=True)))
    return shares


class RecordedSurvey(Measure):
    """The step that stores a description of each sentence's local optima for the command `localopt show`.

    It runs only if a user's own function scores the trees. The command must not run that function, so it
    cannot compute the description itself.
    """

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
