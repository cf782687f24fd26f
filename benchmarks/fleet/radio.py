"""Traffic, a receiver, an analyser and a textbook predistorter that share no code with dpdgen. Signals are loops."""

import numpy as np
from scipy import signal

FULL = ((-0.1, 0.1),)  # each carrier's edges, in units of the sample rate
PARTIAL = {"half": ((-0.1, 0.0),), "edge": ((0.06, 0.1),), "two far": ((-0.1, -0.06), (0.06, 0.1))}
SNR_DB = 45
_GUARD = 0.001  # inside each edge of a channel


def _inside(frequency, low, high):
    return np.abs(frequency - (low + high) / 2) < (high - low) / 2 - _GUARD


def _cut(x, peak):
    return x / np.maximum(np.abs(x) / peak, 1)


def traffic(seed, samples, carriers=FULL):
    """Gaussian noise, clipped and filtered to 8.5 dB of PAPR, that peaks at 1."""
    passed = sum(_inside(np.fft.fftfreq(samples), *carrier) for carrier in carriers)
    x = np.fft.ifft(passed * np.random.default_rng([seed, 7]).normal(size=2 * samples).view(complex))
    for _ in range(12):
        x = np.fft.ifft(passed * np.fft.fft(_cut(x, x.std() * 10 ** (8.5 / 20))))
    return x / np.abs(x).max()


def bursts(seed, slots=12, slot=16384):
    """TDD traffic: slots at full drive, 6 and 12 dB lower, or silent, with ramps of 256 samples."""
    levels = np.random.default_rng(seed).permutation(np.resize([1, 0, 1, 0.5, 0.25], slots))
    ramp = np.sin(np.linspace(0, np.pi, 257)) ** 2
    x = traffic(seed, slots * slot) * np.convolve(levels.repeat(slot), ramp / ramp.sum(), "same")
    return x / np.abs(x).max()


def _late(x, samples):
    return np.fft.ifft(np.fft.fft(x) * np.exp(-2j * np.pi * np.fft.fftfreq(len(x)) * samples))


def _noisy(y, rng):
    return y + rng.normal(size=2 * len(y)).view(complex) * y.std() * 10 ** (-SNR_DB / 20) / np.sqrt(2)


def recorded(y, seed):
    """Each recording has its own delay, phase and noise."""
    rng = np.random.default_rng([seed, 8])
    return _noisy(_late(y, rng.uniform(10, 90)) * np.exp(2j * np.pi * rng.random()), rng)


def aclr_db(y, carriers=FULL):
    """The worst channel next to any carrier, of that carrier's width."""
    frequency, density = signal.welch(y, window="blackmanharris", nperseg=4096, detrend=False, return_onesided=False)

    def power(low, high, shift=0):
        return density[_inside(frequency + shift * (high - low), low, high)].sum()

    ratios = [power(*carrier, side) / power(*carrier) for carrier in carriers for side in (-1, 1)]
    return 10 * np.log10(max(ratios))


def error_db(y, wanted):
    """What one complex gain leaves, over the whole span."""
    return 10 * np.log10(np.linalg.norm(wanted) ** 2 * np.linalg.norm(y) ** 2 / abs(np.vdot(wanted, y)) ** 2 - 1)


def evm_db(y, wanted):
    """The same inside the channel, at the best delay."""
    frequency, cross = np.fft.fftfreq(len(y)), np.fft.fft(y) * np.fft.fft(wanted).conj()
    inside = _inside(frequency, *FULL[0])
    slope = np.polyfit(frequency[inside], np.angle(cross[inside] / cross.sum()), 1, w=np.abs(cross[inside]) ** 0.5)[0]
    return error_db(np.fft.fft(_late(y, slope / (2 * np.pi)))[inside], np.fft.fft(wanted)[inside])


def bare_aclr_db(amplify, x, output, carriers=FULL):
    """Without predistortion, at the power of this output."""
    for _ in range(5):
        x = x * np.linalg.norm(output) / np.linalg.norm(amplify(x))
    return aclr_db(amplify(x), carriers)


def adaptive_gmp(amplify, peak, gain, seed):
    """53 complex terms, about 270 FLOPs, after eight damped updates on the amplifier from 16,384 samples each."""
    places = [(tap, tap, power) for tap in range(-2, 3) for power in range(7)]
    places += [(0, lag, power) for lag in (-3, -2, -1, 1, 2, 3) for power in (1, 2, 4)]
    weights, rng = np.zeros(len(places), complex), np.random.default_rng([seed, 9])

    def terms(x):
        return np.transpose([np.roll(x, tap) * np.roll(np.abs(x) / peak, lag) ** power for tap, lag, power in places])

    def predistort(x):
        return _cut(x + terms(x) @ weights, peak)

    for update in range(8):
        x = peak * traffic(1000 + 8 * seed + update, 16384)
        columns, error = terms(x), x - _noisy(amplify(predistort(x)), rng) / gain
        ridge = 1e-4 * np.linalg.norm(columns) / np.sqrt(len(places)) * np.eye(len(places))
        weights += 0.6 * np.linalg.lstsq(np.vstack([columns, ridge]), np.pad(error, (0, len(places))))[0]
    return predistort
