"""The signals that fits look at. Their length does not grow with the capture."""

import numpy as np
from scipy import fft

from dpdgen.arrays import Complex, Mask, Real, around_peak
from dpdgen.captures.capture import Split
from dpdgen.captures.splitting import joined

TRAIN_SAMPLES, VALIDATION_SAMPLES = 24576, 12288  # about a hundred for each weight of the default model
_BLOCK = 2048  # ten times the memory that is lost at its start
SHORT_BLOCK = 1024  # for slow memory, of which each block shows only one state
_SETTLING = 200  # the longest memory of the default dictionary
_PEAK_SPACING = 160  # far enough apart that an amplifier's short memory does not join them
_LOWEST_PEAK = 0.7  # of the highest; lower ones are common in any capture
_MATCHINGS = 6  # of amplitudes and spectrum in turn, after which both agree to about a percent
_SILENT = 0.01  # of the highest peak


def excerpt(split: Split, samples: int, block: int = _BLOCK) -> Split:
    """About `samples` samples in blocks: a third around the highest peaks, the rest spread evenly over the signal."""
    if len(split) <= samples + block:
        return split
    # The grid is laid so that the highest peak is in the middle of a block, clear of any seam made here.
    first = (int(np.abs(split.pa_in).argmax()) - block // 2) % block - block
    starts, wanted = np.arange(first, len(split), block), samples // block
    starts = starts[starts > -block]
    peaks = np.maximum.reduceat(np.abs(split.pa_in), np.maximum(starts, 0))
    loudest = np.argsort(-peaks, kind="stable")[: wanted // 3]
    others = np.setdiff1d(np.flatnonzero(peaks > _SILENT * peaks.max()), loudest)
    spread = others[np.linspace(0, len(others) - 1, min(wanted - len(loudest), len(others))).round().astype(int)]
    rows = (starts[np.union1d(loudest, spread), None] + np.arange(block)).ravel()
    rows = rows[(rows >= 0) & (rows < len(split))]
    seams = (np.flatnonzero((np.diff(rows) != 1) | np.isin(rows[1:], split.seams)) + 1).tolist()
    origins = split.origins_at(rows[[0, *seams]].tolist())
    return Split(split.pa_in[rows], split.pa_out[rows], tuple(seams), cut_from=origins)


def loudest_part(split: Split, samples: int) -> Split:
    part = around_peak(split.pa_in, samples)
    return split.part(part.start, part.stop)


def loudest_stretch(split: Split) -> Split:
    """The unbroken stretch with the highest peak, unless that is short and another is longer."""
    stretches = (split.part(stretch.start, stretch.stop) for stretch in split.stretches)
    return max(stretches, key=lambda stretch: (min(len(stretch), 4 * _BLOCK), np.abs(stretch.pa_in).max()))


def settled(split: Split) -> Mask:
    """Without the ends of each stretch, where an amplifier lacks its past and a predistorter its future."""
    margin = min(_SETTLING, len(split) // (len(split.seams) + 1) // 8)
    return split.usable(margin, margin)


def _spectrum(split: Split) -> Real:
    signal = loudest_part(split, 4 * _BLOCK).pa_in
    return np.asarray(np.abs(fft.fft(signal * np.hanning(len(signal)), fft.next_fast_len(len(signal)))))


def _surrogate(spectrum: Real, rng: np.random.Generator) -> Complex:
    return np.asarray(fft.ifft(spectrum * np.exp(2j * np.pi * rng.random(len(spectrum)))))


def more_like(split: Split, samples: int, rng: np.random.Generator) -> Split:
    """At least that many new samples with the spectrum and the amplitudes of the split's input, and no higher peak."""
    spectrum, amplitudes = _spectrum(split), np.abs(split.pa_in[split.active])
    ranked, pieces = np.quantile(amplitudes, (np.arange(len(spectrum)) + 0.5) / len(spectrum)), []
    for _ in range(-(-samples // len(spectrum))):
        piece = _surrogate(spectrum, rng)
        for _ in range(_MATCHINGS):
            piece = fft.ifft(spectrum * np.sign(fft.fft(np.sign(piece) * ranked[np.abs(piece).argsort().argsort()])))
        piece *= min(np.linalg.norm(ranked) / np.linalg.norm(piece), amplitudes.max() / np.abs(piece).max())
        pieces.append(Split(piece, piece))
    return joined(pieces)


def rich_in_peaks(split: Split, samples: int, peak: float, rng: np.random.Generator) -> Split:
    """A new input with the spectrum of the split's, and peaks near `peak` at close intervals.

    A capture holds only a handful of such peaks, and a network would learn those by heart.
    """
    spectrum, offsets = _spectrum(split), np.arange(-_PEAK_SPACING, _PEAK_SPACING)
    fade = np.cos(np.pi * offsets / (2 * _PEAK_SPACING)) ** 2
    result = np.zeros(samples, complex)
    for centre in range(_PEAK_SPACING, samples - _PEAK_SPACING, _PEAK_SPACING):
        surrogate = _surrogate(spectrum, rng)
        piece = surrogate.take(np.abs(surrogate).argmax() + offsets, mode="wrap")
        result[centre + offsets] += piece * fade * (peak * rng.uniform(_LOWEST_PEAK, 1) / np.abs(piece).max())
    result *= min(peak / np.abs(result).max(), 1)
    return Split(result, result)
