"""Test signals. Each is built on the frequency grid of its own length, so it loops without a seam."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex, Mask, Real
from dpdgen.errors import InputError
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import papr_db, power

_OCCUPANCY = 0.9  # of an OFDM carrier, as in LTE; the rest is its guard band
_GUARD = 0.05  # between the occupied bands of neighbouring QAM channels, in symbol rates
_SUBCARRIERS = 300  # in each carrier, as in 5 MHz of LTE


@dataclass(frozen=True, eq=False)
class Waveform:
    """`samples` peak at magnitude 1. Single-carrier QAM also has its `symbols` and their `roll_off`."""

    samples: Complex
    channel: Channel
    symbols: Complex | None = None
    roll_off: float = 0.0


def qam(
    samples: int = 48_000,
    seed: int = 0,
    *,
    sample_rate_hz: float = 1.28e9,
    symbol_rate_hz: float = 100e6,
    order: int = 64,
    roll_off: float = 0.35,
    max_papr_db: float | None = None,
) -> Waveform:
    """Root-raised-cosine QAM; by default the paper's signal. Its channel is 140 MHz wide.

    The symbol rate is rounded so that a whole number of symbols fills the loop.
    """
    count = round(samples * symbol_rate_hz / sample_rate_hz)
    if count < 8 or not 0 < roll_off <= 1:
        raise InputError("QAM needs at least 8 symbols and a roll-off above 0 and at most 1.")
    channel = Channel(sample_rate_hz, round((1 + roll_off + _GUARD) * count * sample_rate_hz / samples, 3))
    symbols = _symbols(np.random.default_rng(seed), order, count)
    bins = signed_bins(samples)
    pulse = root_raised_cosine(bins / count, roll_off)
    signal = fft.ifft(fft.fft(symbols)[bins % count] * pulse)
    return Waveform(_finished(signal, pulse > 0, max_papr_db), channel, symbols, roll_off)


def ofdm(
    samples: int = 48_000,
    seed: int = 0,
    *,
    sample_rate_hz: float = 1.28e9,
    bandwidth_hz: float = 160e6,
    carriers: int = 4,
    order: int = 64,
    max_papr_db: float | None = None,
) -> Waveform:
    """Adjacent cyclic-prefix OFDM carriers, each filtered to 90% of its width."""
    channel = Channel(sample_rate_hz, bandwidth_hz, carriers)
    occupied_hz = _OCCUPANCY * channel.carrier_hz
    if occupied_hz * samples / sample_rate_hz < 8:
        raise InputError(f"{samples} samples are too few for carriers this narrow. Ask for more.")
    centres = channel.edges_hz[0] + (np.arange(carriers) + 0.5) * channel.carrier_hz

    def active(size: int) -> Mask:
        frequency = fft.fftfreq(size, 1 / sample_rate_hz)
        return np.asarray(np.any([np.abs(frequency - centre) <= occupied_hz / 2 for centre in centres], axis=0))

    size = min(samples, fft.next_fast_len(math.ceil(_SUBCARRIERS * sample_rate_hz / occupied_hz)))
    prefix = size // 14  # LTE's normal cyclic prefix
    grid = np.zeros((math.ceil(samples / (size + prefix)), size), complex)
    used = active(size)
    grid[:, used] = _symbols(np.random.default_rng(seed), order, grid[:, used].size).reshape(len(grid), -1)
    signal = np.pad(fft.ifft(grid), ((0, 0), (prefix, 0)), mode="wrap").ravel()[:samples]
    band = active(samples)
    return Waveform(_finished(fft.ifft(fft.fft(signal) * band), band, max_papr_db), channel)


def reduce_crest_factor(signal: Complex, band: Mask, max_papr_db: float) -> Complex:
    """Clip, and filter back to the FFT bins in `band`, until the peaks are low enough. This costs EVM."""
    for _ in range(100):
        if papr_db(signal) <= max_papr_db:
            return signal
        # Filtering regrows the peaks, so aim below the target.
        ceiling = math.sqrt(power(signal) * 10 ** ((max_papr_db - 0.3) / 10))
        signal = fft.ifft(fft.fft(signal * ceiling / np.maximum(np.abs(signal), ceiling)) * band)
    raise InputError(
        f"Crest-factor reduction reached {papr_db(signal):.1f} dB, not {max_papr_db:g} dB. Allow more PAPR."
    )


def root_raised_cosine(frequency: Real, roll_off: float) -> Real:
    """The pulse's amplitude response, with `frequency` in units of the symbol rate."""
    into_slope = np.clip((np.abs(frequency) - (1 - roll_off) / 2) / roll_off, 0, 1)
    return np.asarray(np.sin(np.pi / 2 * (1 - into_slope)))


def signed_bins(size: int) -> np.ndarray:
    """0, 1, ..., -2, -1: the number of cycles that each FFT bin makes in the record."""
    return np.asarray(fft.ifftshift(np.arange(size) - size // 2))


def _symbols(rng: np.random.Generator, order: int, count: int) -> Complex:
    side = math.isqrt(max(order, 0))
    if side < 2 or side * side != order:
        raise InputError(f"The QAM order must be a square such as 4, 16, 64 or 256, not {order}.")
    levels = 2.0 * rng.integers(side, size=(2, count)) - (side - 1)
    return np.asarray(levels[0] + 1j * levels[1])


def _finished(signal: Complex, band: Mask, max_papr_db: float | None) -> Complex:
    if max_papr_db is not None:
        signal = reduce_crest_factor(signal, band, max_papr_db)
    return np.asarray(signal / np.abs(signal).max())
