"""Between what figures the true amplifier may lie, given what the capture cannot rule out.

Errors add as powers: the simulated one, the rivals' distance from the model, and the model's misfit, seen or not.
Their weights at each end were set on one part of the benchmarks' fleet, and docs/benchmarks.md reports the rest.
"""

import numpy as np

from dpdgen.amplifiers.forward import ForwardModel
from dpdgen.arrays import Complex, Real
from dpdgen.captures.capture import Split
from dpdgen.fitting.excerpts import settled
from dpdgen.models.record import Linearity, Range
from dpdgen.signals import metrics
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import decibels
from dpdgen.training.simulation import Simulation

# Each at the best end and at the worst.
_SIMULATED = 0.65, 1.6  # a predistorter fares a little better or worse on other peaks of the same traffic
_BARE = 0.95, 1.05  # the capture itself shows the bare amplifier
_RIVALS = 0.5, 6.0  # they share the model's terms, and an amplifier need not
_MISFIT = 0.3, 2.0  # it may be the receiver's, or grow on a predistorted signal
_UNSEEN = -0.6, 1.5  # noise may hide this much misfit, or feign twice as much


def _powers(linearity: Linearity) -> list[float]:
    return [np.nan if db is None else 10 ** (db / 10) for db in vars(linearity).values()]


def _linearity(powers: Real) -> Linearity:
    lower, upper = (None if np.isnan(side) else decibels(side) for side in powers[:2])
    return Linearity(lower, upper, decibels(powers[2]))


def _alone(error: Complex, output: Complex, channel: Channel) -> list[float]:
    """The figures that this error would give an output that was clean otherwise."""
    lower, upper, _ = metrics.added_leakage(error, output, channel) or (None, None, None)
    return _powers(Linearity(lower, upper, metrics.inband_evm_db(output + error, output, channel)))


def _doubts(amplifier: ForwardModel, pa_in: Complex, output: Complex, channel: Channel) -> Real:
    """[ends, figures]: the powers that the rivals and the misfit add."""
    rivals = np.median([_alone(rival - output, output, channel) for rival in amplifier.rivals(pa_in)], axis=0)
    misfits = (_alone(error, output, channel) for error in amplifier.misfit.errors(pa_in / amplifier.drive, output))
    return np.asarray(np.outer(_RIVALS, rivals) + np.maximum(np.transpose([_MISFIT, _UNSEEN]) @ [*misfits], 0))


def uncertainty(simulation: Simulation) -> Linearity | None:
    """What no predistorter can be predicted to beat. It is taken on the plain signal, which is known best."""
    if not isinstance(amplifier := simulation.amplifier, ForwardModel):
        return None
    return _linearity(_doubts(amplifier, simulation.wanted, amplifier(simulation.wanted), simulation.channel)[1])


def predicted_range(simulation: Simulation, pa_in: Complex, is_bare: bool = False) -> Range:
    """The best and the worst linearity that this PA input may really give."""
    amplifier, output = simulation.amplifier, simulation.amplified(pa_in)
    simulated = simulation.linearity(output)
    if not isinstance(amplifier, ForwardModel):
        return Range(simulated, simulated.or_worse(simulation.resolution or simulated))
    inner = settled(Split(pa_in, output))
    linear = simulation.wanted[inner] * metrics.least_squares_gain(simulation.wanted[inner], output[inner])
    # The wanted signal's own leakage is certain, so only the distortion in the simulated figures is in doubt.
    distortion = np.minimum(_alone(output[inner] - linear, linear, simulation.channel), _powers(simulated))
    ends = _powers(simulated) + np.outer(np.subtract(_BARE if is_bare else _SIMULATED, 1), distortion)
    return Range(*map(_linearity, ends if is_bare else ends + _doubts(amplifier, pa_in, output, simulation.channel)))
