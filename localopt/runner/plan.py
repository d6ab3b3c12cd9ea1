"""Computing what a run's trials lack, in one loop: take the next tasks, and store what they give."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localopt.errors import BadSentence, FailedFast
from localopt.executors.executor import Executor, Outlook
from localopt.executors.tasks import Ended, Ending, Task, TaskRecord
from localopt.measures.base import Divided
from localopt.measures.registry import BASICS, COUNTING, READING
from localopt.runner.backlog import Backlog
from localopt.runner.measuring import CountedBranch, MeasuringOptions, Outcome, Request
from localopt.runner.needs import Needs
from localopt.runner.pace import Pace, tasks_for_the_rest
from localopt.runner.progress import Progress, ProgressDisplay
from localopt.runner.run_log import RunLog
from localopt.runner.tasks import Branch, Branches, DividedSentence, Measuring, Training
from localopt.runner.trials import Trial
from localopt.store.models import read_model, save_model
from localopt.store.results import BRANCHES_PER_POSITION, ResultStore, request_key
from localopt.store.rows import RowFile


class PlanOptions(NamedTuple):
    only_reading: bool = False
    """Read and check the inputs, but train and measure nothing."""
    always_divide: bool = False
    fail_fast: bool = False


class Plan:
    """`run`, `count` and the dry run each make one of these, and carry it out."""

    def __init__(
        self, trials: Sequence[Trial], store: ResultStore, log: RunLog, options: PlanOptions
    ) -> None:
        self._trials, self._store, self._log, self._options = trials, store, log, options
        self.needs, self._pace = Needs(trials, store, options.only_reading), Pace()
        measuring = MeasuringOptions(options.always_divide, encode_files=store.folder is not None)
        self._backlog = Backlog(self._pace, store.folder, measuring)
        self._divided: dict[DividedSentence, None] = {}
        """Those that are under way, the oldest first."""
        self._stored_branches: dict[str, dict[int, str]] = {}
        self._untrained: set[str] = set()

    def carry_out(self, executor: Executor, display: ProgressDisplay | None = None) -> None:
        """Whatever has finished is stored, also if this is interrupted."""
        self._add_trainings()
        try:
            while True:
                self._backlog.add_needs(self.needs.ready())
                while executor.has_room and (
                    task := self._backlog.next_task(executor.threads, self._seconds_left)
                ):
                    self._submit(task, executor)
                if executor.n_under_way:
                    for ended in executor.collect(self._outlook):
                        self._take_in(ended, executor.threads)
                elif not self.needs.may_have_news:
                    break
                self._store.flush_if_due()
                if display:
                    display.show(self._progress(executor))
        finally:
            self._store.flush()
        self._store.refresh()

    # What is left.

    def _add_trainings(self) -> None:
        """One for each model that is missing, damaged or another run's."""
        folder, users = self._store.folder, dict[str | None, Trial]()
        for trial in self._trials if folder and not self._options.only_reading else ():
            users.setdefault(trial.record.model, trial)
        tasks = []
        for key, trial in users.items():
            training = trial.dataset.training(trial.seed)
            if folder and key and training and not read_model(folder, key):
                self._log.say(f"Training a scorer for {trial.record.name}")
                self.needs.begin(key)
                tasks.append(
                    Training(key, trial.record.dataset, trial.record.name, training.fit, training.seconds)
                )
        self._backlog.tasks.extend(sorted(tasks, key=lambda task: -task.seconds))

    @property
    def _seconds_left(self) -> float:
        return self._backlog.seconds + self._pace.seconds_for(self.needs.total - self.needs.done)

    @property
    def _outlook(self) -> Outlook:
        is_known = self.needs.is_exhausted and not self._backlog.has_uncut_sentences
        return Outlook(self._seconds_left, self._backlog.n_tasks if is_known else None)

    def _progress(self, executor: Executor) -> Progress:
        oldest = next(iter(self._divided), None)
        return Progress(self.needs.done, self.needs.total, executor.n_workers, executor.waiting_for, oldest)

    def _submit(self, task: Task, executor: Executor) -> None:
        if isinstance(task, Measuring) and task.shared and task.shared.name in self._untrained:
            self._fail_sentences(task, "the scorer could not be trained: see run.log")
        else:
            executor.submit(task)

    # What a task gives.

    def _take_in(self, ended: Ended, threads: int) -> None:
        task, how, content, record = ended
        if how is not Ending.DONE or record is None:
            self._take_in_failure(task, str(content))
        elif isinstance(task, Training):
            assert self._store.folder
            save_model(self._store.folder, task.key, content, record._asdict())
            self.needs.end(task.key)
        elif isinstance(task, Measuring):
            self._store_outcome(content, record)
            self._follow_up(task, content, record.seconds, threads)
        elif isinstance(task, Branches):
            for place, (branch, counted) in enumerate(zip(task.branches, content, strict=False)):
                name = record.task if len(task.branches) == 1 else f"{record.task}-{place}"
                self._take_in_branch(branch, counted, TaskRecord(name, record.worker, *counted[1:]))
            self._backlog.add_branches(task.branches[len(content) :])

    def _take_in_failure(self, task: Task, reason: str) -> None:
        if isinstance(task, Training):
            self._untrained.add(task.key)
            self.needs.end(task.key)
            self._report_failure(f"{task.trial_name}, training", reason)
        elif isinstance(task, Measuring):
            self._fail_sentences(task, reason)
        elif isinstance(task, Branches):
            for branch in task.branches:
                self._fail_divided(branch.sentence, reason)

    def _store_outcome(self, outcome: Outcome, record: TaskRecord) -> None:
        kind = _kind_of(outcome)
        self._store_task(record, kind, outcome.n_rows.get(kind, 0), outcome.n_branches)
        for name, rows in outcome.rows.items():
            if isinstance(rows, RowFile):
                self._store.rows[name].add_file(rows)
            else:
                self._store.rows[name].add(rows)
        for number, sentence_id, reason in outcome.refused:
            trial = self._trials[number].record
            if not trial.selects:  # Otherwise the sentence may not even be wanted.
                self._report_failure(f"{trial.name}, sentence {sentence_id}", reason)

    def _follow_up(self, task: Measuring, outcome: Outcome, seconds: float, threads: int) -> None:
        """Account for the sentences that a task has failed, divided, finished and handed back."""
        for number, index, position, reason in outcome.failed:
            self._store_failures(task.assignments[number].requests[index], [position], reason)
        for number, index, divided in outcome.divided:
            assignment = task.assignments[number]
            self._begin_divided(assignment.requests[index], divided, assignment.worth)

        rest, worth = [], 0.0
        for assignment, done in zip(task.assignments, outcome.done, strict=True):
            self.needs.finish(assignment, done)
            worth += done * assignment.worth
            if done < len(assignment.chunk):
                rest.append(assignment.take(range(done, len(assignment.chunk))))
        self._pace.note_task(seconds, sum(outcome.done), worth, threads)
        if rest:
            handed_back = task.with_assignments(rest)
            its_seconds = seconds * handed_back.n_sentences / sum(outcome.done)
            self._backlog.tasks += handed_back.cut_into(
                tasks_for_the_rest(its_seconds, self._seconds_left / threads)
            )

    # Sentences whose branches are tasks.

    def _begin_divided(self, request: Request, divided: Divided, worth: float) -> None:
        """Queue the branches that are not stored yet."""
        trial = self._trials[request.trial]
        name = f"sentence {trial.dataset.ids()[divided.position]}"
        sentence = DividedSentence(name, trial.record.name, request, divided, worth, time.monotonic())
        self._divided[sentence] = None
        self.needs.begin(request.key, worth=worth)

        stored, first = self._branches_stored_for(trial), divided.position * BRANCHES_PER_POSITION
        sentence.results = {own: stored[first + own] for own in divided.branches if first + own in stored}
        seconds = self._pace.seconds_for_a_branch(divided.n_words)
        lacking = [Branch(sentence, own, seconds) for own in divided.branches if own not in sentence.results]
        self._pace.all_seconds += seconds * len(lacking)
        self._backlog.add_branches(lacking)
        self._join_if_whole(sentence)

    def _branches_stored_for(self, trial: Trial) -> dict[int, str]:
        """The results that an earlier run, or a trial with a larger budget, has left for this one."""
        key = request_key(trial.record, COUNTING)
        if key not in self._stored_branches:
            rows = self._store.stored_branches(trial.record)
            results = self._store.branches.fetch(np.array(list(rows.values()), np.int64), ["result"])
            self._stored_branches[key] = dict(zip(rows, results["result"].to_pylist(), strict=True))
        return self._stored_branches[key]

    def _take_in_branch(self, branch: Branch, counted: CountedBranch, record: TaskRecord) -> None:
        sentence = branch.sentence
        self._pace.note_branch(record.seconds, sentence.divided.n_words)
        if isinstance(counted.result, BadSentence):
            self._fail_divided(sentence, str(counted.result))
            return
        self._store_task(record, COUNTING.name, n_sentences=1, n_branches=1)
        self._store.add_branch(
            sentence.request.key, sentence.divided.position, branch.number, counted.result, record.task
        )
        sentence.results[branch.number] = counted.result.result
        self._join_if_whole(sentence)

    def _join_if_whole(self, sentence: DividedSentence) -> None:
        if len(sentence.results) == len(sentence.divided.branches):
            row = sentence.divided.join(sentence.results)
            self._store.rows[COUNTING.name].add_row({**row, "key": sentence.request.key})
            self._end_divided(sentence)

    def _fail_divided(self, sentence: DividedSentence, reason: str) -> None:
        if sentence in self._divided:
            self._end_divided(sentence)
            self._store_failures(sentence.request, [sentence.divided.position], reason)

    def _end_divided(self, sentence: DividedSentence) -> None:
        del self._divided[sentence]
        self.needs.end(sentence.request.key, worth=sentence.worth)

    # Records and failures.

    def _store_task(self, record: TaskRecord, kind: str, n_sentences: int, n_branches: int) -> None:
        self._store.add_task(
            record._asdict() | {"kind": kind, "n_sentences": n_sentences, "n_branches": n_branches}
        )

    def _fail_sentences(self, task: Measuring, reason: str) -> None:
        for assignment in task.assignments:
            for request in assignment.requests:
                self._store_failures(request, assignment.chunk.positions[request.wanted].tolist(), reason)
            self.needs.finish(assignment, len(assignment.chunk))

    def _store_failures(self, request: Request, positions: list[int], reason: str) -> None:
        trial = self._trials[request.trial]
        for position in positions:
            sentence_id, key = trial.dataset.ids()[position], request_key(trial.record, request.measure)
            self._store.failures.add_row(
                {"key": key, "position": position, "sentence_id": sentence_id, "error": reason}
            )
            self._report_failure(f"{trial.record.name}, sentence {sentence_id}", reason)

    def _report_failure(self, place: str, reason: str) -> None:
        self._log.fail(f"{place}: {reason}")
        if self._options.fail_fast:
            raise FailedFast


def _kind_of(outcome: Outcome) -> str:
    """A task is named after the most telling of the measures that it gave rows for."""
    measured = [name for name, n_rows in outcome.n_rows.items() if n_rows]
    routine = [name for name in ("best", BASICS.name, "probe", READING.name) if name in measured]
    others = [name for name in measured if name not in routine]
    return COUNTING.name if COUNTING.name in others else [*others, *routine, READING.name][0]
