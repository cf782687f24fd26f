"""What a new capture shows to have changed in an amplifier, and no more than that.

The amplifier is modelled as it was, from the signals that the earlier predistorter keeps. To that is added the
smallest change that explains the new capture, of the kinds that the capture has evidence for.
"""

from dataclasses import dataclass, replace
from enum import Flag, auto

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft

from dpdgen.arrays import Complex, Mask, around_peak, delayed
from dpdgen.captures.capture import Split
from dpdgen.captures.interpolation import resampled
from dpdgen.captures.occupancy import occupied_band, survey
from dpdgen.errors import InputError
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import decibels, least_squares_gain, nmse_db, power, spectrum
from dpdgen.signals.simulated import noise
from dpdgen.signals.timing import delay_between
from dpdgen.training.block_model import BlockModel, fit_block_model
from dpdgen.training.ilc import limited
from dpdgen.training.learning import band_weights
from dpdgen.training.task import FRAME

_ORDER, _LINEAR_TAPS, _NEAR_TAPS, _INPUT_TAPS = 9, range(-8, 17), (-2, -1, 1, 2, 3, 5, 8), range(-2, 4)
_FELT_SAMPLES = 8192
_SETTLING = 200  # samples; the block model's longest memory
_ADJACENT_WEIGHT = 30.0  # so that a change is taken for a linear one wherever the capture cannot tell
_JITTER_DB = 25.0  # about as large as the correction that a predistorter adds
_DISTRUST = 0.03  # the share of a capture's unexplained power that may be the model's misfit and not noise
_LEAST_HOLD = 1e-4  # what the capture excites 40 dB less than the wanted signal does is always held
_MISFIT_MARGIN = 2.0  # a change counts from 3 dB above the model's own error
_CLEARLY_DB = 0.5  # on a quiet capture any explanation leaves the noise, to within less than this
_LOUD_ENOUGH_DB = -1.5  # at a lower power, heat and trapped charge make it another amplifier
_WIDE_ENOUGH = 0.95  # of the wanted signal's power lies where the capture has a tenth of its density or more


class Evidence(Flag):
    """A quiet capture shows no compression, and a narrow one no frequency response. Memory effects need both."""

    COMPRESSION = auto()
    RESPONSE = auto()


ALL = Evidence.COMPRESSION | Evidence.RESPONSE


@dataclass(frozen=True, eq=False)
class AmplifierModel:
    """An `Amplifier`: a block model, plus a weighted sum of basis functions. It saturates at `drive`."""

    blocks: BlockModel
    drive: float
    gain: complex
    corrections: tuple[tuple[Evidence, Complex], ...] = ()

    def _basis(self, drive: Complex, output: Complex, evidence: Evidence) -> Complex:
        level = np.abs(drive)
        functions = [output]
        if Evidence.COMPRESSION in evidence:
            functions += [*(output * chebyshev.chebvander(2 * level - 1, _ORDER).T[1:])]
        if Evidence.RESPONSE in evidence:
            functions += [delayed(output, tap) for tap in _LINEAR_TAPS if tap]
        if evidence == ALL:
            for tap in _NEAR_TAPS:
                functions += [output * delayed(level, tap) ** order for order in (1, 2, 4)]
                functions += [delayed(output * level**2, tap), delayed(output, tap) * level**2]
            functions += [delayed(drive * level**order, tap) for tap in _INPUT_TAPS for order in range(4)]
            functions += [output.conj(), np.ones_like(output)]
        return np.array(functions)

    def basis(self, pa_in: Complex, evidence: Evidence) -> Complex:
        """[functions, samples]: the changes of the output that this evidence can show, in output units."""
        drive = limited(pa_in / self.drive, 1.0)
        return self._basis(drive, self.blocks(drive), evidence) * (self.gain * self.drive)

    def __call__(self, pa_in: Complex) -> Complex:
        drive = limited(pa_in / self.drive, 1.0)
        output = self.blocks(drive)
        added = sum(weights @ self._basis(drive, output, kind) for kind, weights in self.corrections)
        return np.asarray((output + added) * (self.gain * self.drive))


def _settled(split: Split, drive: float) -> Mask:
    """Without the edges, and without what lies around a peak that the limiter would never let through."""
    margin = min(_SETTLING, len(split) // (len(split.seams) + 1) // 8)
    beyond = np.convolve(np.abs(split.pa_in) > 1.001 * drive, np.ones(len(_LINEAR_TAPS)), "same") > 0
    return np.asarray(split.usable(margin, margin) & ~beyond)


def _gram(basis: Complex) -> Complex:
    return np.asarray(basis.conj() @ basis.T / basis.shape[1])


def _sensitivity(amplifier: AmplifierModel, evidence: Evidence, pa_in: Complex, channel: Channel) -> Complex:
    """The Gram matrix that says how much a change would be felt on this input.

    Noise on the input makes it cover the signals nearby too, which new weights will give.
    """
    pa_in = pa_in[around_peak(pa_in, len(pa_in) // FRAME * FRAME)]
    basis = amplifier.basis(pa_in + noise(power(pa_in), _JITTER_DB, len(pa_in), np.random.default_rng(0)), evidence)
    window = np.hanning(FRAME) / np.sqrt(np.mean(np.hanning(FRAME) ** 2))
    spectra = fft.fft(basis.reshape(len(basis), -1, FRAME) * window, norm="ortho")
    weights = band_weights(channel, _ADJACENT_WEIGHT) / _ADJACENT_WEIGHT
    gram = _gram((spectra * np.sqrt(weights)).reshape(len(basis), -1))
    return np.asarray(gram + 1e-9 * np.trace(gram).real / len(gram) * np.eye(len(gram)))


def updated(amplifier: AmplifierModel, capture: Split, evidence: Evidence, model: Predistorter) -> AmplifierModel:
    """With the change that explains `capture`, and is least felt behind `model`."""
    # The first capture covers the whole range and band, which the wanted signal may not.
    inputs = [
        x[around_peak(x, _FELT_SAMPLES)] for x in (model.excerpt.pa_in, evaluate_fixed(model, model.excerpt.shown))
    ]
    felt = _sensitivity(amplifier, evidence, np.concatenate(inputs), model.channel)
    usable = _settled(capture, amplifier.drive)
    basis, missed = (
        amplifier.basis(capture.pa_in, evidence)[:, usable],
        (capture.pa_out - amplifier(capture.pa_in))[usable],
    )
    seen, correlation = _gram(basis), basis.conj() @ missed / len(missed)
    # The less of the capture's error a change explains, the less it is believed.
    unexplained = power(missed - np.linalg.solve(seen + _LEAST_HOLD * felt, correlation) @ basis)
    hold = max(_DISTRUST * unexplained / max(power(missed) - unexplained, 1e-9 * unexplained, 1e-300), _LEAST_HOLD)
    change = np.linalg.solve(seen + hold * felt, correlation)
    return replace(amplifier, corrections=(*amplifier.corrections, (evidence, change)))


def _spill_db(pa_in: Complex) -> float:
    """The share of the power that lies beside the signal's own band."""
    measured = survey(pa_in)
    return decibels(measured.band_power(-1, 1) / measured.band_power(*occupied_band(measured).widened(1.2)) - 1 + 1e-7)


def earlier_pair(model: Predistorter, pa_in: Complex) -> Split:
    """What the amplifier did with an input of the same kind as this unbroken one: plain, or predistorted.

    Any model of an amplifier errs differently on the two, and that must not pass for a change.
    """
    kept = model.excerpt
    captured = Split(kept.pa_in, kept.pa_out)
    if kept.after is None:
        return captured
    predistorted = Split(evaluate_fixed(model, kept.shown), kept.after)
    return min(captured, predistorted, key=lambda pair: abs(_spill_db(pair.pa_in) - _spill_db(pa_in)))


def earlier_amplifier(model: Predistorter, known: Split) -> AmplifierModel:
    drive, gain = (model.limit or FULL_SCALE) * model.lsb, least_squares_gain(known.pa_in, known.pa_out)
    blocks = fit_block_model(limited(known.pa_in / drive, 1.0), known.pa_out / (gain * drive), _settled(known, drive))
    return updated(AmplifierModel(blocks, drive, gain), known, ALL, model)


def evidence_in(pa_in: Complex, traffic: Complex) -> Evidence:
    """What a capture with this input shows of the amplifier under `traffic`."""
    own, needed = (spectrum(signal, 1, FRAME).density / power(signal) for signal in (pa_in, traffic))
    is_wide = needed[own > 0.1 * needed].sum() >= _WIDE_ENOUGH * needed.sum()
    own_power, needed_power = (power(signal[Split(signal, signal).active]) for signal in (pa_in, traffic))
    is_loud = decibels(own_power / needed_power) >= _LOUD_ENOUGH_DB
    return (Evidence.COMPRESSION if is_loud else Evidence(0)) | (Evidence.RESPONSE if is_wide else Evidence(0))


def exceeds_misfit(change: Complex, amplifier: AmplifierModel, known: Split, channel: Channel) -> bool:
    """Whether a change of the output is larger, in the channel or beside it, than the model's error on `known`.

    Another signal shows another part of that error, even if the amplifier is as it was. White noise is left out.
    """
    error = (amplifier(known.pa_in) - known.pa_out) * _settled(known, amplifier.drive)
    changed, missed = (spectrum(signal, channel.sample_rate_hz, FRAME).density for signal in (change, error))
    missed = np.maximum(missed - np.quantile(missed, 0.25), 0.1 * missed)
    weights = fft.fftshift(band_weights(channel, _ADJACENT_WEIGHT))
    bands = (weights == 1, weights == _ADJACENT_WEIGHT)
    return any(changed[band].sum() > _MISFIT_MARGIN * missed[band].sum() for band in bands)


def _match(expected: Complex, pa_out: Complex, usable: Mask) -> tuple[float, complex, float]:
    """The delay and gain that turn `expected` into `pa_out`, and the NMSE in dB that is left."""
    delay = delay_between(pa_out * usable, expected * usable)
    on_time = resampled(pa_out, delay, 1, len(pa_out))[usable]
    gain = least_squares_gain(expected[usable], on_time)
    return delay, gain, nmse_db(gain * expected[usable], on_time)


def receiver_path(earlier: AmplifierModel, capture: Split, model: Predistorter) -> tuple[float, complex]:
    """The delay and the gain that the capture has beyond the earlier amplifier's.

    A capture that looks more like the model and the amplifier together is refused. A refit would find that
    amplifier linear, and take the predistortion away.
    """
    usable, peak = _settled(capture, earlier.drive), float(np.abs(capture.pa_in).max())
    if not 1 / 100 < peak / earlier.drive < 2 or usable.mean() < 0.25:
        raise InputError(
            f"This capture peaks at {peak:.4g}, and the earlier model's limit is {earlier.drive:.4g}. Give the PA "
            "input in the same units as before, or train a new model."
        )
    delay, gain, left_db = _match(earlier(capture.pa_in), capture.pa_out, usable)
    if _match(earlier(evaluate_fixed(model, capture.pa_in)), capture.pa_out, usable)[2] < left_db - _CLEARLY_DB:
        raise InputError(
            "This capture shows the amplifier as it is with the predistorter in front. Most likely the PA input "
            "given is the predistorter's input: tap the predistorter's output instead. Otherwise the input was "
            "rescaled, or this is another amplifier and needs a new model."
        )
    return delay, gain
