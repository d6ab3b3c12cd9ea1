"""The base classes and field types from which the config's tables are built."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from localopt.trees.matrix import MAX_WORDS

LARGEST_SHIFT = 1e9
"""The largest absolute value allowed for a setting that is added to scores or multiplies them.

If more were added, floating-point rounding would make different scores equal.
"""


class Settings(BaseModel):
    """The base class of every table in the config.

    It is immutable, and refuses unknown keys and wrong types.
    """

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def _without_repeats(lengths: list[int]) -> list[int]:
    if len(set(lengths)) < len(lengths):
        raise ValueError("each length may be listed only once")
    return lengths


def _int_if_whole(value: Any) -> Any:
    """Convert a float such as 3e6 to an int if it is a whole number, and return any other value unchanged."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _plain_labels(labels: dict[str, Any]) -> dict[str, Any]:
    """Validate a dataset's user-defined tags, such as {"epoch": 3}, and return them unchanged.

    Raise ValueError if a name is empty or holds a dot, a double quote or a control character. Also raise it
    unless every value is a string, a boolean or a number that fits in 64 bits.
    """
    for name, value in labels.items():
        if not re.fullmatch(r'[^."\x00-\x1f]+', name):
            raise ValueError(f"the name {name!r} must not be empty, or hold a dot or a quotation mark")
        if not (isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 2**63)):
            raise ValueError(f"{name} should be a text, a number, true or false, not {value!r}")
    return labels


Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_int_if_whole)]
Positive = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_int_if_whole)]
Shift = Annotated[float, Field(ge=-LARGEST_SHIFT, le=LARGEST_SHIFT)]
Lengths = Annotated[
    list[Annotated[int, Field(ge=1, le=100 * MAX_WORDS), BeforeValidator(_int_if_whole)]],
    Field(min_length=1),
    AfterValidator(_without_repeats),
]
FilePath = Annotated[str, Field(min_length=1)]

PATH_KEYS = (
    "path",
    "train",
    "gold",
    "siblings",
    "grandparents",
    "relations",
    "relation_names",
    "tree_scorer",
)
"""The keys in a dataset's config table whose values may name files."""


PRESENTATION_KEYS = {"labels", "title"}
"""The keys in a dataset's config table that only describe the dataset, and change no computed result."""


class DatasetSettings(Settings):
    """One `[datasets.NAME]` table of the config. Each kind of dataset adds its own keys in a subclass."""

    kind: str
    title: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The name under which the dataset is shown in figures and tables."""
    labels: Annotated[dict[str, Any], AfterValidator(_plain_labels)] = Field(default_factory=dict)


class FileDatasetSettings(DatasetSettings):
    """The settings that are shared by all kinds of dataset that read their sentences from files."""

    path: FilePath
    root_bias: Shift = 0.0
    max_words: Positive | None = None
    limit: Positive | None = None
