"""A worker that pauses or freezes ends in finished tables or a clear error, on every kind of cluster."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import localopt
from localopt.config.schema import ClusterSettings
from localopt.executors.dask.connection import connect
from localopt.executors.dask.dispatch import _answers
from tests.executors.stand_ins import QUICK, queue_config, scheduler, worker
from tests.helpers import COMMAND, assert_same_tables, cli, noise, preloading, started, wait_for, write_config

pytestmark = pytest.mark.processes

DATASETS = {"noise": noise(20, [12])}
TIMEOUT = {"timeout": 10, "split": "always", "timeouts": QUICK}

# Workers load this. The first to begin a task gets into trouble.
TROUBLE = """
import os, pathlib, signal, time
from distributed import Status, get_worker
from localopt.runner import tasks

honest = vars(tasks).setdefault("honest", tasks.measure_chunk)  # Dask loads this file twice.
folder = pathlib.Path({folder!r})

def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)

def pause():
    worker = get_worker()
    worker.memory_manager.memory_pause_fraction = 1e-9
    worker.loop.add_callback(setattr, worker, "status", Status.paused)
    time.sleep(600)  # Its task can end only on another worker.

def troubled(*arguments):
    try:
        (folder / "troubled").mkdir()
    except FileExistsError:
        return honest(*arguments)
    (folder / "troubled/address").write_text(get_worker().address)
    {trouble}()

tasks.measure_chunk = troubled
"""


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return localopt.run({"datasets": DATASETS}, tmp_path_factory.mktemp("expected"), report=False).folder


@contextlib.contextmanager
def cluster(kind, folder, env, workers):
    """The config of a run on it."""
    if kind == "queue":
        yield queue_config(folder, workers=workers, datasets=DATASETS, cluster=TIMEOUT | {"timeout": 20})
    elif kind == "local":
        yield write_config(folder / "c.toml", datasets=DATASETS, cluster=TIMEOUT | {"workers": workers})
    else:
        with scheduler(folder) as (address, _), contextlib.ExitStack() as stack:
            for number in range(workers):
                stack.enter_context(worker(address, folder / f"{number}.log", env))
            wait_for(lambda: (folder / "scheduler.log").read_text().count("Register worker") == workers)
            yield write_config(
                folder / "c.toml", datasets=DATASETS, cluster=TIMEOUT | {"kind": kind, "address": address}
            )


def run_with(trouble, kind, workers, folder):
    env = preloading(folder / "trouble.py", TROUBLE.format(folder=str(folder), trouble=trouble))
    with cluster(kind, folder, env, workers) as config:
        arguments = ["run", config, "--out", folder / "out", "--no-report"]
        if kind == "local":  # A session of its own makes sure that a frozen worker ends with the test.
            with started([*COMMAND, *arguments], folder / "log", env) as run:
                status = run.wait(150)
            log = (folder / "log").read_text()
        else:
            result = cli(*arguments, env=env)
            status, log = result.exit_code, result.output
    assert (folder / "troubled").exists()
    assert "Traceback" not in log
    workers = set(localopt.load_run(folder / "out").tasks.worker)
    assert (folder / "troubled/address").read_text() not in workers
    return status, log


@pytest.mark.parametrize("kind", ["local", "scheduler", "queue"])
def test_a_frozen_workers_tasks_move(tmp_path, slurm, expected, kind):
    status, log = run_with("freeze", kind, 2, tmp_path)
    assert status == 0, log
    assert "frozen or cut off, so tasks are moved" in log, log
    assert_same_tables(tmp_path / "out", expected)


@pytest.mark.parametrize("kind", ["local", "queue"])
def test_a_paused_workers_tasks_move(tmp_path, slurm, expected, kind):
    status, log = run_with("pause", kind, 2, tmp_path)
    assert status == 0, log
    assert "paused by Dask" in log, log
    assert "so tasks are moved" in log, log
    assert_same_tables(tmp_path / "out", expected)


@pytest.mark.parametrize("trouble", ["pause", "freeze"])
def test_a_job_is_submitted_when_the_last_task_is_stuck_and_the_spare_jobs_are_gone(tmp_path, slurm, trouble):
    env = preloading(tmp_path / "trouble.py", TROUBLE.format(folder=str(tmp_path), trouble=trouble))
    settings = {"timeout": 30, "timeouts": QUICK | {"idle": 0.1, "paused": 3.0}}
    config = queue_config(tmp_path, workers=2, datasets={"noise": noise(1, [5])}, cluster=settings)
    result = cli("run", config, "--out", tmp_path / "out", "--no-report", env=env)
    assert result.exit_code == 0, result.output
    run = localopt.load_run(tmp_path / "out")
    assert run.sentences.status.tolist() == ["exact"]
    assert (tmp_path / "troubled/address").read_text() not in set(run.tasks.worker)


def test_the_only_worker_pauses_for_memory_and_the_run_says_so_until_it_gives_up(tmp_path):
    out = tmp_path / "out"
    small = ["--nthreads", 4, "--memory-limit", "100MB"]
    with (
        scheduler(tmp_path) as (address, _),
        worker(address, tmp_path / "worker.log", arguments=small),
        ThreadPoolExecutor() as pool,
    ):
        wait_for(lambda: "Register worker" in (tmp_path / "scheduler.log").read_text())
        running = pool.submit(
            localopt.run,
            {
                "datasets": DATASETS,
                "cluster": TIMEOUT | {"kind": "scheduler", "address": address, "timeout": 5},
            },
            out,
        )
        wait_for(
            lambda: (
                running.done()
                or ((out / "progress.json").exists() and "paused" in (out / "progress.json").read_text())
            )
        )
        assert "Waiting for" in cli("status", out).stdout
        with pytest.raises(localopt.RunError, match="paused by Dask, near a memory limit of 100 MB"):
            running.result(60)
    assert "Nothing has finished for" in (out / "run.log").read_text()


def test_a_frozen_worker_does_not_cost_the_results_that_are_fetched_with_its_own():
    with connect(ClusterSettings(workers=2), None, Path(), print) as connection:
        client = connection.client
        (sound, _), (frozen, pid) = client.run(os.getpid).items()
        futures = [client.submit(abs, -n, workers=[each]) for n, each in enumerate([sound, frozen, sound])]
        client.gather(futures)
        os.kill(pid, signal.SIGSTOP)
        try:
            first, second, third = client.sync(_answers, futures, 1.5)
        finally:
            os.kill(pid, signal.SIGCONT)
    assert (first, type(second), third) == (0, TimeoutError, 2)
