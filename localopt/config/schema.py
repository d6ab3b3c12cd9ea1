"""The config's keys, their validation, and the error messages for wrong keys and values."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    Field,
    SerializeAsAny,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from localopt.config.settings import DatasetSettings, FilePath, Positive, Settings, Whole
from localopt.errors import InputError

Table = TypeVar("Table", bound=Settings)

MAX_WORKERS = 100_000


class SweepSettings(Settings):
    """The config's `[sweep]` table, which lists several values to try for some settings.

    Every combination of the lists in `grid` is tried, whereas the lists in `zip` advance together.
    `replicates` names the settings, such as the seed, whose values only repeat one experiment.
    """

    grid: dict[str, list[Any]] = Field(default_factory=dict)
    zip: dict[str, list[Any]] = Field(default_factory=dict)
    replicates: list[str] = Field(default_factory=lambda: ["seed"])


class Timeouts(Settings):
    """The config's `[cluster.timeouts]` table: how many seconds a run waits before acting on a problem."""

    silent: float = Field(default=30.0, gt=0)
    """The seconds after which a worker that sends no heartbeat counts as frozen."""
    paused: float = Field(default=3.0, gt=0)
    """The seconds after which tasks are moved off a worker that Dask has paused."""
    stall: float = Field(default=20.0, gt=0)
    """How many seconds may pass with no task finishing before the run logs what it is waiting for."""
    restart: float = Field(default=10.0, gt=0)
    """How many seconds a job in a queue, such as Slurm, may be without workers before it is cancelled.

    This applies only once the job has had a worker. It gives the job time to restart workers that have died.
    """
    idle: float = Field(default=10.0, gt=0)
    """The seconds after which a job in a queue, such as Slurm, is cancelled if the run no longer needs it."""
    poll: float = Field(default=20.0, gt=0)
    """The seconds between two queries to a queue, such as Slurm, about the jobs that have not started yet."""
    refusal: float = Field(default=30.0, gt=0)
    """The seconds after which a job that a queue, such as Slurm, has refused is submitted again."""


class ClusterSettings(Settings):
    """The config's `[cluster]` table, which says where a run's Dask workers come from."""

    kind: Literal["local", "scheduler", "slurm", "pbs", "sge", "lsf"] = "local"
    workers: Positive | None = Field(default=None, le=MAX_WORKERS)
    split: Literal["auto", "always"] = "auto"
    address: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    timeout: float | None = Field(default=None, gt=0)
    timeouts: Timeouts = Timeouts()

    @model_validator(mode="after")
    def _check_kind(self) -> "ClusterSettings":
        if self.kind == "scheduler" and not self.address:
            raise ValueError('kind = "scheduler" needs an `address`, such as "tcp://127.0.0.1:8786"')
        # A stated kind may override a config that was written for another kind, so it allows these keys.
        if "kind" not in self.model_fields_set and (self.address or self.options):
            raise ValueError("`address` and `options` need a `kind` other than the default, which is local")
        return self

    @property
    def is_queue(self) -> bool:
        """Whether the workers are started as jobs in a batch queue: Slurm, PBS, SGE or LSF."""
        return self.kind not in ("local", "scheduler")


Width = Literal["column", "page"]


class ReportSettings(Settings):
    """The config's `[report]` table, which controls the exported figures and tables."""

    width: Width = "page"
    """The width that exported figures and tables have to fit: one column of a paper, or its whole page."""
    columns: list[str] | None = Field(default=None, min_length=1)
    """The columns of the run's summary to export as LaTeX and Markdown tables, or None for the default."""


class Config(Settings):
    """A validated config, with the keys that every config has.

    Further tables, such as `[count]` and `[search]`, are added in a subclass that `Schema` creates.
    """

    name: str
    seed: Whole = 0
    paths_from: FilePath
    """The folder at which the config's relative paths start."""
    datasets: dict[str, SerializeAsAny[DatasetSettings]] = Field(min_length=1)
    sweep: SweepSettings = SweepSettings()
    cluster: ClusterSettings = ClusterSettings()
    report: ReportSettings = ReportSettings()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.strip(". ") or set(name) & set("/\\\0") or len(name.encode(errors="replace")) > 200:
            raise ValueError("it names the run's folder, so it must be a plain name, with no slash")
        return name

    @property
    def names_a_cluster(self) -> bool:
        """Whether the config has a `[cluster]` table, even an empty one.

        If so, the run uses Dask from the start. Otherwise it begins its work in this process.
        """
        return "cluster" in self.model_fields_set

    @property
    def folder(self) -> Path:
        return Path(self.paths_from)


class Schema:
    """A validator of configs.

    It is built from two dicts of pydantic models: `kinds` has one for each kind of dataset, and `tables` has
    one for each further table of the config, such as `[count]`.
    """

    def __init__(
        self, kinds: Mapping[str, type[DatasetSettings]], tables: Mapping[str, type[Settings]]
    ) -> None:
        self._kinds, self.tables = kinds, tables
        fields: dict[str, Any] = {name: (table, table()) for name, table in tables.items()}
        self._model: type[Config] = create_model("Config", __base__=Config, **fields)

    def validate(self, table: dict[str, Any]) -> Config:
        """Return the Config for a dict of settings, or raise InputError with the keys that are wrong."""
        datasets = table.get("datasets")
        if isinstance(datasets, dict):
            table = table | {
                "datasets": {name: self._dataset(name, dataset) for name, dataset in datasets.items()}
            }
        return self._checked(self._model, table)

    def _dataset(self, name: str, settings: Any) -> DatasetSettings:
        """Validate one `[datasets.NAME]` table against the settings class that its `kind` selects."""
        if not isinstance(settings, dict) or not name.strip():
            raise InputError(
                f"datasets.{name}: each dataset needs a table of its own, such as [datasets.parser]"
            )
        kind = settings.get("kind")
        if not isinstance(kind, str) or kind not in self._kinds:
            cause = "missing" if kind is None else f"{kind!r} is unknown{nearest(str(kind), self._kinds)}"
            misspelt = difflib.get_close_matches("kind", settings, 1) if kind is None else []
            found = f" (found {misspelt[0]!r})" if misspelt else ""
            raise InputError(f"datasets.{name}.kind: {cause}{found}. The kinds are {', '.join(self._kinds)}")
        return self._checked(self._kinds[kind], settings, "datasets", name)

    def _checked(self, model: type[Table], table: dict[str, Any], *place: str) -> Table:
        """Validate a table with a pydantic model, or raise InputError that lists the first ten errors.

        `place` has the keys that lead to the table within the config, for the message.
        """
        try:
            return model.model_validate(table)
        except ValidationError as error:
            # Unknown keys are listed first, since a misspelt key often explains why another is missing.
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            causes = [(fault["loc"], self._cause(model, dict(fault))) for fault in faults[:10]]
            refusal = InputError("\n".join(_at((*place, *key), cause) for key, cause in causes))
            refusal.cause = "\n".join(_at(key[-1:], cause) for key, cause in causes)
            raise refusal from None

    def _cause(self, model: type[BaseModel], fault: dict[str, Any]) -> str:
        """Return a plain description of one pydantic validation error, with a hint if a key is unknown."""
        if fault["type"] == "extra_forbidden":
            *tables, key = fault["loc"]
            for table in tables:
                model = type(model.model_fields[table].default)
            hint = nearest(key, model.model_fields) or self._home_of(key)
            if hint:
                return f"unknown key{hint}"
            return f"unknown key. The keys here are {', '.join(model.model_fields)}"
        if fault["type"] == "missing":
            return "missing"
        if fault["type"] == "value_error":
            return str(fault["ctx"]["error"])
        cause = "should be a table" if fault["type"] in ("model_type", "dict_type") else fault["msg"]
        cause = (
            cause.removeprefix("Input ").replace(" after validation, not 0", "").replace("Dictionary", "It")
        )
        return f"{cause}, not {repr(fault['input'])[:80]}"

    def _home_of(self, key: str) -> str:
        """Return a hint that says where in the config a misplaced key belongs, or "" if that is unknown."""
        for name, field in self._model.model_fields.items():
            if name == key:
                return " (it belongs at the top, above the first table)"
            if isinstance(field.default, Settings) and key in type(field.default).model_fields:
                return f" (did you mean '{name}.{key}'?)"
        return ""


def _at(key: Iterable[object], cause: str) -> str:
    """Return an error's description with the dotted key in front, such as "count.precision: missing"."""
    return ": ".join(filter(None, [".".join(map(str, key)), cause]))


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return " (did you mean 'x'?)" with the choice closest to a misspelt word, or "" if none is close."""
    return "".join(
        f" (did you mean {match!r}?)" for match in difflib.get_close_matches(word.lower(), choices, 1)
    )
