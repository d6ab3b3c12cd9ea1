"""Checking each input as a whole, once all of its sentences have been read."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from localopt.analysis.aggregation import SLAB_SENTENCES
from localopt.config.rules import rules_of
from localopt.datasets.base import Dataset
from localopt.errors import InputError, in_dataset
from localopt.measures.reading import checks_of
from localopt.measures.registry import READING
from localopt.runner.trials import Trial
from localopt.store.results import ABSENT, ResultStore
from localopt.trees.counts import Budget
from localopt.trees.rules import Rules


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
