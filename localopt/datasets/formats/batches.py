"""Reading a padded batch from a file of named arrays: the scores, `mask` or `lengths`, and perhaps `ids`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np

from localopt.datasets.arcs import REDUCE_THE_LABELS
from localopt.datasets.formats.records import UNREAD, ArraySpec, Item, Items, OtherArray, Padded, Shape
from localopt.errors import InputError
from localopt.trees.problem import ARCS

MAX_PADDED_CELLS = 2**27
"""The most entries that one sentence's array may have in a padded batch, padding included.

That allows an array of 512 x 512 x 512, or a matrix of over 11,000 x 11,000.
"""

MAX_BATCH = 10_000_000
"""The most sentences that a padded batch in one file may have."""

COMPANIONS = ("mask", "lengths", "ids")
"""The names of the arrays that describe a padded batch's sentences, and are stored beside its scores."""

_HOW_TO_BATCH = (
    "A padded batch is an array `scores` with `mask`, which is true for real words, "
    "or with `lengths`, in words, the root not counted"
)


class NamedArrays(Protocol):
    """The interface of an open file of named arrays, such as an .npz or a .safetensors file."""

    @property
    def shapes(self) -> Mapping[str, Shape]: ...

    def read(self, key: str) -> np.ndarray: ...

    def slices(self, key: str) -> Iterable[np.ndarray]:
        """Yield an array's slices along its first axis, so that a batch need not be in memory all at once."""


def batch_key(shapes: Mapping[str, Shape], spec: ArraySpec) -> str | None:
    """Return the name under which a file stores its padded batch of scores, or None if it has no such batch.

    `shapes` has the shapes of the file's arrays, keyed by name. `spec` says which scores are wanted, such as
    arc or sibling scores. A file with no padded batch holds one array per sentence.
    """
    keys = {key.lower(): key for key in shapes}
    named = [keys[name] for name in spec.names if name in keys]
    if spec.axes is None:
        return named[0] if named and shapes[named[0]] else None
    rank = len(spec.axes.names)
    batches = [key for key, shape in shapes.items() if len(shape) == rank + 1]
    if spec.name == ARCS:
        _refuse_broken_batch(shapes, named, batches)
    elif len(batches) == 1 and batches[0].lower() not in spec.declared:
        named.append(batches[0])
    elif batches and not set(named) & set(batches):
        raise InputError(f"none of its padded batches, {', '.join(batches)}, is named {spec.name}")
    return next((key for key in named if key in batches), None)


def _refuse_broken_batch(shapes: Mapping[str, Shape], named: list[str], batches: list[str]) -> None:
    """Raise InputError if a file seems meant as a padded batch of arc scores, but cannot be read as one.

    `shapes` has the shapes of the file's arrays, keyed by name. `named` lists the arrays with a usual name
    for arc scores, such as "scores". `batches` lists the three-dimensional arrays.
    """
    has_sizes = any(key.lower() in ("mask", "lengths") for key in shapes)
    has_matrices = any(len(shape) == 2 for key, shape in shapes.items() if key.lower() not in COMPANIONS)
    if named and len(shapes[named[0]]) == 4:
        raise InputError(f"{named[0]!r} has four dimensions, {shapes[named[0]]}. {REDUCE_THE_LABELS}")
    is_named = bool(set(named) & set(batches))
    if (is_named and not has_sizes) or (batches and not is_named and not has_matrices):
        key = named[0] if is_named else batches[0]
        lack = "that is not named `scores`" if has_sizes else "with no lengths or mask"
        labels = f". {REDUCE_THE_LABELS}" if shapes[key][0] == shapes[key][1] != shapes[key][2] else ""
        raise InputError(
            f"{key!r}, of shape {shapes[key]}, is a padded batch {lack}. {_HOW_TO_BATCH}{labels}"
        )
    if not is_named and len(shapes.get("lengths", (0, 0))) != 2:
        raise InputError(f"has `lengths`, but no three-dimensional `scores`. {_HOW_TO_BATCH}")


def read_batch(arrays: NamedArrays, key: str, spec: ArraySpec) -> Items:
    """Yield each sentence of the padded batch in the array named `key`, with its id and its mask or length.

    It first yields the names of the file's unrelated arrays, each wrapped in an `OtherArray`, so that the
    user can be warned that they are ignored.
    """
    shapes, (n_sentences, *shape) = arrays.shapes, arrays.shapes[key]
    if n_sentences > MAX_BATCH or np.prod(shape, dtype=float) > MAX_PADDED_CELLS:
        raise InputError(
            f"`{key}` has shape {shapes[key]}, and the limit is {MAX_BATCH:,} sentences of "
            f"{MAX_PADDED_CELLS:,} numbers each"
        )
    companions = {other.lower(): other for other in shapes if other.lower() in COMPANIONS}
    for other, other_shape in shapes.items():
        if other != key and other not in companions.values():
            yield OtherArray(
                other, is_cube=len(other_shape) == 4 and other_shape[1] == other_shape[2] == other_shape[3]
            )
    check_companions({name: shapes[other] for name, other in companions.items()}, shapes[key])
    given = {name: arrays.read(other) for name, other in companions.items()}
    keys: Sequence[str | None] = checked_ids(given["ids"]) if "ids" in given else [None] * n_sentences
    wanted = spec.wanted_of(keys)
    masks = map(np.ndarray.tolist, given["mask"]) if "mask" in given else itertools.repeat(None)
    lengths = given["lengths"].tolist() if "lengths" in given else itertools.repeat(None)
    for number, (values, mask, length) in enumerate(zip(arrays.slices(key), masks, lengths, strict=False)):
        yield Item(keys[number], Padded(values, mask, length, f"[{number}]") if number in wanted else UNREAD)


def check_companions(shapes: Mapping[str, Shape], batch: Shape) -> None:
    """Raise InputError unless the arrays that accompany a padded batch of scores have shapes that fit it.

    `batch` is the shape of the scores. `shapes` maps "mask", "lengths" or "ids" to that array's shape. Only
    shapes are needed, so this can be checked before the arrays are read.
    """
    for name, shape in shapes.items():
        is_right = shape == batch[:1]
        if name == "mask":
            is_right = len(shape) == 2 and shape[0] == batch[0] and shape[1] <= max(batch[1:], default=0) + 1
        if not is_right:
            raise InputError(
                f"`{name}` has shape {shape}, but `scores` has {batch[0]:,} sentences and the shape {batch}"
            )


def checked_ids(ids: np.ndarray) -> list[str]:
    """Return a batch's sentence ids as strings. Raise InputError unless they are strings or integers."""
    if ids.dtype.kind not in "USiu" and ids.size:
        raise InputError(f"`ids` must hold strings or integers, not {ids.dtype}")
    return [
        name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)
        for name in ids.tolist()
    ]
