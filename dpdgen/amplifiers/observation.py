"""A later capture, brought onto the observation receiver of the first, or refused if it was taken wrongly."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dpdgen.amplifiers.drift import LINEAR_TAPS, DriftingModel
from dpdgen.arrays import Complex, delayed
from dpdgen.captures.capture import Capture, Split
from dpdgen.captures.interpolation import resampled
from dpdgen.captures.occupancy import occupied_band, survey
from dpdgen.errors import InputError
from dpdgen.fitting.excerpts import TRAIN_SAMPLES, excerpt
from dpdgen.signals.metrics import decibels, least_squares_gain, nmse_db
from dpdgen.signals.timing import delay_between

_PLAUSIBLE_PEAKS = (0.01, 2)  # of the limit; beyond these, the input is in other units
_CLEARLY_DB = 0.5  # on a quiet capture any explanation leaves the noise, to within less than this
_MOST_DRIFT_DB = 1.0  # of gain; an amplifier near saturation could not make up for more
_RESCALED_DB = 3.0  # by which a rescaled input must explain the capture better, since AM/PM drift resembles it
RESCALED = (
    "The PA input seems to have been rescaled, for example normalised to its peak. Give the samples exactly as the "
    "predistorter gave them to the amplifier, in the units of the first capture."
)
_LINEARISED = (
    "This capture shows the amplifier as it is with the predistorter in front. Most likely the PA input "
    "given is the predistorter's input: tap the predistorter's output instead. Otherwise the input was "
    "rescaled, or this is another amplifier and needs a new model."
)


@dataclass(frozen=True)
class Receiver:
    """What a later capture's receiver adds to the first one's. `doubt` says why it seems to have been taken wrongly."""

    delay: float
    gain: complex
    notes: tuple[str, ...]
    doubt: str

    def removed(self, pa_out: Complex) -> Complex:
        return resampled(pa_out, self.delay, 1, len(pa_out)) / self.gain


def spill_db(signal: Complex) -> float:
    """The share of the power that lies beside the signal's own band, which predistortion raises."""
    measured = survey(signal)
    return decibels(measured.band_power(-1, 1) / measured.band_power(*occupied_band(measured).widened(1.2)) - 1 + 1e-7)


def _match(earlier: DriftingModel, pa_in: Complex, capture: Split) -> tuple[float, complex, float]:
    """The delay and gain that turn the output for `pa_in` into the capture's, and the NMSE in dB that is left."""
    usable, expected = earlier.usable(capture), earlier(pa_in)
    delay = delay_between(capture.pa_out * usable, expected * usable)
    on_time = resampled(capture.pa_out, delay, 1, len(capture))[usable]
    gain = least_squares_gain(expected[usable], on_time)
    return delay, gain, nmse_db(gain * expected[usable], on_time)


def _without(split: Split, earlier: DriftingModel, response: bool, modulator: bool) -> Split:
    """Without whatever linear `response`, and DC and image of a `modulator`, it has beyond the earlier amplifier's."""
    expected, usable = earlier(split.pa_in), earlier.usable(split)
    terms = [expected.conj(), np.full_like(expected, expected.std())] * modulator
    terms += [delayed(expected, tap) for tap in LINEAR_TAPS] * response
    if not terms:
        return split
    weights = np.linalg.lstsq(np.array(terms).T[usable], (split.pa_out - expected)[usable], 1e-5)[0]
    return replace(split, pa_out=split.pa_out - weights @ np.array(terms))


def receiver_of(capture: Capture, earlier: DriftingModel, predistorter: Callable[[Complex], Complex]) -> Receiver:
    sample = excerpt(capture.train, TRAIN_SAMPLES)
    peak = float(np.abs(sample.pa_in).max())
    if not _PLAUSIBLE_PEAKS[0] < peak / earlier.drive < _PLAUSIBLE_PEAKS[1] or earlier.usable(sample).mean() < 0.25:
        raise InputError(
            f"This capture peaks at {peak:.4g}, and the earlier model's limit is {earlier.drive:.4g}. Give the PA "
            "input in the same units as before, or train a new model."
        )
    delay, gain, left_db = _match(earlier, sample.pa_in, sample)
    doubt = _LINEARISED if _match(earlier, predistorter(sample.pa_in), sample)[2] < left_db - _CLEARLY_DB else ""
    if abs(gain_db := decibels(abs(gain) ** 2)) <= _MOST_DRIFT_DB:
        return Receiver(delay, gain / abs(gain), (), doubt)
    scales = abs(gain) ** np.array([0.85, 1, 1.2, 1.45])  # compression hides a part of a change of drive
    if min(_match(earlier, scale * sample.pa_in, sample)[2] for scale in scales) < left_db - _RESCALED_DB:
        doubt = doubt or RESCALED
    note = f"The gain differs by {gain_db:+.1f} dB from the earlier one; took that for the receiver's."
    return Receiver(delay, gain, (note,), doubt)


def as_first_seen(
    capture: Capture,
    earlier: DriftingModel,
    predistorter: Callable[[Complex], Complex],
    holds_response: bool,
    holds_modulator: bool,
) -> tuple[Capture, complex]:
    """Excerpts of the capture without its receiver's delay and gain; and that gain.

    A change of the linear response, or of DC and image, counts as the receiver's too where it is to be held.
    """
    receiver = receiver_of(capture, earlier, predistorter)
    if receiver.doubt:  # a refit would find such an amplifier linear, and take the predistortion away
        raise InputError(receiver.doubt)
    parts = (excerpt(split, TRAIN_SAMPLES) for split in (capture.train, capture.validation, capture.test))
    moved = (split.through(receiver.removed) for split in parts)
    train, validation, test = (_without(split, earlier, holds_response, holds_modulator) for split in moved)
    gain, notes = capture.gain / receiver.gain, capture.notes + receiver.notes
    return Capture(train, validation, test, capture.channel, gain, capture.source, corrections=notes), receiver.gain
