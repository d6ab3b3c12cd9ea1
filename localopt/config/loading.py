"""Reading a config from a file or a dict, with overrides by dotted key."""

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
from localopt.errors import InputError
from localopt.files import locate
from localopt.text import read_lines

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

_TEXT_KEYS = {"name", "address", "paths_from", *PATH_KEYS}
_SWEEPS = ("grid", "zip")


def load_config(source: ConfigSource, schema: Schema, overrides: Sequence[tuple[str, Any]] = ()) -> Config:
    if isinstance(source, Mapping):
        table, folder, name = _plain(source), Path.cwd(), "run"
    elif isinstance(source, str | os.PathLike):
        path = locate(Path(), os.fspath(source))
        table, folder, name = _read(path), path.absolute().parent, path.stem
    else:
        raise InputError(f"a config is a path or a dict, not {type(source).__name__}")
    try:
        sweeps = _flatten_sweeps(table)
        for key, value in overrides:
            _override(table, sweeps, key, value)
        for key, values in (item for sweep in sweeps.values() for item in sweep.items()):
            if not isinstance(values, list) or not values:
                raise InputError(f"sweep: {key!r} needs a list of at least one value, not {values!r}")
            _check_sweepable(table, key, schema)
            set_key(table, key, values[0], replace=False)
        table.setdefault("name", name)
        if isinstance(start := table.get("paths_from", "."), str):
            table["paths_from"] = str(locate(folder, start).resolve())
        return schema.validate(table)
    except InputError as error:
        raise InputError(f"{describe_source(source)}: {error}") from None


def as_toml(config: Config) -> bytes:
    """Every setting, as a config file that runs again as it is."""

    def filled(table: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if value != {}}

    table = config.model_dump(exclude_none=True)
    table["datasets"] = {name: filled(own) for name, own in table["datasets"].items()}
    table |= {name: filled(table.pop(name)) for name in ("sweep", "cluster")}
    try:
        return tomli_w.dumps(filled(table)).encode()
    except (TypeError, UnicodeError) as error:
        raise InputError(f"a setting cannot be saved as TOML: {error}") from None


def describe_source(source: ConfigSource) -> str:
    return "config" if isinstance(source, Mapping) else os.fspath(source)


def parse_override(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML, or else plain text."""
    key, equals, raw = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"--set {text}: expected KEY=VALUE, such as count.max_states=1000000")
    try:
        value = tomllib.loads(f"value = {raw.lower() if raw in ('True', 'False') else raw}")["value"]
    except (ValueError, RecursionError):
        return key, raw
    return key, raw if key.split(".")[-1] in _TEXT_KEYS and not isinstance(value, str | list) else value


def key_parts(key: str) -> list[str]:
    """A dataset's name may itself hold dots."""
    parts = key.replace('"', "").split(".")
    own = 2 if len(parts) > 3 and parts[-2] == "labels" else 1
    is_nested = parts[0] == "datasets" and len(parts) > 2
    return [parts[0], ".".join(parts[1:-own]), *parts[-own:]] if is_nested else parts


def set_key(table: dict[str, Any], key: str, value: Any, replace: bool = True) -> None:
    *tables, last = key_parts(key)
    for name in tables:
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise InputError(f"{key}: {name} is not a table")
    if replace or last not in table:
        table[last] = copy.deepcopy(value)


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _read(path: Path) -> dict[str, Any]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a file. A config is a TOML file")
    try:
        return tomllib.loads("".join(line + "\n" for _, line in read_lines(path)))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def _plain(value: Any) -> Any:
    """A copy in the types that TOML has."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _flatten_sweeps(table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Without quotes, TOML reads a dotted key as nested tables."""
    sweep = table.setdefault("sweep", {})
    if not isinstance(sweep, dict) or not all(isinstance(sweep.get(kind, {}), dict) for kind in _SWEEPS):
        raise InputError("sweep: should hold the tables [sweep.grid] and [sweep.zip]")
    sweep.update({kind: dict(dotted(sweep.get(kind, {}))) for kind in _SWEEPS})
    return {kind: sweep[kind] for kind in _SWEEPS}


def _override(table: dict[str, Any], sweeps: dict[str, dict[str, Any]], key: str, value: Any) -> None:
    parts = key_parts(key)
    if parts[0] == "sweep" and parts != ["sweep", "replicates"]:
        if len(parts) < 3 or parts[1] not in _SWEEPS:
            raise InputError(f"{key}: set one swept key at a time, as in sweep.grid.seed=[0,1]")
        sweeps[parts[1]][".".join(parts[2:])] = value
        return
    for sweep in sweeps.values():  # Setting a swept key pins it.
        sweep.pop(".".join(parts), None)
    set_key(table, key, value)


def _check_sweepable(table: dict[str, Any], key: str, schema: Schema) -> None:
    parts = key_parts(key)
    if parts[0] == "datasets" and len(parts) >= 3 and parts[2:] != ["labels"]:
        datasets = table.get("datasets")
        if isinstance(datasets, dict) and parts[1] not in datasets:
            raise InputError(f"sweep: {key!r} names no dataset. The datasets are {', '.join(datasets)}")
    elif parts[0] in ("name", "paths_from", "cluster", "sweep"):
        raise InputError(f"sweep: {key!r} does not affect results, so it cannot be swept")
    elif (len(parts) == 1 and parts[0] in schema.tables) or parts[0] == "datasets":
        raise InputError(f"sweep: {key!r} is not one setting, like 'datasets.NAME.path' or 'count.precision'")
