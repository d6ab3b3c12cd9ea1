"""Real processes, really killed. Each disturbed run must end in the tables of an undisturbed one."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

import dask.config
import pandas as pd
import pytest

import localopt
from localopt.config.schema import ClusterSettings
from localopt.executors.dask.connection import connect
from localopt.runner.status import run_status
from tests.helpers import (
    COMMAND,
    assert_same_tables,
    cli,
    noise,
    preloading,
    session_members,
    started,
    wait_for,
    write_config,
)

pytestmark = pytest.mark.processes

# Every branch has a task of its own.
SLOW = {"datasets": {"noise": noise(20, [12, 18])}, "cluster": {"workers": 2, "split": "always"}}

# Workers load this. One branch is held back, so that no run ends before it is disturbed.
HOLD = """
import contextlib, functools, os, pathlib, time
from localopt.measures import count

honest = vars(count).setdefault("honest", count.count_one_branch)  # Dask loads this file twice.
folder = pathlib.Path({folder!r})

@functools.wraps(honest)
def held(*arguments):
    with contextlib.suppress(FileExistsError):
        (folder / "held").mkdir()
        (folder / "held/pid").write_text(str(os.getpid()))
        while not (folder / "released").exists():
            time.sleep(0.05)
    return honest(*arguments)

count.count_one_branch = held
"""

# Workers load this, and then treat sentence 3 in the way that the test asks for.
SABOTAGE = """
import os
from localopt.measures import count

honest = vars(count).setdefault("honest", count.Counting.run)  # Dask loads this file twice.

def sabotaged(measure, sentences, *settings):
    if any(sentence.position == 3 for sentence in sentences):
        {action}
    return honest(measure, sentences, *settings)

count.Counting.run = sabotaged
"""


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    """The config, and the folder of its undisturbed run."""
    folder = tmp_path_factory.mktemp("slow")
    localopt.run({"datasets": SLOW["datasets"]}, folder / "expected", report=False)
    return write_config(folder / "slow.toml", **SLOW), folder / "expected"


@contextlib.contextmanager
def under_way(config, tmp_path):
    """A run that has stored a branch and a whole sentence, and cannot end until `released` exists."""
    out = tmp_path / "out"
    env = preloading(tmp_path / "hold.py", HOLD.format(folder=str(tmp_path)))

    def has_stored_work():
        assert process.poll() is None, (tmp_path / "log").read_text()
        # Each measure has parts of its own, so a stored count is not yet a whole sentence.
        return any(out.glob("parts/pieces/rows-*")) and run_status(out)[1].done.any()

    with started([*COMMAND, "run", config, "--out", out, "--no-report"], tmp_path / "log", env) as process:
        wait_for(has_stored_work)
        assert (tmp_path / "held").exists()
        yield process
        wait_for(lambda: not session_members(process), 30)


def stored_tasks(folder):
    return {task for part in folder.glob("parts/pieces/rows-*") for task in pd.read_parquet(part).task}


def test_a_killed_worker_loses_nothing(slow, tmp_path):
    with under_way(slow[0], tmp_path) as process:
        # The held branch is never released, so the run can end only if that task is run again.
        os.kill(int((tmp_path / "held/pid").read_text()), signal.SIGKILL)
        assert process.wait(120) == 0
    assert_same_tables(tmp_path / "out", slow[1])
    log = (tmp_path / "log").read_text()
    assert "its work is retried" in log
    assert "Traceback" not in log


@pytest.mark.usefixtures("unrendered")
def test_a_killed_client_resumes_and_status_tells_the_truth(slow, tmp_path, client):
    out = tmp_path / "out"
    with under_way(slow[0], tmp_path) as process:
        process.send_signal(signal.SIGSTOP)
        assert "is live" in cli("status", out).stdout
        for command in (["run", slow[0], "--out"], ["clean"], ["clean", "--dry-run"]):
            second = cli(*command, out)
            assert second.exit_code == 2
            assert "another run is live" in second.stderr
        partial = localopt.load_run(out, partial=True)
        assert "Partial" in cli("report", "--partial", out).stdout
        assert "worker" in cli("status", out).stdout
        process.kill()
    assert "crashed or was killed" in cli("status", out).stdout
    with pytest.raises(ValueError, match="has not finished"):
        localopt.load_run(out)
    before = stored_tasks(out)
    assert set(localopt.run(slow[0], out, client, report=False).tasks.task) > before > set()
    assert_same_tables(out, slow[1])
    assert partial.partial
    assert 0 < len(partial.sentences) < 40
    for name in ("sentences", "branches"):
        early, final = partial.table(name), localopt.load_run(out).table(name)
        pd.testing.assert_frame_equal(
            early, final[final.position.isin(early.position)].reset_index(drop=True)
        )
    assert "is complete" in cli("status", out).stdout
    localopt.run(slow[0], out, client)
    assert not (out / "report.partial.html").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR2])
def test_an_interrupt_saves_and_says_how_to_resume(slow, tmp_path, client, stop):
    with under_way(slow[0], tmp_path) as process:
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        assert process.wait(60) == 130
    log = (tmp_path / "log").read_text()
    assert "again to resume" in log
    assert "Traceback" not in log
    assert "is interrupted" in cli("status", tmp_path / "out").stdout
    before = stored_tasks(tmp_path / "out")
    assert set(localopt.run(slow[0], tmp_path / "out", client, report=False).tasks.task) > before > set()
    assert_same_tables(tmp_path / "out", slow[1])


@pytest.mark.parametrize(
    ("action", "reason"), [("os._exit(1)", "keeps killing"), ("raise MemoryError", "out of memory")]
)
def test_a_bad_unit_fails_alone_and_is_retried_on_resume(tmp_path, client, run_here, action, reason):
    config = write_config(tmp_path / "c.toml", datasets={"noise": noise(4)}, cluster={"workers": 2})
    env = preloading(tmp_path / "sabotage.py", SABOTAGE.format(action=action))
    with started(
        [*COMMAND, "run", config, "--out", tmp_path / "out", "--no-report"], tmp_path / "log", env
    ) as process:
        assert process.wait(240) == 1
        wait_for(lambda: not session_members(process), 30)
    sentences = localopt.load_run(tmp_path / "out").sentences
    assert sentences.status.tolist() == ["exact"] * 3 + ["failed"] + ["exact"] * 4
    assert reason in sentences.error[3]
    assert reason in (tmp_path / "log").read_text()
    assert reason in (tmp_path / "out/run.log").read_text()
    localopt.run(config, tmp_path / "out", client, report=False)
    assert_same_tables(tmp_path / "out", run_here("expected", datasets={"noise": noise(4)}).folder)


def test_a_local_worker_that_is_slow_to_restart_is_not_given_up():
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
        connect(ClusterSettings(workers=1), None, Path(), print) as connection,
    ):
        ((address, pid),) = connection.client.run(os.getpid).items()
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: connection.check() and connection.health.fit.keys() - {address})
        assert connection.client.submit(os.getpid).result(60) != pid


def test_a_full_disk_ends_in_a_message_and_resumes(tmp_path, client, run_here):
    datasets = {"noise": noise(400)}
    expected = run_here("expected", datasets=datasets)
    config = write_config(tmp_path / "c.toml", datasets=datasets)
    done = subprocess.run(
        [*COMMAND, "run", config, "--out", tmp_path / "out", "--scheduler", client.scheduler.address],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 2
    assert "cannot be written" in done.stderr
    assert "Traceback" not in done.stderr
    localopt.run(config, tmp_path / "out", client, report=False)
    assert_same_tables(tmp_path / "out", expected.folder)


def test_an_unreachable_scheduler_ends_in_a_message(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        result = cli("run", "--out", tmp_path / "out", "--scheduler", address, "--set", "cluster.timeout=1")
    assert result.exit_code == 2
    assert f"cannot reach the scheduler {address}" in result.stderr


@pytest.mark.parametrize("seconds", [0.0, 0.3, 0.8, 1.5])
def test_a_signal_while_the_cluster_starts_leaves_no_traceback_and_no_worker(tmp_path, seconds):
    config = write_config(tmp_path / "c.toml", datasets={"n": noise(10**6)}, cluster={"workers": 2})
    with started([*COMMAND, "run", config, "--out", tmp_path / "out"], tmp_path / "log") as process:
        wait_for((tmp_path / "out/run.log").exists)
        time.sleep(seconds)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
        wait_for(lambda: not session_members(process), 30)
    assert "Traceback" not in (tmp_path / "log").read_text()
