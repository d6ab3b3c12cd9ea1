"""Getting every trial's missing rows computed and stored."""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client

from localopt.cluster.connection import Connection, connect
from localopt.cluster.dispatch import Dispatcher, Receipt, Task
from localopt.config.schema import ClusterSettings
from localopt.errors import FailedFast
from localopt.measures.base import Divided, Piece
from localopt.measures.registry import COUNTING, READING
from localopt.runner import worker_side
from localopt.runner.journal import Journal
from localopt.runner.planning import LEADING, READ_FIRST, REST, Cutter, Need, Planned, plan
from localopt.runner.progress import Progress
from localopt.runner.trials import Trial
from localopt.runner.worker_side import Job, Outcome, Request
from localopt.store.folder import JOBS
from localopt.store.ledger import PIECES_PER_POSITION, Ledger, request_key
from localopt.store.models import model_path, read_model, save_model
from localopt.trees.compiled import needs_compiling
from localopt.trees.counting.quick import count_joined
from localopt.wording import plural

_FLUSH_SECONDS = 1.0
_PIECES = 8


def compute(
    trials: Sequence[Trial],
    ledger: Ledger,
    cluster: ClusterSettings,
    client: Client | None,
    journal: Journal,
    fail_fast: bool,
) -> None:
    """A cluster starts only if there is something to do."""
    progress = Progress(ledger, [trial.record for trial in trials], journal)
    if progress.done:
        journal.say(f"{progress.done:,.0f} of {progress.total:,} sentences are already done")
    models = {trial.record.model for trial in trials if trial.record.model}
    if not any(ledger.missing(trial.record) for trial in trials) and all(
        read_model(ledger.folder, key) for key in models
    ):
        return
    if client is None and cluster.kind == "local" and needs_compiling(count_joined):
        journal.say("Compiling the counter, which takes about a minute and is kept for later runs")
    with contextlib.ExitStack() as stack:
        if client is None:
            stack.enter_context(journal.capturing_dask())
        stack.enter_context(progress.shown())
        connection = stack.enter_context(connect(cluster, client, ledger.folder / JOBS, journal.say))
        Work(ledger, journal, progress, cluster.split == "always", fail_fast).run(
            trials, connection, cluster.workers or 1
        )


@dataclass
class _UnderWay:
    """A divided sentence whose branches are being counted."""

    trial: Trial
    request: Request
    divided: Divided
    results: dict[int, str] = field(default_factory=dict)
    has_failed: bool = False

    @property
    def name(self) -> str:
        return f"sentence {self.trial.dataset.ids()[self.divided.position]}"


class Work:
    def __init__(
        self, ledger: Ledger, journal: Journal, progress: Progress, always_divide: bool, fail_fast: bool
    ) -> None:
        self._ledger, self._journal, self._progress = ledger, journal, progress
        self._always_divide, self._fail_fast = always_divide, fail_fast
        self._cutter = Cutter()
        self._receipts: list[dict[str, object]] = []
        self._untrained: set[str] = set()
        self._flushed_at = time.monotonic()

    def run(self, trials: Sequence[Trial], connection: Connection, workers: int) -> None:
        """`workers` is how many there may come to be."""
        self._dispatcher = Dispatcher(connection, worker_side.prepare_worker, self)
        try:
            for stage in (READ_FIRST, LEADING, REST):
                needs = plan(trials, self._ledger, stage)
                trainings = self._trainings(trials) if stage == READ_FIRST else []
                if not needs and not trainings:
                    continue
                self._progress.begin_round(
                    0 if stage == READ_FIRST else sum(int(need.wanted.sum()) for need in needs)
                )
                # Workers are given back only if no other trial waits for this round's counts.
                shared_keys = len({t.record.keys[COUNTING.name] for t in trials}) < len(
                    {request_key(t.record, COUNTING) for t in trials}
                )
                is_last = stage == REST or (stage == LEADING and not shared_keys)
                self._dispatcher.run(self._tasks(trainings, needs, max(workers, connection.threads)), is_last)
                self._flush()
                self._ledger.refresh()
                self._progress.recount()
        finally:
            self._flush()

    def tick(self, workers: int, waiting_for: str | None) -> None:
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self._flush()
        self._progress.show(workers, waiting_for)

    def warn(self, message: str) -> None:
        self._journal.warn(message)

    def _flush(self) -> None:
        self._ledger.add_receipts(self._receipts)
        self._receipts = []
        self._ledger.flush()
        self._flushed_at = time.monotonic()

    def _trainings(self, trials: Sequence[Trial]) -> list[Task]:
        lacking = {t.record.model: t for t in trials if t.record.model}
        return [
            self._training(key, trial)
            for key, trial in lacking.items()
            if not read_model(self._ledger.folder, key)
        ]

    def _training(self, key: str, trial: Trial) -> Task:
        def on_result(content: bytes, receipt: Receipt) -> None:
            save_model(self._ledger.folder, key, content, receipt._asdict())

        def on_failure(error: str) -> None:
            self._untrained.add(key)
            self._report(f"{trial.record.name}, training", error)

        self._journal.say(f"Training a scorer for {trial.record.name}")
        training = trial.dataset.training(trial.seed)
        assert training
        return Task(
            functools.partial(worker_side.train, training),
            on_result,
            on_failure,
            f"the training for {trial.record.name}",
        )

    def _tasks(self, trainings: list[Task], needs: list[Need], workers: int) -> Iterator[Task]:
        yield from trainings
        for batch in self._cutter.batches(needs, workers):
            if batch[0].need.model in self._untrained:
                self._fail_all(batch, "the scorer could not be trained: see run.log")
            else:
                yield self._task(batch)

    def _task(self, batch: list[Planned]) -> Task:
        (chunk, _), need = batch[0]
        model, jobs = need.model, [planned.job for planned in batch]
        return Task(
            work=functools.partial(worker_side.do_jobs, jobs, self._always_divide),
            on_result=functools.partial(self._store, batch),
            on_failure=functools.partial(self._fail_all, batch),
            about=(
                f"{plural(len(chunk), 'sentence')} of {need.trial.record.name} from position "
                f"{chunk.positions[0]:,}"
            ),
            divide=lambda: [self._task(piece) for piece in _divide(batch)],
            shared=(model, model_path(self._ledger.folder, model).read_bytes) if model else None,
        )

    def _store(self, batch: list[Planned], outcome: Outcome, receipt: Receipt) -> None:
        self._receipts.append(receipt._asdict() | worker_side.receipt_facts(outcome))
        for name, rows in outcome.rows.items():
            self._ledger.rows[name].add(rows, task=receipt.task)
        self._cutter.learn(receipt.seconds, sum(outcome.done))
        self._progress.advance(sum(outcome.done) - len(outcome.divided))
        for number, index, divided in outcome.divided:
            request = batch[number].job.requests[index]
            self._begin(_UnderWay(batch[number].owner(request), request, divided))
        rest = [
            Planned(job.take(range(done, len(job.chunk))), need)
            for (job, need), done in zip(batch, outcome.done, strict=True)
            if done < len(job.chunk)
        ]
        if rest:
            self._dispatcher.add([self._task(piece) for piece in _divide(rest, by_request=False) or [rest]])
        for number, index, position, error in outcome.failed:
            request = batch[number].job.requests[index]
            self._fail(batch[number].owner(request), request, [position], error)
        if (read := outcome.rows.get(READING.name)) is not None and pc.any(read["refused"]).as_py():
            records = {need.trial.record.keys[READING.name]: need.trial.record for _, need in batch}
            for row in read.filter(read["refused"]).select(["key", "sentence_id", "error"]).to_pylist():
                if not (record := records[row["key"]]).selects:  # Else the sentence may not even be wanted.
                    self._report(f"{record.name}, sentence {row['sentence_id']}", row["error"])

    def _begin(self, sentence: _UnderWay) -> None:
        stored, first = (
            self._ledger.stored_pieces(sentence.trial.record),
            sentence.divided.position * PIECES_PER_POSITION,
        )
        if known := {
            word: stored[first + word] for word in sentence.divided.pieces if first + word in stored
        }:
            results = self._ledger.pieces.fetch(np.array(list(known.values())), ["result"])[
                "result"
            ].to_pylist()
            sentence.results = dict(zip(known, results, strict=True))
        self._dispatcher.add(
            [
                Task(
                    work,
                    functools.partial(self._store_piece, sentence, word),
                    functools.partial(self._fail_piece, sentence, word),
                    f"branch {word} of {sentence.name} in {sentence.trial.record.name}",
                )
                for word, work in sentence.divided.pieces.items()
                if word not in known
            ]
        )
        self._join_if_whole(sentence)

    def _store_piece(self, sentence: _UnderWay, entry_word: int, piece: Piece, receipt: Receipt) -> None:
        self._receipts.append(receipt._asdict() | {"kind": COUNTING.name, "n_sentences": 1, "n_branches": 1})
        self._ledger.add_piece(
            sentence.request.key, sentence.divided.position, entry_word, piece, receipt.task
        )
        sentence.results[entry_word] = piece.result
        self._join_if_whole(sentence)

    def _join_if_whole(self, sentence: _UnderWay) -> None:
        done, pieces = len(sentence.results), len(sentence.divided.pieces)
        is_open = done < pieces and not sentence.has_failed
        self._progress.note_branches(
            id(sentence), f"{sentence.name}: {done} of {pieces} branches" if is_open else None
        )
        if done == pieces:
            rows = sentence.divided.join(sentence.results)
            self._ledger.rows[sentence.request.measure.name].add(rows, key=sentence.request.key, task=None)
            self._progress.advance(1)

    def _fail_piece(self, sentence: _UnderWay, entry_word: int, error: str) -> None:
        if not sentence.has_failed:
            sentence.has_failed = True
            self._join_if_whole(sentence)
            self._fail(sentence.trial, sentence.request, [sentence.divided.position], error)

    def _fail_all(self, batch: list[Planned], error: str) -> None:
        for planned in batch:
            for request in planned.job.requests:
                self._fail(
                    planned.owner(request),
                    request,
                    planned.job.chunk.positions[request.wanted].tolist(),
                    error,
                )

    def _fail(self, trial: Trial, request: Request, positions: list[int], error: str) -> None:
        ids = [trial.dataset.ids()[position] for position in positions]
        rows = pa.table({"position": positions, "sentence_id": ids, "error": [error] * len(ids)})
        self._ledger.failures.add(rows, key=request_key(trial.record, request.measure), task=None)
        for sentence_id in ids:
            self._report(f"{trial.record.name}, sentence {sentence_id}", error)

    def _report(self, place: str, error: str) -> None:
        self._journal.fail(f"{place}: {error}")
        if self._fail_fast:
            raise FailedFast


def _divide(batch: list[Planned], by_request: bool = True) -> list[list[Planned]]:
    """By job, then by sentence, and last by setting, so that a trial fails only for what it asks itself."""
    if len(batch) > 1:
        step = -(-len(batch) // _PIECES)
        return [batch[start : start + step] for start in range(0, len(batch), step)]
    job, need = batch[0]
    if len(job.chunk) > 1:
        parts = np.array_split(np.arange(len(job.chunk)), min(_PIECES, len(job.chunk)))
        return [[Planned(job.take(part.tolist()), need)] for part in parts]
    return (
        [[Planned(Job(job.chunk, [request]), need)] for request in job.requests]
        if by_request and len(job.requests) > 1
        else []
    )
