"""Two workers against one, on `rbg_en`. Counting lasts from the first task's start to the last one's end."""

import tempfile

import pandas as pd

import localopt
from experiments.common import score_dataset, timed


def measure(workers: int) -> tuple[float, float]:
    config = {"datasets": {"rbg_en": score_dataset("rbg_en")}, "cluster": {"workers": workers}}
    with tempfile.TemporaryDirectory() as folder:
        whole, tasks = timed(lambda: localopt.run(config, folder).tasks)
    ends = tasks.started + pd.to_timedelta(tasks.seconds, unit="s")
    return (ends.max() - tasks.started.min()).total_seconds(), whole


def main() -> None:
    measure(2)  # Compiles the kernels.
    rows = [(workers, *measure(workers)) for _ in range(5) for workers in (1, 2)]
    medians = pd.DataFrame(rows, columns=["workers", "counting", "whole run"]).groupby("workers").median()
    for name, (one, two) in medians.items():
        print(f"{name}: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f} times faster")


if __name__ == "__main__":
    main()
