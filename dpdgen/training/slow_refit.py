"""New weights for a model of slow memory, which the stretch of capture in its file is too short to describe.

The amplifier is modelled afresh from the new capture, and the old structure is reweighted through that model.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dpdgen.arrays import Complex, limited
from dpdgen.captures.capture import Capture
from dpdgen.errors import InputError
from dpdgen.features.feature import Factor
from dpdgen.features.history import samples_of
from dpdgen.fitting.excerpts import SHORT_BLOCK
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.progress import step
from dpdgen.training.assessment import Testbed, assess, refuse_harm
from dpdgen.training.cascade import Part
from dpdgen.training.evaluation import corrects_modulator, testbed_for
from dpdgen.training.options import TrainingOptions
from dpdgen.training.ranges import predicted_range
from dpdgen.training.reweighting import KEPT, is_better, reweighted
from dpdgen.training.sweeps import missing_evidence
from dpdgen.training.traffic import training_parts
from dpdgen.training.wanted import Wanted, kept_signals

_BURSTY = 0.3  # the scatter of the blocks' powers; even one narrow carrier stays below this
_NEAR_ENOUGH = 8  # a time constant this many times shorter may still be the same effect, seen in other traffic


def _longest(factors: Iterable[Factor]) -> int:
    return max(map(samples_of, factors), default=0)


def _has_bursts(signal: Complex) -> bool:
    powers = np.add.reduceat(np.abs(signal) ** 2, np.arange(0, len(signal), SHORT_BLOCK))[:-1]
    return len(powers) > 1 and bool(powers.std() > _BURSTY * powers.mean())


def meets_slow_memory(model: Predistorter, capture: Capture) -> bool:
    """Where all traffic is steady, so are the slow envelopes, and the usual refit serves."""
    signals = model.excerpt.wanted, (capture.first or capture.train).pa_in
    return _longest(model.network.slow_envelopes) > SHORT_BLOCK and any(map(_has_bursts, signals))


def _parts(like: Predistorter, testbed: Testbed, options: TrainingOptions) -> list[Part]:
    """Those of training, at the earlier model's scale."""
    scaled = replace(testbed.scaled, reach=(like.clamp or FULL_SCALE) * like.lsb)
    parts = training_parts(scaled, testbed.wanted, False, like.network.slow_envelopes, options)[0]
    signals = (limited(part.wanted * scaled.scale, scaled.reach) / like.scale for part in parts)
    return [part._replace(wanted=signal, aim=signal) for part, signal in zip(parts, signals, strict=True)]


def slow_refit(like: Predistorter, capture: Capture, options: TrainingOptions, wanted: Wanted | None) -> Predistorter:
    # A model made afresh can hold nothing as it was, so it would take the receiver's faults for the transmitter's.
    if like.record.is_equalised and not capture.is_equalised:
        raise InputError("This model has slow memory and was trained with `through`. Give that for the refit too.")
    if corrects_modulator(like) and not (options.correct_modulator or capture.shows_modulator):
        raise InputError("This model has slow memory and corrects the modulator. Give `correct_modulator=True` again.")
    testbed = testbed_for(like, capture, wanted)
    simulation, pa_in = testbed.simulation, evaluate_fixed(like, testbed.wanted.samples, loop=True)
    old_range = predicted_range(simulation, pa_in)
    gap = missing_evidence(testbed.scaled.train.pa_in, simulation, pa_in, old_range.worst)
    is_long_enough = _NEAR_ENOUGH * _longest(testbed.slow) >= _longest(like.network.slow_envelopes)
    if gap or not (is_long_enough and _has_bursts((capture.first or capture.train).pa_in)):
        note = (
            f"Kept the old weights and their figures, since this capture is {gap or 'too steady or too short'} to show "
            "the amplifier's slow memory. Capture bursts at full drive."
        )
        return replace(like, record=replace(like.record, corrections=(*testbed.scaled.capture.notes, note)))
    with step("Refitting the weights"):
        trial = reweighted(like, testbed.amplifier, _parts(like, testbed, options), options.leakage_weight)
    new_range = predicted_range(simulation, evaluate_fixed(trial, simulation.wanted, loop=True))
    model = trial if is_better(old_range.worst, new_range.worst) else like
    done = assess(replace(model, excerpt=kept_signals(testbed.scaled.capture, simulation.wanted)), testbed, options, [])
    prediction, old = done.record.prediction, simulation.linearity(simulation.amplified(pa_in))
    assert prediction
    record = replace(
        done.record,
        prediction=replace(prediction, old_weights=old, ranges=prediction.ranges | {"old_weights": old_range}),
        corrections=done.record.corrections + (KEPT,) * (model is like),
        curve=like.record.curve,
        is_equalised=like.record.is_equalised,
    )
    return refuse_harm(replace(done, record=record))
