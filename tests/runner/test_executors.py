"""This process and Dask carry out the same plan, and a run may change from one to the other."""

import contextlib
import itertools
import signal
from pathlib import Path

import pytest

import localopt
from localopt.executors import executor
from localopt.executors.dask import connection
from localopt.executors.executor import THIS_PROCESS
from localopt.measures.count import Counting
from tests.datasets.formats import write
from tests.helpers import assert_same_tables, cli, conllu, new_tasks, noise, write_config, write_scores

FEW = str(Path(__file__).parents[1] / "fixtures/format-1/few.conllu")
LENGTHS = [4, 9, 14, 6, 17]
DATASETS = {
    "npz": {"kind": "scores", "path": "x.npz", "gold": "g.conllu", "root_bias": -5.0},
    "long table": {"kind": "scores", "path": "scores.csv", "max_words": 20},
    "random": noise(3, [5, 12, 20], root_bias=-2.0),
    "tight": {"kind": "tight", "lengths": [3, 60, 1001]},
    "treebank": {"kind": "treebank", "train": FEW, "path": FEW, "allow_test_in_train": True, "epochs": 1},
    "second order": noise(2, [4, 7, 13], second_order_weight=0.5),
}
EVERY_MEASURE = {
    "count": {"max_states": 50, "precision": 0.5},
    "search": {"restarts": 5},
    "landscape": {"samples": 3},
    "sweep": {"grid": {"count.single_root": [False, True]}},
}


def hand_over_after_one_task(monkeypatch, client):
    """The shared cluster stands in for the local one that the run would start."""
    connect = connection.connect
    monkeypatch.setattr(executor, "usable_cores", lambda: 2)
    monkeypatch.setattr(executor, "_SECONDS_BEFORE_WORKERS", 0.0)
    monkeypatch.setattr(executor, "_SECONDS_OF_A_SHORT_RUN", 0.0)
    monkeypatch.setattr("localopt.runner.tasks.TASK_SECONDS", 0.0)
    monkeypatch.setattr(connection, "connect", lambda settings, _, *rest: connect(settings, client, *rest))


@pytest.mark.parametrize("kind", DATASETS)
def test_both_executors_and_a_change_midway_give_equal_tables(tmp_path, run_here, client, monkeypatch, kind):
    matrices = write_scores(tmp_path / "x.npz", LENGTHS)
    write(tmp_path, "csv-long", matrices, LENGTHS)
    (tmp_path / "g.conllu").write_text(conllu(*((name, range(len(m) - 1)) for name, m in matrices.items())))
    config = EVERY_MEASURE | {"datasets": {"d": DATASETS[kind]}}
    alone, on_dask = run_here("alone", **config), run_here("dask", client, **config)
    hand_over_after_one_task(monkeypatch, client)
    changed = run_here("changed", **config)
    assert_same_tables(alone.folder, on_dask.folder)
    assert_same_tables(alone.folder, changed.folder)
    assert set(alone.tasks.worker) == {THIS_PROCESS}
    assert THIS_PROCESS not in set(on_dask.tasks.worker)
    assert set(changed.tasks.worker) - {THIS_PROCESS}


@pytest.mark.processes
def test_a_run_that_proves_long_starts_local_workers_of_its_own(run_here, monkeypatch, capsys):
    datasets = {"n": noise(4, [5, 9])}
    expected = run_here("expected", datasets=datasets)
    monkeypatch.setattr(executor, "usable_cores", lambda: 2)
    monkeypatch.setattr(connection, "cpu_count", lambda: 2)
    monkeypatch.setattr(executor, "_SECONDS_BEFORE_WORKERS", 0.0)
    monkeypatch.setattr(executor, "_SECONDS_OF_A_SHORT_RUN", 0.0)
    monkeypatch.setattr("localopt.runner.tasks.TASK_SECONDS", 0.0)
    run = run_here(datasets=datasets)
    assert "Starting local workers" in capsys.readouterr().err
    assert_same_tables(run.folder, expected.folder)
    first, *later = run.tasks.sort_values("started").worker
    assert first == THIS_PROCESS
    assert {worker.rpartition(":")[0] for worker in later} == {"tcp://127.0.0.1"}


def test_a_short_run_starts_no_workers(run_here, monkeypatch):
    monkeypatch.setattr(executor, "usable_cores", lambda: 8)
    monkeypatch.setattr(executor, "working_clock", lambda: 0.0)
    assert set(run_here(datasets={"n": noise()}).tasks.worker) == {THIS_PROCESS}


@pytest.mark.parametrize(("seconds", "starts"), [(0.7, False), (0.8, True)])
def test_workers_start_only_if_the_pace_foretells_a_long_run(run_here, monkeypatch, seconds, starts):
    """The run has four sentences of each of two lengths. Each takes `seconds`, in a task of its own."""

    def start(*arguments):
        raise localopt.RunError("workers would start")

    monkeypatch.setattr(executor, "usable_cores", lambda: 8)
    monkeypatch.setattr(executor, "working_clock", itertools.count(step=seconds).__next__)
    monkeypatch.setattr(executor.Executor, "_start", start)
    monkeypatch.setattr("localopt.runner.measuring._MOST_SENTENCES", 1)
    with pytest.raises(localopt.RunError, match="would start") if starts else contextlib.nullcontext():
        assert len(run_here(datasets={"n": noise(4)}).tasks) == 8


def sabotage(monkeypatch, action):
    """The count then does this when it meets sentence 3."""
    honest = Counting.run

    def sabotaged(measure, sentences, *settings):
        if any(sentence.position == 3 for sentence in sentences):
            action()
        return honest(measure, sentences, *settings)

    monkeypatch.setattr(Counting, "run", sabotaged)


def test_in_this_process_a_bad_sentence_fails_alone_and_is_tried_again(run_here, monkeypatch):
    with monkeypatch.context() as patch:
        sabotage(patch, lambda: 1 / 0)
        first = run_here(datasets={"n": noise(4)})
    assert first.sentences.status.tolist() == ["exact"] * 3 + ["failed"] + ["exact"] * 4
    assert "ZeroDivisionError" in first.sentences.error[3]
    resumed = run_here(datasets={"n": noise(4)})
    assert new_tasks(resumed, first).query("kind == 'count'").n_sentences.sum() == 1
    assert_same_tables(resumed.folder, run_here("fresh", datasets={"n": noise(4)}).folder)


def test_in_this_process_ctrl_c_saves_and_the_run_resumes(tmp_path, run_here, monkeypatch):
    datasets = {"n": noise(3, [4, 5, 6])}
    config = write_config(tmp_path / "c.toml", datasets=datasets)
    with monkeypatch.context() as patch:
        patch.setattr("localopt.store.results._FLUSH_SECONDS", 3600)
        patch.setattr("localopt.runner.measuring._MOST_SENTENCES", 3)
        sabotage(patch, lambda: signal.default_int_handler(signal.SIGINT, None))
        assert cli("run", config, "--out", tmp_path / "out").exit_code == 130
    stopped = localopt.load_run(tmp_path / "out", partial=True)
    assert len(stopped.sentences) == 3
    resumed = run_here(datasets=datasets)
    assert new_tasks(resumed, stopped).n_sentences.sum() == 6
    assert_same_tables(resumed.folder, run_here("fresh", datasets=datasets).folder)


def test_a_saved_config_names_a_cluster_only_if_the_user_did(run_here):
    assert "[cluster]" not in (run_here(datasets={"n": noise()}).folder / "config.toml").read_text()
