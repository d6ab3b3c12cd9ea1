"""Branch rows: what workers return, what a run stores as it goes, and what the tables are made from."""

import numpy as np
import pyarrow as pa

from localopt.trees.matrix import MAX_WORDS

RESULT_SCHEMA = pa.schema(
    {
        "position": pa.int64(),
        "sentence_id": pa.string(),
        "n_words": pa.int64(),
        "n_branches": pa.int32(),
        "has_ties": pa.bool_(),
        "entry_word": pa.int32(),
        "status": pa.string(),
        "optima": pa.float64(),
        "optima_exact": pa.string(),
        "optima_low": pa.float64(),
        "optima_high": pa.float64(),
        "error": pa.string(),
        "text": pa.string(),
        "climb_success_rate": pa.float64(),
        "uas": pa.float64(),
        "gold_is_optimum": pa.bool_(),
    }
)

WITH_FIRST_BRANCH = ("text", "climb_success_rate", "uas", "gold_is_optimum")
"""What concerns the whole sentence and is costly to repeat. Null in its other rows."""

_REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())
RECEIPT_SCHEMA = pa.schema(
    {"task": _REPEATED_TEXT, "worker": _REPEATED_TEXT, "started": pa.float64(), "seconds": pa.float64()}
)
"""Which task gave a row. Null for a sentence that failed without one."""

STORED_SCHEMA = pa.unify_schemas([RESULT_SCHEMA, RECEIPT_SCHEMA])


def in_order(rows: pa.Table) -> pa.Table:
    """By sentence and entry word, with each branch once."""
    units = rows["position"].to_numpy() * (MAX_WORDS + 1) + rows["entry_word"].to_numpy()
    if (np.diff(units) > 0).all():
        return rows
    return rows.take(np.unique(units, return_index=True)[1])
