"""Levenberg-Marquardt, with weight decay in proportion to the loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpdgen.arrays import Real
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.objective import Objective, sampled
from dpdgen.models.network import Head, Link, Network, Neuron

# A term as large as the output costs this share of the loss. So large terms cancel only where that pays well.
_HEAD_DECAY = 0.02
_NEURON_DECAY = {"relu": 1e-3, "tanh": 1e-4, "sigmoid": 1e-4}  # the bounded ones need less
_ROUNDING = 2e-7  # of the Hessian's diagonal: what single precision cannot resolve
_FIRST_DAMPING, _RISE, _FALL = 5.0, 6, 4  # it rises faster than it falls, since a failed step wastes an evaluation
_TRIALS = 6  # by then the damping has risen over 40,000 times, and there is no way down
_SAMPLES_PER_WEIGHT, _COARSE_TOLERANCE = 4, 1e-2  # enough to find the valley, and no more
_FINE_TOLERANCE = 3e-4  # 0.001 dB a step


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The decayed loss near `weights`: loss + 2 gradient' d + d' hessian d, for a change d."""

    links: Sequence[Link]
    weights: Real
    hessian: Real
    gradient: Real
    decay: Real


def _values(weights: Mapping[Link, float] | None, links: Sequence[Link]) -> Real:
    return np.array([(weights or {}).get(link, 0.0) for link in links])


def quadratic(
    at: Evaluation, links: Sequence[Link] | None = None, centre: Mapping[Link, float] | None = None
) -> Quadratic:
    """The weights decay towards `centre`, or else towards zero."""
    links = list(at.network.weights) if links is None else links
    weights = _values(at.network.weights, links)
    hessian, gradient = at.normal_equations(links)
    # Decay keeps terms from cancelling at great size, which would neither quantise nor carry over.
    rates = np.array([_NEURON_DECAY[t.activation] if isinstance(t, Neuron) else _HEAD_DECAY for t, _ in links])
    decay = max(at.loss, 1e-9) * rates * at.stiffness(links)
    hessian[np.diag_indices(len(links))] += decay + _ROUNDING * hessian.diagonal()
    return Quadratic(links, weights, hessian, gradient + decay * (weights - _values(centre, links)), decay)


def _stepped(local: Quadratic, hessian: Real, limits: Real) -> Real:
    """The weights after a Newton step. The one furthest past its limit is pinned there, until none is."""
    weights, free = local.weights.copy(), np.ones(len(limits), bool)
    while True:
        gradient = local.gradient + hessian[:, ~free] @ (weights - local.weights)[~free]
        weights[free] = local.weights[free] - np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        worst = np.argmax(np.abs(weights) / limits)
        if not abs(weights[worst]) > limits[worst]:
            return weights
        weights[worst], free[worst] = np.copysign(limits[worst], weights[worst]), False


def coarse_to_fine(
    network: Network, objective: Objective, steps: int, watch: Callable[[Evaluation], object] = lambda at: None
) -> Evaluation:
    """From a random start. The many first steps need only a few samples for each weight."""
    rng, count = np.random.default_rng(0), max(_SAMPLES_PER_WEIGHT * len(network.weights), 512)
    while network.neurons and count < len(objective) / 2:
        network = levenberg_marquardt(network, sampled(objective, count, rng), steps, _COARSE_TOLERANCE).network
        count *= 4
    return levenberg_marquardt(network, objective, steps, _FINE_TOLERANCE, watch=watch)


def _moved(at: Evaluation, links: Sequence[Link], weights: Real) -> Evaluation:
    return Evaluation(
        at.network.with_weights({**at.network.weights, **dict(zip(links, weights.tolist(), strict=True))}), at.objective
    )


def levenberg_marquardt(
    network: Network,
    objective: Objective,
    steps: int,
    tolerance: float = 2e-3,
    bounds: Mapping[Link, float] | None = None,
    watch: Callable[[Evaluation], object] = lambda at: None,
    centre: Mapping[Link, float] | None = None,
) -> Evaluation:
    """Stops after `steps`, or after two steps that each gain less than `tolerance` of the loss.

    `bounds` limits the magnitude of each weight. The weights decay towards `centre`, or else towards zero.
    """
    links = list(network.weights)
    rest = _values(centre, links)
    limits = np.array([np.inf if bounds is None else bounds[link] for link in links])
    # The loss is quadratic in the heads' weights. Where they are few, solving for them anew after each step
    # lets the step follow the curved valley in which a neuron's inputs shrink and its outputs grow.
    heads = np.array([isinstance(target, Head) for target, _ in links])
    projected = [link for link, head in zip(links, heads, strict=True) if head] if 4 * heads.sum() < len(links) else []
    at, damping, slow = Evaluation(network, objective), _FIRST_DAMPING * bool(network.neurons), 0
    for _ in range(steps if links else 0):
        local = quadratic(at, centre=centre)
        restraint = local.decay + 1e-5 * local.hessian.diagonal()
        before = at.loss + local.decay @ (local.weights - rest) ** 2
        for _trial in range(_TRIALS if network.neurons else 1):
            weights = _stepped(local, local.hessian + np.diag(damping * restraint), limits)
            trial = _moved(at, links, weights)
            if projected:
                linear = quadratic(trial, projected, centre)
                weights[heads] = _stepped(linear, linear.hessian, limits[heads])
                trial = _moved(trial, projected, weights[heads])
            after = trial.loss + local.decay @ (weights - rest) ** 2
            if after < before:
                break
            damping *= _RISE
        else:
            break
        at, damping = trial, damping / _FALL
        watch(at)
        slow += bool(before - after < tolerance * before)
        if slow == 2 or (not network.neurons and after > before / 2):
            break
    return at
