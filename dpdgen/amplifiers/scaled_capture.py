"""A capture as the fits see it: scaled, cut to size, and with the amplitudes and delays that it vouches for."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpdgen.arrays import Complex, Mask
from dpdgen.captures.capture import Capture, Split
from dpdgen.captures.gain import peak_gain
from dpdgen.errors import InputError
from dpdgen.features.dictionary import Dictionary, default_lookahead
from dpdgen.fitting.excerpts import TRAIN_SAMPLES, VALIDATION_SAMPLES, excerpt
from dpdgen.models.predistorter import FULL_SCALE, MIN_RADIUS, PEAK_STEPS

_AMPLIFIER_ORDER = 7  # as in the paper's dictionary
_MIN_USABLE = 256  # one frame of the loss
_OVERSHOOT = 1.03  # noise lifts a peak by less than this
_AROUND_PEAK = 8  # samples each way, about the width of a peak at five times oversampling


@dataclass(frozen=True, eq=False)
class ScaledCapture:
    """`train` and `validation` hold the PA input, and the PA output over the target `gain`, with full scale at 1.0.

    In capture units, `drive` is the largest PA input, and `reach` the largest wanted amplitude that the amplifier
    was seen to deliver. `dictionary` holds what the predistorter may read, and `window` what a model of the
    amplifier may. With `corrects_modulator`, both may also depend on the phase of their input.
    """

    capture: Capture
    gain: complex
    drive: float
    reach: float
    train: Split
    validation: Split
    dictionary: Dictionary
    window: Dictionary
    corrects_modulator: bool

    @property
    def lsb(self) -> float:
        return max(self.drive, self.reach) / PEAK_STEPS

    @property
    def scale(self) -> float:
        return self.lsb * FULL_SCALE

    def steps(self, amplitude: float) -> int:
        return math.floor(amplitude / self.lsb + 1e-6)

    def usable(self, split: Split) -> Mask:
        mask = split.usable(self.window.memory, self.window.lookahead)
        if np.count_nonzero(split.pa_in[mask]) < _MIN_USABLE:
            raise InputError(
                f"A split has fewer than {_MIN_USABLE} samples of signal with a whole history of "
                f"{self.window.memory}. Use a longer capture or a smaller `memory`."
            )
        return mask

    def within(self, signal: Complex, peak: float) -> Mask:
        """Leaves out what lies around a higher peak than was trained, which no model will see unclamped."""
        beyond = np.abs(signal) * self.scale > _OVERSHOOT * peak
        return np.asarray(np.convolve(beyond, np.ones(2 * _AROUND_PEAK + 1), "same") == 0)


def scale_capture(
    capture: Capture, gain: complex, usual: Dictionary, memory: int | None, lookahead: int | None, modulator: bool
) -> ScaledCapture:
    """`usual` is the dictionary where neither the capture, nor `memory` and `lookahead`, ask for another."""
    drive = float(np.abs(capture.train.pa_in).max())
    reach = drive * peak_gain(capture.train) / abs(gain)
    lsb = max(drive, reach) / PEAK_STEPS
    if min(drive, reach) < MIN_RADIUS * lsb:
        raise InputError(
            f"A target gain of {abs(gain):.4g} is too far from the amplifier's, "
            f"{abs(capture.gain):.4g} in the capture's units. Choose a nearer one, or peak."
        )
    scale = lsb * FULL_SCALE
    train = excerpt(capture.train, TRAIN_SAMPLES).in_units(scale, gain)
    validation = excerpt(capture.validation, VALIDATION_SAMPLES).in_units(scale, gain)
    # The memory is lost after each seam, so it may take only an eighth of a stretch.
    stretch = min(len(split) // (len(split.seams) + 1) for split in (train, validation))
    supported = min(usual.memory, max(stretch // 8, 8))
    ahead = default_lookahead(memory or supported) if lookahead is None else lookahead
    past = max((memory or supported) - ahead, 1)
    # Options that narrow the predistorter must not narrow the model of the amplifier.
    widest = max(ahead, default_lookahead(supported)), max(past, supported - default_lookahead(supported))
    if not capture.shows_memory:
        ahead, past = widest = 0, 1
    dictionary = replace(usual, memory=ahead + past, lookahead=ahead)
    window = Dictionary(sum(widest), _AMPLIFIER_ORDER, widest[0])
    return ScaledCapture(capture, gain, drive, reach, train, validation, dictionary, window, modulator)
