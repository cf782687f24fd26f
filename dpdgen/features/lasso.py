"""The LASSO over the implicit dictionary: minimise mean((y - X c)^2) / 2 + penalty * sum(|c|).

Only a working set of columns exists. A pass over the dictionary finds those that break the optimality
conditions, and an active-set Newton method solves the small problem; coordinate descent would crawl, because
the features of an oversampled signal are nearly collinear. docs/selection.md has the measurement.
"""

import numpy as np
from scipy.linalg import lapack

from dpdgen.arrays import Integers, Real
from dpdgen.features.regression import Regression
from dpdgen.progress import Update

SURVIVORS = 2000  # as in the paper
TOLERANCE = 1e-3  # on the optimality conditions, as a share of the penalty
_ROUGH = 0.2  # the same, on the way to the final penalty
_SMALLEST_PENALTY = 3e-6  # of the largest; single precision resolves no less
_DAMPING = 1e-6  # covers the rounding of the Gram matrix; it slows a step and does not move the optimum
_MAX_ROUNDS = 100  # only a guard against a loop without end


def _damped_inverse(gram: Real) -> Real:
    damping = _DAMPING
    while True:
        damped = gram.copy()
        damped.flat[:: len(gram) + 1] += damping
        factor, failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True)
        if not failed:
            lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
            return np.asarray(lower + np.tril(lower, -1).T)
        damping *= 10


def _newton_step(gram: Real, correlation: Real, penalty: float, start: Real) -> Real:
    """Walk from `start` to the quadratic's minimum, pinning each coefficient that reaches zero on the way."""
    inverse, signs = _damped_inverse(gram), np.sign(np.where(start, start, correlation))
    point, goal = start.copy(), start + inverse @ (correlation - penalty * signs)
    pinned = np.empty_like(inverse)  # rank-one corrections of the inverse, one for each pinned coefficient
    free = np.ones(len(start), bool)
    for count in range(len(start)):
        crossing = np.flatnonzero(free & (goal * signs < 0))
        if not len(crossing):
            break
        fractions = point[crossing] / (point[crossing] - goal[crossing])
        first = crossing[np.argmin(fractions)]
        point += fractions.min() * (goal - point)
        response = inverse[:, first] - pinned[:count, first] @ pinned[:count]
        goal -= response * goal[first] / response[first]
        pinned[count] = response / np.sqrt(response[first])
        free[first] = False
    return np.asarray(np.where(free, goal, 0))


class Lasso:
    """The solution for one real target. Each `solve` starts from the one before."""

    def __init__(self, regression: Regression, target: Real) -> None:
        self.regression, self.target = regression, target
        self.support: Integers = np.empty(0, np.int64)
        self.coefficients: Real = np.empty(0)
        self.residual = target
        self.correlation = regression.correlate(target)
        self._columns: Real = np.empty((0, regression.samples), np.float32)
        self._gram: Real = np.empty((0, 0))

    def violation(self, penalty: float) -> float:
        """How far the worst feature of the whole dictionary is from optimal, as a share of the penalty."""
        inside = np.abs(self.correlation[self.support] - penalty * np.sign(self.coefficients))
        return float(max(np.abs(self.correlation).max() - penalty, inside.max(initial=0)) / penalty)

    def solve(self, penalty: float, tolerance: float = TOLERANCE) -> None:
        for _ in range(_MAX_ROUNDS):
            if self.violation(penalty) <= tolerance:
                return
            self.improve(penalty)

    def improve(self, penalty: float) -> None:
        """One round: admit the worst violators, take a Newton step, and pass over the dictionary."""
        strength = np.abs(self.correlation)
        penalty = max(penalty, float(strength.max()) / 4)  # a distant penalty is approached in stages
        strength[self.support] = 0
        violators = np.flatnonzero(strength > penalty)
        new = violators[np.argsort(-strength[violators])[: 50 + len(self.support) // 3]]
        columns = self.regression.columns(new)
        cross = self._columns @ columns.T / self.regression.samples
        gram = np.block([[self._gram, cross], [cross.T, columns @ columns.T / self.regression.samples]])
        working = np.concatenate([self.support, new])
        start = np.concatenate([self.coefficients, np.zeros(len(new))])
        coefficients = _newton_step(gram, self.correlation[working], penalty, start)

        change = (coefficients - start).astype(np.float32)
        old = len(self.support)
        self.residual = self.residual - change[:old] @ self._columns - change[old:] @ columns
        self.correlation = self.regression.correlate(self.residual)
        kept = np.flatnonzero(coefficients)
        self._columns = np.concatenate([self._columns[kept[kept < old]], columns[kept[kept >= old] - old]])
        self.support, self.coefficients, self._gram = working[kept], coefficients[kept], gram[np.ix_(kept, kept)]


def search_penalty(regression: Regression, wanted: int, update: Update) -> tuple[float, list[Lasso]]:
    """The penalty at which the two parts of the target together keep `wanted` features, within 3%.

    It keeps fewer where the capture supports no more: at most one for every three samples, and only those
    that matter above the rounding noise.
    """
    wanted = min(wanted, regression.samples // 3)
    parts = [Lasso(regression, part) for part in regression.target]
    penalty = max(float(np.abs(part.correlation).max()) for part in parts)
    smallest, too_low, too_high = penalty * _SMALLEST_PENALTY, 0.0, penalty
    count, tolerance = 0, _ROUGH
    for _ in range(_MAX_ROUNDS if penalty else 0):
        # The count grows about as 1 / penalty.
        guess = penalty * np.clip(count / wanted, 0.5, 2)
        penalty = max(guess if too_low < guess <= too_high else np.sqrt(too_low * too_high), smallest)
        for part in parts:
            part.solve(penalty, tolerance)
        count = len(survivors(parts))
        update(min(count / wanted, 1))
        arrived = abs(count - wanted) <= max(0.03 * wanted, 1) or (penalty == smallest and count < wanted)
        if tolerance == _ROUGH:
            tolerance = TOLERANCE if arrived or count > 0.9 * wanted else _ROUGH
        elif arrived:
            break
        elif count > wanted:
            too_low = penalty
        else:
            too_high = penalty
    return float(penalty), parts


def survivors(parts: list[Lasso]) -> Integers:
    return np.unique(np.concatenate([part.support for part in parts]))
