"""Measure up to which sentence length second-order counts are exact, and best trees are proved to be best."""

import sys
import tempfile

import numpy as np

import localopt
from experiments.common import TREEBANKS, second_order_scores, timed, treebank

_SENTENCES_PER_LENGTH = 5


def proofs_on_treebanks() -> None:
    """Train the built-in scorer at both orders, and print how many of its best trees are proved to be best.

    This scorer prunes no arc, so the proofs have to cover every head. The accuracy and the training time are
    printed too.
    """
    for language, name in TREEBANKS.items():
        files = {"kind": "treebank", "train": treebank(language, "dev"), "path": treebank(language, "test")}
        config = {"datasets": {"d": files}, "count": {"enabled": False}}
        sweep = {"grid": {"datasets.d.order": [1, 2], "count.single_root": [False, True]}}
        with tempfile.TemporaryDirectory() as folder:
            run = localopt.run(config | {"sweep": sweep}, folder, report=False)
        print(name, run.summary[["trial", "uas", "best_is_certain"]], sep="\n")
        print(run.sentences.query("n_words <= 60").groupby("trial").best_is_certain.agg(["sum", "size"]))
        print(run.tasks.groupby(["trial", "kind"]).seconds.sum().round(1))
        print(localopt.compare(run).filter(regex="trial|uas").to_string(), flush=True)


def proofs_on_noise() -> None:
    """Print how many best trees are proved to be best on random second-order scores, by length and weight.

    All scores are standard normal. Those of siblings and grandparents are then multiplied by the weight.
    """
    for n_words in (10, 20, 30, 40):
        for weight in (0.25, 0.5, 1.0):
            noise = {"kind": "random", "lengths": [n_words], "sentences": 10, "second_order_weight": weight}
            config = {"datasets": {"n": noise}, "count": {"enabled": False}, "search": {"restarts": 300}}
            with tempfile.TemporaryDirectory() as folder:
                run = localopt.run(config, folder, report=False)
            proved = run.sentences[run.sentences.best_is_certain]
            print(
                f"{n_words} words, weight {weight}: {len(proved)} of 10 proved, in "
                f"{run.tasks.seconds.sum() / 10:.2f} s each. 300 restarts find {proved.found_global.sum()} "
                "of those",
                flush=True,
            )


def reach() -> None:
    """Print how many real second-order counts are exact, for each `max_states` and each sentence length.

    The first few sentences of each length are counted. The lengths rise until none of those counts is exact.
    """
    real = second_order_scores().values()
    for max_states in (2_000, 20_000, 200_000):
        for n_words in range(8, 41):
            sentences = [scores for scores in real if len(scores.arcs) - 1 == n_words][:_SENTENCES_PER_LENGTH]
            results = [
                timed(lambda own=own, most=max_states: localopt.count_optima(own, most)) for own in sentences
            ]
            n_exact = sum(count.status == "exact" for _, count in results)
            seconds = [own for own, _ in results]
            print(
                f"max_states {max_states:,}, {n_words} words: {n_exact} of {len(sentences)} exact, "
                f"in {np.mean(seconds):.2f} s on average, and {max(seconds):.2f} s at most",
                flush=True,
            )
            if not n_exact:
                break


if __name__ == "__main__":
    for benchmark in (reach, proofs_on_treebanks, proofs_on_noise):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
