"""Simulated captures with known faults in the feedback path. The benchmark uses them too."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, signal

from dpdgen import inspect
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, looped
from dpdgen.signals.waveforms import qam

RATE = 1.28e9
BANDWIDTH = 140e6


@dataclass(frozen=True)
class Faults:
    scale: complex = 1
    delay: float = 0
    repeats: float = 1
    is_loop: bool = True
    offset_hz: float = 0
    wander_rad: float = 0
    swapped: bool = False
    rate_ratio: float = 1
    clock_ppm: float = 0
    real: bool = False
    centre_hz: float = 0
    power_step_db: float = 0
    snr_db: float = 40
    dc: complex = 0  # over the output's RMS
    image: complex = 0
    skew: float = 0  # samples by which Q lags I


FAULTS = {
    "counts": Faults(scale=2500j),
    "microvolts": Faults(scale=1e-6),
    "fractional delay": Faults(delay=17.37),
    "early": Faults(delay=-250.5),
    "shorter output": Faults(delay=-900.2, repeats=0.9),
    "played once": Faults(delay=5000.6, repeats=1.6, is_loop=False),
    "caught mid-loop": Faults(delay=9000.25),
    "several repeats": Faults(delay=3000.7, repeats=3.4),
    "small offset": Faults(offset_hz=3e3),
    "offset": Faults(offset_hz=-850e3),
    "IF": Faults(offset_hz=RATE / 3),
    "real IF": Faults(offset_hz=RATE / 4, real=True),
    "phase drift": Faults(wander_rad=0.3),
    "swapped": Faults(swapped=True),
    "faster receiver": Faults(rate_ratio=1.5625),
    "faster receiver at an IF": Faults(rate_ratio=2, offset_hz=0.55 * RATE),
    "slower receiver": Faults(rate_ratio=0.75),
    "clock offset": Faults(clock_ppm=40, repeats=2),
    "off centre": Faults(centre_hz=160e6, delay=3.4),
    "power step": Faults(power_step_db=-9),
    "power step and drift": Faults(power_step_db=-9, offset_hz=20e3, wander_rad=0.2, delay=5.5),
    "all": Faults(900 - 40j, 7000.45, 2.5, offset_hz=210e6, wander_rad=0.2, swapped=True, rate_ratio=1.25),
}


def drive(faults, samples, seed=0):
    x = qam(samples, seed).samples
    x = x * np.exp(2j * np.pi * round(faults.centre_hz / RATE * samples) * np.arange(samples) / samples)
    ramp = np.clip((np.arange(samples) - 0.4 * samples) / 50, 0, 1)
    return x * 10 ** (faults.power_step_db * (1 - ramp) / 20)


def recorded(output, faults, seed=0):
    """Evaluates the loop's Fourier series at the receiver's times, so it shares nothing with the product."""
    rng, size = np.random.default_rng(seed), len(output)
    step = 1 / faults.rate_ratio / (1 + faults.clock_ppm * 1e-6)
    clock = step * np.arange(round(faults.repeats * size / step))
    times = clock - faults.delay
    turn = 2j * np.pi / size
    series = signal.czt(np.fft.fftshift(np.fft.fft(output)), len(times), np.exp(turn * step), np.exp(-turn * times[0]))
    y = series / size * np.exp(-turn * (size // 2) * times)
    if not faults.is_loop:
        y[(times < 0) | (times > size - 1)] = 0
    walk = np.cumsum(np.cumsum(rng.normal(size=len(y))))
    wander = signal.detrend(walk) / signal.detrend(walk).std() + np.sin(11 * clock / size)
    y = y * np.exp(2j * np.pi * faults.offset_hz / RATE * clock + 1j * faults.wander_rad * wander)
    if faults.skew:
        late = np.fft.irfft(np.fft.rfft(y.imag) * np.exp(-2j * np.pi * np.fft.rfftfreq(len(y)) * faults.skew), len(y))
        y = y.real + 1j * late
    y = y + faults.image * y.conj() + faults.dc * output.std()
    y += output.std() * 10 ** (-faults.snr_db / 20) * (rng.normal(size=(len(y), 2)) @ [1, 1j]) / np.sqrt(2)
    y *= faults.scale
    if faults.swapped:
        y = y.imag + 1j * y.real
    return y.real if faults.real else y


def examined(faults, samples=16_384, amplifier=SIMULATED_AMPLIFIERS["wideband"], seed=0):
    x = drive(faults, samples, seed)
    y = recorded(looped(amplifier, x), faults, seed)
    rates = {"sample_rate": RATE, "out_sample_rate": RATE * faults.rate_ratio}
    return inspect(pa_in=x, pa_out=y, bandwidth=BANDWIDTH, **rates)


def without_faults(faults):
    """The same drive and noise through a perfect feedback path."""
    return replace(Faults(), centre_hz=faults.centre_hz, power_step_db=faults.power_step_db)


def traffic(samples, carriers=((0, 0.16),), seed=0):
    """A loop of noise that fills each (centre, width), in cycles per sample, and peaks at 1."""
    frequency, rng = np.fft.fftfreq(samples), np.random.default_rng([seed, 7])
    band = np.any([np.abs(frequency - centre) <= width / 2 for centre, width in carriers], axis=0)
    x = np.fft.ifft(band * (rng.normal(size=(samples, 2)) @ [1, 1j]))
    return x / np.abs(x).max()


def slotted(x, levels):
    """Equal slots at these amplitudes, with ramps of 80 samples."""
    steps = np.asarray(levels, float)[np.arange(len(x)) * len(levels) // len(x)]
    return x * ndimage.convolve1d(steps, np.hanning(81) / 40, mode="wrap")


def with_slow_memory(amplifier, samples, strength=-0.5 + 0.7j, is_cold=False):
    """Its gain follows the input's recent power. It has played the loop before, unless it `is_cold`."""

    def amplify(x):
        passes = 1 if is_cold else 2 + 4 * round(samples / len(x))
        recent = signal.lfilter([1 / samples], [1, 1 / samples - 1], np.tile(np.abs(x) ** 2, passes))[-len(x) :]
        return looped(amplifier, x) * np.exp(strength * recent)

    return amplify
