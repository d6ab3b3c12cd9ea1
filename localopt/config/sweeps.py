"""Functions that expand a config's parameter sweep into one plain config per combination of values."""

import itertools
import math
from typing import Any, NamedTuple

from localopt.config.loading import key_parts, set_key
from localopt.config.patterns import settings_of_matches
from localopt.config.schema import Config, Schema, SweepSettings
from localopt.errors import InputError, in_dataset

MAX_TRIALS = 10_000


class Variant(NamedTuple):
    """The settings of one trial: one dataset under one combination of a parameter sweep's values.

    None of its input files has been opened yet.
    """

    dataset: str
    config: Config
    """The config for one point of a parameter sweep, with one dataset and one value for each setting."""
    swept: list[str]
    """The config keys, such as "count.precision", whose values were chosen for this point of a sweep.

    They include the keys that were filled in by matching a path pattern such as "epoch{epoch}.npz".
    """


def expand(config: Config, schema: Schema) -> list[Variant]:
    """Expand a config into its trials, each of which is one dataset under one choice of settings.

    Each dataset is combined with every combination of the values in `[sweep]`. A dataset whose path is a
    pattern, such as "epoch{epoch}.npz", also gets separate trials for each matching file.
    """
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
    """Return the axes of a parameter sweep for one dataset. Their Cartesian product is the settings to try.

    An axis is a list such as [{"seed": 0}, {"seed": 1}]. Each key of `[sweep.grid]` makes one axis, and all
    keys of `[sweep.zip]` together make one more. Keys that belong to other datasets are left out.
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
    """Return the settings for running `dataset` with one choice of sweep `values`, such as {"seed": 1}."""
    try:
        return Variant(dataset, _with_values(config, schema, dataset, values), list(values))
    except InputError as error:
        raise InputError(f"sweep: {error}") from None


def _with_match(variant: Variant, schema: Schema, settings: dict[str, Any]) -> Variant:
    """Return a copy of `variant` whose dataset reads one particular file that matches its path pattern.

    `settings` describes that file, as in {"path": "epoch3.npz", "labels.epoch": 3}. Its keys are recorded as
    varying, like those of a parameter sweep. If it is empty, `variant` itself is returned.
    """
    if not settings:
        return variant
    values = {f"datasets.{variant.dataset}.{key}": value for key, value in settings.items()}
    # Paths under `arrays` are not listed as swept. They would count as a setting in which the trials differ,
    # and so keep replicates of one experiment from being pooled.
    swept = [key for key in values if key_parts(key)[2] != "arrays"]
    config = _with_values(variant.config, schema, variant.dataset, values)
    return Variant(variant.dataset, config, list(dict.fromkeys([*variant.swept, *swept])))


def _with_values(config: Config, schema: Schema, dataset: str, values: dict[str, Any]) -> Config:
    """Return a copy of `config` with only the named dataset, no sweep, and `values` applied.

    `values` maps dotted keys to their new values, as in {"count.precision": 0.01}.
    """
    table = config.model_dump(exclude_none=True, exclude={"sweep", "cluster", "report", "datasets"})
    table["datasets"] = {dataset: config.datasets[dataset].model_dump(exclude_none=True)}
    for key, value in values.items():
        set_key(table, key, value)
    return schema.validate(table)
