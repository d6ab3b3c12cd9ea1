"""This module checks whether two trials were evaluated against the same gold trees and relations."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from localopt.measures.reading import HEADS_CHECKSUM, RELATIONS_CHECKSUM
from localopt.store.manifest import Manifest, TrialRecord

TREES, RELATIONS, UNKNOWN = "trees", "relations", "unknown"


class Obstacle(NamedTuple):
    """A reason why two trials' accuracies cannot be compared, with the names of the accuracies it affects."""

    accuracies: tuple[str, ...]
    reason: str


OBSTACLES = {
    TREES: Obstacle(("uas", "las"), "the two sides have different gold trees"),
    UNKNOWN: Obstacle(
        ("uas", "las"),
        "the gold files differ, and one run was stored by an earlier release, which kept no record of "
        "the gold trees. Run its config again",
    ),
    RELATIONS: Obstacle(("las",), "the two sides have different gold relations"),
}
"""A map from each kind of mismatch between two trials' gold annotations to its consequence.

Each value names the accuracies that cannot be compared, and gives the reason for the user. The most serious
mismatch comes first.
"""


class GoldSource(NamedTuple):
    """An identifier of where a trial's gold trees come from, such as the hash of a treebank file.

    Two trials with equal identifiers have the same gold annotation.
    """

    is_generated: bool
    identity: object


def gold_source(trial: TrialRecord, manifest: Manifest) -> GoldSource:
    """Return a value that identifies where a trial's gold trees come from.

    For randomly generated sentences, it holds the kind of generator and the seed. Otherwise it holds the hash
    of the treebank file.
    """
    settings = trial.settings
    if "lengths" in settings:
        return GoldSource(True, (settings["kind"], settings["seed"]))
    # The manifest has each input's whole path, and the settings have the path as the config spells it.
    path = settings.get("gold") or settings.get("path") or ""
    ending = "/" + str(PurePath(path.rpartition("../")[2])).lstrip("~/")
    digests = {file.sha256 for file in manifest.inputs if f"/{file.path}".endswith(ending)}
    if len(digests) == 1:
        return GoldSource(False, digests.pop())
    return GoldSource(False, (path, [file.sha256 for file in manifest.inputs]))


def gold_differences(both: pd.DataFrame, a: GoldSource, b: GoldSource) -> np.ndarray:
    """Return how two trials' gold annotations differ, for each sentence that the trials share.

    Each value is "trees" (the heads differ), "relations" (only the dependency labels differ), "unknown"
    (there is no way to tell), or "" (nothing differs).

    Args:
        both: One row per shared sentence, with the two trials' columns suffixed _a and _b. Annotations are
            compared by the checksums in these columns.
        a, b: Where each trial's gold trees come from. These are compared instead if a sentence has no
            checksum, because it was generated or an earlier release stored it.
    """

    def sides(column: str) -> np.ndarray:
        """Return two trials' values of a per-sentence column, as an array of shape (2, sentences).

        The whole array is NaN if either trial lacks the column.
        """
        names = [f"{column}_a", f"{column}_b"]
        if any(name not in both for name in names):
            return np.full((2, len(both)), np.nan)
        return np.array([both[name].to_numpy(float, na_value=np.nan) for name in names])

    heads, relations = sides(HEADS_CHECKSUM), sides(RELATIONS_CHECKSUM)
    by_source = "" if a == b else TREES if a.is_generated or b.is_generated else UNKNOWN
    differences = np.full(len(both), "", object)
    differences[relations[0] != relations[1]] = RELATIONS
    differences[heads[0] != heads[1]] = TREES
    differences[np.isnan(heads).any(axis=0)] = by_source
    # A sentence that lacks a UAS on either side is left out of the differences in accuracy anyway.
    differences[np.isnan(sides("uas")).any(axis=0)] = ""
    return differences


def gravest(differences: Sequence[str]) -> str:
    """Return the most serious of some differences in gold annotation, or "" if there is none.

    From most to least serious, they are "trees", "unknown" and "relations".
    """
    return next((kind for kind in OBSTACLES if kind in differences), "")
