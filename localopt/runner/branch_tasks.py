"""The tasks of a sentence that is too costly for one: a task for each top-level branch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from localopt.executors.tasks import Task, TaskRecord
from localopt.measures.base import BranchResult, Divided
from localopt.runner.jobs import Request
from localopt.runner.progress import ProgressDisplay
from localopt.runner.recorder import Recorder
from localopt.runner.trials import Trial
from localopt.store.results import BRANCHES_PER_POSITION, ResultStore, request_key

_FIRST_GUESS = 6e-5
"""The seconds that a branch takes for each squared word of its sentence, until some have been timed."""


@dataclass(eq=False)
class _DividedSentence:
    trial: Trial
    request: Request
    divided: Divided
    on_end: Callable[[], None]
    results: dict[int, str] = field(default_factory=dict)
    has_failed: bool = False

    @property
    def name(self) -> str:
        return f"sentence {self.trial.dataset.ids()[self.divided.position]}"


class BranchTasks:
    """Makes these tasks, and joins their results into the sentence's row."""

    def __init__(self, store: ResultStore, recorder: Recorder, progress: ProgressDisplay) -> None:
        self._store, self._recorder, self._progress = store, recorder, progress
        self._stored: dict[str, dict[int, str]] = {}
        self._keys_with_new_branches: set[str] = set()
        self._timed_seconds, self._timed_size = _FIRST_GUESS, 1.0

    def begin(
        self, trial: Trial, request: Request, divided: Divided, on_end: Callable[[], None]
    ) -> list[Task]:
        """The tasks of the branches that are not stored yet. `on_end` is called when the sentence is over."""
        sentence = _DividedSentence(trial, request, divided, on_end)
        stored, first = self._stored_results(trial, request), divided.position * BRANCHES_PER_POSITION
        sentence.results = {
            branch: stored[first + branch] for branch in divided.branches if first + branch in stored
        }
        self._join_if_whole(sentence)
        return [
            Task(
                work,
                functools.partial(self._on_result, sentence, branch),
                functools.partial(self._on_failure, sentence),
                about=f"branch {branch} of {sentence.name} in {trial.record.name}",
                seconds=divided.n_words**2 * self._timed_seconds / self._timed_size,
                may_be_bundled=True,
            )
            for branch, work in divided.branches.items()
            if branch not in sentence.results
        ]

    def _stored_results(self, trial: Trial, request: Request) -> dict[int, str]:
        """The branches that an earlier run, or another trial, has left for this one."""
        key = request_key(trial.record, request.measure)
        if key not in self._stored:
            if request.key in self._keys_with_new_branches:
                self._recorder.flush()
                self._store.branches.refresh()
            rows = self._store.stored_branches(trial.record)
            results = self._store.branches.fetch(np.array(list(rows.values()), np.int64), ["result"])
            self._stored[key] = dict(zip(rows, results["result"].to_pylist(), strict=True))
        return self._stored[key]

    def _on_result(
        self, sentence: _DividedSentence, branch: int, result: BranchResult, record: TaskRecord
    ) -> None:
        self._timed_seconds += record.seconds
        self._timed_size += sentence.divided.n_words**2
        self._recorder.add_branch(sentence.request.key, sentence.divided.position, branch, result, record)
        self._keys_with_new_branches.add(sentence.request.key)
        sentence.results[branch] = result.result
        if not sentence.has_failed:
            self._join_if_whole(sentence)

    def _join_if_whole(self, sentence: _DividedSentence) -> None:
        done, total = len(sentence.results), len(sentence.divided.branches)
        if done < total:
            self._progress.note_branches(sentence, f"{sentence.name}: {done} of {total} branches")
            return
        self._recorder.add_joined(sentence.request, sentence.divided.join(sentence.results))
        self._end(sentence)

    def _on_failure(self, sentence: _DividedSentence, reason: str) -> None:
        if not sentence.has_failed:
            sentence.has_failed = True
            self._recorder.add_failures(sentence.request, [sentence.divided.position], reason)
            self._end(sentence)

    def _end(self, sentence: _DividedSentence) -> None:
        self._progress.note_branches(sentence, None)
        sentence.on_end()
