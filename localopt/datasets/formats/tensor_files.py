"""The reader of .safetensors files."""

import contextlib
import functools
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from localopt.datasets.formats.batches import batch_key, read_batch
from localopt.datasets.formats.records import ArraySpec, Item, Items, TooLarge, is_too_large, refusing
from localopt.errors import InputError, naming
from localopt.files.inputs import InputFile, natural_order
from localopt.files.outputs import writing

_FLOAT8_TYPES = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
"""The NumPy name of each 8-bit float type of safetensors. The library returns such tensors only as bytes."""


def read_safetensors(file: InputFile, spec: ArraySpec) -> Items:
    """Yield each sentence of a .safetensors file, which holds a padded batch or one tensor per sentence."""
    import ml_dtypes  # noqa: F401  # It adds bfloat16 to NumPy, and is too slow to load at every start.

    faults = SafetensorError, ValueError, TypeError, AttributeError, OSError
    with (
        _private_copy(file) as copy,
        naming(str(file.path)),
        refusing("not a sound .safetensors file", *faults),
        safe_open(copy, "numpy") as opened,
    ):
        tensors = _Tensors(copy, opened)
        batch = batch_key({key: tensors.shapes[key] for key in tensors.types}, spec)
        if batch:
            yield from read_batch(tensors, batch, spec)
            return
        for key in _in_order(tensors.types):
            shape = tensors.shapes[key]
            yield Item(key, TooLarge(shape) if is_too_large(shape) else tensors.read(key))


@contextlib.contextmanager
def _private_copy(file: InputFile) -> Iterator[Path]:
    """Yield the path of a temporary copy of a file, which no other program can change.

    The safetensors library maps a file into memory, so a file that was truncated while it is being read would
    kill the process with SIGBUS.
    """
    with tempfile.TemporaryFile() as copy:
        with file.open() as original, writing(Path(tempfile.gettempdir())):
            shutil.copyfileobj(original, copy)
            copy.seek(0)
        yield Path(f"/dev/fd/{copy.fileno()}")


class _Tensors:
    """The tensors of an open .safetensors file, which can be read by name as NumPy arrays."""

    def __init__(self, path: Path, opened: Any) -> None:
        self._path, self._opened = path, opened
        self.types = {key: opened.get_slice(key).get_dtype() for key in opened.offset_keys()}
        for key, kind in self.types.items():
            if kind in ("F4", "F6_E2M3", "F6_E3M2"):  # No NumPy type takes only a part of a byte.
                raise InputError(
                    f"tensor {key!r} has the type {kind!r}, which localopt does not read. Cast it to float32"
                )
        self.shapes = {key: tuple(opened.get_slice(key).get_shape()) for key in self.types}
        # The format has no tensors of strings, so a batch's ids may be in the file's metadata instead.
        noted_ids = (opened.metadata() or {}).get("ids")
        self._ids = np.array(json.loads(noted_ids)) if noted_ids else None
        if self._ids is not None:
            self.shapes["ids"] = self._ids.shape

    @functools.cached_property
    def _as_bytes(self) -> dict[str, Any]:
        return dict(deserialize(self._path.read_bytes()))

    def read(self, key: str) -> np.ndarray:
        if key == "ids" and self._ids is not None:
            return self._ids
        if self.types[key] in _FLOAT8_TYPES:
            numbers = np.frombuffer(self._as_bytes[key]["data"], _FLOAT8_TYPES[self.types[key]])
            return numbers.reshape(self.shapes[key])
        return np.asarray(self._opened.get_tensor(key))

    def slices(self, key: str) -> Iterator[np.ndarray]:
        """Yield a tensor's slices along its first axis, so that a batch need not be in memory all at once."""
        if self.types[key] in _FLOAT8_TYPES:
            yield from self.read(key)
            return
        tensor = self._opened.get_slice(key)
        yield from (tensor[index] for index in range(self.shapes[key][0]))


def _in_order(types: dict[str, str]) -> list[str]:
    """Return the tensors' names in sentence order, for a .safetensors file with one tensor per sentence.

    `types` maps each name to its dtype, in the file's order. That order is kept unless it is alphabetical,
    which suggests that the user's order was lost on saving. The names are then sorted by their numbers, so
    that s2 comes before s10.
    """
    # The safetensors library sorts the names alphabetically within each dtype, which loses the user's order.
    by_type = ([key for key in types if types[key] == kind] for kind in set(types.values()))
    return sorted(types, key=natural_order) if all(keys == sorted(keys) for keys in by_type) else list(types)
