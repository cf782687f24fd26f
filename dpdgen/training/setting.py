"""A capture as the networks see it: scaled, cut to size, and with the amplitudes that it vouches for."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpdgen.arrays import Complex, Mask
from dpdgen.captures import splitting
from dpdgen.captures.capture import Capture, Split
from dpdgen.captures.gain import peak_gain, target_gain
from dpdgen.errors import InputError
from dpdgen.features.dictionary import Dictionary, default_lookahead
from dpdgen.models.network import Network
from dpdgen.models.predistorter import FULL_SCALE, MIN_RADIUS, PEAK_STEPS, Predistorter
from dpdgen.training.excerpts import excerpt, kept_signals
from dpdgen.training.options import TrainingOptions
from dpdgen.training.task import Task, make_task
from dpdgen.training.wanted import Wanted, captured_input, check_level

TRAIN_SAMPLES, VALIDATION_SAMPLES = 24576, 12288
_MEMORY, _ORDER = 200, 7
_MIN_USABLE = 256
_OVERSHOOT, _SETTLING = 1.03, 8


@dataclass(frozen=True)
class Range:
    """`drive` is the largest PA input, and `reach` the largest wanted amplitude that the amplifier delivers."""

    gain: complex
    drive: float
    reach: float
    lsb: float

    @classmethod
    def of_capture(cls, capture: Capture, choice: str | complex) -> "Range":
        gain, drive = target_gain(capture, choice), float(np.abs(capture.train.pa_in).max())
        reach = drive * peak_gain(capture.train) / abs(gain)
        lsb = max(drive, reach) / PEAK_STEPS
        if min(drive, reach) < MIN_RADIUS * lsb:
            raise InputError(
                f"A target gain of {abs(gain):.4g} is too far from the amplifier's, "
                f"{abs(capture.gain):.4g} in the capture's units. Choose a nearer one, or peak."
            )
        return cls(gain, drive, reach, lsb)


def wanted_splits(wanted: Wanted) -> list[Split]:
    """For training and for validation. Nothing is held out, since the signal has no measured output."""
    train, validation, test = splitting.three_splits(Split(wanted.samples, wanted.samples))[0]
    return [excerpt(splitting.joined([train, test]), TRAIN_SAMPLES), excerpt(validation, VALIDATION_SAMPLES)]


class Setting:
    """`train` and `validation` hold the PA input, and the PA output over the target gain; full scale is 1.0.

    `traffic` holds the signals that the predistorter is trained and validated on, at that scale too.
    """

    def __init__(self, capture: Capture, options: TrainingOptions, wanted: Wanted | None = None) -> None:
        self.capture, self.options, self.given_wanted = capture, options, wanted
        span = Range.of_capture(capture, options.target_gain)
        self.gain, self.drive, self.reach, self.lsb = span.gain, span.drive, span.reach, span.lsb
        self.scale = self.lsb * FULL_SCALE
        self.clamp, self.limit = (math.floor(peak / self.lsb + 1e-6) for peak in (self.reach, self.drive))
        self.train = self._scaled(excerpt(capture.train, TRAIN_SAMPLES))
        self.validation = self._scaled(excerpt(capture.validation, VALIDATION_SAMPLES))
        self.wanted = wanted or captured_input(capture, self.reach / self.drive)
        if wanted:
            check_level(wanted, self.reach)
        signals = [self._scaled(split) for split in wanted_splits(wanted)] if wanted else [self.train, self.validation]
        self.traffic = []
        for split in signals:  # what lies beyond the reach would be clamped, and teaches nothing
            peak = max(self.reach if wanted else self.drive, float(np.abs(split.pa_in).max()) * self.scale)
            self.traffic.append(replace(split, pa_in=split.pa_in * (self.reach / peak)))

    def _scaled(self, split: Split) -> Split:
        pa_in, pa_out = split.pa_in.astype(complex), split.pa_out.astype(complex)
        return replace(split, pa_in=pa_in / self.scale, pa_out=pa_out / (self.gain * self.scale))

    @cached_property
    def dictionary(self) -> Dictionary:
        """Its window holds every delay that the predistorter may use."""
        options = self.options
        memory = options.memory or self._default_memory
        lookahead = default_lookahead(memory) if options.lookahead is None else options.lookahead
        memory = max(memory, lookahead + 1)
        if not self.capture.shows_memory:
            memory, lookahead = 1, 0
        return Dictionary(memory, options.order or _ORDER, lookahead, options.iq_products, options.carrier_phase)

    @cached_property
    def window(self) -> Dictionary:
        """For the model of the amplifier, which the options on the predistorter must not narrow."""
        if not self.capture.shows_memory:
            return Dictionary(1, _ORDER)
        asked, memory = self.dictionary, self._default_memory
        ahead = max(asked.lookahead, default_lookahead(memory))
        past = max(asked.memory - asked.lookahead, memory - default_lookahead(memory))
        return Dictionary(past + ahead, _ORDER, ahead)

    @property
    def _default_memory(self) -> int:
        """A short capture shortens it."""
        splits = (self.train, self.validation, *self.traffic)
        return min(_MEMORY, max(min(len(split) // (len(split.seams) + 1) for split in splits) // 8, 8))

    def usable(self, split: Split) -> Mask:
        mask = split.usable(self.window.memory, self.window.lookahead)
        if np.count_nonzero(split.pa_in[mask]) < _MIN_USABLE:
            raise InputError(
                f"A split has fewer than {_MIN_USABLE} samples of signal with a whole history of "
                f"{self.window.memory}. Use a longer capture or a smaller `memory`."
            )
        return mask

    def within(self, signal: Complex, peak: float) -> Mask:
        """Leaves out what lies around a higher peak than was trained, which no model will see unclamped."""
        beyond = np.abs(signal) * self.scale > _OVERSHOOT * peak
        return np.asarray(np.convolve(beyond, np.ones(2 * _SETTLING + 1), "same") == 0)

    def post_inverse(self, split: Split) -> Task:
        return make_task(split.pa_out, split.pa_in, self.usable(split) & self.within(split.pa_out, self.reach))

    def predistorter(self, kind: str, network: Network) -> Predistorter:
        kept = kept_signals(self.capture, self.wanted.samples)
        return Predistorter(kind, network, self.lsb, self.clamp, self.limit, self.gain, self.capture.channel, kept)
