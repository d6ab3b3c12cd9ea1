"""The public classes for a sentence's scores under a model that scores more than single arcs."""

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
    """A sentence's second-order scores: those of arcs, of consecutive siblings and of grandparents.

    A tree's score is the sum of the scores of its parts: its arcs, sibling pairs and grandparent chains.
    Index 0 is the root. Entries that no tree uses are ignored, whatever they hold. The arrays may be NumPy's,
    PyTorch's or JAX's, and none of them is modified. If neither `siblings` nor `grandparents` is given, the
    scores are first-order.

    Attributes:
        arcs: The matrix of arc scores, as for `count_optima`. That function's `layout` applies only to this
            matrix.
        siblings: An array of shape (n + 1, n + 1, n + 1). `siblings[h, a, b]` is added to a tree's score if a
            < b are children of h with no other child of h between them. They may lie on either side of h.
        grandparents: An array of shape (n + 1, n + 1, n + 1). `grandparents[g, h, m]` is added to a tree's
            score if g is the head of h, and h is the head of m.
        sibling_layout: How `siblings` is arranged. "head-left-right" means `siblings[h, a, b]` as described
            above. "dependent-head-inner" is for the scores of SuPar's CRF2o: `siblings[dependent, head,
            sibling]`, where the sibling is the next child towards the head on the same side. It may be left
            out only if the layout of the arcs is "head-dependent".

    Raises:
        InputError: If `siblings` or `grandparents` has the wrong shape. Everything else is checked when the
            scores are passed to a function.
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
            # In the layout "root-diagonal" the arcs have no row for the root, so the parts are one larger.
            sizes = [size + spare for size in np.shape(self.arcs)[1:2] for spare in (0, 1)]
            if sizes and parts.shape not in [(size,) * 3 for size in sizes]:
                raise InputError(
                    f"the {kind} have the shape {parts.shape}, but these arcs need {(sizes[0],) * 3}"
                )

    @property
    def parts(self) -> dict[str, Any]:
        """The second-order arrays that were given, under the keys "siblings" and "grandparents"."""
        return {kind: getattr(self, kind) for kind in KINDS if getattr(self, kind) is not None}

    def __repr__(self) -> str:
        return (
            f"<localopt.SecondOrder of {', '.join(['arcs', *self.parts])}; the arcs' shape is "
            f"{np.shape(self.arcs)}>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class TreeScorer:
    """A sentence's scores under any model: arc scores, plus a function of your own that scores whole trees.

    A tree's score is the sum of its arcs' scores plus the number that the function returns for it. The local
    optima are counted exactly if all the trees can be listed within `max_states`, the limit on work that
    `count_optima` takes. Otherwise the result is a lower bound on their number.

    Attributes:
        arcs: The matrix of arc scores, as for `count_optima`. A tree can be forbidden only by forbidding one
            of its arcs.
        score: A function that takes k trees as integers of shape (k, n + 1), and returns k finite numbers.
            Each row holds -1 for the root and then each word's head. A tree must get the same number whenever
            it is scored. If the function raises an exception or breaks one of these rules, the localopt
            function that was given this scorer raises InputError.
        batch_size: The largest number of trees that `score` is given in one call.
        tolerance: How much the function's scores may differ through rounding alone. Scores that are within
            this distance of each other count as tied. By default it is chosen from the size of the scores,
            their floating-point precision, and how much they vary from one batch to another.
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
