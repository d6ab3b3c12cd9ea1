"""The best trees of a whole trial, as the text of a CoNLL-U file."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from localopt.config.rules import rules_of
from localopt.datasets.base import Model
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError, naming
from localopt.measures.survey import Survey
from localopt.report.parses import header_of, parse_text
from localopt.runner.measuring import chunk_positions
from localopt.runner.trials import Trial
from localopt.signals import interruptible
from localopt.store.tables import Tables
from localopt.wording import plural

TreeOf = Callable[[Sentence], tuple[np.ndarray | None, bool]]
"""Gives a sentence's best tree, or None if it has no tree, and whether that is proved."""


class Parses(NamedTuple):
    trial: Trial
    text: str
    n_sentences: int
    n_unproved: int

    def summary(self) -> str:
        n_left_out = self.trial.record.listed - self.n_sentences
        left_out = (
            f" The trial's `limit` or `max_words` leaves out {n_left_out:,} more." if n_left_out else ""
        )
        unproved = f"Trees that are not proved to be the best: {self.n_unproved:,}."
        return f"Decoded {plural(self.n_sentences, 'sentence')}. {unproved}{left_out}"


def parses_of_file(trial: Trial) -> Parses:
    return _parses(trial, np.arange(trial.record.listed), None, _computed(trial))


def parses_of_run(tables: Tables, trial: Trial, model: Callable[[], Model | None]) -> Parses:
    """A run with neither gold trees nor search has stored no trees, and nor has an earlier release."""
    if tables.partial:
        raise InputError(f"{tables.folder}: the run has not finished, so its parses would lack sentences")
    columns = ["position", "sentence_id", "error", "best_heads", "best_score", "best_is_certain"]
    rows = tables.frame("sentences", columns, ("trial", [trial.record.name])).set_index("position")
    for row in rows.dropna(subset="error").head(1).itertuples():
        raise InputError(
            f"{tables.folder}, sentence {row.sentence_id}: it failed, and so has no tree: {row.error}"
        )

    def stored(sentence: Sentence) -> tuple[np.ndarray | None, bool]:
        heads = rows.best_heads[sentence.position]
        return None if heads is None else np.append(-1, heads), rows.best_is_certain[sentence.position]

    positions = rows.index.to_numpy()
    with naming(str(tables.folder)):
        if "best_heads" in rows and rows.best_score.notna().all():
            return _parses(trial, positions, None, stored)
        if trial.dataset.has_function:
            return _parses(trial, positions, None, _surveyed(tables, trial))
        return _parses(trial, positions, model(), _computed(trial))


def _surveyed(tables: Tables, trial: Trial) -> TreeOf:
    """A run keeps a survey of each sentence that has a user's function."""
    rows = tables.frame("surveys", ["position", "survey"], ("trial", [trial.record.name]))
    surveys = rows.set_index("position").survey

    def tree_of(sentence: Sentence) -> tuple[np.ndarray | None, bool]:
        survey = Survey.unpacked(surveys[sentence.position])
        tree = np.array(survey.optimum_rows[0]["heads"]) if survey.optimum_rows else None
        return tree, survey.best_is_certain

    return tree_of


def _computed(trial: Trial) -> TreeOf:
    rules = rules_of(trial.setup)

    def tree_of(sentence: Sentence) -> tuple[np.ndarray | None, bool]:
        problem = sentence.problem(trial.problem, rules)
        return problem.best_tree, problem.best_is_certain

    return tree_of


@interruptible
def _parses(trial: Trial, positions: np.ndarray, model: Model | None, tree_of: TreeOf) -> Parses:
    """The sentences come in the order of their treebank, if they have one."""
    texts, n_unproved, header = [], 0, ""
    for sentence in _sentences(trial, positions, model):
        with naming(f"sentence {sentence.sentence_id}"):
            if sentence.error:
                raise InputError(sentence.error)
            tree, is_proved = tree_of(sentence)
            if tree is None:
                raise rules_of(trial.setup).no_tree()
        n_unproved += not is_proved
        header = header_of(sentence.annotated)
        order = sentence.annotated.block.line if sentence.annotated else sentence.position
        texts.append((order, parse_text(sentence, tree)))
    return Parses(trial, header + "".join(text for _, text in sorted(texts)), len(texts), n_unproved)


def _sentences(trial: Trial, positions: np.ndarray, model: Model | None) -> Iterator[Sentence]:
    for chosen in chunk_positions(trial, positions, lambda: math.inf):
        yield from trial.dataset.chunk(chosen, trial.seed).sentences(model)
