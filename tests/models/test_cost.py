"""The FLOP count, against the arithmetic that an evaluation really does."""

from collections import Counter

import numpy as np
import pytest
from random_networks import model_around, random_network

from dpdgen.models import flow as f
from dpdgen.models.cost import PROTECTION_FLOPS, cost_of
from dpdgen.models.evaluation import evaluate
from dpdgen.training.dense import DenseFamily, Shape
from dpdgen.training.options import TrainingOptions

FLOPS = {"add": 1, "multiply": 1, "shift": 1, "inverse root": 7, "relu": 1, "tanh": 10, "sigmoid": 10}
OPS = FLOPS | {"inverse root": 2, "relu": 0, "tanh": 2, "sigmoid": 2}
FUNCTIONS = {
    "add": np.add,
    "multiply": np.multiply,
    "inverse root": lambda a: np.maximum(a, 1e-30) ** -0.5,
    "relu": lambda a: np.maximum(a, 0),
    "tanh": np.tanh,
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
}


def counted(flow, signal):
    """Evaluates a flow with nothing but tallied operations, delays, signs and comparisons."""
    tally, values, roots = Counter(), [], {}

    def do(operation, *args):
        tally[operation] += 1
        return FUNCTIONS[operation](*args)

    def inverse_root(index):
        if index not in roots:
            roots[index] = do("inverse root", values[index])
        return roots[index]

    for step in flow.steps:
        args = [values[index] for index in step.args]
        match step.op:
            case f.Input(channel):
                value = (signal.real, signal.imag)[channel]
            case f.Delay(samples):
                value = np.concatenate([np.zeros(samples), args[0][:-samples]])
            case f.Follow(rise, fall):
                tally.update({"add": 2, "shift": 1, "relu": int(rise != fall)})
                value = np.zeros(16 + len(signal))
                for n, target in enumerate(args[0]):
                    value[n + 16] = value[n] + (target - value[n]) / 2 ** (rise if target > value[n] else fall)
                value = value[16:]
            case f.Sum(terms=summands, weights=weights):
                scaled = zip(weights, summands, args, strict=False)
                terms = [do("multiply", w, a) if term.link else w * a for w, term, a in scaled]
                value, *others = [*terms, *weights[len(args) :]]
                for term in others:
                    value = do("add", value, term)
            case f.Product():
                value = do("multiply", *args)
            case f.Activate(function):
                value = do(function, args[0])
            case f.Root() | f.OverRoot():
                value = do("multiply", args[0], inverse_root(step.args[-1]))
            case f.LimitGain(aim=aim):
                value = np.minimum(do("multiply", aim, inverse_root(step.args[0])), 1)
            case f.Clip(bound):
                value = np.clip(args[0], -bound, bound)
        values.append(value)
    return values[flow.outputs[0]] + 1j * values[flow.outputs[1]], tally


def dense(model, shape):
    network = DenseFamily(TrainingOptions(model=model), None, None).blank(shape)
    rng = np.random.default_rng(0)
    return network.with_weights({link: 0.05 * rng.normal() for link in network.weights})


DENSE = {
    "mp": dense("mp", Shape(4, 1, order=5)),
    "gmp": dense("gmp", Shape(3, 1, order=3, cross_order=2, cross_lags=1)),
    "pnn": dense("pnn", Shape(4, 1, hidden=(5, 3))),
}
NETWORKS = DENSE | {f"random{seed}": random_network(seed) for seed in range(40)}


def priced(tally, prices):
    return sum(prices[operation] * count for operation, count in tally.items())


@pytest.mark.parametrize("name", NETWORKS)
def test_the_count_equals_the_operations_of_an_evaluation(name):
    model = model_around(NETWORKS[name], clamp=None, limit=None)
    x = model.excerpt.pa_in
    output, tally = counted(model.flow, np.pad(x / model.scale, (0, model.lookahead)))
    np.testing.assert_allclose(output[model.lookahead :] * model.scale, evaluate(model, x), atol=1e-9)
    cost = model.cost
    assert (cost.flops, cost.ops, cost.multiplies) == (priced(tally, FLOPS), priced(tally, OPS), tally["multiply"])
    assert cost.flops == sum(cost.flops_by_stage.values()) and cost.parameters == len(model.network.weights)


def test_the_clamp_and_limiter_are_listed_at_their_cost():
    model = model_around(DENSE["mp"])
    assert priced(counted(model.flow, model.excerpt.pa_in)[1], FLOPS) == model.cost.flops + PROTECTION_FLOPS


def test_a_memory_polynomial_costs_what_horner_needs():
    taps, order = 4, 5
    envelope = 3 + 7 + 1 + 2  # |x|^2, its inverse root, |x|, and the third and fourth powers
    gain, product_and_add = 2 * 2 * (order - 1), 6 + 2
    cost = cost_of(DENSE["mp"])
    assert cost.flops == envelope + taps * (gain + product_and_add) and cost.parameters == 2 * taps * order
