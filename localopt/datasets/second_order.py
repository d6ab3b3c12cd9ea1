"""This module reads sibling and grandparent scores from files, reorders their axes, and weights them."""

import functools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.extra_arrays import ExtraArray, Preparation, attach
from localopt.datasets.formats.records import OtherArray
from localopt.datasets.inputs import Inputs
from localopt.datasets.score_files import Catalog
from localopt.errors import InputError
from localopt.trees.second_order.parts import KINDS, SIBLINGS, in_our_convention, settle_sibling_layout

_LABEL_SCORES = ("labels", "rels", "s_rel", "label_scores", "rel_scores", "relations")
"""The usual names of arrays of dependency-label scores, which must not be mistaken for second-order scores.

Such an array has three equally long axes by chance if the padded sentence length equals the number of labels.
"""


class Parts(ExtraArray):
    """The files that hold one kind of second-order scores for a dataset: its siblings or its grandparents."""

    is_a_model_part = True

    def __init__(
        self, inputs: Inputs, name: str, pattern: str, sibling_layout: str | None, weight: float
    ) -> None:
        super().__init__(inputs, name, pattern)
        self._sibling_layout, self._weight = sibling_layout if name == SIBLINGS else None, weight
        self.identity = self._sibling_layout, weight

    def preparation(self, catalog: Catalog, arcs: ScoreFormat) -> Preparation:
        layout = self._sibling_layout
        if catalog.is_table and layout not in (None, "head-left-right"):
            raise InputError(f'a long table names its columns, which contradicts sibling_layout = "{layout}"')
        if self.name == SIBLINGS and not catalog.is_table:
            layout = settle_sibling_layout(layout, arcs.layout)
        return functools.partial(
            attach, self.spec, functools.partial(_prepared, self.name, str(layout), self._weight)
        )


def _prepared(name: str, sibling_layout: str, weight: float, cube: np.ndarray) -> np.ndarray:
    """Return a sentence's sibling or grandparent scores in localopt's order of axes, times `weight`."""
    return in_our_convention({name: cube}, sibling_layout, weight)[name]


def unused_parts(others: Sequence[OtherArray], named: Collection[str], is_read_again: bool) -> Iterator[str]:
    """Yield the names of the arrays in a score file that look like second-order scores, but are not used.

    Args:
        others: All the file's arrays other than the arc scores.
        named: The names, in lower case, of the arrays that the config asks for, such as "siblings".
        is_read_again: Whether the config also gives this same file as the source of one of those arrays.
    """
    for name, is_cube in others:
        is_a_part = name.lower() in KINDS
        is_used = name.lower() in named or (is_read_again and not is_a_part)
        if (is_cube or is_a_part) and not is_used and name.lower() not in _LABEL_SCORES:
            yield name
