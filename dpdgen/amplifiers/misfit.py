"""The part of a model's error that is no white noise of the receiver, and so may be the amplifier's doing."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, signal

from dpdgen.arrays import TINY, Complex, Integers, Mask, Real
from dpdgen.captures.capture import Split
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import power
from dpdgen.signals.simulated import noise

_BINS = 512  # so that little of the error in a channel leaks into its neighbours
_FILTERED_DB = -10.0  # memory moves the regrowth by less than this from what a gain without memory makes
_MOSTLY_SEEN = 0.003  # of the adjacent regrowth; hiding less would not show in an ACLR that is 25 dB better
_PASSED = 0.42  # of the sample rate; beyond it, receivers and resampling weaken the noise


@dataclass(frozen=True, eq=False)
class Misfit:
    """`density` is in FFT order, and relative to the output's power at the capture's `input_power`.

    `share` is that of the whole error. `unseen` is a further density that the noise would have hidden, or if
    `is_filtered`, the receiver's filter.
    """

    density: Real
    share: float
    unseen: Real
    input_power: float
    is_filtered: bool = False

    def errors(self, drive: Complex, output: Complex) -> tuple[Complex, Complex]:
        """Signals like the seen and the unseen misfit. Being distortion, they shrink faster than the drive does."""
        white = noise(power(output) * min(power(drive) / self.input_power, 1), 0, len(output), np.random.default_rng(0))
        lines, frequency = fft.fft(white), fft.fftfreq(len(output))
        densities = (np.interp(frequency, fft.fftfreq(_BINS), own, period=1) for own in (self.density, self.unseen))
        seen, unseen = (fft.ifft(lines * np.sqrt(density)) for density in densities)
        return seen, unseen


def _density(samples: Complex, window: str = "hann") -> Real:
    length = min(_BINS, len(samples))
    return np.asarray(signal.welch(samples, 1, window, length, nfft=_BINS, return_onesided=False, detrend=False)[1])


def _bands(channel: Channel) -> Integers:
    """For each bin: 1 and 3 in the adjacent channels, 2 in the channel, and 0 beyond."""
    (low, high), width = channel.edges_hz, channel.carrier_hz
    frequency = fft.fftfreq(_BINS, 1 / channel.sample_rate_hz)
    return np.asarray(np.digitize(frequency, [low - width, low, high, high + width]) % 4)


def with_filtered(misfit: Misfit, modelled: Complex, static: Complex, channel: Channel) -> Misfit:
    """With the regrowth of the gain without memory, `static`, wherever the `modelled` output all but lacks it.

    A model takes a narrow receiver for the amplifier's own filter, and so do all its rivals.
    """
    shown, implied = (_density(output, "blackmanharris") / power(static) for output in (modelled, static))
    is_adjacent = _bands(channel) % 2 == 1
    hidden = implied * (is_adjacent & (shown < implied * 10 ** (_FILTERED_DB / 10)))
    if hidden.sum() <= _MOSTLY_SEEN * implied[is_adjacent].sum():
        return misfit
    return replace(misfit, unseen=misfit.unseen + hidden, is_filtered=True)


def misfit_of(error: Complex, split: Split, usable: Mask, channel: Channel) -> Misfit:
    """The error is averaged over the channel, each neighbour, and the rest. The cleanest is taken for noise."""
    error = error[usable]
    density, bands, is_passed = _density(error), _bands(channel), np.abs(fft.fftfreq(_BINS)) < _PASSED
    passed = {band: density[is_passed & (bands == band)] for band in np.unique(bands[is_passed])}
    for band, own in passed.items():
        density[bands == band] = own.mean()
    # Noise alone scatters, and the lowest of several means is too low by about its standard deviation.
    scatter = {band: np.sqrt(_BINS / len(own) / len(error)) for band, own in passed.items()}
    floor = min(own.mean() * (1 + scatter[band]) for band, own in passed.items()) * (len(passed) > 1)
    excess, output_power = np.maximum(density - floor, 0), power(split.pa_out[usable])
    share, unseen = excess.sum() / max(density.sum(), TINY), floor * np.median([*scatter.values()]) / output_power
    return Misfit(excess / output_power, float(share), np.full(_BINS, unseen), power(split.pa_in[usable]))
