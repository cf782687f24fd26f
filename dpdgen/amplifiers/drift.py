"""How an amplifier has drifted since a model was made for it: what a new capture shows, and no more than that.

The amplifier is modelled as it was, from the signals that the model keeps. To that is added the smallest change
that explains the new capture, of the kinds that the capture has evidence for.
"""

from dataclasses import dataclass, replace
from enum import Flag, auto

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft

from dpdgen.amplifiers.block_model import BlockModel, fit_block_model
from dpdgen.arrays import Complex, Mask, around_peak, delayed, limited
from dpdgen.captures.capture import Split, is_active
from dpdgen.fitting.excerpts import settled
from dpdgen.fitting.objective import FRAME, band_weights
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import decibels, least_squares_gain, power, spectrum
from dpdgen.signals.simulated import noise

# The block model holds the amplifier's long memory and sharp bends. A change of it needs fewer terms.
_ORDER, _NEAR_TAPS, _INPUT_TAPS = 9, (-2, -1, 1, 2, 3, 5, 8), range(-2, 4)
LINEAR_TAPS = range(-8, 17)
_JITTER_DB = 25.0  # noise this far below a signal is about as large as what a predistorter adds to it
_FELT_SAMPLES = 8192  # of each signal: about a hundred for each term
_ADJACENT_WEIGHT = 30.0  # so that a change is taken for a linear one wherever the capture cannot tell
_DISTRUST = 0.03  # the share of a capture's unexplained power that may be the model's misfit and not noise
_LEAST_HOLD = 1e-4  # what the capture excites 40 dB less than the traffic does is always held
_LOUD_ENOUGH_DB = -1.5  # at a lower power, heat and trapped charge make it another amplifier
_WIDE_ENOUGH = 0.95  # of the traffic's power lies where the capture has a tenth of its density or more


class Evidence(Flag):
    """A quiet capture shows no compression, and a narrow one no frequency response. Memory effects need both."""

    NONE = 0
    COMPRESSION = auto()
    RESPONSE = auto()
    ALL = COMPRESSION | RESPONSE


@dataclass(frozen=True, eq=False)
class DriftingModel:
    """An `Amplifier`: a block model, plus weighted sums of regressors. It saturates at `drive`."""

    blocks: BlockModel
    drive: float
    gain: complex
    changes: tuple[tuple[Evidence, Complex], ...] = ()

    def regressors(self, pa_in: Complex, evidence: Evidence) -> Complex:
        """[regressors, samples]: the changes that this evidence can show. The first is the block model's output."""
        drive = limited(pa_in / self.drive, 1.0)
        output, level = self.blocks(drive), np.abs(drive)
        terms = [output]
        if Evidence.COMPRESSION in evidence:
            terms += [*(output * chebyshev.chebvander(2 * level - 1, _ORDER).T[1:])]
        if Evidence.RESPONSE in evidence:
            terms += [delayed(output, tap) for tap in LINEAR_TAPS if tap]
        if evidence == Evidence.ALL:
            for tap in _NEAR_TAPS:
                terms += [output * delayed(level, tap) ** order for order in (1, 2, 4)]
                terms += [delayed(output * level**2, tap), delayed(output, tap) * level**2]
            terms += [delayed(drive * level**order, tap) for tap in _INPUT_TAPS for order in range(4)]
            terms += [output.conj(), np.ones_like(output)]
        return np.array(terms) * (self.gain * self.drive)

    def __call__(self, pa_in: Complex) -> Complex:
        kinds = dict.fromkeys(kind for kind, _ in self.changes) or [Evidence.NONE]
        terms = {kind: self.regressors(pa_in, kind) for kind in kinds}
        return np.asarray(next(iter(terms.values()))[0] + sum(weights @ terms[kind] for kind, weights in self.changes))

    def usable(self, split: Split) -> Mask:
        """Without the edges, and without what lies around a peak that the limiter would never let through."""
        beyond = np.convolve(np.abs(split.pa_in) > 1.001 * self.drive, np.ones(len(LINEAR_TAPS)), "same") > 0
        return np.asarray(settled(split) & ~beyond)


@dataclass(frozen=True, eq=False)
class Traffic:
    """The PA inputs on which a change is to be as small as it can."""

    inputs: tuple[Complex, ...]
    channel: Channel

    def sensitivity(self, amplifier: DriftingModel, evidence: Evidence) -> Complex:
        """The Gram matrix that says how much a change would be felt. Noise makes it cover nearby inputs too."""
        pa_in = np.concatenate([signal[around_peak(signal, _FELT_SAMPLES)] for signal in self.inputs])
        pa_in = pa_in[: len(pa_in) // FRAME * FRAME]
        terms = amplifier.regressors(
            pa_in + noise(power(pa_in), _JITTER_DB, len(pa_in), np.random.default_rng(0)), evidence
        )
        window = np.hanning(FRAME) / np.sqrt(np.mean(np.hanning(FRAME) ** 2))
        spectra = fft.fft(terms.reshape(len(terms), -1, FRAME) * window, norm="ortho")
        weights = band_weights(self.channel, _ADJACENT_WEIGHT) / _ADJACENT_WEIGHT
        gram = _gram((spectra * np.sqrt(weights)).reshape(len(terms), -1))
        return np.asarray(gram + 1e-9 * np.trace(gram).real / len(gram) * np.eye(len(gram)))


def _gram(terms: Complex) -> Complex:
    return np.asarray(terms.conj() @ terms.T / terms.shape[1])


def updated(amplifier: DriftingModel, capture: Split, evidence: Evidence, traffic: Traffic) -> DriftingModel:
    """With the change that explains `capture`, and is least felt in `traffic`."""
    usable, felt = amplifier.usable(capture), traffic.sensitivity(amplifier, evidence)
    terms = amplifier.regressors(capture.pa_in, evidence)[:, usable]
    missed = (capture.pa_out - amplifier(capture.pa_in))[usable]
    seen, correlation = _gram(terms), terms.conj() @ missed / len(missed)
    # The less of the capture's error a change explains, the less it is believed.
    unexplained = power(missed - np.linalg.solve(seen + _LEAST_HOLD * felt, correlation) @ terms)
    hold = max(_DISTRUST * unexplained / max(power(missed) - unexplained, 1e-9 * unexplained, 1e-300), _LEAST_HOLD)
    change = np.linalg.solve(seen + hold * felt, correlation)
    return replace(amplifier, changes=(*amplifier.changes, (evidence, change)))


def fit_drifting_model(known: Split, drive: float, traffic: Traffic) -> DriftingModel:
    gain = least_squares_gain(known.pa_in, known.pa_out)
    blocks = fit_block_model(limited(known.pa_in / drive, 1.0), known.pa_out / (gain * drive), settled(known))
    return updated(DriftingModel(blocks, drive, gain), known, Evidence.ALL, traffic)


def evidence_in(pa_in: Complex, traffic: Complex) -> Evidence:
    """What a capture with this input shows of the amplifier under `traffic`."""
    own, needed = (spectrum(signal, 1, FRAME).density / power(signal) for signal in (pa_in, traffic))
    is_wide = needed[own > 0.1 * needed].sum() >= _WIDE_ENOUGH * needed.sum()
    own_power, needed_power = (power(signal[is_active(signal)]) for signal in (pa_in, traffic))
    is_loud = decibels(own_power / needed_power) >= _LOUD_ENOUGH_DB
    return (Evidence.COMPRESSION if is_loud else Evidence.NONE) | (Evidence.RESPONSE if is_wide else Evidence.NONE)
