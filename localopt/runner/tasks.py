"""The tasks that measure: a chunk of sentences, or some top-level branches of costly sentences.

Their work runs on workers. A task works for about two seconds, and hands back the sentences and the branches
that it has not begun. No result depends on where that happens.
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
_SLICE_SECONDS = 0.25
"""A chunk's task looks at the clock about this often."""
_MOST_GROWTH = 16
_PARTS_AFTER_A_FAILURE = 8


@dataclass(eq=False)
class ChunkTask(Task):
    """Measure some sentences of one trial."""

    trial: CheckedTrial
    chunk: Chunk
    wanted: dict[Measure, np.ndarray]
    """For each measure, which of the chunk's sentences lack its row."""
    seconds_for_branches: float
    """How long after its start the task may still begin a costly sentence's branch, or ALWAYS_DIVIDE."""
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
        """Up to so many tasks that share the sentences from `start` on."""
        slices = _even_slices(start, len(self.chunk), n_parts)
        return [replace(self, chunk=self.chunk[part], wanted=select(self.wanted, part)) for part in slices]

    def divided(self) -> Sequence[Task]:
        """By sentence, and then by measure."""
        if len(self.chunk) > 1:
            return self.parts(_PARTS_AFTER_A_FAILURE)
        if len(self.wanted) > 1:
            return [replace(self, wanted={measure: flags}) for measure, flags in self.wanted.items()]
        return []


def _even_slices(start: int, end: int, n_parts: int) -> list[slice]:
    """Cut a range into so many parts of about one size, or into fewer if it is too short."""
    bounds = {start + (end - start) * part // n_parts for part in range(n_parts + 1)}
    return [slice(*pair) for pair in itertools.pairwise(sorted(bounds))]


def select(wanted: dict[Measure, np.ndarray], part: slice | np.ndarray) -> dict[Measure, np.ndarray]:
    """The flags of some of the sentences, without the measures that none of them lacks."""
    return {measure: flags[part] for measure, flags in wanted.items() if flags[part].any()}


@dataclass
class ChunkRows:
    """The value of a chunk's task."""

    n_done: int = 0
    """The sentences after the first so many are handed back."""
    rows: dict[str, pa.Table] = field(default_factory=dict)
    """By the name of the measure."""
    divided: list[Divided] = field(default_factory=list)
    """The sentences whose branches are handed back."""
    failed: list[tuple[str, int, str]] = field(default_factory=list)
    """The name of a measure, the position of a sentence that it failed on, and the reason."""


@collector_paused()
def measure_chunk(
    chunk: Chunk,
    wanted: dict[Measure, np.ndarray],
    keys: dict[str, str],
    setup: Setup,
    seconds_for_branches: float,
    packed_model: bytes | None = None,
) -> ChunkRows:
    """Read and measure the sentences a slice at a time, until all are done or time is up."""
    model, result = cached_model(packed_model), ChunkRows()
    tables: dict[Measure, list[pa.Table]] = defaultdict(list)
    began, size = working_clock(), 1
    while result.n_done < len(chunk):
        started, part = working_clock(), slice(result.n_done, result.n_done + size)
        sentences = chunk[part].sentences(model)
        for measure, flags in select(wanted, part).items():
            # Only the reading has a row for a sentence that has no usable scores.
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
    rows = pa.concat_tables(parts).unify_dictionaries().combine_chunks()
    columns = [repeated(key, len(rows)), *rows.columns, repeated(current_task.get(), len(rows))]
    return pa.Table.from_arrays(columns, schema=schema_of(measure))


@dataclass(eq=False)
class DividedSentence:
    """A sentence whose branches have been handed back."""

    trial: CheckedTrial
    divided: Divided
    since: float
    results: dict[int, str]
    """Those of the branches that are done, by number."""

    @property
    def name(self) -> str:
        return f"sentence {self.trial.input.id_at(self.divided.position)}"


@dataclass(eq=False)
class BranchTask(Task):
    """Count some top-level branches."""

    branches: Sequence[tuple[DividedSentence, int]]
    """Each one's sentence and number."""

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
    """Share some branches among up to so many tasks."""
    return [BranchTask(branches[part]) for part in _even_slices(0, len(branches), n_tasks)]


def count_branches(counts: Sequence[Callable[[], BranchResult]]) -> list[BranchResult]:
    """Count the first branch, and as many more as can be begun before the time is up."""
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
    """A stored model, if there is one, as a task's shared argument."""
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
    return unpacked(content) if content else None
