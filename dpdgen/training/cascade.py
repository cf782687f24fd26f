"""The predistorter and the amplifier in a row, and Gauss-Newton steps on the error at the amplifier's output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Complex, Integers, Mask, Real, limited
from dpdgen.features.feature import Factor
from dpdgen.features.history import Slow, slow_values
from dpdgen.fitting.derivatives import Evaluation, output_of
from dpdgen.fitting.levenberg import levenberg_marquardt
from dpdgen.fitting.objective import Objective, joined, make_objective
from dpdgen.models.network import Network
from dpdgen.progress import step
from dpdgen.signals.amplifier import Amplifier
from dpdgen.training.response import Response, input_change, local_response, within_limit

BACKOFFS = ((0.5, 0.05), (0.25, 0.02), (0.1, 0.01))
"""The amplitudes of quieter traffic, each with a weight that keeps it clean at little cost to full drive."""

FLAT_WEIGHT = 1e-5
"""Of faint white noise that is to pass unchanged: enough to tame a filter where the traffic has no power."""

_TUNING_PASSES, _STEPS_PER_PASS = 4, 3  # each pass calls the amplifier once, which on a bench is a capture


class Part(NamedTuple):
    """A wanted signal, the PA output that it is to give, and the weight of the relative error where it is usable.

    With `rows`, only those samples make an objective, and `usable` is for them. The rest is their history.
    """

    wanted: Complex
    aim: Complex
    usable: Mask
    weight: float
    rows: Integers | None = None


def at_network_scale(amplifier: Amplifier, scale: float, drive: float, gain: complex) -> Amplifier:
    """The amplifier behind a limiter at `drive`, with full scale at 1.0 and its target `gain` divided out."""
    return lambda pa_in: amplifier(limited(pa_in * scale, drive)) / (gain * scale)


@dataclass(frozen=True, eq=False)
class Cascade:
    """All signals are at the network's scale, and so is `amplifier`, whose target gain is 1 and which limits its input
    at `limit`.

    Each group of `parts` makes one objective, with its group of `extras` and the envelopes in `slow`. All parts pass
    the amplifier as one stream. `response` weighs each sample's error, and `bins` its spectrum.
    """

    amplifier: Amplifier
    limit: float
    parts: Sequence[Sequence[Part]]
    extras: Sequence[Sequence[Objective]]
    slow: Sequence[Factor]
    response: Response | None = None
    bins: Real | None = None

    @cached_property
    def _played(self) -> list[Part]:
        """Parts that share their wanted signal share its place in the stream."""
        return list({id(part.wanted): part for group in self.parts for part in group}.values())

    @cached_property
    def stream(self) -> Complex:
        return np.concatenate([part.wanted for part in self._played])

    @cached_property
    def _slow(self) -> Slow:
        return slow_values(self.stream, self.slow)

    def rows(self, part: Part) -> Integers:
        """Where a part's objective lies in the stream."""
        start = sum(len(other.wanted) for other in takewhile(lambda own: own.wanted is not part.wanted, self._played))
        return start + (np.arange(len(part.wanted)) if part.rows is None else part.rows)

    def objectives(self, ideal: Complex, response: Response | None = None) -> list[Objective]:
        """For a network that is to give the PA input `ideal`."""
        response = response or self.response

        def objective(part: Part) -> Objective:
            rows = self.rows(part)
            local = None if response is None else (response[0][rows], response[1][rows])
            slow = {factor: values[rows] for factor, values in self._slow.items()}
            return make_objective(self.stream[rows], ideal[rows], part.usable, local, self.bins, slow).scaled(
                part.weight
            )

        return [joined([*map(objective, group), *more]) for group, more in zip(self.parts, self.extras, strict=True)]

    @cached_property
    def _aim(self) -> Complex:
        return np.concatenate([part.aim for part in self._played])

    def improved(self, pa_in: Complex, pa_out: Complex) -> list[Objective]:
        """For the best PA input near this one, which gave this output."""
        pa_in = limited(pa_in, self.limit)
        response = self.response or local_response(pa_in, pa_out)
        ideal = pa_in + input_change(response, self._aim - pa_out)
        return self.objectives(
            ideal if self.bins is None else within_limit(ideal, self.limit, response, self.bins), response
        )

    def linearised(self, network: Network) -> list[Objective]:
        """Objectives whose residuals, for this network, are the errors at the amplifier's output that it can mend."""
        pa_in = output_of(network, self.stream)
        return self.improved(pa_in, self.amplifier(pa_in))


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
