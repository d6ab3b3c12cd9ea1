"""Job scripts, and a stand-in for SLURM on loopback."""

import os
import time

import dask.config
import psutil
import pytest

import localopt
from localopt.runner import queues
from localopt.runner.loading import load_config
from tests.helpers import (
    COMMAND,
    assert_same_tables,
    cli,
    hosts_listened_on,
    noise,
    session_members,
    started,
    tls_settings,
    wait_for,
    write_config,
)

# Every job of this stand-in queue really runs its script. The first ends early, as at a walltime.
# Jobs wait for as long as the file `busy` exists.
SBATCH = """#!/bin/sh
cd "$(dirname "$0")"
if mkdir first 2>/dev/null; then
    export DASK_DISTRIBUTED__WORKER__PRELOAD="['$PWD/walltime.py']"
fi
sh -c "while [ -e busy ]; do sleep 0.1; done; exec $(tail -n 1 "$1")" >>jobs.log 2>&1 &
cp "$1" "job-$!.sh"
echo "Submitted batch job $!"
"""
WALLTIME = """
import os, signal
from localopt.runner import compute

def expire(unit, counting):
    os.kill(os.getppid(), signal.SIGKILL)
    os._exit(1)

compute._count_unit = expire
"""


def queue_config(folder, kind, **options):
    cluster = {"kind": kind, "workers": 1, "options": {"cores": 1, "memory": "2GB", **options}}
    return write_config(folder / "queue.toml", datasets={"noise": noise()}, cluster=cluster)


@pytest.mark.parametrize(
    ("kind", "directive"), [("slurm", "#SBATCH"), ("pbs", "#PBS"), ("sge", "#$"), ("lsf", "#BSUB")]
)
def test_a_dry_run_shows_the_job_script_and_writes_nothing(tmp_path, kind, directive):
    config = queue_config(tmp_path, kind, log_directory=str(tmp_path / "logs"))
    result = cli("run", config, "--dry-run", "--out", tmp_path / "out")
    assert result.exit_code == 0 and directive in result.stdout and str(tmp_path / "logs") in result.stdout
    assert list(tmp_path.iterdir()) == [config]


@pytest.mark.parametrize(
    ("options", "on_loopback"),
    [
        ({}, True),
        ({"scheduler_options": {"host": "localhost"}}, True),
        ({"scheduler_options": {"host": "10.9.0.1"}}, False),
        ({"interface": "ib0"}, False),
        ({"worker_extra_args": ["--interface", "ib0"]}, False),
    ],
)
def test_workers_leave_loopback_only_when_asked(tmp_path, options, on_loopback):
    result = cli("run", queue_config(tmp_path, "slurm", **options), "--dry-run")
    assert result.exit_code == 0 and ("--host 127.0.0.1" in result.stdout) == on_loopback


def test_bad_queue_options_and_a_missing_or_refusing_queue(tmp_path, monkeypatch):
    result = cli("run", queue_config(tmp_path, "slurm", walltim="1:00"), "--dry-run")
    assert result.exit_code == 2 and "walltim" in result.stderr
    monkeypatch.setenv("PATH", str(tmp_path))
    arguments = "run", queue_config(tmp_path, "slurm"), "--out", tmp_path / "out"
    assert "no `sbatch` command" in cli(*arguments).stderr
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2\nexit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    result = cli(*arguments)
    assert result.exit_code == 2 and "invalid partition" in result.stderr


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """The config of a run on the stand-in queue."""
    scancel = '#!/bin/sh\nkill "$1"\n'
    for name, text in {"sbatch": SBATCH, "scancel": scancel, "walltime.py": WALLTIME}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return queue_config(tmp_path, "slurm")


def test_a_job_that_ends_is_replaced_under_tls_and_on_loopback(tmp_path, run_here, queue):
    command = [*COMMAND, "run", queue, "--out", tmp_path / "out"]
    with started(command, tmp_path / "log", tls_settings(tmp_path)) as process:
        assert hosts_listened_on(process) == {"127.0.0.1"}
        assert process.returncode == 0, (tmp_path / "log").read_text()
        wait_for(lambda: not session_members(process), 30)
    assert len(list(tmp_path.glob("job-*.sh"))) == 2
    assert all(name.startswith("tls://") for name in localopt.load_run(tmp_path / "out").tasks.worker)
    assert_same_tables(tmp_path / "out", run_here("expected", datasets={"noise": noise()}).folder)


@pytest.mark.parametrize("seen_alive", [False, True])
def test_a_replacement_is_submitted_and_may_wait_in_the_queue(tmp_path, monkeypatch, queue, seen_alive):
    monkeypatch.setattr(queues, "_GRACE_SECONDS", 0.1)

    def scripts():
        jobs.replace_ended()
        return list(tmp_path.glob("job-*.sh"))

    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1s"}),
        queues.QueueJobs(load_config(queue).cluster).submitted(print) as jobs,
    ):
        wait_for(lambda: jobs.cluster.scheduler_info["workers"], 60)
        if seen_alive:
            jobs.replace_ended()
        (tmp_path / "busy").touch()
        (first,) = tmp_path.glob("job-*.sh")
        job = psutil.Process(int(first.stem.removeprefix("job-")))
        for process in (job, *job.children()):
            process.kill()
        wait_for(lambda: not jobs.cluster.scheduler_info["workers"], 30)
        wait_for(lambda: len(scripts()) == 2, 30)
        time.sleep(1.5)  # Past the time at which Dask would cancel a job of the lost one's name.
        (tmp_path / "busy").unlink()
        wait_for(lambda: jobs.cluster.scheduler_info["workers"], 60)
        assert len(scripts()) == 2
