"""What a network is fitted to: a signal, a target, and the linear map that turns an error into residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex, Integers, Mask, Real
from dpdgen.features.feature import Factor, Feature, FeatureSource
from dpdgen.features.history import Slow
from dpdgen.models.network import Head
from dpdgen.signals.channel import Channel

FRAME = 256  # samples in each spectrum of the error: some fifty bins across a carrier at five times oversampling
_FAR_WEIGHT = 0.5  # beyond the adjacent channels an error is in neither ACLR nor EVM, but a mask still limits it
_PROBE_SAMPLES, _PROBE_LEVEL = 4 * FRAME, 0.1  # 20 dB down, where a predistorter is a linear filter
_CACHED_VALUES = 50_000_000  # 200 MB of features


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss of an output u is the squared norm of `to_bins(weigh(u - target))`.

    `weigh` scales each sample by `direct`, and adds its conjugate times `mirror`: an amplifier answers
    differently to errors of amplitude and of phase. `bins` then weighs the spectrum of each frame.
    `slow` holds the slow envelopes on offer, with the history that the signal itself may lack.
    All arrays have one length, a multiple of `FRAME`, and single precision.
    """

    signal: Complex
    target: Complex
    direct: Complex
    mirror: Complex | None = None
    bins: Real | None = None
    slow: Slow = field(default_factory=dict)
    _cache: dict[Feature, Real] = field(default_factory=dict, init=False, repr=False)
    _bases: dict[tuple[str, int, bool], Complex] = field(default_factory=dict, init=False, repr=False)
    _influences: dict[Head, Complex] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.signal)

    @cached_property
    def _source(self) -> FeatureSource:
        return FeatureSource(self.signal, self.slow)

    @cached_property
    def usable(self) -> Mask:
        return np.asarray(self.direct != 0)

    @cached_property
    def chances(self) -> tuple[Real, Real]:
        """Each sample's chance in a subset, and their running sum. Peaks, where nonlinear terms live, get more."""
        power = np.abs(self.signal).astype(float) ** 2
        chance = np.abs(self.direct) ** 2 * (power**2 + np.mean(power**2))
        chance /= chance.sum()
        return chance, np.cumsum(chance)

    def feature(self, feature: Feature) -> Real:
        if feature not in self._cache:
            if len(self._cache) * len(self) > _CACHED_VALUES:
                self._cache.clear()
            values = self._source.feature(feature) if feature else np.ones(len(self))
            self._cache[feature] = np.ascontiguousarray(values, np.float32)
        return self._cache[feature]

    def basis(self, head: Head) -> Complex:
        """A view, not to be written to."""
        key, margin = (head.basis, head.power, head.imaginary), abs(head.delay)
        if len(self._bases.get(key, ())) < len(self) + 2 * margin:
            self._bases[key] = np.pad(self._undelayed(head), max(margin, FRAME))
        start = (len(self._bases[key]) - len(self)) // 2 - head.delay
        return self._bases[key][start : start + len(self)]

    def _undelayed(self, head: Head) -> Complex:
        if head.basis in ("tap", "image"):
            basis = self.signal if head.basis == "tap" else self.signal.conj()
            if head.power:
                basis = basis * self.feature((Factor("env", 0, head.power),))
        else:
            basis = self._source.rotation.conj() if head.basis == "phase" else np.ones_like(self.signal)
        return basis * np.complex64(1j) if head.imaginary else basis

    def influence(self, head: Head) -> Complex:
        """The weighed basis function. The last few are kept, since every step of a fit asks for the same ones."""
        influence = self._influences.pop(head) if head in self._influences else self.weigh(self.basis(head))
        if len(self._influences) * len(self) > _CACHED_VALUES // 8:
            del self._influences[next(iter(self._influences))]
        self._influences[head] = influence
        return influence

    def weigh(self, error: Complex) -> Complex:
        weighed = error * self.direct
        return weighed if self.mirror is None else weighed + error.conj() * self.mirror

    def adjoint(self, error: Complex) -> Complex:
        """Such that Re(adjoint * c) is Re(error * weigh(c)), for any c."""
        direct = error * self.direct
        return direct if self.mirror is None else direct + (error * self.mirror).conj()

    def to_bins(self, weighed: Complex, start: int = 0) -> Real:
        """Real residuals of weighed errors on whole frames from `start`. The argument may be overwritten."""
        if self.bins is None:
            return weighed.view(np.float32)
        frames = weighed.reshape(*weighed.shape[:-1], -1, FRAME)
        spectrum: Real = fft.fft(frames, norm="ortho", overwrite_x=True).reshape(weighed.shape).view(np.float32)
        spectrum *= self._bin_pairs[2 * start : 2 * start + spectrum.shape[-1]]
        return spectrum

    def from_bins(self, residuals: Real) -> Complex:
        """The transpose of `to_bins`."""
        pairs = residuals.view(np.complex64)
        if self.bins is None:
            return pairs
        return np.asarray(fft.ifft((pairs * self.bins).reshape(-1, FRAME), norm="ortho").ravel())

    @cached_property
    def _bin_pairs(self) -> Real:
        assert self.bins is not None
        return np.repeat(self.bins, 2)

    def residuals(self, output: Complex) -> Real:
        return self.to_bins(self.weigh(output - self.target))

    def scaled(self, weight: float) -> Objective:
        """The same objective with `weight` times the loss."""
        root = np.float32(weight**0.5)
        return replace(self, direct=self.direct * root, mirror=None if self.mirror is None else self.mirror * root)


@dataclass(frozen=True, eq=False, kw_only=True)
class Subset(Objective):
    """Some samples of an objective, whose features still see the whole signal."""

    whole: Objective
    rows: Integers
    weight: Real

    def feature(self, feature: Feature) -> Real:
        if feature not in self._cache:
            self._cache[feature] = self.whole.feature(feature)[self.rows]
        return self._cache[feature]

    def basis(self, head: Head) -> Complex:
        return self.whole.basis(head)[self.rows]


def sampled(objective: Objective, count: int, rng: np.random.Generator) -> Subset:
    """A smaller objective with about the same loss, but for the spectrum's weights."""
    chance, cumulative = objective.chances
    rows = np.searchsorted(cumulative, (np.arange(count) + 1 - rng.random()) / (count + 1))
    weight = ((chance[rows] * count) ** -0.5).astype(np.float32)
    mirror = None if objective.mirror is None else objective.mirror[rows] * weight
    parts = objective.signal[rows], objective.target[rows], objective.direct[rows] * weight, mirror
    return Subset(*parts, whole=objective, rows=rows, weight=weight)


def band_weights(channel: Channel, adjacent: float) -> Real:
    """The weight of the error's power in each bin of a frame."""
    offset = np.abs(np.fft.fftfreq(FRAME, 1 / channel.sample_rate_hz) - channel.centre_hz)
    edge, bin_hz = channel.bandwidth_hz / 2, channel.sample_rate_hz / FRAME
    return np.select([offset < edge, offset < edge + channel.carrier_hz + bin_hz], [1.0, adjacent], _FAR_WEIGHT)


def make_objective(
    signal: Complex,
    target: Complex,
    usable: Mask,
    response: tuple[Complex, Complex] | None = None,
    spectrum: Real | None = None,
    slow: Slow | None = None,
) -> Objective:
    """An objective whose loss is an NMSE: relative to the target, or with a `response` to the signal.

    `response` holds the amplifier's direct and mirror gains; `spectrum` weighs the power in a frame's bins.
    """

    def framed(values: Complex) -> Complex:
        return np.pad(values, (0, -len(values) % FRAME)).astype(np.complex64)

    reference = target if response is None else signal
    weight = usable / np.linalg.norm(reference[usable])
    frames = -(-len(signal) // FRAME)
    return Objective(
        framed(signal),
        framed(target),
        framed(weight * (1 + 0j if response is None else response[0])),
        None if response is None else framed(weight * response[1]),
        None if spectrum is None else np.tile(np.sqrt(spectrum), frames).astype(np.float32),
        {factor: np.pad(values, (0, -len(values) % FRAME)) for factor, values in (slow or {}).items()},
    )


def joined(objectives: Sequence[Objective]) -> Objective:
    """One objective whose loss is the sum of these."""
    mirrors = [
        np.zeros_like(objective.direct) if objective.mirror is None else objective.mirror for objective in objectives
    ]
    bins = [
        np.ones(len(objective), np.float32) if objective.bins is None else objective.bins for objective in objectives
    ]
    return Objective(
        np.concatenate([objective.signal for objective in objectives]),
        np.concatenate([objective.target for objective in objectives]),
        np.concatenate([objective.direct for objective in objectives]),
        np.concatenate(mirrors) if any(objective.mirror is not None for objective in objectives) else None,
        np.concatenate(bins) if any(objective.bins is not None for objective in objectives) else None,
        {factor: np.concatenate([own.feature((factor,)) for own in objectives]) for factor in objectives[0].slow},
    )


def wideband_probe(signal: Complex, gain: complex) -> Objective:
    """Quiet white noise, to be passed with a flat `gain`. It tames a filter where `signal` has no power."""
    level = _PROBE_LEVEL * np.sqrt(np.mean(np.abs(signal) ** 2) / 2)
    noise = np.random.default_rng(0).normal(scale=level, size=2 * _PROBE_SAMPLES).view(complex)
    usable = np.zeros(_PROBE_SAMPLES, bool)
    usable[FRAME : -FRAME // 2] = True
    return make_objective(noise, gain * noise, usable)
