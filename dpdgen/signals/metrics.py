"""Figures of merit. Ratios are in dB, and lower is better."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex, Real
from dpdgen.errors import InputError
from dpdgen.signals.channel import Channel

FLOOR_DB = -300.0  # stands for "exactly nothing", which JSON cannot hold as minus infinity
_KAISER_BETA = 13.0  # side lobes near -100 dB, so a record need not loop
_MAIN_LOBE_BINS = math.hypot(1, _KAISER_BETA / math.pi)  # from the window's centre to its first null
_BINS_PER_CARRIER = 128  # the window's main lobe then fits in a guard band of 3.5% of a carrier
_FLOOR_SHARE = 0.1  # 10 dB below, the floor moves a figure by at most 0.4 dB
LOWEST_ACLR_DB = -100.0  # the window's side lobes leak some 20 dB less than this
_SAMPLES_PER_BLOCK = 1 << 20  # 16 MB of segments at a time


class Aclr(NamedTuple):
    """Power in each adjacent channel over that of the strongest carrier, in negative dBc."""

    lower_db: float
    upper_db: float
    worst_db: float


class Spectrum(NamedTuple):
    """Power per hertz against rising frequency. Its integral is the signal's mean power."""

    frequency_hz: Real
    density: Real

    @property
    def density_db(self) -> Real:
        return 10 * np.log10(np.maximum(self.density, 10 ** (FLOOR_DB / 10)))

    def band_power(self, low_hz: float, high_hz: float) -> float:
        """A bin that straddles an edge counts in proportion."""
        step = self.frequency_hz[1] - self.frequency_hz[0]
        inside = np.minimum(self.frequency_hz + step / 2, high_hz) - np.maximum(self.frequency_hz - step / 2, low_hz)
        return float(self.density @ np.maximum(inside, 0))


def decibels(power_ratio: float) -> float:
    return 10 * math.log10(max(power_ratio, 10 ** (FLOOR_DB / 10)))


def power(signal: Complex) -> float:
    """Mean of the squared magnitude."""
    return float(np.mean(np.abs(signal) ** 2, dtype=np.float64))


def power_db(signal: Complex) -> float:
    return decibels(power(signal))


def papr_db(signal: Complex) -> float:
    """Peak power over mean power."""
    return decibels(float(np.abs(signal).max()) ** 2 / _reference_power(signal))


def nmse_db(estimate: Complex, reference: Complex) -> float:
    """Error power over the power of `reference`. No gain or delay is removed."""
    _require_same_length(estimate, reference)
    return decibels(power(estimate - reference) / _reference_power(reference))


def least_squares_gain(pa_in: Complex, pa_out: Complex) -> complex:
    """The g that brings g * `pa_in` closest to `pa_out`."""
    return complex(np.mean(pa_out * np.conj(pa_in), dtype=np.complex128)) / _reference_power(pa_in)


def spectrum(signal: Complex, sample_rate_hz: float, bins: int = 2048) -> Spectrum:
    """Welch's estimate with a Kaiser window and at least 75% overlap, in blocks to bound the memory."""
    size = min(bins, len(signal))
    if size < 16:
        raise InputError(f"A spectrum needs at least 16 samples, not {len(signal)}.")
    window = np.kaiser(size + 1, _KAISER_BETA)[:-1]
    segments = np.lib.stride_tricks.sliding_window_view(signal, size)
    starts = np.linspace(0, len(segments) - 1, math.ceil(4 * (len(segments) - 1) / size) + 1).astype(int)
    total = np.zeros(size)
    for block in np.array_split(starts, math.ceil(len(starts) * size / _SAMPLES_PER_BLOCK)):
        total += np.sum(np.abs(fft.fft(segments[block] * window)) ** 2, axis=0)
    density = total / (len(starts) * sample_rate_hz * (window @ window))
    return Spectrum(fft.fftshift(fft.fftfreq(size, 1 / sample_rate_hz)), fft.fftshift(density))


def _strongest_carrier(measured: Spectrum, channel: Channel) -> float:
    low, width = channel.edges_hz[0], channel.carrier_hz
    return max(measured.band_power(low + k * width, low + (k + 1) * width) for k in range(channel.carriers))


def _beside(measured: Spectrum, channel: Channel, start_hz: float, stop_hz: float) -> Real:
    """The power from `start_hz` to `stop_hz` below the channel, and that above it, over the strongest carrier's."""
    low, high = channel.edges_hz
    sides = measured.band_power(low - stop_hz, low - start_hz), measured.band_power(high + start_hz, high + stop_hz)
    return np.asarray(np.array(sides) / _strongest_carrier(measured, channel))


def _as_aclr(sides: Real) -> Aclr:
    lower_db, upper_db = (max(decibels(side), LOWEST_ACLR_DB) for side in sides)
    return Aclr(lower_db, upper_db, max(lower_db, upper_db))


def _main_lobe_hz(measured: Spectrum) -> float:
    return _MAIN_LOBE_BINS * float(measured.frequency_hz[1] - measured.frequency_hz[0])


def _resolved_spectrum(signal: Complex, channel: Channel) -> tuple[Spectrum, Aclr | None]:
    """A short window weighs the record evenly, but smears a carrier across the channel's edge by its main lobe.

    So only that strip is measured with longer windows, until one smears little enough. Whatever a main lobe's
    width beside the edge holds beyond the next such width counts as smear.
    """
    bins = 2 ** math.ceil(math.log2(_BINS_PER_CARRIER * channel.sample_rate_hz / channel.carrier_hz))
    if len(signal) >= 16 * bins:  # long enough to look closer and still average over most of the record
        bins *= 4 if len(signal) >= 32 * bins else 2
    measured = spectrum(signal, channel.sample_rate_hz, bins)
    strip = _main_lobe_hz(measured)
    if not (channel.has_adjacent_channels and measured.density.any() and 4 * strip <= channel.carrier_hz):
        return measured, None
    beyond = _beside(measured, channel, strip, channel.carrier_hz)
    coarser: tuple[float, Real] | None = None
    while True:
        lobe, sides = _main_lobe_hz(measured), beyond + _beside(measured, channel, 0, strip)
        smear = _beside(measured, channel, 0, lobe) - _beside(measured, channel, lobe, 2 * lobe)
        if coarser:  # a true skirt falls steeply too, but unlike smear it does not shrink with the lobe
            smear = np.minimum(smear, np.abs(coarser[1] - sides) / (coarser[0] / lobe - 1))
        if np.all(smear <= _FLOOR_SHARE * np.maximum(sides - smear, 10 ** (LOWEST_ACLR_DB / 10))):
            return measured, _as_aclr(sides)
        if bins >= len(signal):
            return measured, None
        coarser, bins = (lobe, sides), 2 * bins
        measured = spectrum(signal, channel.sample_rate_hz, bins)


def channel_spectrum(signal: Complex, channel: Channel) -> Spectrum:
    """The spectrum at a resolution that keeps each carrier out of its neighbour, or the finest there is."""
    return _resolved_spectrum(signal, channel)[0]


def resolved_aclr(signal: Complex, channel: Channel) -> Aclr | None:
    """As `aclr`, but None where that would refuse."""
    return _resolved_spectrum(signal, channel)[1]


def aclr(signal: Complex, channel: Channel) -> Aclr:
    """Adjacent-channel leakage. With several carriers the strongest is the reference, as in OpenDPD.

    A record is refused if it is too short to keep the measurement's own floor 10 dB below the figure.
    """
    low, high = channel.edges_hz
    width = channel.carrier_hz
    if not channel.has_adjacent_channels:
        raise InputError(
            f"The adjacent channels reach from {(low - width) / 1e6:g} to {(high + width) / 1e6:g} MHz, "
            f"beyond the sampled span of {(channel.span_hz or channel.sample_rate_hz) / 1e6:g} MHz. "
            "Capture at a higher sample rate, or check `bandwidth`."
        )
    if not signal.any():
        raise InputError("The signal has no power in its channel, so it has no ACLR.")
    if (leakage := resolved_aclr(signal, channel)) is None:
        raise InputError(
            f"{len(signal):,} samples are too few to tell the carrier's edge from its neighbour, so they have no "
            "ACLR. Use a longer record, or check that the signal fits its bandwidth."
        )
    return leakage


def loop_aclr(loop: Complex, channel: Channel) -> Aclr:
    """Of one whole period of a signal that repeats. Its spectrum is lines, so no window and no floor arise."""
    frequency = fft.fftfreq(len(loop), 1 / channel.sample_rate_hz)
    lines = Spectrum(fft.fftshift(frequency), fft.fftshift(np.abs(fft.fft(loop)) ** 2))
    return _as_aclr(_beside(lines, channel, 0, channel.carrier_hz))


def added_leakage(error: Complex, signal: Complex, channel: Channel) -> Aclr | None:
    """The ACLR that `error` would give `signal`, were that clean. None if the adjacent channels were not sampled."""
    if not channel.has_adjacent_channels:
        return None
    wrong, whole = (spectrum(part, channel.sample_rate_hz) for part in (error, signal))
    (low, high), width, carrier = channel.edges_hz, channel.carrier_hz, _strongest_carrier(whole, channel)
    lower, upper = (decibels(wrong.band_power(edge, edge + width) / carrier) for edge in (low - width, high))
    return Aclr(lower, upper, max(lower, upper))


def inband_evm_db(measured: Complex, wanted: Complex, channel: Channel) -> float:
    """Data-aided EVM of any waveform: the error inside the channel, once one complex gain is removed."""
    _require_same_length(measured, wanted)
    low, high = channel.edges_hz
    frequency = fft.fftfreq(len(wanted), 1 / channel.sample_rate_hz)
    inside = (frequency >= low) & (frequency < high)
    received, sent = (fft.fft(np.asarray(signal, complex))[inside] for signal in (measured, wanted))
    return nmse_db(received, least_squares_gain(sent, received) * sent)


def evm_percent(evm_db: float) -> float:
    return float(100 * 10 ** (evm_db / 20))


def _reference_power(signal: Complex) -> float:
    value = power(signal) if len(signal) else 0.0
    if value == 0:
        raise InputError("The reference signal is empty or all zero, so no ratio to it exists.")
    return value


def _require_same_length(first: Complex, second: Complex) -> None:
    if np.shape(first) != np.shape(second):
        raise InputError(f"Signals of shapes {np.shape(first)} and {np.shape(second)} cannot be compared.")
