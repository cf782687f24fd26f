"""Captures without bandwidth: a tone whose power is swept, or a few tones.

Any delay of a tone looks like a phase, so only the envelope can align them.
"""

from dataclasses import replace

import numpy as np
from scipy import fft, optimize, signal

from dpdgen.arrays import Complex, Real
from dpdgen.captures.behaviour import solve, static_terms
from dpdgen.captures.interpolation import HALF_WIDTH, resampled
from dpdgen.captures.limits import MIN_SAMPLES
from dpdgen.captures.matching import Match, likely_lags, matched
from dpdgen.signals.metrics import power

_FEWEST_BINS = 40  # a tone takes three or four; the shortest modulated capture takes more than fifty
_NARROWEST = 0.001  # of the sample rate; the longest memory then spans under a fifth of the envelope's swing
_LONGEST_LOOK = 1 << 18
_FITTED = 4096  # samples, for a curve of eight terms
_BLOCK = 64
_BETTER = 0.8  # a delay must lower the error by more than interpolating the noise does


def has_bandwidth(pa_in: Complex) -> bool:
    """Whether 95% of the power takes more than a few spectral lines."""
    start = max(min(int(np.abs(pa_in).argmax()) - _LONGEST_LOOK // 2, len(pa_in) - _LONGEST_LOOK), 0)
    part = pa_in[start : start + _LONGEST_LOOK]
    lines = np.cumsum(np.sort(np.abs(fft.fft(part * signal.windows.tukey(len(part), 0.5))) ** 2))
    return bool(np.count_nonzero(lines > 0.05 * lines[-1]) > max(_FEWEST_BINS, _NARROWEST * len(part)))


def is_sweep(pa_in: Complex) -> bool:
    """Whether the amplitude tells the time. A turning phase then looks just like AM/PM."""
    x = pa_in[:: len(pa_in) // _FITTED + 1]
    time = np.arange(len(x)) - np.average(np.arange(len(x)), weights=np.abs(x) ** 2)
    curve = static_terms(x / np.abs(x).max())
    return power(time * x - curve @ solve(curve, time * x)) < 0.1 * power(time * x)


def match_envelopes(pa_in: Complex, pa_out: Complex) -> tuple[Match | None, float]:
    """Also the delay at which the output's amplitude best follows the input's. The anchor is all that follows it."""
    level = np.abs(pa_in) / np.abs(pa_in).max()

    def errors(delay: float) -> tuple[int, Real]:
        """From the first shared sample on, block by block. The curve is fitted to the better half."""
        start = max(0, int(np.ceil(HALF_WIDTH - delay)))
        count = (min(len(pa_in), int(len(pa_out) - HALF_WIDTH - delay)) - start) // _BLOCK * _BLOCK
        if count < MIN_SAMPLES // 2:
            return start, np.array([np.inf])
        x, y = level[start : start + count], np.abs(resampled(pa_out, start + delay, 1, count))
        rows = np.arange(0, count, count // _FITTED + 1)
        for _ in range(3):
            curve = np.polynomial.Chebyshev.fit(x[rows], y[rows], 7, domain=(0, 1), full=True)[0]
            blocks = np.mean((y - curve(x)).reshape(-1, _BLOCK) ** 2, axis=1) / power(y)
            rows = np.flatnonzero(np.repeat(blocks <= 5 * np.median(blocks), _BLOCK))[:: count // _FITTED + 1]
        return start, blocks

    def following(delay: float) -> slice:
        """A loop of tones may jump at its joint, and the envelope cannot tell how many beats ago that was."""
        start, blocks = errors(delay)
        breaks = np.flatnonzero(np.r_[True, blocks > np.maximum(30 * np.median(blocks), 1e-4), True])
        run = np.diff(breaks).argmax()
        return slice(start + _BLOCK * int(breaks[run]), start + _BLOCK * int(breaks[run + 1] - 1))

    def typical_error(delay: float) -> float:
        return float(np.median(errors(delay)[1]))

    lag = next((lag for lag, _ in likely_lags(pa_in, pa_out)), 0)
    fine = optimize.minimize_scalar(typical_error, bounds=(lag - 1, lag + 1), options={"xatol": 0.002}).x
    delay = float(fine if typical_error(fine) < _BETTER * typical_error(lag) else lag)
    if errors(0)[1].mean() * _BETTER <= errors(delay)[1].mean() and typical_error(0) * _BETTER <= typical_error(delay):
        delay = 0.0
    anchor = following(delay)
    if anchor.stop - anchor.start < MIN_SAMPLES // 2:
        return None, 0.0
    shared = resampled(pa_out, anchor.start + delay, 1, anchor.stop - anchor.start)
    match = matched(pa_in[anchor], shared, 0, slice(0, min(len(shared), _LONGEST_LOOK)))
    return match and replace(match, lag=round(delay), anchor=anchor), delay
