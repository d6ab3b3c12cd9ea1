"""This module compares decoders, such as hill climbing and exact decoding, on each sentence.

It records whether each finds the highest-scoring tree, its accuracy, and its search errors and model errors.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from localopt.config.rules import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.measures.base import REAL, Columns, Measure, Setup, Types, problems_of
from localopt.trees.answers import NOT_DECODED, Answers, answers_of_climbs, gaps_below, judge, one_answer
from localopt.trees.heads import best_heads
from localopt.trees.problem import Problem

# Beware that the per-sentence output table has a column `best_heads`, which holds the output of "best_tree".
DECODERS = (
    "best_heads",
    "arcs_only",
    "arcs_then_climb",
    "one_climb",
    "all_restarts",
    "best_tree",
    "oracle_of_10",
)
"""The names of the decoders that are compared, in the order in which they are reported.

For example, "best_tree" returns the highest-scoring tree. "best_heads" picks each word's highest-scoring head
independently, which need not give a tree.
"""
QUANTITIES = ("is_tree", "found_global", "uas", "las", "search_errors", "model_errors")
"""The names of the quantities that are stored for each decoder on each sentence."""

_NO_SEARCH = ("best_heads", "oracle_of_10")
"""The decoders that do not look for the highest-scoring tree, and so have no search or model errors."""
_ORACLE_SIZE = 10
"""How many of the highest-scoring local optima the oracle decoder considers.

The oracle picks the one that is closest to the gold tree.
"""


class Decoders(Measure):
    """The per-sentence computation of how well each decoder does, such as its UAS and its search errors.

    The per-sentence values are stored, but users see only their means over the sentences.
    """

    name = "decoders"
    version = 2
    depends_on = (*TREE_KEYS, "search.restarts", "search.root_moves", "landscape.samples", "seed")
    uses_gold = uses_optima = True

    @property
    def stored(self) -> Types:
        return {f"{decoder}_{quantity}": REAL for decoder in DECODERS for quantity in QUANTITIES}

    @property
    def summarised(self) -> Sequence[str]:
        return ()

    def applies(self, setup: Setup, has_gold: bool) -> bool:
        return has_gold or bool(setup["search.restarts"])

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        problems, columns = (
            problems_of(sentences, setup),
            dict.fromkeys(self.stored, pa.nulls(len(sentences), REAL)),
        )
        bests, golds = [problem.best_tree for problem in problems], [each.gold for each in sentences]
        knows_best = np.array([each.best_tree is not None and each.best_is_certain for each in problems])
        for tries, answers in _decode(problems, golds, setup):
            verdicts = judge(
                answers,
                [sentence.annotation for sentence in sentences],
                gaps_below(bests, answers, problems),
                gaps_below(golds, answers, problems) if tries.keys().isdisjoint(_NO_SEARCH) else None,
                list(tries.values()),
            )
            verdicts["found_global"][:, ~knows_best] = np.nan
            for step, decoder in enumerate(tries):
                columns |= {f"{decoder}_{name}": by_step[step] for name, by_step in verdicts.items()}
        return columns


def _decode(
    problems: Sequence[Problem], golds: Sequence[np.ndarray | None], setup: Setup
) -> Iterator[tuple[dict[str, int], list[Answers]]]:
    """Run several decoders on each sentence, and yield the trees that they find.

    `problems` holds each sentence's scores, and `golds` its gold tree. The settings `setup` say which
    decoders to run.

    Yields:
        Pairs (limits, trees). `trees` has each sentence's candidate trees. `limits` maps a decoder's name to
        how many of the candidates it may use. For example, with {"one_climb": 1, "all_restarts": 300},
        the candidates come from 300 climbs. One decoder uses a single climb, and the other uses them all.
    """
    yield {"best_heads": 1}, list(map(_best_heads, problems))
    if not problems[0].is_first_order:
        yield {"arcs_only": 1}, list(map(_arcs_only, problems))
        yield {"arcs_then_climb": 1}, list(map(_arcs_then_climb, problems))
    restarts = setup["search.restarts"]
    if restarts:
        yield (
            {"one_climb": 1, "all_restarts": restarts},
            [answers_of_climbs(each, restarts) for each in problems],
        )
    yield {"best_tree": 1}, [one_answer(problem, problem.best_tree) for problem in problems]
    if setup["landscape.samples"]:
        yield {"oracle_of_10": 1}, list(map(_oracle, problems, golds))


def _best_heads(problem: Problem) -> Answers:
    """Decode by giving each word its best head by the arc scores, even if these heads form no tree."""
    heads = best_heads(problem.arcs)
    return Answers(heads[None], are_trees=problem.space.holds(heads))


def _arcs_only(problem: Problem) -> Answers:
    """Decode by taking the best tree under the arc scores alone, ignoring any higher-order scores."""
    return one_answer(problem, problem.space.best_by_arcs() if problem.space.has_tree else None)


def _arcs_then_climb(problem: Problem) -> Answers:
    """Decode by climbing under the full score, starting from the best tree under the arc scores alone."""
    return one_answer(problem, problem.climbed_from_the_arcs if problem.space.has_tree else None)


def _oracle(problem: Problem, gold: np.ndarray | None) -> Answers:
    """Decode by taking, among the ten highest-scoring optima, the one that has the most gold heads."""
    if gold is None:
        return NOT_DECODED
    optima = itertools.islice(problem.ranked_optima(), _ORACLE_SIZE)
    return one_answer(problem, max(optima, key=lambda tree: np.count_nonzero(tree == gold), default=None))
