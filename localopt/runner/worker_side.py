"""What a worker does with some chunks: decode, check, score and measure."""

import functools
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from localopt.datasets.base import Chunk, Model, Training
from localopt.measures.base import Divided, Measure, Setup
from localopt.measures.registry import COUNTING, READING
from localopt.store.models import packed, unpacked
from localopt.store.shelf import repeated
from localopt.trees.counting.count import count_optima
from localopt.trees.counting.stepping import memory_share
from localopt.trees.theorem import tight_scores

_SECONDS = 2.0
"""After so long, a task hands back the rest of its sentences, for the client to share out."""
_SLICE_SECONDS = 0.1
_SLICE_BYTES = 2**20
_LARGEST_SLICE = 1024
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


class Job(NamedTuple):
    chunk: Chunk
    requests: list[Request]

    def take(self, places: Sequence[int]) -> "Job":
        requests = (request._replace(wanted=request.wanted[places]) for request in self.requests)
        return Job(self.chunk.take(places), [request for request in requests if request.wanted.any()])


@dataclass
class Outcome:
    rows: dict[str, pa.Table] = field(default_factory=dict)
    """By measure, with their keys."""
    done: list[int] = field(default_factory=list)
    """For each job that was begun, how many of its sentences were dealt with."""
    divided: list[tuple[int, int, Divided]] = field(default_factory=list)
    failed: list[tuple[int, int, int, str]] = field(default_factory=list)
    """Both start with the number of the job and that of its request."""
    n_branches: int = 0


def prepare_worker(memory_limit: int | None, threads: int) -> None:
    if memory_limit:
        memory_share.set(max(int(_USABLE_MEMORY * memory_limit - _PROCESS_BYTES) // threads, _LEAST_SHARE))
    _load_counter()


@functools.cache
def _load_counter() -> None:
    """Before the first task's clock starts."""
    count_optima(tight_scores(3))


def train(training: Training) -> bytes:
    return packed(training.fit())


@functools.lru_cache(maxsize=2)
def _model(content: bytes) -> Model:
    return unpacked(content)


def do_jobs(jobs: list[Job], always_divide: bool, packed_model: bytes | None = None) -> Outcome:
    model = _model(packed_model) if packed_model else None
    outcome, deadline, size = Outcome(), time.monotonic() + _SECONDS, 8
    tables: dict[str, list[pa.Table]] = defaultdict(list)
    for number, (chunk, requests) in enumerate(jobs):
        done = 0
        while done < len(chunk) and (time.monotonic() < deadline or not number + done):
            started, places = (
                time.monotonic(),
                range(done, min(done + min(size, _SLICE_BYTES // (chunk.weight + 1) + 1), len(chunk))),
            )
            sentences = chunk.take(places).sentences(model)
            for index, (measure, key, setup, wanted) in enumerate(requests):
                own = zip(sentences, wanted[places].tolist(), strict=True)
                if chosen := [
                    s
                    for s, is_wanted in own
                    if is_wanted and (s.error is None or measure.name == READING.name)
                ]:
                    rows, divided, failed = measure.run(chosen, setup, always_divide)
                    tables[measure.name].append(rows.append_column("key", repeated(key, len(rows))))
                    outcome.divided += [(number, index, item) for item in divided]
                    outcome.failed += [(number, index, *item) for item in failed]
            done = places.stop
            size = (
                min(4 * size, _LARGEST_SLICE)
                if time.monotonic() - started < _SLICE_SECONDS
                else max(size // 2, 1)
            )
        outcome.done.append(done)
    outcome.rows = {
        name: pa.concat_tables(own).unify_dictionaries().combine_chunks() for name, own in tables.items()
    }
    if COUNTING.name in outcome.rows:
        outcome.n_branches = (
            pc.sum(pc.list_value_length(outcome.rows[COUNTING.name]["branches"])).as_py() or 0
        )
    return outcome


def receipt_facts(outcome: Outcome) -> dict[str, Any]:
    """A task is named after the first measure that it gave rows for, with counting first and reading last."""
    sizes = Counter({name: len(rows) for name, rows in outcome.rows.items() if len(rows)})
    kind = min(
        sizes,
        key=lambda name: (name != COUNTING.name, name == READING.name, name == "root"),
        default=READING.name,
    )
    return {"kind": kind, "n_sentences": sizes[kind], "n_branches": outcome.n_branches}
