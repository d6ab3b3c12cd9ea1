"""The built-in scorer, trained on each treebank's dev file and scored on its test file, with gold tags."""

from pathlib import Path

import localopt
from experiments.common import TREEBANKS, in_new_process, peak_megabytes, timed, treebank
from localopt.datasets.treebank import TreebankSettings


def measure(language: str) -> str:
    files = {"train": str(treebank(language, "dev")), "path": str(treebank(language, "test"))}
    dataset = TreebankSettings.model_validate({"kind": "treebank", **files}).open(Path())
    training = dataset.training(0)
    assert training is not None
    seconds, model = timed(training.job())
    memory, correct, words = peak_megabytes(), 0, 0
    for sentence in dataset.sentences(0, model):
        scores, gold = sentence.scored()
        correct += int((localopt.best_tree(scores) == gold)[1:].sum())
        words += len(scores) - 1
    return f"UAS {correct / words:.2%}, training {seconds:.1f} s and {memory:.0f} MB"


if __name__ == "__main__":
    in_new_process(measure, "tr")  # Compiles the kernels.
    for name in TREEBANKS:
        print(f"{TREEBANKS[name]}: {in_new_process(measure, name)}")
