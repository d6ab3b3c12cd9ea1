"""Choosing a run's hardest sentences."""

import math

import pandas as pd

from localopt.store.tables import Tables

_HARDEST = 10
_CANDIDATES = 2000


def hardest_sentences(tables: Tables) -> pd.DataFrame:
    """Each sentence once, under the trial where it has the most optima. No dataset takes all the places."""
    if "optima" not in tables.columns("sentences"):
        return tables.frame("sentences", where=("position", []))
    slabs = tables.slabs("sentences", ["dataset", "position", "optima"])
    candidates = [
        slab.dropna().nlargest(_CANDIDATES, "optima")
        for whole in slabs
        for _, slab in whole.groupby("dataset", observed=True)
    ]
    if not candidates:
        return tables.frame("sentences", where=("position", []))
    ranked = pd.concat(candidates).sort_values("optima", ascending=False, kind="stable")
    distinct = ranked.drop_duplicates(["dataset", "position"])
    positions = distinct.groupby("dataset", observed=True).head(_HARDEST).position
    rows = tables.frame("sentences", where=("position", positions.tolist())).dropna(subset="optima")
    rows = rows.sort_values("optima", ascending=False, kind="stable")
    # Datasets hold the same sentence if its text shows that, or else an id that is more than a position.
    text = rows.get("text", pd.Series(None, rows.index, "str"))
    same = text.fillna(rows.sentence_id + " " + rows.dataset.where(rows.sentence_id.str.isdecimal(), ""))
    rows = rows[~pd.DataFrame({"same": same, "n_words": rows.n_words}).duplicated()]
    places_per_dataset = math.ceil(_HARDEST / max(rows.dataset.nunique(), 1))
    return rows.groupby("dataset").head(places_per_dataset).head(_HARDEST)
