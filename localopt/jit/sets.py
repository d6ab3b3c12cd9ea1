"""Sets of the numbers 0 to 62, stored as the bits of one integer, for use in compiled functions."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.cgutils import true_bit
from numba.extending import intrinsic, overload

from localopt.jit.decorators import inner


def lowest(members: int) -> int:
    """Return the lowest member of a set that is stored as the bits of an integer.

    The set must not be empty.
    """
    return highest(int(members) & -int(members))


def highest(members: int) -> int:
    """Return the highest member of a set that is stored as the bits of an integer.

    The set must not be empty.
    """
    return int(members).bit_length() - 1


def size_of(members: int) -> int:
    """Return the number of members of a set that is stored as the bits of an integer."""
    return int(members).bit_count()


def _compile_as(function: Callable[[int], int], emit: Callable[[Any, Any], Any]) -> None:
    """Make Numba compile calls of `function` into the LLVM instructions that `emit` builds."""

    @intrinsic
    def instruction(typing_context: Any, members: Any) -> Any:
        return types.int64(types.int64), lambda context, builder, signature, values: emit(builder, values[0])

    overload(function, strict=False, jit_options={"forceinline": True})(
        lambda members: lambda members: instruction(members)
    )


# `true_bit` tells LLVM that the integer is never zero, that is, that the set is not empty.
_compile_as(lowest, lambda builder, bits: builder.cttz(bits, true_bit))
_compile_as(highest, lambda builder, bits: builder.sub(bits.type(63), builder.ctlz(bits, true_bit)))
_compile_as(size_of, lambda builder, bits: builder.ctpop(bits))


@inner
def only(member: int) -> int:
    """Return the set that has only this member, as the bits of an integer."""
    return 1 << member


@inner
def has(members: int, member: int) -> bool:
    return members >> member & 1 != 0


@inner
def pop(members: int) -> tuple[int, int]:
    """Return the lowest member of a non-empty set that is stored as bits, and the set without that member."""
    return lowest(members), members & (members - 1)
