"""What a feature is: a product of one or two real factors of the delayed input x."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dpdgen.arrays import Complex, Real, delayed
from dpdgen.features.slow import slow_envelopes

type Kind = Literal["re", "im", "env", "slow", "phase_re", "phase_im", "i", "q"]


@dataclass(frozen=True, order=True)
class Factor:
    """With r(n) = conj(x(n)) / |x(n)|, and 0 where x(n) = 0, so that silence stays silent:

    re, im              a part of the rotated tap x(n - delay) r(n)
    env                 |x(n - delay)| ^ power
    slow                |x| ^ power, 1 or 2, smoothed with the shifts `rise` and `fall` (see slow.py), at that delay
    phase_re, phase_im  a part of r(n) ^ power
    i, q                a part of the plain tap x(n - delay)

    A negative delay looks ahead.
    """

    kind: Kind
    delay: int = 0
    power: int = 1
    rise: int = 0
    fall: int = 0

    @property
    def name(self) -> str:
        tap = f"d{self.delay}" if self.delay >= 0 else f"a{-self.delay}"
        power = f"_pow{self.power}" if self.power > 1 else ""
        shifts = f"_rise{self.rise}_fall{self.fall}" if self.kind == "slow" else ""
        return f"{self.kind}{power}" if self.kind.startswith("phase") else f"{self.kind}_{tap}{power}{shifts}"


type Feature = tuple[Factor, ...]


def feature_name(feature: Feature) -> str:
    """An identifier such as `re_d2_x_env_a1_pow3`: d is a delay, a an advance, x a product."""
    return "_x_".join(factor.name for factor in feature)


class FeatureSource:
    """Evaluates features on one signal, in that signal's precision. `slow` holds envelopes that know their history."""

    def __init__(self, signal: Complex, slow: Mapping[Factor, Real] | None = None) -> None:
        self.signal, self.slow = signal, slow or {}
        self.envelope: Real = np.abs(signal)
        is_there = self.envelope > np.finfo(self.envelope.dtype).tiny  # dividing by less overflows
        self.rotation: Complex = np.divide(signal.conj(), self.envelope, out=np.zeros_like(signal), where=is_there)

    def factor(self, factor: Factor) -> Real:
        if factor.kind == "env":
            return np.asarray(delayed(self.envelope, factor.delay) ** factor.power)
        if factor in self.slow:
            return self.slow[factor]
        if factor.kind == "slow":
            padded = np.pad(self.envelope, (0, max(-factor.delay, 0)))  # it outlasts the signal's end
            (level,) = slow_envelopes(padded, factor.power, [(factor.rise, factor.fall)])
            return delayed(level, factor.delay)[: len(self.envelope)]
        if factor.kind in ("re", "im"):
            # Exactly real at delay 0, where the product would leave rounding noise in the imaginary part.
            value = delayed(self.signal, factor.delay) * self.rotation if factor.delay else self.envelope
        elif factor.kind in ("i", "q"):
            value = delayed(self.signal, factor.delay)
        else:
            value = self.rotation**factor.power
        return value.real if factor.kind in ("re", "i", "phase_re") else value.imag

    def feature(self, feature: Feature) -> Real:
        value = self.factor(feature[0])
        for factor in feature[1:]:
            value = value * self.factor(factor)
        return value
