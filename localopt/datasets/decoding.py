"""From records to a sentence's arrays. A fault of one record fails its sentence, and no other."""

from typing import Any

import numpy as np

from localopt.datasets.arcs import Layout, as_float_matrix, check_shape, n_words_in
from localopt.datasets.formats.records import MAX_CELLS, Entries, Padded, TooLarge, Unusable, is_too_large
from localopt.datasets.padding import cut_to
from localopt.errors import BadSentence, InputError
from localopt.trees.matrix import EXACT_FLOAT_LIMIT
from localopt.trees.problem import Axes


def matrix_of(record: Any) -> np.ndarray:
    """A record of arcs as a matrix of floats. In a long table, an arc that has no row is forbidden."""
    if isinstance(record, Unusable):
        raise BadSentence(record.fault)
    if isinstance(record, TooLarge):
        check_shape(record.shape)
        raise BadSentence("the scores must be integers or floats")
    if not isinstance(record, Entries):
        return as_float_matrix(record)
    size = int(record.indices.max()) + 1
    check_shape((size, size))
    without_row = np.setdiff1d(np.arange(1, size), record.indices[1])
    if len(without_row):
        raise BadSentence(
            f"no row has the dependent {without_row[0]}, though the words count up to {size - 1}. A row of "
            "totals, a misspelt id or a missing file does that"
        )
    return as_float_matrix(record.as_array(size, absent=-np.inf))


def length_of(record: Any, layout: Layout) -> int | None:
    """The number of words that a record of arcs is for, if its shape says so."""
    if isinstance(record, Entries):
        size = record.indices.max() + 1
        shape = (int(size), int(size)) if size < EXACT_FLOAT_LIMIT else ()
    else:
        shape = getattr(record, "shape", ())
    return n_words_in(shape, layout)


def further_array(name: str, record: Any, axes: Axes | None, n_words: int) -> np.ndarray:
    """One of a sentence's arrays beside its arcs. In a long table, an entry that has no row is 0.

    Raises:
        BadSentence: For a fault of this array.
        InputError: If it is another sentence's.
    """
    size = n_words + 1
    if isinstance(record, Unusable):
        raise BadSentence(record.fault)
    rank = len(record.indices) if isinstance(record, Entries) else len(axes.names) if axes else 0
    if is_too_large((size,) * rank) or (isinstance(record, TooLarge) and not axes):
        longest = f"{int(MAX_CELLS ** (1 / rank) - 0.5):,} words" if rank else f"{MAX_CELLS:,} numbers"
        raise BadSentence(f"the sentence has {n_words:,} words, and the limit for the {name} is {longest}")
    if isinstance(record, Entries):
        if record.indices.max(initial=0) > n_words:
            raise InputError(
                f"the {name} have a row for word {record.indices.max():g}, but the arcs are those of "
                f"{n_words:,} words"
            )
        return record.as_array(size, absent=0.0)
    values = cut_to(record.values, size) if isinstance(record, Padded) else record
    if axes and values.shape != (size,) * rank:
        raise InputError(
            f"the {name} have the shape {values.shape}, but the arcs are those of {n_words:,} words and the "
            f"root, which need {(size,) * rank}"
        )
    return np.array(values)
