"""What the trials of a run share: the folder that paths start from, and all that has been read so far."""

import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from localopt.files.inputs import InputFile, fingerprint
from localopt.files.outputs import writing

Value = TypeVar("Value")


class FileCheck(Protocol):
    """Reads some files through. The runner has workers do that, and equal objects stand for the same work."""

    @property
    def about(self) -> str: ...

    def __hash__(self) -> int: ...

    def __call__(self) -> Any:
        """Raises InputError for a fault of the files, and UnseenInput where they cannot be seen."""


class Inputs:
    def __init__(self, folder: Path, scratch: Path | None = None, is_for_a_run: bool = True) -> None:
        """
        Args:
            folder: Where paths start.
            scratch: Where converted files go. By default it is a temporary folder.
            is_for_a_run: False if a run folder is only being opened again. No user's code is run then.
        """
        self.folder, self.is_for_a_run = folder, is_for_a_run
        self.run_name = uuid.uuid4().hex
        self._scratch = scratch
        self._known: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def file(self, path: Path) -> InputFile:
        return self.once(path, lambda: fingerprint(path))

    def result(self, check: FileCheck) -> Any:
        """What a check gave. If no task has made it, it is made now."""
        return self.once(check, check)

    def add_result(self, check: FileCheck, result: Any) -> None:
        self._known[check] = result

    def has_result(self, check: FileCheck) -> bool:
        return check in self._known

    def scratch(self) -> Path:
        """An existing folder that lasts as long as this object."""
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="localopt-"))
            weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
        with writing(self._scratch):
            self._scratch.mkdir(parents=True, exist_ok=True)
        return self._scratch
