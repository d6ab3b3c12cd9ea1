"""Schedulers, workers and a stand-in for SLURM, which the tests start themselves, on loopback."""

import contextlib
import json
import sys

from tests.helpers import noise, started, wait_for, write_config

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
QUICK = {"silent": 3.0, "paused": 0.5, "stall": 1.0, "restart": 0.5, "idle": 1.0, "poll": 0.1, "refusal": 0.5}
"""Time-outs that suit a test."""

# Every job really runs its script, once the file `busy` is gone. The first loads `first.py`, if there is one.
SBATCH = """#!/bin/bash
cd "$(dirname "$0")"
if [ -e first.py ] && mkdir first 2>/dev/null; then
    export DASK_DISTRIBUTED__WORKER__PRELOAD="['$PWD/first.py']"
fi
set -m
bash -c "while [ -e busy ]; do sleep 0.1; done; $(cat "$1")" >>jobs.log 2>&1 &
cp "$1" "job-$!.sh"
echo "Submitted batch job $!"
"""
SCANCEL = """#!/bin/bash
cd "$(dirname "$0")"
echo "$1" >>cancelled
[ -e "job-$1.sh" ] && kill -KILL -- "-$1"
"""


def queue_config(folder, kind="slurm", workers=1, datasets=None, cluster=(), **options):
    own = {
        "kind": kind,
        "workers": workers,
        "options": {"cores": 1, "memory": "2GB", **options},
        "timeouts": QUICK,
        **dict(cluster),
    }
    return write_config(folder / "queue.toml", datasets=datasets or {"noise": noise()}, cluster=own)


@contextlib.contextmanager
def scheduler(folder, env=(), protocol="tcp"):
    file = folder / "scheduler.json"
    command = [*DASK, "scheduler", *LOOPBACK, "--port", 0, "--protocol", protocol, "--scheduler-file", file]
    with started(command, folder / "scheduler.log", env) as process:
        wait_for(lambda: file.exists() and file.read_text().strip().endswith("}"))
        yield json.loads(file.read_text())["address"], process


def worker(address, log, env=(), arguments=("--nthreads", 1), **options):
    return started([*DASK, "worker", address, *LOOPBACK, *arguments, "--no-nanny"], log, env, **options)
