"""The decoders side by side: how often each returns the best tree, how accurate it is, and why it errs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from localopt.config.rules import TREE_KEYS
from localopt.datasets.sentence import Sentence
from localopt.measures.accuracy import answer_of
from localopt.measures.base import REAL, Columns, Measure, Setup, Types, problems_of
from localopt.trees.heads import NO_HEAD, lowest_cycle
from localopt.trees.problem import Problem

DECODERS = (
    "best_heads",
    "arcs_only",
    "arcs_then_climb",
    "one_climb",
    "all_restarts",
    "best_tree",
    "oracle_of_10",
)
QUANTITIES = ("is_tree", "found_global", "uas", "las", "search_errors", "model_errors")

_NO_SEARCH = ("best_heads", "oracle_of_10")
"""These do not look for the best score among trees, so their errors are of neither kind."""
_ORACLE_SIZE = 10


class _Answers(NamedTuple):
    """What a decoder may return for one sentence."""

    heads: np.ndarray
    """A row for each answer."""
    chances: np.ndarray
    are_trees: bool


class Decoders(Measure):
    """It stores each quantity for each decoder and sentence. `analysis/decoders.py` makes the table."""

    name = "decoders"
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
        columns = {name: np.full(len(sentences), np.nan) for name in self.stored}
        for index, (sentence, problem) in enumerate(
            zip(sentences, problems_of(sentences, setup), strict=True)
        ):
            for decoder, answers in _decode(sentence, problem, setup):
                for quantity, values in _judge(sentence, problem, decoder, answers).items():
                    columns[f"{decoder}_{quantity}"][index] = (
                        answers.chances * values
                    ).sum() / answers.chances.sum()
        return columns


def _decode(sentence: Sentence, problem: Problem, setup: Setup) -> Iterator[tuple[str, _Answers]]:
    """The answers of each decoder that applies."""
    best, restarts = problem.best_tree, setup["search.restarts"]

    def only(tree: np.ndarray | None) -> _Answers:
        return _Answers(answer_of(problem, tree), np.ones(1), tree is not None)

    heads = np.where(problem.arcs.max(axis=0) > -np.inf, problem.arcs.argmax(axis=0), NO_HEAD)
    is_tree = (heads[1:] != NO_HEAD).all() and not lowest_cycle(heads.tolist()) and problem.space.holds(heads)
    yield "best_heads", _Answers(heads[None], np.ones(1), bool(is_tree))

    if not problem.is_first_order:
        by_arcs = climbed = None
        if best is not None:
            by_arcs, climbed = problem.space.best_by_arcs(), problem.climbed_from_the_arcs
        yield "arcs_only", only(by_arcs)
        yield "arcs_then_climb", only(climbed)

    climbs = problem.climbs(restarts) if restarts else None
    if climbs:
        yield "one_climb", _Answers(climbs.ends, climbs.times, True)
        yield "all_restarts", only(problem.best_among(climbs.ends))
    elif restarts and best is None:
        yield from (("one_climb", only(None)), ("all_restarts", only(None)))

    yield "best_tree", only(best)

    if setup["landscape.samples"] and sentence.gold is not None:
        optima = itertools.islice(problem.ranked_optima(), _ORACLE_SIZE)
        yield (
            "oracle_of_10",
            only(max(optima, key=lambda tree: np.count_nonzero(tree == sentence.gold), default=None)),
        )


def _judge(sentence: Sentence, problem: Problem, decoder: str, answers: _Answers) -> dict[str, np.ndarray]:
    """The quantities of each answer. Those that do not apply are left out."""
    heads, best, gold = answers.heads, problem.best_tree, sentence.gold
    never = np.zeros(len(heads), bool)
    values = {"is_tree": never | answers.are_trees} | sentence.accuracies(heads)
    if best is not None and problem.best_is_certain:
        values["found_global"] = ~_scores_more(problem, best, heads) if answers.are_trees else never
    if gold is not None and decoder not in _NO_SEARCH:
        is_gold_allowed = answers.are_trees and problem.space.holds(gold)
        values["search_errors"] = _scores_more(problem, gold, heads) if is_gold_allowed else never
        values["model_errors"] = (heads != gold).any(axis=1) & ~values["search_errors"]
    return values


def _scores_more(problem: Problem, tree: np.ndarray, others: np.ndarray) -> np.ndarray:
    if (others == tree).all():  # This is the common case, and needs no sums.
        return np.zeros(len(others), bool)
    return problem.gaps(tree, others) > 0
