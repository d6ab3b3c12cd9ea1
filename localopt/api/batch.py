"""The public functions that count the optima of a batch of a model's scores, and summarise the counts."""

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
"""The `stacklevel` that attributes a warning to the user's code, skipping `count_batch` and its decorators.
"""
_NAME = "batch"
"""The placeholder that fills the columns `dataset` and `trial` of the table that `count_batch` returns."""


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
    """Count the local optima of each sentence in a batch, in this process.

    The arrays may be NumPy's, PyTorch's or JAX's. They may have gradients, be in bfloat16, or be on a GPU.
    None of them is modified.

    Args:
        scores: The arc scores, as a padded array of shape (sentences, size, size) or as a list of matrices.
        lengths: Each sentence's number of words, not counting the root, in the shape (sentences,). A padded
            array needs either this or `mask`.
        mask: An array of shape (sentences, size) that is true for words and false for padding. The root's
            position may be true in every sentence, or false in every sentence.
        layout, values, forbidden_below, nan: How to read the matrices, as for `count_optima`. The layout of
            biaffine parsers is "dependent-head".
        gold: Each sentence's gold heads, padded or not. A sentence has one head for each word, and may have
            an entry for the root in front.
        ids: Each sentence's id, which by default is its position in the batch. If an id occurs again with the
            same scores, as can happen with a sampler for several GPUs, it gets no second row.
        max_states, single_root, projective, seed, precision: Which trees are allowed, and how their optima
            are counted or estimated, as for `count_optima`.
        restarts: How many climbs from random trees to make in each sentence. If it is above 0, the result
            also has the columns that describe search, such as `climb_success_rate`.
        root_moves: With `single_root`, whether a climb may also make another word the root's child.
        max_rounds: With second-order scores, the most rounds of dual decomposition to spend on proving that a
            tree is the best.
        siblings, grandparents: Second-order scores, as padded arrays of shape (sentences, size, size, size)
            or as lists of arrays. They and `sibling_layout` have the same meaning as in `SecondOrder`.

    Returns:
        A DataFrame with one row per sentence, and the same columns as `Run.sentences`. They include
        `sentence_id`, `n_words`, `optima` (the number of local optima) and `status` (such as "exact" or
        "estimated"). A sentence whose matrix is invalid has the status "failed". With `gold` or `restarts`,
        the column `best_heads` holds the best tree that was found. Despite its name, that is not simply each
        word's best head. With second-order scores, that tree may not be proved to be the best.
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
    """Compute the results that the settings in `setup` ask for, and return one row per sentence.

    Examples are the number of local optima, the success rate of climbs and, if `has_gold`, the UAS.
    """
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
    """Compute one kind of result (`measure`), such as the number of optima, for each usable sentence.

    Return the results as table rows, in any order. A sentence that already has an error is skipped. If the
    computation fails for a sentence, the reason is recorded as that sentence's error.
    """
    sound = [sentence for sentence in sentences if not sentence.error]
    if not sound:
        return measure.no_rows()
    rows, _, failed = measure.run_on_each(sound, setup, deadline=math.inf)
    for position, reason in failed:
        sentences[position].fail(reason)
    return rows


def summarise(frame: pd.DataFrame) -> dict[str, float]:
    """Summarise the rows from `count_batch` as a dict of numbers, such as a training logger takes.

    Args:
        frame: A DataFrame that `count_batch` returned, or several of them concatenated.

    Returns:
        Statistics over the sentences, by name, such as "mean_words" and "optima_p50" (the median number of
        local optima). The names are those of the columns of `Run.summary`. A statistic that cannot be
        computed is NaN.
    """
    if not isinstance(frame, pd.DataFrame) or not {"status", "n_words", "optima", "bound"} <= set(frame):
        raise InputError("summarise takes a DataFrame that count_batch returned")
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
