"""The predistorter and the amplifier in a row, and Gauss-Newton steps on the error at the amplifier's output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Complex, Mask, Real, limited
from dpdgen.fitting.derivatives import Evaluation, output_of
from dpdgen.fitting.levenberg import levenberg_marquardt
from dpdgen.fitting.objective import Objective, joined, make_objective
from dpdgen.models.network import Network
from dpdgen.progress import step
from dpdgen.signals.amplifier import Amplifier

BACKOFFS = ((0.5, 0.05), (0.1, 0.01))
"""The amplitudes of quieter traffic, each with a weight that keeps it clean at little cost to full drive."""

FLAT_WEIGHT = 1e-5
"""Of faint white noise that is to pass unchanged: enough to tame a filter where the traffic has no power."""

_RESPONSE_ORDERS = 5  # the response only weighs errors, so a rough gain curve serves
_WEAKEST_RESPONSE = 0.1  # of a saturated amplifier, so that dividing by it stays tame
_TUNING_PASSES, _STEPS_PER_PASS = 4, 3  # each pass calls the amplifier once, which on a bench is a capture

type Response = tuple[Complex, Complex]
"""At each sample, a small change d of the PA input changes the output by direct * d + mirror * conj(d)."""


class Part(NamedTuple):
    """A wanted signal, the PA output that it is to give, and the weight of the relative error where it is usable."""

    wanted: Complex
    aim: Complex
    usable: Mask
    weight: float


def concatenated(parts: Sequence[Sequence[Part]]) -> Complex:
    return np.concatenate([part.wanted for group in parts for part in group])


def at_network_scale(amplifier: Amplifier, scale: float, drive: float, gain: complex) -> Amplifier:
    """The amplifier behind a limiter at `drive`, with full scale at 1.0 and its target `gain` divided out."""
    return lambda pa_in: amplifier(limited(pa_in * scale, drive)) / (gain * scale)


def local_response(pa_in: Complex, pa_out: Complex) -> Response:
    """From a gain curve without memory."""
    amplitude, orders = np.abs(pa_in), np.arange(_RESPONSE_ORDERS)
    powers = (amplitude[:, None] / amplitude.max()) ** orders
    coefficients = np.linalg.lstsq(powers * pa_in[:, None], pa_out)[0]
    gain = powers @ coefficients
    relative = powers @ (coefficients * orders) / gain  # the gain's slope, on logarithmic axes
    half_slope = gain * (np.maximum(relative.real, _WEAKEST_RESPONSE - 1) + 1j * relative.imag) / 2
    return gain + half_slope, half_slope * np.exp(2j * np.angle(pa_in))


@dataclass(frozen=True, eq=False)
class Cascade:
    """All signals are at the network's scale, and so is `amplifier`, whose target gain is 1.

    Each group of `parts` makes one objective, with its group of `extras`. All parts pass the amplifier as one
    signal. `response` weighs each sample's error, and `bins` its spectrum.
    """

    amplifier: Amplifier
    parts: Sequence[Sequence[Part]]
    extras: Sequence[Sequence[Objective]]
    response: Response | None = None
    bins: Real | None = None

    def objectives(self, ideal: Complex, response: Response | None = None) -> list[Objective]:
        """For a network that is to give the PA input `ideal`."""
        found, start, response = [], 0, response or self.response
        for group, extras in zip(self.parts, self.extras, strict=True):
            own = []
            for part in group:
                span, start = slice(start, start + len(part.wanted)), start + len(part.wanted)
                local = None if response is None else (response[0][span], response[1][span])
                own.append(make_objective(part.wanted, ideal[span], part.usable, local, self.bins).scaled(part.weight))
            found.append(joined([*own, *extras]))
        return found

    def linearised(self, network: Network) -> list[Objective]:
        """Objectives whose residuals, for this network, are the errors at the amplifier's output."""
        pa_in = output_of(network, concatenated(self.parts))
        pa_out = self.amplifier(pa_in)
        error = np.concatenate([part.aim for group in self.parts for part in group]) - pa_out
        direct, mirror = response = self.response or local_response(pa_in, pa_out)
        change = (direct.conj() * error - mirror * error.conj()) / (abs(direct) ** 2 - abs(mirror) ** 2)
        return self.objectives(pa_in + change, response)


def tuned(network: Network, cascade: Cascade | None) -> Network:
    """Stops as soon as the error on the validation signals does not fall. Without a cascade, nothing changes."""
    if cascade is None:
        return network
    best_loss, best = np.inf, network
    with step("Tuning through the amplifier"):
        for _ in range(_TUNING_PASSES + 1):
            train, validation = cascade.linearised(network)
            if (loss := Evaluation(network, validation).loss) >= best_loss:
                break
            best_loss, best, network = loss, network, levenberg_marquardt(network, train, _STEPS_PER_PASS).network
    return best
