"""Classes that find the input files of a finished run again, even if the files have moved.

A file is identified by the hash of its content. The path that the run recorded is a hint about where to look.
That path is also still used as the file's name, since the name determines the file's format and sometimes its
sentences' ids.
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
    """A list of the input files that a finished run read, which can be searched with a path or a glob.

    For example, it can tell which files "data/*.npz" matched when the run was made. It never looks at the
    disk, since the files may have moved.
    """

    def __init__(self, paths: Collection[Path], folder: Path, home: str | None) -> None:
        """Index the paths of the files that a finished run read, so that globs can be matched against them.

        Args:
            paths: The paths that the run has recorded for its inputs.
            folder: The folder at which the relative paths in the run's config start.
            home: The folder that "~" meant during the run, or None if the run did not record it.
        """
        self._starts = {"": folder} | ({"~": Path(home)} if home else {})
        """The base folders for the paths in a config, such as {"": /project, "~": /home/me}.

        Relative paths are joined to the folder under "". A leading "~" is replaced by the folder under "~",
        if that is known.
        """
        self._below: dict[Parts, list[Parts]] = defaultdict(list)
        """An index from each folder to the run's input files below it, given relative to that folder.

        Paths are tuples of components. For the file a/b/c, the key ("a",) lists ("b", "c"). A file's whole
        path is a key too, and lists the empty tuple.
        """
        for parts in (path.parts for path in paths):
            for end in range(len(parts) + 1):
                self._below[parts[:end]].append(parts[end:])

    def find(self, pattern: str, suffixes: Collection[str] = ()) -> Found:
        """Return the input files that `pattern`, a file, folder or glob in a config, matched during the run.

        If it named a folder, only the files with these `suffixes` are included.
        """
        parts = Path(pattern).parts
        anchor, rest = (parts[0], parts[1:]) if pattern.startswith("~") else ("", parts)
        found = self._find_at(
            Path(self._starts.get(anchor, os.path.expanduser(anchor)), *rest), parts, suffixes
        )
        if found.files:
            return found
        # Either the run had another home folder and did not record it, or `paths_from` was edited after the
        # run. Try every folder above a recorded path as the start.
        tries = {start: self._find_at(Path(*start, *rest), parts, suffixes) for start in self._below}
        fitting = [start for start, found in tries.items() if found.files]
        if len({tuple(tries[start].files) for start in fitting}) != 1:
            raise InputError(f"{pattern}: the manifest does not show which of the run's inputs this was")
        self._starts[anchor] = Path(*fitting[0])
        return tries[fitting[0]]

    def _find_at(self, place: Path, written: Parts, suffixes: Collection[str]) -> Found:
        """Return the files that a finished run read and that match `place`: a file, a folder or a glob.

        For example, `place` may be /project/data/*.npz. `written` is the same path as the user typed it,
        split into components: ("data", "*.npz"). For a folder, only files with these `suffixes` match.
        """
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
    """Return whether a path matches a glob. Both are tuples of components, such as ("data", "*.npz").

    Wildcards do not match the dot that starts a hidden name.
    """
    if not glob or not parts:
        return not parts and set(glob) <= {"**"}
    is_hidden = parts[0].startswith(".") and not glob[0].startswith(".")
    if glob[0] == "**":
        return _fits_glob(parts, glob[1:]) or (not is_hidden and _fits_glob(parts[1:], glob))
    fits = parts[0] == glob[0] or (not is_hidden and fnmatch.fnmatchcase(parts[0], glob[0]))
    return fits and _fits_glob(parts[1:], glob[1:])


def _is_read_with_its_folder(parts: Parts, suffixes: Collection[str]) -> bool:
    """Return whether a file is among those that are read when a whole folder is given as input.

    `parts` is the file's path within the folder. The file must have one of the `suffixes`, and not be hidden.
    Any subfolders on the way must be partitions of a table, named like `key=value`.
    """
    *partitions, name = parts
    is_a_score_file = suffix_of(Path(name)) in suffixes and not name.startswith(".")
    return is_a_score_file and all("=" in partition for partition in partitions)


class InputFinder:
    """A tool that finds a finished run's input files again after they have moved, by their content hashes.

    It hashes only files of the right size, and each of them only once.
    """

    def __init__(self, run_folder: Path, search: Sequence[Path]) -> None:
        """Prepare to look for a run's input files, near `run_folder` and in the places listed in `search`."""
        self._search = [place.absolute() for place in search]
        spellings = Path(os.path.abspath(run_folder)), Path(os.path.realpath(run_folder))
        above_the_run = [above for run in spellings for above in (run, *run.parents)]
        self._roots = list(dict.fromkeys([*above_the_run, *self._search]))
        self._digests: dict[Path, str | None] = {}
        self._by_digest: dict[str | None, Path] = {}

    def found(self, recorded: InputFile) -> InputFile | None:
        """Search for a file with the same content as `recorded`, an input of an earlier run.

        Return a copy of `recorded` whose `found_at` is that file's path, or None if no such file is found.
        """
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
        """Return a message about an input file that was not found, with its old path, size and digest."""
        content = f"It had {recorded.size:,} bytes, and the SHA-256 digest {recorded.sha256}"
        others = (path for path in self._likely_places(recorded.path) if _size_of(path) is not None)
        other = next(others, None)
        if other == recorded.path:
            return f"the input {recorded.path} has changed since the run. {content}"
        hint = f"{other} has the same name, but different content" if other else "It may have moved"
        return f"the input {recorded.path} was not found. {hint}. {content}"

    def _likely_places(self, recorded: Path) -> Iterator[Path]:
        """Yield the paths at which to look for a run's input file, starting with its old path, `recorded`.

        For /old/data/x.npz, the next are BASE/old/data/x.npz, then BASE/data/x.npz, then BASE/x.npz. BASE is
        the run's folder, any folder above it, or a folder that the user asked to search.
        """
        yield recorded
        parts = Path(os.path.normpath(recorded)).parts
        for start in range(1, len(parts)):
            for root in self._roots:
                if os.path.lexists(os.path.join(root, parts[start])):
                    yield root.joinpath(*parts[start:])

    @functools.cached_property
    def _searched_files(self) -> dict[tuple[int | None, str | None], list[Path]]:
        """An index of all files in the folders that the user asked to search, by (size in bytes, file name).

        Each file is also listed under (size, None), so that it can be found even if it was renamed.
        """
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
    """Yield `place` if it is a file, or else all the files below it.

    Links are followed, but never in a loop.
    """
    if not place.is_dir():
        yield place
    seen = set()
    for folder, subfolders, names in os.walk(place, followlinks=True):
        if os.path.realpath(folder) in seen:
            subfolders.clear()
            continue
        seen.add(os.path.realpath(folder))
        yield from (Path(folder, name) for name in sorted(names))
