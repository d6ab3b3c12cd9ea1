"""The public class that holds a sentence's second-order scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from localopt.trees.matrix import as_numpy
from localopt.trees.second_order.parts import KINDS, SiblingLayout, check_shape, check_sibling_layout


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
            CRF2o: `siblings[dependent, head, sibling]`, with the next child inward on the same side.

    Raises:
        InputError: For parts of the wrong shape. The functions that take the scores check the rest.
    """

    arcs: Any
    siblings: Any = None
    grandparents: Any = None
    sibling_layout: SiblingLayout = "head-left-right"

    def __post_init__(self) -> None:
        check_sibling_layout(self.sibling_layout)
        for name in ("arcs", *KINDS):
            object.__setattr__(self, name, as_numpy(getattr(self, name)))
        for kind in KINDS:
            parts = getattr(self, kind)
            if parts is not None and np.ndim(self.arcs) == 2:
                columns = self.arcs.shape[1]
                may_lack_the_root = parts.shape[:1] == (columns + 1,)  # As the layout "root-diagonal" does.
                check_shape(kind, parts.shape, columns if may_lack_the_root else columns - 1)

    def __repr__(self) -> str:
        kinds = ["arcs", *(kind for kind in KINDS if getattr(self, kind) is not None)]
        return f"<localopt.SecondOrder of {', '.join(kinds)}; the arcs' shape is {np.shape(self.arcs)}>"
