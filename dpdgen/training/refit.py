"""New weights for an earlier model, whose gain, channel, range and formats stay as they are.

They undo what has changed in the amplifier. They do not start afresh from a model of it, since the old weights
may know more than any such model: they may have been learnt on a bench, or from many captures.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dpdgen.arrays import Complex, around_peak
from dpdgen.captures.alignment import is_same_rate
from dpdgen.captures.capture import Capture, Split
from dpdgen.captures.interpolation import resampled
from dpdgen.captures.splitting import joined
from dpdgen.errors import CheckError, InputError
from dpdgen.fixed.engine import evaluate_fixed, with_weights
from dpdgen.models.evaluation import evaluate
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.models.record import Linearity
from dpdgen.progress import step
from dpdgen.signals.amplifier import Amplifier
from dpdgen.signals.metrics import decibels, least_squares_gain, power
from dpdgen.signals.simulated import noise
from dpdgen.training import change
from dpdgen.training.assessment import Simulation, model_error
from dpdgen.training.excerpts import excerpt, loudest_stretch, rich_in_peaks
from dpdgen.training.learning import BACKOFFS, band_weights
from dpdgen.training.options import TrainingOptions
from dpdgen.training.reweighting import Aim, reweighted
from dpdgen.training.setting import TRAIN_SAMPLES
from dpdgen.training.trainer import recorded
from dpdgen.training.wanted import Wanted, check_level

_QUIET_SAMPLES, _PEAK_SAMPLES = 4096, 8192
_PEAKS_WEIGHT, _NOISE_WEIGHT = 0.25, 1e-5  # as in the first training, at its default budget
_MOST_DRIFT_DB = 1.0  # of gain; an amplifier near saturation could not make up for more
_WORTH_DB = 1.0  # less is within what two captures of a steady amplifier differ by
_MOST_FORMAT_LOSS_DB = 6.0  # up to this, new weights are still far better than stale ones
_STALE_DB = 10.0  # lost since the old weights were made; a capture behind them alone can show several dB
_OTHER_TRAFFIC_DB = -42.0  # a steady amplifier seems to change by up to this when only its traffic does
_HELD = {
    change.Evidence.RESPONSE: "This capture is quieter than the wanted signal, so it shows only the linear response.",
    change.Evidence.COMPRESSION: "This capture is narrower than the wanted signal, so it shows only AM/AM and AM/PM.",
    change.Evidence(0): "This capture is quieter and narrower than the wanted signal, so it shows nothing for it.",
}


def _gains_db(old: Linearity, new: Linearity) -> list[float]:
    return [before - after for _, before, after in old.against(new)]


def _moved(capture: Capture, delay: float, gain: complex) -> Capture:
    """Excerpts of its splits, without this delay and gain of the receiver."""
    splits = (excerpt(split, TRAIN_SAMPLES) for split in (capture.train, capture.validation, capture.test))
    train, validation, test = (replace(s, pa_out=resampled(s.pa_out, delay, 1, len(s)) / gain) for s in splits)
    return replace(capture, train=train, validation=validation, test=test, first=None)


def _other_traffic(model: Predistorter, seed: int) -> Iterator[tuple[Complex, float]]:
    """Signals that must not suffer, with their weights: new peaks, quiet traffic, and noise at all frequencies."""
    shown, rng = model.excerpt.shown, np.random.default_rng([seed, 3])
    reach = model.clamp * model.lsb if model.clamp else float(np.abs(shown).max())
    yield rich_in_peaks(Split(shown, shown), _PEAK_SAMPLES, reach, rng).pa_in, _PEAKS_WEIGHT
    yield from ((level * shown[around_peak(shown, _QUIET_SAMPLES)], weight) for level, weight in BACKOFFS.items())
    yield noise(power(shown), 20, _QUIET_SAMPLES, rng), _NOISE_WEIGHT


def _first_model(like: Predistorter) -> Predistorter:
    """The model that this line of refits began with."""
    if not like.record.first_weights:
        return like
    network = like.network.with_weights(dict(zip(like.network.weights, like.record.first_weights, strict=True)))
    kept = replace(like.excerpt, after=like.excerpt.first_after)
    return replace(with_weights(like, network, network), excerpt=kept)


def _aims(first: Predistorter, earlier: Amplifier | None, offset: Complex, seed: int) -> list[Aim]:
    """Linearity on the wanted signal. Other traffic is to come out as it did from `earlier`, where that is known."""
    shown = first.excerpt.shown
    return [Aim(shown, first.target_gain * shown - offset, 1.0)] + [
        Aim(signal, earlier(evaluate(first, signal)) if earlier else first.target_gain * signal, weight)
        for signal, weight in _other_traffic(first, seed)
    ]


def _better(
    first: Predistorter, aims: list[Aim], simulation: Simulation, old: Linearity, adjacent_weight: float
) -> Predistorter | None:
    """New weights that make ACLR or EVM clearly better than `old` and neither worse, if there are any."""
    for weight in (adjacent_weight, adjacent_weight / 4, adjacent_weight * 4):  # each trades ACLR against EVM
        model = reweighted(first, simulation.amplifier, aims, band_weights(first.channel, weight))
        new, exact = (simulation.linearity(simulation.output(model, engine)) for engine in (evaluate_fixed, evaluate))
        if min(gains := _gains_db(old, new)) >= 0 and max(gains) >= _WORTH_DB:
            if (loss_db := max(_gains_db(new, exact))) > _MOST_FORMAT_LOSS_DB:
                raise CheckError(
                    f"The amplifier differs too much for the old model's formats, which would lose {loss_db:.1f} dB. "
                    "Train a new model, and synthesise again."
                )
            return model
    return None


@dataclass(frozen=True, eq=False)
class _Comparison:
    """The amplifier at the `first` capture and `now`; and `capture`, with the first one's timing and `gain`."""

    first: Amplifier
    now: Amplifier
    has_changed: bool
    capture: Capture
    gain: complex


def _compared(first: Predistorter, wanted: Complex, like: Predistorter, capture: Capture) -> _Comparison:
    kept, notes = first.excerpt, list(capture.notes)
    sample = excerpt(capture.train, TRAIN_SAMPLES)
    known = change.earlier_pair(first, loudest_stretch(sample).pa_in)
    at_first = latest = change.earlier_amplifier(first, known)
    if kept.change is not None:
        latest = change.updated(at_first, Split(kept.pa_in, at_first(kept.pa_in) + kept.change), change.ALL, first)
    delay, gain = change.receiver_path(latest, sample, like)
    if abs(gain_db := decibels(abs(gain) ** 2)) > _MOST_DRIFT_DB:
        notes.append(f"The gain differs by {gain_db:+.1f} dB from the earlier one; took that for the receiver's.")
    else:
        gain /= abs(gain)
    capture, pa_in = _moved(capture, delay, gain), evaluate_fixed(like, wanted)

    plain = wanted * ((like.limit or FULL_SCALE) / (like.clamp or FULL_SCALE))
    evidence = change.evidence_in(sample.pa_in, plain if known.pa_in is kept.pa_in else pa_in)
    if evidence in _HELD:
        notes.append(f"{_HELD[evidence]} The weights and the figures take the rest to be as it was.")
    # Measured from the first capture where it can be, so that the errors of many refits do not add up.
    is_whole = change.evidence_in(sample.pa_in, known.pa_in) == change.ALL
    now = change.updated(at_first if is_whole else latest, joined([capture.train, capture.validation]), evidence, first)
    was, output = latest(pa_in), now(pa_in)
    moved = output / least_squares_gain(was, output) - was
    has_changed = change.exceeds_misfit(moved, at_first, known, like.channel)
    has_changed &= evidence not in _HELD or decibels(power(moved) / power(was)) > _OTHER_TRAFFIC_DB
    capture = replace(capture, channel=like.channel, corrections=tuple(notes), warnings=())
    return _Comparison(at_first, now, has_changed, capture, gain)


def refit(
    like: Predistorter, capture: Capture, options: TrainingOptions, wanted: Wanted | None, amplifier: Amplifier | None
) -> Predistorter:
    """`wanted` replaces the earlier wanted signal. `amplifier` stands in for the model of the amplifier."""
    channel, first = like.channel, _first_model(like)
    if not is_same_rate(capture.channel.sample_rate_hz, channel.sample_rate_hz):
        raise InputError(
            f"This capture is sampled at {capture.channel.sample_rate_hz:.9g} Hz, but the earlier model works at "
            f"{channel.sample_rate_hz:.9g} Hz. Capture at that rate, or train a new model."
        )
    if wanted:
        check_level(wanted, (like.clamp or FULL_SCALE) * like.lsb)
    signal = wanted or Wanted(like.excerpt.wanted, like.rated_rms)
    with step("Comparing the amplifier with its earlier self"):
        seen = _compared(first, signal.samples, like, capture)

    # An imported network has no prediction, so nothing says that its weights ever suited this amplifier.
    is_rated = first.excerpt.after is not None
    first_after = first.excerpt.after
    first = replace(first, excerpt=replace(first.excerpt, wanted=signal.samples))
    modelled = seen.first(evaluate_fixed(first, first.excerpt.shown))
    first_after = modelled if wanted or first_after is None else first_after
    # What the first weights are known to have given, less what the model says of them, is the model's own error.
    offset = (first_after - modelled) * (amplifier is None)
    now = (lambda pa_in: amplifier(pa_in) / seen.gain) if amplifier else seen.now
    simulation = Simulation(first.excerpt.shown, now, channel, (like.limit or FULL_SCALE) * like.lsb, offset)
    old, model = simulation.linearity(simulation.output(like)), None
    if seen.has_changed or wanted or amplifier or not is_rated:
        with step("Refitting the weights"):
            aims = _aims(first, seen.first if is_rated and not amplifier else None, offset, options.seed)
            model = _better(first, aims, simulation, old, options.adjacent_weight)

    earlier, notes = like.record.prediction, seen.capture.corrections
    if model is None:
        notes += ("Kept the old weights, since this capture gives no clearly better ones.",)
        if seen.has_changed and earlier and max(_gains_db(old, earlier.after)) > _STALE_DB:
            notes += ("The amplifier has changed in a way that this structure cannot follow. Train a new model.",)
    errors = None if amplifier else model_error(now, seen.capture.test, channel)
    bare_power = abs(like.target_gain * like.rated_rms) ** 2 * 10 ** (earlier.backoff_db / 10 if earlier else 0)
    noted = replace(seen.capture, corrections=notes)
    done = recorded(model or like, noted, options, simulation, signal.rms, bare_power, errors)
    assert done.record.prediction
    record = replace(
        done.record,
        prediction=replace(done.record.prediction, old_weights=old),
        data_sha256=capture.digest,
        curve=like.record.curve,
    )
    kept = replace(done.excerpt, wanted=signal.samples)
    if not is_rated:  # so this refit is the first of its line
        return replace(done, record=record, excerpt=replace(kept, pa_out=kept.pa_out + _change(seen, now, kept.pa_in)))
    # Kept weights keep the last change too, so that a slow drift adds up until it counts.
    kept = replace(kept, first_after=first_after, change=_change(seen, now, kept.pa_in) if model else kept.change)
    weights = first.fixed_point.network.weights
    record = replace(record, first_weights=tuple(weights[link] for link in like.network.weights))
    return replace(done, record=record, excerpt=kept)


def _change(seen: _Comparison, now: Amplifier, pa_in: Complex) -> Complex:
    return now(pa_in) - seen.first(pa_in)
