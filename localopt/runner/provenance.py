"""What a manifest records about where a run came from."""

import contextlib
import json
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from localopt.analysis.manifest import InputRecord, Manifest
from localopt.runner.config import Config
from localopt.runner.trials import METHOD_VERSION, Trial
from localopt.version import __version__, build_id

_LIBRARIES = ("dask", "distributed", "numba", "numpy", "pandas", "pyarrow")


def new_manifest(config: Config, trials: list[Trial]) -> Manifest:
    files = {file.path: file for trial in trials for file in trial.dataset.files}
    return Manifest(
        name=config.name,
        state="running",
        started=now(),
        method_version=METHOD_VERSION,
        versions={"localopt": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        build=build_id(),
        git_commit=_commit_of(config.folder),
        localopt_commit=_own_commit(),
        inputs=[InputRecord(path=str(f.path), sha256=f.sha256, bytes=f.size) for f in files.values()],
        trials=[trial.record for trial in trials],
    )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _commit_of(folder: Path) -> str | None:
    try:
        command = ["git", "-C", str(folder), "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def _own_commit() -> str | None:
    """From the checkout, or from what pip noted when it installed from a git address."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        return _commit_of(checkout)
    with contextlib.suppress(metadata.PackageNotFoundError, KeyError, ValueError):
        origin = json.loads(metadata.distribution("localopt").read_text("direct_url.json") or "{}")
        return str(origin["vcs_info"]["commit_id"])
    return None
