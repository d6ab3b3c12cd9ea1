"""The public function on a batch: a model's tensors in, a DataFrame out."""

import warnings
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from localopt.config.counting import setup_of
from localopt.datasets.batch import BatchDataset, BatchParts
from localopt.datasets.decoding import Decoding, Values
from localopt.datasets.inputs import Inputs
from localopt.errors import InputError
from localopt.runner.memory_run import sentences_of
from localopt.runner.trials import default_setup, list_inputs, new_trial, schema
from localopt.signals import interruptible
from localopt.store.results import ResultStore
from localopt.trees.counts import DEFAULT_MAX_STATES, DEFAULT_PRECISION, checked_budget
from localopt.trees.layouts import StatedLayout, check_layout
from localopt.trees.problem import Rules
from localopt.trees.second_order.parts import SiblingLayout

_CALLER = 3
"""A warning's stack level: past `count_batch` and its decorator."""
_ASSUMED_LAYOUT = (
    'count_batch assumes layout="dependent-head", that is scores[sentence, dependent, head], whereas '
    'count_optima assumes "head-dependent". Pass `layout` to say which your scores have'
)


@interruptible
def count_batch(
    scores: Any,
    lengths: Any = None,
    mask: Any = None,
    layout: StatedLayout | None = None,
    *,
    values: Values = "log",
    forbidden_below: float | None = None,
    gold: Any = None,
    ids: Any = None,
    max_states: int = DEFAULT_MAX_STATES,
    single_root: bool = False,
    seed: int = 0,
    precision: float = DEFAULT_PRECISION,
    siblings: Any = None,
    grandparents: Any = None,
    sibling_layout: SiblingLayout = "head-left-right",
) -> pd.DataFrame:
    """Count the local optima of a batch of sentences, in this process.

    Arrays may be NumPy's, PyTorch's or JAX's, with gradients, in bfloat16 or on a GPU. None is modified.

    Args:
        scores: A padded array of shape (sentences, size, size), or a list of matrices.
        lengths: Of shape (sentences,), in words. The root is not counted.
        mask: Instead of `lengths`: of shape (sentences, size), true for words. The root's place is ignored.
        layout: "dependent-head" for `scores[sentence, dependent, head]`, as biaffine parsers have it;
            "head-dependent"; or "root-diagonal" for torch-struct's. If it is left out, the first is assumed,
            with a warning.
        values: "log", or "probability", where 0 forbids an arc.
        forbidden_below: Forbids the arcs that score less.
        gold: Each sentence's gold heads, padded or not: a head per word, or with the root's place in front.
        ids: Each sentence's id. By default, its position.
        max_states, single_root, seed, precision: As for `count_optima`.
        siblings, grandparents: Second-order parts: padded arrays of shape (sentences, size, size, size), or
            lists of arrays. They and `sibling_layout` are as in `SecondOrder`.

    Returns:
        A row per sentence, with the columns of a run's sentence table. A bad matrix has the status "failed".
    """
    rules = Rules(bool(single_root), checked_budget(max_states, precision, seed))
    if layout is None:
        warnings.warn(_ASSUMED_LAYOUT, stacklevel=_CALLER)
        layout = "dependent-head"
    check_layout(layout)
    if values not in get_args(Values):
        raise InputError(f'values must be "log" or "probability", not {values!r}')
    has_parts = siblings is not None or grandparents is not None
    if has_parts and values == "probability":
        raise InputError("second-order parts are added to the arcs, so these must be log scores")
    parts = BatchParts(siblings, grandparents, sibling_layout) if has_parts else None
    dataset = BatchDataset(scores, lengths, mask, Decoding(layout, values, forbidden_below), gold, ids, parts)
    inputs = Inputs(Path())
    trial = new_trial("batch", dataset, default_setup(schema()) | setup_of(rules), inputs)
    list_inputs([trial], inputs)
    sentences = sentences_of(trial, ResultStore(None))
    for message in trial.record.warnings:
        warnings.warn(message, stacklevel=_CALLER)
    return sentences
