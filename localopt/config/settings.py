"""What every table of a config is built from."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from localopt.trees.matrix import MAX_WORDS

LARGEST_SHIFT = 1e9
"""Adding more to a score would round ordinary scores into ties."""


class Settings(BaseModel):
    """A table of the config."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def _without_repeats(lengths: list[int]) -> list[int]:
    if len(set(lengths)) < len(lengths):
        raise ValueError("each length may be listed only once")
    return lengths


def _int_if_whole(value: Any) -> Any:
    """People write a budget as 3e6."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _plain_labels(labels: dict[str, Any]) -> dict[str, Any]:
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
"""The keys of a dataset that name files."""


PRESENTATION_KEYS = {"labels", "title"}
"""The keys of a dataset that change no result."""


class DatasetSettings(Settings):
    """One `[datasets.NAME]` table. Each kind of dataset adds its own keys."""

    kind: str
    title: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """Its name in figures and tables."""
    labels: Annotated[dict[str, Any], AfterValidator(_plain_labels)] = Field(default_factory=dict)


class FileDatasetSettings(DatasetSettings):
    """What the kinds that read sentences from files share."""

    path: FilePath
    root_bias: Shift = 0.0
    max_words: Positive | None = None
    limit: Positive | None = None
