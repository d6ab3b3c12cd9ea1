"""What a report says about where a run came from: its times, versions, inputs and config.

Absolute paths are never shown. A report may go to an anonymous review, and a path could reveal its author.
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
    """A run's versions, inputs and config for its report, with paths made relative to the config's folder."""

    def __init__(self, run: Tables) -> None:
        self._run = run
        self._config: dict[str, Any] = {}
        with contextlib.suppress(InputError):  # The tables alone are enough for a report.
            self._config = recorded_config(run.folder, run.record)
        self._folder = PurePath(self._config.pop("paths_from", "."))
        self._config.pop("cluster", None)  # [cluster] changes no result, and names hosts and accounts.

    @property
    def warnings(self) -> list[str]:
        """A list with one warning if the run's tables have changed since it wrote them, or else []."""
        changed = changed_tables(self._run.folder, self._run.record)
        return [changed_tables_text(changed)] if changed else []

    def facts(self) -> list[tuple[str, str]]:
        """Return the run's times, versions and inputs, as pairs of a heading and a text."""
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
        """Return the run's config as TOML, without its `[cluster]` section and without any absolute path."""

        def shortened(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: shortened(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(shortened, value))
            return self._from_the_config(value) if isinstance(value, str) else value

        return tomli_w.dumps(shortened(self._config))

    def without_folders(self, message: str) -> str:
        """Return a warning or an error message with the absolute paths of the run's inputs shortened."""
        for path in (file.path for file in self._run.record.inputs if file.path in message):
            message = message.replace(path, self._from_the_config(path))
        return message.replace(f"{self._folder}/", "") if self._folder.name else message

    def _from_the_config(self, path: str) -> str:
        """Make an absolute path relative to the config's folder, or keep only its name if it lies outside."""
        if not os.path.isabs(path):
            return path
        is_inside = self._folder.name and PurePath(path).is_relative_to(self._folder)
        return str(PurePath(path).relative_to(self._folder)) if is_inside else f"…/{PurePath(path).name}"


def changed_tables_text(files: Sequence[str]) -> str:
    """Return the warning that these table files of a run have changed since the run wrote them."""
    return (
        "These tables have changed since the run, and differ from the manifest's digests: "
        f"{listing(files, most=len(files))}. `localopt reproduce` shows which cells differ, and running the "
        "config again restores them"
    )


def version_differences(stored: Manifest, fresh: Manifest) -> list[str]:
    """Return a phrase for each version that differs between two runs, such as that of localopt or NumPy.

    Python and the platform are compared too. A version that only one of the runs recorded is skipped.
    """
    then, now = (
        run.versions | {"localopt": run.build} | ({"the platform": run.platform} if run.platform else {})
        for run in (stored, fresh)
    )
    return [
        f"{name} was {then[name]}, and is now {now[name]}"
        for name in now
        if then.get(name, now[name]) != now[name]
    ]
