"""What lets one client keep many workers busy."""

import fcntl
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from localopt.executors.tasks import Ended, Ending, TaskRecord, attempt
from localopt.runner import measuring, pace
from localopt.runner.backlog import Backlog
from localopt.runner.plan import Plan
from localopt.runner.tasks import Branch, Branches, Measuring, Training
from localopt.store import rows as stored_rows
from tests.datasets.formats import write
from tests.helpers import assert_same_tables, noise
from tests.oracle import random_scores

FEW = str(Path(__file__).parents[1] / "fixtures/format-1/few.conllu")


@pytest.mark.parametrize("form", ["npz", "npz-batch", "jsonl", "parquet-long", "csv-long"])
def test_workers_digest_list_split_and_read_the_inputs(tmp_path, run_here, client, monkeypatch, form):
    matrices = {f"s{index}": random_scores(4, index) for index in range(40)}
    datasets = {"p": {"kind": "scores", "path": write(tmp_path, form, matrices, [4] * 40)}}
    expected = run_here("expected", datasets=datasets)
    monkeypatch.setattr("localopt.runner.folder_run._SECONDS_WORTH_A_CLUSTER", 0)
    monkeypatch.setattr("localopt.datasets.listing.LARGE_INPUT", 0)
    for reader in ("localopt.datasets.inputs.fingerprint", "localopt.datasets.listing.open_files"):
        monkeypatch.setattr(reader, lambda *_: pytest.fail("the client read an input"))
    run = run_here(client=client, datasets=datasets)
    assert_same_tables(run.folder, expected.folder)
    assert not (run.folder / "scratch").exists()


def test_workers_return_finished_files(run_here, client, monkeypatch):
    """On a busy machine a task may hand work back. Only the rows of small tasks are left to the client."""
    monkeypatch.setattr("localopt.runner.pace._FIRST_TASK", 1000)
    monkeypatch.setattr(stored_rows, "_MOST_SMALL_FILES", 1000)
    encoded, finish = [], stored_rows.encode_rows
    monkeypatch.setattr(
        stored_rows, "encode_rows", lambda rows, index: encoded.append(rows) or finish(rows, index)
    )
    run = run_here(client=client, datasets={"n": noise(4000, [3])})
    in_small_tasks = run.tasks.n_sentences[run.tasks.n_sentences < measuring._ROWS_FOR_A_FILE].sum()
    counts_encoded = sum(len(rows) for rows in encoded if "optima" in rows.column_names)
    assert encoded
    assert counts_encoded == in_small_tasks < len(run.sentences) == 4000


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_workers_that_see_no_input_are_sent_it_in_small_tasks(tmp_path, run_here, client, monkeypatch):
    matrices = {f"s{index}": random_scores(9, index) for index in range(400)}
    path, private = write(tmp_path, "npz", matrices, []), tmp_path / "private.npz"
    expected = run_here("expected", datasets={"p": {"kind": "scores", "path": path}})
    monkeypatch.setattr("localopt.runner.tasks.CHUNK_BYTES", 20 * matrices["s0"].nbytes)
    with open(path) as file, open(fcntl.fcntl(file, fcntl.F_DUPFD, 900)) as only_open_here:
        private.symlink_to(f"/proc/self/fd/{only_open_here.fileno()}")
        run = run_here(client=client, datasets={"p": {"kind": "scores", "path": private}})
    assert_same_tables(run.folder, expected.folder)
    assert run.tasks.n_sentences.max() <= 20


def test_a_task_waits_only_for_its_own_model(run_here, monkeypatch):
    """The training is held back until all else has ended, so the order does not depend on any clock."""
    submit, take_in, held, counted = Plan._submit, Plan._take_in, [], []

    def hold_the_training(plan, task, executor):
        if isinstance(task, Training):
            held.append(task)
        else:
            submit(plan, task, executor)

    def release_it_after_the_noise(plan, ended, threads):
        take_in(plan, ended, threads)
        if isinstance(ended.task, Measuring):
            counted.append((ended.task.trial_name, bool(held)))
        if held and any(name == "n" for name, _ in counted):
            training = held.pop()
            take_in(
                plan, Ended(training, *attempt("", training.work), TaskRecord("held", "here", 0, 0)), threads
            )

    monkeypatch.setattr(Plan, "_submit", hold_the_training)
    monkeypatch.setattr(Plan, "_take_in", release_it_after_the_noise)
    slow = {"kind": "treebank", "train": FEW, "path": FEW, "epochs": 1, "allow_test_in_train": True}
    run_here(datasets={"slow": slow, "n": noise()})
    assert ("n", True) in counted
    assert counted[-1] == ("slow", False)


def backlog_of(*seconds):
    backlog = Backlog(pace.Pace(), None, measuring.MeasuringOptions())
    sentence = SimpleNamespace(name="sentence s", trial_name="t")
    backlog.add_branches(Branch(sentence, number, own) for number, own in enumerate(seconds))
    return backlog


def test_the_longest_branch_goes_first():
    backlog = backlog_of(1, 9, 1)
    tasks = iter(lambda: backlog.next_task(threads=2, seconds_left=11), None)
    assert [task.branches[0].number for task in tasks] == [1, 0, 2]


@pytest.mark.parametrize(("n_branches", "threads", "together"), [(60, 64, 1), (640, 64, 10), (640, 2, 1)])
def test_short_branches_travel_together_but_leave_no_thread_without_work(n_branches, threads, together):
    backlog = backlog_of(*[0.125] * n_branches)
    assert len(backlog.next_task(threads, backlog.seconds).branches) == together


def test_branches_that_travel_together_are_tried_alone_after_a_failure():
    works = {number: lambda number=number: 12 // number for number in (1, 0, 3)}
    sentence = SimpleNamespace(name="sentence s", trial_name="t", divided=SimpleNamespace(branches=works))
    task = Branches([Branch(sentence, number, 0.1) for number in works])
    assert attempt("", task.work)[0] is Ending.FAILED
    assert [attempt("", own.work)[0] for own in task.divided()] == [Ending.DONE, Ending.FAILED, Ending.DONE]


@pytest.mark.parametrize(("seconds_left_per_thread", "n_tasks"), [(0.0, 8), (6.0, 2), (60.0, 1)])
def test_work_that_is_handed_back_is_cut_small_only_near_the_end(seconds_left_per_thread, n_tasks):
    assert pace.tasks_for_the_rest(4.0, seconds_left_per_thread) == n_tasks


def test_branches_that_travel_together_give_the_same_tables_and_a_record_each(run_here, client, monkeypatch):
    monkeypatch.setattr("localopt.runner.backlog.seconds_worth_sending", lambda threads: 60)
    datasets = {"n": noise(12, [9], root_bias=-9.0)}
    run = run_here(client=client, datasets=datasets, cluster={"split": "always"})
    assert run.tasks.task.str.endswith("-1").any()
    assert (run.tasks.n_branches == 1).sum() == len(run.branches)
    assert_same_tables(run.folder, run_here("alone", datasets=datasets).folder)
