"""Finding the symbols of single-carrier square QAM in a PA input, of which only the samples are known."""

from collections.abc import Sequence

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import least_squares_gain
from dpdgen.signals.waveforms import root_raised_cosine

_MOST_SYMBOLS, _FEWEST_SYMBOLS = 700, 100  # more would blot the plot, and fewer could fit a grid by chance
_EDGE_SYMBOLS = 8  # at either end the matched filter lacks samples
_ROLL_OFFS = (0.15, 0.25, 0.35, 0.5)  # the usual ones; one in between is near enough to its neighbour
_CLUSTERED = 0.2  # rms distance from the grid, in grid spacings; a signal without symbols gives 0.29


def _symbol_clock(signal: Complex, bandwidth: float) -> tuple[float, float]:
    """Symbols per sample, and the time of one symbol: from the line that they leave in the power."""
    power = np.abs(signal) ** 2
    line = np.fft.fft(power - power.mean(), 32 * len(signal))
    rates = np.arange(len(line)) / len(line)
    # The power's own spectrum falls steeply here, so a line counts by how far it stands above the rest.
    floor = np.maximum(1 - rates / bandwidth, 0.15)
    peak = int(np.argmax(np.abs(line) / floor * ((rates > 0.55 * bandwidth) & (rates <= bandwidth))))
    return float(rates[peak]), float(-np.angle(line[peak]) / (2 * np.pi * rates[peak]))


def _nearest_grid(symbols: Complex, side: int) -> tuple[float, Complex]:
    """The rms distance from the best square grid, and the nearest points, with its corners at 1 + j."""
    parts = np.stack([symbols.real, symbols.imag])
    spacing = np.sqrt(np.mean(parts**2) * 12 / (side**2 - 1))
    for _ in range(4):
        levels = np.clip(np.floor(parts / spacing), -side / 2, side / 2 - 1) + 0.5
        spacing = np.sum(parts * levels) / np.sum(levels**2)
    return float(np.std(parts / spacing - levels)), (levels[0] + 1j * levels[1]) * 2 / (side - 1)


def constellations(pa_in: Complex, outputs: Sequence[Complex], channel: Channel) -> list[Complex]:
    """Each output's symbols, as the sent ones plus its error against `pa_in`; none if that is not QAM."""
    bandwidth = channel.bandwidth_hz / channel.sample_rate_hz
    count = min(len(pa_in), int(_MOST_SYMBOLS / bandwidth / 0.7))
    if channel.carriers > 1 or bandwidth > 0.5 or count * bandwidth < _FEWEST_SYMBOLS or not pa_in[:count].any():
        return []
    mixer = np.exp(-2j * np.pi * channel.centre_hz / channel.sample_rate_hz * np.arange(count))
    rate, start = _symbol_clock(pa_in[:count] * mixer, bandwidth)
    times = start + np.arange(_EDGE_SYMBOLS, count * rate - _EDGE_SYMBOLS) / rate
    frequency = np.fft.fftfreq(count)
    inside = np.abs(frequency) < 0.75 * rate
    sampler = np.exp(2j * np.pi * np.outer(times, frequency[inside]))

    def symbols(signal: Complex, roll_off: float) -> Complex:
        matched = np.fft.fft(signal[:count] * mixer)[inside] * root_raised_cosine(frequency[inside] / rate, roll_off)
        return np.asarray(sampler @ matched)

    sent = {roll_off: symbols(pa_in, roll_off) for roll_off in _ROLL_OFFS}
    fits = {(r, side): _nearest_grid(sent[r], side) for r in _ROLL_OFFS for side in (2, 4, 8, 16)}
    roll_off, side = min(fits, key=lambda key: fits[key][0])
    distance, grid = fits[roll_off, side]
    if not distance < _CLUSTERED:
        return []
    clean, unit = sent[roll_off], least_squares_gain(grid, sent[roll_off])
    received = (symbols(output, roll_off) for output in outputs)
    return [grid + (points / least_squares_gain(clean, points) - clean) / unit for points in received]
