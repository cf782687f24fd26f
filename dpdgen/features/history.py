"""Slow envelopes on parts of a long signal, each with the history that it has there.

A signal counts as a loop, so its start follows its end.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.signal import lfilter

from dpdgen.arrays import Complex, Integers, Real
from dpdgen.captures.capture import Split
from dpdgen.captures.splitting import joined
from dpdgen.features.feature import Factor
from dpdgen.features.slow import SPAN, Shifts, slow_envelopes

type Slow = dict[Factor, Real]

_LEAD = 512  # samples before a part, in which the means fill and the 16 recursions part from their common start
_WARMING = 1 << 17  # means from the end of a loop that set the state at its start: four of the longest time constant
_BRIEF = 64  # samples; a time constant up to this has settled where a stretch becomes usable
_REPLAYED = 1 << 20  # samples, half of them before the first that counts


def samples_of(factor: Factor) -> int:
    """About its longer time constant."""
    return SPAN << factor.fall


def _states(means: Real, shifts: Sequence[Shifts], times: Integers) -> Real:
    """[times, pairs]: one of the 16 recursions, after that many of the `means`."""
    up, down = 2.0 ** -np.reshape(shifts, (-1, 2)).T
    warming = means[-_WARMING:]
    stream, times = np.concatenate([warming, means[: times.max()]]), times + len(warming)
    states = np.empty((len(times), len(up)))
    for pair in np.flatnonzero(up == down):
        states[:, pair] = lfilter([up[pair]], [1, up[pair] - 1], stream - means.mean())[times - 1] + means.mean()
    if (uneven := up != down).any():
        up, down, level, now = up[uneven], down[uneven], np.full(uneven.sum(), means.mean()), 0
        for index in np.argsort(times):
            for mean in stream[now : times[index]].tolist():
                distance = mean - level
                level += np.maximum(distance * up, distance * down)
            states[index, uneven], now = level, times[index]
    return states


def slow_values(signal: Complex, factors: Iterable[Factor], parts: Sequence[range] = ()) -> Slow:
    """Each factor on these parts, one after the other, or else on the whole."""
    factors, parts = list(factors), parts or [range(len(signal))]
    found: Slow = {}
    for power in {factor.power for factor in factors}:
        own, envelope = [factor for factor in factors if factor.power == power], np.abs(signal)
        shifts = [(factor.rise, factor.fall) for factor in own]
        means = np.resize(envelope**power, (-(-len(signal) // SPAN), SPAN)).mean(axis=1)
        starts = np.array([part.start - _LEAD for part in parts])
        # A lead before the signal's start lies at the end of the warming.
        states = _states(means, shifts, np.maximum(starts // SPAN, 1 - len(means)))
        pieces = [
            slow_envelopes(envelope.take(np.arange(start, part.stop), mode="wrap"), power, shifts, state[:, None])
            for start, part, state in zip(starts, parts, states, strict=True)
        ]
        found |= dict(zip(own, np.hstack([piece[:, _LEAD:] for piece in pieces]).astype(np.float32), strict=True))
    return {factor: found[factor] for factor in factors}


def slow_in(split: Split, factors: Sequence[Factor], signal_of: Callable[[Split], Complex]) -> Slow:
    """Each factor at the split's samples, with the history that they have in `signal_of` their recording."""
    found: Slow = {factor: np.empty(len(split), np.float32) for factor in factors}
    for recording, stretches in split.recordings.items() if factors else ():
        rows = np.concatenate([here for here, _ in stretches])
        for factor, values in slow_values(signal_of(recording), factors, [there for _, there in stretches]).items():
            found[factor][rows] = values
    return found


def replayed(split: Split, run: Callable[[Split], Complex], factors: Sequence[Factor]) -> tuple[Complex, Split]:
    """What `run` makes of the split, if it reads these slow envelopes; and the part of the split that this covers."""
    if all(samples_of(factor) <= _BRIEF for factor in factors):
        return run(split), split
    recording, stretches = next(iter(split.recordings.items()))
    start = max(stretches[0][1].start - _REPLAYED // 2, 0)
    output = run(recording.part(start, start + _REPLAYED))
    pieces = [(here.start, output[there.start - start : there.stop - start]) for here, there in stretches]
    parts = [split.part(first, first + len(piece)) for first, piece in pieces if len(piece)]
    return np.concatenate([piece for _, piece in pieces]), joined(parts)
