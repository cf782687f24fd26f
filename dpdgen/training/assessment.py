"""How good a model is: its fit to the capture, and the linearity that it is predicted to give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dpdgen.arrays import Complex, around_peak
from dpdgen.captures.capture import Capture, Split
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.predistorter import Predistorter
from dpdgen.models.record import SHOWN_SAMPLES, Linearity, Scores
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import (
    added_leakage,
    inband_evm_db,
    least_squares_gain,
    nmse_db,
    power,
    resolved_aclr,
)
from dpdgen.training.excerpts import excerpt
from dpdgen.training.ilc import limited

Engine: TypeAlias = Callable[[Predistorter, Complex], Complex]

_POWER_PASSES = 5  # each leaves less than half of the error in dB, even in deep compression
_SETTLING = 200  # samples at each end of a simulation, in which the amplifier lacks its past or the model its future


def post_inverse_db(model: Predistorter, split: Split, engine: Engine) -> float:
    """NMSE of the model on the PA output over the target gain, against the PA input."""
    usable = split.usable(model.network.memory, model.lookahead)
    return nmse_db(engine(model, split.pa_out / model.target_gain)[usable], split.pa_in[usable])


def scores(model: Predistorter, capture: Capture, engine: Engine) -> Scores:
    return Scores(*(post_inverse_db(model, split, engine) for split in (capture.validation, capture.test)))


def model_error(amplifier: Amplifier, split: Split, channel: Channel) -> tuple[float, Linearity]:
    """The NMSE of a model of the amplifier, and the linearity that its error alone would leave."""
    split = excerpt(split, SHOWN_SAMPLES)
    usable = split.usable(*[min(_SETTLING, len(split) // (len(split.seams) + 1) // 8)] * 2)
    modelled, measured = amplifier(split.pa_in) * usable, split.pa_out * usable
    lower, upper, _ = added_leakage(modelled - measured, measured, channel) or (None, None, None)
    return nmse_db(modelled, measured), Linearity(lower, upper, inband_evm_db(modelled, measured, channel))


@dataclass(frozen=True, eq=False)
class Simulation:
    """The wanted signal, played through an amplifier that takes amplitudes up to `drive`.

    `offset` is what the amplifier is known to miss of the predistorted output.
    """

    wanted: Complex
    amplifier: Amplifier
    channel: Channel
    drive: float
    offset: Complex | float = 0.0

    def linearity(self, pa_out: Complex) -> Linearity:
        margin = min(_SETTLING, len(pa_out) // 8)
        pa_out, wanted = pa_out[margin:-margin], self.wanted[margin:-margin]
        lower, upper, _ = resolved_aclr(pa_out, self.channel) or (None, None, None)
        return Linearity(lower, upper, inband_evm_db(pa_out, wanted, self.channel))

    def output(self, model: Predistorter, engine: Engine = evaluate_fixed) -> Complex:
        return self.amplifier(engine(model, self.wanted)) + self.offset

    def bare_output(self, predistorted: Complex, gain: complex) -> Complex:
        """The output without a predistorter, at the drive that gives the same power. `gain` is a first guess."""
        drive = abs(least_squares_gain(self.wanted, predistorted) / gain)
        for _ in range(_POWER_PASSES):
            output = self.amplifier(limited(self.wanted * drive, self.drive))
            drive *= np.sqrt(power(predistorted) / power(output))
        return output

    def shown(self, pa_out: Complex) -> Complex:
        """The part that a model keeps."""
        return pa_out[around_peak(self.wanted, SHOWN_SAMPLES)]
