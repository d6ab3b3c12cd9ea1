"""Numba's cache of compiled code, made safe against edits, damage and a folder that machines share."""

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
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from localopt\.((?:jit|trees|scorer|datasets)\.[\w.]+) import", re.MULTILINE)
"""An import from one of the packages that have kernels."""


class KernelCache(FunctionCache):
    """The cache of one kernel, under a name that covers the source that it may call and the kind of CPU.

    Numba names a file after the function alone. So it would miss an edit to a callee in another file, and
    two kinds of CPU would write to one file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = function.__module__.removeprefix("localopt.")
        self.stem = f"{self._impl.filename_base}.{_source_digest(module)}.{_cpu()}"
        self._cache_file = _CheckedFiles(self.cache_path, self.stem, source_stamp=None)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Numba would first load all that it needs for compiling, SciPy included, which takes half a second.

        Code that is already compiled needs only the runtime that manages its arrays.
        """
        if self.is_empty():
            return None
        rtsys.initialize(target_context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, target_context)
        return None

    def is_empty(self) -> bool:
        return not Path(self.cache_path, f"{self.stem}.nbi").exists()

    def taking_turns(self, compile_for: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Wrap Numba's `compile`, so that a process waits for another one that is compiling this kernel.

        It then finds the result in the cache. Processes that start on different kernels so share the work.
        """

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
    """Closing the file frees the lock. A process that holds it for too long may be frozen, and is ignored."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)


class _CheckedFiles(IndexDataCacheFile):
    """Whatever cannot be read or written counts as not cached."""

    def save(self, key: object, data: object) -> None:
        content = dumps((key, data))
        with contextlib.suppress(OSError):
            super().save(key, (hashlib.sha256(content).digest(), content))

    def load(self, key: object) -> object:
        with contextlib.suppress(Exception):  # Damaged bytes can make unpickling raise anything.
            checksum, content = super().load(key)
            if hashlib.sha256(content).digest() == checksum:
                stored_key, data = pickle.loads(content)
                # Two processes that compile other signatures at once can take the same file.
                return data if stored_key == key else None
        return None

    def _load_index(self) -> dict[object, str]:
        with contextlib.suppress(Exception):
            return dict(super()._load_index())
        return {}


@functools.cache
def _source_digest(module: str) -> str:
    """A digest of a module and of all that it imports, which is whatever its kernels may call."""
    path = _PACKAGE.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text(encoding="utf-8") if path.is_file() else ""
    imported = [_source_digest(other) for other in _IMPORT.findall(source)]
    return hashlib.sha256(" ".join([source, *imported]).encode()).hexdigest()[:12]


@functools.cache
def _cpu() -> str:
    return hashlib.sha256(repr(cpu_target.target_context.codegen().magic_tuple()).encode()).hexdigest()[:8]
