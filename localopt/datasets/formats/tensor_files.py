""".safetensors files."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from localopt.datasets.formats.batches import batch_key, read_batch
from localopt.datasets.formats.records import Item, Items, TooLarge, Wanted, is_too_large, refusing
from localopt.errors import InputError, naming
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
            self.shapes: Mapping[str, tuple[int, ...]] = {
                key: tuple(entry["shape"]) for key, entry in self.entries.items()
            }
            # The format has no strings, so a batch's ids may stand in its metadata.
            self._noted = {}
            if noted_ids:
                self._noted["ids"] = np.array(json.loads(noted_ids))
                self.shapes = {**self.shapes, "ids": self._noted["ids"].shape}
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
            raise InputError("a tensor has a type that NumPy lacks. Save it as float32")
        dtype = np.dtype(_TYPES[self.entries[key]["dtype"]])
        return np.frombuffer(content.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def _validate(file: InputFile) -> None:
    """The library holds the header against the size of the data."""
    if file.content is not None:
        deserialize(file.content)
        return
    with reading(file.path), safe_open(file.path, "numpy"):
        pass


def read_safetensors(file: InputFile, wanted: Wanted) -> Items:
    tensors = _Tensors(file)
    with naming(str(file.path)):
        batch = batch_key({key: tensors.shapes[key] for key in tensors.entries}, wanted)
        if batch:
            yield from read_batch(tensors, batch)
            return
        keys = _in_order({key: entry["dtype"] for key, entry in tensors.entries.items()})
        arrays = tensors.arrays([key for key in keys if not is_too_large(tensors.shapes[key])])
        for key in keys:
            yield Item(
                key, TooLarge(tensors.shapes[key]) if is_too_large(tensors.shapes[key]) else next(arrays)
            )


def _in_order(types: dict[str, str]) -> list[str]:
    """The stored order, unless that is only the library's own sorting, which puts s10 before s2."""
    by_type = ([key for key in types if types[key] == kind] for kind in set(types.values()))
    return sorted(types, key=natural_order) if all(keys == sorted(keys) for keys in by_type) else list(types)
