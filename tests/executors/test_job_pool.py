"""Keeping jobs in a queue, against scripts that answer as the queues' commands do. No job really runs."""

import os
import time
from types import SimpleNamespace

import pytest

from localopt import RunError
from localopt.config.schema import Timeouts
from localopt.executors.queues.commands import QueueCommands
from localopt.executors.queues.pool import JobPool, Site

PROGRAMS = {
    "slurm": ("sbatch", "squeue", "scancel"),
    "pbs": ("qsub", "qstat", "qdel"),
    "sge": ("qsub", "qstat", "qdel"),
    "lsf": ("bsub", "bjobs", "bkill"),
}
ACCEPTED = {
    "slurm": "Submitted batch job $n",
    "pbs": "$n.server",
    "sge": 'Your job $n (\\"dask\\") has been submitted',
    "lsf": "Job <$n> is submitted to queue <q1>.",
}
AT_ONCE = Timeouts(restart=1e-9, idle=1e-9, poll=1e-9, refusal=0.2)


class Queue:
    """Jobs are numbered from 101. While the file `full` exists, they are refused."""

    def __init__(self, folder, kind, accepted=None, status="echo PD", directives=()):
        submit, ask, cancel = PROGRAMS[kind]
        bodies = {
            submit: "[ -e full ] && { echo 'Job limit reached' >&2; exit 255; }\n"
            f'echo >>accepted; n=$((100 + $(wc -l <accepted)))\necho "{accepted or ACCEPTED[kind]}"',
            ask: status,
            cancel: 'echo "$@" >>cancelled',
        }
        for name, body in bodies.items():
            (folder / name).write_text(f"#!/bin/bash\ncd {folder}\n{body}\n")
            (folder / name).chmod(0o755)
        job = SimpleNamespace(submit_command=submit, cancel_command=cancel, use_stdin=kind == "lsf")
        self.folder, self.said = folder, []
        self.names = []
        site = Site(kind, self.script_of, folder, folder, on_loopback=True)
        self.pool = JobPool(QueueCommands(kind, job, list(directives)), site, AT_ONCE, self.said.append)

    def script_of(self, name):
        self.names.append(name)
        return name

    def fill(self, jobs):
        while self.pool.grow(jobs, jobs):
            pass

    def lines(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []


@pytest.fixture(autouse=True)
def on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


@pytest.mark.parametrize("accepted", ["Submitted batch job $n on cluster other", "$n;other", None])
def test_a_job_on_another_cluster_is_asked_about_and_cancelled_there(tmp_path, accepted):
    status = '[[ "$*" == *--clusters=other* ]] && printf "CLUSTER: other\\n101 PD" || echo Invalid job id'
    queue = Queue(tmp_path, "slurm", accepted, status, directives=[] if accepted else ["-M other"])
    queue.fill(1)
    queue.pool.update([], 1)
    queue.pool.cancel_all()
    assert queue.lines("cancelled") == ["101 --clusters=other"]
    assert not queue.said


def test_a_number_in_a_sites_notice_is_not_taken_for_our_job(tmp_path):
    queue = Queue(tmp_path, "slurm", "You have 77 hours left.\nSubmitted batch job $n")
    queue.fill(1)
    queue.pool.cancel_all()
    assert queue.lines("cancelled") == ["101"]


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_job_refused_after_the_start_is_tried_again_after_a_pause(tmp_path, kind):
    queue = Queue(tmp_path, kind)
    queue.fill(1)
    (tmp_path / "full").touch()
    queue.fill(2)
    assert "Job limit reached" in queue.said[0]
    assert "Job limit reached" in queue.pool.advice()
    (tmp_path / "full").unlink()
    time.sleep(AT_ONCE.refusal)
    queue.fill(2)
    queue.pool.cancel_all()
    assert [line[:3] for line in queue.lines("cancelled")] == ["101", "102"]


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_first_job_that_is_refused_ends_the_run_with_the_queues_words(tmp_path, kind):
    (tmp_path / "full").touch()
    with pytest.raises(RunError, match="refused a job: Job limit reached"):
        Queue(tmp_path, kind).fill(1)


def test_scaling_down_cancels_waiting_jobs_then_idle_ones_and_submits_none(tmp_path):
    queue = Queue(tmp_path, "slurm")
    queue.fill(6)
    queue.pool.update(queue.names[:2], 6)
    queue.pool.shrink(2, retire_if_idle=lambda name: True)
    assert queue.lines("cancelled") == ["106", "105", "104", "103"]
    assert not queue.pool.grow(2, 6)
    queue.pool.shrink(1, retire_if_idle=lambda name: name == queue.names[0])
    assert queue.lines("cancelled")[4:] == ["101"]
    assert not queue.pool.grow(1, 6)


def test_a_job_that_had_workers_ends_normally_whatever_its_log_holds(tmp_path):
    queue = Queue(tmp_path, "slurm")
    queue.fill(1)
    queue.pool.update(queue.names, 1)
    (tmp_path / f"{queue.names[0]}.exit").write_text("0\n")
    queue.pool.update([], 1)
    assert queue.pool.grow(1, 1)
    assert not queue.said
    assert queue.lines("cancelled") == ["101"]  # The queue may have put it back, to run it again.


def test_a_killed_runs_jobs_are_cancelled_and_do_not_end_the_next_run(tmp_path):
    killed = Queue(tmp_path, "slurm")
    killed.fill(1)
    resumed = Queue(tmp_path, "slurm")
    resumed.pool.cancel_those_of_earlier_runs()
    resumed.fill(1)
    (tmp_path / f"{killed.names[0]}.exit").write_text("1\n")
    resumed.pool.update([], 1)
    assert resumed.pool.n_waiting == 1
    assert resumed.lines("cancelled") == ["101"]


def test_a_users_filters_do_not_hide_our_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    queue = Queue(tmp_path, "slurm", status='[ -z "$SQUEUE_PARTITION" ] && echo PD; true')
    queue.fill(1)
    queue.pool.update([], 1)
    assert queue.pool.n_waiting == 1


@pytest.mark.parametrize(
    ("kind", "listing", "has_ended"),
    [
        ("pbs", "101.server  dask  user  00:00:00 C batch", True),
        ("pbs", "101.server  dask  user  0 Q C", False),
        ("pbs", "101.server  F  user  0 Q F", False),
        ("sge", "job_state  1:  Eqw", True),
        ("sge", "error reason 1: can't chdir to /nowhere", True),
        ("sge", "job_number: 101", False),
        ("lsf", "101 user EXIT q1", True),
        ("lsf", "101 user PEND DONE", False),
        ("slurm", "DL", True),
        ("slurm", "CLUSTER: other", True),
    ],
)
def test_the_states_of_a_job(tmp_path, kind, listing, has_ended):
    queue = Queue(tmp_path, kind, status=f'echo "{listing}"')
    queue.fill(2)
    queue.pool.update(queue.names[1:], 2)
    assert queue.pool.n_waiting == (0 if has_ended else 1)
    assert ["ended before its workers joined" in message for message in queue.said] == [True] * has_ended
