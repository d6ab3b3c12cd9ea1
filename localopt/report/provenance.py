"""What a report says about where a run came from.

A report may go to an anonymous review, and an absolute path would give away its author's name.
"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import tomli_w

from localopt.errors import InputError
from localopt.store.folder import changed_tables, recorded_config
from localopt.store.manifest import Manifest
from localopt.store.tables import Tables
from localopt.wording import listing

_INPUTS_NAMED = 10


class Provenance:
    """A run's versions, inputs and config, with each path as it is seen from the config's folder."""

    def __init__(self, run: Tables) -> None:
        self._run = run
        self._config: dict[str, Any] = {}
        with contextlib.suppress(InputError):  # The tables alone are enough for a report.
            self._config = recorded_config(run.folder, run.record)
        self._folder = PurePath(self._config.pop("paths_from", "."))
        self._config.pop("cluster", None)  # It changes no result, and names hosts and accounts.

    @property
    def warnings(self) -> list[str]:
        """A sentence on the tables that were changed after the run, if there are any."""
        changed = changed_tables(self._run.folder, self._run.record)
        return [changed_tables_text(changed)] if changed else []

    def facts(self) -> list[tuple[str, str]]:
        """List the times, the versions and the inputs, each with its heading."""
        manifest = self._run.record
        facts = {
            "Started": manifest.started,
            "Finished": manifest.finished,
            "localopt": " at commit ".join(filter(None, [manifest.build, manifest.localopt_commit])),
            "Libraries": ", ".join(
                f"{name} {v}" for name, v in manifest.versions.items() if name != "localopt"
            ),
            "Config's commit": manifest.git_commit,
        }
        inputs = [
            f"{self._from_the_config(file.path)}, SHA-256 {file.sha256[:16]}…"
            for file in manifest.inputs[:_INPUTS_NAMED]
        ]
        if len(manifest.inputs) > len(inputs):
            inputs.append(f"{len(manifest.inputs) - len(inputs):,} more, in manifest.json")
        return [(name, fact) for name, fact in facts.items() if fact] + [("Input", text) for text in inputs]

    def config_text(self) -> str:
        """Return the run's config as TOML, without its cluster and without any absolute path."""

        def shortened(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: shortened(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(shortened, value))
            return self._from_the_config(value) if isinstance(value, str) else value

        return tomli_w.dumps(shortened(self._config))

    def without_folders(self, message: str) -> str:
        """Shorten the paths in a warning, or in the reason why a sentence failed."""
        for path in (file.path for file in self._run.record.inputs if file.path in message):
            message = message.replace(path, self._from_the_config(path))
        return message.replace(f"{self._folder}/", "") if self._folder.name else message

    def _from_the_config(self, path: str) -> str:
        """Make an absolute path relative to the config's folder. One outside it keeps only its last part."""
        if not os.path.isabs(path):
            return path
        is_inside = self._folder.name and PurePath(path).is_relative_to(self._folder)
        return str(PurePath(path).relative_to(self._folder)) if is_inside else f"…/{PurePath(path).name}"


def changed_tables_text(files: Sequence[str]) -> str:
    """Say that these tables of a run are no longer as it wrote them."""
    return (
        "These tables have changed since the run, and differ from the manifest's digests: "
        f"{listing(files, most=len(files))}. `localopt reproduce` shows the cells, and running the config "
        "again restores them"
    )


def version_differences(stored: Manifest, fresh: Manifest) -> list[str]:
    """Say which versions of localopt, Python, the libraries and the platform differ between two runs."""
    then, now = (
        run.versions | {"localopt": run.build} | ({"the platform": run.platform} if run.platform else {})
        for run in (stored, fresh)
    )
    return [
        f"{name} was {then[name]}, and is now {now[name]}"
        for name in now
        if then.get(name, now[name]) != now[name]
    ]
