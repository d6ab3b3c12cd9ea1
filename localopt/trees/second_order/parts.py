"""Checking and converting the arrays of sibling and grandparent scores.

A second-order model gives scores to pairs of arcs, which a user supplies as two three-dimensional arrays. An
entry that no tree can use may hold anything, even NaN, so such entries are cleared before use.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args

import numpy as np

from localopt.errors import BadSentence, InputError, naming
from localopt.trees.first_order.counting.branches import has_tree
from localopt.trees.first_order.ranking import rank
from localopt.trees.matrix import as_floats, in_float64

# A *part* is a pair of arcs that has a score of its own, which is added to the score of every tree that
# contains it. There are two kinds:
#
#     siblings[h, a, b]      a < b are children of h, and no other child of h lies between them.
#     grandparents[g, h, m]  g is the head of h, and h is the head of m.
#
# Index 0 is the root. This is the convention of RBGParser.

SiblingLayout = Literal["head-left-right", "dependent-head-inner"]
SIBLINGS, GRANDPARENTS = KINDS = "siblings", "grandparents"

MAX_WORDS = 200
"""The most words that a sentence with second-order scores may have.

For n words, the sibling and the grandparent scores each take 8 (n + 1)^3 bytes, which is 65 MB at this
length.
"""
# A higher score is set to 0 if no tree can use it or any score above it. The search for the best tree scales
# its rounding tolerance by the highest score, so huge padding would make that search imprecise.
_GIANT = 1e4
"""The value above which a sibling or grandparent score is suspected to be padding, such as 1e9.

Such a score is replaced by 0 if it is also higher than every score that a tree can use.
"""
_LARGEST_SCORE = 1e300
"""The largest absolute value that a score may have at second order. Sums of larger ones could overflow."""


def length_fault(n_words: int) -> str | None:
    """Return a message if a sentence of this length is too long for second-order scores, and else None."""
    if n_words <= MAX_WORDS:
        return None
    return f"the sentence has {n_words:,} words, and the limit with second-order scores is {MAX_WORDS}"


def settle_sibling_layout(stated: object, arcs_layout: str) -> str:
    """Validate and return `stated`, the axis order that the user gave for the sibling scores.

    If `stated` is None, return the default, "head-left-right". Raise InputError if the order is unknown. Also
    raise it if `stated` is None and the arc scores' axis order, `arcs_layout`, is not "head-dependent".
    """
    # The order cannot be inferred from the scores themselves.
    choices = '"head-left-right", or "dependent-head-inner" for the scores of SuPar\'s CRF2o'
    if stated is None and arcs_layout != "head-dependent":
        raise InputError(
            f'the arcs\' layout is "{arcs_layout}", so the siblings may have another order of axes than ours '
            f"too. Set sibling_layout (or --sibling-layout) to {choices}"
        )
    if stated is not None and not (isinstance(stated, str) and stated in get_args(SiblingLayout)):
        raise InputError(f"sibling_layout must be {choices}, not {stated!r}")
    return str(stated or "head-left-right")


def in_our_convention(
    parts: Mapping[str, Any], sibling_layout: str, weight: float = 1.0
) -> dict[str, np.ndarray]:
    """Return sibling and grandparent scores as float64 arrays, multiplied by `weight`.

    `parts` maps "siblings", "grandparents" or both to a 3-D array, and so does the result. The sibling axes
    are reordered from `sibling_layout` to `[head, left child, right child]`.
    """
    cubes = {}
    for kind, values in parts.items():
        with naming(kind), np.errstate(over="ignore", invalid="ignore"):
            cube = in_float64(as_floats(values), "the parts")
            cubes[kind] = cube if weight == 1 else weight * cube
    if SIBLINGS in cubes and sibling_layout == "dependent-head-inner":
        cubes[SIBLINGS] = _from_inner_siblings(cubes[SIBLINGS])
    return cubes


def usable_parts(
    arcs: np.ndarray, arrays: Mapping[str, np.ndarray], single_root: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return copies of the sibling and the grandparent scores in `arrays`, with every entry finite.

    Raise BadSentence if some tree would use a score that is NaN, infinite or too large to add up. If no tree
    uses such a score, it becomes 0. So do the scores of impossible triples of words.
    """
    # A missing array is returned as zeros. A triple is impossible if one of its two arcs is forbidden, or if
    # they cannot occur together.
    allowed, cubes = arcs > -np.inf, []
    _check_arcs(arcs, allowed)
    for kind in KINDS:
        cube = np.where(_is_possible(kind, allowed), arrays.get(kind, 0.0), 0.0)
        if kind == SIBLINGS and single_root:
            cube[0] = 0.0
        for entry in _bad_entries(cube):
            if _is_used(kind, entry, allowed, single_root):
                raise BadSentence(_fault_of(kind, entry, cube[entry]))
            cube[entry] = 0.0
        _clear_unused_giants(kind, cube, allowed, single_root)
        cubes.append(cube)
    return cubes[0], cubes[1]


def _check_arcs(arcs: np.ndarray, allowed: np.ndarray) -> None:
    """Raise BadSentence if an allowed arc's score is too large to add up, or cannot be held in float64."""
    if np.abs(arcs[allowed]).max(initial=0) > _LARGEST_SCORE:
        raise BadSentence(
            f"an arc scores beyond ±{_LARGEST_SCORE:g}, which is too much to add to second-order parts. "
            "If it is a mask, give it -inf, or set forbidden_below"
        )
    in_float64(arcs, "the arcs")


def _from_inner_siblings(by_dependent: np.ndarray) -> np.ndarray:
    """Convert sibling scores from the SuPar parser's layout to `[head, left child, right child]`.

    SuPar's layout is `[dependent, head, sibling]`, where the sibling lies between the dependent and the head.
    SuPar has no score for two children on opposite sides of their head, so such pairs get 0.
    """
    head, left, right = np.ix_(*[np.arange(len(by_dependent))] * 3)
    right_of_head, left_of_head = by_dependent[right, head, left], by_dependent[left, head, right]
    return np.ascontiguousarray(np.select([head < left, right < head], [right_of_head, left_of_head], 0.0))


def _is_possible(kind: str, allowed: np.ndarray) -> np.ndarray:
    """Return a 3-D mask of the entries in an array of second-order scores that a tree might use.

    `kind` is "siblings" or "grandparents". Each entry scores a pair of arcs, and `allowed[head, word]` must
    be True for both. Siblings must be in left-to-right order, and a word cannot be its own grandparent.
    """
    first, second, third = np.ix_(*[np.arange(len(allowed))] * 3)
    if kind == SIBLINGS:
        return np.asarray(allowed[:, :, None] & allowed[:, None, :] & (second < third))
    return np.asarray(allowed[:, :, None] & allowed[None, :, :] & (first != third))


def _bad_entries(cube: np.ndarray) -> Iterator[tuple[int, ...]]:
    """Yield the index of each score in the array that is NaN, infinite or too large to add up."""
    if not -_LARGEST_SCORE <= cube.min() <= cube.max() <= _LARGEST_SCORE:
        for entry in np.argwhere(~(np.abs(cube) <= _LARGEST_SCORE)):
            yield tuple(entry.tolist())


def _clear_unused_giants(kind: str, cube: np.ndarray, allowed: np.ndarray, single_root: bool) -> None:
    """Replace huge padding values by 0 in `cube`, an array of sibling or grandparent scores.

    A huge score counts as padding if no tree can use it, and it is higher than every score that a tree can
    use.
    """
    # The search for the best tree allows for rounding errors in proportion to the highest score, so padding
    # would make it imprecise.
    # Only the highest score matters, so go from the highest down, and stop at the first that a tree can use.
    giants = np.argwhere(cube > _GIANT)
    for entry in map(tuple, giants[np.argsort(-cube[cube > _GIANT], kind="stable")].tolist()):
        if _is_used(kind, entry, allowed, single_root):
            return
        cube[entry] = 0.0


def _is_used(kind: str, entry: tuple[int, ...], allowed: np.ndarray, single_root: bool) -> bool:
    """Return whether some tree of allowed arcs, projective or not, contains the triple of words `entry`.

    The triple is (head, left child, right child) if `kind` is "siblings", and otherwise (grandparent, head,
    dependent).
    """
    first, second, third = entry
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
    """Return the error message for an invalid sibling or grandparent score, such as NaN, at index `entry`."""
    first, second, third = entry
    if kind == SIBLINGS:
        part = f"the siblings {second} and {third} under head {first} have"
    else:
        part = f"word {third} with head {second} and grandparent {first} has"
    return (
        f"{part} the score {'NaN' if np.isnan(score) else f'{score:g}'}, and a tree can use that part. "
        "Only arcs can be forbidden, so give it a finite score"
    )
