"""A single root against the same scores with the root ranked last, and on a sentence of 1,000 words."""

import numpy as np

import localopt
from experiments.common import matrices, root_last, timed


def pruned(scores: np.ndarray, heads: int = 8) -> np.ndarray:
    return np.where(scores >= np.sort(scores, axis=0)[-min(heads, len(scores))], scores, -np.inf)


def against_root_last(label: str, sentences: list[np.ndarray]) -> None:
    lowered = list(map(root_last, sentences))
    single, ours = timed(
        lambda: [localopt.count_optima(scores, single_root=True).exact for scores in sentences]
    )
    plain, theirs = timed(
        lambda: [localopt.count_optima(scores, forbidden_below=-np.inf).exact for scores in lowered]
    )
    shares = (np.mean([count is not None for count in counts]) for counts in (ours, theirs))
    differing = sum(one != other for one, other in zip(ours, theirs, strict=True) if None not in (one, other))
    print(
        f"{label}: single root {single:.1f} s, root last {plain:.1f} s, ratio {single / plain:.2f}; "
        f"exact {' and '.join(f'{share:.2%}' for share in shares)}; {differing} exact counts differ"
    )


def main() -> None:
    localopt.count_optima(localopt.tight_scores(60), single_root=True)  # Compiling is not timed.
    for name in ("rbg_en", "biaffine_en"):
        against_root_last(name, list(matrices(name).values()))
    print("With forbidden arcs the counts differ, since the root ranked last may still have several children")
    against_root_last("rbg_en, 8 best heads", list(map(pruned, matrices("rbg_en").values())))
    seconds, count = timed(lambda: localopt.count_optima(localopt.tight_scores(1000), single_root=True))
    print(
        f"The tight graph of 1,000 words: {seconds:.0f} s, "
        f"{count.value / localopt.bound(1000):.6f} of the bound"
    )


if __name__ == "__main__":
    main()
