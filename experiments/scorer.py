"""The built-in scorer, trained on each treebank's dev file and scored on its test file, with gold tags."""

import tempfile

import localopt
from experiments.common import TREEBANKS, treebank


def measure(language: str) -> str:
    """The budget is small, since only accuracy is wanted. Long sentences get the climbs' best tree."""
    files = {"kind": "treebank", "train": treebank(language, "dev"), "path": treebank(language, "test")}
    datasets = {"first order": files, "second order": files | {"order": 2}}
    with tempfile.TemporaryDirectory() as folder:
        run = localopt.run(
            {"datasets": datasets, "count": {"max_states": 100, "precision": 0.5}}, folder, report=False
        )
    training = run.tasks[run.tasks.kind == "train"].set_index("trial").seconds
    (gain,) = localopt.compare(run).itertuples()
    rows = [
        f"{row.trial}: UAS {row.uas:.2%}, training {training[row.trial]:.1f} s"
        for row in run.summary.itertuples()
    ]
    interval = f"{gain.uas_difference_low:+.2%} to {gain.uas_difference_high:+.2%}"
    return f"{'; '.join(rows)}; gain {gain.uas_difference:+.2%} ({interval})"


if __name__ == "__main__":
    for name in TREEBANKS:
        print(f"{TREEBANKS[name]}: {measure(name)}")
