""".safetensors files."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from localopt.datasets.files import natural_order
from localopt.datasets.formats.archive import ArrayEntry, read_archive
from localopt.datasets.formats.stored import Stored
from localopt.errors import InputError

_STORAGE = {
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IUF" for size in (1, 2, 4, 8)},
    "BOOL": "?",
    "BF16": "<u2",
    "F8_E5M2": "u1",
    "F8_E4M3": "u1",
}


def read_safetensors(path: Path, root_diagonal: bool) -> Iterator[Stored]:
    """The library checks the file. The bytes are decoded here, since NumPy lacks some of its types."""
    try:
        with safe_open(path, "numpy"):
            pass
    except SafetensorError as error:
        raise InputError(f"{path}: not a sound .safetensors file: {error}") from None
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        start = file.tell()
        entries = [_entry(path, file, start, key, header[key]) for key in _in_order(header)]
        yield from read_archive(path, entries, root_diagonal)


def _in_order(header: dict[str, Any]) -> list[str]:
    """The stored order, unless that is only the library's own sorting, which puts s10 before s2."""
    keys = sorted(header, key=lambda key: header[key]["data_offsets"])
    by_type: dict[str, list[str]] = {}
    for key in keys:
        by_type.setdefault(header[key]["dtype"], []).append(key)
    return sorted(keys, key=natural_order) if all(k == sorted(k) for k in by_type.values()) else keys


def _entry(path: Path, file: IO[bytes], start: int, key: str, tensor: dict[str, Any]) -> ArrayEntry:
    shape, kind = tuple(tensor["shape"]), tensor["dtype"]
    if kind not in _STORAGE:
        raise InputError(f"{path}: tensor {key!r} has the type {kind}. Save it as float32")
    storage = np.dtype(_STORAGE[kind])

    def read(part: tuple[int, ...] = shape, index: int = 0) -> np.ndarray:
        size = math.prod(part) * storage.itemsize
        file.seek(start + tensor["data_offsets"][0] + index * size)
        return _decode(np.frombuffer(file.read(size), storage), kind).reshape(part)

    return ArrayEntry(key, shape, read, lambda: (read(shape[1:], index) for index in range(shape[0])))


def _decode(bits: np.ndarray, kind: str) -> np.ndarray:
    if kind == "BF16":  # The upper half of a float32.
        return (bits.astype(np.uint32) << 16).view(np.float32)
    if kind == "F8_E5M2":  # The upper half of a float16.
        return (bits.astype(np.uint16) << 8).view(np.float16)
    if kind == "F8_E4M3":  # A float16 with one exponent bit less, so a bias of 7 for 15, and no infinity.
        wide = bits.astype(np.uint16)
        floats = ((wide & 0x80) << 8 | (wide & 0x7F) << 7).view(np.float16) * np.float32(2**8)
        return np.where(bits & 0x7F == 0x7F, np.nan, floats)
    return bits
