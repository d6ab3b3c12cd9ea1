"""What is left to compute, and how it is cut into tasks. No result depends on the cut."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from localopt.measures.registry import READING
from localopt.runner.trials import Trial
from localopt.runner.worker_side import Job, Request
from localopt.store.ledger import Ledger, request_key

READ_FIRST, LEADING, REST = range(3)
"""The rounds of a run.

READ_FIRST reads the inputs that need a model or a selection by length. LEADING does one trial's work for each
key of stored work. REST is what the other trials need beyond that, such as estimates under their own seeds.
"""

_TASK_SECONDS = 0.5
_FIRST_GUESS = 0.005
"""The seconds of a sentence, until some have been timed."""
_SMALLEST, _LARGEST = 8, 10_000
_TASKS_BEFORE_SHARING = 16
"""A run of few trials gives each its own tasks."""
_SENTENCES_PER_JOB = 8
"""What a job costs beyond its sentences, in sentences."""
_TASK_BYTES = 4 * 2**20


class Need(NamedTuple):
    """What is wanted of one input, which is decoded once for all of it."""

    trial: Trial
    """The first that needs it."""
    requests: list[Request]
    owners: list[Trial]
    """For each request, the first trial that made it."""

    @property
    def wanted(self) -> np.ndarray:
        return np.logical_or.reduce([request.wanted for request in self.requests])

    @property
    def model(self) -> str | None:
        return (
            self.trial.record.model
            if any(request.measure is not READING for request in self.requests)
            else None
        )


def plan(trials: Sequence[Trial], ledger: Ledger, stage: int) -> list[Need]:
    needs: dict[object, Need] = {}
    requests: dict[str, Request] = {}
    led: set[str] = set()
    # An exact count under a large budget may serve a small one, and never the other way round.
    for trial in sorted(
        trials, key=lambda trial: -trial.record.settings["count.max_states"] * (stage == LEADING)
    ):
        record = trial.record
        if stage == READ_FIRST and not (record.model or record.settings.get("max_words")):
            continue
        for measure, wanted in ledger.missing(record).items():
            key, own_key = record.keys[measure.name], request_key(record, measure)
            if stage == READ_FIRST and measure is not READING:
                continue
            if own_key in requests:
                requests[own_key].wanted[wanted] = True
            elif stage != LEADING or key not in led:
                led.add(key)
                requests[own_key] = Request(measure, key, record.settings, wanted)
                need = needs.setdefault((record.keys[READING.name], record.keys["root"]), Need(trial, [], []))
                need.requests.append(requests[own_key])
                need.owners.append(trial)
    return list(needs.values())


class Planned(NamedTuple):
    job: Job
    need: Need

    def owner(self, request: Request) -> Trial:
        same = (own.key == request.key and own.setup is request.setup for own in self.need.requests)
        return next(trial for trial, is_same in zip(self.need.owners, same, strict=True) if is_same)


class Cutter:
    """Aims at tasks of half a second, going by how long the latest ones took."""

    def __init__(self) -> None:
        self._seconds, self._sentences = _FIRST_GUESS, 1.0
        self._tasks = 0

    def learn(self, seconds: float, sentences: int) -> None:
        self._seconds, self._sentences = self._seconds / 2 + seconds, self._sentences / 2 + sentences

    def batches(self, needs: Sequence[Need], workers: int) -> Iterator[list[Planned]]:
        """The jobs of each task. Even a small run reaches all of `workers`."""
        fair_share = sum(int(need.wanted.sum()) + _SENTENCES_PER_JOB for need in needs) // (2 * workers)

        def size() -> int:
            return max(
                min(int(_TASK_SECONDS * self._sentences / self._seconds), fair_share, _LARGEST), _SMALLEST
            )

        batch: list[Planned] = []
        held = n_bytes = 0
        for need in needs:
            for chunk in need.trial.dataset.chunks(need.wanted, need.trial.seed, size):
                requests = (
                    request._replace(wanted=request.wanted[chunk.positions]) for request in need.requests
                )
                own_bytes = chunk.weight * len(chunk.records)
                if batch and not (
                    self._may_join(batch[0].need, need)
                    and held + len(chunk) <= size()
                    and n_bytes + own_bytes <= _TASK_BYTES
                ):
                    self._tasks += 1
                    yield batch
                    batch, held, n_bytes = [], 0, 0
                batch.append(
                    Planned(Job(chunk, [request for request in requests if request.wanted.any()]), need)
                )
                held, n_bytes = held + len(chunk) + _SENTENCES_PER_JOB, n_bytes + own_bytes
        if batch:
            yield batch

    def _may_join(self, first: Need, other: Need) -> bool:
        return first is other or (self._tasks >= _TASKS_BEFORE_SHARING and first.model == other.model)
