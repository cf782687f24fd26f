"""An amplifier's input and output, aligned and split: what training starts from."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Complex, Mask
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import least_squares_gain

TAKEN_OUT = (
    "What may be the receiver's DC offset or I/Q image is taken out before training. "
    "If it is the transmitter's, give `correct_modulator=True`."
)
LEFT_IN = "With `correct_modulator=True`, the DC offset and I/Q image count as the transmitter's, and are left in."

_SILENT = 0.03  # of the peak: above a measured input's noise, and below the peaks of the quietest traffic
_SLOT = 64  # samples; a modulated envelope does not stay near zero for this long


def is_active(signal: Complex) -> Mask:
    """The samples outside the silences between bursts."""
    peaks = np.maximum.reduceat(np.abs(signal), np.arange(0, len(signal), _SLOT))
    return np.repeat(peaks >= _SILENT * peaks.max(), _SLOT)[: len(signal)]


class Origin(NamedTuple):
    """Where a stretch begins in the whole `recording`, which holds its history."""

    recording: Split
    start: int


@dataclass(frozen=True, eq=False)
class Split:
    """Time-aligned signals in their captured units. A new stretch of time starts at each of `seams`.

    `ambiguous` is the DC and the I/Q image that were found in the output, and may be the receiver's.
    `cut_from` has an origin for each stretch, unless this is a whole recording.
    """

    pa_in: Complex
    pa_out: Complex
    seams: tuple[int, ...] = ()
    ambiguous: Complex | None = None
    cut_from: tuple[Origin, ...] = ()

    def __len__(self) -> int:
        return len(self.pa_in)

    def usable(self, memory: int, lookahead: int) -> Mask:
        """The samples whose past `memory` and next `lookahead` samples lie in the same stretch."""
        mask = np.ones(len(self), bool)
        for edge in (0, *self.seams, len(self)):
            mask[max(edge - lookahead, 0) : edge + memory] = False
        return mask

    @cached_property
    def active(self) -> Mask:
        return is_active(self.pa_in)

    @property
    def stretches(self) -> list[range]:
        return [range(*ends) for ends in pairwise((0, *self.seams, len(self)))]

    @property
    def origins(self) -> tuple[Origin, ...]:
        return self.cut_from or tuple(Origin(self, stretch.start) for stretch in self.stretches)

    @property
    def recordings(self) -> dict[Split, list[tuple[range, range]]]:
        """For each recording, its stretches: where they lie here, and where in it."""
        found: dict[Split, list[tuple[range, range]]] = {}
        for here, (recording, start) in zip(self.stretches, self.origins, strict=True):
            found.setdefault(recording, []).append((here, range(start, start + len(here))))
        return found

    @cached_property
    def in_recordings(self) -> list[Mask]:
        """The samples of each recording."""
        rows = (np.concatenate([here for here, _ in own]) for own in self.recordings.values())
        return [np.isin(np.arange(len(self)), own) for own in rows]

    def origins_at(self, rows: Iterable[int]) -> tuple[Origin, ...]:
        starts, origins = (0, *self.seams), self.origins
        places = ((row, bisect_right(starts, row) - 1) for row in rows)
        return tuple(Origin(origins[k].recording, origins[k].start + row - starts[k]) for row, k in places)

    def part(self, start: int, stop: int) -> Split:
        seams = tuple(seam - start for seam in self.seams if start < seam < stop)
        ambiguous = None if self.ambiguous is None else self.ambiguous[start:stop]
        origins = self.origins_at(start + row for row in (0, *seams))
        return Split(self.pa_in[start:stop], self.pa_out[start:stop], seams, ambiguous, origins)

    def in_units(self, amplitude: float, gain: complex) -> Split:
        """The input over `amplitude`, and the output over `gain` times that. The recordings keep their units."""
        signals = self.pa_in.astype(complex) / amplitude, self.pa_out.astype(complex) / (gain * amplitude)
        return Split(*signals, self.seams, cut_from=self.origins)

    def through(self, linear: Callable[[Complex], Complex]) -> Split:
        """With a gain or a filter after the amplifier."""
        ambiguous = None if self.ambiguous is None else linear(self.ambiguous)
        wholes = {recording: recording.through(linear) for recording in dict(self.cut_from)}
        origins = tuple(Origin(wholes[recording], start) for recording, start in self.cut_from)
        return replace(self, pa_out=linear(self.pa_out), ambiguous=ambiguous, cut_from=origins)

    def longest_stretch(self) -> Split:
        """Silence does not count towards a stretch's length."""
        stretches = pairwise((0, *self.seams, len(self)))
        return self.part(*max(stretches, key=lambda ends: np.count_nonzero(self.active[slice(*ends)])))


@dataclass(frozen=True, eq=False)
class Capture:
    """`gain` is the least-squares gain on the training split.

    `corrections` says what was done to the recordings, and `warnings` what the checks found, in words.
    `first` is the first capture before it was split. `shows_memory` is False for a tone or a few tones.
    `shows_modulator` says that a frequency offset set the transmitter's leakage and image apart from the receiver's.
    `holds_ambiguous` says that each split's `ambiguous` part is still in its output.
    `is_equalised` says that the receiver's frequency response was taken out.
    `is_demo` marks the simulated amplifier that stands in where no capture was named.
    """

    train: Split
    validation: Split
    test: Split
    channel: Channel
    gain: complex
    source: str = ""
    delay_samples: float = 0.0
    frequency_offset_hz: float = 0.0
    corrections: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    first: Split | None = None
    shows_memory: bool = True
    shows_modulator: bool = False
    holds_ambiguous: bool = False
    is_equalised: bool = False
    is_demo: bool = False
    read_digest: str = ""

    def for_training(self, correct_modulator: bool) -> Capture:
        """With the carrier leakage and image that may be the receiver's in the output, or else without them."""
        if all(split.ambiguous is None for split in (self.train, self.validation, self.test)):
            return self
        note = LEFT_IN if correct_modulator else TAKEN_OUT
        sign = correct_modulator - self.holds_ambiguous

        def changed(split: Split) -> Split:
            if split.ambiguous is None or not sign:
                return split
            return replace(split, pa_out=split.pa_out + sign * split.ambiguous)

        train = changed(self.train)
        return replace(
            self,
            train=train,
            validation=changed(self.validation),
            test=changed(self.test),
            first=self.first and changed(self.first),
            gain=least_squares_gain(train.pa_in, train.pa_out) if sign else self.gain,
            corrections=tuple(note if old in (LEFT_IN, TAKEN_OUT) else old for old in self.corrections),
            holds_ambiguous=correct_modulator,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """All that a user of a model made from this capture should be told."""
        return self.corrections + self.warnings

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the conditioned samples."""
        return digest_of(signal for s in (self.train, self.validation, self.test) for signal in (s.pa_in, s.pa_out))

    @property
    def recordings_digest(self) -> str:
        """SHA-256 of the samples as they were read, so that conditioning has no say in it."""
        return self.read_digest or self.digest


def digest_of(signals: Iterable[Complex]) -> str:
    digest = hashlib.sha256()
    for signal in signals:
        digest.update(np.ascontiguousarray(signal).data)
    return digest.hexdigest()
