"""All stored work of a run folder, and what it amounts to for a trial."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from localopt.files import digest
from localopt.measures.base import REAL, TEXT, WHOLE, Measure, Piece
from localopt.measures.registry import COUNTING, MEASURES, READING
from localopt.store.manifest import TrialRecord
from localopt.store.memory import release_memory
from localopt.store.shelf import Shelf

PARTS = "parts"
ABSENT = np.int32(-1)
PIECES_PER_POSITION = 1024
"""A piece is stored at its sentence's position times this, plus its entry word."""

RECEIPT = {
    "kind": TEXT,
    "worker": TEXT,
    "started": REAL,
    "seconds": REAL,
    "n_sentences": WHOLE,
    "n_branches": WHOLE,
}
_PIECE = {"result": TEXT, "states": WHOLE, "variant": WHOLE}


class Progress(NamedTuple):
    """By position in the input."""

    selected: np.ndarray
    done: np.ndarray
    failed: np.ndarray


def measures_of(trial: TrialRecord) -> list[Measure]:
    return [measure for measure in MEASURES if measure.name in trial.keys]


def request_key(trial: TrialRecord, measure: Measure) -> str:
    """Equal for trials that would get the very same rows."""
    key, variant = trial.keys[measure.name], measure.variant(trial.settings)
    return digest([key, variant]) if variant else key


def select(trial: TrialRecord, n_words: np.ndarray) -> np.ndarray:
    """Which sentences `max_words` and `limit` leave. One whose length is NaN stays."""
    selected = ~(n_words > (trial.settings.get("max_words") or np.inf))
    limit = trial.settings.get("limit")
    return selected & (np.cumsum(selected) <= limit) if limit else selected


class Ledger:
    """A ledger that is not writable takes no lock, and changes nothing on the disk."""

    def __init__(self, folder: Path, writable: bool = False) -> None:
        def shelf(name: str, types: Mapping[str, pa.DataType], index: Sequence[str] = ()) -> Shelf:
            return Shelf(folder / PARTS / name, types, index, writable)

        self.folder = folder
        self.rows = {
            measure.name: shelf(measure.name, measure.stored, measure.index_columns) for measure in MEASURES
        }
        self.pieces = shelf("pieces", _PIECE, COUNTING.index_columns)
        self.failures = shelf("failures", {"sentence_id": TEXT, "error": TEXT})
        """Those that another run may not meet, under `request_key`. A refused matrix is none of them."""
        self.receipts = shelf("tasks", RECEIPT)

    @property
    def shelves(self) -> list[Shelf]:
        """Receipts come first, so that no row is on the disk before its task's."""
        return [self.receipts, self.pieces, *self.rows.values(), self.failures]

    def flush(self) -> None:
        for shelf in self.shelves:
            shelf.flush()

    def refresh(self) -> None:
        for shelf in self.shelves:
            shelf.refresh()
        release_memory()

    def close(self) -> None:
        """Give back the memory of the sentences' rows, which the report needs."""
        self.rows.clear()
        release_memory()

    def add_receipts(self, receipts: Iterable[Mapping[str, Any]]) -> None:
        schema = pa.schema({"position": WHOLE, **RECEIPT, "task": TEXT})
        self.receipts.add(pa.Table.from_pylist([{"position": 0, **own} for own in receipts], schema), key="")

    def add_piece(self, key: str, position: int, entry_word: int, piece: Piece, task: str | None) -> None:
        row = {"position": position * PIECES_PER_POSITION + entry_word, **piece._asdict()}
        self.pieces.add(pa.Table.from_pylist([row]), key=key, task=task)

    def stored(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """For each position, the row of the measure's shelf that serves the trial, or ABSENT."""
        found = self.rows[measure.name].find(trial.keys[measure.name])
        serving = measure.serves(found.columns, trial.settings)
        return _by_position(trial, found.columns["position"][serving], found.rows[serving], ABSENT)

    def stored_pieces(self, trial: TrialRecord) -> dict[int, int]:
        """The rows that serve the trial, by the pieces' positions."""
        found = self.pieces.find(trial.keys[COUNTING.name])
        if not len(found.rows):
            return {}
        serving = COUNTING.serves(found.columns, trial.settings)
        return dict(
            zip(found.columns["position"][serving].tolist(), found.rows[serving].tolist(), strict=True)
        )

    def failed(self, trial: TrialRecord, measure: Measure) -> np.ndarray:
        """For each position, its row among the failures, or ABSENT."""
        found = self.failures.find(request_key(trial, measure) if len(self.failures) else "")
        return _by_position(trial, found.columns["position"], found.rows, ABSENT)

    def progress(self, trial: TrialRecord) -> Progress:
        found = self.rows[READING.name].find(trial.keys[READING.name])
        positions = found.columns["position"]
        selected = select(trial, _by_position(trial, positions, found.columns["n_words"], np.nan))
        failed, done = _by_position(trial, positions, found.columns["refused"], False), selected
        for measure in measures_of(trial):
            is_stored = self.stored(trial, measure) != ABSENT
            done = done & is_stored
            if len(self.failures):
                failed |= ~is_stored & (self.failed(trial, measure) != ABSENT)
        return Progress(selected, done & ~failed, selected & failed)

    def missing(self, trial: TrialRecord) -> dict[Measure, np.ndarray]:
        """What is left to compute, by position. Every sentence is read, even one that is not selected."""
        progress = self.progress(trial)
        left = progress.selected & ~progress.failed
        missing = {
            measure: (self.stored(trial, measure) == ABSENT)
            & (self.failed(trial, measure) == ABSENT if measure is READING else left)
            for measure in measures_of(trial)
        }
        return {measure: wanted for measure, wanted in missing.items() if wanted.any()}


def _by_position(trial: TrialRecord, positions: np.ndarray, values: np.ndarray, fill: Any) -> np.ndarray:
    spread = np.full(trial.listed, fill)
    spread[positions] = values
    return spread
