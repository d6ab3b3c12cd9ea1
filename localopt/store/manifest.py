"""The file manifest.json, which records a run folder's format, its state, its trials and its inputs."""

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
"""The version number of the layout of files in a run folder, as this release of localopt writes it.

Whoever raises it must add code to `migrations.py` that reads the old layout, since old folders must still
open.
"""

COLUMNS_VERSION = 7
"""The version number of the set of columns in a run's result tables.

Raise it when the tables gain a column. Rerunning a finished experiment then rewrites its tables.
"""

GROUP_INTERVALS_SINCE = 6
"""The first version of the result tables whose intervals over repeats allow for the sampling of sentences.

These are the confidence intervals of means over a group of trials that differ only in, say, their seed. The
number is compared with the `columns_version` in a run's manifest.
"""

CORE_TABLES = ("sentences", "branches", "summary", "tasks")
"""The names of the tables that every finished run has, whichever release wrote its folder."""

State = Literal["running", "complete", "interrupted", "stopped"]


class DamagedManifest(InputError):
    """The error raised when a folder's manifest.json is missing, damaged or another program's."""


class TrialRecord(BaseModel):
    """The entry in manifest.json for one trial (one dataset under one choice of settings).

    The earliest releases did not write the fields that have defaults.
    """

    name: str
    dataset: str
    key: str
    """A digest of the input and the settings that the trial's results depend on."""
    sentences: int
    """The number of sentences in the trial, after the settings `max_words` and `limit` leave any out."""
    settings: dict[str, Any]
    swept: dict[str, Any]
    """The trial's values of the settings that the config varies, and of user-defined tags such as epoch=3.

    The keys are the names of their columns in the result tables.
    """
    has_text: bool
    has_gold: bool
    warnings: list[str]
    labels: list[str] = []
    """The names of the trial's user-defined tags, such as "epoch" for the tag epoch=3.

    The tags' values are in the field `swept`, together with the settings that the config varies.
    """
    listed: int = 0
    """The number of sentences in the trial's input, before settings such as `max_words` leave any out."""
    keys: dict[str, str] = {}
    """The digest under which each kind of result is stored, by the kind's name, such as "accuracy".

    A digest covers the input and the settings that the result depends on.
    """
    model: str | None = None
    """The digest that names the file of the trial's trained parser, or None if it needs no training."""
    title: str | None = None
    """The name that figures and tables show for the trial's dataset, if the config gives one."""
    problem: str = "first_order"
    """The kind of model that scores the trial's trees, such as "first_order" or "second_order"."""
    function_version: int = 0
    """The version number of the user's scoring function, raised whenever a run finds that it has changed."""

    @property
    def selects(self) -> bool:
        """Whether the trial sets `max_words` or `limit`, and so may leave out sentences of its input."""
        return bool(self.settings.get("max_words") or self.settings.get("limit"))

    def is_like(self, earlier: "TrialRecord") -> bool:
        """Return whether this record and `earlier`, a record from an earlier run, describe the same trial.

        Settings and kinds of result that only this record has are ignored, since an earlier release of
        localopt may have lacked them.
        """
        return (
            (self.name, self.dataset, self.swept) == (earlier.name, earlier.dataset, earlier.swept)
            and earlier.settings.items() <= self.settings.items()
            and earlier.keys.items() <= self.keys.items()
        )


class InputRecord(BaseModel):
    """The path, digest and size of one input file, as a run's manifest records them."""

    path: str
    sha256: str
    bytes: int

    @property
    def file(self) -> InputFile:
        return InputFile(Path(self.path), self.sha256, self.bytes)


class Manifest(BaseModel):
    """The content of manifest.json: a run's state, its trials, and the inputs and software that made it."""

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
    """The commit that was checked out in the git repository that holds the config, if there is one."""
    localopt_commit: str | None
    command: str | None = None
    """The command line or the Python call that computed the tables."""
    platform: str | None = None
    """The operating system and the kind of processor of the machine from which the run was started."""
    inputs: list[InputRecord]
    home: str | None = None
    """The home folder that ~ stood for in the config's paths, or None if the config has no ~."""
    trials: list[TrialRecord]
    replicates: list[str] = ["seed"]
    """The settings or tags, such as "seed", in which trials may differ and still count as repeats."""
    config: str | None = None
    """The text of config.toml as the run wrote it. A user may have edited that file since."""
    other_inputs: list[InputRecord] = []
    """The config file, and any files that the user's scoring function (`tree_scorer`) has read.

    They are recorded so that localopt can refuse to overwrite them with an output file.
    """
    tables: list[str] = []
    columns_version: int = 1
    report_settings: ReportSettings = ReportSettings()
    table_digests: dict[str, str] = {}
    """The SHA-256 digest of each of the run's tables, by its file name.

    The dict is empty in manifests of earlier releases, which kept these digests in the field `work`.
    """
    work: dict[str, str] = {}
    """The SHA-256 digest of each table and each file of stored results, by its path in the run folder.

    The dict is filled in when the run finishes. It stays empty if some sentence hit an error that is worth
    retrying, such as a lack of memory.
    """
    report: dict[str, str] = {}
    """The SHA-256 digest of the report and of each exported file, by its path in the run folder."""


def table_names() -> list[str]:
    """List the names of all the tables that a run can have."""
    of_measures = [measure.table.name for measure in MEASURES if measure.table]
    return list(dict.fromkeys([*CORE_TABLES, "groups", "restarts", "decoders", *of_measures]))


def read_manifest(folder: Path) -> Manifest:
    """Read a run folder's manifest.json, or raise DamagedManifest if it is missing or damaged.

    A file that cannot be read, or whose format is newer than this release knows, raises a plain InputError.
    """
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
