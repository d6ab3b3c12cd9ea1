"""Whether two trials were judged against the same gold trees and relations."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from localopt.measures.reading import HEADS_CHECKSUM, RELATIONS_CHECKSUM
from localopt.store.manifest import Manifest, TrialRecord

TREES, RELATIONS, UNKNOWN = "trees", "relations", "unknown"


class Obstacle(NamedTuple):
    """Why some accuracies of two trials cannot be compared."""

    accuracies: tuple[str, ...]
    reason: str


OBSTACLES = {
    TREES: Obstacle(("uas", "las"), "the two sides have different gold trees"),
    UNKNOWN: Obstacle(
        ("uas", "las"),
        "the gold files differ, and an earlier release kept no record of their trees. Run its config again",
    ),
    RELATIONS: Obstacle(("las",), "the two sides have different gold relations"),
}
"""By what differs in the annotation, the gravest first."""


class GoldSource(NamedTuple):
    """Where a trial's gold trees come from. Two trials with equal sources have the same annotation."""

    is_generated: bool
    identity: object


def gold_source(trial: TrialRecord, manifest: Manifest) -> GoldSource:
    """Identify generated gold trees by their seed, and others by the digest of their treebank."""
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
    """Say for each shared sentence what differs in its annotation: a key of OBSTACLES, or "" for nothing.

    Args:
        both: The sentences of two trials side by side, with the suffixes _a and _b. Those that were read from
            a treebank have checksums, unless an earlier release stored them.
        a, b: The two trials' sources, which decide where a checksum is missing.
    """

    def sides(column: str) -> np.ndarray:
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
    differences[np.isnan(sides("uas")).any(axis=0)] = ""  # Such a sentence is in no difference of accuracy.
    return differences


def gravest(differences: Sequence[str]) -> str:
    """Give the gravest of some sentences' differences in annotation, or "" if there is none."""
    return next((kind for kind in OBSTACLES if kind in differences), "")
