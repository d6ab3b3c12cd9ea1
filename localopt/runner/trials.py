"""Trials: one dataset under one setting of the swept keys."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from localopt.analysis.manifest import TrialRecord
from localopt.analysis.schemas import column_for_setting
from localopt.analysis.wording import setting_text
from localopt.datasets.base import Dataset
from localopt.errors import InputError
from localopt.runner.compute import Counting
from localopt.runner.config import Config, SweepSettings, validate
from localopt.runner.loading import dotted, key_parts, set_key

METHOD_VERSION = 1
"""Part of every trial's key. Raise it when a change alters any stored result, estimates included."""
MAX_TRIALS = 10_000


class Variant(NamedTuple):
    """A trial whose input has not been opened."""

    dataset: str
    config: Config
    """With this one dataset, and the swept values in place."""
    swept: list[str]


@dataclass(frozen=True)
class Trial:
    record: TrialRecord
    dataset: Dataset
    counting: Counting


def digest(identity: object) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


def expand(config: Config) -> list[Variant]:
    """Validate every setting of the swept keys."""
    grid, zipped = config.sweep.grid, config.sweep.zip
    for key in grid.keys() & zipped.keys():
        raise InputError(f"sweep: {key!r} is in both grid and zip")
    if len({len(values) for values in zipped.values()}) > 1:
        sizes = ", ".join(f"{key} has {len(values)}" for key, values in zipped.items())
        raise InputError(f"sweep.zip: the lists must be equally long, but {sizes}")
    for key, values in grid.items():
        if any(value in values[:place] for place, value in enumerate(values[:MAX_TRIALS])):
            raise InputError(f"sweep.grid: {key!r} lists a value twice")
    axes = {name: _axes(config.sweep, name) for name in config.datasets}
    if (n_trials := sum(math.prod(map(len, own)) for own in axes.values())) > MAX_TRIALS:
        raise InputError(f"sweep: it makes {n_trials:,} trials, and the limit is {MAX_TRIALS:,}")
    return [
        _variant(config, name, {key: value for point in points for key, value in point.items()})
        for name, own in axes.items()
        for points in itertools.product(*own)
    ]


def _axes(sweep: SweepSettings, dataset: str) -> list[list[dict[str, Any]]]:
    """A key under `datasets.X` multiplies only X. The zipped keys make one axis."""

    def own(lists: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return {k: v for k, v in lists.items() if key_parts(k)[0] != "datasets" or key_parts(k)[1] == dataset}

    axes = [[{key: value} for value in values] for key, values in own(sweep.grid).items()]
    if zipped := own(sweep.zip):
        points = [dict(zip(zipped, values, strict=True)) for values in zip(*zipped.values(), strict=True)]
        axes.append([point for place, point in enumerate(points) if point not in points[:place]])
    return axes


def _variant(config: Config, dataset: str, values: dict[str, Any]) -> Variant:
    table = config.model_dump(exclude_none=True, exclude={"sweep", "cluster", "datasets"})
    table["datasets"] = {dataset: config.datasets[dataset].model_dump(exclude_none=True)}
    try:
        for key, value in values.items():
            set_key(table, key, value)
        return Variant(dataset, validate(table), list(values))
    except InputError as error:
        raise InputError(f"sweep: {error}") from None


def open_trials(variants: list[Variant]) -> Iterator[Trial]:
    """Read each distinct input through once."""
    opened: dict[str, Dataset] = {}
    for name, config, swept_keys in variants:
        settings = config.datasets[name]
        if (text := repr(settings)) not in opened:
            try:
                opened[text] = settings.open(config.folder)
            except InputError as error:
                raise InputError(f"datasets.{name}: {error}") from None
        dataset = opened[text]
        counting = Counting(seed=config.seed, restarts=config.search.restarts, **config.count.model_dump())
        flat = dict(dotted(config.model_dump(include={"seed", "count", "search"}))) | settings.model_dump()
        swept = {
            key_parts(k)[-1]: flat[key_parts(k)[-1] if k.startswith("datasets.") else k] for k in swept_keys
        }
        shown = ", ".join(f"{key}={setting_text(value)}" for key, value in swept.items())
        record = TrialRecord(
            name=f"{name} ({shown})" if swept else name,
            dataset=name,
            key=digest([METHOD_VERSION, dataset.identity, counting._asdict()]),
            sentences=dataset.n_sentences,
            settings=flat,
            swept={column_for_setting(key): value for key, value in swept.items()},
            has_text=dataset.has_text,
            has_gold=dataset.has_gold,
            warnings=dataset.warnings,
        )
        yield Trial(record, dataset, counting)
