"""Where many hill climbs ended."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MAX_RESTARTS = 1_000_000_000
_BLOCK = 1024


class Climbs(NamedTuple):
    ends: np.ndarray
    """The distinct optima that were reached, a row each, in the order of their first climbs."""
    shares: np.ndarray
    """The share of climbs that reached each."""
    times: np.ndarray


def tally_climbs(n_words: int, restarts: int, fill: Callable[[np.ndarray], bool]) -> Climbs | None:
    """Climb in blocks, so that memory stays small and Ctrl-C gets through.

    Args:
        n_words: The length of the sentence.
        restarts: How many climbs to make.
        fill: Fills each row of an array with the end of one climb. It returns False if it cannot draw a tree
            to start from, and the result is then None.
    """
    reached: Counter[bytes] = Counter()
    for done in range(0, restarts, _BLOCK):
        ends = np.empty((min(_BLOCK, restarts - done), n_words + 1), np.int64)
        if not fill(ends):
            return None
        rows_as_bytes = ends.view(f"V{ends[0].nbytes}").ravel().tolist()
        reached.update(rows_as_bytes)
    times = np.array(list(reached.values()))
    distinct_ends = np.frombuffer(b"".join(reached), np.int64).reshape(len(times), -1)
    return Climbs(distinct_ends, times / restarts, times)
