"""Signs that a file's scores do not mean what the settings say. Each becomes one warning."""

from collections import Counter

import numpy as np

from localopt.datasets.layout import FINITE_MASK

_TINY = np.finfo(np.float32).tiny


class Oddities:
    def __init__(self, probabilities: bool) -> None:
        self._probabilities = probabilities
        self._arcs: Counter[str] = Counter()
        self._highest_mask = -np.inf
        self._all_sum_to_one = True

    def add(self, values: np.ndarray) -> None:
        """Look at a `[head, dependent]` matrix of the file's own values, after `forbidden_below`."""
        is_arc = ~np.eye(len(values), dtype=bool)
        is_arc[:, 0] = False
        arcs = values[is_arc]
        self._arcs["nan"] += int(np.isnan(arcs).sum())
        arcs = arcs[np.isfinite(arcs)]
        if not len(arcs):
            return
        if self._probabilities:
            self._arcs["zero"] += int((arcs == 0).sum())
            self._arcs["tied"] += _tied(arcs[(arcs > 0) & (arcs < _TINY)])
            return
        lowest, highest = arcs.min(), arcs.max()
        if lowest <= FINITE_MASK < highest and np.abs(arcs[arcs > FINITE_MASK]).max() < -FINITE_MASK / 10:
            self._arcs["masked"] += int((arcs <= FINITE_MASK).sum())
            self._highest_mask = max(self._highest_mask, float(arcs[arcs <= FINITE_MASK].max()))
        elif (at_floor := int((arcs == lowest).sum())) > 2 and len(np.unique(arcs)) > 0.9 * (
            len(arcs) - at_floor
        ):
            # Where scores tie everywhere, they are merely coarse.
            self._arcs["tied"] += at_floor if (arcs != np.floor(arcs)).any() else 0
        if self._all_sum_to_one and len(values) > 2:
            self._all_sum_to_one = bool(
                lowest >= 0 and highest <= 1 and 0.5 < arcs.sum() / (len(values) - 1) < 1.01
            )
            self._arcs["probability"] += len(arcs)

    def warnings(self) -> list[str]:
        arcs = self._arcs
        messages = {
            "nan": "arcs are NaN, outside the diagonal and the root's column, and count as forbidden",
            "masked": f"arcs score {self._highest_mask:g} or less, which looks like a mask, but they count "
            f"as allowed. To forbid them, set forbidden_below = {self._highest_mask / 2:g}",
            "zero": "arcs have probability 0, and count as forbidden. If that is underflow, export logits",
            "tied": "arcs tie at the very bottom of the scale, which looks like underflow or clipping. "
            "Ties go to the lower head, so export unclipped log scores if you can",
        }
        found = [f"{arcs[name]:,} {message}" for name, message in messages.items() if arcs[name]]
        if self._all_sum_to_one and arcs["probability"]:
            found.append('the scores look like probabilities. If they are, set values = "probability"')
        return found


def _tied(values: np.ndarray) -> int:
    times = np.unique(values, return_counts=True)[1]
    return int(times[times > 1].sum())
