"""Sampling the local optima of the few sentences that are hardest to search, for drawing in a run's report.

The samples are saved in hardest.json while the inputs are at hand, so that the report needs only the run
folder.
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
"""The most local optima that are sampled from a sentence in order to draw it in the report."""
_MOST_WORDS = 150
"""The length of the longest sentence whose arcs the report draws.

A longer sentence would be slow to sample, and its drawing too large to read.
"""

Drawing = dict[str, Any]
"""The data for drawing one sentence: its words, its best tree, and each arc's share of sampled optima."""


def sentences_to_draw(tables: Tables) -> list[tuple[str, int]]:
    """List the sentences that a run's report draws, each as its trial's name and its position in the input.

    These are the few sentences that are hardest for hill climbing, minus any that are too long to draw.
    """
    rows = hardest_sentences(tables).itertuples()
    return [(row.trial, int(row.position)) for row in rows if row.n_words <= _MOST_WORDS]


def write_drawings(tables: Tables, trials: Sequence[CheckedTrial], executor: Executor) -> None:
    """Sample the local optima of the few sentences that the report draws, and save them in hardest.json.

    Each sentence is sampled by a task of its own, which goes to the cluster if one is already running.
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
    """Return a task that gathers what the report draws for a sentence: its best tree and its optima's arcs.

    If the run's `tables` hold a summary of the sentence's optima, the task uses it and samples nothing.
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
    """Sample the local optima of the one sentence in `chunk`, and return the data for drawing it.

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
    """Return the data for drawing a sentence, taken from `survey`, a stored summary of its local optima."""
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
