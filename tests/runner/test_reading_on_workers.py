"""Workers read the inputs that they can see, and the client reads the others for them."""

import fcntl
import os
import sys

import pytest

from localopt.executors.executor import THIS_PROCESS
from tests.datasets.formats import write
from tests.helpers import assert_same_tables
from tests.oracle import random_scores


@pytest.fixture(autouse=True)
def no_input_is_small(monkeypatch):
    monkeypatch.setattr("localopt.runner.checking._SMALL_INPUT_BYTES", 0)


@pytest.mark.parametrize("form", ["npz", "npz-batch", "jsonl", "parquet-long", "csv-long"])
def test_workers_check_and_read_the_inputs(tmp_path, run_here, client, monkeypatch, form):
    matrices = {f"s{index}": random_scores(4, index) for index in range(40)}
    datasets = {"p": {"kind": "scores", "path": write(tmp_path, form, matrices, [4] * 40)}}
    expected = run_here("expected", datasets=datasets)
    monkeypatch.setattr(
        "localopt.datasets.conversion.open_files", lambda *_: pytest.fail("the client read it")
    )
    run = run_here(client=client, datasets=datasets)
    assert_same_tables(run.folder, expected.folder)
    assert not (run.folder / "scratch").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
@pytest.mark.parametrize("sees_the_run_folder", [True, False])
def test_workers_that_see_no_files_still_count(tmp_path, run_here, client, sees_the_run_folder):
    """A link to one of this process's descriptors leads nowhere in another process."""
    matrices = {f"s{index}": random_scores(9, index) for index in range(40)}
    path = write(tmp_path, "npz", matrices, [])
    expected = run_here("expected", datasets={"p": {"kind": "scores", "path": path}})
    folder = os.open(tmp_path, os.O_RDONLY)
    only_open_here = fcntl.fcntl(folder, fcntl.F_DUPFD, 900)
    (tmp_path / "private").symlink_to(f"/proc/self/fd/{only_open_here}")
    try:
        datasets = {"p": {"kind": "scores", "path": "private/scores.npz"}}
        run = run_here("out" if sees_the_run_folder else "private/out", client, datasets=datasets)
        assert_same_tables(run.folder, expected.folder)
        assert THIS_PROCESS not in set(run.tasks.worker)
    finally:
        os.close(only_open_here)
        os.close(folder)
