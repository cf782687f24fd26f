"""Where in the sampled spectrum a signal lies."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from dpdgen.arrays import TINY, Complex, around_peak
from dpdgen.signals.metrics import Spectrum, decibels, spectrum

_PIECE, _PIECES = 1 << 14, 16  # a quarter of a million samples show a band's edges, and take milliseconds
_BINS = 4096  # a carrier that fills 1% of the span still covers 40 of them
_FRAME = 32  # samples; so short that some frames hold no peak


class Band(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def centre(self) -> float:
        return (self.high + self.low) / 2

    def widened(self, factor: float) -> Band:
        return Band(self.centre - factor * self.width / 2, self.centre + factor * self.width / 2)


def survey(samples: Complex, sample_rate_hz: float = 1.0) -> Spectrum:
    """The spectrum, from evenly spread pieces of a long record."""
    if len(samples) <= _PIECE * _PIECES:
        return spectrum(samples, sample_rate_hz, min(_BINS, 2 ** int(np.log2(len(samples) / 4))))
    starts = np.linspace(0, len(samples) - _PIECE, _PIECES).astype(int)
    pieces = [spectrum(samples[start : start + _PIECE], sample_rate_hz, _BINS) for start in starts]
    density = np.mean([piece.density for piece in pieces], axis=0)
    return Spectrum(pieces[0].frequency_hz, density) if density.any() else spectrum(samples, sample_rate_hz, _BINS)


def mean_frequency(samples: Complex) -> float:
    """In cycles per sample."""
    return float(np.angle(np.vdot(samples[:-1], samples[1:])) / (2 * np.pi))


def noise_floor(measured: Spectrum) -> float:
    """As a share of the power. The lowest quarter of the bins of an oversampled signal holds only noise."""
    return float(np.quantile(measured.density, 0.25) / max(float(measured.density.mean()), TINY))


def steady_floor(samples: Complex) -> float:
    """The same in the quietest moments. Noise is always there, but distortion comes with the peaks."""
    part = samples[around_peak(samples, 2 * _PIECE)]
    density = np.abs(fft.fft(part[: len(part) // _FRAME * _FRAME].reshape(-1, _FRAME) * np.kaiser(_FRAME, 10))) ** 2
    density = density[density.mean(axis=1) >= 0.01 * density.mean()]  # without silences
    beside = density[:, np.argsort(density.mean(axis=0))[: _FRAME // 4]].mean(axis=1)
    return float(np.quantile(beside, 0.05) / max(float(density.mean()), TINY))


def regrowth_db(measured: Spectrum, band: Band) -> float:
    """The power beside a band, over that in it."""
    near, far = (measured.band_power(*band.widened(factor)) for factor in (1.25, 2.5))
    return decibels((far - near) / max(near, TINY))


def occupied_band(measured: Spectrum) -> Band:
    """The band with 99% of the power that stands clear of noise and spectral regrowth."""
    density = measured.density
    typical = np.sum(density**2) / np.sum(density)
    # Beside a strong tone the typical density says little, so never drop much of the power.
    clear = np.where(density > typical / 300, density, 0)
    share = np.cumsum(clear if clear.sum() > 0.9 * density.sum() else density)
    low, high = np.searchsorted(share, [0.005 * share[-1], 0.995 * share[-1]])
    half_bin = (measured.frequency_hz[1] - measured.frequency_hz[0]) / 2
    return Band(float(measured.frequency_hz[low] - half_bin), float(measured.frequency_hz[high] + half_bin))


def channel_band(measured: Spectrum) -> Band:
    """The occupied band up to its edges, and a small guard.

    A shaped pulse rolls off gently and then ends. Skirts that never end are leakage, and no part of the channel.
    """
    band = occupied_band(measured)
    distance = np.abs(measured.frequency_hz - band.centre) / (band.width / 2)
    typical = np.sum(measured.density**2) / np.sum(measured.density)
    blur = 4 * float(measured.frequency_hz[1] - measured.frequency_hz[0]) / band.width  # the window's two bins a side
    edge, end = (
        float(distance[(distance < 1.3) & (measured.density > depth * typical)].max(initial=1))
        for depth in (1e-2, 1e-5)
    )
    rolls_off = edge - blur / 2 > 1.03 and end < 1.1 * edge  # as root-raised cosines do, from a roll-off of 0.05 to 1
    return band.widened(1.02 * end if rolls_off else 1.01 * max(min(edge - blur, 1.01 + blur), 1))
