"""The wanted signals that a predistorter is trained on, and the slow envelopes that it may read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.arrays import Complex
from dpdgen.captures import splitting
from dpdgen.captures.capture import Split
from dpdgen.features.feature import Factor
from dpdgen.features.history import samples_of
from dpdgen.fitting.excerpts import (
    SHORT_BLOCK,
    TRAIN_SAMPLES,
    VALIDATION_SAMPLES,
    excerpt,
    loudest_part,
    more_like,
    rich_in_peaks,
)
from dpdgen.fitting.objective import FRAME
from dpdgen.training.cascade import BACKOFFS, Part
from dpdgen.training.options import DEFAULT_FLOPS, TrainingOptions
from dpdgen.training.wanted import Wanted

_BACKOFF_SAMPLES = 2048  # quiet signals are nearly linear, so few samples pin them down
# A larger model learns a capture's few peaks by heart sooner, so it gets more new ones, and they weigh more.
_PEAK_SAMPLES_PER_FLOP, _MOST_PEAK_WEIGHT = 24, 0.6
_MORE_SAMPLES_PER_FLOP, _MOST_MORE = 80, 2 * TRAIN_SAMPLES  # of new traffic, for each FLOP above the default budget
_BRIEF = [Factor("slow", 0, power, shift, shift) for shift in range(3) for power in (1, 2)]  # cheaper than their taps
_STREAM_SAMPLES = 1 << 17, 1 << 20  # at least and at most, for memory that outlasts a block
_STREAM_CONSTANTS = 4  # of the longest time constant, between those bounds
_SLOT_LEVELS, _SLOTS, _RAMP = (1, 0, 1, 0.5, 1, 0.25, 0.7, 0.1), 16, 257
_GATED_WEIGHT = 0.5  # beside the wanted signal itself


def offered_envelopes(scaled: ScaledCapture, amplifiers: Sequence[Factor], options: TrainingOptions) -> list[Factor]:
    """Brief ones, and those like the amplifier's own. Others could only tell one training signal from another."""
    if options.model != "fsnn" or not options.is_sparse or options.memory or not scaled.capture.shows_memory:
        return []
    moves = (0, 0), (1, 1), (-1, -1)
    similar = (
        Factor("slow", 0, power, factor.rise + rise, factor.fall + fall)
        for factor in amplifiers
        for rise, fall in moves
        for power in (1, 2)
    )
    brief = (factor for factor in _BRIEF if 3 * samples_of(factor) <= scaled.window.memory)
    return list(dict.fromkeys([*brief, *similar]))


def _excerpts(scaled: ScaledCapture, wanted: Wanted | None) -> list[Split]:
    """For training and for validation, no louder than the amplifier can deliver."""
    splits, top = [scaled.train, scaled.validation], scaled.drive
    if wanted:  # it has no measured output, so nothing needs to be held out
        signal, top = wanted.samples / scaled.scale, scaled.reach
        train, validation, test = splitting.three_splits(Split(signal, signal))[0]
        splits = [excerpt(splitting.joined([train, test]), TRAIN_SAMPLES), excerpt(validation, VALIDATION_SAMPLES)]
    peaks = (max(top, float(np.abs(split.pa_in).max()) * scaled.scale) for split in splits)
    return [
        replace(split, pa_in=split.pa_in * (scaled.reach / peak)) for split, peak in zip(splits, peaks, strict=True)
    ]


def _gated(signal: Complex, rng: np.random.Generator) -> Complex:
    """In slots of other levels and lengths, so that slow envelopes meet states that the wanted signal lacks."""
    slots = np.searchsorted(np.sort(rng.integers(len(signal), size=_SLOTS - 1)), np.arange(len(signal)))
    ramp = np.hanning(_RAMP)
    return np.asarray(signal * np.convolve(np.take(_SLOT_LEVELS, slots, mode="wrap"), ramp / ramp.sum(), "same"))


def _stream_parts(scaled: ScaledCapture, stream: Complex, weight: float) -> list[Part]:
    """The whole stream passes the amplifier, and blocks all over it count, in turn for training and validation."""
    chosen = excerpt(Split(stream, stream), round(weight * (TRAIN_SAMPLES + VALIDATION_SAMPLES)), SHORT_BLOCK)
    rows = np.concatenate([there for own in chosen.recordings.values() for _, there in own])
    is_held_out, parts = np.arange(len(rows)) // SHORT_BLOCK % 3 == 2, []
    for own in (rows[~is_held_out], rows[is_held_out]):
        seams = tuple((np.flatnonzero(np.diff(own) != 1) + 1).tolist())
        parts.append(Part(stream, stream, scaled.usable(Split(stream[own], stream[own], seams)), weight, own))
    return parts


def training_parts(
    scaled: ScaledCapture, rated: Wanted, is_captured: bool, slow: Sequence[Factor], options: TrainingOptions
) -> list[list[Part]]:
    """For training and for validation: the traffic, new peaks, and backed-off copies that keep quiet signals clean.

    `slow` are the amplifier's slow envelopes. The last part of each is the quietest.
    """
    rng, traffic = np.random.default_rng([options.seed, 2]), _excerpts(scaled, None if is_captured else rated)
    budget = options.max_flops or options.max_ops or DEFAULT_FLOPS
    count = min(_PEAK_SAMPLES_PER_FLOP * budget, TRAIN_SAMPLES)
    more = min(_MORE_SAMPLES_PER_FLOP * (budget - DEFAULT_FLOPS), _MOST_MORE) * options.is_sparse
    parts = []
    for whole, share in zip(traffic, (1, 1 / 3), strict=True):
        samples = max(round(share * count), 4 * scaled.window.memory, 4 * FRAME)
        peaks = rich_in_peaks(traffic[0], samples, scaled.reach / scaled.scale, rng)
        signals = [(whole, 1.0, 1.0), (peaks, 1.0, _MOST_PEAK_WEIGHT * count / TRAIN_SAMPLES)]
        if more > 0:
            signals.append((more_like(traffic[0], round(more * (1 + share) / 2), rng), 1.0, more / TRAIN_SAMPLES))
        signals += [(loudest_part(whole, _BACKOFF_SAMPLES), *backoff) for backoff in BACKOFFS]
        parts.append([Part(s.pa_in * level, s.pa_in * level, scaled.usable(s), weight) for s, level, weight in signals])
    if (longest := max(map(samples_of, slow), default=0)) > SHORT_BLOCK:
        length = np.clip(max(_STREAM_CONSTANTS * longest, len(rated.stream)), *_STREAM_SAMPLES)
        stream = np.resize(rated.stream, length) * min(1, scaled.reach / np.abs(rated.stream).max()) / scaled.scale
        steady = np.resize(loudest_part(traffic[0], 4 * SHORT_BLOCK).pa_in, length // 2)
        streams = _stream_parts(scaled, stream, 1), _stream_parts(scaled, _gated(steady, rng), _GATED_WEIGHT)
        parts = [[*own, *others[1:]] for *own, others in zip(*streams, parts, strict=True)]
    return parts
