"""Compare the wall time of small commands in this checkout with their time in the last release.

A command that is timed more than once is given its median time.
"""

import itertools
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tomli_w

from experiments.common import CHECKOUT, LAST_RELEASE, matrices, release, run_command, score_dataset


def compare(title: str, then: Callable[[], float], now: Callable[[], float], rounds: int) -> None:
    """Print the median times of the last release (`then`) and this checkout (`now`), and their ratio.

    Each function runs a command and returns its seconds. The two take turns, since a machine's speed drifts.
    """
    before, after = map(statistics.median, zip(*[(then(), now()) for _ in range(rounds)], strict=True))
    print(f"{title}: {before:.1f} s then, {after:.1f} s now, ratio {after / before:.2f}", flush=True)


def main(old: Path, folder: Path) -> None:
    """Time each command with the release in the folder `old` and with this checkout, working in `folder`."""
    short = [(key, scores) for key, scores in matrices("rbg_en").items() if len(scores) <= 25]
    np.savez(folder / "small.npz", **dict(short[:30]))
    for name, path in (("small", folder / "small.npz"), ("whole", score_dataset("rbg_en")["path"])):
        dataset = {"kind": "scores", "path": str(path)}
        (folder / f"{name}.toml").write_text(tomli_w.dumps({"datasets": {"parser": dataset}}))
    numbers = itertools.count()

    def command(package: Path, *arguments: object) -> Callable[[], float]:
        """Return a function that runs a command with the copy of localopt in `package`, and returns its time.

        Each copy has its own cache of compiled code, which starts empty. Each `run` writes to a new folder.
        """

        def timed_call() -> float:
            out = ["--out", folder / f"out{next(numbers)}"] if arguments[0] == "run" else []
            return run_command(
                package, *arguments, *out, NUMBA_CACHE_DIR=str(folder / f"cache-{package.name}")
            )

        return timed_call

    small = ("run", folder / "small.toml")
    whole = ("run", folder / "whole.toml")
    count = ("count", folder / "small.npz")
    compare("The first run", command(old, *small), command(CHECKOUT, *small), 1)
    compare("A later run", command(old, *small), command(CHECKOUT, *small), 5)
    compare(
        "With --no-report", command(old, *small, "--no-report"), command(CHECKOUT, *small, "--no-report"), 5
    )
    compare("count", command(old, *count), command(CHECKOUT, *count), 5)
    compare("All of rbg_en, compiling what else it needs", command(old, *whole), command(CHECKOUT, *whole), 1)
    compare("All of rbg_en", command(old, *whole), command(CHECKOUT, *whole), 2)


if __name__ == "__main__":
    with release(LAST_RELEASE) as package, tempfile.TemporaryDirectory() as scratch:
        main(package, Path(scratch))
