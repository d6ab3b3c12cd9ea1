"""manifest.json: a run folder's format, state and provenance."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from localopt.config.schema import ReportSettings
from localopt.errors import InputError
from localopt.files.inputs import InputFile, despite_stale_handles
from localopt.files.outputs import write_file
from localopt.measures.registry import MEASURES

MANIFEST = "manifest.json"
FORMAT_VERSION = 3
"""Raise it only together with a migration: every earlier folder must still open."""

COLUMNS_VERSION = 7
"""Raise it when the tables gain a column. A finished run that is run again then writes them anew."""

GROUP_INTERVALS_SINCE = 6
"""From this version of the columns on, the groups' intervals allow for the sentences."""

CORE_TABLES = ("sentences", "branches", "summary", "tasks")
"""Those that every format has."""

State = Literal["running", "complete", "interrupted", "stopped"]


class DamagedManifest(InputError):
    """The manifest is missing, unreadable, or another program's."""


class TrialRecord(BaseModel):
    """Fields with a default are those that format 1 lacks."""

    name: str
    dataset: str
    key: str
    """A digest of all that the trial's rows depend on."""
    sentences: int
    settings: dict[str, Any]
    swept: dict[str, Any]
    """By column name, the labels included."""
    has_text: bool
    has_gold: bool
    warnings: list[str]
    labels: list[str] = []
    """Which of `swept` are labels."""
    listed: int = 0
    """The sentences of its input, before `max_words` and `limit`."""
    keys: dict[str, str] = {}
    """The key of each measure's stored rows."""
    model: str | None = None
    title: str | None = None
    """Its dataset's name in figures and tables."""
    problem: str = "first_order"
    """The name of its kind of problem."""
    function_version: int = 0
    """How often the scores of its `tree_scorer` have been found changed in this folder."""

    @property
    def selects(self) -> bool:
        return bool(self.settings.get("max_words") or self.settings.get("limit"))

    def is_like(self, earlier: "TrialRecord") -> bool:
        """Whether an earlier run's trial is this one. Its version may have had fewer settings or measures."""
        return (
            (self.name, self.dataset, self.swept) == (earlier.name, earlier.dataset, earlier.swept)
            and earlier.settings.items() <= self.settings.items()
            and earlier.keys.items() <= self.keys.items()
        )


class InputRecord(BaseModel):
    path: str
    sha256: str
    bytes: int

    @property
    def file(self) -> InputFile:
        return InputFile(Path(self.path), self.sha256, self.bytes)


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    state: State
    error: str | None = None
    started: str
    finished: str | None = None
    method_version: int
    versions: dict[str, str]
    build: str
    git_commit: str | None
    """Of the repository that holds the config."""
    localopt_commit: str | None
    command: str | None = None
    """The command line or the Python call that computed the tables."""
    platform: str | None = None
    """The operating system and the kind of processor of the machine that it ran on."""
    inputs: list[InputRecord]
    home: str | None = None
    """The folder that ~ stood for in the config's paths."""
    trials: list[TrialRecord]
    replicates: list[str] = ["seed"]
    config: str | None = None
    """The text of config.toml as the run wrote it. A user may have edited that file since."""
    other_inputs: list[InputRecord] = []
    """The config's own file, and the files that a `tree_scorer` has read. No output may replace them."""
    tables: list[str] = []
    columns_version: int = 1
    report_settings: ReportSettings = ReportSettings()
    table_digests: dict[str, str] = {}
    """The digest of each table, by its file's name. Earlier releases have them in `work` alone."""
    work: dict[str, str] = {}
    """Once the run has nothing left to try: the digest of each table and file of rows, by path."""
    report: dict[str, str] = {}
    """The same for the report and its exports."""


def table_names() -> list[str]:
    """The names of all the tables that a run can have."""
    of_measures = [measure.table.name for measure in MEASURES if measure.table]
    return list(dict.fromkeys([*CORE_TABLES, "groups", "restarts", "decoders", *of_measures]))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        content = json.loads(despite_stale_handles(path.read_bytes))
        version = content["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{folder}: the run has format version {version}, which is newer than this localopt reads "
                f"({FORMAT_VERSION}). Upgrade localopt"
            )
        return Manifest.model_validate(content)
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError):
        cause = f"not a run folder: it has no {MANIFEST}" if folder.exists() else "no such folder"
        raise DamagedManifest(f"{folder}: {cause}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValidationError, ValueError, KeyError, TypeError, RecursionError):
        raise DamagedManifest(f"{path}: damaged, or not the manifest of a localopt run folder") from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_file(folder / MANIFEST, json.dumps(manifest.model_dump(), indent=2) + "\n")
