"""Measure how a run speeds up with many Dask workers, by simulating them on one machine.

The code that makes tasks and stores their results is the real code, and so is Dask's scheduler. Each sentence
of `rbg_en` is first counted and timed once. A simulated worker then sleeps for that time, and returns the
recorded result. A sweep repeats those scores in many trials, to make enough work.

The arguments are `count.max_states`, the number of workers, and optionally the seconds of work for each.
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
import psutil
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
from localopt.measures import count_rows
from localopt.measures.base import Divided
from localopt.measures.registry import COUNTING, MEASURES
from localopt.runner import tasks
from localopt.runner.checking import Checker
from localopt.runner.experiment import prepare
from localopt.runner.run_log import SilentLog
from localopt.store.rows import repeated

_SECONDS_PER_WORKER = 30
"""The default amount of work for each simulated worker, which gives 64 workers over half an hour in all."""


class Recording(NamedTuple):
    """The measured times and the results of a trial's sentences, which simulated workers play back."""

    seconds: np.ndarray
    """The time that each sentence took. For one that was split into branches, their times are left out."""
    branch_seconds: dict[int, dict[int, float]]
    """The time of each top-level branch of the split sentences, by sentence position and branch number."""
    rows: dict[str, pa.Table]
    """The results of all the sentences, as one table for each kind of result, such as the counts."""
    divided: dict[int, Divided]
    """The sentences that were costly enough to be split into top-level branches, by position.

    In each of them, `finished` holds every branch's result, and the functions in `branches` only sleep and
    then return that result.
    """

    def whole_seconds(self) -> np.ndarray:
        """Return the total time of each sentence, including that of its separately counted branches."""
        seconds = self.seconds.copy()
        for position, of_branches in self.branch_seconds.items():
            seconds[position] += sum(of_branches.values())
        return seconds


def replay_branch(seconds: float, result: Any) -> Any:
    """Simulate counting one branch: sleep for its recorded time, and return its recorded result."""
    time.sleep(seconds)
    return result


def record(config: dict[str, Any]) -> Recording:
    """Compute each sentence of a one-trial config on its own, and return the times and the results.

    The time of a trivial sentence (the 25th percentile) is subtracted from every sentence's time. It is the
    overhead of a separate call, which the sentences of a real task share.
    """
    experiment, inputs = prepare(config, "unused"), Inputs(Path())
    checker = Checker(Executor(SilentLog()))
    (trial,) = checker.check(experiment.open(inputs)[0])
    keys = trial.record.keys
    wanted = {measure: np.ones(1, bool) for measure in MEASURES if measure.name in keys}
    current_task.set("recorded")
    localopt.count_optima(localopt.tight_scores(60), max_states=3)  # This loads the compiled code.
    chunk = trial.chunk(np.arange(trial.record.listed)).read_here(None)

    def measure(position: int) -> tasks.ChunkRows:
        return tasks.measure_chunk(chunk[position : position + 1], wanted, keys, trial.setup, 0.0)

    measure(0)
    seconds, outcomes = zip(
        *(timed(functools.partial(measure, position)) for position in range(len(chunk))), strict=True
    )
    tables = {
        name: [outcome.rows[name].drop_columns(["key", "task"]) for outcome in outcomes] for name in keys
    }
    divided, branch_seconds = {}, {}
    for sentence in (item for outcome in outcomes for item in outcome.divided):
        timings = {number: timed(work) for number, work in sentence.branches.items()}
        branch_seconds[sentence.position] = {number: timing[0] for number, timing in timings.items()}
        finished = {number: timing[1] for number, timing in timings.items()}
        replays: dict[int, Any] = {
            number: functools.partial(replay_branch, *timing) for number, timing in timings.items()
        }
        divided[sentence.position] = sentence._replace(branches=replays, finished=finished)
        row = sentence.join({number: counted.result for number, counted in finished.items()})
        tables[COUNTING.name].append(count_rows.as_table([dict(row)]))
    rows = {
        name: pa.concat_tables(parts).sort_by("position").combine_chunks() for name, parts in tables.items()
    }
    own_seconds = np.maximum(np.array(seconds) - np.percentile(seconds, 25), 0)
    return Recording(own_seconds, branch_seconds, rows, divided)


def replay(
    recording: Recording,
    chunk: Chunk,
    wanted: Any,
    keys: dict[str, str],
    setup: object,
    seconds_for_branches: float,
) -> tasks.ChunkRows:
    """Simulate `tasks.measure_chunk`: sleep for the sentences' recorded time, and return their recorded rows.

    Like the real function, this stops when the task's time is up, and leaves the remaining sentences and
    branches to other tasks.
    """
    result, elapsed = tasks.ChunkRows(), 0.0
    for position, seconds in zip(
        chunk.positions.tolist(), recording.seconds[chunk.positions].tolist(), strict=True
    ):
        elapsed += seconds
        result.n_done += 1
        if position in recording.divided:
            sentence, finished = recording.divided[position], {}
            for number, of_branch in recording.branch_seconds[position].items():
                if elapsed < seconds_for_branches:
                    finished[number] = sentence.finished[number]
                    elapsed += of_branch
            if len(finished) < len(sentence.branches):
                result.divided.append(sentence._replace(finished=finished))
        if elapsed > tasks.TASK_SECONDS:
            break
    for measure, flags in wanted.items():
        positions = chunk.positions[: result.n_done][flags[: result.n_done]]
        if measure.name == COUNTING.name:
            positions = np.setdiff1d(positions, [sentence.position for sentence in result.divided])
        rows = recording.rows[measure.name].take(positions)
        rows = rows.add_column(0, "key", repeated(keys[measure.name], len(rows)))
        result.rows[measure.name] = rows.append_column("task", repeated(current_task.get(), len(rows)))
    time.sleep(elapsed)
    return result


def serve(address: str, n_workers: int, recording: bytes) -> None:
    """Run `n_workers` simulated Dask workers in this one process, for the scheduler at `address`.

    `recording` is the pickled `Recording` of the times and results that they play back.
    """
    tasks.measure_chunk = functools.partial(replay, pickle.loads(recording))
    logging.disable(logging.CRITICAL)
    dask.config.set(CLIENT_SETTINGS)

    async def start() -> None:
        options = {"nthreads": 1, "host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "memory_limit": 0}
        workers = [await Worker(address, **options) for _ in range(n_workers)]
        await workers[0].finished()

    asyncio.run(start())


@contextlib.contextmanager
def simulated_cluster(n_workers: int, recording: Recording) -> Iterator[tuple[Client, psutil.Process]]:
    """Start a Dask scheduler with simulated workers, and yield its client and the workers' one process."""
    options = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "silence_logs": logging.CRITICAL}
    with dask.config.set(CLIENT_SETTINGS), LocalCluster(n_workers=0, **options) as cluster:
        arguments = cluster.scheduler_address, n_workers, pickle.dumps(recording)
        process = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
        process.start()
        try:
            with Client(address_in_process(cluster), set_as_default=False) as client:
                client.wait_for_workers(n_workers)
                yield client, psutil.Process(process.pid)
        finally:
            process.kill()


def timed_run(config: dict[str, Any], client: Client) -> tuple[float, float, int]:
    """Run a config, and return the wall time, this process's CPU time and the number of rows in `run.tasks`.

    Both Dask's client and its scheduler run in this process, so the CPU time covers both.
    """
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        start = time.process_time()
        wall, run = timed(lambda: localopt.run(config, folder, client, report=False))
        return wall, time.process_time() - start, len(run.tasks)


def main(max_states: int, n_workers: int, seconds_per_worker: int = _SECONDS_PER_WORKER) -> None:
    """Time a sweep on simulated workers, and print how many times faster it is than one worker would be."""
    config = {"datasets": {"p": score_dataset("rbg_en")}, "count": {"max_states": max_states}}
    recording = record(config)
    one_sentence = {"datasets": {"t": {"kind": "tight", "lengths": [3]}}}
    n_trials = math.ceil(seconds_per_worker * n_workers / recording.whole_seconds().sum())
    sweep = {"grid": {"datasets.p.root_bias": [1e-12 * trial for trial in range(n_trials)]}}
    with simulated_cluster(n_workers, recording) as (client, simulation):
        fixed = min(timed_run(one_sentence, client)[0] for _ in range(2))
        cpu_before = sum(simulation.cpu_times()[:2])
        wall, cpu, n_tasks = timed_run(config | {"sweep": sweep}, client)
        cpu_of_simulation = sum(simulation.cpu_times()[:2]) - cpu_before
    work = n_trials * recording.whole_seconds().sum()
    print(
        f"{n_workers} workers: {work / 60:.1f} minutes of work in {n_tasks:,} task records "
        f"took {wall - fixed:.1f} s, which is {work / (wall - fixed):.1f} times as fast. The client was "
        f"busy {cpu / wall:.0%} of the time, and the simulation's process {cpu_of_simulation / wall:.0%}"
    )


if __name__ == "__main__":
    # Import this file under its real name, since that is where workers look for its pickled functions.
    from experiments import many_workers

    many_workers.main(*map(int, sys.argv[1:]))
