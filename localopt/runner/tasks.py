"""The tasks that measure: a chunk of sentences, or one top-level branch of a costly sentence.

This is the code that runs on workers. A task works for a limited time, and hands back what is left.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from localopt.datasets.checked import Chunk, Model
from localopt.errors import BadSentence, RunError, TaskFailed, in_dataset
from localopt.executors.tasks import Shared, Task, current_task
from localopt.jit.activity import working_clock
from localopt.measures.base import BranchResult, Divided, Measure, Setup
from localopt.measures.registry import READING
from localopt.runner.checking import CheckedTrial
from localopt.store.models import model_path, read_model, unpacked
from localopt.store.results import schema_of
from localopt.store.rows import repeated
from localopt.trees.first_order.counting.stepping import memory_share
from localopt.wording import plural

_TASK_SECONDS = 2.0
"""After so long, a task hands back the sentences that it has not begun."""
_SLICE_SECONDS = 0.1
"""A task looks at the clock about this often."""
_MOST_GROWTH = 16
_PARTS_AFTER_A_FAILURE = 8

_PROCESS_BYTES = 350 * 10**6
_USABLE_MEMORY = 0.75
"""The share of a worker's limit that counts may use. By default Dask pauses a worker at 0.8."""
_LEAST_SHARE = 2**26


@dataclass(eq=False)
class ChunkTask(Task):
    """Measure some sentences of one trial."""

    trial: CheckedTrial
    chunk: Chunk
    wanted: dict[Measure, np.ndarray]
    """For each measure, which of the chunk's sentences lack its row."""
    always_divide: bool
    """Whether every sentence is counted by branch tasks, however cheap it is."""
    shared: Shared | None = None
    """The trial's trained model, if it needs one."""

    def __post_init__(self) -> None:
        sentences = plural(len(self.chunk), "sentence")
        self.about = f"{sentences} of {self.trial.record.name} from position {self.chunk.positions[0]:,}"

    @property
    def work(self) -> Callable[..., Any]:
        return self._work_on(self.chunk)

    def work_without_files(self) -> Callable[..., Any]:
        with in_dataset(self.trial.record.dataset):
            return self._work_on(
                self.chunk.read_here(cached_model(self.shared.load() if self.shared else None))
            )

    def _work_on(self, chunk: Chunk) -> Callable[..., Any]:
        record, setup = self.trial.record, self.trial.setup
        return functools.partial(
            measure_chunk, record.dataset, chunk, self.wanted, record.keys, setup, self.always_divide
        )

    def parts(self, n_parts: int, start: int = 0) -> list[Task]:
        """Up to so many tasks that share the sentences from `start` on."""
        size = max(math.ceil((len(self.chunk) - start) / n_parts), 1)
        slices = [slice(first, first + size) for first in range(start, len(self.chunk), size)]
        return [replace(self, chunk=self.chunk[part], wanted=select(self.wanted, part)) for part in slices]

    def divided(self) -> list[Task]:
        """By sentence, and then by measure."""
        if len(self.chunk) > 1:
            return self.parts(_PARTS_AFTER_A_FAILURE)
        if len(self.wanted) > 1:
            return [replace(self, wanted={measure: flags}) for measure, flags in self.wanted.items()]
        return []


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
    refused: list[tuple[str, str]] = field(default_factory=list)
    """The id of a sentence that has no usable scores, and the reason."""


def measure_chunk(
    dataset: str,
    chunk: Chunk,
    wanted: dict[Measure, np.ndarray],
    keys: dict[str, str],
    setup: Setup,
    always_divide: bool,
    packed_model: bytes | None = None,
) -> ChunkRows:
    """Read and measure the sentences a slice at a time, until all are done or time is up."""
    model, result = cached_model(packed_model), ChunkRows()
    tables: dict[Measure, list[pa.Table]] = defaultdict(list)
    deadline, size = working_clock() + _TASK_SECONDS, 1
    while result.n_done < len(chunk):
        started, part = working_clock(), slice(result.n_done, result.n_done + size)
        with in_dataset(dataset):
            sentences = chunk[part].sentences(model)
        for measure, flags in select(wanted, part).items():
            chosen = [sentences[index] for index in np.flatnonzero(flags).tolist()]
            if measure.name == READING.name:
                result.refused += [
                    (sentence.sentence_id, sentence.error) for sentence in chosen if sentence.error
                ]
            else:
                chosen = [sentence for sentence in chosen if sentence.error is None]
            if chosen:
                rows, divided, failed = measure.run_on_each(chosen, setup, always_divide)
                tables[measure].append(rows)
                result.divided += divided
                result.failed += [(measure.name, position, reason) for position, reason in failed]
        result.n_done += len(sentences)
        if working_clock() > deadline:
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
    """A sentence whose branches are counted in tasks of their own."""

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
    """Count one top-level branch."""

    sentence: DividedSentence
    number: int

    def __post_init__(self) -> None:
        self.about = f"branch {self.number} of {self.sentence.name} in {self.sentence.trial.record.name}"

    @property
    def work(self) -> Callable[..., Any]:
        return functools.partial(_count_branch, self.sentence.divided.branches[self.number])


def _count_branch(count: Callable[[], BranchResult]) -> BranchResult:
    try:
        return count()
    except BadSentence as error:
        raise TaskFailed(str(error)) from None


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


def prepare_worker(memory_limit: int | None, threads: int) -> None:
    """Give each of a worker's threads its share of the memory."""
    if memory_limit:
        memory_share.set(max(int(_USABLE_MEMORY * memory_limit - _PROCESS_BYTES) // threads, _LEAST_SHARE))
