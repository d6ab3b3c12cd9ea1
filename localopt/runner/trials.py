"""Making a config's trials, each of which is one dataset under one combination of the swept settings."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from localopt.analysis.groups import is_path, named, told_apart
from localopt.analysis.schemas import taken_names
from localopt.config import loading
from localopt.config.rules import rules_of
from localopt.config.schema import Config, Schema, nearest
from localopt.config.settings import PRESENTATION_KEYS, Settings
from localopt.config.sweeps import Variant
from localopt.datasets.dataset import Dataset, Kind
from localopt.datasets.inputs import Inputs
from localopt.datasets.kinds import KINDS
from localopt.errors import InputError, in_dataset
from localopt.files.inputs import digest
from localopt.measures.base import PROBLEM, Setup
from localopt.measures.keys import measure_keys
from localopt.measures.registry import MEASURES
from localopt.store.manifest import TrialRecord
from localopt.trees.problem import Problem
from localopt.trees.problems import choose_problem

SELECTING = ("max_words", "limit")
"""The names of the settings that restrict a trial to some of its input's sentences."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One dataset under one combination of settings, whose input files have digests but are not yet parsed.

    `TrialRecord`, its entry in the manifest, describes the fields that the two classes share.
    """

    name: str
    dataset_name: str
    dataset: Dataset
    problem: type[Problem]
    settings: dict[str, Any]
    swept: dict[str, Any]
    labels: list[str]
    title: str | None
    function_version: int = 0

    @functools.cached_property
    def keys(self) -> dict[str, str]:
        """For each of the trial's measures, by name, the digest under which its results are stored."""
        return measure_keys(self.dataset, self.problem, self.settings, self.function_version)

    @property
    def key(self) -> str:
        """A digest of everything that the trial's results depend on."""
        variants = [measure.variant(self.settings) for measure in MEASURES if measure.name in self.keys]
        return digest([self.keys, variants, [self.settings.get(key) for key in SELECTING]])

    @functools.cached_property
    def setup(self) -> Setup:
        """The dict that is passed to each measure: the trial's settings, and its `Problem` subclass."""
        return self.settings | {PROBLEM: self.problem}

    def record_with(self, listed: int, sentences: int, warnings: list[str], model: str | None) -> TrialRecord:
        """Return the trial's entry for the manifest, given the facts that only reading its input can show.

        `listed` is the number of sentences in the input, and `sentences` the number that the trial selects.
        `model` is the digest that identifies its trained parser, if it has one.
        """
        return TrialRecord(
            name=self.name,
            dataset=self.dataset_name,
            key=self.key,
            sentences=sentences,
            settings=self.settings,
            swept=self.swept,
            has_text=self.dataset.arcs.has_text,
            has_gold=self.dataset.arcs.has_gold,
            warnings=warnings,
            labels=self.labels,
            listed=listed,
            keys=self.keys,
            model=model,
            title=self.title,
            problem=self.problem.name,
            function_version=self.function_version,
        )


def schema() -> Schema:
    """Return the schema that configs are validated against, covering every kind of dataset and measure."""
    return _schema(tuple((measure.name, measure.settings) for measure in MEASURES if measure.settings))


@functools.cache
def _schema(tables: tuple[tuple[str, type[Settings]], ...]) -> Schema:
    return Schema(KINDS, dict(tables))


def load_config(source: loading.ConfigSource, overrides: Sequence[tuple[str, Any]] = ()) -> Config:
    return loading.load_config(source, schema(), overrides)


def open_trials(variants: Sequence[Variant], inputs: Inputs) -> list[Trial]:
    """Make a named trial for each variant of a config, taking its files' digests but parsing none of them."""
    return list(_with_names(unnamed_trials(variants, inputs)))


def unnamed_trials(variants: Sequence[Variant], inputs: Inputs) -> list[Trial]:
    """Make a trial with an empty name for each variant of a config, taking the digests of its input files."""
    taken, trials = taken_names(), []
    datasets: dict[str, Dataset] = {}
    for variant in variants:
        settings = variant.config.datasets[variant.dataset]
        assert isinstance(settings, Kind)
        # Trials that differ only in which sentences they select share one dataset.
        unselected = repr(settings.model_dump(exclude={*PRESENTATION_KEYS, *SELECTING}))
        with in_dataset(variant.dataset):
            if unselected not in datasets:
                datasets[unselected] = settings.open(inputs)
            trials.append(_unnamed_trial(variant, datasets[unselected], taken))
    return trials


def _unnamed_trial(variant: Variant, dataset: Dataset, taken: set[str]) -> Trial:
    own = variant.config.datasets[variant.dataset]
    shared = dict(loading.dotted(variant.config.model_dump(include={"seed", *schema().tables})))
    settings = shared | own.model_dump(exclude=PRESENTATION_KEYS)
    swept = _swept_columns(variant.swept, settings, taken)
    clashes = sorted(own.labels.keys() & (taken | swept.keys()))
    if clashes:
        raise InputError(f"labels.{clashes[0]}: a column has that name already. Choose another")
    problem = choose_problem(dataset.array_names, dataset.function is not None, rules_of(settings))
    return Trial(
        "", variant.dataset, dataset, problem, settings, swept | own.labels, [*own.labels], own.title
    )


def _swept_columns(keys: Sequence[str], setup: dict[str, Any], taken: set[str]) -> dict[str, Any]:
    """Return a trial's value of each swept setting, by the name of that setting's column in the tables.

    `keys` are the swept settings' dotted keys, and `taken` has the names of the built-in columns. Labels and
    titles are left out.
    """
    columns = {}
    for key in keys:
        parts = loading.key_parts(key)
        is_of_dataset, name = parts[0] == "datasets", parts[-1]
        if is_of_dataset and parts[2] in PRESENTATION_KEYS:
            continue
        if is_of_dataset and len(parts) > 3:  # The file of one of `arrays`.
            columns[f"{name}_file"] = setup[parts[2]][name]
            continue
        # The setting `sentences`, for example, would collide with the summary's own column.
        column = f"{name}_setting" if name in taken else name
        columns[column] = setup[name if is_of_dataset else key]
    return columns


def _with_names(trials: list[Trial]) -> Iterator[Trial]:
    """Yield the trials, each named after its dataset and its values of the swept settings and labels.

    Where the user's labels are enough to tell a dataset's trials apart, file paths are left out of the names.
    """
    by_dataset: dict[str, list[Trial]] = {}
    for trial in trials:
        by_dataset.setdefault(trial.dataset_name, []).append(trial)
    hides_paths = {name: bool(own[0].labels) and told_apart(own) for name, own in by_dataset.items()}
    names = set()
    for trial in trials:
        shown = {
            _setting_of(trial, column): value
            for column, value in trial.swept.items()
            if not (hides_paths[trial.dataset_name] and is_path(trial, column))
        }
        name = named(trial.dataset_name, shown)
        if name in names:
            raise InputError(f"sweep: two trials would both be named {name!r}")
        names.add(name)
        yield replace(trial, name=name)


def _setting_of(trial: Trial, column: str) -> str:
    """Return the name of the setting or label in a column, without any `_setting` added to avoid a clash."""
    return column if column in trial.labels else column.removesuffix("_setting")


def replicate_columns(config: Config, trials: Sequence[Trial]) -> list[str]:
    """Return the columns that `sweep.replicates` names, in which repeats of one experiment differ.

    Each entry may name a column, or the setting that makes the column. A setting that is not swept is
    accepted and has no effect. An unknown name raises InputError.
    """
    columns = {_setting_of(trial, column): column for trial in trials for column in trial.swept}
    known = {key.rpartition(".")[2]: key for trial in trials for key in trial.settings} | columns
    chosen = []
    for given in config.sweep.replicates:
        name = given if given in columns else given.rpartition(".")[2].removesuffix("_setting")
        if name not in known:
            raise InputError(
                f"sweep.replicates: {given!r} is not a swept setting or a label{nearest(name, known)}"
            )
        chosen.append(columns.get(name, name))
    return chosen
