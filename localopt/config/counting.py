"""The config's `[count]` table, and the rules that it gives a trial's problems."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from localopt.config.settings import Positive, Settings
from localopt.trees.counts import DEFAULT_MAX_STATES, DEFAULT_PRECISION, Budget
from localopt.trees.problem import Rules

TREE_KEYS = ("count.single_root",)
"""The keys that say which trees are allowed. A measure that looks at trees depends on these."""


class CountSettings(Settings):
    max_states: Positive = DEFAULT_MAX_STATES
    precision: float = Field(default=DEFAULT_PRECISION, gt=0, lt=1)
    single_root: bool = False


def rules_of(setup: Mapping[str, Any]) -> Rules:
    """The rules of a trial, given its settings by dotted key."""
    budget = Budget(setup["count.max_states"], setup["count.precision"], setup["seed"])
    return Rules(setup["count.single_root"], budget)


def setup_of(rules: Rules) -> dict[str, Any]:
    """The settings, by dotted key, that give these rules."""
    return {
        "count.single_root": rules.single_root,
        "count.max_states": rules.budget.max_states,
        "count.precision": rules.budget.precision,
        "seed": rules.budget.seed,
    }


def has_one_root_child(setup: Mapping[str, Any]) -> bool:
    """For the words that are shown to users, and for reading what earlier versions stored."""
    return bool(setup["count.single_root"])
