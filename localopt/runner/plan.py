"""The plan of a run: the tasks that compute what its trials lack. It grows as results call for more."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from localopt.executors.executor import Executor
from localopt.executors.tasks import Task, TaskQueue, TaskRecord
from localopt.runner import jobs
from localopt.runner.branch_tasks import BranchTasks
from localopt.runner.jobs import JobOptions, Outcome, Request
from localopt.runner.needs import Needs
from localopt.runner.progress import ProgressDisplay
from localopt.runner.recorder import Recorder
from localopt.runner.run_log import RunLog
from localopt.runner.task_sizer import PlannedJob, TaskSizer, divide, divide_rest, is_too_large_to_send
from localopt.runner.training_tasks import TrainingTasks, shared_model
from localopt.runner.trials import Trial
from localopt.store.results import ResultStore
from localopt.wording import plural

_SECONDS_TO_TRUST = 0.2
"""The pace of less work than this says little, since the first task also loads the kernels."""


class PlanOptions(NamedTuple):
    only_reading: bool = False
    """Read and check the inputs, but train and measure nothing."""
    always_divide: bool = False
    fail_fast: bool = False


class Plan:
    """`run`, `count`, `count_batch` and the dry run all make one of these, and hand it to an executor."""

    def __init__(
        self,
        trials: Sequence[Trial],
        store: ResultStore,
        executor: Executor,
        log: RunLog,
        progress: ProgressDisplay,
        options: PlanOptions,
    ) -> None:
        self._trials, self._store, self._executor, self._progress = trials, store, executor, progress
        self._job_options = JobOptions(options.always_divide, finish_parts=store.folder is not None)
        self._queue = TaskQueue(self)
        self._recorder = Recorder(trials, store, log, options.fail_fast)
        self._needs = Needs(trials, store, options.only_reading, self._recorder.flush, progress.note_state)
        self._sizer = TaskSizer(lambda: executor.threads)
        self._branch_tasks = BranchTasks(store, self._recorder, progress)
        self._batches: Iterator[list[PlannedJob]] | None = None
        self._timed_seconds, self._timed_progress = 0.0, 0.0
        self._untrained: set[str] = set()
        if store.folder and not options.only_reading:
            training = TrainingTasks(store.folder, self._needs, self._recorder, log)
            self._untrained = training.failed
            self._queue.add(training.tasks(trials))

    def carry_out(self) -> None:
        """Whatever has finished is stored, also if this is interrupted."""
        try:
            self._executor.run(self._queue, self)
        finally:
            self._recorder.flush()
        self._store.refresh()

    # What the executor asks.

    def next_task(self) -> Task | None:
        while True:
            if self._batches is None:
                needs = self._needs.ready()
                if not needs:
                    return None
                self._batches = self._sizer.batches(needs)
            batch = next(self._batches, None)
            if batch is None:
                self._batches = None
            elif batch[0].need.model in self._untrained:
                self._on_failure(batch, "the scorer could not be trained: see run.log")
            else:
                return self._task(batch)

    @property
    def is_exhausted(self) -> bool:
        return self._batches is None and self._needs.is_exhausted

    def seconds_left(self) -> float:
        if self._timed_seconds < _SECONDS_TO_TRUST or not self._timed_progress:
            return 0.0
        return self._progress.left * self._timed_seconds / self._timed_progress

    def tick(self, workers: int, waiting_for: str | None) -> None:
        self._recorder.flush_if_due()
        self._progress.tick(workers, waiting_for)

    # Tasks, and what follows from their results.

    def _task(self, batch: list[PlannedJob]) -> Task:
        own_jobs, need, chunk = [planned.job for planned in batch], batch[0].need, batch[0].job.chunk
        sentences = plural(len(chunk), "sentence")
        folder, options = self._store.folder, self._job_options
        return Task(
            work=functools.partial(jobs.do_jobs, own_jobs, options),
            on_result=functools.partial(self._on_result, batch),
            on_failure=functools.partial(self._on_failure, batch),
            about=f"{sentences} of {need.trial.record.name} from position {chunk.positions[0]:,}",
            divide=lambda: list(map(self._task, divide(batch))),
            shared=shared_model(folder, need.model) if folder and need.model else None,
            with_bytes=lambda: functools.partial(jobs.do_jobs, jobs.with_bytes(own_jobs), options),
            is_too_large_to_send=is_too_large_to_send(batch),
        )

    def _on_result(self, batch: list[PlannedJob], outcome: Outcome, record: TaskRecord) -> None:
        self._recorder.add_outcome(outcome, record)
        self._sizer.learn(record.seconds, sum(outcome.done))
        for number, index, position, reason in outcome.failed:
            self._recorder.add_failures(batch[number].job.requests[index], [position], reason)
        for number, index, divided in outcome.divided:
            request, worth = batch[number].job.requests[index], batch[number].worth
            self._needs.begin(request.key)
            self._progress.advance(-worth)
            on_end = functools.partial(self._end_divided, request, worth)
            tasks = self._branch_tasks.begin(self._trials[request.trial], request, divided, on_end)
            self._timed_seconds += sum(task.seconds for task in tasks)  # The pace includes costly sentences.
            self._queue.add(tasks)
        handed_back = []
        for planned, done in zip(batch, outcome.done, strict=True):
            self._end_sentences(planned, done)
            self._timed_progress += done * planned.worth
            if done < len(planned.job.chunk):
                handed_back.append(
                    planned._replace(job=planned.job.take(range(done, len(planned.job.chunk))))
                )
        if any(planned.worth for planned in batch):
            self._timed_seconds += record.seconds
        if handed_back:
            seconds_per_sentence = record.seconds / sum(outcome.done)
            seconds_left_per_thread = self._queue.seconds_left() / self._executor.threads
            batches = divide_rest(handed_back, seconds_per_sentence, seconds_left_per_thread)
            self._queue.add(map(self._task, batches))

    def _on_failure(self, batch: list[PlannedJob], reason: str) -> None:
        for planned in batch:
            for request in planned.job.requests:
                self._recorder.add_failures(
                    request, planned.job.chunk.positions[request.wanted].tolist(), reason
                )
            self._end_sentences(planned, len(planned.job.chunk))

    def _end_sentences(self, planned: PlannedJob, done: int) -> None:
        """The first so many sentences of a job are over."""
        self._progress.advance(done * planned.worth)
        for request in planned.job.requests:
            self._needs.end(request.key, int(request.wanted[:done].sum()))

    def _end_divided(self, request: Request, worth: float) -> None:
        self._progress.advance(worth)
        self._needs.end(request.key)
