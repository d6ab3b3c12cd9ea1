"""The inputs that a run has recorded: which of them a path of its config stood for, and where each is now.

An input is known by its digest. Its recorded path is a hint where to look, and it still gives the input its
name, on which the file's format and some sentences' ids depend.
"""

import fnmatch
import functools
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from localopt.errors import InputError
from localopt.files.inputs import Found, InputFile, digest_of_file, natural_order, status_of, suffix_of

Parts = tuple[str, ...]


class RecordedPaths:
    """Answers from a run's list of inputs what `find_files` once answered from the disk."""

    def __init__(self, paths: Collection[Path], folder: Path, home: str | None) -> None:
        """
        Args:
            paths: The paths that the run has recorded for its inputs.
            folder: Where the run's config says that its paths start.
            home: The home folder of the run's author. Earlier releases did not record it.
        """
        self._starts = {"": folder} | ({"~": Path(home)} if home else {})
        """Where the config's paths started, by how they begin."""
        self._below: dict[Parts, list[Parts]] = defaultdict(list)
        """For the path a/b, this has a/b under the empty path, b under a, and the empty path under a/b."""
        for parts in (path.parts for path in paths):
            for end in range(len(parts) + 1):
                self._below[parts[:end]].append(parts[end:])

    def find(self, pattern: str, suffixes: Collection[str] = ()) -> Found:
        """Return the recorded paths that a path, a folder or a glob of the run's config stood for."""
        parts = Path(pattern).parts
        anchor, rest = (parts[0], parts[1:]) if pattern.startswith("~") else ("", parts)
        found = self._find_at(
            Path(self._starts.get(anchor, os.path.expanduser(anchor)), *rest), parts, suffixes
        )
        if found.files:
            return found
        # An unrecorded home folder was not ours, or `paths_from` was edited after the run.
        tries = {start: self._find_at(Path(*start, *rest), parts, suffixes) for start in self._below}
        fitting = [start for start, found in tries.items() if found.files]
        if len({tuple(tries[start].files) for start in fitting}) != 1:
            raise InputError(f"{pattern}: the manifest does not show which of the run's inputs this was")
        self._starts[anchor] = Path(*fitting[0])
        return tries[fitting[0]]

    def _find_at(self, place: Path, written: Parts, suffixes: Collection[str]) -> Found:
        """List the recorded paths at the place to which a path of the config, as it was `written`, leads."""
        n_literal = max(
            end for end in range(len(place.parts) + 1) if not end or place.parts[:end] in self._below
        )
        start, wildcards = place.parts[:n_literal], place.parts[n_literal:]
        below = self._below.get(start, [])
        if wildcards:
            rests = [rest for rest in below if _fits_glob(rest, wildcards)]
        else:
            rests = [rest for rest in below if not rest or _is_read_with_its_folder(rest, suffixes)]
        files = sorted({Path(*start, *rest) for rest in rests}, key=natural_order)
        return Found(place, written[: max(len(written) - len(wildcards), 0)], files, skipped=[])


def _fits_glob(parts: Parts, glob: Parts) -> bool:
    """Return whether a path matches a glob, part by part. No wildcard matches a hidden name."""
    if not glob or not parts:
        return not parts and set(glob) <= {"**"}
    is_hidden = parts[0].startswith(".") and not glob[0].startswith(".")
    if glob[0] == "**":
        return _fits_glob(parts, glob[1:]) or (not is_hidden and _fits_glob(parts[1:], glob))
    fits = parts[0] == glob[0] or (not is_hidden and fnmatch.fnmatchcase(parts[0], glob[0]))
    return fits and _fits_glob(parts[1:], glob[1:])


def _is_read_with_its_folder(parts: Parts, suffixes: Collection[str]) -> bool:
    """Return whether a dataset that names a folder includes the file at this path within it."""
    *partitions, name = parts
    is_a_score_file = suffix_of(Path(name)) in suffixes and not name.startswith(".")
    return is_a_score_file and all("=" in partition for partition in partitions)


class InputFinder:
    """Finds a run's inputs by their digests. It hashes only files of the right size, and each only once."""

    def __init__(self, run_folder: Path, search: Sequence[Path]) -> None:
        """`search` has the folders and files that the user has named as places to look."""
        self._search = [place.absolute() for place in search]
        spellings = Path(os.path.abspath(run_folder)), Path(os.path.realpath(run_folder))
        above_the_run = [above for run in spellings for above in (run, *run.parents)]
        self._roots = list(dict.fromkeys([*above_the_run, *self._search]))
        self._digests: dict[Path, str | None] = {}
        self._by_digest: dict[str | None, Path] = {}

    def found(self, recorded: InputFile) -> InputFile | None:
        """Return a recorded input with the place where its content is now, or None if it is nowhere."""
        for path in self._likely_places(recorded.path):
            if _size_of(path) == recorded.size and self._digest_of(path) == recorded.sha256:
                return replace(recorded, found_at=path)
        # Checkpoints often all have one size, so those that have kept this one's name are hashed first.
        for name in (recorded.path.name, None):
            unhashed = self._searched_files[recorded.size, name]
            while unhashed and recorded.sha256 not in self._by_digest:
                self._digest_of(unhashed.pop())
        place = self._by_digest.get(recorded.sha256)
        return replace(recorded, found_at=place) if place else None

    def why_missing(self, recorded: InputFile) -> str:
        """Describe an input that was not found, so that a user can tell which file to bring."""
        content = f"It had {recorded.size:,} bytes, and the SHA-256 digest {recorded.sha256}"
        others = (path for path in self._likely_places(recorded.path) if _size_of(path) is not None)
        other = next(others, None)
        if other == recorded.path:
            return f"the input {recorded.path} has changed since the run. {content}"
        hint = f"{other} has its name, but other content" if other else "It may have moved"
        return f"the input {recorded.path} was not found. {hint}. {content}"

    def _likely_places(self, recorded: Path) -> Iterator[Path]:
        """Yield a recorded path, and then the places where its file would be had a folder above it moved.

        Such a place is some ending of the path, below the run's folder, a folder above that, or one that the
        user has named. The longest ending comes first.
        """
        yield recorded
        parts = Path(os.path.normpath(recorded)).parts
        for start in range(1, len(parts)):
            for root in self._roots:
                if os.path.lexists(os.path.join(root, parts[start])):
                    yield root.joinpath(*parts[start:])

    @functools.cached_property
    def _searched_files(self) -> dict[tuple[int | None, str | None], list[Path]]:
        """The files in the places that the user has named, by size and name, and again by size and None."""
        files: dict[tuple[int | None, str | None], list[Path]] = defaultdict(list)
        for path in (path for place in self._search for path in _files_under(place)):
            size = _size_of(path)
            files[size, path.name].append(path)
            files[size, None].append(path)
        return files

    def _digest_of(self, path: Path) -> str | None:
        if path not in self._digests:
            self._digests[path] = digest_of_file(path)
            self._by_digest.setdefault(self._digests[path], path)
        return self._digests[path]


def _size_of(path: Path) -> int | None:
    """Return a regular file's size, or None if there is no such file."""
    try:
        return status_of(path).st_size
    except (InputError, ValueError):
        return None


def _files_under(place: Path) -> Iterator[Path]:
    """Yield a file itself, or all the files below a folder. A link is followed unless it leads back."""
    if not place.is_dir():
        yield place
    seen = set()
    for folder, subfolders, names in os.walk(place, followlinks=True):
        if os.path.realpath(folder) in seen:
            subfolders.clear()
            continue
        seen.add(os.path.realpath(folder))
        yield from (Path(folder, name) for name in sorted(names))
