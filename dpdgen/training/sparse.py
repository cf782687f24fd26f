"""The default recipe: grow past the budget, prune back to it, repeat, and then prune down the cost curve."""

from dataclasses import replace

import numpy as np

from dpdgen.models.cost import Measure, Work, cost_of
from dpdgen.models.network import Network, Neuron
from dpdgen.progress import step
from dpdgen.training.candidates import Candidates
from dpdgen.training.derivatives import Evaluation
from dpdgen.training.growth import grow
from dpdgen.training.levenberg import levenberg_marquardt
from dpdgen.training.pruning import prune
from dpdgen.training.task import Task

_OVERSHOOT = 1.25
_GROWTH, _SMALLEST_GROWTH = 0.3, 30
_PRUNING, _CURVE_PRUNING = 0.07, 0.12
_PRODUCT_PRICE = 1.5  # a product of two signals takes a DSP block, which its one FLOP does not show
_WORTH_KEEPING = 1.25  # pruning must cost 1 dB before a network is kept unpruned
_PATIENCE, _PROGRESS = 3, 0.997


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


class SparseFit:
    def __init__(self, candidates: Candidates, validation: Task, measure: Measure, seed: int) -> None:
        self.candidates, self.task, self.validation, self.measure = candidates, candidates.task, validation, measure
        self.rng = np.random.default_rng(seed)

    def _price(self, work: Work) -> float:
        return work.price(self.measure) + _PRODUCT_PRICE * work.products

    def _cost(self, at: Evaluation) -> int:
        return cost_of(at.network).price(self.measure)

    def _held_out(self, at: Evaluation) -> float:
        return Evaluation(at.network, self.validation).loss

    def _grown(self, at: Evaluation, size: float) -> Evaluation:
        """Grown to `size`, or until the validation split stops improving."""
        best, idle = self._held_out(at), 0
        while idle < _PATIENCE and (cost := self._cost(at)) < size:
            spend = max(_SMALLEST_GROWTH, min(size - cost, _GROWTH * cost))
            larger = levenberg_marquardt(grow(at, self.candidates, self._price, spend, self.rng), self.task, 5)
            at = larger if larger.loss <= at.loss else at  # nearly equal columns can defeat single precision
            loss = self._held_out(at)
            best, idle = min(best, loss), 0 if loss < _PROGRESS * best else idle + 1
        return at

    def _pruned(self, at: Evaluation, size: float, rate: float = _PRUNING) -> Evaluation:
        while (cost := self._cost(at)) > size:
            at = levenberg_marquardt(prune(at, self._price, min(cost - size, rate * cost)), self.task, 3)
        return at

    def best(self, start: Network, budget: float, cycles: int, title: str) -> Network:
        at = Evaluation(start, self.task)
        best = (self._held_out(at) if self._cost(at) <= budget else np.inf, at)
        with step(title) as update:
            for cycle in range(cycles):
                if cycle % 2 and not start.tabulated:
                    self.candidates.nominate(at)
                at = self._grown(at, max(_OVERSHOOT * budget, budget + _SMALLEST_GROWTH))
                if self._cost(at) <= budget:  # a small model may have nothing to spare, such as a single table
                    best = min(best, (_WORTH_KEEPING * self._held_out(at), at), key=lambda scored: scored[0])
                at = self._pruned(at, min(budget, self._cost(at) / _OVERSHOOT if self._cost(at) < budget else budget))
                best = min(best, (self._held_out(at), at), key=lambda scored: scored[0])
                update((cycle + 1) / cycles)
            return _renumbered(levenberg_marquardt(best[1].network, self.task, 20, 5e-4).network)

    def curve(self, network: Network) -> list[Network]:
        """`network`, and ever cheaper ones pruned from it."""
        networks, at = [network], Evaluation(network, self.task)
        with step("Pruning along the cost curve"):
            while (at := self._pruned(at, (1 - _CURVE_PRUNING) * self._cost(at), _CURVE_PRUNING)).network.weights:
                networks.append(_renumbered(at.network))
        return networks
