"""A wanted signal played through an amplifier, with and without a predistorter."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dpdgen.arrays import Complex, limited
from dpdgen.captures.capture import Split
from dpdgen.fitting.excerpts import settled
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.predistorter import Predistorter
from dpdgen.models.record import Linearity
from dpdgen.signals import metrics
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import power

_POWER_PASSES = 4  # each leaves less than half of the error in dB, even in deep compression
_SAME_LEVEL = 0.01  # what is left after so small a step moves no figure by 0.1 dB


class Engine(Protocol):
    def __call__(self, model: Predistorter, wanted: Complex, *, loop: bool = False) -> Complex: ...


@dataclass(frozen=True, eq=False)
class Simulation:
    """A wanted signal, played as a loop through an amplifier that takes amplitudes up to `drive`.

    `offset` is what that amplifier is known to miss of the predistorted output. `resolution` is the linearity that
    a refit's model of the amplifier would leave by its own error.
    """

    wanted: Complex
    amplifier: Amplifier
    channel: Channel
    drive: float
    offset: Complex | float = 0.0
    resolution: Linearity | None = None

    def amplified(self, pa_in: Complex) -> Complex:
        return self.amplifier(pa_in) + self.offset

    def output(self, model: Predistorter, engine: Engine = evaluate_fixed) -> Complex:
        return self.amplified(engine(model, self.wanted, loop=True))

    def bare_input(self, output_power: float, gain: complex) -> Complex:
        """The PA input without a predistorter that gives this output power. `gain` is a first guess."""
        drive = np.sqrt(output_power / power(self.wanted)) / abs(gain)
        for _ in range(_POWER_PASSES):
            drive *= (change := np.sqrt(output_power / power(self.amplifier(limited(self.wanted * drive, self.drive)))))
            if abs(change - 1) < _SAME_LEVEL:
                break
        return limited(self.wanted * drive, self.drive)

    def linearity(self, pa_out: Complex) -> Linearity:
        inner = settled(Split(self.wanted, pa_out))
        lower, upper, _ = metrics.resolved_aclr(pa_out[inner], self.channel) or (None, None, None)
        return Linearity(lower, upper, metrics.inband_evm_db(pa_out[inner], self.wanted[inner], self.channel))
