"""`count_batch`: a model's tensors in, a DataFrame out."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from localopt.datasets.base import distinct_ids
from localopt.datasets.decoding import Decoding, Source, Values
from localopt.datasets.formats.batches import Padding, checked_ids
from localopt.datasets.formats.listing import from_array
from localopt.datasets.layout import CHOICES, Layout, Reading, settle
from localopt.datasets.oddities import SIGN, warnings_of
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.runner.in_process import sentence_table
from localopt.runner.trials import default_setup, schema
from localopt.signals import interruptible
from localopt.store.tables import as_frame
from localopt.trees.counting.count import checked_budget
from localopt.trees.counting.tally import DEFAULT_MAX_STATES, DEFAULT_PRECISION
from localopt.trees.heads import as_tree

_SOURCE = Path("scores")
_CALLER = 4
"""A warning's stack level: past a helper, `count_batch` and its decorator."""


@interruptible
def count_batch(
    scores: Any,
    lengths: Any = None,
    mask: Any = None,
    layout: Layout = "dependent-head",
    *,
    values: Values = "log",
    forbidden_below: float | None = None,
    gold: Any = None,
    ids: Any = None,
    max_states: int = DEFAULT_MAX_STATES,
    single_root: bool = False,
    seed: int = 0,
    precision: float = DEFAULT_PRECISION,
) -> pd.DataFrame:
    """Count the local optima of a batch of sentences, in this process.

    Arrays may be NumPy's, PyTorch's or JAX's, with gradients, in bfloat16 or on a GPU. None is modified.

    Args:
        scores: A padded array of shape (sentences, size, size), or a list of matrices.
        lengths: Of shape (sentences,), in words. The root is not counted.
        mask: Instead of `lengths`: of shape (sentences, size), true for words. The root's place is ignored.
        layout: "dependent-head" for `scores[sentence, dependent, head]`, as biaffine parsers have it;
            "head-dependent"; or "root-diagonal" for torch-struct's.
        values: "log", or "probability", where 0 forbids an arc.
        forbidden_below: Forbids the arcs that score less.
        gold: Each sentence's gold heads, padded or not: a head per word, or with the root's place in front.
        ids: Each sentence's id. By default, its position.
        max_states, single_root, seed, precision: As for `count_optima`.

    Returns:
        A row per sentence, with the columns of a run's sentence table. A bad matrix has the status "failed".
    """
    budget = checked_budget(max_states, precision, seed)
    if layout not in get_args(Layout)[1:]:
        raise InputError(f"layout must be one of{CHOICES}")
    if values not in get_args(Values):
        raise InputError(f'values must be "log" or "probability", not {values!r}')
    matrices = _cut(scores, as_numpy(lengths), as_numpy(mask), layout == "root-diagonal")
    names = [None] * len(matrices) if ids is None else checked_ids(np.asarray(as_numpy(ids)), len(matrices))
    sentences = _decode(
        matrices,
        distinct_ids([n or str(p) for p, n in enumerate(names)]),
        Decoding(layout, values, forbidden_below),
    )
    if gold is not None:
        _attach(sentences, gold, _room(scores, layout))
    setup = default_setup(schema()) | {"count.single_root": bool(single_root), "seed": budget.seed}
    setup |= {"count.max_states": budget.max_states, "count.precision": budget.precision}
    return as_frame(sentence_table(sentences, setup, "batch", False, gold is not None))


def as_numpy(tensor: Any) -> Any:
    """Goes by a tensor's methods, so that no framework is imported."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        return (
            tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
        ).numpy()
    try:
        return None if tensor is None else np.asanyarray(tensor)
    except (ValueError, TypeError) as error:
        raise InputError(f"not an array of numbers: {error}") from None


def _cut(scores: Any, lengths: np.ndarray | None, mask: np.ndarray | None, root_diagonal: bool) -> list[Any]:
    if isinstance(scores, list | tuple):
        matrices = list(map(as_numpy, scores))
        if (lengths is None and mask is None) or not matrices:
            return matrices
        if len({matrix.shape for matrix in matrices}) > 1:
            raise InputError("matrices of different sizes are not padded, and so take no `lengths` or `mask`")
        scores = matrices
    batch = as_numpy(scores)
    if batch is None or batch.ndim != 3:
        raise InputError(
            "scores must have the shape (sentences, size, size), or be a list of matrices, "
            f"not {np.shape(batch)}"
        )
    padding = Padding(batch.shape, lengths, mask, root_diagonal)
    if lengths is not None and mask is None and (doubt := padding.doubt(iter(batch))):
        warnings.warn(doubt, stacklevel=_CALLER)
    return [padding.cut(index, padded) for index, padded in enumerate(batch)]


def _decode(matrices: list[Any], ids: list[str], decoding: Decoding) -> list[Sentence]:
    shapes = [np.shape(matrix) for matrix in matrices]
    no_root_row = 2 * sum(len(shape) == 2 and shape[1] == shape[0] + 1 for shape in shapes) > len(shapes)
    source = Source(_SOURCE, from_array, Reading(decoding.layout, no_root_row), False, "")
    sentences = decoding.sentences(
        np.arange(len(ids)),
        [(*pair, None) for pair in zip(ids, [source] * len(ids), matrices, strict=True)],
        None,
    )
    if sentences:
        findings = np.array([sentence.findings for sentence in sentences])
        settle(_SOURCE, decoding.layout, findings[:, SIGN].astype(int), ids)
        for message in warnings_of(findings):
            warnings.warn(message, stacklevel=_CALLER)
    return sentences


def _room(scores: Any, layout: Layout) -> int | None:
    """How many words a padded batch has room for."""
    return None if isinstance(scores, list | tuple) else int(scores.shape[-1]) - (layout != "root-diagonal")


def _attach(sentences: Sequence[Sentence], gold: Any, room: int | None) -> None:
    trees = list(map(as_numpy, gold if isinstance(gold, list | tuple) else as_numpy(gold)))
    if len(trees) != len(sentences):
        raise InputError(f"gold has {len(trees):,} trees, but there are {len(sentences):,} sentences")
    is_padded = len({np.shape(tree) for tree in trees}) == 1
    longest = max((sentence.n_words or 0 for sentence in sentences), default=0)
    for sentence, tree in zip(sentences, trees, strict=True):
        if sentence.error or tree is None:
            continue
        sizes = [room or longest, longest] if is_padded else [sentence.n_words or 0]
        first = next(
            (len(tree) - size for size in sizes if np.ndim(tree) == 1 and len(tree) - size in (0, 1)), None
        )
        try:
            if first is None:
                raise InputError(f"its shape is {np.shape(tree)}, for {sizes[0]} words and perhaps the root")
            sentence.gold = as_tree(
                np.array([-1, *tree[first : first + (sentence.n_words or 0)].tolist()]), sentence.n_words
            )
        except InputError as error:
            raise InputError(f"gold, sentence {sentence.sentence_id}: {error}") from None
