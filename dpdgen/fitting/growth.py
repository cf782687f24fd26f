"""Adding the links that gain most for their marginal cost.

A cheap screen of every candidate leaves a shortlist, from which orthogonal least squares then picks.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpdgen.arrays import Complex, Real
from dpdgen.features.feature import Feature
from dpdgen.fitting.candidates import Candidates
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.levenberg import quadratic
from dpdgen.fitting.objective import sampled
from dpdgen.fitting.pruning import Price
from dpdgen.models.cost import link_work, work_of
from dpdgen.models.network import BIAS, Head, Link, Network, Neuron, Source, Target

# The screen is rough and the choice is exact, so these trade a round's time against links that it overlooks.
_SCREEN_SAMPLES, _SHORTLIST, _PER_TARGET, _FINALISTS = 1536, 160, 6, 24
_BATCH = 32  # targets whose gradients are held in memory at once
_LINK_COST = 2  # a multiply and an add
_LEAST_GAIN = 1e-5  # of the loss; less is lost in single precision
_SHARED = 0.5  # later links will share new work, so its first user pays only part
_NEW_NEURON = 0.3  # and a new neuron has yet to be trained


class _Screen:
    """Estimates a link's gain: its correlation on all samples, over the part of its column that is new on a few."""

    def __init__(self, at: Evaluation, rng: np.random.Generator) -> None:
        self.at = at
        self.few = sampled(at.objective, _SCREEN_SAMPLES, rng)
        self.basis: Real = np.zeros((2, 0, _SCREEN_SAMPLES), np.float32)
        residuals = at.residuals
        if links := list(at.network.weights):
            local = quadratic(at)
            # What one more step of the present weights would remove is no gain of a new link.
            change = np.linalg.solve(local.hessian, local.gradient).astype(np.float32)
            residuals = np.concatenate([share - change @ block for block, share in at.jacobian_blocks(links)])
            few = [self._few_influence(target) * at.values(source)[self.few.rows] for target, source in links]
            columns = np.array(few).view(np.float32).astype(float)
            gram = columns @ columns.T
            basis = np.linalg.inv(np.linalg.cholesky(gram + np.diag(local.decay + 1e-7 * gram.diagonal()))) @ columns
            self.basis = np.array([basis[:, ::2], basis[:, 1::2]], np.float32)
        self.error = at.objective.from_bins(residuals).conj()
        self.adjoint = at.objective.adjoint(self.error)

    def _few_influence(self, target: Target) -> Complex:
        if isinstance(target, Head):
            return self.few.influence(target)
        return np.asarray(self.at.influence(target)[self.few.rows] * self.few.weight)

    def _gradient_of(self, target: Target) -> Real:
        if isinstance(target, Head):  # most candidates are heads, whose influence is not worth keeping
            return (self.adjoint * self.at.objective.basis(target)).real
        return (self.error * self.at.influence(target)).real

    def gains(self, targets: Sequence[Target], sources: Sequence[Source]) -> Real:
        values = np.array([self.at.values(source) for source in sources])
        few = values[:, self.few.rows].T
        squares, (real, imaginary) = np.square(few), self.basis
        batches = (targets[start : start + _BATCH] for start in range(0, len(targets), _BATCH))
        gains = np.vstack([np.array([*map(self._gradient_of, batch)]) @ values.T for batch in batches])
        for row, target in zip(gains, targets, strict=True):
            influence = self._few_influence(target)
            if len(sources) > len(real):
                known = (real * influence.real + imaginary * influence.imag) @ few
            else:
                known = real @ (influence.real[:, None] * few) + imaginary @ (influence.imag[:, None] * few)
            whole = np.abs(influence) ** 2 @ squares
            row *= row / (np.maximum(whole - np.square(known).sum(axis=0), 0) + 2e-5 * whole + 1e-20)
        return np.asarray(gains)


def grow(
    at: Evaluation,
    candidates: Candidates,
    nominees: Sequence[Feature],
    price: Price,
    spend: float,
    rng: np.random.Generator,
) -> Network:
    """Add links that cost about `spend` together. The result is the linearised optimum with them."""
    network, tabulated = at.network, at.network.tabulated
    screen = _Screen(at, rng)
    offer = candidates.offer(at, screen.error, nominees, rng)
    held = set(work_of(network.weights, tabulated))

    def needs(link: Link) -> list[Link]:
        """The link, and the inputs of a neuron that it brings in."""
        source = link[1]
        if isinstance(source, Neuron) and source in offer.neurons:
            return [link, *((source, own) for own in offer.neurons[source])]
        return [link]

    def marginal_cost(link: Link) -> float:
        own, *brought = (link_work(needed, tabulated) - held for needed in needs(link))
        shared = sum(price(work) for work in own if work.key != link)
        neuron = sum(map(price, frozenset().union(*brought) - own))
        return _LINK_COST + _SHARED * shared + _NEW_NEURON * neuron

    scored: dict[Link, float] = {}
    plain = Head("tap")
    for targets, sources in offer.tables:
        extra = np.array([marginal_cost((plain, source)) for source in sources])
        for target, gains in zip(targets, screen.gains(targets, sources) / extra, strict=True):
            links = ((target, sources[index]) for index in np.argsort(-gains))
            allowed = (link for link in links if link not in network.weights and offer.allows(link))
            for link, _ in zip(allowed, range(_PER_TARGET), strict=False):
                index = sources.index(link[1])
                scored[link] = gains[index] * extra[index] / marginal_cost(link)
    shortlist = sorted(scored, key=scored.__getitem__, reverse=True)[:_SHORTLIST]
    # A head's other part and its bias are cheap company, which the screen sees only one at a time.
    for target, source in shortlist[: _SHORTLIST // 6]:
        if isinstance(target, Head):
            other = replace(target, imaginary=not target.imaginary)
            company = [(other, source), (target, BIAS), (other, BIAS)]
            shortlist += [c for c in company if c not in network.weights and offer.allows(c)]
    shortlist = list(dict.fromkeys(shortlist))

    old = len(network.weights)
    local = quadratic(at, [*network.weights, *shortlist])
    solved = np.linalg.solve(local.hessian[:old, :old], local.hessian[:old, old:])
    gram = local.hessian[old:, old:] - local.hessian[old:, :old] @ solved
    gradient = local.gradient[old:] - solved.T @ local.gradient[:old]
    floor = 1e-7 * local.hessian.diagonal()[old:]
    weights = dict(network.weights)
    while spend > 0 and shortlist:
        gains = gradient**2 / np.maximum(gram.diagonal(), floor)
        best = max(np.argsort(-gains)[:_FINALISTS], key=lambda index: gains[index] / marginal_cost(shortlist[index]))
        if gains[best] < _LEAST_GAIN * at.loss or gram[best, best] <= floor[best]:
            break
        link, *brought = needs(shortlist[best])
        weights |= {link: 0.0} | {(n, s): offer.neurons[n][s] for n, s in brought}  # type: ignore[index]
        added = set(work_of([link, *brought], tabulated)) - held
        held |= added
        spend -= sum(map(price, added))
        pivot = gram[:, best] / gram[best, best]
        gradient, gram = gradient - pivot * gradient[best], gram - np.outer(pivot, gram[best])

    # Start the new links at their best values for the neurons as they are, so that new neurons have a gradient.
    free = [i for i, link in enumerate(local.links) if link in weights and isinstance(link[0], Head)]
    change = np.linalg.solve(local.hessian[np.ix_(free, free)], local.gradient[free])
    weights |= {local.links[i]: float(local.weights[i] - step) for i, step in zip(free, change, strict=True)}
    return network.with_weights(weights)
