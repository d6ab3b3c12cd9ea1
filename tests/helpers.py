"""Functions that the tests share, to write inputs, run commands, watch processes and compare runs."""

import contextlib
import itertools
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import tomli_w
from click.testing import CliRunner
from distributed import Security

from localopt.api import arguments
from localopt.cli import main
from localopt.datasets.arcs import ScoreFormat
from localopt.trees.rules import Rules
from tests.oracle import random_scores

COMMAND = [sys.executable, "-m", "localopt"]


def problem_of(scores, layout="auto", **rules):
    """Check one sentence's log scores, and return the `Problem` object that counts and decodes with them.

    `rules` are settings such as `single_root` and `projective`.
    """
    return arguments.problem_of(scores, Rules(**rules), ScoreFormat(layout, "log"))


def cli(*words, env=None):
    """Run a `localopt` command in this process, and return Click's result, with the exit code and output.

    An exception that the command does not handle fails the test.
    """
    return CliRunner().invoke(main, list(map(str, words)), env=env, catch_exceptions=False)


def noise(sentences=6, lengths=(3, 7), **settings):
    """Return a config's table for a small dataset of random scores."""
    return {"kind": "random", "lengths": list(lengths), "sentences": sentences, **settings}


def write_config(path, **table):
    path.write_text(tomli_w.dumps(table), encoding="utf-8")
    return path


def write_scores(path, lengths=(4, 6, 9, 5), seed=0):
    """Save random score matrices for sentences of these lengths as an .npz file, and return them by id."""
    matrices = {f"s{index}": random_scores(n, seed + index, -1) for index, n in enumerate(lengths)}
    np.savez(path, **matrices)
    return matrices


def conllu(*sentences, stem="w"):
    """Return the CoNLL-U text of sentences that are each given as a pair of an id and the words' heads.

    Each word's form is `stem` followed by its position, as in "w1".
    """
    rows = (
        f"# sent_id = {name}\n"
        + "".join(f"{i}\t{stem}{i}\t_\tX\t_\t_\t{h}\t_\t_\t_\n" for i, h in enumerate(heads, 1))
        for name, heads in sentences
    )
    return "\n".join(rows)


STUDY_LENGTHS = (3, 6, 4, 7, 5, 8, 2, 6, 9, 4, 5, 7)
STUDY = {
    "kind": "scores",
    "path": "ckpt/{language}/run{run}/epoch{epoch}.npz",
    "gold": "ud/{language}-test.conllu",
}
"""A config's dataset table whose path pattern matches checkpoints of several languages, runs and epochs."""


def write_study(folder, epochs=(("en", (1, 2, 10)), ("tr", (1, 5))), runs=(1, 2)):
    """Write the checkpoints' score files and the treebanks that the dataset table `STUDY` names.

    `epochs` pairs each language with its epochs. The languages have the same sentence ids, lengths and trees,
    but different words.
    """
    trees = [(f"s{index}", range(n)) for index, n in enumerate(STUDY_LENGTHS)]
    (folder / "ud").mkdir(parents=True, exist_ok=True)
    for language, of_language in epochs:
        (folder / f"ud/{language}-test.conllu").write_text(conllu(*trees, stem=language))
        for run, epoch in itertools.product(runs, of_language):
            path = folder / STUDY["path"].format(language=language, run=run, epoch=epoch)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_scores(path, STUDY_LENGTHS, seed=10_000 * ord(language[0]) + 1000 * run + 20 * epoch)


def assert_same_tables(first, second):
    """Assert that two run folders hold exactly equal tables, apart from their tables of tasks."""
    names = {path.stem for folder in (first, second) for path in folder.glob("*.parquet")}
    for name in names - {"tasks"} | {"sentences", "branches", "summary"}:
        tables = (pd.read_parquet(folder / f"{name}.parquet") for folder in (first, second))
        pd.testing.assert_frame_equal(*tables, check_exact=True)


def wait_for(condition, seconds=180):
    """Call `condition` until it returns a true value, and return that value. Fail after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def session_members(leader):
    """Return the live processes in the Unix session that the process `leader` started."""
    members = []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == leader.pid and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def hosts_listened_on(leader):
    """Wait for the process `leader` to end, and return the IP addresses that its session listened on.

    The processes of its Unix session are polled, so a very short-lived socket may be missed.
    """
    hosts = set()

    def watch():
        for member in session_members(leader):
            with contextlib.suppress(psutil.Error):
                hosts.update(c.laddr.ip for c in member.net_connections() if c.status == "LISTEN")
        return leader.poll() is not None

    wait_for(watch)
    return hosts


def preloading(path, code):
    """Write `code` to `path`, and return the environment variables that make Dask's workers run it first."""
    # The code imports localopt. A worker normally collects garbage less often during that import, which is
    # faster, so the file raises the collector's threshold first.
    path.write_text(f"import gc\ngc.set_threshold(50_000)\n{code}")
    return {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(path)])}


def tls_settings(folder):
    """Write a temporary certificate and key, and return the environment variables that make Dask use TLS."""
    keys, env = Security.temporary(), {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    (folder / "cert.pem").write_text(keys.tls_ca_file)
    (folder / "key.pem").write_text(keys.tls_client_key)
    env["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"] = str(folder / "cert.pem")
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        env[f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT"] = str(folder / "cert.pem")
        env[f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY"] = str(folder / "key.pem")
    return env


@contextlib.contextmanager
def started(command, log, env=(), **options):
    """Start a command in its own Unix session, with its output in the file `log`, and yield the process.

    Every process of that session is killed when the `with` block ends.
    """
    with open(log, "w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=os.environ | dict(env),
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        for member in session_members(process):
            with contextlib.suppress(psutil.Error):
                member.kill()
        process.wait()


def new_tasks(run, earlier):
    """Return the rows of `run.tasks` that an earlier run lacks, which are the work that `run` itself did."""
    return run.tasks[~run.tasks.task.isin(earlier.tasks.task)]
