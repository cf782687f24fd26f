"""A network on an objective's samples: its output, and the derivatives of the residuals by its weights."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from dpdgen.arrays import Complex, Real
from dpdgen.features.history import slow_values
from dpdgen.fitting.objective import FRAME, Objective, make_objective
from dpdgen.models.evaluation import activate
from dpdgen.models.network import BIAS, Activation, Head, Link, Network, Neuron, Source, Target

_SPAN = 8 * FRAME  # a block of the Jacobian that stays in cache
# A faint neuron could otherwise take a huge weight. That would not quantise, and a ReLU would go wild on a new peak.
_LEAST_POWER = {"relu": 1.0, "tanh": 0.01, "sigmoid": 0.01}


def slope(activation: Activation, activity: Real) -> Real:
    """The activation's derivative, from its output."""
    if activation == "relu":
        return (activity > 0).astype(np.float32)
    return 1 - activity * activity if activation == "tanh" else activity * (1 - activity)


class Evaluation:
    """Linearises `network` around its present weights. Links that it lacks count as having weight 0."""

    def __init__(self, network: Network, objective: Objective) -> None:
        self.network, self.objective = network, objective
        self._activities: dict[Neuron, Real] = {}
        self.output: Complex = objective.signal.copy() if network.residual else np.zeros_like(objective.signal)
        for target, row in network.rows.items():
            if isinstance(target, Neuron):
                self.add_neuron(target, row)
            else:
                gain = np.float32(row[BIAS]) if row.keys() == {BIAS} else self.drive(row)
                self.output += objective.basis(target) * gain
        self.residuals = objective.residuals(self.output)
        self.loss = float(np.square(self.residuals).sum(dtype=np.float64))

    def add_neuron(self, neuron: Neuron, row: Mapping[Source, float]) -> None:
        """Make a neuron's activity available as a source."""
        self._activities[neuron] = activate(neuron.activation, self.drive(row))

    def drive(self, row: Mapping[Source, float]) -> Real:
        total = np.zeros(len(self.objective), np.float32)
        for source, weight in row.items():
            total += np.float32(weight) * self.values(source)
        return total

    def values(self, source: Source) -> Real:
        return self._activities[source] if isinstance(source, Neuron) else self.objective.feature(source)

    def influence(self, target: Target) -> Complex:
        """The weighed change of the output for a unit change of the target's drive, at each sample."""
        return self._neuron_influences[target] if isinstance(target, Neuron) else self.objective.influence(target)

    @cached_property
    def _neuron_influences(self) -> dict[Neuron, Complex]:
        found = {neuron: np.zeros_like(self.output) for neuron in self.network.neurons}
        for target, row in reversed(self.network.rows.items()):
            if isinstance(target, Neuron):
                found[target] *= slope(target.activation, self.values(target))
            own = found[target] if isinstance(target, Neuron) else self.influence(target)
            for source, weight in row.items():
                if isinstance(source, Neuron):
                    found[source] += np.float32(weight) * own
        return found

    def jacobian_blocks(self, links: Sequence[Link]) -> Iterator[tuple[Real, Real]]:
        """Blocks of the transposed Jacobian, each with its share of the residuals."""
        factors = [(self.influence(target), self.values(source)) for target, source in links]
        buffer = np.empty(len(links) * _SPAN, np.complex64)
        for start in range(0, len(self.objective), _SPAN):
            span = slice(start, min(start + _SPAN, len(self.objective)))
            block = buffer[: len(links) * (span.stop - start)].reshape(len(links), span.stop - start)
            for column, (influence, values) in zip(block, factors, strict=True):
                np.multiply(influence[span], values[span], out=column)
            yield self.objective.to_bins(block, start), self.residuals[2 * start : 2 * span.stop]

    def normal_equations(self, links: Sequence[Link]) -> tuple[Real, Real]:
        """J'J and J'r. Blocks are multiplied in single precision, and summed in double."""
        hessian, gradient = np.zeros((len(links), len(links))), np.zeros(len(links))
        for block, residuals in self.jacobian_blocks(links):
            hessian += block @ block.T
            gradient += block @ residuals
        return hessian, gradient

    def stiffness(self, links: Sequence[Link]) -> Real:
        """The square of what a unit weight adds: to the output, relative to it, or to a neuron's drive."""
        sources, targets = {source for _, source in links}, {target for target, _ in links}
        powers = {source: _energy(self.values(source)) / len(self.objective) for source in sources}
        powers |= {s: powers[s] + _LEAST_POWER[s.activation] for s in sources if isinstance(s, Neuron)}
        gains = {target: _energy(self.influence(target)) if isinstance(target, Head) else 1.0 for target in targets}
        return np.array([max(gains[target] * powers[source], 1e-12) for target, source in links])


def output_of(network: Network, signal: Complex) -> Complex:
    """The bare network's output, without clamp or limiter, for a signal that loops."""
    slow = slow_values(signal, network.slow_envelopes)
    objective = make_objective(signal, np.ones_like(signal), np.ones(len(signal), bool), slow=slow)
    return Evaluation(network, objective).output[: len(signal)].astype(complex)


def _energy(values: Real | Complex) -> float:
    return float(np.vdot(values, values).real)
