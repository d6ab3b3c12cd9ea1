"""Sampling the hardest sentences while the inputs are at hand, so that the report needs only the folder."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from localopt.analysis.hardest import hardest_sentences
from localopt.analysis.sentence import head_shares
from localopt.config.counting import rules_of
from localopt.datasets.base import Chunk
from localopt.executors.executor import Executor
from localopt.executors.tasks import Listener, Task, TaskQueue, TaskRecord
from localopt.files.outputs import write_file
from localopt.measures.landscape import word_rows
from localopt.runner.jobs import cached_model
from localopt.runner.training_tasks import shared_model
from localopt.runner.trials import Trial
from localopt.store.folder import HARDEST
from localopt.store.tables import Tables
from localopt.trees.problem import Rules

_SAMPLES = 200
_MOST_WORDS = 150
"""A longer sentence would be slow to sample, and too large to read."""

Drawing = dict[str, Any]


def write_drawings(tables: Tables, trials: Sequence[Trial], executor: Executor, listener: Listener) -> None:
    """Write hardest.json. Each sentence is a task, which goes to the cluster if one is running."""
    chosen = hardest_sentences(tables)
    chosen = chosen[(chosen.optima > 0) & (chosen.n_words <= _MOST_WORDS)]
    by_name = {trial.record.name: trial for trial in trials}
    places = list(zip(chosen.trial, chosen.position.tolist(), strict=True))
    drawings: dict[tuple[str, int], Drawing] = {}
    queue = TaskQueue()
    queue.add(_task(by_name[name], position, tables, drawings) for name, position in places)
    executor.run(queue, listener, may_start_cluster=False)
    write_file(
        tables.folder / HARDEST, json.dumps([drawings[place] for place in places if place in drawings]) + "\n"
    )


def _task(trial: Trial, position: int, tables: Tables, drawings: dict[tuple[str, int], Drawing]) -> Task:
    record, rules = trial.record, rules_of(trial.record.settings)
    (chunk,) = trial.dataset.chunks(np.arange(record.listed) == position, trial.seed, lambda: 1)

    def on_result(drawing: Drawing, _: TaskRecord) -> None:
        drawings[record.name, position] = {"trial": record.name, "position": position} | drawing

    return Task(
        functools.partial(draw, chunk, rules),
        on_result,
        on_failure=lambda reason: None,  # The report then lists the sentence without its arcs.
        about=f"the drawing of sentence {trial.dataset.ids()[position]} in {record.name}",
        shared=shared_model(tables.folder, record.model) if record.model else None,
        with_bytes=lambda: functools.partial(draw, chunk.with_bytes(), rules),
    )


def draw(chunk: Chunk, rules: Rules, packed_model: bytes | None = None) -> Drawing:
    """The work of a drawing's task: one sentence's best tree, and the shares of its words' heads."""
    (sentence,) = chunk.sentences(cached_model(packed_model) if packed_model else None)
    problem = sentence.problem(rules)
    trees, sampling = problem.optima_seen(_SAMPLES)
    assert problem.best_tree is not None
    return {
        "forms": [word.get("form") for word in word_rows(sentence)],
        "best": problem.best_tree[1:].tolist(),
        "shares": [list(shares.items()) for shares in head_shares(trees)],
        "sampling": sampling,
    }
