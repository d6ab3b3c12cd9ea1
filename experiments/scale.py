"""Whole runs of 100,000 and 1,000,000 random sentences of 12 words, against a plain loop."""

import tempfile

import numpy as np

import localopt
from experiments.common import in_new_process, peak_megabytes, timed


def whole_run(sentences: int) -> tuple[float, float, float]:
    """Seconds, from the imports to the report; the client's megabytes; and those of the report."""
    datasets = {"noise": {"kind": "random", "lengths": [12], "sentences": sentences}}
    with tempfile.TemporaryDirectory() as folder:
        seconds, run = timed(lambda: localopt.run({"datasets": datasets, "cluster": {"workers": 2}}, folder))
        return seconds, peak_megabytes(), (run.folder / "report.html").stat().st_size / 1e6


def plain_loop(sentences: int) -> None:
    random = np.random.default_rng(0)
    for _ in range(sentences):
        localopt.count_optima(random.normal(size=(13, 13)))


def main() -> None:
    in_new_process(whole_run, 10_000)  # Compiles the kernels.
    small, _, _ = in_new_process(whole_run, 100_000)
    large, memory, report = in_new_process(whole_run, 1_000_000)
    plain_loop(1)
    loop, _ = timed(lambda: plain_loop(1_000_000))
    print(f"100,000: {small:.1f} s. 1,000,000: {large:.1f} s, {large / small:.1f} times as long")
    print(f"Client {memory:,.0f} MB, report {report:.2f} MB")
    print(f"Plain loop {loop:.1f} s, so the run is {loop / large:.2f} times as fast")


if __name__ == "__main__":
    main()
