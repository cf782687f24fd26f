"""A small least-squares model of the amplifier, which separates what it does from noise and drift."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from dpdgen.arrays import TINY, Complex, Integers
from dpdgen.captures.capture import Split

FIT_MEMORY = 24  # samples; no regressor reaches further either way
FIT_ROWS = 12_000  # plenty for some sixty terms
_LINEAR_TAPS = range(-12, FIT_MEMORY + 1)
_NONLINEAR_TAPS = (-2, -1, 1, 2, 4)
LINEAR_TERMS = len(_LINEAR_TAPS)
MODULATOR_TERMS = 2  # the image and the leakage, which come last
RIDGE = 1e-11  # of the Gram matrix's scale; keeps it invertible in double precision
_PEAK_ROWS = 300  # an even sample would hold too few of the rare peaks
_BLOCK_ROWS = 4096  # keeps the regressors of a long record out of memory


@dataclass(frozen=True, eq=False)
class AmplifierFit:
    coefficients: Complex
    peak: float

    @classmethod
    def fit(cls, pa_in: Complex, pa_out: Complex, rows: Integers) -> AmplifierFit:
        rows, peak = fitting_rows(pa_in, rows), float(np.abs(pa_in).max())
        return cls(solve(regressors(pa_in, rows, peak), pa_out[rows]), peak)

    def output(self, pa_in: Complex, rows: Integers) -> Complex:
        blocks = np.array_split(rows, len(rows) // _BLOCK_ROWS + 1)
        return np.concatenate([regressors(pa_in, block, self.peak) @ self.coefficients for block in blocks])


def regressors(pa_in: Complex, rows: Integers, peak: float) -> Complex:
    """Linear taps first, then compression with short memory, an image and leakage. Indices wrap."""
    linear = np.take(pa_in, rows[:, None] - np.array(_LINEAR_TAPS), mode="wrap") * complex(1 / peak)
    now = linear[:, _LINEAR_TAPS.index(0), None]
    near = linear[:, [_LINEAR_TAPS.index(tap) for tap in _NONLINEAR_TAPS]]
    power = np.minimum(np.abs(near), 1) ** 2
    memory = [near * power, near * power**2, now * power]
    return np.hstack([linear, memoryless_basis(now[:, 0])[:, 1:], *memory, now.conj(), np.ones_like(now)])


def memoryless_basis(drive: Complex) -> Complex:
    """Eight basis functions without memory, for any smooth AM/AM and AM/PM of a `drive` that peaks at 1."""
    return np.asarray(drive[:, None] * np.polynomial.chebyshev.chebvander(2 * np.minimum(np.abs(drive), 1) - 1, 7))


def solve(columns: Complex, target: Complex) -> Complex:
    """Least squares, with a ridge that grows with the noise.

    An oversampled signal says little about the taps' response far from its band. Left free, that response
    turns a jump in the input, such as a burst's edge, into a huge output.
    """
    gram, projected = gram_matrix(columns), (target.conj() @ columns).conj()
    unit = (np.trace(gram).real / len(gram) + 1e-280) * np.eye(len(gram))
    free = np.linalg.solve(gram + RIDGE * unit, projected)
    unexplained = 1 - np.vdot(projected, free).real / max(float(np.vdot(target, target).real), TINY)
    return np.asarray(np.linalg.solve(gram + max(unexplained / len(target), RIDGE) * unit, projected), complex)


def gram_matrix(columns: Complex) -> Complex:
    """The products of all columns with one another. By symmetry, BLAS computes only half of them."""
    upper = blas.zherk(1, columns.T).conj()
    return np.asarray(upper + np.triu(upper, 1).conj().T)


def signal_rows(split: Split) -> Integers:
    """Where the model can be fitted: neither in a silence nor at a seam."""
    return np.flatnonzero(split.usable(FIT_MEMORY, FIT_MEMORY) & split.active)


def fitting_rows(pa_in: Complex, rows: Integers) -> Integers:
    """A sample of `rows` that includes the peaks, so that the fit holds there too."""
    if len(rows) <= FIT_ROWS:
        return rows
    peaks = rows[np.argpartition(np.abs(pa_in[rows]), -_PEAK_ROWS)[-_PEAK_ROWS:]]
    return np.union1d(subsample(rows), peaks).astype(np.intp)


def subsample(rows: Integers, count: int = FIT_ROWS) -> Integers:
    """At most `count` of `rows`, in order and repeatable, with no stride to beat against a symbol."""
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
