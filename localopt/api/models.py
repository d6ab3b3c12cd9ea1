"""The public classes that hold a sentence's scores, where those are more than its arcs."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from localopt.errors import InputError
from localopt.trees.matrix import as_numpy, whole_number
from localopt.trees.scoring_function import DEFAULT_BATCH_SIZE
from localopt.trees.second_order.parts import KINDS, SiblingLayout, settle_sibling_layout


@dataclass(frozen=True, eq=False, repr=False)
class SecondOrder:
    """A sentence's scores of arcs, consecutive siblings and grandparents. Index 0 is the root.

    A tree scores the sum of its parts. Entries that no tree uses are ignored, whatever they hold. Arrays
    may be NumPy's, PyTorch's or JAX's, and none is modified. With neither kind of part, the scores are
    first-order ones.

    Attributes:
        arcs: As for `count_optima`, whose `layout` applies to them alone.
        siblings: Of shape (n + 1, n + 1, n + 1). `siblings[h, a, b]` counts when a < b are children of h with
            no other child of h between them. They may lie on either side of h.
        grandparents: Of the same shape. `grandparents[g, h, m]` counts when g is the head of h, and h of m.
        sibling_layout: "head-left-right" for the above, or "dependent-head-inner" for the scores of SuPar's
            CRF2o: `siblings[dependent, head, sibling]`, with the next child inward on the same side. It may
            be left out only beside arcs whose layout is "head-dependent".

    Raises:
        InputError: For parts of the wrong shape. The functions that take the scores check the rest.
    """

    arcs: Any
    siblings: Any = None
    grandparents: Any = None
    sibling_layout: SiblingLayout | None = None

    def __post_init__(self) -> None:
        settle_sibling_layout(self.sibling_layout, "head-dependent")
        for name in ("arcs", *KINDS):
            object.__setattr__(self, name, as_numpy(getattr(self, name)))
        for kind, parts in self.parts.items():
            # The arcs lack a place for the root in the layout "root-diagonal".
            sizes = [size + spare for size in np.shape(self.arcs)[1:2] for spare in (0, 1)]
            if sizes and parts.shape not in [(size,) * 3 for size in sizes]:
                raise InputError(
                    f"the {kind} have the shape {parts.shape}, but these arcs need {(sizes[0],) * 3}"
                )

    @property
    def parts(self) -> dict[str, Any]:
        """By kind, those that were given."""
        return {kind: getattr(self, kind) for kind in KINDS if getattr(self, kind) is not None}

    def __repr__(self) -> str:
        return (
            f"<localopt.SecondOrder of {', '.join(['arcs', *self.parts])}; the arcs' shape is "
            f"{np.shape(self.arcs)}>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class TreeScorer:
    """A sentence's arcs, and any function of whole trees that adds to their sum.

    Counts are exact while the trees can be listed within the budget, and lower bounds beyond.

    Attributes:
        arcs: As for `count_optima`. Only these can forbid a tree.
        score: Takes integers of shape (k, n + 1), where each row is -1 and then each word's head, and returns
            k finite numbers. A tree must get the same number whenever it is scored. If the function raises,
            or breaks one of these rules, the function that took the scorer raises InputError.
        batch_size: The most trees that `score` gets in one call.
        tolerance: How much its scores may differ by rounding alone. Scores within it of each other tie.
            By default it follows the size of the scores, their precision, and how they vary with the batch.
    """

    arcs: Any
    score: Callable[[np.ndarray], Any]
    batch_size: int = DEFAULT_BATCH_SIZE
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.score):
            raise InputError(
                f"score must be a function of an array of trees, not {type(self.score).__name__}"
            )
        if self.tolerance is not None:
            if not (isinstance(self.tolerance, numbers.Real) and 0 <= float(self.tolerance) < np.inf):
                raise InputError(f"tolerance must be a number of at least 0, not {self.tolerance!r}")
            object.__setattr__(self, "tolerance", float(self.tolerance))
        object.__setattr__(self, "batch_size", whole_number("batch_size", self.batch_size, least=1))
        object.__setattr__(self, "arcs", as_numpy(self.arcs))

    def __repr__(self) -> str:
        return f"<localopt.TreeScorer; the arcs' shape is {np.shape(self.arcs)}>"
