"""The default recipe: grow past the budget, prune back to it, repeat, and then prune down the cost curve."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dpdgen.features.feature import Feature
from dpdgen.fitting.candidates import Candidates
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.growth import grow
from dpdgen.fitting.levenberg import levenberg_marquardt
from dpdgen.fitting.objective import Objective
from dpdgen.fitting.pruning import prune
from dpdgen.models.cost import Measure, Work, cost_of
from dpdgen.models.network import Network, Neuron
from dpdgen.progress import step

_OVERSHOOT = 1.25  # so that pruning has a choice, and links that were added early can lose their place
# Links are chosen on a linearisation, which holds only for a step that is small beside the network.
_GROWTH, _PRUNING, _CURVE_PRUNING = 0.3, 0.07, 0.12
_SMALLEST_GROWTH = 30  # pays for a square root, a tap and a few links together
_STEPS_AFTER_GROWTH, _STEPS_AFTER_PRUNING = 5, 3  # both leave the weights near their optimum
_LAST_STEPS, _LAST_TOLERANCE = 20, 5e-4  # 0.002 dB a step
_PRODUCT_PRICE = 1.5  # a product of two signals takes a DSP block, which its one FLOP does not show
_WORTH_KEEPING = 1.25  # pruning must cost 1 dB before a network is kept unpruned
_PATIENCE, _PROGRESS = 3, 0.997  # growth ends after so many rounds that each gain less than 0.01 dB


def _renumbered(network: Network) -> Network:
    """Neurons numbered from 0 in each layer, and each in the earliest layer that its sources allow."""
    names: dict[Neuron, Neuron] = {}
    for neuron in network.neurons:
        layer = 1 + max((names[s].layer for s in network.rows[neuron] if isinstance(s, Neuron)), default=0)
        names[neuron] = replace(neuron, layer=layer, index=sum(n.layer == layer for n in names.values()))
    return network.with_weights(
        {
            (names[t] if isinstance(t, Neuron) else t, names[s] if isinstance(s, Neuron) else s): weight
            for (t, s), weight in network.weights.items()
        }
    )


def _price(measure: Measure, work: Work) -> float:
    return work.price(measure) + _PRODUCT_PRICE * work.products


def _cost(at: Evaluation, measure: Measure) -> int:
    return cost_of(at.network).price(measure)


def _pruned(at: Evaluation, measure: Measure, size: float, rate: float) -> Evaluation:
    while (cost := _cost(at, measure)) > size:
        smaller = prune(at, partial(_price, measure), min(cost - size, rate * cost))
        at = levenberg_marquardt(smaller, at.objective, _STEPS_AFTER_PRUNING)
    return at


def grown_and_pruned(
    start: Network,
    candidates: Candidates,
    validation: Objective,
    measure: Measure,
    budget: float,
    cycles: int,
    rng: np.random.Generator,
) -> Network:
    """The network within `budget` that does best on `validation`."""

    def held_out(at: Evaluation) -> float:
        return Evaluation(at.network, validation).loss

    def grown(at: Evaluation, size: float, nominees: Sequence[Feature]) -> Evaluation:
        least, idle = held_out(at), 0
        while idle < _PATIENCE and (cost := _cost(at, measure)) < size:
            spend = max(_SMALLEST_GROWTH, min(size - cost, _GROWTH * cost))
            network = grow(at, candidates, nominees, partial(_price, measure), spend, rng)
            larger = levenberg_marquardt(network, at.objective, _STEPS_AFTER_GROWTH)
            at = larger if larger.loss <= at.loss else at  # nearly equal columns can defeat single precision
            loss = held_out(at)
            least, idle = min(least, loss), 0 if loss < _PROGRESS * least else idle + 1
        return at

    at, nominees = Evaluation(start, candidates.objective), list[Feature]()
    scored = [(held_out(at) if _cost(at, measure) <= budget else np.inf, start)]
    with step(f"Growing and pruning to {budget:,} {measure}") as update:
        for cycle in range(cycles):
            if cycle % 2 and not start.tabulated:
                nominees = candidates.nominees(at)
            at = grown(at, max(_OVERSHOOT * budget, budget + _SMALLEST_GROWTH), nominees)
            if (cost := _cost(at, measure)) <= budget:  # a small model may have nothing to spare, such as one table
                scored.append((_WORTH_KEEPING * held_out(at), at.network))
            at = _pruned(at, measure, cost / _OVERSHOOT if cost < budget else budget, _PRUNING)
            scored.append((held_out(at), at.network))
            update((cycle + 1) / cycles)
        best = min(scored, key=lambda entry: entry[0])[1]
        return _renumbered(levenberg_marquardt(best, candidates.objective, _LAST_STEPS, _LAST_TOLERANCE).network)


def cost_curve(network: Network, objective: Objective, measure: Measure) -> list[Network]:
    """`network`, and ever cheaper ones pruned from it."""
    networks, at = [network], Evaluation(network, objective)
    with step("Pruning along the cost curve"):
        while (at := _pruned(at, measure, (1 - _CURVE_PRUNING) * _cost(at, measure), _CURVE_PRUNING)).network.weights:
            networks.append(_renumbered(at.network))
    return networks
