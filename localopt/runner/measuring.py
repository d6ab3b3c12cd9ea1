"""What a task does with some sentences: read, check and measure them, or count their branches."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.base import Chunk, Model
from localopt.datasets.sentence import Sentence
from localopt.errors import BadSentence, in_dataset
from localopt.executors.tasks import current_task
from localopt.jit.activity import working_clock
from localopt.measures.base import BranchResult, Divided, Measure, Setup
from localopt.measures.registry import COUNTING, READING
from localopt.store.models import unpacked
from localopt.store.results import schema_of
from localopt.store.rows import RowFile, encode_rows, repeated
from localopt.trees.first_order.counting.stepping import memory_share

_SECONDS = 2.0
"""After so long, a task hands back the rest of its work, for the client to share out."""

_SLICE_SECONDS = 0.1
_SLICE_BYTES = 2**20
_FIRST_SLICE, _LARGEST_SLICE = 16, 1024

_ROWS_FOR_A_FILE = 500
"""Fewer rows go to the client as they are, so that it can put those of several tasks into one file."""

_PROCESS_BYTES = 350 * 10**6
_USABLE_MEMORY = 0.75
"""Of a worker's limit. By default Dask pauses it at 0.8."""
_LEAST_SHARE = 2**26


class Request(NamedTuple):
    """One measure under one setting."""

    measure: Measure
    key: str
    setup: Setup
    wanted: np.ndarray
    """For each sentence of the chunk or, while it is planned, of the input."""
    trial: int
    """The number of the first trial that asked for it."""


class Assignment(NamedTuple):
    """Some sentences of one input, with all that is wanted of them."""

    dataset: str
    """Its name in the config."""
    chunk: Chunk
    requests: list[Request]
    worth: float = 0.0
    """How many of the run's sentences each of these finishes. Several trials may share it."""

    def take(self, places: Sequence[int]) -> "Assignment":
        requests = (request._replace(wanted=request.wanted[places]) for request in self.requests)
        return self._replace(
            chunk=self.chunk.take(places), requests=[own for own in requests if own.wanted.any()]
        )


class MeasuringOptions(NamedTuple):
    always_divide: bool = False
    """Whether every top-level branch gets a task of its own."""
    encode_files: bool = False
    """Whether the rows are going to a disk."""


@dataclass
class Outcome:
    """What a task of assignments gives back."""

    rows: dict[str, pa.Table | RowFile] = field(default_factory=dict)
    """By measure."""
    n_rows: dict[str, int] = field(default_factory=dict)
    n_branches: int = 0
    done: list[int] = field(default_factory=list)
    """For each assignment, how many of its sentences were dealt with. The others are handed back."""
    divided: list[tuple[int, int, Divided]] = field(default_factory=list)
    """The number of the assignment, that of its request, and the sentence."""
    failed: list[tuple[int, int, int, str]] = field(default_factory=list)
    """The number of the assignment, that of its request, the sentence's position, and the reason."""
    refused: list[tuple[int, str, str]] = field(default_factory=list)
    """For each sentence that has no usable scores: the number of its trial, its id, and the reason."""


def prepare_worker(memory_limit: int | None, threads: int) -> None:
    """Give each of a worker's threads its share of the memory."""
    if memory_limit:
        memory_share.set(max(int(_USABLE_MEMORY * memory_limit - _PROCESS_BYTES) // threads, _LEAST_SHARE))


@functools.lru_cache(maxsize=2)
def cached_model(content: bytes) -> Model:
    return unpacked(content)


def measure_all(
    assignments: list[Assignment], options: MeasuringOptions, packed_model: bytes | None = None
) -> Outcome:
    """Work through the sentences in slices, which grow while they are quick, until time is up."""
    model = cached_model(packed_model) if packed_model else None
    outcome, tables = Outcome(), defaultdict[Measure, list[pa.Table]](list)
    deadline, size = working_clock() + _SECONDS, _FIRST_SLICE
    for number, (dataset, chunk, requests, _) in enumerate(assignments):
        done, most = 0, 1 if chunk.one_at_a_time else _SLICE_BYTES // (chunk.weight + 1) + 1
        while done < len(chunk) and (working_clock() < deadline or number == done == 0):
            started, places = working_clock(), np.arange(done, min(done + min(size, most), len(chunk)))
            with in_dataset(dataset):
                sentences = chunk.take(places.tolist()).sentences(model)
            for index, request in enumerate(requests):
                wanted = [sentences[place] for place in np.flatnonzero(request.wanted[places]).tolist()]
                tables[request.measure] += _measure(wanted, request, options, outcome, (number, index))
            done += len(places)
            was_quick = working_clock() - started < _SLICE_SECONDS
            size = min(4 * size, _LARGEST_SLICE) if was_quick else max(size // 2, 1)
        outcome.done.append(done)
    for measure, own in tables.items():
        if own:
            _add_rows(outcome, measure, own, options)
    return outcome


def _measure(
    sentences: list[Sentence],
    request: Request,
    options: MeasuringOptions,
    outcome: Outcome,
    place: tuple[int, int],
) -> list[pa.Table]:
    """The rows of one request, if there are any. All else that it gives goes into the outcome."""
    if request.measure.name == READING.name:
        outcome.refused += [(request.trial, own.sentence_id, own.error) for own in sentences if own.error]
    else:
        sentences = [sentence for sentence in sentences if sentence.error is None]
    if not sentences:
        return []
    rows, divided, failed = request.measure.run_on_each(sentences, request.setup, options.always_divide)
    outcome.divided += [(*place, sentence) for sentence in divided]
    outcome.failed += [(*place, position, reason) for position, reason in failed]
    return [rows.add_column(0, "key", repeated(request.key, len(rows)))]


def _add_rows(outcome: Outcome, measure: Measure, tables: list[pa.Table], options: MeasuringOptions) -> None:
    rows = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    rows = pa.Table.from_arrays(
        [*rows.columns, repeated(current_task.get(), len(rows))], schema=schema_of(measure)
    )
    is_a_file = options.encode_files and len(rows) >= _ROWS_FOR_A_FILE
    outcome.rows[measure.name] = encode_rows(rows, measure.index_columns) if is_a_file else rows
    outcome.n_rows[measure.name] = len(rows)
    if measure.name == COUNTING.name:
        outcome.n_branches = pc.sum(pc.list_value_length(rows["branches"])).as_py() or 0


class CountedBranch(NamedTuple):
    result: BranchResult | BadSentence
    started: float
    seconds: float


def count_branches(works: list[Callable[[], BranchResult]]) -> list[CountedBranch]:
    """Count some branches in turn, until all are done or time is up."""
    counted, deadline = list[CountedBranch](), working_clock() + _SECONDS
    for work in works:
        if counted and working_clock() > deadline:
            break
        started, clock = time.time(), working_clock()
        try:
            result: BranchResult | BadSentence = work()
        except BadSentence as error:
            result = error
        counted.append(CountedBranch(result, started, working_clock() - clock))
    return counted
