"""Rebuilding a run's trials from its manifest, and finding their input files even if those have moved.

A run folder may come from somebody else, so everything in it is read only as data.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from localopt.config.loading import set_key
from localopt.config.sweeps import Variant
from localopt.datasets.formats.readers import SUFFIXES
from localopt.datasets.inputs import Inputs
from localopt.errors import InputError
from localopt.files.inputs import Found, InputFile
from localopt.files.recorded import InputFinder, RecordedPaths
from localopt.runner.trials import SELECTING, Trial, schema, unnamed_trials
from localopt.store import migrations
from localopt.store.folder import recorded_config
from localopt.store.manifest import Manifest, TrialRecord

_MOST_MISSING_NAMED = 10


class RecordedInputs(Inputs):
    """The input files of an earlier run, which are recognised by their content hashes even if they moved.

    A path or glob pattern in the run's config matches only the files that the run read. Files that were added
    later are ignored.
    """

    def __init__(
        self, run_folder: Path, manifest: Manifest, search: Sequence[Path], may_run_functions: bool = False
    ) -> None:
        """Prepare to look for the input files that a run's manifest lists.

        `search` has further folders that the user has named as places where the files may be.
        """
        super().__init__(Path(recorded_config(run_folder, manifest)["paths_from"]), may_run_functions)
        self._files = {file.path: file for file in (record.file for record in manifest.inputs)}
        self._paths, self._finder = (
            RecordedPaths(self._files, self.folder, manifest.home),
            InputFinder(run_folder, search),
        )

    def check_all_are_found(self) -> None:
        """Look for all of the run's input files, and raise one InputError that lists the missing ones."""
        missing = [file for file in self._files.values() if not self._finder.found(file)]
        if missing:
            raise self._lack_of(missing)

    def _place_of(self, path: str) -> Path:
        return self._paths.find(path).files[0]

    def _files_behind(self, pattern: str) -> Found:
        return self._paths.find(pattern, SUFFIXES)

    def _open(self, path: Path) -> InputFile:
        found = self._finder.found(self._files[path])
        if found is None:
            raise self._lack_of([self._files[path]])
        return found

    def _lack_of(self, missing: Sequence[InputFile]) -> InputError:
        lines = [self._finder.why_missing(file) for file in missing[:_MOST_MISSING_NAMED]]
        if len(missing) > len(lines):
            lines.append(f"{len(missing) - len(lines):,} more are missing, and manifest.json lists them all")
        advice = "Pass --inputs, or `inputs` in Python, with a folder that holds these files under any names"
        return InputError("\n".join([*lines, advice]))


def recorded_trials(records: Sequence[TrialRecord], inputs: RecordedInputs) -> list[Trial]:
    """Rebuild some of a run's trials from their manifest records, with the settings and names they had."""
    trials = unnamed_trials([_variant_of(record) for record in records], inputs)
    return [
        replace(
            trial,
            name=record.name,
            swept=record.swept,
            labels=record.labels,
            title=record.title,
            settings=trial.settings
            | {key: record.settings[key] for key in SELECTING if key in record.settings},
        )
        for trial, record in zip(trials, records, strict=True)
    ]


def _variant_of(record: TrialRecord) -> Variant:
    """Rebuild a config from the settings that a run recorded for one trial, and validate it.

    The config has only that trial's dataset, and is returned together with the dataset's name.
    """
    dataset: dict[str, Any] = {}
    table = {"name": "run", "paths_from": ".", "datasets": {record.dataset: dataset}}
    for key, value in migrations.settings_as_they_were_meant(record).items():
        if key == "seed" or "." in key:
            set_key(table, key, value)
        elif key not in SELECTING:  # `reproduce --limit` also limits kinds of dataset that have no such key.
            dataset[key] = value
    return Variant(record.dataset, schema().validate(table), [])
