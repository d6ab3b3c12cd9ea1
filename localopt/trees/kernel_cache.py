"""Numba's cache of compiled code, made safe against edits, damage and a folder that machines share."""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

from localopt.version import source_digest


class KernelCache(FunctionCache):
    """Numba names a file after the function alone, so it would miss an edit to a callee in another file,
    and two kinds of CPU would write to one file. Here the name covers both."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        package = function.__module__.partition(".")[2].partition(".")[0]
        self.stem = f"{self._impl.filename_base}.{source_digest('trees', package)}.{_cpu()}"
        self._cache_file = _CheckedFiles(self.cache_path, self.stem, source_stamp=None)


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
def _cpu() -> str:
    return hashlib.sha256(repr(cpu_target.target_context.codegen().magic_tuple()).encode()).hexdigest()[:8]
