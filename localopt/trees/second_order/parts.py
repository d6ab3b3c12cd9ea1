"""Second-order parts: their conventions, their limits, and which of their entries a tree can use.

    siblings[h, a, b]      a < b are children of h, and no other child of h lies between them.
    grandparents[g, h, m]  g is the head of h, and h is the head of m.

Index 0 is the root. This is the convention of RBGParser.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from localopt.errors import InputError
from localopt.trees.first_order.counting.branches import has_tree
from localopt.trees.first_order.ranking import rank
from localopt.trees.matrix import as_floats

SiblingLayout = Literal["head-left-right", "dependent-head-inner"]
SIBLINGS, GRANDPARENTS = KINDS = "siblings", "grandparents"

MAX_WORDS = 200
"""Each kind of part takes 8 (n + 1)^3 bytes, which is 65 MB at this length."""
_LARGEST_SCORE = 1e300
"""Sums of larger scores could overflow."""


class WrongShape(InputError):
    """The parts are not those of the sentence that the arcs score."""


class Parts(NamedTuple):
    """Checked parts, of shape (n + 1, n + 1, n + 1). An entry that no tree uses is 0, or at least finite."""

    siblings: np.ndarray
    grandparents: np.ndarray
    fault_with_several_roots: str | None = None
    """Why they cannot be used unless the root has only one child."""


def length_fault(n_words: int) -> str | None:
    """Why a sentence of this length cannot have second-order scores, if it cannot."""
    if n_words <= MAX_WORDS:
        return None
    return f"the sentence has {n_words:,} words, and the limit with second-order scores is {MAX_WORDS}"


def check_sibling_layout(layout: object) -> None:
    if layout not in get_args(SiblingLayout):
        raise InputError(
            f'sibling_layout must be "head-left-right" or "dependent-head-inner", not {layout!r}'
        )


def check_shape(kind: str, shape: tuple[int, ...], n_words: int) -> None:
    if shape != (n_words + 1,) * 3:
        raise WrongShape(
            f"the {kind} have the shape {shape}, but the arcs are those of {n_words:,} words and the root, "
            f"which need {(n_words + 1,) * 3}"
        )


def checked_parts(
    arcs: np.ndarray,
    siblings: Any,
    grandparents: Any,
    sibling_layout: str = "head-left-right",
    weight: float = 1.0,
) -> Parts:
    """Check a sentence's parts, and bring copies of them into our convention.

    Args:
        arcs: A matrix that `as_matrix` has checked.
        siblings, grandparents: Arrays of shape (n + 1, n + 1, n + 1). None stands for zeros.
        sibling_layout: The convention of `siblings`.
        weight: Multiplies both.
    """
    n_words, allowed = len(arcs) - 1, arcs > -np.inf
    fault = length_fault(n_words)
    if fault:
        raise InputError(fault)
    _check_arcs(arcs, allowed)
    cubes = {SIBLINGS: _as_cube(SIBLINGS, siblings, n_words)}
    cubes[GRANDPARENTS] = _as_cube(GRANDPARENTS, grandparents, n_words)
    if sibling_layout == "dependent-head-inner":
        cubes[SIBLINGS] = _from_inner_siblings(cubes[SIBLINGS])
    fault_with_several_roots = None
    for kind, cube in cubes.items():
        np.copyto(cube, 0.0, where=~_is_possible(kind, allowed))
        if weight != 1:
            with np.errstate(over="ignore"):
                cube *= weight
        for entry in _bad_entries(cube):
            if _is_used(kind, entry, allowed, single_root=True):
                raise InputError(_fault_of(kind, entry, cube[entry]))
            if not fault_with_several_roots and _is_used(kind, entry, allowed, single_root=False):
                fault_with_several_roots = _fault_of(kind, entry, cube[entry])
            cube[entry] = 0.0
    return Parts(cubes[SIBLINGS], cubes[GRANDPARENTS], fault_with_several_roots)


def _check_arcs(arcs: np.ndarray, allowed: np.ndarray) -> None:
    if np.abs(arcs[allowed]).max(initial=0) > _LARGEST_SCORE:
        raise InputError(
            f"an arc scores beyond ±{_LARGEST_SCORE:g}, which is too much to add to second-order parts. "
            "If it is a mask, give it -inf, or set forbidden_below"
        )
    if arcs.dtype != np.float64 and not np.array_equal(arcs.astype(np.float64), arcs):
        raise InputError("second-order scores must fit float64, and these arcs have more digits")


def _as_cube(kind: str, values: Any, n_words: int) -> np.ndarray:
    if values is None:
        return np.zeros((n_words + 1,) * 3)
    try:
        floats = as_floats(values)
    except InputError as error:
        raise InputError(f"{kind}: {error}") from None
    check_shape(kind, floats.shape, n_words)
    with np.errstate(over="ignore"):
        return floats.astype(np.float64, copy=False)


def _from_inner_siblings(by_dependent: np.ndarray) -> np.ndarray:
    """SuPar's `[dependent, head, sibling]`, where the sibling is the next child inward, on the same side.

    There, two children on opposite sides of their head are no pair, and so score 0.
    """
    head, left, right = np.ix_(*[np.arange(len(by_dependent))] * 3)
    right_of_head, left_of_head = by_dependent[right, head, left], by_dependent[left, head, right]
    return np.ascontiguousarray(np.select([head < left, right < head], [right_of_head, left_of_head], 0.0))


def _is_possible(kind: str, allowed: np.ndarray) -> np.ndarray:
    """The entries whose two arcs are allowed, and can stand together."""
    first, second, third = np.ix_(*[np.arange(len(allowed))] * 3)
    if kind == SIBLINGS:
        return np.asarray(allowed[:, :, None] & allowed[:, None, :] & (second < third))
    return np.asarray(allowed[:, :, None] & allowed[None, :, :] & (first != third))


def _bad_entries(cube: np.ndarray) -> Iterator[tuple[int, ...]]:
    if not -_LARGEST_SCORE <= cube.min() <= cube.max() <= _LARGEST_SCORE:
        yield from map(tuple, np.argwhere(~(np.abs(cube) <= _LARGEST_SCORE)).tolist())


def _is_used(kind: str, entry: tuple[int, ...], allowed: np.ndarray, single_root: bool) -> bool:
    """Whether some tree has this part."""
    first, second, third = entry
    if kind == SIBLINGS and first == 0 and single_root:
        return False
    arcs = np.where(allowed, 0.0, -np.inf)
    arcs[:, [second, third]] = -np.inf
    arcs[first, second] = 0.0
    if kind == SIBLINGS:
        arcs[first, second + 1 : third] = -np.inf
        arcs[first, third] = 0.0
    else:
        arcs[second, third] = 0.0
    return has_tree(rank(arcs, single_root), np.arange(len(arcs), dtype=np.int16))


def _fault_of(kind: str, entry: tuple[int, ...], score: float) -> str:
    first, second, third = entry
    if kind == SIBLINGS:
        part = f"the siblings {second} and {third} under head {first} have"
    else:
        part = f"word {third} with head {second} and grandparent {first} has"
    return (
        f"{part} the score {'NaN' if np.isnan(score) else f'{score:g}'}, and a tree can use that part. "
        "Only arcs can be forbidden, so give it a finite score"
    )
