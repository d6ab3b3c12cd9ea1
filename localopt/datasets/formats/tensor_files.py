""".safetensors files."""

import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from localopt.datasets.formats.batches import batch_key, read_batch
from localopt.datasets.formats.records import ArraySpec, Item, Items, TooLarge, is_too_large, refusing
from localopt.errors import naming
from localopt.files.inputs import InputFile, natural_order

_FLOAT8_TYPES = {"F8_E5M2": "float8_e5m2", "F8_E4M3": "float8_e4m3fn"}
"""The library gives these to NumPy only as bytes."""


def read_safetensors(file: InputFile, spec: ArraySpec) -> Items:
    import ml_dtypes  # noqa: F401  # It teaches NumPy bfloat16, and is too slow to load at every start.

    faults = SafetensorError, ValueError, TypeError, AttributeError, OSError
    with (
        naming(str(file.path)),
        refusing("not a sound .safetensors file", *faults),
        safe_open(file.path, "numpy", backend="pread") as opened,
    ):
        tensors = _Tensors(file, opened)
        batch = batch_key({key: tensors.shapes[key] for key in tensors.types}, spec)
        if batch:
            yield from read_batch(tensors, batch)
            return
        for key in _in_order(tensors.types):
            shape = tensors.shapes[key]
            yield Item(key, TooLarge(shape) if is_too_large(shape) else tensors.read(key))


class _Tensors:
    def __init__(self, file: InputFile, opened: Any) -> None:
        self._file, self._opened = file, opened
        self.types = {key: opened.get_slice(key).get_dtype() for key in opened.offset_keys()}
        self.shapes = {key: tuple(opened.get_slice(key).get_shape()) for key in self.types}
        # The format has no strings, so a batch's ids may stand in its metadata.
        noted_ids = (opened.metadata() or {}).get("ids")
        self._ids = np.array(json.loads(noted_ids)) if noted_ids else None
        if self._ids is not None:
            self.shapes["ids"] = self._ids.shape

    @functools.cached_property
    def _as_bytes(self) -> dict[str, Any]:
        return dict(deserialize(self._file.path.read_bytes()))

    def read(self, key: str) -> np.ndarray:
        if key == "ids" and self._ids is not None:
            return self._ids
        if self.types[key] in _FLOAT8_TYPES:
            numbers = np.frombuffer(self._as_bytes[key]["data"], _FLOAT8_TYPES[self.types[key]])
            return numbers.reshape(self.shapes[key])
        return np.asarray(self._opened.get_tensor(key))

    def slices(self, key: str) -> Iterator[np.ndarray]:
        """A tensor along its first axis, so that a batch is never held whole."""
        if self.types[key] in _FLOAT8_TYPES:
            yield from self.read(key)
            return
        # Under "pread", the library would read the whole tensor for each slice.
        with safe_open(self._file.path, "numpy") as mapped:
            tensor = mapped.get_slice(key)
            yield from (tensor[index] for index in range(self.shapes[key][0]))


def _in_order(types: dict[str, str]) -> list[str]:
    """The stored order, unless that is only the library's own sorting, which puts s10 before s2."""
    by_type = ([key for key in types if types[key] == kind] for kind in set(types.values()))
    return sorted(types, key=natural_order) if all(keys == sorted(keys) for keys in by_type) else list(types)
