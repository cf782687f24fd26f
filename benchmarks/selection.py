"""Feature selection at the paper's size, beside scikit-learn's dense LASSO and with scikit-learn's parts inside.

Usage: python benchmarks/selection.py [OPENDPD_FOLDER]
"""

import resource
import sys
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn import linear_model
from sklearn.metrics import mutual_info_score

import dpdgen
from dpdgen.features import mrmr
from dpdgen.features.dictionary import Dictionary
from dpdgen.features.lasso import SURVIVORS, TOLERANCE, Lasso, search_penalty
from dpdgen.features.selection import sample_regression, select_features

SAMPLES = 15_000
FULL = Dictionary(200, 7, lookahead=4)


def post_inverse(folder, split):
    pa_in, pa_out = (
        np.loadtxt(folder / f"{split}_{side}.csv", delimiter=",", skiprows=1) @ [1, 1j] for side in ("input", "output")
    )
    return pa_out * np.vdot(pa_in, pa_in) / np.vdot(pa_in, pa_out), pa_in


def timed(function, *args):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*args)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def row(title, figure, target=""):
    print(f"{title:<52}{figure:<34}{target}", flush=True)


def objective_of(lasso, penalty):
    return np.mean(lasso.residual**2) / 2 + penalty * np.abs(lasso.coefficients).sum()


def reach(regression, target, penalty, objective):
    lasso = Lasso(regression, target)
    while objective_of(lasso, penalty) > objective and lasso.violation(penalty) > TOLERANCE:
        lasso.improve(penalty)
    return objective_of(lasso, penalty)


def descent(gram, correlation, penalty, start):
    """Given the Gram matrix it needs no samples. Of 700 and 3,000 sweeps a round, 700 are quicker on APA_200MHz."""
    given = {"precompute": gram, "Xy": correlation + gram @ start, "coef_init": start.copy(), "check_input": False}
    samples = np.zeros((1, len(gram))), np.ones(1)
    return linear_model.lasso_path(*samples, alphas=[penalty], max_iter=700, tol=0, **given)[1][:, 0]


def lars(gram, correlation, penalty, start):
    """Scaled to a penalty of 1, since it stops at an absolute tolerance."""
    path = {"n_samples": 1, "alpha_min": 1, "method": "lasso", "max_iter": 20_000, "return_path": False}
    return linear_model.lars_path_gram((correlation + gram @ start) / penalty, gram, **path)[2] * penalty


def information(levels, other):
    """From counted bins, which is 16 times quicker than from the samples."""
    tables = (np.bincount(row * mrmr.BINS + other, minlength=mrmr.BINS**2).reshape(mrmr.BINS, -1) for row in levels)
    return np.array([mutual_info_score(None, None, contingency=table) for table in tables])


def with_scikit_learn_inside(train):
    def select():
        return dpdgen.select(dpdgen.load_capture(), method="lasso-mrmr", memory=40)

    def until(deadline, solver):
        def solve(*problem):
            if time.process_time() > deadline:
                raise TimeoutError
            return solver(*problem)

        return solve

    row("simulated capture, M = 40: dpdgen", f"CPU {timed(select)[2]:.1f} s")
    for solver in (descent, lars):
        try:
            with patch("dpdgen.features.lasso._newton_step", until(time.process_time() + 90, solver)):
                row(f"  with scikit-learn's {solver.__name__}", f"CPU {timed(select)[2]:.1f} s")
        except TimeoutError:
            row(f"  with scikit-learn's {solver.__name__}", "not done after CPU 90 s")
    with patch("dpdgen.features.mrmr.mutual_information", information):
        cpu = timed(select_features, *train, FULL, "lasso-mrmr", SAMPLES, 200)[2]
    row("lasso-mrmr with scikit-learn's mutual information", f"CPU {cpu:.1f} s", "at most 90 s")


def beside_scikit_learn(train):
    dictionary = Dictionary(40, 7, lookahead=4)
    regression = sample_regression(dictionary, SAMPLES, 0, *train)
    penalty, _ = search_penalty(regression, SURVIVORS, lambda fraction: None)
    matrix = regression.columns(np.arange(len(dictionary.pairs))).T
    for name, target in zip(("real", "imaginary"), regression.target, strict=True):
        peer = linear_model.Lasso(penalty, fit_intercept=False, copy_X=False)
        with warnings.catch_warnings(action="ignore"):  # it stops at its default of 1,000 iterations
            _, theirs, their_cpu = timed(peer.fit, matrix, target.astype(np.float32))
        objective = np.mean((target - matrix @ peer.coef_) ** 2) / 2 + penalty * np.abs(peer.coef_).sum()
        reached, ours, our_cpu = timed(reach, regression, target, penalty, objective)
        row(f"M = 40, {name} part: scikit-learn", f"{theirs:.1f} s to {objective:.4e}")
        row(f"M = 40, {name} part: dpdgen", f"{ours:.2f} s to {reached:.4e}")
        row("  sooner by", f"{theirs / ours:.0f} times (CPU {their_cpu / our_cpu:.0f})", "at least 10")


def main():
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "data/APA_200MHz")
    train, validation = post_inverse(folder, "train"), post_inverse(folder, "val")
    row(f"{folder.name}, {FULL.candidates:,} candidates", "measured", "target")
    for method, keep, limit in (("greedy", 64, 15), ("greedy", 200, 15), ("lasso-mrmr", 200, 90)):
        found, wall, cpu = timed(select_features, *train, FULL, method, SAMPLES, keep, validation)
        title = f"{method}, {len(found.features)} of {keep} kept, {found.survivors} survivors"
        row(title, f"{wall:.1f} s (CPU {cpu:.1f} s)", f"at most {limit} s")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    row("peak memory", f"{peak / 1e9:.2f} GB", "at most 2 GB")

    regression = sample_regression(FULL, SAMPLES, 0, *train)
    penalty, parts = search_penalty(regression, SURVIVORS, lambda fraction: None)
    for part in parts:  # from the coefficients alone, not from the solver's running residual
        part.correlation = regression.correlate(part.target - part.coefficients @ regression.columns(part.support))
    worst = max(part.violation(penalty) for part in parts)
    row("optimality conditions, worst feature", f"{worst:.1e} of the penalty", f"at most {TOLERANCE:.0e}")
    beside_scikit_learn(train)
    with warnings.catch_warnings(action="ignore"):  # that a round did not converge
        with_scikit_learn_inside(train)


if __name__ == "__main__":
    main()
