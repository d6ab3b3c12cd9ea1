"""A run's input files, and the work on them that comes before any counting.

That work is taking their digests, and listing their sentences. It is described here as plain objects, so that
the runner can have workers do it.
"""

import copy
import os
import shutil
import tempfile
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from localopt.errors import InputError, UnseenInput
from localopt.files.inputs import InputFile, fingerprint, reading, status_of
from localopt.files.outputs import writing

Result = TypeVar("Result")
Item = TypeVar("Item")

_SECONDS_PER_TASK = 0.5
_FILES_PER_TASK = 256
_DIGESTED_BYTES_PER_SECOND = 500e6


class FileWork(ABC):
    """Some work on input files. Equal objects stand for the same work."""

    @abstractmethod
    def __call__(self) -> Any:
        """Do it. Raises UnseenInput where the files cannot be seen."""

    @property
    @abstractmethod
    def about(self) -> str: ...

    @property
    @abstractmethod
    def seconds(self) -> float:
        """Roughly how long it takes."""

    def result_or_fault(self) -> Any:
        """A fault is raised later, by the dataset that asks for the result, so that the message names it."""
        try:
            return self()
        except UnseenInput:
            raise
        except InputError as error:
            return error

    def received(self, result: Any) -> Any:
        """What the client keeps of the result."""
        return result


Delegate = Callable[[Sequence[FileWork]], list[Any]]
"""Has some work done. For each it gives the result, or the InputError that it raised."""


class Inputs:
    """The folder that paths start from, and what a run's trials have read so far, so that they share it."""

    def __init__(
        self,
        folder: Path,
        delegate: Delegate | None = None,
        scratch: Path | None = None,
        is_for_a_run: bool = True,
    ) -> None:
        """
        Args:
            folder: Where paths start.
            delegate: Has the work on files done elsewhere.
            scratch: Where large files are copied into. By default it is a temporary folder.
            is_for_a_run: False if a run folder is only being opened again. No user's code is run then.
        """
        self.folder, self.is_for_a_run = folder, is_for_a_run
        self._delegate, self._scratch = delegate, scratch
        self.run_name = uuid.uuid4().hex
        self._known: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], Result]) -> Result:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def file(self, path: Path) -> InputFile:
        return self.once(path, lambda: fingerprint(path))

    def scratch(self) -> Path:
        """An existing folder that lasts as long as this object."""
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="localopt-"))
            weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
        with writing(self._scratch):
            self._scratch.mkdir(parents=True, exist_ok=True)
        return self._scratch

    def digest_ahead(self, paths: Iterable[Path]) -> None:
        """Have many files digested side by side. A fault is left for `file` to meet and report."""
        marked = [(path, _Marks.of(status_of(path))) for path in dict.fromkeys(paths)]
        works = [_Digesting(tuple(group)) for group in in_groups(marked, lambda item: item[1].seconds)]
        self.do_ahead(works)
        for work in works:
            if isinstance(self._known.get(work), list):
                self._known |= {
                    path: file for (path, _), file in zip(work.files, self._known[work], strict=True)
                }

    def do_ahead(self, works: Iterable[FileWork]) -> None:
        """Have some work done side by side, so that `result` has it at hand."""
        new = [work for work in dict.fromkeys(works) if work not in self._known]
        if new and self._delegate:
            self._known.update(zip(new, self._delegate(new), strict=True))

    def result(self, work: FileWork) -> Any:
        result = self.once(work, work)
        if isinstance(result, InputError):
            raise copy.copy(result)  # Whoever catches it puts a place in front of its message.
        return result


def in_groups(files: Iterable[Item], seconds_for: Callable[[Item], float]) -> Iterator[list[Item]]:
    """Neighbouring files, as many as make one task."""
    group: list[Item] = []
    seconds = 0.0
    for file in files:
        group.append(file)
        seconds += seconds_for(file)
        if seconds >= _SECONDS_PER_TASK or len(group) >= _FILES_PER_TASK:
            yield group
            group, seconds = [], 0.0
    if group:
        yield group


@dataclass(frozen=True)
class _Marks:
    """What machines that share a file agree on. A copy differs at least in the time of its last change."""

    size: int
    inode: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "_Marks":
        return cls(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def seconds(self) -> float:
        """Roughly how long the file takes to digest."""
        return self.size / _DIGESTED_BYTES_PER_SECOND


@dataclass(frozen=True)
class _Digesting(FileWork):
    files: tuple[tuple[Path, _Marks], ...]

    def __call__(self) -> list[InputFile]:
        for path, marks in self.files:
            with reading(path, UnseenInput):
                is_the_same = _Marks.of(path.stat()) == marks and os.access(path, os.R_OK)
            if not is_the_same:
                raise UnseenInput(f"{path}: this is not the file that the client sees")
        return [fingerprint(path) for path, _ in self.files]

    @property
    def about(self) -> str:
        return f"the digest of {self.files[0][0].name}"

    @property
    def seconds(self) -> float:
        return sum(marks.seconds for _, marks in self.files)
