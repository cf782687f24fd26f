"""A model's integer graphs, and what they make of waveforms in capture units.

A model is lowered once. From then on it keeps its graphs: other weights, or another clamp or limit, only change the
values of the registers.
"""

from dataclasses import replace

import numpy as np

from dpdgen.arrays import Complex, Integers
from dpdgen.errors import InputError
from dpdgen.fixed.folding import without_registers
from dpdgen.fixed.interpreter import interpret
from dpdgen.fixed.limiter_proof import prove_limit
from dpdgen.fixed.lowering import lower
from dpdgen.models.evaluation import aligned
from dpdgen.models.graph import SAMPLE_MAX, SAMPLE_MIN, Graph
from dpdgen.models.network import Network
from dpdgen.models.predistorter import FULL_SCALE, FixedPoint, Graphs, Predistorter
from dpdgen.models.registers import Registers


def with_graphs(model: Predistorter, fixed: Graph | None, reloadable: Graph, registers: Registers) -> Predistorter:
    """Fills the registers, and proves the limit. Without a `fixed` graph, the filled one is folded into one."""
    for register, steps in ((registers.clamp, model.clamp), (registers.limit, model.limit)):
        if register is not None and steps is None:
            raise ValueError("it states no value for its graph's clamp or limit")
    reloadable = registers.fill(reloadable, model.fixed_point.network.weights, model.clamp, model.limit)
    fixed = fixed or without_registers(reloadable)
    if model.limit is not None:
        prove_limit(fixed, model.limit)
        prove_limit(reloadable, model.limit, registers.limit)
    return replace(model, graphs=Graphs(fixed, reloadable, registers, model.fixed_point, model.clamp, model.limit))


def _structure(fixed: FixedPoint, clamp: int | None, limit: int | None) -> object:
    """All that the graphs depend on and that no register holds."""
    network = fixed.network
    links = network.weights.keys(), network.residual, network.tabulated
    return links, fixed.weights, fixed.signals, clamp is None, limit is None


def lowered(model: Predistorter) -> Predistorter:
    """The model with graphs that match its weights, formats, clamp and limit."""
    old, wanted = model.graphs, (model.fixed_point, model.clamp, model.limit)
    if old and (old.fixed_point, old.clamp, old.limit) == wanted:
        return model
    try:
        if old and _structure(old.fixed_point, old.clamp, old.limit) == _structure(*wanted):
            return with_graphs(model, None, old.reloadable, old.registers)
        if old and not model.fixed_point.signals:
            raise ValueError("only the values of its weights, clamp and limit can change")
        return with_graphs(model, lower(model, reloadable=False)[0], *lower(model, reloadable=True))
    except ValueError as error:
        raise InputError(f"This model cannot be built: {error}. Train it again.") from error


def with_weights(model: Predistorter, network: Network, rounded_network: Network) -> Predistorter:
    """A refit: other weights in the same reloadable graph. It computes what the deployed core does with them."""
    model = lowered(model)
    return lowered(replace(model, network=network, fixed=replace(model.fixed_point, network=rounded_network)))


def graph_of(model: Predistorter, reloadable: bool = False) -> Graph:
    if model.graphs is None and not reloadable:  # training tries many word lengths, and needs no more than this
        return lower(model, reloadable=False)[0]
    graphs = lowered(model).graphs
    assert graphs
    return graphs.reloadable if reloadable else graphs.fixed


def to_samples(signal: Complex) -> Integers:
    """int16 [N, 2] from a signal whose full scale is 1.0. A sample beyond 16 bits shrinks and keeps its phase."""
    parts = np.ascontiguousarray(signal, complex).view(float).reshape(-1, 2) * FULL_SCALE
    beyond = np.flatnonzero(((parts > SAMPLE_MAX + 0.5) | (parts < SAMPLE_MIN - 0.5)).any(axis=1))
    parts[beyond] *= SAMPLE_MAX / np.abs(parts[beyond]).max(axis=1, keepdims=True)
    return np.asarray(np.clip(np.rint(parts, out=parts), SAMPLE_MIN, SAMPLE_MAX, out=parts), np.int16)


def from_samples(samples: Integers) -> Complex:
    return (samples / FULL_SCALE).view(complex).ravel()


def evaluate_fixed(model: Predistorter, wanted: Complex, reloadable: bool = False, loop: bool = False) -> Complex:
    """As `evaluate`, bit for bit as the generated code computes it."""
    graph = graph_of(model, reloadable)
    return aligned(model, wanted, lambda signal: from_samples(interpret(graph, to_samples(signal), loop)), loop)
