"""SplitMix64 (Steele, Lea and Flood, 2014): a random generator whose state is one integer.

Each environment carries its own, so an episode does not depend on the rest of its batch.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Stream = NDArray[np.uint64]  # one element, advanced in place


@njit(cache=True)
def uniform(stream: Stream, low: float, high: float) -> float:
    """Draw a number from [low, high)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return low + (high - low) * float(bits >> np.uint64(11)) / 2.0**53
