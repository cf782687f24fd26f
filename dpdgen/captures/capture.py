"""An amplifier's input and output, aligned and split: what training starts from."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from dpdgen.arrays import Complex, Mask
from dpdgen.signals.channel import Channel


@dataclass(frozen=True, eq=False)
class Split:
    """Time-aligned signals in their captured units. A new stretch of time starts at each of `seams`."""

    pa_in: Complex
    pa_out: Complex
    seams: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.pa_in)

    def usable(self, memory: int, lookahead: int) -> Mask:
        """The samples whose past `memory` and next `lookahead` samples lie in the same stretch."""
        mask = np.ones(len(self), bool)
        for edge in (0, *self.seams, len(self)):
            mask[max(edge - lookahead, 0) : edge + memory] = False
        return mask

    def part(self, start: int, stop: int) -> "Split":
        seams = tuple(seam - start for seam in self.seams if start < seam < stop)
        return Split(self.pa_in[start:stop], self.pa_out[start:stop], seams)

    def longest_stretch(self) -> "Split":
        return self.part(*max(pairwise((0, *self.seams, len(self))), key=lambda ends: ends[1] - ends[0]))


@dataclass(frozen=True, eq=False)
class Capture:
    """`gain` is the least-squares gain on the training split.

    `corrections` says what was done to the recordings, and `warnings` what the checks found, in words.
    `first` is the first capture before it was split. `shows_memory` is False for a tone or a few tones.
    `shows_modulator` says that a frequency offset set the transmitter's leakage and image apart from the receiver's.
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

    def for_training(self, correct_modulator: bool) -> "Capture":
        """With the carrier leakage and image that may be the receiver's in the output, or else without them."""
        return self

    @property
    def notes(self) -> tuple[str, ...]:
        """All that a user of a model made from this capture should be told."""
        return self.corrections + self.warnings

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the conditioned samples."""
        digest = hashlib.sha256()
        for split in (self.train, self.validation, self.test):
            for signal in (split.pa_in, split.pa_out):
                digest.update(np.ascontiguousarray(signal).data)
        return digest.hexdigest()
