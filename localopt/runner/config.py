"""The config's keys, and the messages for getting them wrong."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel, Field, SerializeAsAny, ValidationError, field_validator, model_validator

from localopt.datasets.base import DatasetSettings, FilePath, Positive, Settings, Whole
from localopt.datasets.kinds import KINDS
from localopt.errors import InputError
from localopt.trees.tally import DEFAULT_MAX_STATES, DEFAULT_PRECISION

Table = TypeVar("Table", bound=Settings)


class CountSettings(Settings):
    max_states: Positive = DEFAULT_MAX_STATES
    precision: float = Field(default=DEFAULT_PRECISION, gt=0, lt=1)
    single_root: bool = False


class SearchSettings(Settings):
    restarts: Whole = 0


class SweepSettings(Settings):
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    zip: dict[str, list[Any]] = Field(default_factory=dict)


class ClusterSettings(Settings):
    kind: Literal["local", "scheduler", "slurm", "pbs", "sge", "lsf"] = "local"
    workers: Positive | None = None
    split: Literal["auto", "always"] = "auto"
    address: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    timeout: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check_kind(self) -> "ClusterSettings":
        if self.kind == "scheduler" and not self.address:
            raise ValueError('kind = "scheduler" needs an `address`, such as "tcp://127.0.0.1:8786"')
        # A stated kind may override a config that was written for another.
        if "kind" not in self.model_fields_set and (self.address or self.options):
            raise ValueError("`address` and `options` need a `kind` other than the default, which is local")
        return self

    @property
    def is_queue(self) -> bool:
        return self.kind not in ("local", "scheduler")


class Config(Settings):
    name: str
    seed: Whole = 0
    paths_from: FilePath
    """The folder that relative paths start from."""
    datasets: dict[str, SerializeAsAny[DatasetSettings]] = Field(min_length=1)
    count: CountSettings = CountSettings()
    search: SearchSettings = SearchSettings()
    sweep: SweepSettings = SweepSettings()
    cluster: ClusterSettings = ClusterSettings()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.strip(". ") or set(name) & set("/\\\0") or len(name.encode(errors="replace")) > 200:
            raise ValueError("it names the run's folder, so it must be a plain name, with no slash")
        return name

    def as_table(self) -> dict[str, Any]:
        """Every setting, defaults included, as a config file would give it."""
        return self.model_dump(exclude_none=True)

    @property
    def folder(self) -> Path:
        return Path(self.paths_from)


def validate(table: dict[str, Any]) -> Config:
    datasets = table.get("datasets")
    if isinstance(datasets, dict):
        table = table | {"datasets": {name: _dataset(name, settings) for name, settings in datasets.items()}}
    return checked(Config, table)


def _dataset(name: str, settings: Any) -> DatasetSettings:
    if not isinstance(settings, dict) or not name.strip():
        raise InputError(f"datasets.{name}: each dataset needs a table of its own, such as [datasets.parser]")
    kind = settings.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        cause = "missing" if kind is None else f"{kind!r} is unknown{_nearest(str(kind), KINDS)}"
        misspelt = difflib.get_close_matches("kind", settings, 1) if kind is None else []
        found = f" (found {misspelt[0]!r})" if misspelt else ""
        raise InputError(f"datasets.{name}.kind: {cause}{found}. The kinds are {', '.join(KINDS)}")
    return checked(KINDS[kind], settings, "datasets", name)


def checked(model: type[Table], table: dict[str, Any], *place: str) -> Table:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelt key explains a missing one, so it goes first.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        lines = (f"{'.'.join(map(str, (*place, *f['loc'])))}: {_cause(model, dict(f))}" for f in faults[:10])
        raise InputError("\n".join(lines)) from None


def _cause(model: type[BaseModel], fault: dict[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        *tables, key = fault["loc"]
        for table in tables:
            model = type(model.model_fields[table].default)
        if hint := _nearest(key, model.model_fields) or _home_of(key):
            return f"unknown key{hint}"
        return f"unknown key. The keys here are {', '.join(model.model_fields)}"
    if fault["type"] == "missing":
        return "missing"
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    cause = "should be a table" if fault["type"] in ("model_type", "dict_type") else fault["msg"]
    cause = cause.removeprefix("Input ").replace(" after validation, not 0", "").replace("Dictionary", "It")
    return f"{cause}, not {repr(fault['input'])[:80]}"


def _nearest(word: str, choices: Iterable[str]) -> str:
    return "".join(
        f" (did you mean {match!r}?)" for match in difflib.get_close_matches(word.lower(), choices, 1)
    )


def _home_of(key: str) -> str:
    """For a key that stands in the wrong table."""
    for name, field in Config.model_fields.items():
        if name == key:
            return " (it belongs at the top, above the first table)"
        if not get_args(field.annotation) and key in getattr(field.annotation, "model_fields", ()):
            return f" (did you mean '{name}.{key}'?)"
    return ""
