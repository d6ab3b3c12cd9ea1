"""Measure how the CPU time of large runs is divided between the client process and its Dask workers.

Some figures have the fixed cost of a run subtracted, which is measured by a run of one sentence.
"""

import contextlib
import importlib
import io
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import localopt
from experiments.common import in_new_process, long_table, matrices, peak_megabytes

_SENTENCES = 100_000


class Cost(NamedTuple):
    """A run's cost: the client's and workers' CPU seconds, wall seconds, and the client's peak memory."""

    client: float
    workers: float
    wall: float
    megabytes: float

    def __str__(self) -> str:
        return "client {:.1f} s, workers {:.1f} s, wall {:.1f} s, client's peak {:.0f} MB".format(*self)

    def beyond(self, fixed: "Cost") -> "Cost":
        """Return this cost with the times of `fixed` subtracted. The peak memory stays as it is."""
        return Cost(
            self.client - fixed.client, self.workers - fixed.workers, self.wall - fixed.wall, self.megabytes
        )


def _run(config: dict[str, Any], out: Path) -> Cost:
    """Run a config on two local workers, and return its times and peak memory. Call this in a new process.

    The client's imports are not timed. They are a fixed cost, and their variation would hide the rest.
    """
    importlib.import_module("localopt.api.runs")
    importlib.import_module("localopt.executors.dask.dispatch")
    start, imported = time.perf_counter(), time.process_time()
    with contextlib.redirect_stderr(io.StringIO()):
        localopt.run({"cluster": {"workers": 2}} | config, out, report=False)
    own, children = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return Cost(
        own.ru_utime + own.ru_stime - imported,
        children.ru_utime + children.ru_stime,
        time.perf_counter() - start,
        peak_megabytes(),
    )


def cost(config: dict[str, Any], repeats: int = 1) -> tuple[Cost, Cost]:
    """Return the cost of running a config, and the cost of running it again once it is finished.

    Each run has a new process. Each figure is the lowest of `repeats` measurements.
    """
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            costs.append([in_new_process(_run, config, Path(folder)) for _ in range(2)])
    first, again = np.min(costs, axis=0)
    return Cost(*first), Cost(*again)


def plain_loop(folder: Path) -> float:
    """Return the CPU seconds of a plain loop that calls `count_optima` on each matrix of a folder's files."""
    localopt.count_optima(localopt.tight_scores(3))
    start = time.process_time()
    for path in sorted(folder.iterdir()):
        with np.load(path) as archive:
            for key in archive:
                localopt.count_optima(archive[key])
    return time.process_time() - start


def write_real(folder: Path, sentences: int) -> dict[str, Any]:
    """Write score files with this many distinct sentences into a new folder, and return a config for them.

    The sentences repeat the real scores `biaffine_en`, with a little noise added to each copy.
    """
    random, real = np.random.default_rng(0), list(matrices("biaffine_en").values())
    folder.mkdir()
    for start in range(0, sentences, 10_000):
        own = {f"s{i}": real[i % len(real)] for i in range(start, min(start + 10_000, sentences))}
        noisy = {key: m + 0.01 * random.standard_normal(m.shape, "f4") for key, m in own.items()}
        np.savez(folder / f"{start}.npz", **noisy)
    return {"datasets": {"p": {"kind": "scores", "path": folder}}}


def real_sentences(folder: Path) -> None:
    """Print the cost of a run of many real sentences, compared with a plain loop that counts them.

    A run of one sentence gives the fixed cost. The two runs and the loop take turns, since a machine's speed
    drifts, and each figure is the median of three rounds.
    """
    one, many = write_real(folder / "one", 1), write_real(folder / "many", _SENTENCES)
    cost(one)  # This first run has Numba compile the code, and its time is not used.
    rounds = [(cost(one), cost(many), in_new_process(plain_loop, folder / "many")) for _ in range(3)]
    fixed, whole, loop = (np.median(own, axis=0) for own in zip(*rounds, strict=True))
    first, again = (Cost(*own).beyond(Cost(*base)) for own, base in zip(whole, fixed, strict=True))
    print(f"One sentence: {Cost(*fixed[0])}\n{_SENTENCES:,} more: {first}; a plain loop {loop:.1f} s")
    print(
        f"Of the loop's time: client {first.client / loop:.3f}, all "
        f"{(first.client + first.workers) / loop:.2f}, a rerun {(again.client + again.workers) / loop:.3f}. "
        f"Workers per client: {first.workers / first.client:.1f}"
    )


def small_trials(folder: Path) -> None:
    """Print the cost of 2,000 trials of 10 sentences, and that of one trial of 20,000 sentences."""
    noise = {"kind": "random", "lengths": [8]}
    one, _ = cost({"datasets": {"n": noise | {"sentences": 20_000}}})
    many, again = cost(
        {"datasets": {"n": noise | {"sentences": 10}}, "sweep": {"grid": {"seed": range(2000)}}}
    )
    print(f"One trial of 20,000: {one}\n2,000 of 10: {many}, again {again}")
    print(f"Ratio, fixed costs included: {(many.client + many.workers) / (one.client + one.workers):.2f}")


def long_tables(folder: Path) -> None:
    """Print the cost of runs whose scores are Parquet or CSV tables with one row for each arc.

    Each input is a folder of files that are all copies of `biaffine_en`, with their own sentence ids. CSV is
    slower to read, so it gets fewer files.
    """
    fixed, _ = cost(write_real(folder / "one", 1), 2)
    table = long_table("biaffine_en")
    for form, n_parts in (("parquet", 48), ("csv", 10)):
        (folder / form).mkdir()
        for part in range(n_parts):
            own = table.assign(sentence_id=f"{part}-" + table.sentence_id)
            getattr(own, f"to_{form}")(folder / form / f"{part}.{form}", index=False)
        first = cost({"datasets": {"p": {"kind": "scores", "path": folder / form}}})[0].beyond(fixed)
        print(
            f"{n_parts * table.sentence_id.nunique():,} sentences in {form}: {first}. "
            f"Client per workers: {first.client / first.workers:.3f}"
        )


def a_million(folder: Path) -> None:
    """Print how much the client's peak memory grows from a run of 100,000 sentences to one of a million."""
    peaks = []
    for sentences in (_SENTENCES, 10 * _SENTENCES):
        first, _ = cost(write_real(folder / str(sentences), sentences))
        peaks.append(first.megabytes)
        print(f"{sentences:,} real sentences: {first}")
    print(f"The client's peak memory grows by {peaks[1] - peaks[0]:.0f} MB")


if __name__ == "__main__":
    for benchmark in (real_sentences, small_trials, long_tables, a_million):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
