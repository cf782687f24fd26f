"""The terms of one capture's models on any signal, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import caxpy

from dpdgen.amplifiers.terms import Block, Term
from dpdgen.arrays import Complex
from dpdgen.features.history import Slow

_BLOCK = 8192  # samples whose terms are held at once
_LEAST_MARGIN = 256  # samples before a block, in which the supply's averages settle
_NEGLIGIBLE = 2e-6  # hundreds of such weights together stay below -90 dB


@dataclass(frozen=True, eq=False)
class Regressors:
    """`guess` is as in `Block`, and `delays` is the window. `slow_means` are the capture's means of slow envelopes."""

    guess: Complex
    delays: range
    modulator: bool
    slow_means: Slow

    @cached_property
    def listed(self) -> list[Term]:
        """For the sizes and traits."""
        return [*next(self._terms(np.zeros(1, complex), self.slow_means))[1]]

    def summed(self, weights: Complex, drive: Complex, slow: Slow) -> Complex:
        """The output for the weights, or for each row of them. Any beyond those of the terms are left out."""
        weights = weights[..., : len(self.listed)].astype(np.complex64)
        if weights.ndim > 1:
            used = np.flatnonzero(np.abs(weights).max(axis=0) > _NEGLIGIBLE).tolist()
            return np.hstack([weights[:, used] @ block for _, block in self.blocks(drive, slow, used)])
        total = np.zeros(len(drive), np.complex64)  # one output needs no matrix
        for span, terms in self._terms(drive, slow):
            for weight, (carrier, curve, *_) in zip(weights.tolist(), terms, strict=True):
                if abs(weight) > _NEGLIGIBLE:
                    caxpy(carrier if isinstance(curve, float) else carrier * curve, total[span], a=weight)
        return total

    def blocks(self, drive: Complex, slow: Slow, used: list[int]) -> Iterator[tuple[slice, Complex]]:
        """[used terms, samples] for each block of samples. The array is reused."""
        buffer = np.empty((len(used), min(_BLOCK, len(drive))), np.complex64)
        for span, terms in self._terms(drive, slow):
            block, listed = buffer[:, : len(drive) - span.start], list(terms)
            for row, index in zip(block, used, strict=True):
                np.multiply(listed[index].carrier, listed[index].curve, out=row)
            yield span, block

    def _terms(self, drive: Complex, slow: Slow) -> Iterator[tuple[slice, Iterator[Term]]]:
        margin, guess = max(-self.delays.start, self.delays.stop, _LEAST_MARGIN), self.guess.astype(np.complex64)
        padded = np.pad(drive.astype(np.complex64), margin, "wrap")
        for start in range(0, len(drive), _BLOCK):
            span = slice(start, start + _BLOCK)
            own = {factor: values[span] - self.slow_means[factor] for factor, values in slow.items()}
            block = Block(padded[start : span.stop + 2 * margin], margin, self.delays, guess, own)
            yield span, block.terms(self.modulator)
