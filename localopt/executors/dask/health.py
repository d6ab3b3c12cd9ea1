"""Which workers can work. Dask goes on listing one that has paused for memory, or that has gone silent."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from localopt.config.schema import Timeouts

_LEAST_SILENT_SECONDS = 5.0


class Health:
    def __init__(self, timeout: float, timeouts: Timeouts) -> None:
        self.fit: dict[str, int] = {}
        """Each worker's threads."""
        self.unfit: dict[str, str] = {}
        """Each worker's trouble."""
        self.is_short_of_memory = False
        """Whether that is the trouble of any of them."""
        self.fit_at = time.monotonic()
        """When some worker was last known to be fit."""
        self.silence = min(timeouts.silent, max(timeout / 2, _LEAST_SILENT_SECONDS))
        self.joined_at: dict[str, float] = {}
        """When each worker was first seen, also one that has left since."""
        self._longest_pause = timeouts.paused
        self._heard: dict[str, tuple[float, float]] = {}
        self._paused_at: dict[str, float] = {}

    def update(self, workers: Mapping[str, Mapping[str, Any]]) -> None:
        """`workers` is the scheduler's account of them. Its clock may differ, so only changes in it count."""
        now, self.fit, self.unfit = time.monotonic(), {}, {}
        self.is_short_of_memory = False
        for address, worker in workers.items():
            self.joined_at.setdefault(address, now)
            if address not in self._heard or self._heard[address][0] != worker["last_seen"]:
                self._heard[address] = worker["last_seen"], now
            if worker["status"] != "paused" or address not in self._paused_at:
                self._paused_at[address] = now
            heard_at = self._heard[address][1]
            if now - heard_at > self.silence:
                self.unfit[address] = "frozen or cut off"
            elif now - self._paused_at[address] > self._longest_pause:
                self.is_short_of_memory = True
                self.unfit[address] = (
                    f"paused by Dask, near a memory limit of {(worker['memory_limit'] or 0) / 1e6:,.0f} MB"
                )
            else:
                self.fit[address] = worker["nthreads"]
                self.fit_at = max(self.fit_at, heard_at)

    def troubles(self) -> list[str]:
        counted = Counter(self.unfit.values()).items()
        return [
            f"{number:,} {'worker is' if number == 1 else 'workers are'} {trouble}"
            for trouble, number in counted
        ]
