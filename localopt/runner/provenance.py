"""Making a run's manifest, which records the inputs, the software and the machine that the run used."""

import contextlib
import functools
import json
import os
import platform
import subprocess
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from localopt.config.loading import as_toml
from localopt.config.schema import Config
from localopt.errors import InputError
from localopt.files.inputs import fingerprint
from localopt.measures.registry import COUNTING
from localopt.runner.trials import Trial
from localopt.store.manifest import COLUMNS_VERSION, InputRecord, Manifest, TrialRecord
from localopt.version import __version__, build_id

_LIBRARIES = ("dask", "distributed", "numba", "numpy", "pandas", "pyarrow", "scipy")


def input_records(trials: Sequence[Trial]) -> list[InputRecord]:
    datasets = dict.fromkeys(trial.dataset for trial in trials)
    files = {file.path: file for dataset in datasets for file in dataset.files}
    return [InputRecord(path=str(file.path), sha256=file.sha256, bytes=file.size) for file in files.values()]


def records_of(paths: Iterable[str]) -> list[InputRecord]:
    """Return the path, digest and size of some files, skipping those that this process cannot read."""
    records = []
    for path in paths:
        with contextlib.suppress(InputError):
            file = fingerprint(Path(path).absolute())
            records.append(InputRecord(path=str(file.path), sha256=file.sha256, bytes=file.size))
    return records


def new_manifest(
    config: Config, trials: Sequence[Trial], records: list[TrialRecord], replicates: list[str]
) -> Manifest:
    """Return the manifest of a run that starts now, with its config, inputs, trials and software versions."""
    config_text = as_toml(config).decode()
    return Manifest(
        name=config.name,
        state="running",
        started=now(),
        columns_version=COLUMNS_VERSION,
        report_settings=config.report,
        method_version=COUNTING.version,
        versions=_versions(),
        build=build_id(),
        git_commit=_commit_of(config.folder),
        localopt_commit=_own_commit(),
        platform=platform.platform(),
        inputs=input_records(trials),
        home=os.path.expanduser("~") if "~" in config_text else None,  # It may give away the user's name.
        replicates=replicates,
        config=config_text,
        trials=records,
    )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@functools.cache
def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"localopt": __version__, "python": platform.python_version(), **libraries}


def _commit_of(folder: Path) -> str | None:
    """Return the current commit of the git repository that holds a folder, or None if git cannot tell."""
    try:
        command = ["git", "-C", str(folder), "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def _own_commit() -> str | None:
    """Return the git commit of localopt itself, or None if it is not known.

    The commit comes from the checkout, or from what pip recorded when it installed localopt from a git
    address.
    """
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        return _commit_of(checkout)
    with contextlib.suppress(metadata.PackageNotFoundError, KeyError, ValueError):
        origin = json.loads(metadata.distribution("localopt").read_text("direct_url.json") or "{}")
        return str(origin["vcs_info"]["commit_id"])
    return None
