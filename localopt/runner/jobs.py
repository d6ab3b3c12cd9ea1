"""What a task does with some chunks: read, decode, check, score and measure them."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.base import Chunk, Model
from localopt.datasets.sentence import Sentence
from localopt.executors.tasks import current_task
from localopt.jit.activity import working_clock
from localopt.measures.base import Divided, Measure, Setup
from localopt.measures.registry import COUNTING, READING
from localopt.store.models import unpacked
from localopt.store.parts import FinishedPart, finish_part, repeated
from localopt.store.results import schema_of
from localopt.trees.first_order.counting.stepping import memory_share

_SECONDS = 2.0
"""After so long, a task hands back the rest of its sentences, for the client to share out."""
_SLICE_SECONDS = 0.1
_SLICE_BYTES = 2**20
_FIRST_SLICE, _LARGEST_SLICE = 16, 1024
_ROWS_FOR_A_PART = 500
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


class Job(NamedTuple):
    chunk: Chunk
    requests: list[Request]

    def take(self, places: Sequence[int]) -> "Job":
        requests = (request._replace(wanted=request.wanted[places]) for request in self.requests)
        return Job(self.chunk.take(places), [request for request in requests if request.wanted.any()])


class JobOptions(NamedTuple):
    always_divide: bool = False
    """Whether every top-level branch gets a task of its own."""
    finish_parts: bool = False
    """Whether the rows are going to a disk."""


@dataclass
class Outcome:
    """What a task gives back."""

    rows: dict[str, pa.Table | FinishedPart] = field(default_factory=dict)
    """By measure."""
    n_rows: dict[str, int] = field(default_factory=dict)
    n_branches: int = 0
    done: list[int] = field(default_factory=list)
    """For each job, how many of its sentences were dealt with. The others are handed back."""
    divided: list[tuple[int, int, Divided]] = field(default_factory=list)
    """The number of the job, that of its request, and the sentence."""
    failed: list[tuple[int, int, int, str]] = field(default_factory=list)
    """The number of the job, that of its request, the sentence's position, and the reason."""
    refused: list[tuple[int, str, str]] = field(default_factory=list)
    """For each sentence that has no usable scores: the number of its trial, its id, and the reason."""


def prepare_worker(memory_limit: int | None, threads: int) -> None:
    """Give each of a worker's threads its share of the memory."""
    if memory_limit:
        memory_share.set(max(int(_USABLE_MEMORY * memory_limit - _PROCESS_BYTES) // threads, _LEAST_SHARE))


def with_bytes(jobs: list[Job]) -> list[Job]:
    return [Job(job.chunk.with_bytes(), job.requests) for job in jobs]


@functools.lru_cache(maxsize=2)
def cached_model(content: bytes) -> Model:
    return unpacked(content)


def do_jobs(jobs: list[Job], options: JobOptions, packed_model: bytes | None = None) -> Outcome:
    """Work through the jobs in slices, which grow while they are quick, until all are done or time is up."""
    model = cached_model(packed_model) if packed_model else None
    measurer, deadline, size = _Measurer(options), working_clock() + _SECONDS, _FIRST_SLICE
    for number, (chunk, requests) in enumerate(with_bytes(jobs)):
        done, most = 0, 1 if chunk.one_at_a_time else _SLICE_BYTES // (chunk.weight + 1) + 1
        while done < len(chunk) and (working_clock() < deadline or number == done == 0):
            started, places = working_clock(), np.arange(done, min(done + min(size, most), len(chunk)))
            sentences = chunk.take(places.tolist()).sentences(model)
            for index, request in enumerate(requests):
                wanted = [sentences[place] for place in np.flatnonzero(request.wanted[places]).tolist()]
                measurer.measure(wanted, request, number, index)
            done += len(places)
            was_quick = working_clock() - started < _SLICE_SECONDS
            size = min(4 * size, _LARGEST_SLICE) if was_quick else max(size // 2, 1)
        measurer.outcome.done.append(done)
    return measurer.finish()


class _Measurer:
    """Gathers the outcome of one task."""

    def __init__(self, options: JobOptions) -> None:
        self.outcome, self._options = Outcome(), options
        self._tables: dict[Measure, list[pa.Table]] = defaultdict(list)

    def measure(self, sentences: list[Sentence], request: Request, job: int, index: int) -> None:
        measure, outcome = request.measure, self.outcome
        if measure.name == READING.name:
            outcome.refused += [(request.trial, own.sentence_id, own.error) for own in sentences if own.error]
        else:
            sentences = [sentence for sentence in sentences if sentence.error is None]
        if not sentences:
            return
        rows, divided, failed = measure.run(sentences, request.setup, self._options.always_divide)
        self._tables[measure].append(rows.add_column(0, "key", repeated(request.key, len(rows))))
        outcome.divided += [(job, index, sentence) for sentence in divided]
        outcome.failed += [(job, index, position, reason) for position, reason in failed]

    def finish(self) -> Outcome:
        outcome = self.outcome
        for measure, tables in self._tables.items():
            rows = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
            rows = pa.Table.from_arrays(
                [*rows.columns, repeated(current_task.get(), len(rows))], schema=schema_of(measure)
            )
            is_a_part = self._options.finish_parts and len(rows) >= _ROWS_FOR_A_PART
            outcome.rows[measure.name] = finish_part(rows, measure.index_columns) if is_a_part else rows
            outcome.n_rows[measure.name] = len(rows)
            if measure.name == COUNTING.name:
                outcome.n_branches = pc.sum(pc.list_value_length(rows["branches"])).as_py() or 0
        return outcome
