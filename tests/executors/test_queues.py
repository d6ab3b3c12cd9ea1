"""Job scripts, and a stand-in for SLURM on loopback."""

import re
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import dask.config
import psutil
import pytest

import localopt
from localopt.executors.queues import jobs as queues
from localopt.executors.queues.commands import QueueCommands
from localopt.executors.queues.job_script import JobOptions
from localopt.executors.queues.walltime import walltime_seconds
from localopt.runner.trials import load_config
from tests.executors.stand_ins import queue_config
from tests.helpers import (
    COMMAND,
    assert_same_tables,
    cli,
    hosts_listened_on,
    noise,
    preloading,
    session_members,
    started,
    tls_settings,
    wait_for,
)

queues.import_jobqueue()  # It adds the queues to Dask's configuration.

# A job that loads this ends early, as at a walltime.
WALLTIME = """
import multiprocessing, os, signal
from localopt.runner import tasks

def expire(*arguments):
    os.kill(multiprocessing.parent_process().pid, signal.SIGKILL)
    os._exit(1)

tasks.measure_chunk = expire
"""


@pytest.mark.parametrize(
    ("kind", "directive"), [("slurm", "#SBATCH"), ("pbs", "#PBS"), ("sge", "#$"), ("lsf", "#BSUB")]
)
def test_a_dry_run_shows_the_job_script_and_writes_nothing(tmp_path, kind, directive):
    config = queue_config(tmp_path, kind, log_directory=str(tmp_path / "logs"))
    result = cli("run", config, "--dry-run", "--out", tmp_path / "out")
    assert result.exit_code == 0
    assert directive in result.stdout
    assert str(tmp_path / "logs") in result.stdout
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
    assert result.exit_code == 0
    assert ("--host 127.0.0.1" in result.stdout) == on_loopback


def test_bad_queue_options_and_a_missing_or_refusing_queue(tmp_path, monkeypatch):
    result = cli("run", queue_config(tmp_path, "slurm", walltim="1:00"), "--dry-run")
    assert result.exit_code == 2
    assert "walltim" in result.stderr
    monkeypatch.setenv("PATH", str(tmp_path))
    arguments = "run", queue_config(tmp_path, "slurm"), "--out", tmp_path / "out"
    assert "no `sbatch` command" in cli(*arguments).stderr
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2\nexit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    result = cli(*arguments)
    assert result.exit_code == 2
    assert "invalid partition" in result.stderr


@pytest.fixture
def queue(tmp_path, slurm):
    """The config of a run on the stand-in queue, whose first job ends early."""
    (tmp_path / "first.py").write_text(WALLTIME)
    return queue_config(tmp_path, "slurm")


def test_a_job_that_ends_is_replaced_under_tls_and_on_loopback(tmp_path, run_here, queue):
    command = [*COMMAND, "run", queue, "--out", tmp_path / "out", "--no-report"]
    own_script = tmp_path / "out/jobs/submit.sh"
    own_script.parent.mkdir(parents=True)
    own_script.touch()
    (tmp_path / "out/.localopt.lock").touch()
    with started(command, tmp_path / "log", tls_settings(tmp_path)) as process:
        assert hosts_listened_on(process) == {"127.0.0.1"}
        assert process.returncode == 0, (tmp_path / "log").read_text()
        wait_for(lambda: not session_members(process), 30)
    assert own_script.exists()
    assert len(list(tmp_path.glob("job-*.sh"))) == 2
    assert all(name.startswith("tls://") for name in localopt.load_run(tmp_path / "out").tasks.worker)
    assert_same_tables(tmp_path / "out", run_here("expected", datasets={"noise": noise()}).folder)


def test_a_replacement_is_submitted_and_may_wait_in_the_queue(tmp_path, queue):
    with queues.QueueJobs(load_config(queue).cluster, tmp_path / "jobs").submitted(print) as jobs:
        workers = jobs.cluster.scheduler.workers
        wait_for(lambda: workers, 60)
        (tmp_path / "busy").touch()
        (first,) = tmp_path.glob("job-*.sh")
        job = psutil.Process(int(first.stem.removeprefix("job-")))
        for process in (job, *job.children(recursive=True)):
            process.kill()
        wait_for(lambda: not workers and len(list(tmp_path.glob("job-*.sh"))) == 2, 30)
        time.sleep(1)  # Past the time at which a job that has had workers counts as ended.
        (tmp_path / "busy").unlink()
        wait_for(lambda: workers, 60)
        assert len(list(tmp_path.glob("job-*.sh"))) == 2


def script_of(folder, kind, **options):
    result = cli("run", queue_config(folder, kind, **options), "--dry-run", "--out", folder / "out")
    return result.stdout if result.exit_code == 0 else f"refused: {result.stderr}"


@pytest.mark.parametrize(
    ("kind", "options", "present", "absent"),
    [
        ("sge", {"cores": 4, "memory": "8GiB"}, ["#$ -pe smp 4", "#$ -l mem_free=2048M"], "refused"),
        (
            "sge",
            {"cores": 4, "resource_spec": "h_vmem=2G", "job_extra_directives": ["-pe mp 4"]},
            ["h_vmem"],
            "smp|mem_free",
        ),
        ("slurm", {"security": True}, ["--tls-key", "--protocol tls://"], "refused"),
        ("slurm", {"security": False}, ["#SBATCH"], "tls"),
        ("slurm", {"memory": "8000"}, ["refused", "8,000 bytes", 'memory = "8GB"'], "#SBATCH"),
        ("slurm", {"memory": 8}, ["refused", 'memory = "8GB"'], "#SBATCH"),
        ("slurm", {"memory": 8 * 2**30}, ["--mem=8G"], "refused"),
        ("slurm", {"config_name": "nowhere"}, ["refused", "no profile"], "#SBATCH"),
        ("slurm", {"walltime": "1-00:00:00"}, ["--lifetime 86280s"], "refused"),
        (
            "slurm",
            {"job_script_prologue": ["module load x"]},
            ["MEMORY__PAUSE=False", "module load x"],
            "refused",
        ),
        ("lsf", {"walltime": "02:30:10"}, ["#BSUB -W 02:31\n"], "refused"),
        (
            "slurm",
            {"job_extra_directives": ["--time=24:00:00"]},
            ["--lifetime 86280s", "is 1 day, 0:00:00"],
            "-t |00:30",
        ),
        ("slurm", {"job_extra_directives": ["-t 90", "--time-min=5"]}, ["--lifetime 5280s"], "00:30"),
        (
            "pbs",
            {"resource_spec": "select=1,walltime=04:00:00"},
            ["select=1,walltime", "--lifetime 14280s"],
            "00:30",
        ),
        ("sge", {"resource_spec": "h_rt=7200"}, ["-l h_rt=7200", "--lifetime 7080s"], "00:30"),
        ("lsf", {"job_extra_directives": ["-W 4:00"]}, ["--lifetime 14280s"], "00:30"),
        ("slurm", {"walltime": "UNLIMITED"}, ["No walltime is known"], "--lifetime"),
        ("slurm", {"worker_extra_args": ["--lifetime-stagger", "1m"]}, ["--lifetime 1620s"], "refused"),
        ("slurm", {"worker_extra_args": ["--lifetime=10m"]}, ["a worker has 0:10:00"], "--lifetime "),
        ("sge", {"job_extra_directives": ["-q himem.q"]}, ["mem_free="], "refused"),
        (
            "lsf",
            {"walltime": "02:30", "job_extra_directives": ["-We 1:00"]},
            ["#BSUB -W 02:30\n", "--lifetime 8880s"],
            "refused",
        ),
        ("lsf", {"walltime": "02:30"}, ["#BSUB -W 02:30\n", "--lifetime 8880s"], "refused"),
    ],
)
def test_a_job_script_asks_for_what_the_config_says(tmp_path, kind, options, present, absent):
    script = script_of(tmp_path, kind, **options)
    assert all(text in script for text in present), script
    assert not re.search(absent, script), script


def test_a_site_profile_with_an_interface(tmp_path):
    with dask.config.set({"jobqueue.site": dask.config.get("jobqueue.slurm") | {"interface": "ib0"}}):
        script = script_of(tmp_path, "slurm", config_name="site")
    assert "--interface ib0" in script
    assert "--host" not in script


@pytest.mark.parametrize(
    ("said", "is_loopback"), [("No module named x", False), ("Connection refused", True)]
)
def test_a_job_that_dies_before_its_workers_join_shows_its_log(tmp_path, slurm, said, is_loopback):
    config = queue_config(tmp_path, job_script_prologue=[f"echo {said} >&2", "exit 1"])
    result = cli("run", config, "--out", tmp_path / "out")
    cause = result.stderr.partition("Error:")[2]
    assert result.exit_code == 2
    assert "ended before its workers joined" in cause
    assert f"    {said}" in cause
    assert ("cluster.options.interface" in cause) == is_loopback
    assert said in (tmp_path / "jobs.log").read_text()


def test_a_job_that_the_queue_has_dropped_is_noticed(tmp_path, slurm):
    (tmp_path / "busy").touch()
    (tmp_path / "squeue").write_text("#!/bin/sh\necho Invalid job id specified >&2\nexit 1\n")
    (tmp_path / "squeue").chmod(0o755)
    result = cli("run", queue_config(tmp_path), "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert "ended before its workers joined" in result.stderr


def test_idle_jobs_are_given_back_under_temporary_certificates(tmp_path, slurm, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = load_config(queue_config(tmp_path, workers=4, cores=2, security=True)).cluster
    with queues.QueueJobs(settings, tmp_path / "jobs").submitted(print) as jobs:
        workers = jobs.cluster.scheduler.workers
        wait_for(lambda: len(workers) == 4, 90)
        jobs.need(1)
        wait_for(lambda: len(workers) == 2 and (tmp_path / "cancelled").exists(), 60)
        assert len({queues.job_of(worker.name) for worker in workers.values()}) == 1
        assert all(address.startswith("tls://") for address in workers)


@pytest.mark.parametrize(
    ("kind", "forms"),
    [
        (
            "slurm",
            {"120": 7200, "90:00": 5400, "1:02:03": 3723, "2-12": 216_000, "2-12:30": 217_800, "0": None},
        ),
        ("pbs", {"3600": 3600, "90:00": 5400, "100:00:00": 360_000}),
        ("sge", {"3600": 3600, "2::": 7200, "0:30:00": 1800, "1:30": None}),
        ("lsf", {"120": 7200, "2:30": 9000, "2:30/hostA": 9000}),
    ],
)
def test_every_form_of_a_walltime(kind, forms):
    assert {text: walltime_seconds(kind, text) for text in forms} == forms


def test_partial_profiles_and_their_addresses(tmp_path):
    profiles = {
        "jobqueue.partial": {"queue": "short", "worker-extra-args": ["--interface ib0"]},
        "jobqueue.both": {"interface": "ib0", "worker-extra-args": ["--host", "10.9.0.2"]},
    }
    with dask.config.set(profiles):
        assert "#SBATCH -p short" in script_of(tmp_path, "slurm", config_name="partial")
        script = script_of(tmp_path, "slurm", config_name="both")
        assert "--host 10.9.0.2" in script
        assert "--interface" not in script
        for name in ("partial", "both"):
            options = JobOptions("slurm", {"config_name": name, "cores": 1, "memory": "1GB"}, tmp_path)
            assert options.arguments["scheduler_options"]["interface"] == "ib0"
            assert not options.on_loopback


# Workers load this. One branch never ends.
ENDLESS = """
import functools, time
from localopt.measures import count

honest = vars(count).setdefault("honest", count.count_one_branch)  # Dask loads this file twice.

@functools.wraps(honest)
def endless(count_branch, budget):
    if count_branch.args[1].entry_word == 5:
        time.sleep(3600)
    return honest(count_branch, budget)

count.count_one_branch = endless
"""


def test_a_task_longer_than_the_walltime_fails_and_the_rest_finishes(tmp_path, slurm):
    config = queue_config(
        tmp_path,
        datasets={"t": {"kind": "tight", "lengths": [3, 5, 4]}},
        cluster={"split": "always"},
        worker_extra_args=["--lifetime", "5s"],
    )
    env = preloading(tmp_path / "endless.py", ENDLESS)
    result = cli("run", config, "--out", tmp_path / "out", "--no-report", env=env)
    assert result.exit_code == 1, result.output
    sentences = localopt.load_run(tmp_path / "out").sentences
    assert sentences.status.tolist() == ["exact", "failed", "exact"]
    assert "walltime" in sentences.error[1]
    assert "lost the worker" not in result.output


def test_a_key_inside_the_certificates_file_is_passed_as_that_file(tmp_path):
    both = tmp_path / "both.pem"
    both.touch()
    files = {f"{role}.cert": str(both) for role in ("client", "scheduler", "worker")} | {"ca-file": str(both)}
    settings = {f"distributed.comm.tls.{key}": path for key, path in files.items()}
    with dask.config.set(settings | {"distributed.comm.require-encryption": True}):
        script = script_of(tmp_path, "slurm")
    assert f"--tls-key {both}" in script


@pytest.mark.queues
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_says_so_and_cancels_its_jobs(tmp_path, slurm, stop):
    config = queue_config(tmp_path, datasets={"noise": noise(10**6)})
    with started([*COMMAND, "run", config, "--out", tmp_path / "out"], tmp_path / "log") as process:
        wait_for(lambda: any(tmp_path.glob("out/parts/count/rows-*")))
        assert any(tmp_path.glob("out/jobs/*-ticket"))
        process.send_signal(stop)
        assert process.wait(60) == 130
    assert "Interrupted" in (tmp_path / "log").read_text()
    assert not any(tmp_path.glob("out/jobs/*-ticket"))


LOADS_THE_QUEUES = """
import concurrent.futures, signal
from localopt.executors.queues.jobs import import_jobqueue

handler = signal.getsignal(signal.SIGINT)
with concurrent.futures.ThreadPoolExecutor() as threads:
    {call}
assert signal.getsignal(signal.SIGINT) == handler
"""


@pytest.mark.processes
@pytest.mark.parametrize("call", ["import_jobqueue()", "threads.submit(import_jobqueue).result()"])
def test_a_program_keeps_its_own_ctrl_c_and_may_use_a_queue_from_any_thread(call):
    assert subprocess.run([sys.executable, "-c", LOADS_THE_QUEUES.format(call=call)]).returncode == 0


def test_the_environment_does_not_override_what_a_job_asks_for(tmp_path, slurm, monkeypatch):
    (tmp_path / "sbatch").write_text(f"#!/bin/sh\nenv | grep ^SBATCH_ >{tmp_path}/seen\nexit 1\n")
    for name in ("TIMELIMIT", "PARTITION", "MEM_PER_CPU", "ACCOUNT"):
        monkeypatch.setenv(f"SBATCH_{name}", "other")
    assert cli("run", queue_config(tmp_path, queue="short"), "--out", tmp_path / "out").exit_code == 2
    assert (tmp_path / "seen").read_text() == "SBATCH_ACCOUNT=other\n"


@pytest.mark.parametrize(
    ("directive", "kept"),
    [
        ("--clusters=ours", ["SLURM_HINT"]),
        ("-M ours", ["SLURM_HINT"]),
        ("--hint=nomultithread", ["SLURM_CLUSTERS"]),
        ("-p short", ["SLURM_CLUSTERS", "SLURM_HINT"]),
    ],
)
def test_sbatchs_other_variables_apply_only_where_the_script_is_silent(
    tmp_path, monkeypatch, directive, kept
):
    sbatch = tmp_path / "sbatch"
    sbatch.write_text(f"#!/bin/sh\nenv | grep -oE '^SLURM_(CLUSTERS|HINT)' >{tmp_path}/seen\necho 7\n")
    sbatch.chmod(0o755)
    monkeypatch.setenv("SLURM_CLUSTERS", "other")
    monkeypatch.setenv("SLURM_HINT", "multithread")
    job = SimpleNamespace(submit_command=str(sbatch), cancel_command="scancel")
    QueueCommands("slurm", job, [directive]).submit(f"#!/bin/sh\n#SBATCH {directive}\n")
    assert sorted((tmp_path / "seen").read_text().split()) == kept
