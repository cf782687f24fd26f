"""The amplifier as an existing model knew it, for comparing a new capture with."""

from dataclasses import dataclass, replace

from dpdgen.amplifiers.drift import DriftingModel, Evidence, Traffic, fit_drifting_model, updated
from dpdgen.amplifiers.observation import spill_db
from dpdgen.captures.alignment import is_same_rate
from dpdgen.captures.capture import Capture, Split
from dpdgen.errors import InputError
from dpdgen.fitting.excerpts import TRAIN_SAMPLES, excerpt, loudest_stretch
from dpdgen.fixed.engine import evaluate_fixed, with_weights
from dpdgen.models.predistorter import FULL_SCALE, Predistorter


@dataclass(frozen=True, eq=False)
class EarlierAmplifier:
    """`at_first` was fitted to `pair`, and `latest` has the change that the last refit saw.

    `is_running` says that the new capture's input, like that of `pair`, is predistorted.
    """

    at_first: DriftingModel
    latest: DriftingModel
    pair: Split
    traffic: Traffic
    is_running: bool


def check_rate(capture: Capture, model: Predistorter) -> None:
    if not is_same_rate(capture.channel.sample_rate_hz, model.channel.sample_rate_hz):
        raise InputError(
            f"This capture is sampled at {capture.channel.sample_rate_hz:.9g} Hz, but the earlier model works at "
            f"{model.channel.sample_rate_hz:.9g} Hz. Capture at that rate, or train a new model."
        )


def first_model(like: Predistorter) -> Predistorter:
    """The model that this line of refits began with."""
    if not like.record.first_weights:
        return like
    network = like.network.with_weights(dict(zip(like.network.weights, like.record.first_weights, strict=True)))
    return replace(with_weights(like, network, network), excerpt=replace(like.excerpt, after=like.excerpt.first_after))


def earlier_amplifier(first: Predistorter, capture: Capture) -> EarlierAmplifier:
    """From the signals that the `first_model` keeps."""
    kept, predistorted = first.excerpt, evaluate_fixed(first, first.excerpt.shown, loop=True)
    # Any model of an amplifier errs differently on plain and on predistorted inputs, so like is compared with like.
    known = [Split(kept.pa_in, kept.pa_out)] + ([] if kept.after is None else [Split(predistorted, kept.after)])
    own_db = spill_db(loudest_stretch(excerpt(capture.train, TRAIN_SAMPLES)).pa_in)
    pair = min(known, key=lambda pair: abs(spill_db(pair.pa_in) - own_db))
    traffic = Traffic((kept.pa_in, predistorted), first.channel)
    at_first = latest = fit_drifting_model(pair, (first.limit or FULL_SCALE) * first.lsb, traffic)
    if kept.change is not None:
        latest = updated(at_first, Split(kept.pa_in, at_first(kept.pa_in) + kept.change), Evidence.ALL, traffic)
    return EarlierAmplifier(at_first, latest, pair, traffic, pair is not known[0])
