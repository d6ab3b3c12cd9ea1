"""A sweep over checkpoints with gold trees and search, beside the last release. It needs Linux.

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
ADDED = 3
SMALL_SENTENCES = 30
COPIES_IN_A_LARGE_FILE = 10
_PR_SET_CHILD_SUBREAPER = 36


class Sweep(NamedTuple):
    """The inputs of a sweep, which lie in one folder."""

    folder: Path
    sentence_id: str
    """The id of a sentence in its score files. A run takes its ids from the treebank."""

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
        """The config of the same sweep with a few more checkpoints."""
        return self.folder / "longer.toml"


class Version(NamedTuple):
    """A version of localopt, by the folder that holds its package."""

    name: str
    package: Path

    def out(self, sweep: Sweep) -> Path:
        """Give this version's run folder for a sweep."""
        return sweep.folder / self.name

    def python(self, *arguments: object) -> str:
        """Run Python with this version, wait for every process that it starts, and give what it prints."""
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
        """Run the command line, and give the CPU time of all its processes."""
        before = seconds_of_children()
        self.python("-m", "localopt", *arguments)
        return seconds_of_children() - before

    def calls(self, sweep: Sweep, *names: str) -> dict[str, float]:
        """Give the CPU times of the named calls of `public_calls`, or of all."""
        places = sweep.checkpoint(0), sweep.gold, sweep.config, self.out(sweep)
        return dict(json.loads(self.python("-m", "experiments.public_calls", *places, *names)))


def adopt_orphans() -> None:
    """Have Linux hand this process the workers that outlive their parents, so that their time is counted."""
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("This process cannot adopt its children's children, so it cannot count their time")


def seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def write_sweep(folder: Path, scores: dict[str, np.ndarray], n_checkpoints: int) -> Sweep:
    """Write noisy copies of the first English test sentences' scores, with their gold trees and configs."""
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
    print(f"{title:<52}{then:>11.4g}{now:>11.4g}{now / then:>8.2f}", flush=True)


def print_heading(title: str) -> None:
    print(f"\n{title:<52}{'Then, s':>11}{'Now, s':>11}{'Ratio':>8}", flush=True)


def time_the_sweep(versions: list[Version], sweep: Sweep, large_file: Path) -> None:
    """Time a sweep and what usually follows it. Each version is left with its finished run folder."""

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
    """Give by title the arguments of the commands that work on a sweep's files or on its finished run."""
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
    """Give those of `other_commands`, and the ones that the sweep's own table has or that take no input."""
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
    """Time the other commands and the public functions. Each version must have run both sweeps."""
    # The least time of the rounds counts, so the first may compile the kernels that a run does not need.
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
    for version in versions:  # This compiles the kernels.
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
