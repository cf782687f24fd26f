"""Delays between signals, to a small fraction of a sample."""

import numpy as np
from scipy import fft, signal

from dpdgen.arrays import TINY, Complex

_STEPS = 4  # in a sample; a peak between two of them loses under 3% even at half the sample rate's width
_MOST_BEATS = 12  # the highest peaks that are refined, to bound the time


def shifted(loop: Complex, samples: float) -> Complex:
    """A looping signal, later by any number of samples."""
    return np.asarray(fft.ifft(fft.fft(loop) * np.exp(-2j * np.pi * fft.fftfreq(len(loop)) * samples)))


def delay_between(late: Complex, early: Complex) -> float:
    """Where the circular cross-correlation peaks. Taper signals that do not loop.

    Carriers far apart give a peak for each of their beats, so nearly equal that only their true tops can be compared.
    """
    cross = fft.fft(late) * np.conj(fft.fft(early))
    size = _STEPS * len(cross)
    correlation = fft.fftshift(np.abs(fft.ifft(fft.fftshift(cross), size)))
    peaks = np.union1d(signal.find_peaks(correlation, 0.97 * correlation.max())[0], correlation.argmax())
    before, at, after = (correlation.take(peaks + step, mode="wrap") for step in (-1, 0, 1))
    tops = at + (after - before) ** 2 / np.maximum(8 * (2 * at - before - after), TINY)  # of a parabola
    return max(_top(cross, (peak - size // 2) / _STEPS) for peak in peaks[np.argsort(-tops)[:_MOST_BEATS]])[1]


def _top(cross: Complex, delay: float) -> tuple[float, float]:
    """The height and place of the peak near `delay`, by Newton's method on the correlation's squared magnitude."""
    j_omega = 2j * np.pi * fft.fftfreq(len(cross))
    for _ in range(8):
        terms = cross * np.exp(j_omega * delay)
        value, slope, bend = terms.sum(), terms @ j_omega, terms @ j_omega**2
        rise = (slope * value.conjugate()).real
        curvature = (bend * value.conjugate()).real + abs(slope) ** 2
        move = float(np.clip(-rise / curvature, -0.3, 0.3) if curvature < 0 else 0.3 * np.sign(rise))
        delay += move
        if abs(move) < 1e-4:
            break
    return float(abs(value)), float(delay)
