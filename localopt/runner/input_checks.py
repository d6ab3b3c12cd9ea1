"""Checking each input as a whole: its files once they are read, and its function against stored rows."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from localopt.analysis.aggregation import SLAB_SENTENCES
from localopt.config.rules import rules_of
from localopt.datasets.base import Chunk, Dataset
from localopt.errors import BadSentence, InputError, RunError, in_dataset
from localopt.executors.executor import Executor
from localopt.executors.tasks import Call, Ending
from localopt.measures.probe import probed_scores
from localopt.measures.reading import checks_of
from localopt.measures.registry import PROBE, READING
from localopt.runner.measuring import cached_model
from localopt.runner.tasks import shared_model
from localopt.runner.trials import Trial
from localopt.store.models import read_model
from localopt.store.results import ABSENT, ResultStore
from localopt.trees.climbs import ROUNDING_NOISE
from localopt.trees.counts import Budget
from localopt.trees.problem import Problem
from localopt.trees.rules import Rules

_PROBES_PER_TASK = 100


@contextlib.contextmanager
def marking_refused(trials: Sequence[Trial], store: ResultStore) -> Iterator[None]:
    """A fault in a file may show only after some of it is counted. Then its trials are marked as refused.

    Their rows stay stored. Every later run of that input meets the same fault, so no table gets them.
    """
    try:
        yield
    except InputError as error:
        store.refresh()
        for trial in trials:
            if trial.record.dataset == error.dataset:
                trial.record.is_refused = not _is_sound(trial, store)
        raise


def _is_sound(trial: Trial, store: ResultStore) -> bool:
    """Whether all of its input has been read, and found in order."""
    with contextlib.suppress(InputError):
        conclude([trial], store)
        return bool((store.stored(trial.record, READING) != ABSENT).all())
    return False


def conclude(trials: Sequence[Trial], store: ResultStore) -> None:
    """Hold each input against what reading all of it found, and note its warnings."""
    warnings: dict[tuple[Dataset, Rules], list[str]] = {}
    for trial in trials:
        record, rules = trial.record, rules_of(trial.record.settings)._replace(budget=Budget())
        if trial.dataset.has_checks and (trial.dataset, rules) not in warnings:
            rows = store.stored(record, READING)
            rows = rows[rows != ABSENT]
            with in_dataset(record.dataset):
                warnings[(trial.dataset, rules)] = (
                    trial.dataset.conclude(_checks(store, rows), rules) if len(rows) else []
                )
        record.sentences = int(store.state(record).selected.sum())
        record.warnings = list(warnings.get((trial.dataset, rules), []))
        if record.listed and not record.sentences:
            record.warnings.append("max_words leaves no sentence")


def _checks(store: ResultStore, rows: np.ndarray) -> np.ndarray:
    """Most columns hold only zeros, and take no memory as long as nothing is written to them."""
    checks, n_filled = np.zeros((0, 0)), 0
    for start in range(0, len(rows), SLAB_SENTENCES):
        slab = store.rows[READING.name].fetch(rows[start : start + SLAB_SENTENCES], ["checks"])
        for own in checks_of(slab):
            if not n_filled:
                checks = np.zeros((len(rows), own.shape[1]), order="F")
            np.copyto(checks[n_filled : n_filled + len(own)], own, where=own != 0)
            n_filled += len(own)
    return checks


def refuse_changed_functions(trials: Sequence[Trial], store: ResultStore, executor: Executor) -> None:
    """Raise InputError if a `tree_scorer` no longer gives the scores that the stored rows were made with."""
    by_key = {trial.record.keys[PROBE.name]: trial for trial in trials if PROBE.name in trial.record.keys}
    for trial in by_key.values():
        record, rows = trial.record, store.stored(trial.record, PROBE)
        if record.model and not (store.folder and read_model(store.folder, record.model)):
            continue  # Its arcs cannot be had until the scorer is trained again.
        tasks = []
        for chunk in trial.dataset.chunks(rows != ABSENT, trial.seed, lambda: _PROBES_PER_TASK):
            stored = store.rows[PROBE.name].fetch(rows[chunk.positions])["probed_scores"].to_pylist()
            work = functools.partial(_changed_ids, chunk, stored, trial.problem, rules_of(record.settings))
            model = shared_model(store.folder, record.model)
            tasks.append(Call(work, f"the check of the function of {record.name}", shared=model))
        with in_dataset(record.dataset):
            for _, how, content, _ in executor.run_all(tasks, may_start_cluster=True):
                if how is not Ending.DONE:
                    raise RunError(f"the check of {record.settings['tree_scorer']} failed: {content}")
                if content:
                    raise InputError(
                        f"{record.settings['tree_scorer']} now gives sentence {content[0]!r} other scores "
                        f"than it did for the rows in {store.folder}, so something that its file imports or "
                        "loads has changed. To count afresh, edit that file, if only by a comment"
                    )


def _changed_ids(
    chunk: Chunk,
    stored: list[list[float]],
    kind: type[Problem],
    rules: Rules,
    packed_model: bytes | None = None,
) -> list[str]:
    """A function that now fails on a sentence shows no change there, and can add no row for it either."""
    model = cached_model(packed_model) if packed_model else None
    changed = []
    for place, earlier in enumerate(stored):
        (sentence,) = chunk.take([place]).sentences(model)
        with contextlib.suppress(BadSentence):
            scores = probed_scores(sentence.problem(kind, rules))
            noise = ROUNDING_NOISE * np.abs(earlier).max(initial=0)
            if not np.allclose(scores, earlier, rtol=ROUNDING_NOISE, atol=noise):
                changed.append(sentence.sentence_id)
    return changed
