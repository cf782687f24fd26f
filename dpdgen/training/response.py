"""How the amplifier answers a small change of its input, and what is best to send where the limit cuts a peak."""

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex, Real, limited

_ORDERS = 5  # the response only weighs errors, so a rough gain curve serves
_WEAKEST = 0.1  # of a saturated amplifier, so that dividing by it stays tame
_LEAST_WEIGHT = 0.25  # of a band, or all of a cut would go where the user counts no error
_SHAPING_STEPS = 40  # a few times the ratio of the bands' weights

type Response = tuple[Complex, Complex]
"""At each sample, a small change d of the PA input changes the output by direct * d + mirror * conj(d)."""


def local_response(pa_in: Complex, pa_out: Complex) -> Response:
    """From a gain curve without memory."""
    amplitude, orders = np.abs(pa_in), np.arange(_ORDERS)
    powers = (amplitude[:, None] / amplitude.max()) ** orders
    coefficients = np.linalg.lstsq(powers * pa_in[:, None], pa_out)[0]
    gain = powers @ coefficients
    relative = powers @ (coefficients * orders) / gain  # the gain's slope, on logarithmic axes
    half_slope = gain * (np.maximum(relative.real, _WEAKEST - 1) + 1j * relative.imag) / 2
    return gain + half_slope, half_slope * np.exp(2j * np.angle(pa_in))


def input_change(response: Response, output_change: Complex) -> Complex:
    direct, mirror = response
    return np.asarray(
        (direct.conj() * output_change - mirror * output_change.conj()) / (abs(direct) ** 2 - abs(mirror) ** 2)
    )


def within_limit(pa_in: Complex, limit: float, response: Response, bins: Real) -> Complex:
    """The input inside `limit` whose output is nearest to that of `pa_in`, when `bins` weighs the error's spectrum.

    A plain cut would splatter into the adjacent channels. Here a peak's neighbours move too, so that the error
    falls where it counts least. The method is dual ascent, with one multiplier for each sample near the limit.
    """
    near = np.flatnonzero(np.abs(pa_in) > 0.9 * limit)
    if np.abs(pa_in).max() <= limit:
        return pa_in
    (direct, mirror), phase = (part[near] for part in response), np.exp(1j * np.angle(pa_in[near]))
    outwards = (phase * direct - phase.conj() * mirror) / (abs(direct) ** 2 - abs(mirror) ** 2)
    excess, outwards = (np.abs(pa_in[near]) - limit) / abs(outwards), outwards / abs(outwards)
    size = fft.next_fast_len(len(pa_in))
    spread = np.interp(fft.fftfreq(size), fft.fftfreq(len(bins)), 1 / np.maximum(bins, _LEAST_WEIGHT), period=1)
    spread, push, change = (spread / spread.max()).astype(np.float32), np.zeros(len(near)), np.zeros(size, np.complex64)
    for _ in range(_SHAPING_STEPS):
        push = np.maximum(push + excess + (outwards.conj() * change[near]).real, 0)
        change[:] = 0
        change[near] = -push * outwards
        change = fft.ifft(fft.fft(change) * spread)
    return limited(pa_in + input_change(response, change[: len(pa_in)]), limit)
