"""Making a config's trials. A trial is one dataset under one choice of settings."""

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
    """One dataset under one choice of settings. Its input files have been hashed, but not yet parsed.

    `swept` holds what distinguishes this trial from the run's other trials, such as {"seed": 1, "epoch": 3}.
    Each key is a setting that the config varies, or a user-defined tag. `labels` lists the keys that are
    tags. `problem` is the kind of parsing model, such as first-order.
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
        """The cache keys of this trial's results, as a dict from a name such as "accuracy" to a hash.

        Each hash covers the input and the settings that affect that kind of result.
        """
        return measure_keys(self.dataset, self.problem, self.settings, self.function_version)

    @property
    def key(self) -> str:
        """A digest of the input and the settings that the trial's results depend on."""
        variants = [measure.variant(self.settings) for measure in MEASURES if measure.name in self.keys]
        return digest([self.keys, variants, [self.settings.get(key) for key in SELECTING]])

    @functools.cached_property
    def setup(self) -> Setup:
        """The dict of settings that is passed to the code that computes each sentence's results.

        Besides the trial's own settings, it holds the kind of parsing model, such as first-order.
        """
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
    """Return the schema for validating a config, which covers every setting that a config may contain."""
    return _schema(tuple((measure.name, measure.settings) for measure in MEASURES if measure.settings))


@functools.cache
def _schema(tables: tuple[tuple[str, type[Settings]], ...]) -> Schema:
    return Schema(KINDS, dict(tables))


def load_config(source: loading.ConfigSource, overrides: Sequence[tuple[str, Any]] = ()) -> Config:
    return loading.load_config(source, schema(), overrides)


def open_trials(variants: Sequence[Variant], inputs: Inputs) -> list[Trial]:
    """Make one trial per entry of `variants`, each of which is a dataset with one choice of settings.

    A trial is named after its dataset and the settings that vary. Input files are hashed but not parsed.
    """
    return list(_with_names(unnamed_trials(variants, inputs)))


def unnamed_trials(variants: Sequence[Variant], inputs: Inputs) -> list[Trial]:
    """Make one trial per entry of `variants`, each of which is a dataset with one choice of settings.

    The trials' names are left empty. Input files are hashed but not parsed.
    """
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
    """Return one trial's values of the settings that the config varies, such as {"restarts": 10}.

    `keys` names the varied settings, such as "search.restarts", and `setup` holds their values. The result is
    keyed by table column name. A name that is already in `taken` gets the suffix "_setting".
    """
    # Keys that only affect display, such as a dataset's title, are skipped.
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
    """Yield the trials, each named after its dataset, its varied settings and any user-defined tags.

    If tags such as epoch=3 are enough to tell a dataset's trials apart, file paths are left out of the names.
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
    """Return the name of the setting that a table column holds, such as "sentences" for "sentences_setting".

    The column of a user-defined tag, such as "epoch", keeps its name.
    """
    return column if column in trial.labels else column.removesuffix("_setting")


def replicate_columns(config: Config, trials: Sequence[Trial]) -> list[str]:
    """Return the names of the table columns that tell repetitions of an experiment apart, such as "seed".

    The user lists these in the config's `sweep.replicates`, by column name or by setting name. A setting that
    never varies is accepted and has no effect. An unknown name raises InputError.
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
