""".safetensors files: the length of a JSON header in eight bytes, that header, and then the tensors' bytes.

They are read without the safetensors library. It maps a file into memory to open it, whatever its backend, so
a file that is cut short meanwhile would kill the process with SIGBUS.
"""

import json
import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from localopt.datasets.formats.batches import batch_key, read_batch
from localopt.datasets.formats.records import ArraySpec, Item, Items, Shape, TooLarge, is_too_large, refusing
from localopt.errors import InputError, naming
from localopt.files.inputs import InputFile, natural_order

_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000
"""The format's own limit."""

_NUMPY_TYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
"""By the format's name, NumPy's name for each type whose numbers take whole bytes."""


class _Entry(NamedTuple):
    """What the header says of one tensor. Its bytes are counted from the end of the header."""

    start: int
    end: int
    kind: str
    shape: Shape


def read_safetensors(file: InputFile, spec: ArraySpec) -> Items:
    import ml_dtypes  # noqa: F401  # It teaches NumPy the narrow floats, and is too slow to load at every start.

    with (
        file.open() as content,
        naming(str(file.path)),
        refusing("not a sound .safetensors file", ValueError, OverflowError, RecursionError),
    ):
        tensors = _Tensors(content, file.size)
        batch = batch_key({key: entry.shape for key, entry in tensors.entries.items()}, spec)
        if batch:
            yield from read_batch(tensors, batch)
            return
        for key in _in_order({key: entry.kind for key, entry in tensors.entries.items()}):
            shape = tensors.shapes[key]
            yield Item(key, TooLarge(shape) if is_too_large(shape) else tensors.read(key))


class _Tensors:
    """The tensors of an open file. Whatever shows that the file is damaged raises ValueError."""

    def __init__(self, content: IO[bytes], size: int) -> None:
        self._content = content
        header_bytes = int.from_bytes(self._bytes_at(0, _LENGTH_BYTES), "little")
        self._data_start = _LENGTH_BYTES + header_bytes
        if self._data_start > size or header_bytes > _MAX_HEADER_BYTES:
            raise ValueError(f"it claims a header of {header_bytes:,} bytes, and has {size:,} in all")
        header = json.loads(self._bytes_at(_LENGTH_BYTES, header_bytes))
        match header:
            case {"__metadata__": {"ids": str(noted_ids)}} if noted_ids:
                # The format has no strings, so a batch's ids may stand in its metadata.
                self._ids: np.ndarray | None = np.array(json.loads(noted_ids))
            case dict():
                self._ids = None
            case _:
                raise ValueError("its header is no JSON object")
        self.entries = _entries_in(header, size - self._data_start)
        self.shapes = {key: entry.shape for key, entry in self.entries.items()}
        if self._ids is not None:
            self.shapes["ids"] = self._ids.shape

    def read(self, key: str) -> np.ndarray:
        if key == "ids" and self._ids is not None:
            return self._ids
        return self._piece(key, self.shapes[key], 0)

    def slices(self, key: str) -> Iterator[np.ndarray]:
        """Read a tensor along its first axis, so that a batch is never held whole."""
        shape = self.shapes[key]
        return (self._piece(key, shape[1:], index) for index in range(shape[0]))

    def _piece(self, key: str, shape: Shape, index: int) -> np.ndarray:
        """Read one of the consecutive arrays of this shape that make up a tensor."""
        entry = self.entries[key]
        if entry.kind not in _NUMPY_TYPES:
            raise InputError(
                f"tensor {key!r} has the type {entry.kind!r}, which localopt does not read. Cast it to "
                "float32 before saving"
            )
        dtype = np.dtype(_NUMPY_TYPES[entry.kind])
        if math.prod(entry.shape) * dtype.itemsize != entry.end - entry.start:
            raise ValueError(
                f"tensor {key!r} has {entry.end - entry.start:,} bytes, which do not fit its shape "
                f"{entry.shape} and its type {entry.kind}"
            )
        n_bytes = math.prod(shape) * dtype.itemsize
        data = self._bytes_at(self._data_start + entry.start + index * n_bytes, n_bytes)
        return np.frombuffer(data, dtype).reshape(shape)

    def _bytes_at(self, start: int, n_bytes: int) -> bytes:
        self._content.seek(start)
        data = self._content.read(n_bytes)
        if len(data) < n_bytes:
            raise ValueError("it ends early")
        return data


def _entries_in(header: dict[str, Any], data_bytes: int) -> dict[str, _Entry]:
    """Return a header's tensors in their stored order. They must fill the data, with no gap or overlap."""
    entries = [(key, _as_entry(key, fields)) for key, fields in header.items() if key != "__metadata__"]
    entries.sort(key=lambda named: named[1])
    end = 0
    for key, entry in entries:
        if entry.start != end:
            raise ValueError(f"tensor {key!r} starts at byte {entry.start:,} of the data, and not at {end:,}")
        end = entry.end
    if end != data_bytes:
        raise ValueError(f"its header claims {end:,} bytes of data, but {data_bytes:,} follow")
    return dict(entries)


def _as_entry(key: str, fields: Any) -> _Entry:
    match fields:
        case {"dtype": str(kind), "shape": [*shape], "data_offsets": [start, end]}:
            if all(type(number) is int and number >= 0 for number in (start, end, *shape)) and start <= end:
                return _Entry(start, end, kind, tuple(shape))
    raise ValueError(f"the header's entry for {key!r} has no sound type, shape and offsets")


def _in_order(types: dict[str, str]) -> list[str]:
    """The stored order, unless that is only the library's own sorting, which puts s10 before s2."""
    by_type = ([key for key in types if types[key] == kind] for kind in set(types.values()))
    return sorted(types, key=natural_order) if all(keys == sorted(keys) for keys in by_type) else list(types)
