"""The best optima and uniform samples against a count, and a run with the landscape against one without."""

import itertools
import tempfile

import localopt
from experiments.common import SCORE_SETS, matrices, score_dataset, timed


def whole_run(name: str, samples: int) -> tuple[float, localopt.Run]:
    config = {"datasets": {name: score_dataset(name)}, "landscape": {"samples": samples}}
    with tempfile.TemporaryDirectory() as folder:
        return timed(lambda: localopt.run(config, folder))


def main() -> None:
    scores = matrices("rbg_en")["s0021"]
    count, _ = timed(lambda: localopt.count_optima(scores), 3)
    best, _ = timed(lambda: list(itertools.islice(localopt.best_optima(scores), 100)), 3)
    drawn, sample = timed(lambda: localopt.sample_optima(scores, 1000), 3)
    print(
        f"s0021: count {count:.2f} s, best 100 {best:.2f} s ({best / count:.2f}), "
        f"1,000 drawn {drawn:.3f} s ({drawn / count:.2f}), uniform: {sample.uniform}"
    )
    whole_run("biaffine_en", 200)  # Compiles the kernels.
    without, with_samples = (whole_run("rbg_en", samples)[0] for samples in (0, 200))
    print(
        f"rbg_en: {without:.1f} s, with 200 samples {with_samples:.1f} s, ratio {with_samples / without:.2f}"
    )
    for name in SCORE_SETS:
        print(name, whole_run(name, 200)[1].sentences.sampling.value_counts(dropna=False).to_dict())


if __name__ == "__main__":
    main()
