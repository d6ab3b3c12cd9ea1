"""The config's `[count]` and `[search]` tables, which control counting local optima and hill climbing.

This module also converts them to and from `Rules`, the tuple of settings that the tree algorithms take.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from localopt.config.settings import Positive, Settings, Whole
from localopt.trees.climbs import MAX_RESTARTS
from localopt.trees.counts import DEFAULT_MAX_STATES, DEFAULT_PRECISION, Budget
from localopt.trees.rules import DEFAULT_MAX_ROUNDS, Rules

TREE_KEYS = ("count.single_root", "count.projective")
"""The config keys that say which trees are allowed. Every result that involves trees depends on them."""


class CountSettings(Settings):
    """The config's `[count]` table, which says which trees are allowed and how local optima are counted."""

    enabled: bool = True
    max_states: Positive = DEFAULT_MAX_STATES
    precision: float = Field(default=DEFAULT_PRECISION, gt=0, lt=1)
    single_root: bool = False
    projective: bool = False


class SearchSettings(Settings):
    """The config's `[search]` table, which controls hill climbing and the search for the best tree."""

    restarts: Whole = Field(default=0, le=MAX_RESTARTS)
    root_moves: bool = True
    max_rounds: Positive = DEFAULT_MAX_ROUNDS


def rules_of(setup: Mapping[str, Any]) -> Rules:
    """Build the `Rules`, which say which trees are allowed and how to count and climb, from config settings.

    `setup` maps dotted config keys, such as "count.single_root", to their values.
    """
    budget = Budget(setup["count.max_states"], setup["count.precision"], setup["seed"])
    return Rules(
        setup["count.single_root"],
        budget,
        setup["count.projective"],
        setup["search.root_moves"],
        setup["search.max_rounds"],
        setup["search.restarts"] or setup.get("landscape.samples", 0),
        setup["count.enabled"],
    )


def setup_of(rules: Rules) -> dict[str, Any]:
    """Convert `rules` into a dict of config settings, such as {"count.single_root": True, "seed": 0, ...}."""
    return {
        "count.single_root": rules.single_root,
        "count.projective": rules.projective,
        "count.max_states": rules.budget.max_states,
        "count.precision": rules.budget.precision,
        "search.root_moves": rules.root_moves,
        "search.max_rounds": rules.max_rounds,
        "seed": rules.budget.seed,
    }
