"""Schedulers and workers that the tests start themselves, on loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import localopt
from localopt.executors.dask.connection import dashboard_link
from tests.executors.stand_ins import scheduler, worker
from tests.helpers import (
    COMMAND,
    assert_same_tables,
    cli,
    hosts_listened_on,
    noise,
    preloading,
    started,
    tls_settings,
    wait_for,
    write_config,
    write_scores,
)

pytestmark = pytest.mark.processes


@pytest.mark.parametrize("protocol", ["tcp", "tls"])
def test_an_external_scheduler_whose_workers_cannot_open_the_scores(tmp_path, run_here, protocol):
    write_scores(tmp_path / "private.npz", lengths=range(3, 25))
    datasets = {"parser": {"kind": "scores", "path": "private.npz"}}
    config = write_config(tmp_path / "c.toml", datasets=datasets, cluster={"split": "always"})
    env = tls_settings(tmp_path) if protocol == "tls" else {}
    blind = env | preloading(
        tmp_path / "blind.py",
        "import os, sys\n"
        "def refuse(event, arguments):\n"
        "    if event == 'open' and str(arguments[0]).endswith(('private.npz', '.arrow')):\n"
        f"        os.makedirs({str(tmp_path / 'refused')!r}, exist_ok=True)\n"
        "        raise FileNotFoundError(arguments[0])\n"
        "sys.addaudithook(refuse)\n",
    )
    with (
        scheduler(tmp_path, env, protocol) as (address, _),
        worker(address, tmp_path / "a.log", blind, cwd="/"),
        worker(address, tmp_path / "b.log", blind, cwd="/"),
    ):
        wait_for(lambda: (tmp_path / "scheduler.log").read_text().count("Register worker") == 2)
        command = [*COMMAND, "run", config, "--out", tmp_path / "out", "--scheduler", address, "--no-report"]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "refused").exists()
    workers = set(localopt.load_run(tmp_path / "out").tasks.worker)
    assert len(workers) == 2
    assert all(name.startswith(f"{protocol}://") for name in workers)
    assert_same_tables(tmp_path / "out", run_here("expected", datasets=datasets).folder)


def test_absent_and_unfit_workers_and_a_lost_scheduler(tmp_path):
    with scheduler(tmp_path) as (address, process):
        arguments = ["run", "--out", tmp_path / "out", "--scheduler", address]
        result = cli(*arguments, "--set", "cluster.timeout=1")
        assert result.exit_code == 2
        assert "no workers joined" in result.stderr

        other, broken = tmp_path / "other", tmp_path / "broken"
        shutil.copytree(Path(localopt.__file__).parent, other / "localopt", ignore=lambda *_: ["__pycache__"])
        (other / "localopt/extra.py").write_text("CHANGED = True\n")
        broken.mkdir()
        (broken / "localopt.py").write_text("raise ModuleNotFoundError(\"No module named 'localopt'\")\n")
        for folder, message in ((other, "another version of localopt"), (broken, "No module named")):
            with worker(address, tmp_path / "worker.log", cwd=folder):  # It joins after the run has begun.
                result = cli(*arguments)
            assert result.exit_code == 2
            assert message in result.stderr

        with started([*COMMAND, *arguments, "--set", "cluster.timeout=2"], tmp_path / "log") as run:
            wait_for(lambda: "Waiting" in (tmp_path / "log").read_text())
            process.kill()
            assert run.wait(90) == 2
    log = (tmp_path / "log").read_text()
    assert "lost the scheduler" in log
    assert "Traceback" not in log


def test_an_unguarded_script_on_one_allowed_core_listens_on_loopback_alone(tmp_path, run_here):
    config = {"datasets": {"noise": noise(20, [20])}, "cluster": {"split": "always"}}
    (tmp_path / "script.py").write_text(
        "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        f"import localopt\nlocalopt.run({config}, 'out', report=False)\n"
    )
    with started([sys.executable, "script.py"], tmp_path / "log", cwd=tmp_path) as process:
        hosts = hosts_listened_on(process)
    assert process.returncode == 0
    assert hosts == {"127.0.0.1"}
    assert localopt.load_run(tmp_path / "out").tasks.worker.nunique() == 1
    two_workers = run_here("expected", datasets=config["datasets"])
    assert_same_tables(tmp_path / "out", two_workers.folder)


def test_the_dashboards_link_names_the_address_that_it_listens_on(client):
    link = dashboard_link(client, "http://node17:8787/status")
    assert link == "http://127.0.0.1:8787/status (on node17)"


def test_a_worker_on_another_python_is_refused(tmp_path):
    other = "from localopt.executors.dask import remote\nremote.python_version = lambda: '3.99'\n"
    with (
        scheduler(tmp_path) as (address, _),
        worker(address, tmp_path / "worker.log", preloading(tmp_path / "other.py", other)),
    ):
        result = cli("run", "--out", tmp_path / "out", "--scheduler", address)
    assert result.exit_code == 2
    assert "on Python 3.99" in result.stderr


def test_a_run_executes_no_file_of_the_working_folder_and_leaves_the_environment_alone(tmp_path):
    (project := tmp_path / "project").mkdir()
    for name in ("random", "signal", "socket"):
        (project / f"{name}.py").write_text("open('executed', 'w')")
    config = {"datasets": {"noise": noise()}, "cluster": {"workers": 1}}
    (tmp_path / "script.py").write_text(
        "import os, localopt\nfrom localopt.runner import warm_up\n"
        "warm_up.needs_compiling = lambda kernel: True\n"
        f"before = dict(os.environ)\nlocalopt.run({config}, 'out', report=False)\nassert os.environ == "
        "before\n"
    )
    with started([sys.executable, tmp_path / "script.py"], tmp_path / "log", cwd=project) as process:
        assert process.wait(120) == 0, (tmp_path / "log").read_text()
    assert not (project / "executed").exists()
