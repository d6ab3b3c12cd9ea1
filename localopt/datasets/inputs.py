"""This module finds a run's input files and takes their digests, each only once."""

import functools
import uuid
from pathlib import Path

from localopt.datasets.formats.readers import SUFFIXES
from localopt.datasets.formats.records import ArraySpec
from localopt.datasets.score_files import ScoreFiles
from localopt.files.inputs import Found, InputFile, find_files, fingerprint, locate, opened_for_one_sentence


class Inputs:
    """Finds and hashes the files that a config names, and caches the results for one run.

    If a config names the same files several times, they are represented by one object and read only once.
    """

    def __init__(self, folder: Path, may_run_functions: bool = True, for_one_sentence: bool = False) -> None:
        """Set up the finding and hashing of one run's input files. No file is opened yet.

        Args:
            folder: The folder that the config's relative paths start from.
            may_run_functions: Whether a user's own scoring function may be executed. It is False when a
                finished run's results are only being viewed.
            for_one_sentence: Whether only one sentence will be shown, and nothing will be stored.
        """
        self.folder, self.may_run_functions = folder, may_run_functions
        self.run_name = uuid.uuid4().hex
        self._for_one_sentence = for_one_sentence
        self._fingerprint = functools.cache(self._open)
        self._score_files: dict[tuple[str, ArraySpec], ScoreFiles] = {}

    def file(self, path: str) -> InputFile:
        """Return the file that a path in the config names, with its digest."""
        return self._fingerprint(self._place_of(path))

    def score_files(self, pattern: str, spec: ArraySpec) -> ScoreFiles:
        """Return the score files that match `pattern`, which is a path, folder or glob from the config.

        `spec` describes the array to read from them, such as the arc scores or the sibling scores.
        """
        if (pattern, spec) not in self._score_files:
            found = self._files_behind(pattern)
            self._score_files[pattern, spec] = ScoreFiles.of(pattern, found, spec, self._fingerprint)
        return self._score_files[pattern, spec]

    # The next three methods look at the disk. `RecordedInputs` overrides them to use a run's manifest.

    def _place_of(self, path: str) -> Path:
        return locate(self.folder, path)

    def _files_behind(self, pattern: str) -> Found:
        return find_files(self.folder, pattern, SUFFIXES)

    def _open(self, path: Path) -> InputFile:
        return opened_for_one_sentence(path) if self._for_one_sentence else fingerprint(path)
