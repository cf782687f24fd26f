"""Which slow envelopes move the amplifier's gain, as far as a capture can show that."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from dpdgen.amplifiers.terms import curves, first_guess, static_output
from dpdgen.arrays import Complex, Mask, Real, delayed
from dpdgen.captures.capture import Split
from dpdgen.features.feature import Factor
from dpdgen.features.history import Slow, samples_of, slow_in
from dpdgen.features.slow import slow_envelopes

_SHIFTS = range(3, 16)  # from 120 samples, where the ordinary terms end, to a millisecond at 500 MS/s
_EVEN = [Factor("slow", 0, power, shift, shift) for shift in _SHIFTS for power in (1, 2)]
_TRAPS = [Factor("slow", 0, p, rise, rise + more) for rise in range(2, 7) for more in (3, 5, 7, 9) for p in (1, 2)]
_MOST = 6  # heat, a supply and a trap, with one more each to trim its time constant
_LEAST_GAIN = 0.01  # of the error that is left
# An envelope that hardly swings would match any wander of the receiver, so only its quick moves speak for it.
_LEAST_SWING, _QUICK_SAMPLES = 0.2, 1024
_LEAST_NEW = 1e-5  # of a column's energy; what differs less from those chosen would take a huge weight


def _chosen(split: Split, usable: Mask, offered: Slow) -> list[Factor]:
    """Orthogonal least squares, after a small model of the fast memory, and a gain for each later recording."""
    drive, output, level = split.pa_in, split.pa_out, np.abs(split.pa_in)
    fast = [*(drive * curves("cosine", level)), *(delayed(drive, tap) for tap in range(-4, 12) if tap)]
    fast += [term for tap in (-2, -1, 1, 2, 4) for term in (delayed(fast[1], tap), drive * delayed(level, tap) ** 2)]
    fast += [*(drive * slow_envelopes(level, 2, [(shift, shift) for shift in range(3)]))]
    static = static_output(first_guess(drive[usable], output[usable]), drive)
    fast += [static * own for own in split.in_recordings[1:]]
    basis = np.linalg.qr(np.array(fast, np.complex64).T[usable])[0]
    columns = np.array([output, *(static * values for values in offered.values())], np.complex64)[:, usable]
    least = _LEAST_NEW * np.linalg.norm(columns[1:], axis=1) ** 2
    columns -= (columns @ basis.conj()) @ basis.T
    gram = (columns.conj() @ columns.T).astype(complex)

    def left_after(picks: list[int]) -> Complex:
        return np.asarray(gram - gram[:, picks] @ np.linalg.solve(gram[np.ix_(picks, picks)], gram[picks]))

    def best_beside(picks: list[int]) -> tuple[int, float]:
        left = left_after(picks)
        gains = np.abs(left[0, 1:]) ** 2 / (left.diagonal()[1:].real + least)
        return int(gains.argmax()) + 1, gains.max() / left[0, 0].real

    picks: list[int] = []
    while offered and len(picks) < _MOST and (best := best_beside(picks))[1] > _LEAST_GAIN:
        picks.append(best[0])
        for _ in picks[1:] * 2:  # an early pick stood in for several, so each is chosen again beside the others
            picks = [*picks[1:], best_beside(picks[1:])[0]]
    return [factor for index, factor in enumerate(offered, 1) if index in picks]


def _swings(values: Real, split: Split) -> bool:
    """Within one recording, since between two the receiver's gain may differ."""
    return any(values[own].std() > _LEAST_SWING * values[own].mean() for own in split.in_recordings)


def _quick(values: Real, split: Split) -> Real:
    stretches = np.split(values, split.seams)
    return np.concatenate([own - uniform_filter1d(own, _QUICK_SAMPLES) for own in stretches])


def slow_memory(split: Split, usable: Mask, drive: float) -> Slow:
    """The envelopes that matter, at the split's samples. Its input is in units of `drive`, but its recordings not."""
    length, found = max(map(len, split.recordings)), dict[Factor, Real]()

    def telling(factors: list[Factor]) -> Slow:
        own = slow_in(split, [f for f in factors if 2 * samples_of(f) <= length], lambda whole: whole.pa_in / drive)
        found.update(own)
        return {factor: values if _swings(values, split) else _quick(values, split) for factor, values in own.items()}

    offered = telling(_EVEN)
    if not _chosen(split, usable, offered):
        return {}
    return {f: found[f] for f in _chosen(split, usable, offered | telling(_TRAPS))}
