"""What the predistorter is fitted to, for each of the three ways to learn.

Indirect learning fits the capture's post-inverse. The other two find the ideal PA input by iterative learning
control, and fit that. Direct learning also weighs each error as the amplifier's output would show it.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.captures import splitting
from dpdgen.captures.capture import Split
from dpdgen.fitting.excerpts import TRAIN_SAMPLES, VALIDATION_SAMPLES, excerpt, loudest_part, rich_in_peaks
from dpdgen.fitting.objective import FRAME, Objective, band_weights, make_objective, wideband_probe
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.metrics import least_squares_gain
from dpdgen.training.cascade import BACKOFFS, FLAT_WEIGHT, Cascade, Part, at_network_scale, concatenated, local_response
from dpdgen.training.ilc import learn_input
from dpdgen.training.options import DEFAULT_FLOPS, TrainingOptions
from dpdgen.training.wanted import Wanted

_BACKOFF_SAMPLES = 2048  # quiet signals are nearly linear, so few samples pin them down
# A larger model learns a capture's few peaks by heart sooner, so it gets more new ones, and they weigh more.
_PEAK_SAMPLES_PER_FLOP, _MOST_PEAK_WEIGHT = 24, 0.6
_MEASURED_SAMPLES = 8192  # of the capture's own post-inverse, which holds the fit where the amplifier's model errs
_MEASURED_WEIGHT = 0.25  # more would cost ACLR, since a post-inverse filters distortion away and does not cancel it
_NMSE_TARGET_WEIGHT = 3.0  # the post-inverse must lead the loss if its NMSE is the target


@dataclass(frozen=True, eq=False)
class Problem:
    """Only direct learning has a `cascade`, through which a fitted network is tuned."""

    train: Objective
    validation: Objective
    cascade: Cascade | None = None


def _post_inverse(scaled: ScaledCapture, split: Split) -> Objective:
    return make_objective(split.pa_out, split.pa_in, scaled.usable(split) & scaled.within(split.pa_out, scaled.reach))


def _traffic(scaled: ScaledCapture, wanted: Wanted | None) -> list[Split]:
    """The wanted signals for training and for validation, no louder than the amplifier can deliver."""
    splits, top = [scaled.train, scaled.validation], scaled.drive
    if wanted:  # it has no measured output, so nothing needs to be held out
        signal, top = wanted.samples / scaled.scale, scaled.reach
        train, validation, test = splitting.three_splits(Split(signal, signal))[0]
        splits = [excerpt(splitting.joined([train, test]), TRAIN_SAMPLES), excerpt(validation, VALIDATION_SAMPLES)]
    peaks = (max(top, float(np.abs(split.pa_in).max()) * scaled.scale) for split in splits)
    return [
        replace(split, pa_in=split.pa_in * (scaled.reach / peak)) for split, peak in zip(splits, peaks, strict=True)
    ]


def _parts(scaled: ScaledCapture, wanted: Wanted | None, options: TrainingOptions) -> list[list[Part]]:
    """For training and for validation: the traffic, new peaks, and backed-off copies that keep quiet signals clean."""
    rng, traffic = np.random.default_rng([options.seed, 2]), _traffic(scaled, wanted)
    count = min(_PEAK_SAMPLES_PER_FLOP * (options.max_flops or options.max_ops or DEFAULT_FLOPS), TRAIN_SAMPLES)
    parts = []
    for whole, share in zip(traffic, (1, 1 / 3), strict=True):
        samples = max(round(share * count), 4 * scaled.window.memory, 4 * FRAME)
        peaks = rich_in_peaks(traffic[0], samples, scaled.reach / scaled.scale, rng)
        signals = [(whole, 1.0, 1.0), (peaks, 1.0, _MOST_PEAK_WEIGHT * count / TRAIN_SAMPLES)]
        signals += [(loudest_part(whole, _BACKOFF_SAMPLES), *backoff) for backoff in BACKOFFS]
        parts.append([Part(s.pa_in * level, s.pa_in * level, scaled.usable(s), weight) for s, level, weight in signals])
    return parts


def pose(
    scaled: ScaledCapture, amplifier: Amplifier, is_exact: bool, wanted: Wanted | None, options: TrainingOptions
) -> Problem:
    """`is_exact` says that `amplifier` is the real one, and no model that the capture would have to correct."""
    if options.method == "indirect":
        return Problem(_post_inverse(scaled, scaled.train), _post_inverse(scaled, scaled.validation))

    through = at_network_scale(amplifier, scaled.scale, scaled.drive, scaled.gain)
    parts = _parts(scaled, wanted, options)
    signal = concatenated(parts)
    start = signal * least_squares_gain(scaled.train.pa_out, scaled.train.pa_in)
    ideal, output = learn_input(through, signal, 1, scaled.drive / scaled.scale, start=start)

    end = sum(len(part.wanted) for part in parts[0])
    quietest = slice(end - len(parts[0][-1].wanted), end)
    extras = [[wideband_probe(signal, least_squares_gain(signal[quietest], ideal[quietest])).scaled(FLAT_WEIGHT)], []]
    if weight := _NMSE_TARGET_WEIGHT if options.target_nmse is not None else _MEASURED_WEIGHT * (not is_exact):
        for own, split in zip(extras, (scaled.train, scaled.validation), strict=True):
            own.append(_post_inverse(scaled, loudest_part(split, _MEASURED_SAMPLES)).scaled(weight))
    if options.method == "ilc":
        train, validation = Cascade(through, parts, extras).objectives(ideal)
        return Problem(train, validation)
    bins = band_weights(scaled.capture.channel, options.leakage_weight)
    cascade = Cascade(through, parts, extras, local_response(ideal, output), bins)
    train, validation = cascade.objectives(ideal)
    return Problem(train, validation, cascade)
