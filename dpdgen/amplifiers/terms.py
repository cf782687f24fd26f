"""The terms from which models of an amplifier are summed, each with the size that is expected of it.

A term is a carrier times a curve of an envelope. Amplitudes are relative to the capture's highest, and the gain is
about 1. Terms that share a trait grow and shrink together, as the capture gives evidence for it.
"""

from collections.abc import Hashable, Iterator
from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.signal import lfilter

from dpdgen.arrays import Complex, Real
from dpdgen.features.history import Slow

type Curves = Literal["polynomial", "cosine"]
type Part = Curves | Literal["filters", "echoes"]

_ORDER, _GUESS_ORDERS = 9, 7
_TURN = 0.8 * np.pi  # short of a half turn, so that the gain need not be flat at the peak
_KNEES = np.arange(1, 24) / 25  # where a second transistor may turn on
_SUPPLY_SAMPLES = 3, 8, 24, 48  # time constants that have settled within the window; longer ones are slow envelopes
_TYPICAL_LEVELS = 0.35, 0.15  # the means of the envelope and of its square
_NEAR, _CLOSE = range(-4, 9), range(-3, 4)  # where memory has a curve of its own, and where that has every order
_LAST_CONJUGATE = 5  # later ones are as the filter before the transistor has them
_MATCH = range(-8, 13)  # the taps of a matching network; any others are echoes
_MIXED_TAPS, _MIXED_LAGS = range(-3, 25, 3), range(-2, 23, 2)  # spaced as the signal and its envelope change
_EVERY_TAP = 40  # further echoes get every second tap, which spans the adjacent channels
# Priors, from mistuned matching networks and bias lines: a tap near delay 0, an effect of the envelope, and a knee.
_TAP, _ENVELOPE, _KNEE = 0.05, 0.02, 0.003
_SLOW = 0.1  # trapping takes tens of percent of the gain
_FADING = 0.4  # of each further order
STATIC, SLOW = "static", "slow"


class Term(NamedTuple):
    """Only a family with the `part` has this term. One with `is_mirror` takes the conjugate of the previous weight."""

    carrier: Complex
    curve: Real | Complex | float
    size: float
    traits: tuple[Hashable, ...]
    part: Part | None = None
    is_mirror: bool = False


def curves(kind: Curves, level: Real) -> Real:
    """[orders, samples]: 1, and then curves that vanish and are flat at zero, as a small-signal gain is."""
    if kind == "polynomial":
        values = chebyshev.chebvander(2 * level**2 - 1, _ORDER).T - np.resize(np.float32([1, -1]), (_ORDER + 1, 1))
    else:
        values = np.cos(np.outer(np.arange(_ORDER + 1, dtype=level.dtype), _TURN * level)) - 1
    values[0] = 1
    return np.ascontiguousarray(values, np.float32)


def first_guess(drive: Complex, output: Complex) -> Complex:
    """The gain without memory, in a few cosine curves. So smooth a curve serves to say how filters and supply act."""
    return np.asarray(np.linalg.lstsq((drive * curves("cosine", np.abs(drive))[:_GUESS_ORDERS]).T, output, 1e-4)[0])


def static_output(guess: Complex, drive: Complex) -> Complex:
    return np.asarray(drive * (guess @ curves("cosine", np.abs(drive))[:_GUESS_ORDERS]))


def _fading(delay: int, order: int) -> float:
    return _FADING**order / (1 + abs(delay) / 2) ** 2


def _echo(delay: int) -> float:
    return _TAP / (1 + min(abs(delay), _EVERY_TAP) / 4) ** 2


class Block:
    """The terms on one block of samples, which has `margin` more at each end.

    `guess` is the `first_guess`. `slow` holds envelopes less their means.
    """

    def __init__(self, padded: Complex, margin: int, delays: range, guess: Complex, slow: Slow) -> None:
        self.padded, self.margin, self.delays, self.slow = padded, margin, delays, slow
        self.level, self.x, self.phase = np.abs(padded), self.at(padded), np.sign(self.at(padded))
        gain, nearby = (guess @ curves("cosine", self.level * more)[: len(guess)] for more in (1, 1.01))
        half_slope = self.at(nearby - gain) / 0.02
        self.output, self.direct, self.mirror = padded * gain, self.at(gain) + half_slope, half_slope * self.phase**2

    def at[T: (Real, Complex)](self, values: T, delay: int = 0) -> T:
        return values[..., self.margin - delay : len(self.padded) - self.margin - delay]

    def taps(self, delays: range) -> list[int]:
        return [delay for delay in delays if delay and delay in self.delays]

    def terms(self, modulator: bool) -> Iterator[Term]:
        yield from self.knees()
        yield from self.filters()
        yield from self.mixed_echoes()
        yield from self.modulator() if modulator else ()
        kinds: tuple[Curves, ...] = "cosine", "polynomial"
        gains = list(self.moving_gains())
        for kind in kinds:
            shape = curves(kind, self.level)
            own = self.at(shape)
            yield from (Term(self.x, curve, 0.5**k, ((STATIC, k),), kind) for k, curve in enumerate(own) if k)
            yield from self.memory_polynomial(kind, shape)
            for carrier, orders, _, name, group in gains:
                for k in range(1, orders):
                    yield Term(carrier, own[k], _ENVELOPE * 0.5**k, (name, group, (*group, k)), kind)
        yield from (Term(carrier, 1.0, size, (name, group, (*group, 0))) for carrier, _, size, name, group in gains)

    def knees(self) -> Iterator[Term]:
        level = self.at(self.level)
        yield Term(self.x, 1.0, 1.0, ((STATIC, 0),))
        yield Term(self.x, level, _ENVELOPE / 2, ((STATIC, "odd"),))
        for index, knee in enumerate(_KNEES.tolist()):
            beyond = np.maximum(level - knee, 0)
            yield Term(self.phase, beyond, _KNEE, ((STATIC, "sharp"), (STATIC, "knee", index)))
            if index % 2:
                yield Term(self.phase, beyond**2, 3 * _KNEE, ((STATIC, "soft"),))

    def ahead(self, source: Complex, size: float, traits: tuple[Hashable, ...], part: Part | None) -> Iterator[Term]:
        """The output's change, to first order, when a little of `source` is added before the transistor."""
        yield Term(source, self.direct, size, traits, part)
        yield Term(source.conj(), self.mirror, size, traits, part, is_mirror=True)

    def filters(self) -> Iterator[Term]:
        """After the transistor, before it, and beside it."""
        for tap in self.taps(self.delays):
            output, own = self.at(self.output, tap), ("after", ("after", tap))
            if tap in _MATCH:
                yield Term(output, 1.0, _echo(tap), ("filter", *own), "filters")
            elif tap <= _EVERY_TAP or tap % 2 == 0:
                yield Term(output, 1.0, _echo(tap), own, "echoes")
        for tap in self.taps(range(_NEAR.start, _MATCH.stop)):
            traits = "filter", "before", ("before", tap)
            yield from self.ahead(self.at(self.padded, tap), _echo(tap), traits, "filters")
        for tap in self.taps(range(_MATCH.start, _EVERY_TAP + 1)):
            size, plain = _TAP * _fading(tap, 0), (("tap", tap), ("order", 0), "plain tap")
            yield Term(self.at(self.padded, tap), 1.0, size, plain, None if tap in _MATCH else "echoes")

    def mixed_echoes(self) -> Iterator[Term]:
        """A reflection that comes back into the transistor mixes with the signal of another time."""
        powers = {lag: self.at(self.level, lag) ** 2 - _TYPICAL_LEVELS[1] for lag in _MIXED_LAGS if lag in self.delays}
        for tap in (tap for tap in _MIXED_TAPS if tap in self.delays):
            for lag, power in powers.items() if tap else ():
                traits = "mixed", ("mixed tap", tap), ("mixed lag", lag)
                yield Term(self.at(self.padded, tap), power, _KNEE, traits, "echoes")
            if tap > _LAST_CONJUGATE:
                yield Term(self.at(self.padded, tap).conj(), self.mirror, _echo(tap), ("mixed", "mirror"), "echoes")
        for lag, power in powers.items():
            if lag not in _NEAR:
                yield Term(self.x, power, _KNEE, ("mixed", ("mixed tap", 0), ("mixed lag", lag)), "echoes")

    def modulator(self) -> Iterator[Term]:
        """Leakage and an image before the transistor, and whatever else depends on the input's phase."""
        yield from self.ahead(np.ones_like(self.x), _ENVELOPE, ("leakage",), None)
        for tap in (0, *self.taps(range(-2, 5))):
            image = self.at(self.padded, tap).conj()
            yield from self.ahead(image, _ENVELOPE / (1 + abs(tap)), ("image", ("image", tap)), None)
        for index, carrier in enumerate((np.ones_like(self.x), self.x.conj(), self.x**2)):
            for order, curve in enumerate(curves("cosine", self.at(self.level))[:3]):
                yield Term(carrier, curve, _KNEE * _FADING**order, ("phase", ("phase", index)))

    def memory_polynomial(self, kind: Curves, shape: Real) -> Iterator[Term]:
        """A generalised one, with the conjugate terms that a filter before the transistor adds."""
        own, turned = self.at(shape), self.phase**2
        for delay in self.taps(_NEAR):
            earlier, lagging, is_close = self.at(self.padded, delay), self.at(shape, delay), delay in _CLOSE
            for order in range(1, 8 if is_close else 4):
                traits = ("tap", delay), ("order", order), "curved tap"
                yield Term(earlier, lagging[order], _TAP * _fading(delay, order), traits, kind)
            rows = [("lag", "lag", self.x, lagging, 8 if is_close else 3), ("lead", "lead", earlier, own, 4)]
            if delay <= _LAST_CONJUGATE:
                rows.append(("conjugate", "lead", earlier.conj() * turned, own, 4))
            if is_close:
                rows.append(("cross", "lag", self.x * self.at(self.level, delay) ** 2, own, 3))
            for name, side, carrier, values, orders in rows:
                for order in range(1, orders):
                    traits = (side, delay), ("order", order), name
                    yield Term(carrier, values[order], _ENVELOPE * _fading(delay, order - 1), traits, kind)

    def moving_gains(self) -> Iterator[tuple[Complex, int, float, Hashable, tuple[Hashable, ...]]]:
        """The output times a recent envelope; the orders by which that varies with the amplitude; size; two traits."""
        output = self.at(self.output)
        for samples in (samples for samples in _SUPPLY_SAMPLES if 3 * samples < self.delays.stop):
            kept = np.exp(-1 / samples)
            for exponent, typical in enumerate(_TYPICAL_LEVELS, 1):
                recent = self.at(lfilter([1 - kept], [1, -kept], self.level**exponent - typical)).astype(np.float32)
                yield output * recent, 5, _ENVELOPE, (samples, exponent), ("supply", 1)
                if exponent == 1:
                    yield output * recent**2, 4, _ENVELOPE, (samples, exponent), ("supply", 2)
        for factor, values in self.slow.items():
            yield output * values, 3, _SLOW, (SLOW, factor), (SLOW, 1)
        for one, other in combinations_with_replacement(self.slow, 2):
            yield output * self.slow[one] * self.slow[other], 1, _SLOW, (SLOW, one, other), (SLOW, 2)
