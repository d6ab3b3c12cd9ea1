"""What lets one client keep many workers busy."""

import fcntl
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from localopt.executors.bundles import bundle_seconds, next_bundle
from localopt.runner.jobs import Job

from localopt.executors.tasks import Task, TaskQueue, TaskRecord, attempt
from localopt.runner import file_tasks, jobs, task_sizer
from localopt.store import parts
from tests.datasets.formats import write
from tests.helpers import assert_same_tables, noise
from tests.oracle import random_scores

FEW = str(Path(__file__).parents[1] / "fixtures/format-1/few.conllu")


@pytest.mark.parametrize("form", ["npz", "npz-batch", "jsonl", "parquet-long", "csv-long"])
def test_workers_digest_list_split_and_read_the_inputs(tmp_path, run_here, client, monkeypatch, form):
    matrices = {f"s{index}": random_scores(4, index) for index in range(40)}
    datasets = {"p": {"kind": "scores", "path": write(tmp_path, form, matrices, [4] * 40)}}
    expected = run_here("expected", datasets=datasets)
    monkeypatch.setattr(file_tasks, "_SECONDS_WORTH_A_CLUSTER", 0)
    monkeypatch.setattr("localopt.datasets.catalog.LARGE_INPUT", 0)
    for reader in ("localopt.datasets.inputs.fingerprint", "localopt.datasets.splitting.list_files"):
        monkeypatch.setattr(reader, lambda *_: pytest.fail("the client read an input"))
    run = run_here(client=client, datasets=datasets)
    assert_same_tables(run.folder, expected.folder)
    assert not (run.folder / "scratch").exists()


def test_workers_return_finished_parts(run_here, client, monkeypatch):
    """On a busy machine a task may hand work back. Only the rows of small tasks are left to the client."""
    monkeypatch.setattr("localopt.runner.task_sizer._FIRST_TASK", 1000)
    monkeypatch.setattr(parts, "_MOST_SMALL_PARTS", 1000)
    encoded, finish = [], parts.encode_rows
    monkeypatch.setattr(parts, "encode_rows", lambda rows, index: encoded.append(rows) or finish(rows, index))
    run = run_here(client=client, datasets={"n": noise(4000, [3])})
    in_small_tasks = run.tasks.n_sentences[run.tasks.n_sentences < jobs._ROWS_FOR_A_PART].sum()
    counts_encoded = sum(len(rows) for rows in encoded if "optima" in rows.column_names)
    assert encoded and counts_encoded == in_small_tasks < len(run.sentences) == 4000


def test_arrow_shares_numpys_allocator_during_a_run_and_gets_its_own_back(run_here, client, monkeypatch):
    def allocator():
        return pa.default_memory_pool().backend_name

    before, during = allocator(), []
    monkeypatch.setattr("localopt.runner.folder_run.release_memory", lambda: during.append(allocator()))
    run_here(client=client, datasets={"n": noise(5, [3])})
    assert during == ["system"] and allocator() == before
    assert set(client.run(allocator).values()) == {"system"}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_workers_that_see_no_input_are_sent_it_in_small_tasks(tmp_path, run_here, client, monkeypatch):
    matrices = {f"s{index}": random_scores(9, index) for index in range(400)}
    path, private = write(tmp_path, "npz", matrices, []), tmp_path / "private.npz"
    expected = run_here("expected", datasets={"p": {"kind": "scores", "path": path}})
    monkeypatch.setattr(task_sizer, "CHUNK_BYTES", 20 * matrices["s0"].nbytes)
    with open(path) as file, open(fcntl.fcntl(file, fcntl.F_DUPFD, 900)) as only_open_here:
        private.symlink_to(f"/proc/self/fd/{only_open_here.fileno()}")
        run = run_here(client=client, datasets={"p": {"kind": "scores", "path": private}})
    assert_same_tables(run.folder, expected.folder)
    assert run.tasks.n_sentences.max() <= 20


def test_a_task_waits_only_for_its_own_model(run_here, client):
    slow = {"kind": "treebank", "train": FEW, "path": FEW, "epochs": 2000}
    tasks = run_here(client=client, datasets={"slow": slow, "n": noise()}).tasks
    (training,) = tasks[tasks.kind == "train"].itertuples()
    trained = training.started + pd.Timedelta(seconds=training.seconds)
    counting = tasks[tasks.kind == "count"]
    assert (
        counting.started[counting.dataset == "n"].min()
        < trained
        < counting.started[counting.dataset == "slow"].min()
    )


def test_the_longest_waiting_task_goes_first():
    queue = TaskQueue()
    queue.add(Task(print, print, print, about, seconds) for about, seconds in [("a", 1), ("b", 9), ("c", 1)])
    assert [queue.pop().about for _ in range(3)] == ["b", "a", "c"] and queue.pop() is None


def test_short_branches_travel_together_and_a_bad_one_still_fails_alone():
    results, failures, queue = {}, [], TaskQueue()

    def branch(number):
        def on_result(result, record):
            results[record.task] = result

        return Task(lambda: 12 // number, on_result, failures.append, str(number), 0.4, may_be_bundled=True)

    queue.add(map(branch, [1, 2, 0, 3, 4]))
    for n_sent, task in enumerate(iter(lambda: next_bundle(queue, seconds=1.0), None), 1):
        queue.settle(task, *attempt("", task.work), TaskRecord(str(n_sent), "worker", 0, 0))
    assert sorted(results.values()) == [3, 4, 6, 12] and {"1-0", "1-1"} < results.keys()
    assert len(failures) == 1 and "ZeroDivisionError" in failures[0]


def short_branches(n_tasks):
    return [Task(int, print, print, "a branch", 0.125, may_be_bundled=True) for _ in range(n_tasks)]


@pytest.mark.parametrize(("n_tasks", "threads", "bundled"), [(60, 64, 1), (640, 64, 10), (640, 2, 1)])
def test_bundles_leave_no_thread_without_work(n_tasks, threads, bundled):
    queue = TaskQueue()
    queue.add(short_branches(n_tasks))
    next_bundle(queue, bundle_seconds(queue, threads))
    assert queue.tasks_left() == n_tasks - bundled


def test_a_few_short_branches_wait_for_more_while_there_is_other_work():
    queue = TaskQueue()
    queue.add(short_branches(2))
    queue.add([Task(int, print, print, "sentences"), Task(int, print, print, "more sentences")])
    assert next_bundle(queue, seconds=1.0).about == "sentences"
    queue.add(short_branches(7))
    assert next_bundle(queue, seconds=1.0).about == "a branch, with 7 more"
    assert [next_bundle(queue, seconds=1.0).about for _ in range(2)] == ["more sentences", "a branch"]


@pytest.mark.parametrize(("seconds_left_per_thread", "n_batches"), [(0.0, 8), (6.0, 2), (60.0, 1)])
def test_work_that_is_handed_back_is_cut_small_only_near_the_end(seconds_left_per_thread, n_batches):
    half_a_second = task_sizer.PlannedJob(Job(chunk=range(5), requests=[]), need=None, worth=1.0)
    batches = task_sizer.divide_rest([half_a_second] * 8, 0.1, seconds_left_per_thread)
    assert len(batches) == n_batches and sum(map(len, batches)) == 8


def test_bundled_branches_give_the_same_tables_and_a_record_each(run_here, client, monkeypatch):
    monkeypatch.setattr("localopt.executors.dask.dispatch.bundle_seconds", lambda queue, threads: 60)
    datasets = {"n": noise(12, [9], root_bias=-9.0)}
    run = run_here(client=client, datasets=datasets, cluster={"split": "always"})
    assert run.tasks.task.str.endswith("-1").any() and (run.tasks.n_branches == 1).sum() == len(run.branches)
    assert_same_tables(run.folder, run_here("alone", datasets=datasets).folder)
