"""Finds the input in the output, to the nearest sample, whatever the delay, frequency and I/Q order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

from dpdgen.arrays import TINY, Complex, Real
from dpdgen.captures.interpolation import frequency_shifted

_EXCERPT = 1 << 15  # samples; bounds the time on a long capture
_SHORTEST_OVERLAP = 500  # half of the shortest capture
_COHERENT = 0.6  # the least correlation that counts as a match; noise alone gives about 0.1 on the shortest overlap
_NEAREST_REPEAT = 500  # closer peaks are the beats between carriers, since no loop is that short
_STEADY = 0.935  # what is left of a correlation over a fifth of a cycle; AM/PM may do that much
_PIECES = 8  # the phase need only hold within each piece of the excerpt


@dataclass(frozen=True)
class Match:
    """Over `anchor`, output n + `lag` is like input n, once it is unswapped and then shifted down."""

    lag: int
    anchor: slice
    swapped: bool
    cycles_per_sample: float
    coherence: float


def swap(samples: Complex) -> Complex:
    """Exchange I and Q."""
    return np.asarray(1j * samples.conj())


def find_match(pa_in: Complex, pa_out: Complex) -> Match | None:
    matches = (matched(pa_in, pa_out, lag, anchor) for lag, anchor in likely_lags(pa_in, pa_out))
    return next(filter(None, matches), None)


def likely_lags(pa_in: Complex, pa_out: Complex, share: float = 0.9, most: int = 1) -> Iterator[tuple[int, slice]]:
    """The `most` lags nearest to none that match to this `share` of the best, since a loop matches again and again.

    Each comes with its anchor. The envelopes give them, because neither a frequency offset nor a swap changes those.
    """
    shorter, longer = sorted((pa_in, pa_out), key=len)
    sign = 1 if shorter is pa_in else -1
    size = min(len(shorter), _EXCERPT)
    sought, searched = _ripple(shorter), _ripple(longer)
    for start in dict.fromkeys((_strongest(shorter, size), 0, len(shorter) - size)):
        correlation = signal.oaconvolve(searched, sought[start : start + size][::-1])
        peaks = (
            signal.find_peaks(correlation, share * correlation.max(), distance=_NEAREST_REPEAT)[0] - (size - 1) - start
        )
        for lag in sorted((sign * peaks).tolist(), key=abs)[:most]:
            first = start if sign > 0 else start - lag
            anchor = slice(max(first, 0, -lag), min(first + size, len(pa_in), len(pa_out) - lag))
            if anchor.stop - anchor.start >= _SHORTEST_OVERLAP:
                yield lag, anchor


def matched(pa_in: Complex, pa_out: Complex, lag: int, anchor: slice) -> Match | None:
    """Tones match as well mirrored as shifted, and then the smaller shift decides."""
    x, y = pa_in[anchor], pa_out[anchor.start + lag : anchor.stop + lag]
    both = Match(lag, anchor, False, *_offset(x, y)), Match(lag, anchor, True, *_offset(x, swap(y)))
    best = [match for match in both if match.coherence > max(_COHERENT, *(m.coherence - 0.05 for m in both))]
    return min(best, key=lambda match: round(abs(match.cycles_per_sample) * len(x)), default=None)


def period(pa_in: Complex) -> int:
    """The length after which the input repeats itself exactly, or all of it."""
    level = np.abs(pa_in)
    peak = level.max()
    first, *later = np.flatnonzero(level >= peak * (1 - 1e-6))[:4096]
    for distance in np.array(later, int) - first:
        if distance <= len(pa_in) // 2 and all(
            np.abs(pa_in[distance:][:size] - pa_in[:-distance][:size]).max() <= 1e-5 * peak
            for size in (256, 1 << 16, len(pa_in))
        ):
            return int(distance)
    return len(pa_in)


def looped_stretch(pa_in: Complex, pa_out: Complex, lag: int) -> tuple[int, int]:
    """The input times that the output covers. They pass the input's ends where it was played as a loop."""
    size, earliest, latest = len(pa_in), -lag, len(pa_out) - lag
    envelope = np.abs(pa_in)

    def correlation(start: int, stop: int) -> float:
        x, y = envelope[start % size :][: stop - start], np.abs(pa_out[start + lag : stop + lag])
        x, y = x - x.mean(), y - y.mean()
        return float(x @ y) / _norms(x, y)

    start, stop = max(0, earliest), min(size, latest)
    usual = max(correlation(start, stop), 0.6)

    def continues(start: int, stop: int) -> bool:
        """A short overhang can match by chance, so it must match better."""
        return stop - start >= 256 and correlation(start, stop) > (0.97 if stop - start < 1000 else 0.85) * usual

    while continues(max(start - size, earliest), start):
        start = max(start - size, earliest)
    while continues(stop, min(stop + size, latest)):
        stop = min(stop + size, latest)
    return start, stop


def unrolled(loop: NDArray[Any], start: int, stop: int) -> NDArray[Any]:
    if start >= 0 and stop <= len(loop):
        return loop[start:stop]
    return np.resize(np.roll(loop, -start), stop - start)


def _norms(x: Real | Complex, y: Real | Complex) -> float:
    return max(float(np.linalg.norm(x) * np.linalg.norm(y)), TINY)


def _ripple(samples: Complex) -> Real:
    """The envelope without its slow part, which bursts and power steps would otherwise dominate."""
    envelope = np.abs(samples)
    envelope = (envelope / (envelope.max() or 1)).astype(np.float32)
    return np.asarray(envelope - ndimage.uniform_filter1d(envelope, 512))


def _strongest(samples: Complex, size: int) -> int:
    """Where an excerpt has the most signal. The middle wins a close call, as it most surely overlaps."""
    starts = np.linspace(0, len(samples) - size, 65).astype(int)
    levels = np.array([np.abs(samples[start : start + size : 7]).mean() for start in starts])
    return int(starts[np.argmax(levels * (1 - 0.1 * np.abs(np.linspace(-1, 1, 65))))])


def _offset(x: Complex, y: Complex) -> tuple[float, float]:
    """The frequency of `y` above `x`, and how alike they are without it. A very small offset counts as none."""
    product = y * x.conj()
    size = fft.next_fast_len(8 * len(product))
    lines = np.abs(fft.fft(product, size))
    frequency = 0.0 if lines[0] >= _STEADY * lines.max() else float(fft.fftfreq(size)[lines.argmax()])
    aligned = sum(abs(piece.sum()) for piece in np.array_split(frequency_shifted(product, -frequency), _PIECES))
    return frequency, float(aligned) / _norms(x, y)
