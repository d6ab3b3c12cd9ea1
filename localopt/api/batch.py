"""The public functions on a batch: a model's tensors in, and a DataFrame or its summary out."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from localopt.analysis.schemas import measured_columns
from localopt.config.rules import setup_of
from localopt.datasets.arcs import Layout, Nan, Values, checked_format
from localopt.datasets.batch import Batch, given_parts
from localopt.datasets.checks import refuse_root_penalty, warnings_of
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.garbage import collector_paused
from localopt.measures import count_rows
from localopt.measures.base import PROBLEM, Measure, Setup, as_array
from localopt.measures.registry import DECODING, MEASURES, READING, measures_for, measures_shown
from localopt.signals import interruptible
from localopt.store.tables import as_frame
from localopt.trees.climbs import MAX_RESTARTS
from localopt.trees.counts import AT_LEAST, DEFAULT_MAX_STATES, DEFAULT_PRECISION, ESTIMATED, checked_budget
from localopt.trees.matrix import whole_number
from localopt.trees.problems import choose_problem
from localopt.trees.rules import DEFAULT_MAX_ROUNDS, Rules
from localopt.trees.second_order.parts import SiblingLayout

_CALLER = 4
"""A warning's stack level: past `count_batch` and its decorators."""
_NAME = "batch"


@interruptible
@collector_paused()
def count_batch(
    scores: Any,
    lengths: Any = None,
    mask: Any = None,
    layout: Layout = "auto",
    *,
    values: Values = "auto",
    forbidden_below: float | None = None,
    nan: Nan = "error",
    gold: Any = None,
    ids: Any = None,
    max_states: int = DEFAULT_MAX_STATES,
    single_root: bool = False,
    projective: bool = False,
    seed: int = 0,
    precision: float = DEFAULT_PRECISION,
    restarts: int = 0,
    root_moves: bool = True,
    max_rounds: int = DEFAULT_MAX_ROUNDS,
    siblings: Any = None,
    grandparents: Any = None,
    sibling_layout: SiblingLayout | None = None,
) -> pd.DataFrame:
    """Count the local optima of a batch of sentences, in this process.

    Arrays may be NumPy's, PyTorch's or JAX's, with gradients, in bfloat16 or on a GPU. None is modified.

    Args:
        scores: A padded array of shape (sentences, size, size), or a list of matrices.
        lengths: Of shape (sentences,), in words. The root is not counted. A padded array needs this or
            `mask`.
        mask: Of shape (sentences, size), true for words. The root's place may be true or false throughout.
        layout, values, forbidden_below, nan: As for `count_optima`. Biaffine parsers have "dependent-head".
        gold: Each sentence's gold heads, padded or not: a head per word, or with the root's place in front.
        ids: Each sentence's id. By default, its position. An id that comes again with the same scores, as
            from a sampler for several GPUs, gets no second row.
        max_states, single_root, projective, seed, precision: As for `count_optima`.
        restarts: Also make so many climbs in each sentence, for the columns of the search.
        root_moves: As for `decode`.
        max_rounds: As for `best_tree`.
        siblings, grandparents: Second-order parts: padded arrays of shape (sentences, size, size, size), or
            lists of arrays. They and `sibling_layout` are as in `SecondOrder`.

    Returns:
        A row per sentence, with the columns of a run's sentence table. A bad matrix has the status "failed".
    """
    budget = checked_budget(max_states, precision, seed)
    max_rounds = whole_number("max_rounds", max_rounds, least=1)
    rules = Rules(bool(single_root), budget, bool(projective), bool(root_moves), max_rounds)
    restarts = whole_number("restarts", restarts, least=0, most=MAX_RESTARTS)
    batch = Batch(scores, lengths, mask, checked_format(layout, values, forbidden_below, nan), gold, ids)
    batch.fail_for_gold_faults()
    parts = given_parts(siblings, grandparents)
    if parts:
        batch.attach_parts(parts, sibling_layout)
    batch.drop_repeats()
    refuse_root_penalty(batch.checks, rules, "scores")
    for message in warnings_of(batch.checks, batch.format):
        warnings.warn(message, stacklevel=_CALLER)
    problem = choose_problem(parts, False, rules)
    setup = setup_of(rules) | {"count.enabled": True, "search.restarts": restarts, PROBLEM: problem}
    frame = _sentence_table(batch.sentences, setup, has_gold=gold is not None)
    frame.attrs["bound_is_proved"] = problem.bound_is_proved
    return frame


def _sentence_table(sentences: Sequence[Sentence], setup: Setup, has_gold: bool) -> pd.DataFrame:
    measures = [
        measure for measure in measures_for(setup, has_gold, has_text=False) if measure is not DECODING
    ]
    stored = {measure: _measured(measure, sentences, setup) for measure in measures if measure is not READING}
    columns = {"position": np.arange(len(sentences)), **READING.compute(sentences, setup)}
    n_words = np.array(
        [np.nan if sentence.n_words is None else sentence.n_words for sentence in sentences], float
    )
    is_sound = np.array([not sentence.error for sentence in sentences], bool)
    for measure, rows in stored.items():
        positions = rows["position"].to_numpy()
        if not np.array_equal(positions, np.flatnonzero(is_sound)):
            rows = rows.take(np.argsort(positions)[is_sound[np.sort(positions)]])
        columns = {**measure.finish(measure.aligned(rows, is_sound), n_words, setup[PROBLEM]), **columns}
    shown = measures_shown([measure.name for measure in measures], has_gold)
    table = dict.fromkeys(("dataset", "trial"), pa.repeat(_NAME, len(sentences)))
    for name, kind in measured_columns(shown, False, has_gold)["sentences"].items():
        table[name] = as_array(columns[name], kind) if name in columns else pa.nulls(len(sentences), kind)
    return as_frame(pa.table(table))


def _measured(measure: Measure, sentences: Sequence[Sentence], setup: Setup) -> pa.Table:
    """The stored rows of the sentences that are sound, in any order.

    One that cannot be measured is failed.
    """
    sound = [sentence for sentence in sentences if not sentence.error]
    if not sound:
        return measure.no_rows()
    rows, _, failed = measure.run_on_each(sound, setup, deadline=math.inf)
    for position, reason in failed:
        sentences[position].fail(reason)
    return rows


def summarise(frame: pd.DataFrame) -> dict[str, float]:
    """Give the summary of some sentences as numbers, such as a logger takes.

    Args:
        frame: What `count_batch` gave, or several such frames in one.

    Returns:
        The row that a run's summary would have, with NaN where that is null.
    """
    if not isinstance(frame, pd.DataFrame) or not {"status", "n_words", "optima", "bound"} <= set(frame):
        raise InputError("summarise takes a DataFrame that count_batch gave")
    sound = frame[frame.status != count_rows.FAILED]
    numbers = sound.select_dtypes(["number", "bool"])
    columns = {name: column.to_numpy(float, na_value=np.nan) for name, column in numbers.items()}
    is_above, is_proved = columns["optima"] > columns["bound"], frame.attrs.get("bound_is_proved", False)
    columns |= {"is_estimate": (sound.status == ESTIMATED).to_numpy(), "breaks_bound": is_above & is_proved}
    columns |= {
        "is_lower_bound": (sound.status == AT_LEAST).to_numpy(),
        "is_above_line": is_above & (not is_proved),
    }
    row: dict[str, float] = {"sentences": len(frame), "failed": len(frame) - len(sound)}
    for measure in (measure for measure in MEASURES if columns.keys() >= set(measure.summarised)):
        names = [
            name for name in measure.summary_columns if name in frame or name not in measure.gold_columns
        ]
        summarised = measure.summarise(columns)
        row |= {
            name: math.nan if summarised.get(name) is None else np.asarray(summarised[name]).item()
            for name in names
        }
    return row
