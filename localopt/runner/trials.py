"""Trials: one dataset under one setting of the swept keys, with the keys of the work that it needs."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from localopt.analysis.groups import is_path, named, told_apart
from localopt.analysis.schemas import taken_names
from localopt.config import loading
from localopt.config.rules import rules_of
from localopt.config.schema import Config, Schema, nearest
from localopt.config.settings import PRESENTATION_KEYS, Settings
from localopt.config.sweeps import Variant
from localopt.datasets.base import Dataset, Kind
from localopt.datasets.inputs import Inputs
from localopt.datasets.kinds import KINDS
from localopt.errors import InputError, in_dataset
from localopt.files.inputs import digest, status_of
from localopt.measures.base import PROBLEM, Setup
from localopt.measures.keys import measure_keys
from localopt.measures.registry import MEASURES
from localopt.store.manifest import TrialRecord
from localopt.trees.problem import Problem
from localopt.trees.problems import choose_problem

_SELECTING = ("max_words", "limit")


@dataclass(frozen=True, eq=False)
class Trial:
    record: TrialRecord
    dataset: Dataset
    problem: type[Problem]
    scores_key: str
    """A digest of all that its scores depend on."""
    reading_key: str

    def set_keys(self, function_version: int = 0) -> None:
        """Give the record the keys of its stored rows."""
        record, setup = self.record, self.record.settings
        scores = f"{self.scores_key}, version {function_version}" if function_version else self.scores_key
        record.keys = measure_keys(self.dataset, self.problem, setup, scores, self.reading_key)
        variants = [measure.variant(setup) for measure in MEASURES if measure.name in record.keys]
        record.key = digest([record.keys, variants, [setup.get(key) for key in _SELECTING]])
        record.function_version = function_version

    @functools.cached_property
    def setup(self) -> Setup:
        """What its measures get."""
        return self.record.settings | {PROBLEM: self.problem}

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


def open_trials(variants: Sequence[Variant], inputs: Inputs) -> list[Trial]:
    """Take the digests of the inputs, and decode nothing."""
    taken, trials = taken_names(), []
    for variant in variants:
        with in_dataset(variant.dataset):
            trials.append(_open(variant, inputs, taken))
    _name(trials)
    return trials


def input_paths(variants: Sequence[Variant], inputs: Inputs) -> list[Path]:
    """Every file that the trials read. Raises InputError for one that is not there."""
    paths: dict[Path, None] = {}
    for variant in variants:
        with in_dataset(variant.dataset):
            for path in _settings_of(variant).paths(inputs):
                if path not in paths:
                    status_of(path)
                    paths[path] = None
    return list(paths)


def _settings_of(variant: Variant) -> Kind:
    settings = variant.config.datasets[variant.dataset]
    assert isinstance(settings, Kind)
    return settings


def _open(variant: Variant, inputs: Inputs, taken: set[str]) -> Trial:
    settings = _settings_of(variant)
    dataset_settings = settings.model_dump(exclude=PRESENTATION_KEYS)
    # Trials that differ only in which sentences they select share one dataset.
    unselected = {key: value for key, value in dataset_settings.items() if key not in _SELECTING}
    dataset = inputs.once(repr(unselected), lambda: settings.open(inputs))
    setup = (
        dict(loading.dotted(variant.config.model_dump(include={"seed", *schema().tables}))) | dataset_settings
    )
    swept = _swept_columns(variant.swept, setup, taken)
    clashes = sorted(settings.labels.keys() & (taken | swept.keys()))
    if clashes:
        raise InputError(f"labels.{clashes[0]}: a column has that name already. Choose another")
    trial = new_trial(variant.dataset, dataset, setup, inputs)
    trial.record.swept, trial.record.labels = swept | settings.labels, list(settings.labels)
    trial.record.title = settings.title
    return trial


def _swept_columns(keys: Sequence[str], setup: dict[str, Any], taken: set[str]) -> dict[str, Any]:
    """A trial's swept settings, each under the name of its column. Labels and titles are not among them."""
    columns = {}
    for key in keys:
        parts = loading.key_parts(key)
        is_of_dataset, name = parts[0] == "datasets", parts[-1]
        if is_of_dataset and parts[2] in PRESENTATION_KEYS:
            continue
        if is_of_dataset and len(parts) > 3:  # The file of one of `arrays`.
            columns[f"{name}_file"] = setup[parts[2]][name]
            continue
        # The setting `sentences`, for one, would collide with the summary's own column.
        column = f"{name}_setting" if name in taken else name
        columns[column] = setup[name if is_of_dataset else key]
    return columns


def new_trial(name: str, dataset: Dataset, setup: dict[str, Any], inputs: Inputs) -> Trial:
    """A trial with nothing swept. `setup` has every setting, by dotted key."""
    problem = choose_problem(dataset.array_names, dataset.has_function, rules_of(setup))
    scores = inputs.once((dataset, setup["seed"]), lambda: digest(dataset.scores_identity(setup["seed"])))
    reading = inputs.once(dataset, lambda: digest(dataset.reading_identity))
    record = TrialRecord(
        name=name,
        dataset=name,
        key="",
        sentences=0,
        settings=setup,
        swept={},
        has_text=dataset.has_text,
        has_gold=dataset.has_gold,
        warnings=[],
        problem=problem.name,
    )
    trial = Trial(record, dataset, problem, scores, reading)
    trial.set_keys()
    return trial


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
