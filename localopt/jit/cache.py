"""Numba's cache of compiled code, made safe against source edits, damage and sharing among machines."""

import contextlib
import fcntl
import functools
import hashlib
import pickle
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_LONGEST_WAIT = 30.0
"""The most seconds to wait for another process that is compiling the same function. It may be frozen."""
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from localopt\.((?:jit|trees|scorer|datasets)\.[\w.]+) import", re.MULTILINE)
"""A regular expression that finds imports from those packages of localopt that contain compiled functions."""


class KernelCache(FunctionCache):
    """The disk cache of one compiled function, with file names that depend on its source code and the CPU.

    The source code includes the modules that the function may call. Numba itself names a file after the
    function alone. So it would miss an edit to a callee in another file, and two kinds of CPU would write to
    one file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = function.__module__.removeprefix("localopt.")
        self.stem = f"{self._impl.filename_base}.{_source_digest(module)}.{_cpu()}"
        self._cache_file = _CheckedFiles(self.cache_path, self.stem, source_stamp=None)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Load the compiled code for a signature from the cache, or return None if it is not there.

        Numba's own method first loads all that it needs for compiling, SciPy included, which takes half a
        second. Code that is already compiled needs only the runtime that manages its arrays.
        """
        if self.is_empty():
            return None
        rtsys.initialize(target_context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, target_context)
        return None

    def is_empty(self) -> bool:
        """Return whether nothing is cached yet for this function, with this source code and kind of CPU."""
        return not Path(self.cache_path, f"{self.stem}.nbi").exists()

    def taking_turns(self, compile_for: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Wrap Numba's `compile`, so that two processes do not compile the same function at once.

        The second process waits, and then loads the first one's result from the disk cache.
        """
        # Different functions can still be compiled at once. So processes that need the same functions, but in
        # a different order, each compile some of them and load the rest.

        def compile_in_turn(signature: Any) -> Any:
            with global_compiler_lock, contextlib.ExitStack() as stack:
                if self.is_empty():
                    with contextlib.suppress(OSError):  # Without a lock, both processes compile.
                        _wait_for_lock(
                            stack.enter_context(open(Path(self.cache_path, f"{self.stem}.lock"), "w"))
                        )
                return compile_for(signature)

        return compile_in_turn


def _wait_for_lock(file: IO[str]) -> None:
    """Take an exclusive lock on a file, or return without it after `_LONGEST_WAIT` seconds.

    A process that holds the lock for that long may be frozen. Closing the file frees the lock.
    """
    deadline = time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)


class _CheckedFiles(IndexDataCacheFile):
    """Numba's cache files with checksums added.

    An entry that cannot be read or written counts as not cached.
    """

    def save(self, key: object, data: object) -> None:
        content = dumps((key, data))
        with contextlib.suppress(OSError):
            super().save(key, (hashlib.sha256(content).digest(), content))

    def load(self, key: object) -> object:
        with contextlib.suppress(Exception):  # Damaged bytes can make unpickling raise anything.
            checksum, content = super().load(key)
            if hashlib.sha256(content).digest() == checksum:
                stored_key, data = pickle.loads(content)
                # Two processes that compile different signatures at once may write to the same file.
                return data if stored_key == key else None
        return None

    def _load_index(self) -> dict[object, str]:
        with contextlib.suppress(Exception):
            return dict(super()._load_index())
        return {}


@functools.cache
def _source_digest(module: str) -> str:
    """Return a digest of a module's source and, recursively, of the localopt modules that it imports.

    Only the packages that contain compiled functions are followed, which covers all that such a function may
    call.
    """
    path = _PACKAGE.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text(encoding="utf-8") if path.is_file() else ""
    imported = [_source_digest(other) for other in _IMPORT.findall(source)]
    return hashlib.sha256(" ".join([source, *imported]).encode()).hexdigest()[:12]


@functools.cache
def _cpu() -> str:
    """Return a short digest of the kind of CPU that Numba compiles for, including its instruction sets."""
    return hashlib.sha256(repr(cpu_target.target_context.codegen().magic_tuple()).encode()).hexdigest()[:8]
