"""New weights on an old structure and its formats, by Gauss-Newton steps through an amplifier."""

import numpy as np

from dpdgen.arrays import Complex, around_peak, limited
from dpdgen.captures.capture import Split
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.excerpts import rich_in_peaks, settled
from dpdgen.fitting.levenberg import levenberg_marquardt
from dpdgen.fitting.objective import band_weights
from dpdgen.fixed.engine import with_weights
from dpdgen.models.evaluation import evaluate
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.models.record import Linearity
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.metrics import power
from dpdgen.signals.simulated import noise
from dpdgen.training.cascade import BACKOFFS, FLAT_WEIGHT, Cascade, Part, at_network_scale
from dpdgen.training.quantisation import WeightRounding

KEPT = "Kept the old weights, since this capture gives no clearly better ones."
WORTH_DB = 1.0  # less is within what two captures of a steady amplifier differ by
_QUIET_SAMPLES, _PEAK_SAMPLES, _PEAKS_WEIGHT = 4096, 8192, 0.25  # about as in training at the default budget
_MOST_PASSES, _PROGRESS = 12, 0.99  # it ends with the first pass that gains less than 0.04 dB
_STEP_SHARES = (1, 0.5, 0.2)  # the local response has no memory, so a whole step can overshoot
_WEIGHT_ROOM = 0.9  # of a format's range; the rest is for the rounding, which moves weights to make up for others


def gains_db(old: Linearity, new: Linearity) -> list[float]:
    return [before - after for _, before, after in old.against(new)]


def is_better(old: Linearity, new: Linearity) -> bool:
    return min(gains := gains_db(old, new)) >= 0 and max(gains) >= WORTH_DB


def refit_parts(
    model: Predistorter, earlier: Amplifier | None, offset: Complex, former: list[Complex], seed: int
) -> list[Part]:
    """The wanted signal is to come out linear, less the `offset` that the model of the amplifier is known to miss.

    New peaks, quiet traffic, noise and `former` wanted signals are to come out as they did from `earlier`, or
    linear where that is unknown.
    """
    shown, rng = model.excerpt.shown, np.random.default_rng([seed, 3])
    reach = model.clamp * model.lsb if model.clamp else np.inf
    peaks = rich_in_peaks(Split(shown, shown), _PEAK_SAMPLES, min(reach, 4 * float(np.abs(shown).max())), rng).pa_in
    others = [(level * shown[around_peak(shown, _QUIET_SAMPLES)], weight) for level, weight in BACKOFFS]
    others += [(peaks, _PEAKS_WEIGHT), (noise(power(shown), 20, _QUIET_SAMPLES, rng), FLAT_WEIGHT)]
    others += [(signal, 1.0) for signal in former]
    aims = [(shown, model.target_gain * shown - offset, 1.0)]
    aims += [
        (x, earlier(evaluate(model, x, loop=True)) if earlier else model.target_gain * x, weight)
        for x, weight in others
    ]
    unit = model.target_gain * model.scale
    return [
        Part((limited(x, reach) if model.clamp else x) / model.scale, aim / unit, settled(Split(x, x)), weight)
        for x, aim, weight in aims
    ]


def reweighted(model: Predistorter, amplifier: Amplifier, parts: list[Part], adjacent_weight: float) -> Predistorter:
    """A weight that the parts leave open stays where it was."""
    formats, old, limit = model.fixed_point.weights, model.network, (model.limit or FULL_SCALE) * model.lsb
    through = at_network_scale(amplifier, model.scale, limit, model.target_gain)
    cascade = Cascade(
        through,
        limit / model.scale,
        [parts],
        [[]],
        old.slow_envelopes,
        bins=band_weights(model.channel, adjacent_weight),
    )
    bounds = {link: _WEIGHT_ROOM * 2.0 ** formats[link].integer for link in old.weights}
    at = Evaluation(old, *cascade.linearised(old))
    for _ in range(_MOST_PASSES):
        fitted = levenberg_marquardt(at.network, at.objective, 3, bounds=bounds, centre=old.weights).network.weights
        trials = (
            old.with_weights(
                {link: weight + share * (fitted[link] - weight) for link, weight in at.network.weights.items()}
            )
            for share in _STEP_SHARES
        )
        moves = (Evaluation(trial, *cascade.linearised(trial)) for trial in trials)
        if (moved := next((move for move in moves if move.loss < _PROGRESS * at.loss), None)) is None:
            break
        at = moved
    return with_weights(model, at.network, WeightRounding(at.network, at.objective).rounded(formats))
