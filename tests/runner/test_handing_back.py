"""A task hands back the sentences and branches that it has not begun in time. The tests own the clock."""

import numpy as np
import pytest

from localopt.executors.executor import Executor
from localopt.measures import count
from localopt.runner import tasks
from localopt.trees.first_order.counting import count as counter
from localopt.trees.first_order.problem import FirstOrderProblem
from tests.helpers import assert_same_tables, cli, write_config

N_BRANCHES = 12
SCORES = {"p": {"kind": "scores", "path": "x.npz"}}


class Clock:
    """It moves only while a branch is counted, by 0.9 s. A task thus begins three branches."""

    def __init__(self):
        self.n_branches, self.stop_after = 0, None

    def __call__(self):
        return 1000 + 0.9 * self.n_branches


@pytest.fixture
def clock(monkeypatch):
    clock, count_branch = Clock(), counter.count_branch

    def ticking(*arguments):
        if clock.n_branches == clock.stop_after:
            raise KeyboardInterrupt
        clock.n_branches += 1
        return count_branch(*arguments)

    monkeypatch.setattr(counter, "count_branch", ticking)
    monkeypatch.setattr(FirstOrderProblem, "count_quickly", lambda *_: None)  # Every sentence is costly.
    for module in (tasks, count):
        monkeypatch.setattr(module, "working_clock", clock)
    return clock


def write_cycles(tmp_path, lengths):
    """The words' best heads form one cycle, so a sentence has a top-level branch for each word."""
    matrices = [np.random.default_rng(seed).normal(size=(n + 1, n + 1)) for seed, n in enumerate(lengths)]
    for matrix in matrices:
        words = np.arange(1, len(matrix))
        matrix[np.roll(words, 1), words], matrix[0], matrix[:, 0] = 9, -5, -np.inf
        np.fill_diagonal(matrix, -np.inf)
    np.savez(tmp_path / "x.npz", *matrices)


def with_idle_threads(monkeypatch, threads):
    idle = property(lambda self: max(threads - self._n_unfinished, 0))
    monkeypatch.setattr(Executor, "n_idle_threads", idle)


def branches_by_task(run):
    return run.tasks.query("kind == 'count'").sort_values("started").n_branches.tolist()


def test_a_busy_cluster_halves_the_branches_that_are_left(tmp_path, run_here, clock):
    write_cycles(tmp_path, [N_BRANCHES])
    run = run_here(datasets=SCORES)
    assert branches_by_task(run) == [3, 3, 3, 1, 1, 1]  # The nine that are left become four and five.
    assert clock.n_branches == N_BRANCHES
    assert run.sentences.optima[0] == N_BRANCHES


def test_a_quiet_cluster_gets_a_costly_sentences_branches_at_once(tmp_path, run_here, clock, monkeypatch):
    write_cycles(tmp_path, [N_BRANCHES])
    with_idle_threads(monkeypatch, 6)
    assert branches_by_task(run_here(datasets=SCORES)) == [2] * 6


@pytest.mark.parametrize("threads", [0, 3, 100])
def test_no_result_depends_on_what_is_handed_back(tmp_path, run_here, request, monkeypatch, threads):
    write_cycles(tmp_path, [5, 4, 7, 4, 4, 9, 6])
    config = {"datasets": SCORES, "search": {"restarts": 3}}
    expected = run_here("expected", **config)
    clock = request.getfixturevalue("clock")
    with_idle_threads(monkeypatch, threads)
    run = run_here(**config)
    assert_same_tables(run.folder, expected.folder)
    assert clock.n_branches == run.tasks.n_branches.sum() == len(run.branches)
    assert run.tasks.n_branches.max() <= 3


def test_a_run_resumes_with_the_branches_that_it_lacks(tmp_path, run_here, clock):
    write_cycles(tmp_path, [N_BRANCHES])
    config, clock.stop_after = write_config(tmp_path / "c.toml", datasets=SCORES), 6
    command = ["run", config, "--out", tmp_path / "out", "--no-report"]
    assert cli(*command).exit_code == 130
    clock.stop_after = None
    resumed = cli(*command)
    assert clock.n_branches == N_BRANCHES
    assert "4 tasks ran in this process, and 3 of those tasks counted only top-level" in resumed.stdout
    assert_same_tables(tmp_path / "out", run_here("fresh", datasets=SCORES).folder)


def test_seeds_and_smaller_budgets_share_one_exact_count(tmp_path, run_here, clock):
    write_cycles(tmp_path, [4, 5])
    run_here(datasets=SCORES, sweep={"grid": {"count.max_states": [1000, 9000], "seed": [0, 1, 2]}})
    assert clock.n_branches == 4 + 5
