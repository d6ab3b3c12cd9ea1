"""Cutting needs into tasks of a good size. No result depends on the cut."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from localopt.datasets.base import CHUNK_BYTES
from localopt.executors.bundles import seconds_worth_sending
from localopt.runner.jobs import Job
from localopt.runner.needs import Need

_TASK_SECONDS, _LONG_TASK_SECONDS = 0.5, 1.4
_LAST_ROUNDS = 3
"""Tasks are long, which spares the client, until only so many are left for each thread."""
_FIRST_TASK = 100
"""The least number of sentences in a task, until some have been timed."""
_SMALLEST, _LARGEST = 8, 25_000
_TASKS_BEFORE_SHARING = 16
"""A run of few trials gives each its own tasks."""
_SENTENCES_PER_JOB = 8
"""What a job costs beyond its sentences, in sentences."""
_SMALLER_TASKS = 8


class PlannedJob(NamedTuple):
    job: Job
    need: Need
    worth: float
    """How far each of its sentences moves the progress bar."""


class TaskSizer:
    """Aims at tasks of about a second, going by how long the latest ones took."""

    def __init__(self, threads: Callable[[], int]) -> None:
        """`threads` says how many tasks can run at once."""
        self._threads = threads
        self._recent_seconds = self._recent_sentences = 0.0
        self._n_tasks = 0

    def learn(self, seconds: float, sentences: int) -> None:
        """Older tasks weigh less and less, at a pace that lets every worker's last task count."""
        decay = 1 - 1 / (1 + self._threads())
        self._recent_seconds = decay * self._recent_seconds + seconds
        self._recent_sentences = decay * self._recent_sentences + sentences

    def batches(self, needs: Sequence[Need]) -> Iterator[list[PlannedJob]]:
        """The jobs of each task. Small trials share a task, and even a small run reaches every worker."""
        n_sentences = sum(int(need.wanted.sum()) + _SENTENCES_PER_JOB for need in needs)
        sentences_left = n_sentences

        def size() -> int:
            threads = self._threads()
            fair_share = n_sentences // (2 * threads) if threads > 1 else _LARGEST
            return max(min(self._aim(n_sentences, sentences_left, threads), fair_share, _LARGEST), _SMALLEST)

        batch: list[PlannedJob] = []
        held = n_bytes = 0
        for planned in (planned for need in needs for planned in _jobs(need, size)):
            chunk = planned.job.chunk
            fits = held + len(chunk) <= size() and n_bytes + chunk.weight * len(chunk) <= CHUNK_BYTES
            if batch and not (fits and self._may_share(batch[0].need, planned.need)):
                self._n_tasks += 1
                yield batch
                batch, held, n_bytes = [], 0, 0
            batch.append(planned)
            held += len(chunk) + _SENTENCES_PER_JOB
            n_bytes += chunk.weight * len(chunk)
            sentences_left -= len(chunk)
        if batch:
            yield batch

    def _aim(self, n_sentences: int, sentences_left: int, threads: int) -> int:
        """How many sentences the next task should have."""
        n_last_tasks = _LAST_ROUNDS * threads
        if not self._recent_seconds:
            # On a cluster, too large a task does little harm, since it hands back what it has no time for.
            return max(_FIRST_TASK, math.ceil(n_sentences / n_last_tasks)) if threads > 1 else _FIRST_TASK
        short = self._sentences_in(max(_TASK_SECONDS, seconds_worth_sending(threads)))
        long = min(self._sentences_in(_LONG_TASK_SECONDS), sentences_left // n_last_tasks)
        return max(short, long)

    def _sentences_in(self, seconds: float) -> int:
        return int(seconds * self._recent_sentences / self._recent_seconds)

    def _may_share(self, first: Need, other: Need) -> bool:
        return first is other or (self._n_tasks >= _TASKS_BEFORE_SHARING and first.model == other.model)


def _jobs(need: Need, size: Callable[[], int]) -> Iterator[PlannedJob]:
    wanted = need.wanted
    worth = need.sentences_finished / int(wanted.sum())
    for chunk in need.trial.dataset.chunks(wanted, need.trial.seed, size):
        requests = (request._replace(wanted=request.wanted[chunk.positions]) for request in need.requests)
        yield PlannedJob(Job(chunk, [request for request in requests if request.wanted.any()]), need, worth)


def is_too_large_to_send(batch: list[PlannedJob]) -> bool:
    """A chunk's last sentence is left out, since that one may always take it past the limit."""
    chunks = [planned.job.chunk for planned in batch]
    return sum(chunk.weight * (len(chunk) - 1) for chunk in chunks) > CHUNK_BYTES


def divide_rest(
    rest: list[PlannedJob], seconds_per_sentence: float, seconds_left_per_thread: float
) -> list[list[PlannedJob]]:
    """The batches for what a task handed back when its time was up, going by that task's own pace.

    Small batches cost the client time, so they are only as small as it takes to end before the run does.
    """
    seconds = seconds_per_sentence * sum(len(planned.job.chunk) for planned in rest)
    longest = max(_TASK_SECONDS, seconds_left_per_thread / _LAST_ROUNDS)
    n_batches = min(math.ceil(seconds / longest), _SMALLER_TASKS)
    smaller = _divide_sentences(rest, n_batches) if n_batches > 1 else []
    return smaller or [rest]


def divide(batch: list[PlannedJob]) -> list[list[PlannedJob]]:
    """Smaller batches that do the same, or none if this one is as small as can be.

    It is cut by job, then by sentence, and last by request, so that a trial fails only for what it asks.
    """
    return _divide_sentences(batch, _SMALLER_TASKS) or _divide_requests(batch[0])


def _divide_sentences(batch: list[PlannedJob], n_batches: int) -> list[list[PlannedJob]]:
    if len(batch) > 1:
        step = math.ceil(len(batch) / n_batches)
        return [batch[start : start + step] for start in range(0, len(batch), step)]
    (planned,) = batch
    job = planned.job
    if len(job.chunk) == 1:
        return []
    shares = np.array_split(np.arange(len(job.chunk)), min(n_batches, len(job.chunk)))
    return [[planned._replace(job=job.take(share.tolist()))] for share in shares]


def _divide_requests(planned: PlannedJob) -> list[list[PlannedJob]]:
    job = planned.job
    if len(job.requests) <= 1:
        return []
    worth = planned.worth / len(job.requests)
    return [[PlannedJob(Job(job.chunk, [request]), planned.need, worth)] for request in job.requests]
