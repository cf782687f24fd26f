import numpy as np
import pytest
from random_networks import model_around, random_network

from dpdgen.features.feature import Factor
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.objective import make_objective
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import BIAS, Head, Network, Neuron


def test_a_phase_normalised_network_follows_its_definition():
    neuron = Neuron(1, 0, "tanh")
    weights = {
        (neuron, (Factor("im", 2), Factor("env", -1, 3))): 1.5,
        (neuron, BIAS): 0.2,
        (Head("phase"), neuron): 0.1,
        (Head("phase", imaginary=True), (Factor("re", 1),)): -0.3,
    }
    model = model_around(Network(weights), clamp=None, limit=None)
    x = model.excerpt.pa_in / model.scale
    r = x.conj() / abs(x)
    hidden = np.tanh(1.5 * (np.roll(x, 2) * r).imag * abs(np.roll(x, -1)) ** 3 + 0.2)
    expected = x + r.conj() * (0.1 * hidden - 0.3j * (np.roll(x, 1) * r).real)
    assert (model.lookahead, model.network.memory) == (1, 2)
    np.testing.assert_allclose(evaluate(model, model.excerpt.pa_in)[2:-1], expected[2:-1] * model.scale, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_training_fits_the_function_that_is_deployed(seed):
    model = model_around(random_network(seed), clamp=None, limit=None)
    x = np.tile(model.excerpt.pa_in, 5)  # longer than one block of the evaluation
    fitted = Evaluation(model.network, make_objective(x / model.scale, x, np.ones(len(x), bool))).output
    np.testing.assert_allclose(evaluate(model, x), fitted[: len(x)] * model.scale, atol=1e-5)


def test_a_table_follows_its_polynomial():
    weights = {(Head("tap"), (Factor("env", 1, power),)): weight for power, weight in ((1, 0.2), (3, -0.4))}
    table, polynomial = (model_around(Network(weights, tabulated=tabulated)) for tabulated in (True, False))
    error = np.abs(evaluate(table, table.excerpt.pa_in) - evaluate(polynomial, table.excerpt.pa_in)).max()
    assert 0 < error < 0.4 * 6 / 32**2 / 8  # the bound of linear interpolation: curvature x step^2 / 8
