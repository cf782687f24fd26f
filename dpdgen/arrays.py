"""Array types. The precision is left open: training works in single, metrics in double."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Complex = NDArray[np.complexfloating[Any, Any]]
type Real = NDArray[np.floating[Any]]
type Integers = NDArray[np.signedinteger[Any]]
type Mask = NDArray[np.bool_]

TINY = 1e-300  # stands in for a divisor of zero, and is far below any real power


def delayed(signal: NDArray[Any], samples: int) -> NDArray[Any]:
    """`signal[n - samples]`, with zeros beyond either end. A negative delay looks ahead."""
    if samples == 0:
        return signal
    result = np.zeros_like(signal)
    if samples > 0:
        result[samples:] = signal[:-samples]
    else:
        result[:samples] = signal[-samples:]
    return result


def around_peak(signal: Complex, samples: int) -> slice:
    """That many samples, or all there are, with the highest peak as near their middle as the ends allow."""
    start = max(min(int(np.abs(signal).argmax()) - samples // 2, len(signal) - samples), 0)
    return slice(start, min(start + samples, len(signal)))


def limited(signal: Complex, radius: float) -> Complex:
    """The signal with no magnitude above `radius`, and every phase kept."""
    return np.asarray(signal * (radius / np.maximum(np.abs(signal), radius)))
