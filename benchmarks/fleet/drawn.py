"""Amplifiers drawn at random, in structures that no model of dpdgen has. Full drive peaks at 1, and signals loop."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from fleet.published import polynomial_amplifier


def _normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)


def _filter(response):
    """`response` is a function of the frequency, in cycles for each sample."""
    return lambda x: np.fft.ifft(np.fft.fft(x) * response(np.fft.fftfreq(len(x))))


def _match(rng, size):
    """A mistuned resonance and a reflection, neither of which keeps to the sampling grid."""
    centre, width, delay = rng.uniform(-0.1, 0.1), rng.uniform(0.5, 1.2), rng.uniform(1.5, 9)
    echo = size * _normal(rng)
    return _filter(lambda f: (1 + echo * np.exp(-2j * np.pi * f * delay)) / (1 + 1j * (f - centre) / width))


def _transistor(rng, saturation):
    knee, turn = rng.uniform(1.1, 2.5), rng.uniform(-0.5, 0.5)

    def amplify(x, supply=1.0):
        level = np.abs(x / (saturation * supply)) ** 2
        return x * (1 + level**knee) ** (-0.5 / knee) * np.exp(1j * turn * level / (1 + level))

    return amplify


def two_stages(rng):
    driver, final = _transistor(rng, rng.uniform(1.2, 1.8)), _transistor(rng, rng.uniform(0.8, 1.1))
    between, output = _match(rng, 0.1), _match(rng, 0.04)
    return lambda x: output(final(between(driver(x))))


def skewed_doherty(rng):
    main, peaker = _transistor(rng, rng.uniform(0.55, 0.7)), _transistor(rng, 0.8)
    knee, share = rng.uniform(0.3, 0.5), rng.uniform(0.4, 0.8) * np.exp(0.3j * rng.normal())
    own_input, own_output, common = _match(rng, 0.06), _match(rng, 0.08), _match(rng, 0.03)

    def amplify(x):
        drive = own_input(x)
        conducting = np.logaddexp(0, 30 * (np.abs(drive) - knee)) / 30 * np.exp(1j * np.angle(drive))
        return common(main(x) + share * own_output(peaker(conducting)))

    return amplify


def ringing_supply(rng):
    """The output's current pulls down a resonant supply, which in turn limits the output."""
    transistor, output = _transistor(rng, rng.uniform(0.85, 1.1)), _match(rng, 0.04)
    resonance, quality, depth = rng.uniform(0.03, 0.12), rng.uniform(0.7, 2), rng.uniform(0.1, 0.25)
    choke = _filter(lambda f: 1 / (1 + 1j * f / (resonance * quality) - (f / resonance) ** 2))

    def amplify(x):
        supply = 1.0
        for _ in range(6):
            y = transistor(x, supply) * supply ** (0.2 + 0.3j)
            supply = 1 - depth * choke(np.abs(y)).real
        return output(y)

    return amplify


def volterra(rng):
    """Third-order products of three different taps, ahead of a soft saturation."""
    transistor, taps = _transistor(rng, rng.uniform(0.9, 1.2)), rng.integers(-1, 5, (8, 3))
    sizes = 0.025 * _normal(rng, 8)
    return lambda x: transistor(
        x
        + sum(
            s * np.roll(x, a) * np.roll(x, b) * np.roll(x, c).conj() for s, (a, b, c) in zip(sizes, taps, strict=True)
        )
    )


def neural(rng):
    """A gain that a small tanh network sets from the recent envelope and frequency."""
    transistor, inner, bias = _transistor(rng, rng.uniform(0.9, 1.2)), rng.normal(size=(6, 8)), rng.normal(size=(6, 1))
    outer = 0.03 * _normal(rng, 6)

    def amplify(x):
        recent = [np.abs(np.roll(x, tap)) ** 2 for tap in range(5)]
        turning = [(x * np.roll(x, tap).conj()).imag for tap in (1, 2, 4)]
        return transistor(x) * (1 + outer @ np.tanh(0.8 * inner @ np.array(recent + turning) + bias))

    return amplify


def fitted_polynomial(rng):
    """As a least-squares fit to a measurement comes out: large neighbouring terms that nearly cancel in the band."""
    order, reach, lag = rng.integers(3, 7), rng.integers(1, 4), int(rng.integers(1, 4))
    level = np.linspace(0.01, 1, 50)
    static = Polynomial.fit(level**2, _transistor(rng, rng.uniform(0.8, 1.1))(level) / level, order).convert().coef

    def curve(size):
        series = Chebyshev(size * _normal(rng, order + 1) * 0.4 ** np.arange(order + 1), [0, 1])
        return series.convert(kind=Polynomial).coef

    rows = {(tap, 0): curve(0.06 / abs(tap)) for tap in range(-reach, reach + 1) if tap}
    rows |= {(0, side): curve(0.02) for side in (-lag, lag)}
    return polynomial_amplifier(rows | {(0, 0): static - sum(rows.values())})


STRUCTURES = (two_stages, skewed_doherty, ringing_supply, volterra, neural, fitted_polynomial)
