"""Functions that read a config from a TOML file or a dict, and apply overrides such as `seed=1`."""

import copy
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from localopt.config.schema import Config, Schema
from localopt.config.settings import PATH_KEYS
from localopt.errors import InputError, naming
from localopt.files.inputs import fingerprint, locate
from localopt.files.text import read_lines

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

_TEXT_KEYS = {"name", "title", "address", "paths_from", *PATH_KEYS} - {"relation_names"}
"""The config keys whose values are always text, even if they look like numbers, as in `--set name=2024`."""
_SWEEPS = ("grid", "zip")
MAX_DEPTH = 50
"""The most levels that a config's tables and lists may nest, and the most parts in a key like "a.b.c"."""


def load_config(source: ConfigSource, schema: Schema, overrides: Sequence[tuple[str, Any]] = ()) -> Config:
    """Read a config from a TOML file or a dict, apply the overrides, and return it validated.

    Each override is a pair such as ("count.precision", 0.01). The `[sweep]` table lists several values to try
    for some keys. If such a key is set nowhere else, it is given the first of its values, so that a required
    key is not reported as missing.
    """
    if isinstance(source, Mapping):
        _check_depth(source, "config")
        table, folder, name = _plain(source), Path.cwd(), "run"
    elif isinstance(source, str | os.PathLike):
        path = locate(Path(), os.fspath(source))
        table, folder, name = _read(path), path.absolute().parent, path.stem
    else:
        raise InputError(f"a config is a path or a dict, not {type(source).__name__}")
    _check_depth(table, describe_source(source))
    with naming(describe_source(source), is_in_the_config=True):
        sweeps = _flatten_sweeps(table)
        _apply_overrides(table, sweeps, overrides)
        for key, values in (item for sweep in sweeps.values() for item in sweep.items()):
            if not isinstance(values, list) or not values:
                raise InputError(f"sweep: {key!r} needs a list of at least one value, not {values!r}")
            _check_sweepable(table, key, schema)
            set_key(table, key, values[0], replace=False)
        table.setdefault("name", name)
        start = table.get("paths_from", ".")
        if isinstance(start, str):
            table["paths_from"] = str(locate(folder, start).resolve())
        return schema.validate(table)


def as_toml(config: Config) -> bytes:
    """Return a config with all its settings written out, as a TOML file that can be run again as it is."""

    def filled(table: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if value != {}}

    table = config.model_dump(exclude_none=True)
    table["datasets"] = {name: filled(dataset) for name, dataset in table["datasets"].items()}
    table["sweep"] = filled(table.pop("sweep"))
    del table["cluster"]
    if config.names_a_cluster:  # Even an empty [cluster] table makes a run use Dask from the start.
        table["cluster"] = {"kind": config.cluster.kind} | config.cluster.model_dump(exclude_defaults=True)
    try:
        return tomli_w.dumps(filled(table)).encode()
    except (TypeError, UnicodeError) as error:
        raise InputError(f"a setting cannot be saved as TOML: {error}") from None


def describe_source(source: ConfigSource) -> str:
    """Return the name of a config for error messages: its path, or "config" if it is a dict."""
    return "config" if isinstance(source, Mapping) else os.fspath(source)


def parse_override(text: str) -> tuple[str, Any]:
    """Split the `KEY=VALUE` of a `--set` option, reading the value as TOML if possible, or else as text."""
    key, equals, raw = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"--set {text}: expected KEY=VALUE, such as count.max_states=1000000")
    try:
        value = tomllib.loads(f"value = {raw.lower() if raw in ('True', 'False') else raw}")["value"]
    except (ValueError, RecursionError):
        return key, raw
    return key, raw if key.split(".")[-1] in _TEXT_KEYS and not isinstance(value, str | list) else value


def key_parts(key: str) -> list[str]:
    """Split a dotted config key into its parts, keeping a dataset's name whole even if that contains dots.

    For example, "datasets.v1.2.path" becomes ["datasets", "v1.2", "path"].
    """
    parts = key.replace('"', "").split(".")
    if len(parts) > MAX_DEPTH:
        raise InputError(f"the key {key[:40]}… has {len(parts):,} parts, and the limit is {MAX_DEPTH}")
    n_last_parts = 2 if len(parts) > 3 and parts[-2] in ("labels", "arrays") else 1
    is_nested = parts[0] == "datasets" and len(parts) > 2
    return [parts[0], ".".join(parts[1:-n_last_parts]), *parts[-n_last_parts:]] if is_nested else parts


def set_key(table: dict[str, Any], key: str, value: Any, replace: bool = True) -> None:
    """Set a key such as "count.precision" in the nested dicts `table`, creating inner dicts as needed.

    If `replace` is False, an existing value is kept.
    """
    *tables, last = key_parts(key)
    for name in tables:
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise InputError(f"{key}: {name} is not a table")
    if replace or last not in table:
        table[last] = copy.deepcopy(value)


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value in nested dicts with its dotted key, such as ("count.precision", 0.02)."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _read(path: Path) -> dict[str, Any]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a file. A config is a TOML file")
    try:
        return tomllib.loads("".join(line + "\n" for _, line in read_lines(fingerprint(path))))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def _plain(value: Any) -> Any:
    """Return a copy of a value in the types that TOML has, converting NumPy values, tuples, ranges and paths.

    Dict entries whose value is None are dropped.
    """
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _flatten_sweeps(table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Flatten the nested dicts under `[sweep.grid]` and `[sweep.zip]` in a config, in place.

    TOML reads `count.precision = [...]` as {"count": {"precision": [...]}}, and this turns it into
    {"count.precision": [...]}. Return the two flat dicts, under the keys "grid" and "zip".
    """
    sweep = table.setdefault("sweep", {})
    if not isinstance(sweep, dict) or not all(isinstance(sweep.get(kind, {}), dict) for kind in _SWEEPS):
        raise InputError("sweep: should hold the tables [sweep.grid] and [sweep.zip]")
    sweep.update({kind: dict(dotted(sweep.get(kind, {}))) for kind in _SWEEPS})
    return {kind: sweep[kind] for kind in _SWEEPS}


def _check_depth(table: Mapping[str, Any], source: str) -> None:
    """Raise InputError if tables and lists nest over MAX_DEPTH deep, which could exhaust Python's stack."""
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH):
        containers = [value.values() if isinstance(value, Mapping) else value for value in level]
        level = [item for items in containers for item in items if isinstance(item, Mapping | list | tuple)]
    if level:
        raise InputError(f"{source}: a key has more than {MAX_DEPTH} parts or levels, which is the limit")


def _apply_overrides(
    table: dict[str, Any], sweeps: dict[str, dict[str, Any]], overrides: Sequence[tuple[str, Any]]
) -> None:
    """Apply overrides such as ("count.precision", 0.01) to the config `table`, in place.

    `sweeps` holds the config's `[sweep.grid]` and `[sweep.zip]`, which list several values to try for some
    keys. Overriding such a key removes it from `sweeps`, so that only the given value is used.
    """
    pinned_in_zip = {}
    for key, value in overrides:
        _check_depth({key: value}, "--set")
        parts = key_parts(key)
        if parts[0] == "sweep" and parts != ["sweep", "replicates"]:
            if len(parts) < 3 or parts[1] not in _SWEEPS:
                raise InputError(f"{key}: set one swept key at a time, as in sweep.grid.seed=[0,1]")
            sweeps[parts[1]][".".join(parts[2:])] = value
            continue
        plain_key = ".".join(parts)
        sweeps["grid"].pop(plain_key, None)
        if plain_key in sweeps["zip"]:
            pinned_in_zip[plain_key] = value
        set_key(table, key, value)
    if pinned_in_zip:
        _keep_matching_rows(sweeps["zip"], pinned_in_zip)


def _keep_matching_rows(zipped: dict[str, Any], pinned: dict[str, Any]) -> None:
    """Narrow the parallel lists of a config's `[sweep.zip]` to the positions that agree with `pinned`.

    `pinned` has the values that the user has fixed, and its keys are removed. `zipped` is changed in place.
    For example, pinning {"a": 2} turns {"a": [1, 2], "b": [10, 20]} into {"b": [20]}.
    """
    lists = {key: zipped.pop(key) for key in pinned}
    if not zipped:
        return
    everything = [*lists.values(), *zipped.values()]
    if not all(isinstance(values, list) and len(values) == len(everything[0]) for values in everything):
        raise InputError("sweep.zip: each key needs a list, and the lists must be equally long")
    rows = [row for row in range(len(everything[0])) if all(lists[key][row] == pinned[key] for key in pinned)]
    if not rows:
        asked = " and ".join(f"{key} = {value!r}" for key, value in pinned.items())
        raise InputError(
            f"sweep.zip: no row has {asked}, so the values of {', '.join(zipped)} that belong to it are not "
            "known. Choose a listed value, or set those keys too"
        )
    zipped.update({key: [values[row] for row in rows] for key, values in zipped.items()})


def _check_sweepable(table: dict[str, Any], key: str, schema: Schema) -> None:
    """Raise InputError unless `key` is a setting for which a parameter sweep may try several values.

    It must not be a whole table such as "count", belong to an unknown dataset, or be a setting that affects
    no result, such as "cluster.workers".
    """
    parts = key_parts(key)
    if parts[0] == "datasets" and len(parts) >= 3 and parts[2:] not in (["labels"], ["arrays"]):
        datasets = table.get("datasets")
        if isinstance(datasets, dict) and parts[1] not in datasets:
            raise InputError(f"sweep: {key!r} names no dataset. The datasets are {', '.join(datasets)}")
    elif parts[0] in ("name", "paths_from", "cluster", "sweep", "report"):
        raise InputError(f"sweep: {key!r} does not affect results, so it cannot be swept")
    elif (len(parts) == 1 and parts[0] in schema.tables) or parts[0] == "datasets":
        raise InputError(
            f"sweep: {key!r} must be one setting, like 'datasets.NAME.path' or 'count.precision'"
        )
