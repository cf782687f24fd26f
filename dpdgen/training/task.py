"""What a network is fitted to: a signal, a target, and the linear map that turns an error into residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex, Integers, Mask, Real
from dpdgen.features.feature import Factor, Feature, FeatureSource
from dpdgen.models.network import Head

FRAME = 256
_PROBE_SAMPLES, _PROBE_LEVEL = 4 * FRAME, 0.1
_CACHED_VALUES = 50_000_000


@dataclass(frozen=True, eq=False)
class Task:
    """The loss of an output u is the squared norm of `to_bins(weigh(u - target))`.

    `weigh` scales each sample by `direct`, and adds its conjugate times `mirror`: an amplifier answers
    differently to errors of amplitude and of phase. `bins` then weighs the spectrum of each frame.
    All arrays have one length, a multiple of `FRAME`, and single precision.
    """

    signal: Complex
    target: Complex
    direct: Complex
    mirror: Complex | None = None
    bins: Real | None = None
    _cache: dict[Feature, Real] = field(default_factory=dict, init=False, repr=False)
    _bases: dict[tuple[str, int, bool], Complex] = field(default_factory=dict, init=False, repr=False)
    _influences: dict[Head, Complex] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.signal)

    @cached_property
    def _source(self) -> FeatureSource:
        return FeatureSource(self.signal)

    @cached_property
    def usable(self) -> Mask:
        return np.asarray(self.direct != 0)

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

    def pull(self, error: Complex) -> Complex:
        """Such that Re(pull * c) is Re(error * weigh(c)), for any c."""
        pull = error * self.direct
        return pull if self.mirror is None else pull + (error * self.mirror).conj()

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

    def scaled(self, weight: float) -> "Task":
        """The same task with `weight` times the loss."""
        root = np.float32(weight**0.5)
        return replace(self, direct=self.direct * root, mirror=None if self.mirror is None else self.mirror * root)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Task):
    """Some samples of a task, whose features still see the whole signal."""

    whole: Task
    rows: Integers
    weight: Real

    def feature(self, feature: Feature) -> Real:
        if feature not in self._cache:
            self._cache[feature] = self.whole.feature(feature)[self.rows]
        return self._cache[feature]

    def basis(self, head: Head) -> Complex:
        return self.whole.basis(head)[self.rows]


def sampled(task: Task, count: int, rng: np.random.Generator) -> Sample:
    """A smaller task with about the same loss, but for the spectrum's weights.

    Nonlinear terms live in the peaks, so those are drawn more often and weighed less.
    """
    power = np.abs(task.signal).astype(float) ** 2
    chance = np.abs(task.direct) ** 2 * (power**2 + np.mean(power**2))
    chance /= chance.sum()
    rows = np.searchsorted(np.cumsum(chance), (np.arange(count) + 1 - rng.random()) / (count + 1))
    weight = ((chance[rows] * count) ** -0.5).astype(np.float32)
    mirror = None if task.mirror is None else task.mirror[rows] * weight
    parts = task.signal[rows], task.target[rows], task.direct[rows] * weight, mirror
    return Sample(*parts, whole=task, rows=rows, weight=weight)


def make_task(
    signal: Complex,
    target: Complex,
    usable: Mask,
    response: tuple[Complex, Complex] | None = None,
    spectrum: Real | None = None,
) -> Task:
    """A task whose loss is an NMSE: relative to the target, or with a `response` to the signal.

    `response` holds the amplifier's direct and mirror gains; `spectrum` weighs the power in a frame's bins.
    """

    def framed(values: Complex) -> Complex:
        return np.pad(values, (0, -len(values) % FRAME)).astype(np.complex64)

    reference = target if response is None else signal
    weight = usable / np.linalg.norm(reference[usable])
    frames = -(-len(signal) // FRAME)
    return Task(
        framed(signal),
        framed(target),
        framed(weight * (1 + 0j if response is None else response[0])),
        None if response is None else framed(weight * response[1]),
        None if spectrum is None else np.tile(np.sqrt(spectrum), frames).astype(np.float32),
    )


def joined(tasks: Sequence[Task]) -> Task:
    """One task whose loss is the sum of these."""
    mirrors = [np.zeros_like(task.direct) if task.mirror is None else task.mirror for task in tasks]
    bins = [np.ones(len(task), np.float32) if task.bins is None else task.bins for task in tasks]
    return Task(
        np.concatenate([task.signal for task in tasks]),
        np.concatenate([task.target for task in tasks]),
        np.concatenate([task.direct for task in tasks]),
        np.concatenate(mirrors) if any(task.mirror is not None for task in tasks) else None,
        np.concatenate(bins) if any(task.bins is not None for task in tasks) else None,
    )


def wideband_probe(signal: Complex, gain: complex) -> Task:
    """Quiet white noise, to be passed with a flat `gain`. It tames a filter where `signal` has no power."""
    level = _PROBE_LEVEL * np.sqrt(np.mean(np.abs(signal) ** 2) / 2)
    noise = np.random.default_rng(0).normal(scale=level, size=2 * _PROBE_SAMPLES).view(complex)
    usable = np.zeros(_PROBE_SAMPLES, bool)
    usable[FRAME : -FRAME // 2] = True
    return make_task(noise, gain * noise, usable)
