"""Writing the best tree of each of a trial's sentences as the text of a CoNLL-U file."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from localopt.config.rules import rules_of
from localopt.datasets.checked import Model
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError, naming
from localopt.measures.survey import Survey
from localopt.report.descriptions import SEVERAL_ROOTS
from localopt.report.parses import header_of, n_empty_nodes, parse_text
from localopt.runner.checking import CheckedTrial
from localopt.runner.measuring import chunk_positions
from localopt.signals import interruptible
from localopt.store.tables import Tables
from localopt.wording import plural

TreeOf = Callable[[Sentence], tuple[np.ndarray | None, bool]]
"""The type of a function that takes a sentence and returns (best tree, whether it is proved to be best).

The tree is None if the sentence's allowed arcs form no tree.
"""


class Parses(NamedTuple):
    """The best trees of some sentences as CoNLL-U text, with what to tell the user about them.

    `n_unproved` is the number of trees that are not proved to be the highest-scoring.
    """

    trial: CheckedTrial
    text: str
    n_sentences: int
    n_unproved: int
    objections: list[str]
    """Warnings about anything in the CoNLL-U output that the official scorer or validator would reject."""

    @property
    def needs_a_warning(self) -> bool:
        return bool(self.n_unproved or self.objections)

    def summary(self) -> str:
        unproved = f"Trees that are not proved to be the best: {self.n_unproved:,}."
        return " ".join([f"Decoded {plural(self.n_sentences, 'sentence')}.", unproved, *self.objections])


def parses_of_file(trial: CheckedTrial) -> Parses:
    """Compute the best tree of every sentence in the trial's score file, and return the trees as CoNLL-U."""
    return _parses(trial, np.arange(trial.record.listed), None, _computed(trial))


def parses_of_run(tables: Tables, trial: CheckedTrial, model: Callable[[], Model | None]) -> Parses:
    """Return the best trees of one trial of a finished run as CoNLL-U text.

    The trees are taken from the run's result `tables` where possible. Otherwise they are computed again. In
    that case `model()` is called to load the trained parser, if there is one.
    """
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
        # A run with neither gold trees nor search has no `best_heads`, and nor do runs of earlier releases.
        if "best_heads" in rows and rows.best_score.notna().all():
            return _parses(trial, positions, None, stored)
        if trial.dataset.function:  # A user's scoring function is never called here.
            return _parses(trial, positions, None, _surveyed(tables, trial))
        return _parses(trial, positions, model(), _computed(trial))


def _surveyed(tables: Tables, trial: CheckedTrial) -> TreeOf:
    """Return a function that looks up a sentence's best tree in a finished run's stored results.

    This is for runs whose trees were scored by a user's Python function, which then need not be called again.
    """
    # The table `surveys` has a summary of each sentence's local optima, the best first.
    rows = tables.frame("surveys", ["position", "survey"], ("trial", [trial.record.name]))
    surveys = rows.set_index("position").survey

    def tree_of(sentence: Sentence) -> tuple[np.ndarray | None, bool]:
        survey = Survey.unpacked(surveys[sentence.position])
        tree = np.array(survey.optimum_rows[0]["heads"]) if survey.optimum_rows else None
        return tree, survey.best_is_certain

    return tree_of


def _computed(trial: CheckedTrial) -> TreeOf:
    """Return a function that computes a sentence's best tree under a trial's settings."""
    rules = rules_of(trial.setup)

    def tree_of(sentence: Sentence) -> tuple[np.ndarray | None, bool]:
        problem = sentence.problem(trial.problem, rules)
        return problem.best_tree, problem.best_is_certain

    return tree_of


@interruptible
def _parses(trial: CheckedTrial, positions: np.ndarray, model: Model | None, tree_of: TreeOf) -> Parses:
    """Return the CoNLL-U text of the sentences at these positions, with the trees that `tree_of` finds.

    If the trial has a treebank, the sentences are written in the treebank's order. A sentence that occurs
    twice in the treebank is written twice.
    """
    repeats = defaultdict(list)
    for block, position in trial.input.unmatched_gold:
        repeats[position].append(block)
    n_unscored = len(repeats.pop(None, []))
    texts, header = [], ""
    n_unproved = n_with_several_roots = n_empty = 0
    chunks = map(trial.chunk, chunk_positions(trial, positions))
    for sentence in (sentence for chunk in chunks for sentence in chunk.sentences(model)):
        with naming(f"sentence {sentence.sentence_id}"):
            if sentence.error:
                raise InputError(sentence.error)
            tree, is_proved = tree_of(sentence)
            if tree is None:
                raise rules_of(trial.setup).no_tree()
        header = header_of(sentence.annotated)
        for copy in (
            sentence,
            *(replace(sentence, block=block) for block in repeats.get(sentence.position, [])),
        ):
            texts.append((copy.block.line if copy.block else copy.position, parse_text(copy, tree)))
            n_unproved += not is_proved
            n_with_several_roots += tree.tolist().count(0) > 1
            n_empty += n_empty_nodes(copy.annotated) if copy.annotated else 0
    n_unselected = trial.record.listed + sum(map(len, repeats.values())) - len(texts)
    objections = _objections(n_with_several_roots, n_unselected, n_unscored, n_empty)
    return Parses(
        trial, header + "".join(text for _, text in sorted(texts)), len(texts), n_unproved, objections
    )


def _objections(n_with_several_roots: int, n_unselected: int, n_unscored: int, n_empty: int) -> list[str]:
    numbers_and_sentences = [
        (n_with_several_roots, SEVERAL_ROOTS),
        (n_unselected, "The trial's `limit` or `max_words` leaves out {:,} more."),
        (n_unscored, "Sentences of the treebank that have no scores and are left out: {:,}."),
        (n_empty, "Empty nodes that are left out, with any marks of coreference on them: {:,}."),
    ]
    return [sentence.format(number) for number, sentence in numbers_and_sentences if number]
