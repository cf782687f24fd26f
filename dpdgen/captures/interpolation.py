"""A signal's values between its samples."""

import math

import numpy as np
from numpy.polynomial import chebyshev
from scipy import signal, special

from dpdgen.arrays import Complex, Real

HALF_WIDTH = 32  # samples lost at each end; the error is below -85 dB over 90% of the band
_BETA = 9.0  # of the Kaiser window, for a stop band near -90 dB
_DEGREE = 7  # of each tap's polynomial
_BLOCK = 1 << 18  # samples at a time, to bound the memory


def resampled(samples: Complex, start: float, step: float, count: int) -> Complex:
    """The values at `start`, `start + step` and so on, low-pass filtered where `step` thins them out.

    A windowed sinc. Where the fraction of a sample varies, each tap is a polynomial of it (Farrow's form).
    """
    if step == 1 and start == int(start):
        return samples[int(start) : int(start) + count]
    stretch = step if step > 1.01 else 1.0
    half = math.ceil(HALF_WIDTH * stretch)
    offsets = np.arange(-half, half)

    def taps(fractions: Real) -> Real:
        distance = offsets + fractions[:, None]
        window = special.i0(_BETA * np.sqrt(1 - (distance / half) ** 2)) / special.i0(_BETA)
        return np.asarray(np.sinc(distance / stretch) / stretch * window)

    nodes = chebyshev.chebpts1(_DEGREE + 1)
    filters = taps(np.array([start % 1])) if step == 1 else chebyshev.chebfit(nodes, taps((nodes + 1) / 2), _DEGREE)
    result = np.empty(count, complex)
    for first in range(0, count, _BLOCK):
        moves = step * np.arange(first, min(first + _BLOCK, count))
        times = math.floor(start) + moves if step == 1 else start + moves
        whole = np.floor(times).astype(int)
        low, high = whole[0] - half + 1, whole[-1] + half + 1
        piece = np.pad(samples[max(low, 0) : high], (max(-low, 0), max(high - len(samples), 0)))
        branches = [signal.oaconvolve(piece, branch, "valid")[whole - whole[0]] for branch in filters]
        result[first : first + _BLOCK] = chebyshev.chebval(2 * (times - whole) - 1, branches, tensor=False)
    return result


def frequency_shifted(samples: Complex, cycles_per_sample: float) -> Complex:
    """A positive shift is upwards."""
    result: Complex = np.arange(len(samples)) * (2j * np.pi * cycles_per_sample)
    np.exp(result, out=result)
    result *= samples
    return result
