"""Choosing the few features of a dictionary that explain a wanted correction."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from dpdgen.arrays import Complex, Mask
from dpdgen.errors import InputError
from dpdgen.features.dictionary import Dictionary
from dpdgen.features.feature import Feature, feature_name
from dpdgen.features.greedy import greedy_order
from dpdgen.features.lasso import SURVIVORS, search_penalty, survivors
from dpdgen.features.mrmr import Form, mrmr_order
from dpdgen.features.regression import Regression
from dpdgen.progress import step

type Method = Literal["greedy", "lasso-mrmr"]

MIN_SAMPLES, MAX_SAMPLES = 100, 200_000
MAX_KEEP = 1000
MAX_FACTOR_VALUES = 300_000_000  # 1.2 GB


@dataclass(frozen=True)
class Selection:
    """`features` are best first. `survivors` counts those left by the LASSO, or by the greedy method."""

    features: tuple[Feature, ...]
    candidates: int
    survivors: int

    @property
    def names(self) -> list[str]:
        return [feature_name(feature) for feature in self.features]

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        return {"candidates": self.candidates, "survivors": self.survivors, "features": self.names}


def sample_regression(
    dictionary: Dictionary,
    samples: int,
    seed: int,
    signal: Complex,
    target: Complex,
    usable: Mask | None = None,
) -> Regression:
    """The regression on at most `samples` usable samples, drawn evenly from those with a whole history."""
    rows = np.arange(dictionary.delays[-1], len(signal) - dictionary.lookahead)
    if usable is not None:
        rows = rows[usable[rows]]
    if len(rows) < MIN_SAMPLES:
        raise InputError(
            f"Only {len(rows)} samples have a whole history of {dictionary.memory}; selection needs "
            f"{MIN_SAMPLES}. Use a longer capture or less memory."
        )
    if len(rows) > samples:
        rows = np.sort(np.random.default_rng(seed).choice(rows, samples, replace=False))
    if len(rows) * len(dictionary.factors) > MAX_FACTOR_VALUES:
        raise InputError(
            f"This dictionary can be searched on at most {MAX_FACTOR_VALUES // len(dictionary.factors):,} "
            "samples. Lower the samples, the memory or the order."
        )
    regression = Regression(dictionary, signal, target, rows)
    if not (np.isfinite(regression.factors).all() and np.isfinite(regression.target).all()):
        raise InputError("The signals hold values that are not finite. Remove them and scale the peak to 1.")
    return regression


def select_features(
    signal: Complex,
    target: Complex,
    dictionary: Dictionary,
    method: Method,
    samples: int,
    keep: int,
    validation: tuple[Complex, Complex] | tuple[Complex, Complex, Mask] | None = None,
    usable: Mask | None = None,
    mrmr_form: Form = "quotient",
    seed: int = 0,
) -> Selection:
    """At most `keep` features of `signal` (peak about 1) that predict (target - signal) r.

    `validation` is another signal, its target and optionally its usable samples; the greedy method stops
    where they stop improving. Nothing is selected when `target` equals `signal`.
    """
    if method not in get_args(Method.__value__):
        raise InputError(f"Unknown method {method!r}. Choose greedy or lasso-mrmr.")
    if mrmr_form not in get_args(Form.__value__):
        raise InputError(f"Unknown MRMR form {mrmr_form!r}. Choose quotient or difference.")
    if not 1 <= keep <= MAX_KEEP:
        raise InputError(f"Keep from 1 to {MAX_KEEP} features, not {keep}.")
    if not MIN_SAMPLES <= samples <= MAX_SAMPLES:
        raise InputError(f"Select on {MIN_SAMPLES} to {MAX_SAMPLES:,} samples, not {samples:,}.")

    if method == "greedy":
        with step(f"Searching {dictionary.candidates:,} features") as update:
            fit = sample_regression(dictionary, samples, seed, signal, target, usable)
            held_out = None if validation is None else sample_regression(dictionary, samples, seed, *validation)
            picks = greedy_order(fit, keep, held_out, update)
        left = len(picks)
    else:
        with step(f"LASSO on {dictionary.candidates:,} features") as update:
            fit = sample_regression(dictionary, samples, seed, signal, target, usable)
            support = survivors(search_penalty(fit, SURVIVORS, update)[1])
        left = len(support)
        with step(f"Ranking {left:,} survivors") as update:
            order = mrmr_order(fit.columns(support), fit.target, keep, mrmr_form, update) if left else []
        picks = [int(support[position]) for position in order]
    return Selection(tuple(dictionary.feature(pick) for pick in picks), dictionary.candidates, left)
