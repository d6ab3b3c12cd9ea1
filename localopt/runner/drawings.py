"""Preparing the data for the arc diagrams in a run's report.

The report shows the few sentences on which hill climbing most often misses the best tree. Their local optima
are sampled during the run and saved in hardest.json, so that the report does not need the inputs.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any

from localopt.analysis.lookup import hardest_sentences, recorded_survey
from localopt.config.rules import rules_of
from localopt.datasets.checked import Chunk
from localopt.executors.executor import Executor
from localopt.executors.tasks import Call
from localopt.files.outputs import write_file
from localopt.measures.landscape import word_rows
from localopt.measures.survey import Survey, head_shares
from localopt.runner.checking import CheckedTrial
from localopt.runner.tasks import cached_model, shared_model
from localopt.store.folder import HARDEST
from localopt.store.tables import Tables
from localopt.trees.problem import Problem
from localopt.trees.rules import Rules

_SAMPLES = 200
"""The most local optima that are sampled for one sentence's arc diagram in the report."""
_MOST_WORDS = 150
"""The most words that a sentence may have for the report to show an arc diagram of it.

A longer sentence's local optima would be slow to sample, and its diagram would be too large to read.
"""

Drawing = dict[str, Any]
"""The data for a sentence's arc diagram: its words, best tree, and the arcs of sampled local optima."""


def sentences_to_draw(tables: Tables) -> list[tuple[str, int]]:
    """List the sentences that get an arc diagram in a run's report, as (trial name, sentence index) pairs.

    These are the few sentences on which hill climbing most often misses the best tree. Very long sentences
    are left out.
    """
    rows = hardest_sentences(tables).itertuples()
    return [(row.trial, int(row.position)) for row in rows if row.n_words <= _MOST_WORDS]


def write_drawings(tables: Tables, trials: Sequence[CheckedTrial], executor: Executor) -> None:
    """Compute the data for the arc diagrams in a run's report, and save it in the file hardest.json.

    A diagram shows a sample of one sentence's local optima. The sampling uses the cluster only if one is
    already running.
    """
    sentences, by_name = sentences_to_draw(tables), {trial.record.name: trial for trial in trials}
    tasks = [_task(by_name[name], position, tables) for name, position in sentences]
    results = executor.run_all(tasks, may_start_cluster=False)
    drawings = [
        {"trial": name, "position": position} | result.value
        for (name, position), result in zip(sentences, results, strict=True)
        if not result.error  # The report lists such a sentence without its arcs.
    ]
    write_file(tables.folder / HARDEST, json.dumps(drawings) + "\n")


def _task(trial: CheckedTrial, position: int, tables: Tables) -> Call:
    """Return a task that computes the data for one sentence's arc diagram in the report.

    The task samples the sentence's local optima, unless the run's result `tables` already describe them.
    """
    record = trial.record
    about = f"the drawing of sentence {trial.input.id_at(position)} in {record.name}"
    recorded = recorded_survey(tables, record.name, position)
    if recorded:
        return Call(functools.partial(_draw_recorded, recorded), about, record.dataset)
    chunk = trial.chunk([position])
    work = functools.partial(_draw, chunk, trial.problem, rules_of(record.settings))
    return Call(work, about, record.dataset, shared_model(tables.folder, record.model))


def _draw(chunk: Chunk, kind: type[Problem], rules: Rules, packed_model: bytes | None = None) -> Drawing:
    """Sample the local optima of the one sentence in `chunk`, and return the data for its arc diagram.

    The data has the words, the best tree, and the share of the sampled optima that contain each arc.
    """
    (sentence,) = chunk.sentences(cached_model(packed_model))
    problem = sentence.problem(kind, rules)
    trees, sampling = problem.optima_seen(_SAMPLES)
    assert problem.best_tree is not None
    return _drawing(
        word_rows(sentence),
        problem.best_tree[1:].tolist(),
        head_shares(trees),
        sampling,
        problem.best_is_certain,
    )


def _draw_recorded(survey: Survey) -> Drawing:
    """Return the data for a sentence's arc diagram, given `survey`, a stored summary of its local optima."""
    words = survey.word_rows
    best, shares = [word["best_head"] for word in words], [word["optimum_heads"] for word in words]
    return _drawing(words, best, shares, survey.sampling, survey.best_is_certain)


def _drawing(
    words: list[dict[str, Any]],
    best: list[int],
    shares: list[dict[int, float]],
    sampling: str,
    is_certain: bool,
) -> Drawing:
    return {
        "forms": [word.get("form") for word in words],
        "best": best,
        "shares": [list(of_word.items()) for of_word in shares],
        "sampling": sampling,
        "best_is_certain": is_certain,
    }
