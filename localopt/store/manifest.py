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
"""The version of the run folder's layout that this release writes.

Raise it only together with a migration in `migrations.py`, since every earlier folder must still open.
"""

COLUMNS_VERSION = 7
"""The version of the set of columns in a run's tables.

Raise it when the tables gain a column. A finished run that is run again then rewrites its tables.
"""

GROUP_INTERVALS_SINCE = 6
"""The first COLUMNS_VERSION in which a group's confidence interval allows for the sampling of sentences.

A group is a set of trials that repeat one experiment, for example with different seeds.
"""

CORE_TABLES = ("sentences", "branches", "summary", "tasks")
"""The names of the tables that every finished run has, whichever release wrote its folder."""

State = Literal["running", "complete", "interrupted", "stopped"]


class DamagedManifest(InputError):
    """The error raised when a folder's manifest.json is missing, damaged or another program's."""


class TrialRecord(BaseModel):
    """The description of one trial in a run's manifest.

    The fields that have defaults are missing from folders of format 1.
    """

    name: str
    dataset: str
    key: str
    """A digest of everything that the trial's results depend on."""
    sentences: int
    """The number of sentences that the trial measures, after `max_words` and `limit` are applied."""
    settings: dict[str, Any]
    swept: dict[str, Any]
    """The trial's values of the swept settings and of the user's labels, by their column names."""
    has_text: bool
    has_gold: bool
    warnings: list[str]
    labels: list[str] = []
    """The names in `swept` that are labels given by the user, and not settings."""
    listed: int = 0
    """The number of sentences in the trial's input, before `max_words` and `limit` leave any out."""
    keys: dict[str, str] = {}
    """For each measure that the trial computes, by name, the digest under which its results are stored."""
    model: str | None = None
    """The digest that names the file of the trial's trained parser, or None if it needs no training."""
    title: str | None = None
    """The name that figures and tables show for the trial's dataset, if the config gives one."""
    problem: str = "first_order"
    """The name of the kind of model that scores the trial's trees, as its `Problem` subclass states it."""
    function_version: int = 0
    """How many times runs in this folder have found that the user's `tree_scorer` function has changed."""

    @property
    def selects(self) -> bool:
        """Whether the trial sets `max_words` or `limit`, and so may leave out sentences of its input."""
        return bool(self.settings.get("max_words") or self.settings.get("limit"))

    def is_like(self, earlier: "TrialRecord") -> bool:
        """Return whether a trial of an earlier run is the same trial as this record describes.

        The earlier record may lack some settings or measures, since an earlier release may have written it.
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
    """The home folder of the user who made the run, which ~ stood for in the config's paths."""
    trials: list[TrialRecord]
    replicates: list[str] = ["seed"]
    """The columns, such as "seed", in which trials may differ and still be repeats of one experiment."""
    config: str | None = None
    """The text of config.toml as the run wrote it. A user may have edited that file since."""
    other_inputs: list[InputRecord] = []
    """The config file, and the files that a user's `tree_scorer` function has read.

    They are recorded so that no output file overwrites them.
    """
    tables: list[str] = []
    columns_version: int = 1
    report_settings: ReportSettings = ReportSettings()
    table_digests: dict[str, str] = {}
    """The SHA-256 digest of each of the run's tables, by its file name.

    Manifests of earlier releases have these digests only in the field `work`.
    """
    work: dict[str, str] = {}
    """The SHA-256 digest of each table and each file of stored results, by its path in the run folder.

    The dict is empty until the run has finished with no failure that another run should try again.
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
