"""The tasks that compute results for sentences, and the functions that workers run for them.

Most tasks process a batch of sentences (a chunk). If a sentence's local optima are slow to count, the
counting is split into independent pieces (branches), which other tasks compute. Every task works for about
two seconds, and hands back the work that it has not begun. No result depends on where a task stops.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from localopt.datasets.checked import Chunk, Model
from localopt.errors import BadSentence, RunError, TaskFailed, in_dataset
from localopt.executors.tasks import Shared, Task, current_task
from localopt.garbage import collector_paused
from localopt.jit.activity import working_clock
from localopt.measures.base import BranchResult, Divided, Measure, Setup
from localopt.measures.registry import READING
from localopt.runner.checking import CheckedTrial
from localopt.store.models import model_path, read_model, unpacked
from localopt.store.results import schema_of
from localopt.store.rows import repeated
from localopt.wording import plural

TASK_SECONDS = 2.0
"""How long a task keeps starting new work. After that, it hands its remaining work back for other tasks."""
_SLICE_SECONDS = 0.25
"""A task processes its sentences in batches, each of which should take about this many seconds.

The task checks its time limit between batches.
"""
_MOST_GROWTH = 16
"""A task processes its sentences in batches. Each may be at most this many times as large as the last."""
_PARTS_AFTER_A_FAILURE = 8
"""The number of smaller tasks into which a failed task is divided, to find the sentence at fault."""


@dataclass(eq=False)
class ChunkTask(Task):
    """A task that computes results, such as the number of local optima, for a batch of sentences."""

    trial: CheckedTrial
    chunk: Chunk
    wanted: dict[Measure, np.ndarray]
    """For each kind of result to compute, a boolean mask of the task's sentences that need it."""
    seconds_for_branches: float
    """The task's time limit, in seconds, for counting the local optima of slow sentences.

    A slow sentence's optima are counted in independent pieces (branches). Pieces that have not begun by this
    time are left to other tasks. The special value ALWAYS_DIVIDE leaves even quick sentences to other tasks.
    """
    shared: Shared | None = None
    """The trained parser that scores the sentences, if one is needed. It is sent to the cluster only once."""

    def __post_init__(self) -> None:
        self.n_pieces, self.dataset = len(self.chunk), self.trial.dataset_name
        self.about = (
            f"{plural(len(self.chunk), 'sentence')} of {self.trial.name} "
            f"from position {self.chunk.positions[0]:,}"
        )

    @property
    def work(self) -> Callable[..., Any]:
        return self._work_on(self.chunk)

    def work_without_files(self) -> Callable[..., Any]:
        with in_dataset(self.dataset):
            return self._work_on(
                self.chunk.read_here(cached_model(self.shared.load() if self.shared else None))
            )

    def _work_on(self, chunk: Chunk) -> Callable[..., Any]:
        return functools.partial(
            measure_chunk, chunk, self.wanted, self.trial.keys, self.trial.setup, self.seconds_for_branches
        )

    def parts(self, n_parts: int, start: int = 0) -> list["ChunkTask"]:
        """Share this task's sentences, from index `start` on, evenly among at most `n_parts` new tasks."""
        slices = _even_slices(start, len(self.chunk), n_parts)
        return [replace(self, chunk=self.chunk[part], wanted=select(self.wanted, part)) for part in slices]

    def divided(self) -> Sequence[Task]:
        """Return smaller tasks that together do this task's work, to find which part of it caused a failure.

        A task with several sentences is split by sentence. A task with one sentence is split by the kind of
        result to compute. If neither split is possible, the list is empty.
        """
        if len(self.chunk) > 1:
            return self.parts(_PARTS_AFTER_A_FAILURE)
        if len(self.wanted) > 1:
            return [replace(self, wanted={measure: flags}) for measure, flags in self.wanted.items()]
        return []


def _even_slices(start: int, end: int, n_parts: int) -> list[slice]:
    """Cut the range from `start` to `end` into `n_parts` nearly equal slices, or fewer if it is too short."""
    bounds = {start + (end - start) * part // n_parts for part in range(n_parts + 1)}
    return [slice(*pair) for pair in itertools.pairwise(sorted(bounds))]


def select(wanted: dict[Measure, np.ndarray], part: slice | np.ndarray) -> dict[Measure, np.ndarray]:
    """Index each boolean mask in `wanted` with `part`, and drop the masks that are then all False.

    `wanted` maps each kind of result to a mask of the sentences that need it.
    """
    return {measure: flags[part] for measure, flags in wanted.items() if flags[part].any()}


@dataclass
class ChunkRows:
    """What a task returns for a batch of sentences: their results, any errors, and the work left undone."""

    n_done: int = 0
    """How many sentences the task processed, from the start of its batch. New tasks get the rest."""
    rows: dict[str, pa.Table] = field(default_factory=dict)
    """The computed results, as tables with one row per sentence, keyed by a name such as "accuracy"."""
    divided: list[Divided] = field(default_factory=list)
    """The sentences whose local optima this task did not finish counting. Other tasks will finish them."""
    failed: list[tuple[str, int, str]] = field(default_factory=list)
    """The results that could not be computed, as (kind of result, sentence position, error message)."""


@collector_paused()
def measure_chunk(
    chunk: Chunk,
    wanted: dict[Measure, np.ndarray],
    keys: dict[str, str],
    setup: Setup,
    seconds_for_branches: float,
    packed_model: bytes | None = None,
) -> ChunkRows:
    """Compute results for the sentences in `chunk` on a worker, until all are done or about two seconds pass.

    Args:
        wanted: For each kind of result, such as accuracy, a boolean mask of the sentences that need it.
        keys: For each kind of result, by name, the digest to store it under.
        setup: The settings to compute under.
        seconds_for_branches: A slow sentence's local optima are counted in independent pieces (branches).
            Branches that are not begun within this many seconds are handed back for other tasks.
        packed_model: The bytes of the trained parser's file, if a parser has to score the sentences.
    """
    model, result = cached_model(packed_model), ChunkRows()
    tables: dict[Measure, list[pa.Table]] = defaultdict(list)
    began, size = working_clock(), 1
    while result.n_done < len(chunk):
        started, part = working_clock(), slice(result.n_done, result.n_done + size)
        sentences = chunk[part].sentences(model)
        for measure, flags in select(wanted, part).items():
            # A sentence with no usable scores gets a row only from the measure that records reading it.
            flagged = itertools.compress(sentences, flags)
            chosen = [sentence for sentence in flagged if not sentence.error or measure.name == READING.name]
            if chosen:
                rows, divided, failed = measure.run_on_each(chosen, setup, began + seconds_for_branches)
                tables[measure].append(rows)
                result.divided += divided
                result.failed += [(measure.name, position, reason) for position, reason in failed]
        result.n_done += len(sentences)
        if working_clock() > began + TASK_SECONDS:
            break
        growth = _SLICE_SECONDS / max(working_clock() - started, _SLICE_SECONDS / _MOST_GROWTH)
        size = math.ceil(size * growth)
    result.rows = {
        measure.name: _as_stored(measure, keys[measure.name], parts) for measure, parts in tables.items()
    }
    return result


def _as_stored(measure: Measure, key: str, parts: list[pa.Table]) -> pa.Table:
    """Concatenate the result tables in `parts`, and add the two columns that are needed to store them.

    The column `key` holds the argument `key`, a hash by which the results are looked up later. The column
    `task` names the task that computed them.
    """
    rows = pa.concat_tables(parts).unify_dictionaries().combine_chunks()
    columns = [repeated(key, len(rows)), *rows.columns, repeated(current_task.get(), len(rows))]
    return pa.Table.from_arrays(columns, schema=schema_of(measure))


@dataclass(eq=False)
class DividedSentence:
    """A sentence whose local optima are being counted by several tasks.

    The counting is split into independent pieces (branches), and each task computes some of them.
    """

    trial: CheckedTrial
    divided: Divided
    since: float
    """The time at which several tasks began to share the work on this sentence, from `time.monotonic()`."""
    results: dict[int, str]
    """The sentence's partial counts of local optima that are finished so far, each encoded as text.

    The counting is split into numbered pieces, and the keys are those numbers.
    """

    @property
    def name(self) -> str:
        return f"sentence {self.trial.input.id_at(self.divided.position)}"


@dataclass(eq=False)
class BranchTask(Task):
    """A task that does part of the work of counting local optima.

    If a sentence's optima are slow to count, the counting is split into independent pieces, called branches.
    This task computes some of those pieces, for one or more sentences.
    """

    branches: Sequence[tuple[DividedSentence, int]]
    """The pieces of work that this task does, as (sentence, piece number) pairs.

    A sentence's local optima are counted in independent, numbered pieces, called branches.
    """

    def __post_init__(self) -> None:
        sentence, number = self.branches[0]
        self.n_pieces, self.dataset = len(self.branches), sentence.trial.dataset_name
        self.about = f"branch {number} of {sentence.name} in {sentence.trial.name}"

    @property
    def work(self) -> Callable[..., Any]:
        counts = [sentence.divided.branches[number] for sentence, number in self.branches]
        return functools.partial(count_branches, counts)

    def divided(self) -> Sequence[Task]:
        return branch_tasks(self.branches, _PARTS_AFTER_A_FAILURE) if len(self.branches) > 1 else []


def branch_tasks(branches: Sequence[tuple[DividedSentence, int]], n_tasks: int) -> list[BranchTask]:
    """Share out pieces of the work of counting local optima evenly among at most `n_tasks` tasks.

    `branches` lists the pieces, as (sentence, piece number) pairs.
    """
    return [BranchTask(branches[part]) for part in _even_slices(0, len(branches), n_tasks)]


def count_branches(counts: Sequence[Callable[[], BranchResult]]) -> list[BranchResult]:
    """Call the functions in `counts` in order for about two seconds, and return the results so far.

    Each function counts one part of a sentence's local optima. The first function is always called.
    """
    results, deadline = [], working_clock() + TASK_SECONDS
    for count in counts:
        try:
            results.append(count())
        except BadSentence as error:
            raise TaskFailed(str(error)) from None
        if working_clock() > deadline:
            break
    return results


def shared_model(folder: Path | None, key: str | None) -> Shared | None:
    """Return a trained parser from a run folder, wrapped so that it is sent to the cluster only once.

    `key` is the parser's id. The result is None if `folder` or `key` is None.
    """
    return Shared(key, functools.partial(_load_model, folder, key)) if folder and key else None


def _load_model(folder: Path, key: str) -> bytes:
    content = read_model(folder, key)
    if content is None:
        raise RunError(
            f"{model_path(folder, key)}: the trained scorer was removed or replaced during the run"
        )
    return content


@functools.lru_cache(maxsize=2)
def cached_model(content: bytes | None) -> Model | None:
    """Unpack a model from the bytes of its file, with a cache so that each task need not do it again."""
    return unpacked(content) if content else None
