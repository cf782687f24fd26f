"""A transmitter and its traffic, with a spectrum analyser, that share no code with the product."""

import numpy as np
from scipy import signal

import dpdgen

RATE, WIDTH = 4e8, 0.2
FULL, EDGE = (-0.099, 0.099), (0.055, 0.099)  # in units of the sample rate; the first fills 99% of its channel


def traffic(seed, samples=16_384, band=FULL, crest_db=8.5):
    """A loop of noise in `band`, with its peaks cut, that peaks at 1."""
    frequency = np.fft.fftfreq(samples)
    inside = (frequency > band[0]) & (frequency < band[1])
    x = np.fft.ifft(inside * np.exp(2j * np.pi * np.random.default_rng(seed).random(samples)))
    for _ in range(10):
        x = np.fft.ifft(inside * np.fft.fft(x / np.maximum(1, abs(x) / x.std() / 10 ** (crest_db / 20))))
    return x / abs(x).max()


def saleh(u, warmth=0.0):
    """Saleh's curves, an echo, and a gain that follows the last sample's power. Warmth bends them further."""
    power = abs(u) ** 2
    bent = u / (1 + 0.22 * power) * np.exp(1j * (0.35 + 0.2 * warmth) * power / (1 + 0.3 * power))
    bent *= 1 + 0.03 * warmth - (0.02 + 0.02 * warmth) * np.roll(power, 1)
    return 5j * (bent - 0.05j * np.roll(bent, 2))


def warm(u):
    return saleh(u, warmth=1.0)


def capture(pa_in, pa_out, seed=0, snr_db=50, **options):
    """Each seed has its own noise, delay and oscillator phase."""
    rng = np.random.default_rng(seed)
    late = np.fft.ifft(np.fft.fft(pa_out) * np.exp(-2j * np.pi * np.fft.fftfreq(len(pa_out)) * rng.uniform(0, 90)))
    noise = rng.normal(size=(len(late), 2)) @ [1, 1j] * late.std() * 10 ** (-snr_db / 20) / 2**0.5
    return dpdgen.load_capture(pa_in=pa_in, pa_out=(late + noise) * 1j**seed, **{"sample_rate": RATE} | options)


def leakage_db(loop):
    """The worse adjacent channel, from the lines of a loop."""
    frequency, density = signal.periodogram(loop, detrend=False, return_onesided=False)
    lower, own, upper = (density[abs(frequency - side * WIDTH) < WIDTH / 2].sum() for side in (-1, 0, 1))
    return 10 * np.log10(max(lower, upper) / own)


def true_leakage_db(model, amplifier=saleh, wanted=None):
    wanted = traffic(99, 32_768) if wanted is None else wanted
    return leakage_db(amplifier(dpdgen.predistort(model, wanted, loop=True)))


def is_in_range(true_db, said):
    """`said` is what `--json` gives under "simulated". The range must be narrow enough to mean something."""
    best_db, worst_db = said["aclr_range_db"]
    return best_db - 0.5 < true_db < worst_db == said["with"]["aclr_db"] < true_db + 4
