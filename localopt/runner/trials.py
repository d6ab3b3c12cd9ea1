"""Trials: one dataset under one setting of the swept keys, with the keys of the work that it needs."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from localopt.analysis.groups import is_path, named, told_apart
from localopt.analysis.schemas import taken_names
from localopt.config import loading
from localopt.config.schema import Config, Schema, nearest
from localopt.config.settings import Settings
from localopt.config.sweeps import Variant
from localopt.datasets.base import Dataset, Inputs, Kind
from localopt.datasets.kinds import KINDS
from localopt.errors import InputError
from localopt.files import digest
from localopt.measures.base import Measure
from localopt.measures.registry import MEASURES, READING
from localopt.store.manifest import Manifest, TrialRecord

MAX_SENTENCES_IN_A_RUN = 1_000_000_000
_SELECTING = ("max_words", "limit")


@dataclass(frozen=True, eq=False)
class Trial:
    record: TrialRecord
    dataset: Dataset

    @property
    def seed(self) -> int:
        return int(self.record.settings["seed"])


def schema() -> Schema:
    return _schema(tuple((measure.name, measure.settings) for measure in MEASURES if measure.settings))


@functools.cache
def _schema(tables: tuple[tuple[str, type[Settings]], ...]) -> Schema:
    return Schema(KINDS, dict(tables))


def load_config(source: loading.ConfigSource, overrides: Sequence[tuple[str, Any]] = ()) -> Config:
    return loading.load_config(source, schema(), overrides)


@functools.cache
def default_setup(keys: Schema) -> dict[str, Any]:
    return dict(
        loading.dotted({"seed": 0} | {name: table().model_dump() for name, table in keys.tables.items()})
    )


def open_trials(variants: Sequence[Variant], folder: Path) -> list[Trial]:
    """Take the digests of the inputs, whose paths start from `folder`, and decode nothing."""
    inputs, taken = Inputs(folder), taken_names()
    trials = []
    for variant in variants:
        try:
            trials.append(_open(variant, inputs, taken))
        except InputError as error:
            raise InputError(f"datasets.{variant.dataset}: {error}") from None
    _name(trials)
    return trials


def _open(variant: Variant, inputs: Inputs, taken: set[str]) -> Trial:
    name, config, swept_keys = variant
    settings = config.datasets[name]
    assert isinstance(settings, Kind)
    own = settings.model_dump(exclude={"labels"})
    dataset = inputs.once(
        repr([item for item in own.items() if item[0] not in _SELECTING]), lambda: settings.open(inputs)
    )
    flat = dict(loading.dotted(config.model_dump(include={"seed", *schema().tables}))) | own
    swept = {}
    for key, parts in ((key, loading.key_parts(key)) for key in swept_keys):
        if parts[0] != "datasets" or len(parts) == 3:
            # The setting `sentences`, for one, would collide with the summary's own column.
            swept[parts[-1] + "_setting" * (parts[-1] in taken)] = flat[
                parts[-1] if parts[0] == "datasets" else key
            ]
    if clashes := sorted(settings.labels.keys() & (taken | swept.keys())):
        raise InputError(f"labels.{clashes[0]}: a column has that name already. Choose another")
    keys = dict(_keys(dataset, flat, inputs))
    variants = [measure.variant(flat) for measure in MEASURES if measure.name in keys]
    record = TrialRecord(
        name=name,
        dataset=name,
        key=digest([keys, variants, [flat.get(key) for key in _SELECTING]]),
        sentences=0,
        settings=flat,
        swept=swept | settings.labels,
        labels=list(settings.labels),
        has_text=dataset.has_text,
        has_gold=dataset.has_gold,
        warnings=[],
        keys=keys,
    )
    return Trial(record, dataset)


def _keys(dataset: Dataset, setup: dict[str, Any], inputs: Inputs) -> Iterator[tuple[str, str]]:
    """Settings at their defaults are left out, so that a new setting orphans no stored work."""
    defaults = default_setup(schema())
    matrices = inputs.once(
        (id(dataset), setup["seed"]), lambda: digest(dataset.matrix_identity(setup["seed"]))
    )

    def identity(measure: Measure) -> object:
        if measure is READING:
            return inputs.once(id(dataset), lambda: digest(dataset.reading_identity))
        own = {key: setup[key] for key in measure.depends_on if setup[key] != defaults[key]}
        return matrices, own, dataset.gold_identity if measure.uses_gold else None

    for measure in MEASURES:
        if measure.applies(setup, dataset.has_gold):
            yield measure.name, digest([measure.name, measure.version, identity(measure)])


def _name(trials: list[Trial]) -> None:
    """Where labels tell a dataset's trials apart, their names do without its paths."""
    by_dataset: dict[str, list[TrialRecord]] = {}
    for trial in trials:
        by_dataset.setdefault(trial.record.dataset, []).append(trial.record)
    for dataset, records in by_dataset.items():
        hides_paths = bool(records[0].labels) and told_apart(records)
        for record in records:
            shown = {
                name: value
                for name, value in record.swept.items()
                if not (hides_paths and is_path(record, name))
            }
            record.name = named(dataset, {_setting_of(record, name): value for name, value in shown.items()})
    names = [trial.record.name for trial in trials]
    if len(set(names)) < len(names):
        raise InputError(
            f"sweep: two trials would both be named {next(n for n in names if names.count(n) > 1)!r}"
        )


def _setting_of(record: TrialRecord, column: str) -> str:
    return column if column in record.labels else column.removesuffix("_setting")


def replicate_columns(config: Config, trials: Sequence[Trial]) -> list[str]:
    """`sweep.replicates` may name a column, or the key that makes it. A key that is not swept is harmless."""
    columns = {_setting_of(trial.record, column): column for trial in trials for column in trial.record.swept}
    known = {key.rpartition(".")[2]: key for trial in trials for key in trial.record.settings} | columns
    chosen = []
    for given in config.sweep.replicates:
        name = given if given in columns else given.rpartition(".")[2].removesuffix("_setting")
        if name not in known:
            raise InputError(
                f"sweep.replicates: {given!r} is no swept setting or label{nearest(name, known)}"
            )
        chosen.append(columns.get(name, name))
    return chosen


def list_inputs(trials: Sequence[Trial]) -> None:
    """Make the cheap checks of every input, and note in the records what they show."""
    for trial in trials:
        record = trial.record
        try:
            record.listed = len(trial.dataset.ids())
            training = trial.dataset.training(trial.seed)
        except InputError as error:
            raise InputError(f"datasets.{record.dataset}: {error}") from None
        record.sentences = min(record.listed, record.settings.get("limit") or record.listed)
        record.model = digest(training.identity) if training else None
    total = sum(trial.record.listed for trial in trials)
    if total > MAX_SENTENCES_IN_A_RUN:
        raise InputError(
            f"sweep: its trials hold {total:,} sentences, and the limit is {MAX_SENTENCES_IN_A_RUN:,}"
        )


def former_keys(trial: Trial, manifest: Manifest | None) -> Iterator[dict[str, str]]:
    """Any other keys, by measure, under which a released version may have stored this trial's work."""
    paths = {file.sha256: Path(file.path) for file in manifest.inputs} if manifest else {}
    for dataset in trial.dataset.as_release_2_named_it(paths):
        yield dict(_keys(dataset, trial.record.settings, Inputs(Path())))
