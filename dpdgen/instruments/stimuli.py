"""The three waveforms that a bench plays: for training, validation and test."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dpdgen.captures.alignment import is_same_rate
from dpdgen.captures.matching import period
from dpdgen.captures.reading import read_waveform
from dpdgen.errors import InputError
from dpdgen.instruments.receivers import USABLE_SPAN
from dpdgen.instruments.settings import MAX_SAMPLES, SignalSettings
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import channel_spectrum, papr_db, power
from dpdgen.signals.waveforms import Waveform, ofdm, qam

_SHORTEST_THIRD = 2400  # still a loop that the bench can play, once its ends overlap
_LEAST_INSIDE = 0.99  # of a file's power


class Stimuli(NamedTuple):
    """Loops of equal mean power. The training one has the highest peak, which is 1: the unit of the PA input."""

    train: Waveform
    validation: Waveform
    test: Waveform


def make_stimuli(signal: SignalSettings, folder: Path) -> Stimuli:
    """A file's name is relative to `folder`."""
    if signal.file is not None:
        waveforms = _thirds(folder / signal.file, signal)
    else:
        waveforms = [_generated(signal, 3 * signal.seed + index) for index in range(3)]
    channel = replace(waveforms[0].channel, span_hz=USABLE_SPAN * signal.sample_rate_hz)
    if not channel.has_adjacent_channels:
        needed_hz = (channel.bandwidth_hz + 2 * channel.carrier_hz) / USABLE_SPAN
        raise InputError(
            f"A receiver sees the adjacent channels of this signal only from {needed_hz:.4g} samples a second. "
            "Raise [signal] sample_rate_hz, or narrow the signal."
        )
    waveforms.sort(key=lambda waveform: -papr_db(waveform.samples))
    mean = 10 ** (-papr_db(waveforms[0].samples) / 10)
    return Stimuli(
        *(replace(w, samples=w.samples * math.sqrt(mean / power(w.samples)), channel=channel) for w in waveforms)
    )


def _channel(signal: SignalSettings) -> Channel:
    """For QAM only a bound, since the waveform works out its own."""
    bandwidth_hz = signal.bandwidth_hz or 1.5 * signal.symbol_rate_hz
    if bandwidth_hz > signal.sample_rate_hz:
        key = "bandwidth_hz" if signal.bandwidth_hz else "symbol_rate_hz"
        raise InputError(f"[signal] {key} is too high for sample_rate_hz, which should be about five times as much.")
    return Channel(signal.sample_rate_hz, bandwidth_hz, signal.carriers)


def _generated(signal: SignalSettings, seed: int) -> Waveform:
    channel = _channel(signal)
    rate, papr = channel.sample_rate_hz, signal.max_papr_db
    if signal.waveform == "qam":
        return qam(signal.samples, seed, sample_rate_hz=rate, symbol_rate_hz=signal.symbol_rate_hz, max_papr_db=papr)
    return ofdm(
        signal.samples, seed, sample_rate_hz=rate, bandwidth_hz=channel.bandwidth_hz, carriers=channel.carriers,
        max_papr_db=papr,
    )  # fmt: skip


def _thirds(path: Path, signal: SignalSettings) -> list[Waveform]:
    """The end of each is faded into its start, or the seam would leak into the adjacent channels."""
    recording, channel = read_waveform(path), _channel(signal)
    if recording.sample_rate_hz and not is_same_rate(recording.sample_rate_hz, signal.sample_rate_hz):
        raise InputError(f"{path} is sampled at {recording.sample_rate_hz:.9g} Hz. Give that as sample_rate_hz.")
    size = period(recording.samples) // 3 if len(recording.samples) else 0
    if not _SHORTEST_THIRD <= size <= MAX_SAMPLES:
        raise InputError(f"{path} must hold {3 * _SHORTEST_THIRD:,} to {3 * MAX_SAMPLES:,} samples before it repeats.")
    thirds, overlap = recording.samples[: 3 * size].astype(complex).reshape(3, size), size // 8
    fade = np.pi / 2 * np.sin(np.linspace(0, np.pi / 2, overlap)) ** 2
    loops = thirds[:, :-overlap].copy()
    loops[:, :overlap] = thirds[:, :overlap] * np.sin(fade) + thirds[:, -overlap:] * np.cos(fade)
    loops = np.roll(loops, -overlap // 2, axis=1)  # the ends of a record count least in its spectrum
    for spectrum in (channel_spectrum(loop, channel) for loop in loops):
        if spectrum.band_power(*channel.edges_hz) <= _LEAST_INSIDE * spectrum.band_power(-math.inf, math.inf):
            raise InputError(
                f"A third of {path} is silent, or does not lie within {channel.bandwidth_hz / 1e6:g} MHz around "
                "zero. Check [signal] bandwidth_hz and sample_rate_hz."
            )
    return [Waveform(loop, channel) for loop in loops]
