"""The config's `[count]` and `[search]` tables, and their conversion to and from a `Rules` object."""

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
    """Return a trial's rules for counting and climbing, from its settings under keys like "count.enabled"."""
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
    """Return the config settings that correspond to these rules, under keys such as "count.precision"."""
    return {
        "count.single_root": rules.single_root,
        "count.projective": rules.projective,
        "count.max_states": rules.budget.max_states,
        "count.precision": rules.budget.precision,
        "search.root_moves": rules.root_moves,
        "search.max_rounds": rules.max_rounds,
        "seed": rules.budget.seed,
    }
