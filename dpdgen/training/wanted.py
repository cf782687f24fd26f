"""The signal that the radio is to send. Every predicted figure holds for it, at its level."""

import math
import os
from dataclasses import dataclass

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.captures.alignment import is_same_rate
from dpdgen.captures.capture import Capture
from dpdgen.captures.occupancy import survey
from dpdgen.captures.options import Signal
from dpdgen.captures.reading import check_finite, read_waveform
from dpdgen.errors import InputError
from dpdgen.fitting.excerpts import loudest_part, loudest_stretch
from dpdgen.models.record import SHOWN_SAMPLES, Excerpt
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import power

MIN_SAMPLES = 3000  # a thousand for each split
_KEPT_SAMPLES = 65536  # holds peaks as rare as one in 10,000 several times, and resolves a guard band of 0.1%
_STREAM_SAMPLES = 1 << 18  # of the traffic, for slow memory; training adds slots of other levels and lengths
_PLAUSIBLE_PEAKS = (0.01, 4)  # of the trained range; beyond these, it is in other units
_LEAST_INSIDE = 0.9  # of its power; with less, the channel is another signal's


@dataclass(frozen=True, eq=False)
class Wanted:
    """`samples` is an unbroken part with the highest peak, and `rms` is that of the whole, in PA-input units.

    `longer` is a part that is long enough for slow memory, where there is more than `samples`.
    """

    samples: Complex
    rms: float
    notes: tuple[str, ...] = ()
    longer: Complex | None = None

    @property
    def stream(self) -> Complex:
        return self.samples if self.longer is None else self.longer


def typical_part(signal: Complex, samples: int = _KEPT_SAMPLES) -> Complex:
    """Of the parts that hold the highest peak, the one whose power is most like the whole's."""
    spare, peak = len(signal) - samples, int(np.abs(signal).argmax())
    if spare <= 0:
        return signal.astype(complex)
    starts = np.clip(peak - np.linspace(0.5, [0.1, 0.9], 5).ravel() * samples, 0, spare).astype(int)
    whole = power(signal)
    parts = (signal[start : start + samples] for start in starts)
    return min(parts, key=lambda part: abs(math.log(power(part) / whole))).astype(complex)


def captured_input(capture: Capture, factor: float = 1.0) -> Wanted:
    """The first capture's input, times `factor`."""
    first = capture.first or capture.train
    part, longer = typical_part(loudest_stretch(first).pa_in), typical_part(first.pa_in, _STREAM_SAMPLES)
    return Wanted(factor * part, factor * math.sqrt(power(first.pa_in)), longer=factor * longer)


def kept_signals(capture: Capture, wanted: Complex) -> Excerpt:
    """What a model keeps, with the unbroken stretch of the capture that shows the amplifier at its highest drive."""
    stretches = map(loudest_stretch, (capture.first or capture.train, capture.train))
    part = loudest_part(max(stretches, key=lambda stretch: np.abs(stretch.pa_in).max()), SHOWN_SAMPLES)
    return Excerpt(part.pa_in.astype(complex), part.pa_out.astype(complex), wanted)


def check_level(wanted: Wanted, reach: float) -> None:
    """A file does not say whether it is in the capture's units, so its level is the only sign."""
    if not _PLAUSIBLE_PEAKS[0] < (peak := float(np.abs(wanted.samples).max())) / reach < _PLAUSIBLE_PEAKS[1]:
        raise InputError(
            f"The wanted signal peaks at {peak:.4g}, and the amplifier was seen to deliver up to {reach:.4g}. "
            "Give it in the units of the PA input."
        )


def read_wanted(source: Signal, channel: Channel) -> Wanted:
    """From a file or a vector. It must suit the channel, since the figures are measured there."""
    rate = channel.sample_rate_hz
    if isinstance(source, str | os.PathLike):
        recording = read_waveform(source)
        samples, name, notes = recording.samples, recording.name, recording.notes
        if recording.sample_rate_hz and not is_same_rate(recording.sample_rate_hz, rate):
            raise InputError(
                f"{name} is sampled at {recording.sample_rate_hz:.9g} Hz, but the model works at {rate:.9g} Hz. "
                "Resample the wanted signal."
            )
    else:
        samples, name, notes = np.asarray(source), "The wanted signal", ()
        if samples.ndim != 1 or not np.iscomplexobj(samples):
            raise InputError(f"{name} must be a file name, or one vector of complex samples.")
        check_finite(samples, name)
    if np.count_nonzero(samples) < MIN_SAMPLES:
        raise InputError(f"{name} has fewer than {MIN_SAMPLES:,} samples of signal. Give a longer one, or repeat it.")
    spectrum = survey(samples, rate)
    if (inside := spectrum.band_power(*channel.edges_hz) / spectrum.band_power(-rate, rate)) < _LEAST_INSIDE:
        low, high = (edge / 1e6 for edge in channel.edges_hz)
        raise InputError(
            f"{name} has only {inside:.0%} of its power in the model's channel, from {low:.4g} to {high:.4g} MHz. "
            "Capture the amplifier with a signal that covers the same frequencies."
        )
    return Wanted(typical_part(samples), math.sqrt(power(samples)), notes, typical_part(samples, _STREAM_SAMPLES))
