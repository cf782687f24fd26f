"""Word lengths for a trained model, with the weights tuned onto their grids."""

import math
from dataclasses import replace

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.errors import CheckError
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.levenberg import quadratic
from dpdgen.fitting.objective import Objective, make_objective
from dpdgen.fitting.pruning import held_hessian
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.fixed.wordlengths import WordLengths
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import BIAS, Head, Link, Network
from dpdgen.models.predistorter import FixedPoint, Predistorter
from dpdgen.models.registers import Format
from dpdgen.signals.metrics import nmse_db

_GUARD = 6  # a reloadable weight may grow this many times
_DRIFT = 0.03  # and a head's may always come to add this share of the output
_MAX_WIDTH = 24  # bits; with its sign, the widest weight that one DSP48E1 multiplies
_ATTEMPTS, _TIGHTENING = 13, 2.5  # each adds two thirds of a bit; eight bits in all reach the noise of 16-bit samples
_CALIBRATION_SAMPLES = 16384  # dozens for each weight of the largest network; the whole signal checks the result


class WeightRounding:
    """Rounds the weights one by one, and moves those still free to make up for each error."""

    def __init__(self, network: Network, objective: Objective) -> None:
        self.network = network
        # Biases go last: they absorb errors well, and their bits cost least.
        self.links = sorted(network.weights, key=lambda link: link[1] == BIAS)
        at = Evaluation(network, objective)
        local = quadratic(at, self.links)
        self.weights, self.stiffness = local.weights, at.stiffness(self.links)
        # Only moves that are small beside the weights' own effect, for which the linearisation holds.
        hessian = held_hessian(at, local) + np.diag(1e-4 * local.hessian.diagonal())
        self.spread = np.linalg.cholesky(np.linalg.inv(hessian)).T

    def formats(self, loss: float) -> dict[Link, Format]:
        """Grids on which the rounding adds about `loss` to the objective's."""
        formats = {}
        rows = zip(self.links, self.weights, self.spread.diagonal(), self.stiffness, strict=True)
        for link, weight, spread, stiffness in rows:
            step = min(math.sqrt(12 * loss / len(self.links)) * spread, max(abs(weight) / 2, 2.0**-24))
            drift = _DRIFT / math.sqrt(stiffness) if isinstance(link[0], Head) else 0
            integer = math.ceil(math.log2(max(_GUARD * abs(weight), min(drift, 4), 8 * step)))
            formats[link] = Format(integer, min(round(-math.log2(step)), _MAX_WIDTH - integer))
        return formats

    def rounded(self, formats: dict[Link, Format]) -> Network:
        weights = self.weights.copy()
        for index, link in enumerate(self.links):
            form = formats[link]
            top = 1 << max(form.integer + form.fraction, 1)
            code = min(max(round(math.ldexp(weights[index], form.fraction)), -top), top - 1)
            value = math.ldexp(code, -form.fraction)
            weights -= self.spread[index] * (weights[index] - value) / self.spread[index, index]
            weights[index] = value
        tuned = dict(zip(self.links, weights.tolist(), strict=True))
        return self.network.with_weights({link: tuned[link] for link in self.network.weights})


def quantisations(model: Predistorter, objective: Objective, loss: float) -> list[Predistorter]:
    """The model with ever longer words, starting from those that add about `loss` to the objective's."""
    rounding = WeightRounding(model.network, objective)
    vanishes = all(head.basis != "phase" for head in model.network.heads) and model.network.residual
    lengths = WordLengths(model.flow, objective.signal, quiet=vanishes)
    models = []
    for attempt in range(_ATTEMPTS):
        share = loss / 2 / _TIGHTENING**attempt
        formats = rounding.formats(share)
        models.append(replace(model, fixed=FixedPoint(rounding.rounded(formats), formats, lengths.formats(share))))
    return models


def quantise_to_match(model: Predistorter, calibration: Complex, error_db: float) -> Predistorter:
    """Word lengths that follow the float model to `error_db` on `calibration`, which is in capture units."""
    reference = evaluate(model, calibration)
    start = max(int(np.abs(calibration).argmax()) - _CALIBRATION_SAMPLES // 2, 0)
    signal, target = (part[start : start + _CALIBRATION_SAMPLES] / model.scale for part in (calibration, reference))
    objective = make_objective(signal, target, np.ones(len(signal), bool))
    objective = replace(objective, target=Evaluation(model.network, objective).output)
    for fixed in quantisations(model, objective, 10 ** (error_db / 10)):
        if (reached_db := nmse_db(evaluate_fixed(fixed, calibration), reference)) <= error_db:
            return fixed
    raise CheckError(
        f"With 16-bit samples the fixed-point model follows the float one to {reached_db:.1f} dB, not {error_db:g} dB. "
        "Allow a larger error, or check that the calibration signal uses the whole amplitude range."
    )
