"""From a config's sweep to one plain config per trial."""

import itertools
import math
from typing import Any, NamedTuple

from localopt.config.loading import key_parts, set_key
from localopt.config.schema import Config, Schema, SweepSettings
from localopt.errors import InputError

MAX_TRIALS = 10_000


class Variant(NamedTuple):
    """A trial whose input has not been opened."""

    dataset: str
    config: Config
    """With this one dataset, and the swept values in place."""
    swept: list[str]


def expand(config: Config, schema: Schema) -> list[Variant]:
    """Validate every setting of the swept keys."""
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
    n_trials = sum(math.prod(map(len, lists)) for lists in axes.values())
    if n_trials > MAX_TRIALS:
        raise InputError(f"sweep: it makes {n_trials:,} trials, and the limit is {MAX_TRIALS:,}")
    return [
        _variant(config, schema, name, {key: value for point in points for key, value in point.items()})
        for name, its_axes in axes.items()
        for points in itertools.product(*its_axes)
    ]


def _distinct(values: list[Any]) -> list[Any]:
    def hashable(value: Any) -> Any:
        if isinstance(value, dict):
            return tuple((key, hashable(item)) for key, item in value.items())
        return tuple(map(hashable, value)) if isinstance(value, list) else value

    return list({hashable(value): value for value in values}.values())


def _axes(sweep: SweepSettings, dataset: str) -> list[list[dict[str, Any]]]:
    """A key under `datasets.X` multiplies only X. The zipped keys make one axis."""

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
    table = config.model_dump(exclude_none=True, exclude={"sweep", "cluster", "report", "datasets"})
    table["datasets"] = {dataset: config.datasets[dataset].model_dump(exclude_none=True)}
    try:
        for key, value in values.items():
            set_key(table, key, value)
        return Variant(dataset, schema.validate(table), list(values))
    except InputError as error:
        raise InputError(f"sweep: {error}") from None
