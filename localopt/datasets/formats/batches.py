"""Padded batches: an array `scores` with its `mask` or `lengths`, and perhaps its `ids`."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from localopt.datasets.formats.listing import Listing, Records, from_array
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.trees.matrix import as_floats, length_fault

MAX_PADDED_SIZE = 4096
MAX_BATCH = 10_000_000
NAMES = ("scores", "mask", "lengths", "ids")
FEW_ARRAYS = 16
"""An archive of more arrays than this holds one per sentence, unless it has some of `NAMES`."""

Shape = tuple[int, ...]

_HOW_TO_BATCH = (
    "A padded batch is an array `scores` with `mask`, which is true for real words, "
    "or with `lengths`, in words, the root not counted"
)
_MASK_HINT = "Lengths do not count the root. With `mask` in their place, that does not matter"


def list_batch(
    file: InputFile,
    shapes: Mapping[str, Shape],
    read: Callable[[str], np.ndarray],
    slices: Callable[[str], Iterator[np.ndarray]],
    root_diagonal: bool,
) -> Listing | None:
    """None if the arrays are no batch. `slices` streams an array along its first axis."""
    path = file.path
    names = {key.lower(): key for key in shapes if key.lower() in NAMES}
    batches = [key for key, shape in shapes.items() if len(shape) == 3]
    has_sizes = bool(names.keys() & {"mask", "lengths"})
    if names.get("scores") not in batches or not has_sizes:
        if names.get("scores") in batches or (
            batches and all(len(shapes[k]) != 2 for k in shapes if k not in names)
        ):
            lack = "under another name" if has_sizes else "with no lengths or mask"
            raise InputError(
                f"{path}: {batches[0]!r}, of shape {shapes[batches[0]]}, is a padded batch {lack}. "
                f"{_HOW_TO_BATCH}"
            )
        if "lengths" in names and len(shapes[names["lengths"]]) != 2:
            raise InputError(f"{path}: has `lengths`, but no three-dimensional `scores`. {_HOW_TO_BATCH}")
        return None
    scores = names.pop("scores")
    given = {name: read(key) for name, key in names.items()}
    try:
        padding = Padding(shapes[scores], given.get("lengths"), given.get("mask"), root_diagonal)
        keys = (
            checked_ids(given["ids"], len(padding.lengths))
            if "ids" in given
            else [None] * len(padding.lengths)
        )
        doubt = None if "mask" in given else padding.doubt(slices(scores))
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from None

    def records() -> Records:
        for index, padded in enumerate(slices(scores)):
            yield index, padding.cut(index, padded)

    ignored = ", ".join(key for key in shapes if key not in (scores, *names.values()))
    notes = [f"a batch has {', '.join(NAMES)}, so these arrays are ignored: {ignored}"] if ignored else []
    return Listing([file], keys, records, from_array, notes, doubt)


def checked_ids(ids: np.ndarray, n_sentences: int) -> list[str | None]:
    if ids.shape != (n_sentences,) or ids.dtype.kind not in "USiu":
        raise InputError(
            f"`ids` must hold {n_sentences:,} strings or integers, not {ids.dtype} of shape {ids.shape}"
        )
    return [
        name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)
        for name in ids.tolist()
    ]


class Padding:
    """How much of each of a batch's matrices is real."""

    def __init__(
        self, shape: Shape, lengths: np.ndarray | None, mask: np.ndarray | None, root_diagonal: bool
    ) -> None:
        n_sentences, rows, columns = shape
        if columns - rows not in (0, 1):
            raise InputError(f"`scores` has shape {shape}, not (sentences, size, size)")
        if columns > MAX_PADDED_SIZE or n_sentences > MAX_BATCH:
            raise InputError(
                f"`scores` has shape {shape}, "
                f"and the limit is {MAX_BATCH:,} sentences padded to {MAX_PADDED_SIZE:,}"
            )
        self._root_columns = 0 if root_diagonal and rows == columns else 1
        self._root_rows = self._root_columns - (columns - rows)
        self._room = columns - self._root_columns
        if mask is not None:
            self.lengths = self._from_mask(mask, n_sentences)
            # Beside a mask, lengths may count the root or not. Any others belong to another batch.
            if lengths is not None and not any(
                np.array_equal(lengths, self.lengths + root) for root in (0, 1)
            ):
                raise InputError("`lengths` and `mask` disagree. Keep only one")
        else:
            self.lengths = (
                np.full(n_sentences, self._room) if lengths is None else self._checked(lengths, n_sentences)
            )

    def cut(self, index: int, padded: np.ndarray) -> np.ndarray | int:
        n_words = int(self.lengths[index])
        return (
            n_words
            if length_fault(n_words)
            else padded[: n_words + self._root_rows, : n_words + self._root_columns]
        )

    def doubt(self, slices: Iterator[np.ndarray]) -> str | None:
        """Lengths that count the root add a word. Refuses them if that shows, and warns if it cannot."""
        is_phantom = False
        for n_words, padded in zip(self.lengths.tolist(), slices, strict=False):
            if n_words > 2 and padded.dtype.kind not in "USbc":
                values = as_floats(
                    padded[: n_words + self._root_rows + 1, : n_words + self._root_columns + 1]
                )
                is_phantom = _ends_in_padding(
                    values[: n_words + self._root_rows, : n_words + self._root_columns]
                )
                if not is_phantom and (n_words == self._room or _ends_in_padding(values)):
                    return None
                if not is_phantom:
                    break
        if is_phantom:
            raise InputError(f"every sentence's last word looks like padding. {_MASK_HINT}")
        if self.lengths.min(initial=2) < 2 or not 0 < self.lengths.max(initial=0) < self._room:
            return None
        return (
            "the padding holds scores too, so `lengths` cannot be checked. If they count the root, "
            "as most parsers' do, every sentence has gained a word. Save `mask` in their place"
        )

    def _checked(self, lengths: np.ndarray, n_sentences: int) -> np.ndarray:
        if lengths.shape != (n_sentences,):
            raise InputError(
                f"`lengths` has shape {lengths.shape}, but `scores` has {n_sentences:,} sentences"
            )
        if lengths.dtype.kind not in "iuf":
            raise InputError(f"`lengths` must hold whole numbers, not {lengths.dtype}")
        bad = np.flatnonzero(~np.isfinite(lengths) | (lengths != np.floor(lengths)) | (lengths < 0))
        if len(bad):
            raise InputError(f"lengths[{bad[0]}] is {lengths[bad[0]]}, which is not a number of words")
        bad = np.flatnonzero(lengths.astype(np.float64) > self._room)
        if len(bad):
            raise InputError(
                f"lengths[{bad[0]}] is {lengths[bad[0]]}, but `scores` has room for {self._room} words. "
                f'{_MASK_HINT}. If the root\'s arcs lie on the diagonal, set layout = "root-diagonal"'
            )
        return lengths.astype(np.int64)

    def _from_mask(self, mask: np.ndarray, n_sentences: int) -> np.ndarray:
        if mask.shape not in [(n_sentences, self._room + root) for root in (0, self._root_columns)]:
            raise InputError(
                f"`mask` has shape {mask.shape}, not ({n_sentences}, {self._room + self._root_columns})"
            )
        if mask.dtype.kind not in "biuf" or not ((mask == 0) | (mask == 1)).all():
            raise InputError("`mask` must hold true for real words and false for padding, or 1 and 0")
        words = mask[:, mask.shape[1] - self._room :].astype(bool)
        bad = np.flatnonzero((words[:, 1:] > words[:, :-1]).any(axis=1))
        if len(bad):
            raise InputError(
                f"mask[{bad[0]}] is true after a false place. It must be true for all real words, "
                "punctuation included, and they must come first. If it marks the padding, invert it"
            )
        return words.sum(axis=1)


def _ends_in_padding(values: np.ndarray) -> bool:
    """Whether the last word has no arc, or the same score on every arc while other words' scores vary."""

    def distinct(scores: np.ndarray) -> int:
        return len(np.unique(scores[np.isfinite(scores)]))

    last = distinct(np.concatenate([values[-1, :-1], values[:-1, -1]]))
    return last == 0 or (last == 1 and distinct(values[:-1, :-1]) > len(values))
