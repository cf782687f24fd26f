"""A model of the amplifier itself, fitted to the capture."""

from dataclasses import dataclass, replace

import numpy as np

from dpdgen.amplifiers.block_model import BlockModel, fit_block_model
from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.arrays import Complex, limited
from dpdgen.captures.capture import Split
from dpdgen.fitting.candidates import Candidates
from dpdgen.fitting.derivatives import output_of
from dpdgen.fitting.objective import Objective, make_objective
from dpdgen.fitting.sparse import grown_and_pruned
from dpdgen.models.network import Network
from dpdgen.progress import step
from dpdgen.signals.metrics import least_squares_gain, power
from dpdgen.signals.simulated import noise

JITTER_DB = 25.0
"""Noise this far below a signal is about as large as the correction that a predistorter adds to it."""

_BUDGET, _CYCLES = 300, 2  # small, since the block model leaves little and a larger network extrapolates worse


@dataclass(frozen=True, eq=False)
class ForwardModel:
    """An `Amplifier`: a block model, plus a network for what that misses.

    It saturates at the largest input of the capture, and knows nothing beyond.
    """

    blocks: BlockModel
    remainder: Network
    scale: float
    drive: float
    gain: complex

    def __call__(self, pa_in: Complex) -> Complex:
        signal = limited(pa_in, self.drive) / self.scale
        return (self.blocks(signal) + output_of(self.remainder, signal)) * (self.gain * self.scale)


def fit_forward_model(scaled: ScaledCapture, seed: int) -> ForwardModel:
    train, rng = scaled.train, np.random.default_rng([seed, 1])
    relative = least_squares_gain(train.pa_in, train.pa_out)

    def objective(split: Split) -> Objective:
        # Noise on the input keeps the network from answering strongly at frequencies that the capture lacks.
        signal = split.pa_in + noise(power(split.pa_in), JITTER_DB, len(split), rng)
        missed = split.pa_out / relative - blocks(split.pa_in)
        return make_objective(signal, signal + missed, scaled.usable(split) & scaled.within(split.pa_in, scaled.drive))

    with step("Modelling the amplifier"):
        blocks = fit_block_model(
            train.pa_in, train.pa_out / relative, scaled.usable(train), scaled.capture.shows_memory
        )
        candidates = Candidates(objective(train), scaled.window, "tanh", scaled.corrects_modulator)
        validation, drawn = objective(scaled.validation), np.random.default_rng(seed)
        network = grown_and_pruned(Network({}), candidates, validation, "ops", _BUDGET, _CYCLES, drawn)
    return ForwardModel(blocks, replace(network, residual=False), scaled.scale, scaled.drive, scaled.gain * relative)
