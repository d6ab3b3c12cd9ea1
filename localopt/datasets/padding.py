"""This module cuts the padding off the arrays of a padded batch, whatever their number of axes.

If padding were mistaken for words, the numbers of local optima would be plausible but wrong.
"""

from typing import Any

import numpy as np

from localopt.datasets.formats.records import Padded, cut_to, without_last_words
from localopt.errors import InputError
from localopt.trees.matrix import as_floats

_MASK_HINT = "Lengths do not count the root. With `mask` in their place, that does not matter"

UNCONFIRMED_LENGTHS = (
    "no sentence fills the batch's width and the padding holds scores too, so nothing shows whether "
    "`lengths` count the root, as most parsers' do. Give `mask` in their place, which is true for real words"
)


class Padding:
    """Cuts the padding off the score arrays of one file or batch, and checks their masks and lengths.

    A sentence's length must count only its words. This class also looks for signs that the user's lengths are
    one too high, because they count the root as well.
    """

    def __init__(self, are_arcs: bool, root_diagonal: bool = False, are_relations: bool = False) -> None:
        self._are_arcs, self._root_diagonal = are_arcs, root_diagonal
        self._is_like_arcs = are_arcs or are_relations
        self._root_flag: Any = None
        self._has_lengths = self._lengths_are_confirmed = False
        self._last_words_are_padding: bool | None = None

    def cut(self, padded: Padded) -> np.ndarray | Padded:
        """Cut the padding off one sentence's array, using the mask or the length that `padded` holds with it.

        If `padded` has no mask and no length, it is returned unchanged, to be cut once the length is known.
        """
        values, mask, length, place = padded
        if mask is None and length is None:
            return padded
        room = self._room(values.shape)
        if mask is None:
            n_words = _checked_length(length, room, place)
            self._note_length(values, n_words, room)
        else:
            n_words = self._words_in(mask, room, place)
            # Beside a mask, lengths may count the root or not. Any others belong to another batch.
            if length is not None and length not in (n_words, n_words + 1):
                raise InputError(f"lengths{place} and mask{place} disagree. Keep only one")
        return self._shortened(values, room - n_words)

    @property
    def needs_every_sentence(self) -> bool:
        """Whether more of a padded batch's sentences must be examined to validate the user's `lengths`.

        The lengths might be one too high, because they count the root. Any sentence's padding may show
        whether they do. So while this is true, the caller must pass every sentence to `cut`, and skip none.
        """
        return self._has_lengths and not (
            self._lengths_are_confirmed and self._last_words_are_padding is False
        )

    def lengths_are_sure(self) -> bool:
        """Return False if the user's sentence lengths for a padded batch might be one too high, else True.

        A length should count only the words, but many parsers count the root too. If the padding shows that
        this mistake was made, InputError is raised. A batch with a mask needs no lengths, and gives True.

        Call this only after every array of the batch has been passed to `cut`, which gathers the evidence.
        """
        if self._last_words_are_padding:
            raise InputError(f"every sentence's last word looks like padding. {_MASK_HINT}")
        return self._lengths_are_confirmed or not self._has_lengths

    def _room(self, shape: tuple[int, ...]) -> int:
        """Return the largest number of words that a padded array of this shape can hold."""
        is_matrix = len(shape) >= 2 and shape[1] - shape[0] in (0, 1)
        if not shape or (self._are_arcs and not (is_matrix and len(shape) == 2)):
            raise InputError(f"a padded sentence's scores have the shape {shape}, not (size, size)")
        if self._is_like_arcs and not is_matrix:
            raise InputError(
                f"a padded sentence's relations have the shape {shape}. Their first two axes must be those "
                "of the arcs, and an axis with a score for each relation must come last"
            )
        has_no_root = self._is_like_arcs and (self._root_diagonal or shape[1] > shape[0])
        return shape[0] if has_no_root else shape[0] - 1

    def _shortened(self, values: np.ndarray, n_spare: int) -> np.ndarray:
        """Return a sentence's array with its last `n_spare` words cut off."""
        if self._is_like_arcs:
            return without_last_words(values, n_spare)
        return cut_to(values, len(values) - n_spare)

    def _words_in(self, mask: Any, room: int, place: str) -> int:
        """Return the number of real words in a sentence's padding mask. Raise InputError if it is invalid."""
        if not isinstance(mask, list) or len(mask) not in (room, room + 1):
            raise InputError(f"mask{place} should have {room + 1} places, one for the root and each word")
        if mask.count(0) + mask.count(1) < len(mask):
            raise InputError("`mask` must hold true for real words and false for padding, or 1 and 0")
        words = mask[len(mask) - room :]
        n_words = words.count(1)
        if 0 in words[:n_words]:
            raise InputError(
                f"mask{place} is true after a false place. It must be true for all real words, punctuation "
                "included, and the padding must come last. If it marks the padding, invert it"
            )
        if n_words and len(mask) > room:
            if self._root_flag not in (None, mask[0]):
                raise InputError(
                    f"mask{place} differs from the masks before it in its first place, which is the root's. "
                    "That happens when the padding is on the left. Move it to the right"
                )
            self._root_flag = mask[0]
        return int(n_words)

    def _note_length(self, values: np.ndarray, n_words: int, room: int) -> None:
        """Collect evidence from one padded matrix on whether the batch's lengths wrongly count the root.

        `values` is the matrix, and `room` is the most words that it can hold. `n_words` is the length that
        the user gave for the sentence.
        """
        # The lengths exclude the root if a sentence fills its matrix, or if the padding begins right after
        # word `n_words`.
        self._has_lengths = self._are_arcs
        self._lengths_are_confirmed |= n_words == room
        if not self.needs_every_sentence:
            return
        if n_words < room and self._padding_begins_after(values, n_words, room):
            self._lengths_are_confirmed = True
        if n_words > 2 and self._last_words_are_padding is not False:
            self._last_words_are_padding = self._padding_begins_after(values, n_words - 1, room)

    def _padding_begins_after(self, values: np.ndarray, n_words: int, room: int) -> bool:
        """Return whether word `n_words + 1` of a matrix looks like padding, while word `n_words` does not."""
        with_the_next = self._shortened(values, room - n_words - 1)
        return (
            n_words > 1 and _ends_in_padding(with_the_next) and not _ends_in_padding(with_the_next[:-1, :-1])
        )


def _checked_length(length: Any, room: int, place: str) -> int:
    if type(length) not in (int, float) or not (length >= 0 and float(length).is_integer()):
        raise InputError(f"lengths{place} is {length}, which is not a number of words")
    if length > room:
        raise InputError(
            f"lengths{place} is {length}, but `scores` has room for {room} words. {_MASK_HINT}. "
            'If the root\'s arcs lie on the diagonal, set layout = "root-diagonal"'
        )
    return int(length)


def _ends_in_padding(array: np.ndarray) -> bool:
    """Return whether a matrix's last word looks like padding: its row and column hold a single value."""
    # NaN is treated as -inf. The arc from the last word to the root may be masked. So of the two cells
    # between that word and the root, only the higher is compared.
    values = as_floats(array)
    values[np.isnan(values)] = -np.inf
    with_the_root = max(values[-1, 0], values[0, -1])
    return bool((values[-1, 1:-1] == with_the_root).all() and (values[1:-1, -1] == with_the_root).all())
