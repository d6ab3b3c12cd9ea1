"""Time `localopt.best_trees` against other libraries' decoders, on batches of 256 real sentences.

The script needs ufal.chu_liu_edmonds and SuPar.
"""

import functools
import time

import numpy as np
import torch
from supar.structs import DependencyCRF
from supar.structs.fn import mst
from ufal.chu_liu_edmonds import chu_liu_edmonds

import localopt
from experiments.common import matrices

_BATCH, _SENTENCES = 256, 768
_LAYOUT = "dependent-head"


def padded_batches(name: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the first sentences of a named set of real scores as padded batches, as a parser holds them.

    Each batch is a pair: float32 scores as `[sentence, dependent, head]`, and a mask that is true at the root
    and at each real word.
    """
    sentences, batches = list(matrices(name).values()), []
    for start in range(0, _SENTENCES, _BATCH):
        sizes = np.array([len(matrix) for matrix in sentences[start : start + _BATCH]])
        scores = np.zeros((_BATCH, sizes.max(), sizes.max()), np.float32)
        for row, matrix in zip(scores, sentences[start:], strict=False):
            row[: len(matrix), : len(matrix)] = np.maximum(matrix.T, -1e9)
        batches.append((scores, np.arange(sizes.max()) < sizes[:, None]))
    return batches


def with_ufal(scores: np.ndarray, mask: np.ndarray) -> object:
    sizes = mask.sum(axis=1).tolist()
    return [
        chu_liu_edmonds(matrix[:size, :size].astype(np.float64))
        for matrix, size in zip(scores, sizes, strict=True)
    ]


def with_supars_mst(scores: np.ndarray, mask: np.ndarray) -> object:
    words = torch.tensor(mask)
    words[:, 0] = False
    return mst(torch.tensor(scores), words, multiroot=True)


def with_supars_crf(scores: np.ndarray, mask: np.ndarray) -> object:
    return DependencyCRF(torch.tensor(scores), torch.tensor(mask.sum(axis=1) - 1), multiroot=True).argmax


def with_localopt(scores: np.ndarray, mask: np.ndarray, **rules: bool) -> object:
    return localopt.best_trees(scores, mask=mask, layout=_LAYOUT, **rules)


def main() -> None:
    torch.set_num_threads(1)
    decoders = {
        "ufal": (with_ufal, 7),
        "best_trees": (with_localopt, 7),
        "best_trees, single root": (functools.partial(with_localopt, single_root=True), 7),
        "SuPar's mst": (with_supars_mst, 1),
        "best_trees, projective": (functools.partial(with_localopt, projective=True), 2),
        "SuPar's projective CRF": (with_supars_crf, 1),
    }
    for name in ("biaffine_en", "rbg_en", "rbg_tr", "biaffine_en_untrained"):
        batches, microseconds = padded_batches(name), {}
        for title, (decode, rounds) in decoders.items():
            times = []
            for _ in range(rounds):
                start = time.process_time()
                for batch in batches:
                    decode(*batch)
                times.append(time.process_time() - start)
            microseconds[title] = 1e6 * min(times) / (_BATCH * len(batches))
        for title, each in microseconds.items():
            print(f"{name}, {title}: {each:.1f} µs a sentence, ratio {each / microseconds['ufal']:.2f}")


if __name__ == "__main__":
    main()
