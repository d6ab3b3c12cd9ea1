""".safetensors files."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from localopt.datasets.formats.batches import list_batch
from localopt.datasets.formats.listing import Listing, ReadingHints, from_array, refusing
from localopt.datasets.formats.part_records import as_it_is, list_part_batch
from localopt.errors import InputError
from localopt.files.inputs import InputFile, natural_order, reading

_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3": "float8_e4m3fn",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
"""NumPy's name for each of the format's types."""


class _Tensors:
    """The tensors of one file. The library would read them from the path, where we cannot check the bytes."""

    def __init__(self, file: InputFile) -> None:
        import ml_dtypes  # noqa: F401  # It teaches NumPy bfloat16, and is too slow to load at every start.

        self._file = file
        with refusing(f"{file.path}: not a sound .safetensors file", SafetensorError, ValueError):
            header_bytes = int.from_bytes(file.read(0, 8), "little")
            _validate(file)
            header = json.loads(file.read(8, header_bytes))
            noted_ids = (header.pop("__metadata__", None) or {}).get("ids")
            self.entries: dict[str, Any] = dict(
                sorted(header.items(), key=lambda item: item[1]["data_offsets"])
            )
            self.shapes = {key: tuple(entry["shape"]) for key, entry in self.entries.items()}
            # The format has no strings, so a batch's ids may stand in its metadata.
            self._noted = {}
            has_parts = any(len(shape) == 4 for shape in self.shapes.values())
            is_batch = has_parts or len(self.shapes.get("scores", ())) == 3
            if noted_ids and is_batch:
                self._noted["ids"] = np.array(json.loads(noted_ids))
                self.shapes["ids"] = self._noted["ids"].shape
        self._data_start = 8 + header_bytes

    def read(self, key: str) -> np.ndarray:
        return self._noted[key] if key in self._noted else next(self.arrays([key]))

    def arrays(self, keys: Sequence[str]) -> Iterator[np.ndarray]:
        with self._file.open() as content:
            for key in keys:
                content.seek(self._data_start + self.entries[key]["data_offsets"][0])
                yield self._next_array(content, key, self.shapes[key])

    def slices(self, key: str) -> Iterator[np.ndarray]:
        """A tensor along its first axis, so that a batch is never held whole."""
        with self._file.open() as content:
            content.seek(self._data_start + self.entries[key]["data_offsets"][0])
            for _ in range(self.shapes[key][0]):
                yield self._next_array(content, key, self.shapes[key][1:])

    def _next_array(self, content: Any, key: str, shape: tuple[int, ...]) -> np.ndarray:
        if self.entries[key]["dtype"] not in _TYPES:
            raise InputError(f"{self._file.path}: a tensor has a type that NumPy lacks. Save it as float32")
        dtype = np.dtype(_TYPES[self.entries[key]["dtype"]])
        return np.frombuffer(content.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def _validate(file: InputFile) -> None:
    """The library holds the header against the size of the data."""
    if file.content is not None:
        deserialize(file.content)
        return
    with reading(file.path), safe_open(file.path, "numpy"):
        pass


def list_safetensors(file: InputFile, hints: ReadingHints) -> Listing:
    tensors = _Tensors(file)
    if hints.holds == "arcs":
        batch = list_batch(file, tensors.shapes, tensors.read, tensors.slices, hints.root_diagonal)
    else:
        batch = list_part_batch(file, hints.holds, tensors.shapes, tensors.read, tensors.slices)
    if batch:
        return batch
    keys = _in_order({key: entry["dtype"] for key, entry in tensors.entries.items()})
    decode = from_array if hints.holds == "arcs" else as_it_is
    return Listing([file], keys, lambda: enumerate(tensors.arrays(keys)), decode)


def _in_order(types: dict[str, str]) -> list[str]:
    """The stored order, unless that is only the library's own sorting, which puts s10 before s2."""
    by_type = ([key for key in types if types[key] == kind] for kind in set(types.values()))
    return sorted(types, key=natural_order) if all(keys == sorted(keys) for keys in by_type) else list(types)
