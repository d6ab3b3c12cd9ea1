"""The built-in scorer, trained on each treebank's dev file and scored on its test file, with gold tags."""

import tempfile

import localopt
from experiments.common import TREEBANKS, treebank


def measure(language: str) -> str:
    files = {"kind": "treebank", "train": treebank(language, "dev"), "path": treebank(language, "test")}
    with tempfile.TemporaryDirectory() as folder:
        run = localopt.run({"datasets": {language: files}}, folder)
    return (
        f"UAS {run.summary.uas[0]:.2%}, training {run.tasks.seconds[run.tasks.kind == 'train'].sum():.1f} s"
    )


if __name__ == "__main__":
    measure("tr")  # Compiles the kernels.
    for name in TREEBANKS:
        print(f"{TREEBANKS[name]}: {measure(name)}")
