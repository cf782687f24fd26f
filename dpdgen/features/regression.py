"""The regression that the selectors work on: all features against the wanted correction."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dpdgen.arrays import Complex, Integers, Real
from dpdgen.features.dictionary import Dictionary
from dpdgen.features.feature import FeatureSource

_CONSTANT = 1e-6  # a feature whose variance is below this share of its power carries no information
_MOMENT_ROWS = 4096  # at a time, so that the factors are never all held in double precision


def _factor_values(dictionary: Dictionary, signal: Complex, rows: Integers) -> Real:
    """[factors, rows]. Each tap is set directly before its present sample, so only `rows` are visited."""
    values = np.ones((len(dictionary.factors), len(rows)), np.float32)
    delay = None
    for index, factor in enumerate(dictionary.factors):
        if factor is None:
            continue
        if factor.delay != delay:
            delay = factor.delay
            source = FeatureSource(signal[np.stack([rows - delay, rows], axis=1).ravel()].astype(np.complex64))
        values[index] = source.factor(replace(factor, delay=int(delay != 0)))[1::2]
    return values


class Regression:
    """The dictionary's matrix on the samples `rows`, held as its factors, and the target beside it.

    The matrix is an outer product of the factors, so multiplying by it takes one small matrix product.
    """

    def __init__(self, dictionary: Dictionary, signal: Complex, target: Complex, rows: Integers) -> None:
        self.dictionary = dictionary
        self.rows, self.samples = rows, len(rows)
        self.factors = _factor_values(dictionary, signal, rows)
        correction = (target[rows] - signal[rows]) * FeatureSource(signal[rows]).rotation
        parts = np.stack([correction.real, correction.imag]).astype(np.float64)
        self.target: Real = parts - parts.mean(axis=1, keepdims=True)

    def _sums(self, factors: Real, weights: Real | float = 1.0) -> Real:
        """Each feature's weighted sum over the samples."""
        families = self.dictionary.families
        return np.concatenate([((factors[f.left] * weights) @ factors[f.right].T).take(f.kept) for f in families])

    @cached_property
    def _moments(self) -> tuple[Real, Real]:
        """Each feature's mean, and the inverse of its standard deviation (0 for a constant)."""
        sums = np.zeros((2, len(self.dictionary.pairs)))
        for start in range(0, self.samples, _MOMENT_ROWS):
            part = self.factors[:, start : start + _MOMENT_ROWS].astype(np.float64)
            sums += self._sums(part), self._sums(part**2)
        mean, power = sums / self.samples
        varies = (power - mean**2 > _CONSTANT * power) & (power > 1e-40)
        return mean, varies / np.sqrt(np.where(varies, power - mean**2, 1))

    def correlate(self, vector: Real) -> Real:
        """The mean product of every standardised feature with `vector`."""
        centred = (vector - vector.mean()).astype(np.float32)
        return np.asarray(self._sums(self.factors, centred) * self._moments[1] / self.samples)

    def columns(self, indices: Integers, like: Regression | None = None) -> Real:
        """[indices, rows]: these features, with zero mean and unit variance here, or else on `like`."""
        mean, scale = (moment[indices].astype(np.float32) for moment in (like or self)._moments)
        columns = np.empty((len(indices), self.samples), np.float32)
        for row, (left, right) in enumerate(self.dictionary.pairs[indices]):
            column = np.multiply(self.factors[left], self.factors[right], out=columns[row])
            column -= mean[row]
            column *= scale[row]
        return columns
