"""New weights for an earlier model, whose gain, channel, range and formats stay as they are.

They undo what has changed in the amplifier. They do not start afresh from a model of it, since the old weights
may know more than any such model: they may have been learnt on a bench, or from many captures.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dpdgen.amplifiers.drift import Evidence, evidence_in, updated
from dpdgen.amplifiers.observation import RESCALED, as_first_seen
from dpdgen.arrays import Complex, around_peak
from dpdgen.captures.capture import Capture
from dpdgen.captures.splitting import joined
from dpdgen.errors import InputError
from dpdgen.fitting.excerpts import loudest_stretch
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.models.record import SHOWN_SAMPLES, Range
from dpdgen.progress import step
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.metrics import decibels, least_squares_gain, power, resolved_aclr
from dpdgen.training.assessment import ModelError, model_error, refuse_harm, with_record
from dpdgen.training.earlier import check_rate, earlier_amplifier, first_model
from dpdgen.training.options import TrainingOptions
from dpdgen.training.ranges import predicted_range
from dpdgen.training.reweighting import KEPT, WORTH_DB, gains_db, is_better, refit_parts, reweighted
from dpdgen.training.simulation import Simulation
from dpdgen.training.slow_refit import meets_slow_memory, slow_refit
from dpdgen.training.wanted import Wanted, check_level

_SAME_POWER_DB = 0.75  # of mean input power; with more, an amplifier with slow memory is in another state
_OTHER_TRAFFIC_DB = -42.0  # a steady amplifier seems to change by up to this when only its traffic does
_CONTRADICTION_DB = 5.0  # more than other traffic of the same power and width could explain
_STALE_DB = 10.0  # lost since the old weights were made; a capture behind them alone can show several dB
_HELD = {
    Evidence.RESPONSE: "This capture is quieter than the wanted signal, so it shows only the linear response.",
    Evidence.COMPRESSION: "This capture is narrower than the wanted signal, so it shows only AM/AM and AM/PM.",
    Evidence.NONE: "This capture is quieter and narrower than the wanted signal, so it shows nothing for it.",
}


@dataclass(frozen=True, eq=False)
class _Drift:
    """The amplifier at the `first` capture and `now`. `capture` is the new one, less its receiver's `gain`."""

    first: Amplifier
    now: Amplifier
    counts: bool
    error: ModelError
    capture: Capture
    gain: complex
    running_aclr_db: float | None  # as recorded, if the predistorter was running on traffic like the wanted signal


def _drift(first: Predistorter, like: Predistorter, wanted: Complex, capture: Capture, modulator: bool) -> _Drift:
    earlier, channel = earlier_amplifier(first, capture), like.channel
    at_first, latest, pair, traffic = earlier.at_first, earlier.latest, earlier.pair, earlier.traffic
    holds_response = like.record.is_equalised and not capture.is_equalised
    seen, gain = as_first_seen(capture, latest, partial(evaluate_fixed, like), holds_response, not modulator)
    pa_in = evaluate_fixed(like, wanted, loop=True)
    needed = pa_in if earlier.is_running else wanted * ((like.limit or FULL_SCALE) / (like.clamp or FULL_SCALE))
    evidence = evidence_in(seen.train.pa_in, needed)
    if evidence in _HELD:
        seen = _noted(seen, f"{_HELD[evidence]} The weights and the figures take the rest to be as it was.")
    if holds_response:
        seen = _noted(seen, "Held the linear response, since the first capture had `through` and this one has not.")
    # Measured from the first capture where it can be, so that the errors of many refits do not add up.
    start = at_first if evidence_in(seen.train.pa_in, pair.pa_in) == Evidence.ALL else latest
    now = updated(start, joined([seen.train, seen.validation]), evidence, traffic)

    was, output = latest(pa_in), now(pa_in)
    power_db = decibels(power((capture.first or capture.train).pa_in) / power(needed))
    is_alike = evidence == Evidence.ALL and abs(power_db) < _SAME_POWER_DB
    change_db = decibels(power(output / least_squares_gain(was, output) - was) / power(was))
    errors = model_error(now, seen.test, channel), model_error(at_first, pair, channel)
    error = errors[0]._replace(resolution=errors[0].resolution.or_worse(errors[1].resolution))
    recorded = (
        resolved_aclr(loudest_stretch(seen.train).pa_out, channel)
        if earlier.is_running and evidence not in _HELD
        else None
    )
    counts = is_alike or change_db > _OTHER_TRAFFIC_DB
    return _Drift(at_first, now, counts, error, replace(seen, channel=channel), gain, recorded and recorded.worst_db)


def _noted(capture: Capture, note: str) -> Capture:
    return replace(capture, corrections=(*capture.corrections, note))


def _simulation(first: Predistorter, amplifier: Amplifier, offset: Complex, linearised: Complex) -> Simulation:
    """On the part of the wanted signal whose offset is known, unless only the whole is long enough for an ACLR."""
    kept, drive = first.excerpt, (first.limit or FULL_SCALE) * first.lsb
    part = Simulation(kept.shown, amplifier, first.channel, drive, offset)
    outputs = linearised, part.output(first), amplifier(kept.shown)
    if len(kept.wanted) == len(kept.shown) or all(part.linearity(output).aclr_db is not None for output in outputs):
        return part
    return Simulation(kept.wanted, amplifier, first.channel, drive)


def refit(
    like: Predistorter, capture: Capture, options: TrainingOptions, wanted: Wanted | None, amplifier: Amplifier | None
) -> Predistorter:
    """`wanted` replaces the earlier wanted signal. `amplifier` stands in for the model of the amplifier."""
    if meets_slow_memory(like, capture) and amplifier is None:
        return slow_refit(like, capture, options, wanted)
    check_rate(capture, like)
    if wanted:
        check_level(wanted, (like.clamp or FULL_SCALE) * like.lsb)
    signal, first = wanted or Wanted(like.excerpt.wanted, like.rated_rms), first_model(like)
    capture = capture.for_training(options.correct_modulator)
    with step("Comparing the amplifier with its earlier self"):
        shown = signal.samples[around_peak(signal.samples, SHOWN_SAMPLES)]
        drift = _drift(first, like, shown, capture, options.correct_modulator or capture.shows_modulator)

    # An imported network has no prediction, so nothing says that its weights ever suited this amplifier.
    is_rated, modelled = first.excerpt.after is not None, drift.first(evaluate_fixed(first, shown, loop=True))
    first_after = modelled if wanted or first.excerpt.after is None else first.excerpt.after
    first = replace(first, excerpt=replace(first.excerpt, wanted=signal.samples))
    # What the first weights are known to have given, less what the model says of them, is the model's own error.
    offset = (first_after - modelled) * (amplifier is None)
    now, error = ((lambda pa_in: amplifier(pa_in) / drift.gain), None) if amplifier else (drift.now, drift.error)
    simulation = replace(_simulation(first, now, offset, first_after), resolution=error.resolution if error else None)

    def range_of(model: Predistorter) -> Range:
        return predicted_range(simulation, evaluate_fixed(model, simulation.wanted, loop=True))

    old_range = range_of(like)
    old, model, noted = simulation.linearity(simulation.output(like)), like, drift.capture
    if (
        None not in (old.aclr_db, drift.running_aclr_db)
        and (old.aclr_db or 0) > (drift.running_aclr_db or 0) + _CONTRADICTION_DB
    ):
        raise InputError(f"The recorded output is far cleaner than this PA input could make it. {RESCALED}")
    if (drift.counts or amplifier) and (error is None or max(gains_db(old, error.resolution)) >= WORTH_DB):
        with step("Refitting the weights"):
            as_it_was = drift.first if is_rated and not amplifier else None
            parts = refit_parts(first, as_it_was, offset, [like.excerpt.shown] * bool(wanted), options.seed)
            for weight in options.leakage_weight * np.array([1, 1 / 4, 4]):  # each trades ACLR against EVM
                trial = reweighted(first, now, parts, weight)
                if is_better(old_range.worst, range_of(trial).worst):
                    model = trial
                    break
    earlier = like.record.prediction
    if model is like:
        noted = _noted(noted, KEPT)
        promised = earlier.after.or_worse(simulation.resolution or earlier.after) if earlier and not wanted else None
        if promised and max(gains_db(old, promised)) > _STALE_DB:
            noted = _noted(noted, "The amplifier has changed in a way that this structure cannot follow. Train anew.")

    bare_power = abs(like.target_gain * like.rated_rms) ** 2 * 10 ** (earlier.backoff_db / 10 if earlier else 0)
    done = with_record(model, noted, options, simulation, signal, bare_power, error)
    prediction = done.record.prediction
    assert prediction
    weights, kept = first.fixed_point.network.weights, done.excerpt
    record = replace(
        done.record,
        prediction=replace(prediction, old_weights=old, ranges=prediction.ranges | {"old_weights": old_range}),
        data_sha256=capture.digest,
        curve=like.record.curve,
        is_equalised=like.record.is_equalised,
        first_weights=tuple(weights[link] for link in like.network.weights) if is_rated else (),
    )
    change = now(kept.pa_in) - drift.first(kept.pa_in)
    if not is_rated:  # so this refit is the first of its line
        kept = replace(kept, pa_out=kept.pa_out + change)
    else:  # kept weights keep the last change too, so that a slow drift adds up until it counts
        kept = replace(kept, first_after=first_after, change=kept.change if model is like else change)
    return refuse_harm(replace(done, record=record, excerpt=kept))
