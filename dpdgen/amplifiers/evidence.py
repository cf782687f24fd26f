"""Bayesian least squares, in which the capture also decides how large each kind of term is (MacKay, 1992)."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from dpdgen.amplifiers.terms import SLOW, STATIC, Part, Term
from dpdgen.arrays import Complex, Real

_STEPS, _WARM_STEPS = 14, 6  # more only shrink further what is negligible already
_PULL = 0.1  # of one weight's evidence, back towards the prior: what the capture cannot show is not taken for zero
# The gain without memory is well seen, so it may bend as sharply as the capture says. A slow envelope is seen over
# a part of its range, and a large weight would go wild over the rest.
_OWN_GROWTH: dict[Hashable, float] = {STATIC: 8.0, SLOW: 0.7}
_LEAST_NOISE = 1e-7  # of the output's power; the terms are in single precision


@dataclass(frozen=True, eq=False)
class Equations:
    """Normal equations in real parameters, which `to_weights` turns into a complex weight for each term.

    `terms` holds each parameter's.
    """

    gram: Real
    correlation: Real
    energy: float
    count: int
    terms: Sequence[Term]
    to_weights: sparse.csr_array


def equations(terms: Sequence[Term], gram: Complex, correlation: Complex, energy: float, samples: int) -> Equations:
    owners = np.cumsum([not term.is_mirror for term in terms]) - 1
    parts = [(1, -1j if term.is_mirror else 1j) for term in terms]
    places = np.arange(len(terms)).repeat(2), (2 * owners[:, None] + [0, 1]).ravel()
    to_weights = sparse.csr_array((np.ravel(parts), places))
    back, own = to_weights.conj().T, [term for term in terms if not term.is_mirror for _ in "ri"]
    real = (back @ gram @ to_weights).real, (back @ correlation).real
    return Equations(*real, energy, 2 * samples, own, to_weights)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The most likely weights, others that the capture allows as well as [draws, terms], and the evidence in nats.

    `scales` says by how many nepers each trait's variance has grown.
    """

    weights: Complex
    draws: Complex
    evidence: float
    parts: Collection[Part]
    scales: dict[Hashable, float]


def posterior(
    given: Equations, parts: Collection[Part], growth: float, distrust: float, draws: int, near: Posterior | None = None
) -> Posterior:
    """For the terms of these parts. A trait's variance may grow by `growth` nepers, and shrink without end.

    What a model misses is no white noise, so `distrust` samples count as one. A fit that is `near` saves steps.
    """
    used = [index for index, term in enumerate(given.terms) if term.part in (None, *parts)]
    gram, correlation = given.gram[np.ix_(used, used)], given.correlation[used]
    sizes, traits = np.array([given.terms[i].size for i in used]), [set(given.terms[i].traits) for i in used]
    names = list(dict.fromkeys(trait for index in used for trait in given.terms[index].traits))
    members = np.array([[name in own for own in traits] for name in names], float)
    sharing = members @ members.sum(axis=0) / members.sum(axis=1)  # traits that move a term together each go part way
    most = np.array([_OWN_GROWTH.get(name[0], growth) if isinstance(name, tuple) else growth for name in names])
    scales = np.minimum([near.scales.get(name, 0) if near else 0 for name in names], most)
    noise = 1e-4 * given.energy / given.count
    for _ in range(_WARM_STEPS if near else _STEPS):
        spread, doubt = sizes * np.exp(scales @ members / 2), noise * distrust
        precision = gram * np.outer(spread, spread / doubt) + np.eye(len(used))
        lower = linalg.cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
        root = linalg.lapack.dtrtri(lower, lower=1)[0]
        unit = root.T @ (root @ (correlation * spread)) / doubt
        mean, determined = unit * spread, 1 - np.einsum("ij,ij->j", root, root)
        left = max(given.energy - 2 * mean @ correlation + mean @ gram @ mean, _LEAST_NOISE * given.energy)
        cost = left / doubt + unit @ unit + 2 * np.log(lower.diagonal()).sum() + given.count / distrust * np.log(noise)
        noise = left / max(given.count - determined.sum(), 1)
        change = (members @ unit**2 + _PULL * np.exp(-scales / 4)) / (members @ determined + _PULL)
        scales = np.minimum(scales + np.log(change) / sharing, most)
    scatter = spread[:, None] * (root.T @ np.random.default_rng(0).normal(size=(len(used), draws)))
    to_weights = given.to_weights[:, used]
    others = (to_weights @ (mean[:, None] + scatter)).T
    return Posterior(to_weights @ mean, others, -cost / 2, parts, dict(zip(names, scales.tolist(), strict=True)))
