"""A model of the amplifier itself, fitted to the capture."""

from dataclasses import dataclass, replace

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.captures.capture import Split
from dpdgen.models.network import Network
from dpdgen.progress import step
from dpdgen.signals.metrics import least_squares_gain, power
from dpdgen.signals.simulated import noise
from dpdgen.training.block_model import BlockModel, fit_block_model
from dpdgen.training.candidates import Candidates
from dpdgen.training.derivatives import output_of
from dpdgen.training.ilc import limited
from dpdgen.training.setting import Setting
from dpdgen.training.sparse import SparseFit
from dpdgen.training.task import Task, make_task

_BUDGET, _CYCLES = 300, 2
_JITTER_DB = 25.0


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


def fit_forward_model(setting: Setting) -> ForwardModel:
    train, rng = setting.train, np.random.default_rng([setting.options.seed, 1])
    relative = least_squares_gain(train.pa_in, train.pa_out)
    with step("Modelling the amplifier"):
        blocks = fit_block_model(
            train.pa_in, train.pa_out / relative, setting.usable(train), setting.capture.shows_memory
        )

    def task(split: Split) -> Task:
        # Noise on the input keeps the network from answering strongly at frequencies that the capture lacks.
        signal = split.pa_in + noise(power(split.pa_in), _JITTER_DB, len(split), rng)
        missed = split.pa_out / relative - blocks(split.pa_in)
        return make_task(signal, signal + missed, setting.usable(split) & setting.within(split.pa_in, setting.drive))

    candidates = Candidates(task(train), setting.window, "tanh", 2, setting.options.correct_modulator)
    fit = SparseFit(candidates, task(setting.validation), "ops", setting.options.seed)
    network = fit.best(Network({}), _BUDGET, _CYCLES, "Modelling what is left")
    return ForwardModel(blocks, replace(network, residual=False), setting.scale, setting.drive, setting.gain * relative)
