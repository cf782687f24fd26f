"""New weights on an old structure and its formats, by Gauss-Newton steps through an amplifier."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Complex, Real
from dpdgen.captures.capture import Split
from dpdgen.fixed.engine import with_weights
from dpdgen.models.network import Network
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.signals.amplifier import Amplifier
from dpdgen.training.derivatives import Evaluation, output_of
from dpdgen.training.ilc import limited
from dpdgen.training.learning import corrected, local_response
from dpdgen.training.levenberg import levenberg_marquardt
from dpdgen.training.quantisation import WeightRounding
from dpdgen.training.task import Task, joined, make_task

_STEPS, _SHARES, _PROGRESS = 12, (1, 0.5, 0.2), 0.99
_WEIGHT_ROOM = 0.9  # of a format's range; the rest is for the rounding, which moves weights to make up for others
_SETTLING = 64  # samples of the amplifier's own memory


class Aim(NamedTuple):
    """A wanted signal, the PA output that it is to give, and the weight of the relative error."""

    wanted: Complex
    pa_out: Complex
    weight: float


def _linearised(model: Predistorter, network: Network, amplifier: Amplifier, aims: Sequence[Aim], bins: Real) -> Task:
    """A task whose residuals, for this network, are the errors at the amplifier's output."""
    clamp, limit = ((steps or FULL_SCALE) / FULL_SCALE for steps in (model.clamp, model.limit))
    unit, margin = model.target_gain * model.scale, max(network.memory, network.lookahead) + _SETTLING
    wanted = [limited(aim.wanted / model.scale, clamp) for aim in aims]
    pa_in = [output_of(network, signal) for signal in wanted]
    pa_out = [amplifier(limited(signal, limit) * model.scale) / unit for signal in pa_in]
    direct, mirror = local_response(np.concatenate(pa_in), np.concatenate(pa_out))
    tasks, start = [], 0
    for aim, x, u, y in zip(aims, wanted, pa_in, pa_out, strict=True):
        response, start = (direct[start : start + len(x)], mirror[start : start + len(x)]), start + len(x)
        ideal = limited(corrected(u, aim.pa_out / unit - y, response), limit)
        usable = Split(x, x).usable(*[min(margin, len(x) // 4)] * 2)
        tasks.append(make_task(x, ideal, usable, response, bins).scaled(aim.weight))
    return joined(tasks)


def reweighted(model: Predistorter, amplifier: Amplifier, aims: Sequence[Aim], bins: Real) -> Predistorter:
    """`bins` weighs the spectrum of the error. A weight that the aims leave open stays where it was."""
    fixed, old = model.fixed_point, model.network
    bounds = {link: _WEIGHT_ROOM * 2.0 ** fixed.weights[link].integer for link in old.weights}
    at = Evaluation(old, _linearised(model, old, amplifier, aims, bins))
    for _ in range(_STEPS):
        fitted = levenberg_marquardt(at.network, at.task, 3, bounds=bounds, centre=old.weights).network.weights
        for share in _SHARES:
            trial = old.with_weights({k: w + share * (fitted[k] - w) for k, w in at.network.weights.items()})
            if (
                moved := Evaluation(trial, _linearised(model, trial, amplifier, aims, bins))
            ).loss < _PROGRESS * at.loss:
                at = moved
                break
        else:
            break
    rounded = WeightRounding(at.network, at.task).rounded(fixed.weights)
    return with_weights(model, at.network, rounded)
