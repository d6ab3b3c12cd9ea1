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
"""For each way in which two trials' gold annotation can differ, the accuracies it rules out and why.

The most serious difference comes first.
"""


class GoldSource(NamedTuple):
    """The origin of a trial's gold trees. Two trials with equal origins have the same annotation."""

    is_generated: bool
    identity: object


def gold_source(trial: TrialRecord, manifest: Manifest) -> GoldSource:
    """Identify a trial's gold trees by their seed if they are generated, or by their treebank's digest."""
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
    """Return what differs in the gold annotation of each sentence that two trials share.

    Each value is "trees", "relations", "unknown", or "" if nothing differs.

    Args:
        both: The sentences of two trials side by side, with the suffixes _a and _b. Those that were read from
            a treebank have checksums, unless an earlier release stored them.
        a, b: Where the two trials' gold trees come from. These are compared if a sentence lacks a checksum.
    """

    def sides(column: str) -> np.ndarray:
        """Return a column's values in both trials, as an array of two rows.

        It is all NaN if either lacks it.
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
