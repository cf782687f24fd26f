"""What a receiver adds to a recording: a DC offset, an I/Q image and a frequency response."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, signal

from dpdgen.arrays import Complex, Mask
from dpdgen.captures.amplifier_fit import MODULATOR_TERMS, RIDGE, gram_matrix, regressors, signal_rows, subsample
from dpdgen.captures.capture import Split
from dpdgen.signals.metrics import decibels, least_squares_gain, power

# An image's size, slope (which is I/Q skew) and further bends over frequency.
_IMAGE_SHAPES = ([1], [1, 0, -1], [1, -2, 1], [1, -2, 0, 2, -1], [1, -4, 6, -4, 1])
_BLOCKS = 32  # their scatter gives the error of an estimate, whatever the spectrum of the noise
_CLEAR = 16  # four standard errors, which noise reaches a few times in a million
_FAINTEST = 1e-8  # -80 dB is below any predistorter's own error
_OWN_SHARE = 0.3  # a shape that the amplifier's terms can mostly imitate is the amplifier's
_MOST_OVERLAP = 0.25  # a frequency offset stays below this from about one cycle in the record
_DRIVEN = 1e-3  # of the input's highest density; below, a through recording shows mostly noise


@dataclass(frozen=True)
class Impairments:
    """Powers over that of the output. Zero stands for nothing that is clear of the noise."""

    dc: float = 0.0
    image: float = 0.0

    def __add__(self, other: Impairments) -> Impairments:
        return Impairments(self.dc + other.dc, self.image + other.image)

    def __str__(self) -> str:
        dc, image = f"a DC offset of {decibels(self.dc):.1f} dBc", f"an I/Q image of {decibels(self.image):.1f} dB"
        return " and ".join([dc] * bool(self.dc) + [image] * bool(self.image))


def static_impairments(whole: Split) -> tuple[Complex | None, Impairments]:
    """The DC and image that stand still beside the signal: the transmitter's or, with no offset, the receiver's."""
    return _fitted(whole, np.broadcast_to(1 + 0j, len(whole)), whole.pa_out.conj(), slice(-MODULATOR_TERMS))


def offset_impairments(whole: Split, dc: Complex, mirror: Complex) -> tuple[Complex | None, Impairments, bool]:
    """The receiver's own DC and image, and whether they lie apart from the transmitter's.

    `dc` and `mirror` are a constant and the recording's conjugate, aligned as the output was.
    """
    rows = subsample(signal_rows(whole))
    steady = whole.pa_out.conj()
    dc_share, image_share = dc[rows].mean(), least_squares_gain(steady[rows], mirror[rows])
    are_apart = bool(
        abs(dc_share) ** 2 <= _MOST_OVERLAP**2 * power(dc[rows])
        and power(image_share * steady[rows]) <= _MOST_OVERLAP**2 * power(mirror[rows])
    )
    if not are_apart:  # only what moves is surely the receiver's
        dc, mirror = dc - dc_share, mirror - image_share * steady
    return *_fitted(whole, dc, mirror, slice(None)), are_apart


def _fitted(whole: Split, dc: Complex, mirror: Complex, amplifier_terms: slice) -> tuple[Complex | None, Impairments]:
    """As much of `dc` and of the filtered `mirror` as the output clearly holds, beside the amplifier's part."""
    rows = subsample(signal_rows(whole))
    taps = np.array([np.pad(shape, (5 - len(shape)) // 2) for shape in _IMAGE_SHAPES])
    shapes = np.column_stack([dc[rows], mirror[rows[:, None] - np.arange(-2, 3)] @ taps.T])
    amplifier = regressors(whole.pa_in, rows, float(np.abs(whole.pa_in).max()))[:, amplifier_terms]
    rest = np.column_stack([shapes, whole.pa_out[rows]])
    rest -= amplifier @ np.linalg.lstsq(gram_matrix(amplifier), amplifier.conj().T @ rest, RIDGE)[0]
    own, target, total = rest[:, :-1], rest[:, -1], power(whole.pa_out[rows])

    has_dc, has_image = (power(own[:, k]) > _OWN_SHARE * power(shapes[:, k]) for k in (0, 1))
    kept = np.array([has_dc] + [has_image] * len(taps))
    floor, last = _FAINTEST * total * len(rows), np.roll(np.arange(len(kept)), -1)
    is_dc_clear = has_dc and _stand_clear(own[:, last[kept[last]]], target, floor)[-1]  # given the image
    kept[kept] = _stand_clear(own[:, kept], target, floor)
    kept[0] = is_dc_clear
    kept[1:] = np.logical_or.accumulate(kept[:0:-1])[::-1]  # a bend needs the simpler shapes with it
    if not kept.any():
        return None, Impairments()
    weights = np.zeros(len(kept), complex)
    # The mirror of an image is the signal. Without a ridge, huge taps would cancel the output itself.
    ridge = np.linalg.norm(target - own[:, kept] @ np.linalg.lstsq(own[:, kept], target)[0])
    regularised = np.vstack([own, ridge * np.column_stack([np.zeros(5), taps.T])])
    weights[kept] = np.linalg.lstsq(regularised[:, kept], np.pad(target, (0, 5)))[0]
    found = ndimage.convolve1d(mirror, weights[1:] @ taps, mode="wrap") + weights[0] * dc
    total = max(power(whole.pa_out[rows] - found[rows]), 1e-3 * total)
    return found, Impairments(power(shapes[:, 0] * weights[0]) / total, power(shapes[:, 1:] @ weights[1:]) / total)


def _stand_clear(shapes: Complex, target: Complex, floor: float) -> Mask:
    """Whether each shape, after those before it, explains more of `target` than chance would, and than `floor`."""
    basis = np.linalg.qr(shapes)[0]
    sizes = basis.conj().T @ target
    scatter = [part.sum(axis=0) for part in np.array_split(basis.conj() * (target - basis @ sizes)[:, None], _BLOCKS)]
    return np.asarray(np.abs(sizes) ** 2 > np.maximum(_CLEAR * np.sum(np.abs(scatter) ** 2, axis=0), floor))


def equaliser(through: Split) -> tuple[Complex, float]:
    """The taps that undo the response of an aligned through recording, and that response's ripple in dB.

    Their mean gain is one. Where the input has no power, they run smoothly from one edge's value to the next.
    """
    size = min(1024, 2 ** int(np.log2(len(through) / 8)))  # echoes of tens of samples are then barely smoothed
    x, y = through.pa_in, through.pa_out / least_squares_gain(through.pa_in, through.pa_out)
    (frequency, driven), (_, crossed) = (
        signal.csd(x, other, nperseg=size, detrend=False, return_onesided=False) for other in (x, y)
    )
    known = driven.real > _DRIVEN * driven.real.max()
    response = crossed[known] / driven[known]
    inverse = np.interp(frequency, frequency[known], 1 / response, period=1)
    return np.append(fft.fftshift(fft.ifft(inverse)), 0), float(np.ptp(20 * np.log10(np.abs(response))))


def equalised(samples: Complex, taps: Complex) -> Complex:
    return np.asarray(signal.oaconvolve(np.pad(samples, len(taps) // 2, mode="wrap"), taps, "valid"))
