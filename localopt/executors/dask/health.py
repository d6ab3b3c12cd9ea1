"""Tracks which of Dask's workers can take tasks.

Dask's own list is not enough, since it includes workers that have paused for lack of memory or gone silent.
"""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from localopt.config.schema import Timeouts

_LEAST_SILENT_SECONDS = 5.0


class Health:
    """The state of a cluster's workers: which of them can take tasks, and what is wrong with the others."""

    def __init__(self, timeout: float, timeouts: Timeouts) -> None:
        self.fit: dict[str, int] = {}
        """The number of threads of each worker that can take tasks, by the worker's address."""
        self.unfit: dict[str, str] = {}
        """A phrase that says what is wrong with each worker that cannot take tasks, by its address."""
        self.is_short_of_memory = False
        """Whether some worker cannot take tasks because Dask has paused it near its memory limit."""
        self.fit_at = time.monotonic()
        """The last time, by `time.monotonic`, at which some worker was known to be able to take tasks."""
        self.silence = min(timeouts.silent, max(timeout / 2, _LEAST_SILENT_SECONDS))
        """The seconds without a heartbeat after which a worker counts as frozen or cut off."""
        self.joined_at: dict[str, float] = {}
        """The time at which each worker was first seen, by its address. Workers that have left stay in it."""
        self._longest_pause = timeouts.paused
        self._heard: dict[str, tuple[float, float]] = {}
        self._paused_at: dict[str, float] = {}

    def update(self, workers: Mapping[str, Mapping[str, Any]]) -> None:
        """Work out which workers can take tasks, from the scheduler's current record of each of them.

        The scheduler's clock may differ from this machine's, so the time of a worker's last heartbeat is only
        checked for having changed.
        """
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
        """Return a phrase for each current kind of trouble, such as "2 workers are frozen or cut off"."""
        counted = Counter(self.unfit.values()).items()
        return [
            f"{number:,} {'worker is' if number == 1 else 'workers are'} {trouble}"
            for trouble, number in counted
        ]
