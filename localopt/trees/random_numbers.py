"""Random numbers for kernels (SplitMix64).

A stream is a one-element array. The generator is spelled out because stored results must not change
with NumPy's or Numba's version, and because a run starts millions of streams.
"""

import hashlib

import numpy as np

from localopt.jit.decorators import inner


def new_stream(*identity: object, content: bytes = b"") -> np.ndarray:
    """The stream that belongs to some plain Python values and, optionally, some data."""
    digest = hashlib.blake2b(repr(identity).encode() + content, digest_size=8).digest()
    return np.array([int.from_bytes(digest, "little")], np.uint64)


@inner
def mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inner
def uniform(stream: np.ndarray) -> float:
    """The next number in [0, 1)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    return float(np.int64(mix(stream[0]) >> np.uint64(11))) * 2.0**-53


@inner
def below(stream: np.ndarray, limit: int) -> int:
    """The next integer in [0, limit)."""
    return int(uniform(stream) * limit)
