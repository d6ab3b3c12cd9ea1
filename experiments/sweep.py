"""Time a sweep over checkpoints, with gold trees and search, here and in the last release. It needs Linux.

The checkpoints are noisy copies of `biaffine_en`. Each figure is the CPU time of all processes, with the
kernels compiled beforehand. With --everything, every other command and public function is timed too, on a
small input and on the sweep.
"""

import argparse
import contextlib
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tomli_w

from experiments.common import (
    CHECKOUT,
    LAST_RELEASE,
    RESTARTS_IN_SWEEP,
    matrices,
    release,
    sentences_of,
    treebank,
)
from experiments.public_calls import COUNT_BATCH

NOISE = 0.3
"""The standard deviation of the noise that is added to real scores to imitate a training checkpoint."""
ADDED = 3
"""The number of checkpoints that are added to a finished sweep, to time how long extending it takes."""
SMALL_SENTENCES = 30
COPIES_IN_A_LARGE_FILE = 10
_PR_SET_CHILD_SUBREAPER = 36
"""The option of Linux's `prctl` that makes a process the parent of its orphaned descendants."""


class Sweep(NamedTuple):
    """The input files of a sweep over checkpoints, all in one folder: scores, gold trees and configs."""

    folder: Path
    sentence_id: str
    """The id of one sentence in the score files. A run's ids differ, since they come from the treebank."""

    def checkpoint(self, epoch: int) -> Path:
        return self.folder / f"epoch{epoch}.npz"

    @property
    def gold(self) -> Path:
        return self.folder / "gold.conllu"

    @property
    def config(self) -> Path:
        return self.folder / "sweep.toml"

    @property
    def longer_config(self) -> Path:
        """The path of a config that extends this sweep by a few more checkpoints."""
        return self.folder / "longer.toml"


class Version(NamedTuple):
    """A version of localopt to be timed, with the folder that holds its `localopt` package."""

    name: str
    package: Path

    def out(self, sweep: Sweep) -> Path:
        """Return the folder that this version of localopt writes its run of a sweep to."""
        return sweep.folder / self.name

    def python(self, *arguments: object) -> str:
        """Run Python with this version of localopt, wait for all its processes, and return its output."""
        env = {"PYTHONPATH": f"{self.package}{os.pathsep}{CHECKOUT}", "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.package, env=os.environ | env, capture_output=True, text=True)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed with the version {self.name!r}:\n{done.stderr}")
        return done.stdout

    def command(self, *arguments: object) -> float:
        """Run a `localopt` command with this version, and return the CPU seconds of all its processes."""
        before = seconds_of_children()
        self.python("-m", "localopt", *arguments)
        return seconds_of_children() - before

    def calls(self, sweep: Sweep, *names: str) -> dict[str, float]:
        """Return the CPU seconds of this version's public functions on a sweep's files, by the call's title.

        `names` selects among the titles in `experiments.public_calls`. With no names, all the calls are
        timed.
        """
        places = sweep.checkpoint(0), sweep.gold, sweep.config, self.out(sweep)
        return dict(json.loads(self.python("-m", "experiments.public_calls", *places, *names)))


def adopt_orphans() -> None:
    """Make this process the parent of any worker whose own parent ends, so that its CPU time is counted."""
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("This process cannot adopt its children's children, so it cannot count their time")


def seconds_of_children() -> float:
    """Return the total CPU seconds of the child processes that have ended and been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def write_sweep(folder: Path, scores: dict[str, np.ndarray], n_checkpoints: int) -> Sweep:
    """Write a sweep's inputs into a new folder: noisy copies of `scores`, their gold trees and two configs.

    Each copy imitates one checkpoint. `scores` must be those of the first sentences of the English test
    treebank, in order, since the gold trees are taken from there.
    """
    sweep, random = Sweep(folder, next(iter(scores))), np.random.default_rng(0)
    folder.mkdir()
    sweep.gold.write_text("".join(sentences_of(treebank("en", "test"))[: len(scores)]), encoding="utf-8")
    for epoch in range(n_checkpoints + ADDED):
        noisy = {
            name: matrix + NOISE * random.standard_normal(matrix.shape, np.float32)
            for name, matrix in scores.items()
        }
        np.savez(sweep.checkpoint(epoch), **noisy)
    for path, length in ((sweep.config, n_checkpoints), (sweep.longer_config, n_checkpoints + ADDED)):
        epochs = list(range(length))
        files = [sweep.checkpoint(epoch).name for epoch in epochs]
        dataset = {"kind": "scores", "path": files[0], "gold": sweep.gold.name}
        config = {
            "datasets": {"parser": dataset | {"labels": {"epoch": 0}}},
            "search": {"restarts": RESTARTS_IN_SWEEP},
            "sweep": {"zip": {"datasets.parser.path": files, "datasets.parser.labels.epoch": epochs}},
        }
        path.write_text(tomli_w.dumps(config))
    return sweep


def print_row(title: str, then: float, now: float) -> None:
    """Print a table row with the seconds of the last release, those of this checkout, and their ratio."""
    print(f"{title:<52}{then:>11.4g}{now:>11.4g}{now / then:>8.2f}", flush=True)


def print_heading(title: str) -> None:
    print(f"\n{title:<52}{'Then, s':>11}{'Now, s':>11}{'Ratio':>8}", flush=True)


def time_the_sweep(versions: list[Version], sweep: Sweep, large_file: Path) -> None:
    """Print each version's time for running a sweep, and for the commands that usually follow a run.

    Each version's finished run folder is left in place, for later timings to use.
    """

    def row(title: str, seconds: Callable[[Version], float]) -> None:
        print_row(title, *map(seconds, versions))

    def run(version: Version, *options: str) -> float:
        return version.command("run", sweep.config, "--out", version.out(sweep), *options)

    def add_checkpoints(version: Version, *options: str) -> float:
        with tempfile.TemporaryDirectory(dir=sweep.folder) as copy:
            shutil.copytree(version.out(sweep), copy, dirs_exist_ok=True)
            return version.command("run", sweep.longer_config, "--out", copy, *options)

    print_heading("The sweep")
    row("run --no-report", lambda version: run(version, "--no-report"))
    row("report, which first samples the hardest sentences", lambda v: v.command("report", v.out(sweep)))
    row("report", lambda version: version.command("report", version.out(sweep)))
    row("compare", lambda version: version.command("compare", version.out(sweep)))
    row(f"run --no-report, with {ADDED} more checkpoints", lambda v: add_checkpoints(v, "--no-report"))
    row(f"run, with {ADDED} more checkpoints", add_checkpoints)
    row("show, on a large .npz", lambda v: v.command("show", large_file, f"0-{sweep.sentence_id}"))
    row(COUNT_BATCH, lambda version: version.calls(sweep, COUNT_BATCH)[COUNT_BATCH])


def other_commands(version: Version, sweep: Sweep) -> dict[str, list[object]]:
    """Return, by title, the arguments of the commands to time on a sweep's files or on its finished run."""
    out, file, gold = version.out(sweep), sweep.checkpoint(0), sweep.gold
    trial, id_in_run = pd.read_parquet(out / "sentences.parquet", columns=["trial", "sentence_id"]).iloc[0]
    return {
        "run --dry-run": ["run", sweep.config, "--out", out, "--dry-run"],
        "run --no-report, when all is done": ["run", sweep.config, "--out", out, "--no-report"],
        "count": ["count", file],
        "count --gold --restarts": ["count", file, "--gold", gold, "--restarts", RESTARTS_IN_SWEEP],
        "decode FILE": ["decode", file, "--gold", gold],
        "decode RUN": ["decode", out, "--trial", trial],
        "show FILE ID": ["show", file, sweep.sentence_id],
        "show RUN ID": ["show", out, id_in_run, "--trial", trial],
        "show RUN --hardest": ["show", out, "--hardest"],
        "compare FILE FILE": ["compare", file, sweep.checkpoint(1)],
        "compare RUN --out": ["compare", out, "--out", sweep.folder / f"{version.name}-compared"],
        "status": ["status", out],
        "clean": ["clean", out],
    }


def commands_on_a_small_input(version: Version, small: Sweep) -> dict[str, list[object]]:
    """Return, by title, the arguments of all the commands to time on a small sweep.

    Besides the commands of `other_commands`, these are `run`, `report` and `compare`, which `time_the_sweep`
    covers for the large sweep, and the commands that take no input.
    """
    out, new = version.out(small), Path(tempfile.mkdtemp(dir=small.folder))
    return other_commands(version, small) | {
        "run": ["run", small.config, "--out", new / "reported"],
        "run --no-report": ["run", small.config, "--out", new / "plain", "--no-report"],
        "report": ["report", out],
        "compare": ["compare", out],
        "init": ["init", new / "localopt.toml"],
        "verify": ["verify"],
        "--help": ["--help"],
    }


def time_everything_else(versions: list[Version], small: Sweep, sweep: Sweep) -> None:
    """Print the times of the commands and public functions that `time_the_sweep` does not cover.

    Each version must already have run both the small sweep and the large one.
    """
    # Only the fastest round counts, so it does no harm if the first compiles code that no run has needed.
    inputs = {"a small input": (small, commands_on_a_small_input, 3), "the sweep": (sweep, other_commands, 1)}
    for name, (files, commands_of, n_rounds) in inputs.items():
        print_heading(f"Commands on {name}")
        rounds = {version: [commands_of(version, files) for _ in range(n_rounds)] for version in versions}
        for title in rounds[versions[0]][0]:
            least = (min(v.command(*commands[title]) for commands in rounds[v]) for v in versions)
            print_row(title, *least)
        print_heading(f"Functions on {name}")
        then, now = (version.calls(files) for version in versions)
        for title in then:
            print_row(title, then[title], now[title])


def main(old: Path, folder: Path, n_checkpoints: int, everything: bool) -> None:
    adopt_orphans()
    versions, scores = [Version("then", old), Version("now", CHECKOUT)], matrices("biaffine_en")
    small = write_sweep(folder / "small", dict(list(scores.items())[:SMALL_SENTENCES]), 2)
    sweep = write_sweep(folder / "sweep", scores, n_checkpoints)
    large_file = folder / "large.npz"
    copies = range(COPIES_IN_A_LARGE_FILE)
    np.savez(large_file, **{f"{copy}-{name}": scores[name] for copy in copies for name in scores})
    for version in versions:  # These commands have Numba compile the code, and are not timed.
        version.command("run", small.config, "--out", version.out(small))
        version.command("count", sweep.checkpoint(0))
        version.command("show", small.checkpoint(0), small.sentence_id)
    print(f"{n_checkpoints} checkpoints of {len(scores):,} sentences, beside {LAST_RELEASE}")
    time_the_sweep(versions, sweep, large_file)
    if everything:
        time_everything_else(versions, small, sweep)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="?", type=int, default=60, help="at least 2; 60 by default")
    parser.add_argument("--everything", action="store_true", help="also time all else that is public")
    options = parser.parse_args()
    with release(LAST_RELEASE) as package, tempfile.TemporaryDirectory() as scratch:
        main(package, Path(scratch), options.checkpoints, options.everything)
