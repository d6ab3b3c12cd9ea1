"""Checking each input as a whole, once all of its sentences have been read."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from localopt.analysis.aggregation import SLAB_SENTENCES
from localopt.errors import InputError, naming
from localopt.measures.reading import findings_of
from localopt.measures.registry import READING
from localopt.runner.trials import Trial
from localopt.store.results import ABSENT, ResultStore


@contextlib.contextmanager
def marking_refused(trials: Sequence[Trial], store: ResultStore) -> Iterator[None]:
    """A fault in a file may show only after some of it is counted. Then its trials are marked as refused.

    Their rows stay stored. Every later run of that input meets the same fault, so no table gets them.
    """
    try:
        yield
    except InputError as error:
        named = [
            trial for trial in trials if any(str(file.path) in str(error) for file in trial.dataset.files)
        ]
        store.refresh()
        for trial in named:
            trial.record.is_refused = not _is_sound(trial, store)
        if not named or str(error).startswith("datasets."):
            raise
        raise InputError(f"datasets.{named[0].record.dataset}: {error}") from None


def _is_sound(trial: Trial, store: ResultStore) -> bool:
    """Whether all of its input has been read, and found in order."""
    with contextlib.suppress(InputError):
        conclude([trial], store)
        return bool((store.stored(trial.record, READING) != ABSENT).all())
    return False


def conclude(trials: Sequence[Trial], store: ResultStore) -> None:
    """Hold each input against what reading all of it found, and note its warnings."""
    warnings: dict[int, list[str]] = {}
    for trial in trials:
        record = trial.record
        if trial.dataset.has_checks and id(trial.dataset) not in warnings:
            rows = store.stored(record, READING)
            rows = rows[rows != ABSENT]
            with naming(f"datasets.{record.dataset}") if trial.dataset.files else contextlib.nullcontext():
                warnings[id(trial.dataset)] = (
                    trial.dataset.conclude(_findings(store, rows)) if len(rows) else []
                )
        record.sentences = int(store.state(record).selected.sum())
        record.warnings = list(warnings.get(id(trial.dataset), []))
        if record.listed and not record.sentences:
            record.warnings.append("max_words leaves no sentence")


def _findings(store: ResultStore, rows: np.ndarray) -> np.ndarray:
    """Most columns hold only zeros, and take no memory as long as nothing is written to them."""
    findings, n_filled = np.zeros((0, 0)), 0
    for start in range(0, len(rows), SLAB_SENTENCES):
        slab = store.rows[READING.name].fetch(rows[start : start + SLAB_SENTENCES], ["findings"])
        for own in findings_of(slab):
            if not n_filled:
                findings = np.zeros((len(rows), own.shape[1]), order="F")
            np.copyto(findings[n_filled : n_filled + len(own)], own, where=own != 0)
            n_filled += len(own)
    return findings
