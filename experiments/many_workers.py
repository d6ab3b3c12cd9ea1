"""A simulation of many workers on one machine.

The runner, the store and Dask's scheduler are the real ones. Each task is first run and timed once, on
`rbg_en`. The simulated workers then sleep for that time, and return the recorded result. The sweep repeats
those scores under many trials.

The arguments are `count.max_states` and the numbers of workers.
"""

import asyncio
import contextlib
import functools
import io
import logging
import math
import multiprocessing
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dask.config
import numpy as np
import pyarrow as pa
from distributed import Client, LocalCluster, Worker

import localopt
from experiments.common import score_dataset, timed
from localopt.datasets.checked import Chunk
from localopt.datasets.inputs import Inputs
from localopt.executors.dask.connection import address_in_process
from localopt.executors.dask.tuning import CLIENT_SETTINGS, LOOPBACK
from localopt.executors.executor import Executor
from localopt.executors.tasks import current_task
from localopt.measures.base import Divided
from localopt.measures.registry import COUNTING, MEASURES
from localopt.runner import tasks
from localopt.runner.checking import Checker
from localopt.runner.experiment import prepare
from localopt.runner.run_log import SilentLog
from localopt.store.rows import repeated

_RECORDED_SECONDS_PER_WORKER = 30
"""So 64 workers get more than half an hour of work."""


class Recording(NamedTuple):
    seconds: np.ndarray
    """For each sentence, without its branch tasks."""
    rows: dict[str, pa.Table]
    divided: dict[int, Divided]
    total_seconds: float


def replay_branch(seconds: float, result: Any) -> Any:
    time.sleep(seconds)
    return result


def record(config: dict[str, Any]) -> Recording:
    """Run each sentence alone. What a trivial one takes is the cost of being alone, and is left out."""
    experiment, inputs = prepare(config, "unused"), Inputs(Path())
    checker = Checker(Executor(SilentLog()))
    (trial,) = checker.check(experiment.open(inputs)[0])
    keys = trial.record.keys
    wanted = {measure: np.ones(1, bool) for measure in MEASURES if measure.name in keys}
    current_task.set("recorded")
    localopt.count_optima(localopt.tight_scores(60), max_states=3)  # This loads the kernels.
    chunk = trial.chunk(np.arange(trial.record.listed)).read_here(None)

    def measure(position: int) -> tasks.ChunkRows:
        return tasks.measure_chunk("p", chunk[position : position + 1], wanted, keys, trial.setup, False)

    measure(0)
    seconds, outcomes = zip(
        *(timed(functools.partial(measure, position)) for position in range(len(chunk))), strict=True
    )
    own_seconds = np.maximum(np.array(seconds) - np.percentile(seconds, 25), 0)
    divided, total = {}, float(own_seconds.sum())
    for sentence in (item for outcome in outcomes for item in outcome.divided):
        timings = {number: timed(work) for number, work in sentence.branches.items()}
        total += sum(branch_seconds for branch_seconds, _ in timings.values())
        replays: dict[int, Any] = {
            number: functools.partial(replay_branch, *timing) for number, timing in timings.items()
        }
        divided[sentence.position] = sentence._replace(branches=replays)
    rows = {
        name: pa.concat_tables(outcome.rows[name] for outcome in outcomes)
        .drop_columns(["key", "task"])
        .combine_chunks()
        for name in keys
    }
    return Recording(own_seconds, rows, divided, total)


def replay(
    recording: Recording, dataset: str, chunk: Chunk, wanted: Any, keys: dict[str, str], *_: object
) -> tasks.ChunkRows:
    """What `measure_chunk` would give, after as long. It too hands back the rest after two seconds."""
    ends = np.cumsum(recording.seconds[chunk.positions])
    result = tasks.ChunkRows(n_done=min(int(np.searchsorted(ends, 2)) + 1, len(chunk)))
    for measure, flags in wanted.items():
        positions = chunk.positions[: result.n_done][flags[: result.n_done]]
        rows = recording.rows[measure.name]
        rows = rows.filter(np.isin(rows["position"], positions))
        rows = rows.add_column(0, "key", repeated(keys[measure.name], len(rows)))
        result.rows[measure.name] = rows.append_column("task", repeated(current_task.get(), len(rows)))
        if measure.name == COUNTING.name:
            result.divided = [
                recording.divided[position] for position in recording.divided.keys() & positions.tolist()
            ]
    time.sleep(ends[result.n_done - 1])
    return result


def serve(address: str, n_workers: int, recording: bytes) -> None:
    """All simulated workers share this one process."""
    tasks.measure_chunk = functools.partial(replay, pickle.loads(recording))
    logging.disable(logging.CRITICAL)
    dask.config.set(CLIENT_SETTINGS)

    async def start() -> None:
        options = {"nthreads": 1, "host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "memory_limit": 0}
        workers = [await Worker(address, **options) for _ in range(n_workers)]
        await workers[0].finished()

    asyncio.run(start())


@contextlib.contextmanager
def simulated_cluster(n_workers: int, recording: Recording) -> Iterator[Client]:
    options = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "silence_logs": logging.CRITICAL}
    with dask.config.set(CLIENT_SETTINGS), LocalCluster(n_workers=0, **options) as cluster:
        arguments = cluster.scheduler_address, n_workers, pickle.dumps(recording)
        process = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
        process.start()
        try:
            with Client(address_in_process(cluster), set_as_default=False) as client:
                client.wait_for_workers(n_workers)
                yield client
        finally:
            process.kill()


def timed_run(config: dict[str, Any], client: Client) -> tuple[float, float, int]:
    """The wall time, the CPU time of the client with its scheduler, and the number of task records."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        start = time.process_time()
        wall, run = timed(lambda: localopt.run(config, folder, client, report=False))
        return wall, time.process_time() - start, len(run.tasks)


def main(max_states: int, sizes: list[int]) -> None:
    config = {"datasets": {"p": score_dataset("rbg_en")}, "count": {"max_states": max_states}}
    recording = record(config)
    one_sentence = {"datasets": {"t": {"kind": "tight", "lengths": [3]}}}
    for n_workers in sizes:
        n_trials = math.ceil(_RECORDED_SECONDS_PER_WORKER * n_workers / recording.total_seconds)
        sweep = {"grid": {"datasets.p.root_bias": [1e-12 * trial for trial in range(n_trials)]}}
        with simulated_cluster(n_workers, recording) as client:
            fixed = min(timed_run(one_sentence, client)[0] for _ in range(2))
            wall, cpu, n_tasks = timed_run(config | {"sweep": sweep}, client)
        work = n_trials * recording.total_seconds
        print(
            f"{n_workers} workers: {work / 60:.1f} minutes of work in {n_tasks:,} task records "
            f"took {wall - fixed:.1f} s, which is {work / (wall - fixed):.1f} times as fast. "
            f"The client was busy {cpu / wall:.0%} of the time",
            flush=True,
        )


if __name__ == "__main__":
    from experiments import many_workers  # Workers find the replayed functions under this name.

    many_workers.main(int(sys.argv[1]), list(map(int, sys.argv[2:])))
