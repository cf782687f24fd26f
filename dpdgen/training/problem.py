"""What the predistorter is fitted to, for each of the three ways to learn.

Indirect learning fits the capture's post-inverse. The other two find the ideal PA input by iterative learning
control, and fit that. Direct learning also weighs each error as the amplifier's output would show it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dpdgen.amplifiers.forward import ForwardModel
from dpdgen.amplifiers.ilc import learn_input
from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.captures.capture import Split
from dpdgen.features.feature import Factor
from dpdgen.features.history import slow_in
from dpdgen.fitting.excerpts import loudest_part
from dpdgen.fitting.objective import Objective, band_weights, make_objective, wideband_probe
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.metrics import least_squares_gain
from dpdgen.training.cascade import FLAT_WEIGHT, Cascade, at_network_scale
from dpdgen.training.options import TrainingOptions
from dpdgen.training.response import local_response
from dpdgen.training.traffic import offered_envelopes, training_parts
from dpdgen.training.wanted import Wanted

_MEASURED_SAMPLES = 8192  # of the capture's own post-inverse, which holds the fit where the amplifier's model errs
_MEASURED_WEIGHT = 0.25  # more would cost ACLR, since a post-inverse filters distortion away and does not cancel it
_USUAL_MISFIT = 1e-5  # -50 dB, as on measured captures; a better model needs less holding, which would only add noise
_NMSE_TARGET_WEIGHT = 3.0  # the post-inverse must lead the loss if its NMSE is the target
_PASSES, _STREAM_PASSES = 20, 10  # a long stream takes fewer, and leaves more to the tuning


@dataclass(frozen=True, eq=False)
class Problem:
    """Only direct learning has a `cascade`, through which a fitted network is tuned."""

    train: Objective
    validation: Objective
    cascade: Cascade | None = None


def _post_inverse(scaled: ScaledCapture, split: Split, offered: Sequence[Factor]) -> Objective:
    usable = scaled.usable(split) & scaled.within(split.pa_out, scaled.reach)
    slow = slow_in(split, offered, lambda whole: whole.pa_out / (scaled.gain * scaled.scale))
    return make_objective(split.pa_out, split.pa_in, usable, slow=slow)


def pose(
    scaled: ScaledCapture,
    amplifier: Amplifier,
    slow: Sequence[Factor],
    rated: Wanted,
    is_captured: bool,
    options: TrainingOptions,
) -> Problem:
    """`slow` are the envelopes that move the amplifier. `is_captured` says that `rated` is the capture's own input."""
    offered = offered_envelopes(scaled, slow, options)
    if options.method == "indirect":
        return Problem(_post_inverse(scaled, scaled.train, offered), _post_inverse(scaled, scaled.validation, offered))

    through = at_network_scale(amplifier, scaled.scale, scaled.drive, scaled.gain)
    parts = training_parts(scaled, rated, is_captured, slow, options)
    cascade = Cascade(through, scaled.drive / scaled.scale, parts, [[], []], offered)
    signal, passes = cascade.stream, _PASSES if parts[0][0].rows is None else _STREAM_PASSES
    start = signal * least_squares_gain(scaled.train.pa_out, scaled.train.pa_in)
    ideal, output = learn_input(through, signal, 1, cascade.limit, passes, start)

    quietest = cascade.rows(parts[0][-1])
    extras = [[wideband_probe(signal, least_squares_gain(signal[quietest], ideal[quietest])).scaled(FLAT_WEIGHT)], []]
    doubt = (
        min(float(amplifier.misfit.density.mean()) / _USUAL_MISFIT, 1) ** 2
        if isinstance(amplifier, ForwardModel)
        else 0
    )
    if weight := _NMSE_TARGET_WEIGHT if options.target_nmse is not None else _MEASURED_WEIGHT * doubt:
        for own, split in zip(extras, (scaled.train, scaled.validation), strict=True):
            own.append(_post_inverse(scaled, loudest_part(split, _MEASURED_SAMPLES), offered).scaled(weight))
    cascade = replace(cascade, extras=extras)
    if options.method == "ilc":
        train, validation = cascade.objectives(ideal)
        return Problem(train, validation)
    bins = band_weights(scaled.capture.channel, options.leakage_weight)
    cascade = replace(cascade, response=local_response(ideal, output), bins=bins)
    train, validation = cascade.improved(ideal, output)
    return Problem(train, validation, cascade)
