"""Random numbers for compiled code, from the generator SplitMix64.

The generator is implemented here so that stored results do not change with NumPy's or Numba's version. It is
also cheap to seed, which matters because a run seeds it millions of times.
"""

import hashlib

import numpy as np

from localopt.jit.decorators import inner

# A *stream* is the generator's state, held in an array of one element.


def new_stream(*identity: object, content: bytes = b"") -> np.ndarray:
    """Return the state of a new random generator, seeded by a hash of `repr(identity)` and `content`."""
    digest = hashlib.blake2b(repr(identity).encode() + content, digest_size=8).digest()
    return np.array([int.from_bytes(digest, "little")], np.uint64)


@inner
def mix(bits: np.uint64) -> np.uint64:
    """Scramble 64 bits with the output function of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inner
def uniform(stream: np.ndarray) -> float:
    """Return a random float in [0, 1), and advance the generator whose state is `stream`."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    return float(np.int64(mix(stream[0]) >> np.uint64(11))) * 2.0**-53


@inner
def below(stream: np.ndarray, limit: int) -> int:
    """Return a random integer in [0, limit), and advance the generator whose state is `stream`."""
    return int(uniform(stream) * limit)
