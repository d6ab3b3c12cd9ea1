"""This module records which files are read by a user's own function for scoring trees (`tree_scorer`).

The function may load weights, tables or modules. If one of those files changes, cached results must be
recomputed, just as if the function's source had changed.
"""

import contextlib
import importlib.util
import os
import site
import sysconfig
from typing import Any
from urllib.parse import unquote, urlsplit

from localopt.files.inputs import digest_of_file

Digests = dict[str, str | None]
"""A mapping from each file's path to its digest, or to None if there was no such file to read."""

_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL


class OpenedFiles:
    """Records the files that this process reads, once its method `notice` is passed to `sys.addaudithook`.

    Python's own files, installed packages and the files that the process has written are left out.
    """

    def __init__(self) -> None:
        self._first_folder = os.getcwd()
        ignored = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
        self._ignored = tuple(f"{folder}/" for folder in (*ignored, "/proc", "/sys", "/dev"))
        self._digests: Digests = {}
        self._written: set[str] = set()
        self._opened: set[str] = set()

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Handle a Python audit event: if it opens a file for reading, record that file's path and hash.

        Each file is hashed only once, at the moment when it is first opened.
        """
        if event not in ("open", "sqlite3.connect") or isinstance(arguments[0], int):
            return
        given = os.fsdecode(arguments[0])
        if event == "sqlite3.connect" and given.startswith("file:"):
            given = unquote(urlsplit(given).path)
        if given.endswith(".pyc"):  # Python does not open the source of a module that it has compiled before.
            with contextlib.suppress(ValueError):
                given = importlib.util.source_from_cache(given)
        # A relative path stays so, but the function may have changed its working folder.
        path = given if os.path.isabs(given) else os.path.relpath(os.path.abspath(given), self._first_folder)
        if event == "open" and arguments[2] & _WRITING:
            self._written.add(path)
        if path in self._written or path.startswith(self._ignored):
            return
        self._opened.add(path)
        if path not in self._digests:
            self._digests[path] = None  # Taking the digest opens the file, and so calls this method again.
            self._digests[path] = digest_of_file(given)

    def take(self) -> Digests:
        """Return the paths and digests of the files that were opened for reading since the last call."""
        opened, self._opened = self._opened, set()
        return {path: self._digests[path] for path in opened}
