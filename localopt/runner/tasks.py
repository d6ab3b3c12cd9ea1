"""The tasks that measure sentences, and the functions that workers run for them.

A task has either a chunk (some sentences of one input) or some top-level branches (parts of the counts of
costly sentences). It works for about two seconds, and hands back the sentences and branches that it has not
begun. No result depends on where a task stops.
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
"""How long a task works before it begins nothing new, and returns the rest for other tasks to share."""
_SLICE_SECONDS = 0.25
"""The time that a task aims to spend on each batch of its sentences, between two looks at the clock."""
_MOST_GROWTH = 16
"""The largest factor by which a task's batch of sentences may exceed its previous batch in size."""
_PARTS_AFTER_A_FAILURE = 8
"""The number of smaller tasks into which a failed task is divided, to find the sentence at fault."""


@dataclass(eq=False)
class ChunkTask(Task):
    """A task that measures some sentences of one trial."""

    trial: CheckedTrial
    chunk: Chunk
    wanted: dict[Measure, np.ndarray]
    """For each measure to compute, a flag for each of the task's sentences: whether it needs that measure."""
    seconds_for_branches: float
    """How long after its start the task may still begin a part (top-level branch) of a costly count.

    Parts that are not begun are returned for other tasks to count. With ALWAYS_DIVIDE, the parts of every
    sentence's count are returned, even if it would be quick.
    """
    shared: Shared | None = None
    """The trial's trained model, if it needs one."""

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
        """Divide this task's sentences from index `start` on evenly among at most `n_parts` new tasks."""
        slices = _even_slices(start, len(self.chunk), n_parts)
        return [replace(self, chunk=self.chunk[part], wanted=select(self.wanted, part)) for part in slices]

    def divided(self) -> Sequence[Task]:
        """Return smaller tasks that do the same work, so that a failure can be narrowed down.

        Several sentences are shared among the new tasks. A single sentence gets a task for each measure. With
        one sentence and one measure, the list is empty.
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
    """Restrict each measure's array of flags to the sentences in `part`, dropping measures with none set."""
    return {measure: flags[part] for measure, flags in wanted.items() if flags[part].any()}


@dataclass
class ChunkRows:
    """The results that a worker returns after measuring some sentences, and the work that it left undone."""

    n_done: int = 0
    """How many of the task's sentences it got through, from the first on. The rest go to new tasks."""
    rows: dict[str, pa.Table] = field(default_factory=dict)
    """The computed results, as a table with a row per sentence for each measure, by the measure's name."""
    divided: list[Divided] = field(default_factory=list)
    """The sentences whose counts the task left unfinished, each split into parts for other tasks to count."""
    failed: list[tuple[str, int, str]] = field(default_factory=list)
    """The failures, each as the name of a measure, the position of the sentence, and the reason."""


@collector_paused()
def measure_chunk(
    chunk: Chunk,
    wanted: dict[Measure, np.ndarray],
    keys: dict[str, str],
    setup: Setup,
    seconds_for_branches: float,
    packed_model: bytes | None = None,
) -> ChunkRows:
    """Read and measure some sentences a batch at a time, until all are done or the task's time is up.

    This is what a worker runs. `wanted` flags the sentences that need each measure, and `keys` has the digest
    under which each measure's results are stored. After `seconds_for_branches`, the remaining parts of a
    costly sentence's count are returned undone.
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
    """Join a measure's tables of results, and add the `key` and `task` columns that stored rows have."""
    rows = pa.concat_tables(parts).unify_dictionaries().combine_chunks()
    columns = [repeated(key, len(rows)), *rows.columns, repeated(current_task.get(), len(rows))]
    return pa.Table.from_arrays(columns, schema=schema_of(measure))


@dataclass(eq=False)
class DividedSentence:
    """A sentence whose count is shared among several tasks, each of which counts some top-level branches.

    The top-level branches are the terms of the outermost sum in the count of a sentence's optima.
    """

    trial: CheckedTrial
    divided: Divided
    since: float
    """The value of `time.monotonic()` at which the sentence's count was divided among tasks."""
    results: dict[int, str]
    """The results of the parts of the count (top-level branches) that are done, by the branch's number."""

    @property
    def name(self) -> str:
        return f"sentence {self.trial.input.id_at(self.divided.position)}"


@dataclass(eq=False)
class BranchTask(Task):
    """A task that counts some top-level branches, which are separate parts of costly sentences' counts."""

    branches: Sequence[tuple[DividedSentence, int]]
    """The parts of counts that the task is to compute, each as a sentence and the number of its branch."""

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
    """Share some parts of sentences' counts (top-level branches) evenly among at most `n_tasks` tasks."""
    return [BranchTask(branches[part]) for part in _even_slices(0, len(branches), n_tasks)]


def count_branches(counts: Sequence[Callable[[], BranchResult]]) -> list[BranchResult]:
    """Call the functions in order until the task's time is up, and return the results of those called.

    Each function counts one top-level branch, which is a part of a sentence's count. The first is always
    called.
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
    """Return a run folder's trained model as a task argument that is sent to the cluster only once.

    `key` is the digest that identifies the model. The result is None if there is no folder or no key.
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
