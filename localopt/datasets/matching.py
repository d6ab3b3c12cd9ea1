"""This module pairs a dataset's sentences with their gold trees, or with arrays such as sibling scores.

A wrong pairing would give plausible but wrong results, so sentences are paired by id if possible. They are
paired by position only if the user asks for that, or if a different order would have shown up as a mismatch
in the sentences' lengths.
"""

import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from localopt.datasets.formats.records import Entries, Padded, Record
from localopt.datasets.masks import HIGHEST_MASK
from localopt.errors import InputError
from localopt.wording import plural

MatchBy = Literal["auto", "position"]

ABSENT = -1
"""The index that means "not found" when a sentence is looked up in another input, such as a treebank."""

SORTING_HINT = (
    "Parsers sort sentences by length, so the scores may be in another order. Save each sentence's sent_id "
    "with them: as its key, or as the array `ids` of a padded batch"
)

_LEAST_ORDERS = 1000
"""A threshold for trusting that two files list their sentences in the same order, judging by length alone.

The files must have the same sequence of sentence lengths. If some lengths repeat, that could happen by
chance. So the chance that a random shuffle leaves the sequence unchanged must be below 1 in this number.
"""

_HALF_PRECISION = 2**-7
"""The relative tolerance for comparing two sentences' scores, to decide whether one duplicates the other.

It is the largest relative step between numbers in bfloat16, the coarser of the half-precision types.
"""

_AS_A_FLOAT = re.compile(r"([0-9]+)[.,]0+")
_NUMBERED = re.compile(r"(\D*)([0-9]{1,12})")


class IdList(NamedTuple):
    """The name and the sentence ids of an input, for matching its sentences with those of another input."""

    name: str
    ids: Sequence[str | None]
    """Each sentence's id, or None where the input has none for it."""
    first_copies: Sequence[int] = ()
    """For each sentence, the index of its first identical copy in the input: A, B, A gives [0, 1, 0].

    It is empty if the input was not searched for duplicates.
    """


class Match(NamedTuple):
    """The result of pairing a dataset's sentences with the items of another input, such as a treebank."""

    indices: np.ndarray
    """For each sentence of a dataset, its index in the input that it was paired with, such as a treebank.

    The index is -1 if that input lacks the sentence.
    """
    by_position: bool


def match(sentences: IdList, others: IdList, by: MatchBy = "auto", may_lack: bool = False) -> Match:
    """Find each of `sentences` in another input, such as a treebank, by id or else by position.

    If ids are used, the other input may have additional sentences. Raises InputError if neither way works.

    Args:
        sentences: The name and sentence ids of the input that has the arc scores.
        others: The name and sentence ids of the other input.
        by: "auto" to try ids first, or "position" to ignore them.
        may_lack: Whether the other input may leave sentences out. If so, ids are always used.
    """
    known = set(others.ids) - {None}
    ids = [name if name in known else _as_whole_number(name) for name in sentences.ids]
    if may_lack or (by == "auto" and all(name in known for name in ids)):
        return Match(_by_id(sentences._replace(ids=ids), others), by_position=False)

    if by == "auto":
        numbers = _numbering(ids) if len(ids) == len(others.ids) else None
        # Ids that count from 0 beside others that count from 1 are the one harmless way to overlap.
        if not (numbers is not None and _numbering(others.ids) == sorted(numbers)):
            _refuse_moved_ids(sentences._replace(ids=ids), others)
        if numbers is not None:
            return Match(np.array(numbers), by_position=True)
    if len(ids) != len(others.ids):
        stranger = next((name for name in ids if name is not None and name not in known), None)
        lack = f"it lacks the id {stranger!r}" if stranger and known else "one of the two has no ids"
        raise InputError(
            f"{others.name}: it has {plural(len(others.ids), 'sentence')}, and {sentences.name} has "
            f"{len(ids):,}, so they cannot be matched by position"
            + (f". They cannot be matched by id either, since {lack}" if by == "auto" else "")
        )
    return Match(np.arange(len(ids)), by_position=True)


def lengths_show_the_order(lengths: Sequence[int] | np.ndarray) -> bool:
    """Return whether shuffling the sentences would almost surely change this sequence of their lengths.

    For example, that is true of [5, 9, 7], but not of [5, 5, 5]. If it is true, two files that both have
    these lengths can safely be paired by position.
    """
    times = Counter(np.asarray(lengths).tolist()).values()
    if all(number == 1 for number in times):
        return True
    steps = np.diff(lengths)
    if (steps >= 0).all() or (steps <= 0).all():  # Sorted lengths stay the same if a parser sorts by length.
        return False
    log_orders = math.lgamma(len(lengths) + 1) - sum(math.lgamma(number + 1) for number in times)
    return log_orders > math.log(_LEAST_ORDERS)


def unsure_order(first: str, second: str) -> InputError:
    """Return an error saying that the inputs `first` and `second` may order their sentences differently."""
    return InputError(
        f"{first} and {second} do not have the same ids, and the sentences' lengths cannot show whether they "
        'are in the same order. Give both the same ids or, if the order is the same, set match = "position" '
        "(or --match position)"
    )


def _as_whole_number(name: str | None) -> str | None:
    """Return an id such as "1.0" as "1", and any other id unchanged.

    pandas writes the id 1 as 1.0 once its column has been converted to floats.
    """
    return number[1] if name and (number := _AS_A_FLOAT.fullmatch(name)) else name


def _by_id(sentences: IdList, others: IdList) -> np.ndarray:
    """Return for each id in `sentences` the index of the same id in `others`, or -1 if it is not there.

    Raises InputError if an id belongs to several different sentences of `others`. Repeated ids are accepted
    if the two lists of ids are identical.
    """
    if list(sentences.ids) == list(others.ids):
        return np.arange(len(others.ids))
    distinct = sorted(set(others.first_copies)) or range(len(others.ids))
    times = Counter(others.ids[index] for index in distinct)
    index_of = {others.ids[index]: index for index in distinct}
    for name in sentences.ids:
        if times[name] > 1 and name is not None:
            raise InputError(
                f"{others.name}: the id {name!r} comes {times[name]} times with different content, and "
                f"{sentences.name} does not have the same ids in the same order, so the two cannot be matched"
            )
    return np.array([index_of.get(name, ABSENT) for name in sentences.ids], np.int64)


def _refuse_moved_ids(sentences: IdList, others: IdList) -> None:
    """Raise InputError if some sentence id is at one position in `sentences` and at another in `others`.

    The two inputs are then in different orders, and must not be paired by position.
    """
    index_of = {name: index for index, name in enumerate(others.ids) if name is not None}
    moved = [name for index, name in enumerate(sentences.ids) if name and index_of.get(name, index) != index]
    if moved:
        stranger = next(name for name in sentences.ids if name not in index_of)
        lack = (
            f"some sentences of {sentences.name} have no id" if stranger is None else f"it lacks {stranger!r}"
        )
        raise InputError(
            f"{others.name}: the ids in {sentences.name} contradict its order, as {moved[0]!r} stands in "
            f"another place, and they cannot be joined by id, since {lack}"
        )


def _numbering(ids: Sequence[str | None]) -> list[int] | None:
    """Convert numbered ids to positions from 0: for example, ["s2", "s1", "s3"] gives [1, 0, 2].

    Returns None unless the ids share a prefix, and their numbers run from 0 or 1 with no gaps or repeats.
    """
    found = [_NUMBERED.fullmatch(name or "") for name in ids]
    if len({match and match[1] for match in found}) != 1 or not found[0]:
        return None
    numbers = [int(match[2]) for match in found if match]
    first = min(numbers)
    is_whole = first <= 1 and sorted(numbers) == list(range(first, first + len(numbers)))
    return [number - first for number in numbers] if is_whole else None


class Repeats:
    """Detects sentences that occur a second time with the same id and scores.

    Such duplicates arise when a parser runs on several GPUs, and its data loader repeats sentences to fill
    the last batch.
    """

    def __init__(self) -> None:
        self._first_seen: dict[tuple[Hashable, tuple[int, ...], bytes], np.ndarray] = {}

    def is_repeat(self, sentence_id: Hashable, record: Record) -> bool:
        """Return whether an earlier call had the same sentence id and, up to rounding, the same scores.

        `record` holds the scores. They are remembered for later calls.
        """
        values, cells = record.values if isinstance(record, Padded) else record, b""
        if isinstance(record, Entries):
            order = np.lexsort(record.indices)
            values, cells = record.scores[order], record.indices[:, order].tobytes()
        if not isinstance(values, np.ndarray) or values.dtype.kind in "USOc":
            return False
        values = np.array(values, np.float64)
        first = self._first_seen.setdefault((sentence_id, values.shape, cells), values)
        if first is values:
            return False
        unmasked = np.abs(first[first > HIGHEST_MASK])
        typical = np.median(unmasked) if len(unmasked) else 0.0
        return bool(
            np.allclose(first, values, rtol=_HALF_PRECISION, atol=_HALF_PRECISION * typical, equal_nan=True)
        )


def distinct_ids(ids: list[str]) -> list[str]:
    """Return the ids with "#2", "#3" and so on added to repeated ones, so that tables can be joined by id."""
    taken = set(ids)
    if len(taken) == len(ids):
        return ids
    last_number: dict[str, int] = {}
    result = []
    for original in ids:
        name, number = original, last_number.get(original, 0) + 1
        if number > 1:
            while f"{original}#{number}" in taken:
                number += 1
            name = f"{original}#{number}"
            taken.add(name)
        last_number[original] = number
        result.append(name)
    return result
