"""The part of a model's error that is no white noise of the receiver, and so may be the amplifier's doing."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from dpdgen.arrays import TINY, Complex, Mask, Real
from dpdgen.captures.capture import Split
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import power
from dpdgen.signals.simulated import noise

_BINS = 512  # so that little of the error in a channel leaks into its neighbours
_PASSED = 0.42  # of the sample rate; beyond it, receivers and resampling weaken the noise


@dataclass(frozen=True, eq=False)
class Misfit:
    """`density` is in FFT order, and relative to the output's power at the capture's `input_power`.

    `share` is that of the whole error. `unseen` is a further, flat density that the noise would have hidden.
    """

    density: Real
    share: float
    unseen: float
    input_power: float

    def errors(self, drive: Complex, output: Complex) -> tuple[Complex, Complex]:
        """Signals like the seen and the unseen misfit. Being distortion, they shrink faster than the drive does."""
        density = np.interp(fft.fftfreq(len(output)), fft.fftfreq(_BINS), self.density, period=1)
        white = noise(power(output) * min(power(drive) / self.input_power, 1), 0, len(output), np.random.default_rng(0))
        return fft.ifft(fft.fft(white) * np.sqrt(density)), white * np.sqrt(self.unseen)


def misfit_of(error: Complex, split: Split, usable: Mask, channel: Channel) -> Misfit:
    """The error is averaged over the channel, each neighbour, and the rest. The cleanest is taken for noise."""
    error = error[usable]
    density = signal.welch(error, nperseg=min(_BINS, len(error)), nfft=_BINS, return_onesided=False, detrend=False)[1]
    (low, high), width = channel.edges_hz, channel.carrier_hz
    frequency = fft.fftfreq(_BINS, 1 / channel.sample_rate_hz)
    bands = np.digitize(frequency, [low - width, low, high, high + width]) % 4
    is_passed = np.abs(frequency) < _PASSED * channel.sample_rate_hz
    passed = {band: density[is_passed & (bands == band)] for band in np.unique(bands[is_passed])}
    for band, own in passed.items():
        density[bands == band] = own.mean()
    # Noise alone scatters, and the lowest of several means is too low by about its standard deviation.
    scatter = {band: np.sqrt(_BINS / len(own) / len(error)) for band, own in passed.items()}
    floor = min(own.mean() * (1 + scatter[band]) for band, own in passed.items()) * (len(passed) > 1)
    excess, output_power = np.maximum(density - floor, 0), power(split.pa_out[usable])
    share, unseen = excess.sum() / max(density.sum(), TINY), floor * np.median([*scatter.values()]) / output_power
    return Misfit(excess / output_power, float(share), float(unseen), power(split.pa_in[usable]))
