"""Finding a sentence in a run's tables."""

from localopt.analysis.pairing import listed, trial_named
from localopt.errors import InputError
from localopt.store.manifest import TrialRecord
from localopt.store.tables import Tables


def find_sentence(tables: Tables, sentence_id: str, trial: str | None) -> tuple[TrialRecord, int]:
    """A sentence's trial and position. The trial's name is needed only if several hold the sentence."""
    rows = tables.frame(
        "sentences", ["trial", "position"], ("sentence_id", [sentence_id.encode(errors="replace").decode()])
    )
    positions = dict(zip(rows.trial, rows.position.tolist(), strict=True))
    if trial is None and len(positions) > 1:
        raise InputError(
            f"{tables.folder}: several trials hold sentence {sentence_id!r}, so name one of its trials "
            f"with --trial: {listed(list(positions))}"
        )
    name = trial_named(tables, trial).name if trial is not None else next(iter(positions), None)
    if name not in positions:
        raise InputError(f"{tables.folder}: {trial or 'the run'} has no sentence {sentence_id!r}")
    return trial_named(tables, name), positions[name]
