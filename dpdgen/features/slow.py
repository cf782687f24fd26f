"""Slow envelopes, for trapping, heat and supply sag. With b(n) the mean of |x|^power over the last 16 samples,

    s(n) = s(n - 16) + (b(n) - s(n - 16)) / 2^shift

where the shift is `rise` if b(n) is above s(n - 16), and `fall` otherwise. This needs no multiplier. Where the two
shifts differ, the 16 interleaved recursions drift apart, and a second mean over 16 samples removes that ripple.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from dpdgen.arrays import Real

SPAN = 16  # samples in a mean and in the loop, which gives the loop two clock cycles at eight lanes
MAX_SHIFT = 20  # 17 ms at 1 GS/s
_NEWTON_STEPS = 50  # a safety net; it ends as soon as no sample changes between rising and falling, in about ten

type Shifts = tuple[int, int]
"""A rise and a fall, with 0 <= rise <= fall <= `MAX_SHIFT`."""


def time_constant(shift: int, sample_rate: float) -> float:
    """The seconds in which a distance to a steady input shrinks by the factor e: about 16 * 2^shift samples."""
    return -SPAN / math.log1p(-(2.0**-shift)) / sample_rate if shift else 0.0


def moving_mean(values: Real) -> Real:
    """The mean of the last 16 values along the last axis, from zero history."""
    total = values / SPAN
    for bit in range(SPAN.bit_length() - 1):
        total[..., 1 << bit :] = total[..., 1 << bit :] + total[..., : -(1 << bit)]
    return total


def in_rows(values: NDArray[Any]) -> NDArray[Any]:
    """A copy as rows of 16, the last one filled up with zeros. Each column is one recursion."""
    return np.pad(values, (0, -len(values) % SPAN)).reshape(-1, SPAN)


def follow(means: Real, shifts: Sequence[Shifts], state: Real | float = 0.0) -> Real:
    """s for each pair of shifts, as [pairs, samples]. It is in double, since single would stall at large shifts.

    `state` is the 16 values of s before the first sample, oldest first. It is broadcast to [pairs, 16].
    """
    rows = in_rows(means.astype(float))
    up, down = 2.0 ** -np.reshape(shifts, (-1, 2)).T
    start = np.broadcast_to(state, (len(up), SPAN))
    result = np.empty((len(up), *rows.shape))
    for pair in np.flatnonzero(up == down):
        kept = 1 - up[pair]
        result[pair] = lfilter([up[pair]], [1, -kept], rows, axis=0, zi=kept * start[pair, None])[0]
    if len(uneven := np.flatnonzero(up != down)):
        level, up, down = start[uneven].ravel(), up[uneven].repeat(SPAN), down[uneven].repeat(SPAN)
        levels = np.tile(rows, len(uneven))  # flat rows, which NumPy steps through fastest
        for row in levels:
            row -= level
            np.add(level, np.maximum(row * up, row * down), row)  # up is the larger, so this picks by the sign
            level = row
        result[uneven] = levels.reshape(len(rows), len(uneven), SPAN).swapaxes(0, 1)
    return result.reshape(len(result), rows.size)[:, : len(means)]


def settled(means: Real, shifts: Shifts) -> Real:
    """The `state` that comes back after `means`, which is one period of a loop and at least 16 samples long.

    The state at the end is a convex, piecewise linear function of that at the start, so Newton's method finds it.
    """
    state, origins = np.zeros(SPAN), (len(means) + np.arange(SPAN)) % SPAN
    for _ in range(_NEWTON_STEPS):
        levels = np.concatenate([state, follow(means, [shifts], state)[0]])
        slopes = (1 - in_rows(2.0 ** -np.where(means > levels[:-SPAN], *shifts))).prod(axis=0)
        step = np.linalg.solve(np.eye(SPAN) - np.diag(slopes)[origins], levels[-SPAN:] - state)
        state += step
        if np.abs(step).max() <= 1e-9 * np.abs(state).max():
            break
    return state


def slow_envelopes(envelope: Real, power: int, shifts: Sequence[Shifts], state: Real | float = 0.0) -> Real:
    """The slow envelope of |x| for each pair of shifts, as [pairs, samples]. `state` is as in `follow`.

    Both means start from zero history, so the first 30 samples do not continue an earlier signal exactly.
    """
    levels = follow(moving_mean(envelope**power), shifts, state)
    for level, (rise, fall) in zip(levels, shifts, strict=True):
        if rise != fall:
            level[:] = moving_mean(level)
    return levels.astype(envelope.dtype, copy=False)
