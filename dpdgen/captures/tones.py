"""Captures without bandwidth: a tone whose power is swept, or a few tones.

Any delay of a tone looks like a phase, so only the envelope can align them.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import fft, optimize, signal

from dpdgen.arrays import Complex, Real, around_peak
from dpdgen.captures.amplifier_fit import memoryless_basis, solve, subsample
from dpdgen.captures.interpolation import HALF_WIDTH, resampled
from dpdgen.captures.limits import MIN_SAMPLES
from dpdgen.captures.matching import Match, likely_lags, matched
from dpdgen.signals.metrics import power

_FEWEST_BINS = 40  # a tone takes three or four; the shortest modulated capture takes more than fifty
_SAME_TONE = 100  # samples; a phase that is this predictable leaves the taps of any model alike
_LONGEST_LOOK = 1 << 18  # samples; bounds the time on a long capture
_FITTED = 4096  # samples, for a curve of eight terms
_BLOCK = 64  # samples over which the error is averaged
_OUTLIER = 30  # times the median block's error; such a block lies beyond a loop's joint
_VAGUE = 256  # samples by which the lag of a slow envelope may be off
_BETTER = 0.8  # a delay must lower the error by more than interpolating the noise does


def has_bandwidth(pa_in: Complex) -> bool:
    """Whether 95% of the power takes more than a few spectral lines, and is not one tone in pulses."""
    part = pa_in[around_peak(pa_in, _LONGEST_LOOK)]
    lagged = part[_SAME_TONE:] * part[:-_SAME_TONE].conj()
    if abs(lagged.sum()) > 0.99 * np.abs(lagged).sum():
        return False
    lines = np.cumsum(np.sort(np.abs(fft.fft(part * signal.windows.tukey(len(part), 0.5))) ** 2))
    return bool(np.count_nonzero(lines > 0.05 * lines[-1]) > _FEWEST_BINS)


def is_sweep(pa_in: Complex) -> bool:
    """Whether the amplitude tells the time. A frequency offset then looks just like AM/PM."""
    x = pa_in[:: len(pa_in) // _FITTED + 1]
    time = np.arange(len(x)) - np.average(np.arange(len(x)), weights=np.abs(x) ** 2)
    curve = memoryless_basis(x / np.abs(x).max())
    return power(time * x - curve @ solve(curve, time * x)) < 0.1 * power(time * x)


def match_envelopes(pa_in: Complex, pa_out: Complex) -> tuple[Match | None, float]:
    """Also the delay at which the output's amplitude best follows the input's. The anchor is all that follows it."""
    level = np.abs(pa_in) / np.abs(pa_in).max()

    @cache
    def errors(delay: float) -> tuple[int, Real]:
        """From the first shared sample on, block by block. The curve is fitted to the blocks that it suits."""
        start = max(0, int(np.ceil(HALF_WIDTH - delay)))
        count = (min(len(pa_in), int(len(pa_out) - HALF_WIDTH - delay)) - start) // _BLOCK * _BLOCK
        if count < MIN_SAMPLES // 2:
            return start, np.ones(1)
        x, y = level[start : start + count], np.abs(resampled(pa_out, start + delay, 1, count))
        suits = np.ones(count // _BLOCK, bool)
        for _ in range(3):
            rows = subsample(np.flatnonzero(np.repeat(suits, _BLOCK)), _FITTED)
            gain = np.polynomial.chebyshev.chebval(2 * x - 1, solve(memoryless_basis(x[rows] + 0j), y[rows] + 0j).real)
            blocks = np.mean((y - x * gain).reshape(-1, _BLOCK) ** 2, axis=1)
            suits = blocks <= _OUTLIER * np.median(blocks) + 1e-6 * np.mean(y**2)
        return start, blocks / (np.mean(y**2) or 1)

    def error(delay: float) -> float:
        """Of the better three quarters, since the rest may lie beyond a loop's joint."""
        blocks = np.sort(errors(delay)[1])
        return float(blocks[: 3 * len(blocks) // 4 + 1].mean())

    def refined(delay: float) -> float:
        for reach in (1, _VAGUE):
            fine = optimize.minimize_scalar(error, bounds=(delay - reach, delay + reach), options={"xatol": 0.002}).x
            delay = fine if error(fine) < _BETTER * error(delay) else delay
        return float(delay)

    # Regular pulses match one another quite well, so there are several lags to try. None may lose half the record.
    shortest = min(len(pa_in), len(pa_out))
    lags = [lag for lag, _ in likely_lags(pa_in, pa_out, share=0.5, most=8)]
    nearest, *others = [lag for lag in lags if _BLOCK * len(errors(lag)[1]) > shortest / 2] or [0]
    is_late = error(nearest) < _BETTER * error(0) or errors(nearest)[1].mean() < _BETTER * errors(0)[1].mean()
    delay = refined(nearest if is_late else 0)
    for lag in others:
        if errors(lag)[1].mean() < _BETTER * errors(delay)[1].mean() and _BETTER * error(lag) < error(delay):
            delay = refined(lag)

    # A loop of tones may jump at its joint, and the envelope cannot tell how many beats ago. Keep the longer side.
    start, blocks = errors(delay)
    score = np.cumsum(np.r_[0, np.where(blocks > np.maximum(_OUTLIER * np.median(blocks), 1e-4), -3, 1)])
    last = int(np.argmax(score - np.minimum.accumulate(score)))
    anchor = slice(start + _BLOCK * int(score[: last + 1].argmin()), start + _BLOCK * last)
    if anchor.stop - anchor.start < MIN_SAMPLES // 2:
        return None, 0.0
    shared = resampled(pa_out, anchor.start + delay, 1, anchor.stop - anchor.start)
    match = matched(pa_in[anchor], shared, 0, slice(0, min(len(shared), _LONGEST_LOOK)))
    return match and replace(match, lag=round(delay), anchor=anchor), delay
