"""The expansion of a config's sweep into one config, without a sweep, for each trial."""

import itertools
import math
from typing import Any, NamedTuple

from localopt.config.loading import key_parts, set_key
from localopt.config.patterns import settings_of_matches
from localopt.config.schema import Config, Schema, SweepSettings
from localopt.errors import InputError, in_dataset

MAX_TRIALS = 10_000


class Variant(NamedTuple):
    """The settings of one trial of a sweep, before any of its input files has been opened."""

    dataset: str
    config: Config
    """The trial's own config, which has only the trial's dataset, and one value for each swept key."""
    swept: list[str]
    """The dotted config keys that the sweep, or a match of a path pattern, has set for this trial."""


def expand(config: Config, schema: Schema) -> list[Variant]:
    """Return a config's trials: one per dataset, combination of swept values, and match of a path pattern."""
    grid, zipped = config.sweep.grid, config.sweep.zip
    shared = sorted(grid.keys() & zipped.keys())
    if shared:
        raise InputError(f"sweep: {shared[0]!r} is in both grid and zip")
    if len({len(values) for values in zipped.values()}) > 1:
        sizes = ", ".join(f"{key} has {len(values)}" for key, values in zipped.items())
        raise InputError(f"sweep.zip: the lists must be equally long, but {sizes}")
    for key, values in grid.items():
        if len(_distinct(values)) < len(values):
            raise InputError(f"sweep.grid: {key!r} lists a value twice")
    axes = {name: _axes(config.sweep, name) for name in config.datasets}
    _check_number(sum(math.prod(map(len, lists)) for lists in axes.values()))
    variants: list[Variant] = []
    for name, its_axes in axes.items():
        for points in itertools.product(*its_axes):
            setting = {key: value for point in points for key, value in point.items()}
            swept = _variant(config, schema, name, setting)
            with in_dataset(name):
                matches = settings_of_matches(swept.config.datasets[name].model_dump(), config.folder)
                _check_number(len(variants) + len(matches))
                variants += [_with_match(swept, schema, match) for match in matches]
    return variants


def _check_number(n_trials: int) -> None:
    if n_trials > MAX_TRIALS:
        raise InputError(f"sweep: it makes {n_trials:,} trials or more, and the limit is {MAX_TRIALS:,}")


def _distinct(values: list[Any]) -> list[Any]:
    """Return the values without repeats, in order of first appearance. They may include lists and dicts."""

    def hashable(value: Any) -> Any:
        if isinstance(value, dict):
            return tuple((key, hashable(item)) for key, item in value.items())
        return tuple(map(hashable, value)) if isinstance(value, list) else value

    return list({hashable(value): value for value in values}.values())


def _axes(sweep: SweepSettings, dataset: str) -> list[list[dict[str, Any]]]:
    """Return the lists of settings whose Cartesian product makes one dataset's trials.

    Each key of `[sweep.grid]` makes one list, and all keys of `[sweep.zip]` together make one more. A key
    under `datasets.X` applies only to the dataset X.
    """

    def of_this_dataset(lists: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return {k: v for k, v in lists.items() if key_parts(k)[0] != "datasets" or key_parts(k)[1] == dataset}

    axes = [[{key: value} for value in values] for key, values in of_this_dataset(sweep.grid).items()]
    zipped = of_this_dataset(sweep.zip)
    if zipped:
        axes.append(
            _distinct([dict(zip(zipped, point, strict=True)) for point in zip(*zipped.values(), strict=True)])
        )
    return axes


def _variant(config: Config, schema: Schema, dataset: str, values: dict[str, Any]) -> Variant:
    """Make the trial of one dataset that has these values of the swept keys."""
    try:
        return Variant(dataset, _with_values(config, schema, dataset, values), list(values))
    except InputError as error:
        raise InputError(f"sweep: {error}") from None


def _with_match(variant: Variant, schema: Schema, settings: dict[str, Any]) -> Variant:
    """Return a trial with the paths and labels of one match of its path pattern, as if they were swept."""
    if not settings:
        return variant
    values = {f"datasets.{variant.dataset}.{key}": value for key, value in settings.items()}
    # Paths under `arrays` are not listed as swept. They would count as a setting in which the trials differ,
    # and so keep replicates of one experiment from being pooled.
    swept = [key for key in values if key_parts(key)[2] != "arrays"]
    config = _with_values(variant.config, schema, variant.dataset, values)
    return Variant(variant.dataset, config, list(dict.fromkeys([*variant.swept, *swept])))


def _with_values(config: Config, schema: Schema, dataset: str, values: dict[str, Any]) -> Config:
    """Return a config that has only this dataset, no sweep, and these values under their dotted keys."""
    table = config.model_dump(exclude_none=True, exclude={"sweep", "cluster", "report", "datasets"})
    table["datasets"] = {dataset: config.datasets[dataset].model_dump(exclude_none=True)}
    for key, value in values.items():
        set_key(table, key, value)
    return schema.validate(table)
