""".safetensors files."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from localopt.datasets.formats.batches import list_batch
from localopt.datasets.formats.listing import Listing, Records, from_array, refusing
from localopt.files import natural_order, reading


def list_safetensors(path: Path, root_diagonal: bool) -> Listing:
    import ml_dtypes  # It also teaches NumPy bfloat16. Loading it is too slow for every worker's start.

    byte_floats = {"F8_E5M2": ml_dtypes.float8_e5m2, "F8_E4M3": ml_dtypes.float8_e4m3fn}
    with _opened(path) as file:
        stored, noted = file.offset_keys(), (file.metadata() or {}).get("ids")
        shapes = {key: tuple(file.get_slice(key).get_shape()) for key in stored}
        types = {key: file.get_slice(key).get_dtype() for key in stored}
        # The format has no strings, so a batch's ids may stand in its metadata.
        held = {"ids": np.array(json.loads(noted))} if noted and len(shapes.get("scores", ())) == 3 else {}
        if byte_floats.keys() & types.values():  # The library gives these to NumPy only as bytes.
            for key, tensor in deserialize(path.read_bytes()):
                if types[key] in byte_floats:
                    held[key] = np.frombuffer(tensor["data"], byte_floats[types[key]]).reshape(shapes[key])

    def read(key: str) -> np.ndarray:
        with _opened(path) as file:
            return held[key] if key in held else file.get_tensor(key)

    def slices(key: str) -> Iterator[np.ndarray]:
        with _opened(path) as file:
            tensor = held[key] if key in held else file.get_slice(key)
            yield from (tensor[index] for index in range(shapes[key][0]))

    if batch := list_batch(path, shapes | {k: a.shape for k, a in held.items()}, read, slices, root_diagonal):
        return batch
    keys = _in_order(types)

    def records(wanted: Sequence[bool]) -> Records:
        with _opened(path) as file:
            for index in np.flatnonzero(wanted).tolist():
                array = held[keys[index]] if keys[index] in held else file.get_tensor(keys[index])
                yield index, array, array.nbytes

    return Listing([path], keys, records, from_array)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with (
        refusing(f"{path}: not a sound .safetensors file", SafetensorError, json.JSONDecodeError),
        refusing(
            f"{path}: a tensor has a type that NumPy lacks. Save it as float32", TypeError, AttributeError
        ),
        reading(path),
        safe_open(path, "numpy") as file,
    ):
        yield file


def _in_order(types: dict[str, str]) -> list[str]:
    """The stored order, unless that is only the library's own sorting, which puts s10 before s2."""
    by_type = ([key for key in types if types[key] == kind] for kind in set(types.values()))
    return sorted(types, key=natural_order) if all(keys == sorted(keys) for keys in by_type) else list(types)
