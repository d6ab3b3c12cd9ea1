"""Run folders on file systems that have no locks, or whose files go stale."""

import errno
import fcntl
import json
import os
import pathlib
import signal
import socket
import subprocess

import pytest

import localopt
from localopt.signals import termination_as_interrupt
from localopt.store.folder import OWNER
from localopt.store.lock import is_live, locked
from tests.helpers import cli, noise, wait_for


@pytest.fixture(params=[errno.ENOLCK, errno.ENOSYS, 524])
def no_locks(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_a_run_works_and_keeps_a_second_one_out(run_here, no_locks):
    folder = run_here(datasets={"n": noise()}).folder
    assert "is complete" in cli("status", folder).stdout
    with locked(folder):
        assert is_live(folder)
        with pytest.raises(localopt.InputError, match="another run is live"):
            run_here(datasets={"n": noise()})
    assert not is_live(folder)


def test_what_a_killed_run_left_is_cleared_or_explained(run_here, no_locks):
    folder = run_here(datasets={"n": noise()}).folder
    with subprocess.Popen(["true"]) as ended:
        pass
    (folder / OWNER).write_text(json.dumps({"host": socket.gethostname(), "pid": ended.pid}))
    run_here(datasets={"n": noise()})
    (folder / OWNER).write_text(json.dumps({"host": "node17", "pid": 1}))
    with pytest.raises(localopt.InputError, match=rf"on node17.*remove .*{OWNER}"):
        run_here(datasets={"n": noise()})


def test_a_lock_that_keeps_out_only_this_machine_does_not_let_a_second_run_in(run_here):
    folder = run_here(datasets={"n": noise()}).folder
    (folder / OWNER).write_text(json.dumps({"host": "node17", "pid": 1}))
    theirs = folder / "scratch/theirs/input"
    theirs.parent.mkdir(parents=True)
    theirs.touch()
    with pytest.raises(localopt.InputError, match="on node17"):
        run_here(datasets={"n": noise(7)})
    assert theirs.exists()
    os.utime(folder / OWNER, (0, 0))  # Its run has long been silent.
    assert len(run_here(datasets={"n": noise(7)}).sentences) == 14


def test_status_outlasts_a_stale_handle_on_each_file(run_here, monkeypatch):
    folder, read, met = run_here(datasets={"n": noise()}).folder, pathlib.Path.read_bytes, set()

    def stale_once(path):
        if path not in met:
            met.add(path)
            raise OSError(errno.ESTALE, "Stale file handle")
        return read(path)

    monkeypatch.setattr(pathlib.Path, "read_bytes", stale_once)
    assert "is complete." in cli("status", folder).stdout
    assert len(met) > 3


def test_a_run_with_the_dead_owners_host_and_process_id_is_let_in(run_here):
    folder = run_here(datasets={"n": noise()}).folder
    (folder / OWNER).write_text(json.dumps({"host": socket.gethostname(), "pid": os.getpid()}))
    assert len(run_here(datasets={"n": noise(7)}).sentences) == 14


def test_a_run_that_was_taken_over_stops_also_where_sigint_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setattr("localopt.store.lock._HEARTBEAT_SECONDS", 0.01)

    def run():
        with termination_as_interrupt(), locked(tmp_path):
            (tmp_path / OWNER).write_text(json.dumps({"host": "node17", "pid": 1}))
            wait_for(lambda: False, seconds=30)

    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with pytest.raises(KeyboardInterrupt):
            run()
    finally:
        signal.signal(signal.SIGINT, before)
