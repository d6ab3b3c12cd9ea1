"""Sets of small numbers as the bits of an integer, for kernels. A member is at most 62."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.cgutils import true_bit
from numba.extending import intrinsic, overload

from localopt.jit.decorators import inner


def lowest(members: int) -> int:
    """The lowest member of a set that is not empty."""
    return highest(int(members) & -int(members))


def highest(members: int) -> int:
    """The highest member of a set that is not empty."""
    return int(members).bit_length() - 1


def size_of(members: int) -> int:
    return int(members).bit_count()


def _compile_as(function: Callable[[int], int], emit: Callable[[Any, Any], Any]) -> None:
    """Have kernels use one instruction of the processor for the function."""

    @intrinsic
    def instruction(typing_context: Any, members: Any) -> Any:
        return types.int64(types.int64), lambda context, builder, signature, values: emit(builder, values[0])

    overload(function, strict=False, jit_options={"forceinline": True})(
        lambda members: lambda members: instruction(members)
    )


# The flag tells LLVM that the set is not empty.
_compile_as(lowest, lambda builder, bits: builder.cttz(bits, true_bit))
_compile_as(highest, lambda builder, bits: builder.sub(bits.type(63), builder.ctlz(bits, true_bit)))
_compile_as(size_of, lambda builder, bits: builder.ctpop(bits))


@inner
def only(member: int) -> int:
    return 1 << member


@inner
def has(members: int, member: int) -> bool:
    return members >> member & 1 != 0


@inner
def pop(members: int) -> tuple[int, int]:
    """The lowest member, and the set without it."""
    return lowest(members), members & (members - 1)
