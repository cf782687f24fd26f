"""Derivatives against finite differences, and each optimiser against an answer that is known."""

import numpy as np
import pytest
from random_networks import random_network

from dpdgen.features.dictionary import Dictionary
from dpdgen.features.feature import Factor
from dpdgen.fitting.adam import adam
from dpdgen.fitting.candidates import Candidates
from dpdgen.fitting.derivatives import Evaluation, output_of
from dpdgen.fitting.levenberg import coarse_to_fine, levenberg_marquardt
from dpdgen.fitting.objective import FRAME, make_objective
from dpdgen.fitting.pruning import prune
from dpdgen.fitting.sparse import cost_curve, grown_and_pruned
from dpdgen.models.cost import cost_of
from dpdgen.models.network import BIAS, Head, Network, Neuron

ENVELOPE, TANH = (Factor("env"),), Neuron(1, 0, "tanh")
TEACHER = Network(
    {(TANH, ENVELOPE): 2.0, (TANH, (Factor("re", 1),)): -1.0, (TANH, BIAS): -0.5, (Head("tap"), TANH): 0.3}
)
PLANTED = Network(
    {
        (Head("tap"), (Factor("env", 0, 2),)): 0.3,
        (Head("tap", imaginary=True), (Factor("env", 2),)): -0.2,
        (Head("tap", 57, imaginary=True), BIAS): 0.05,
        (Head("tap", -3), BIAS): 0.04,
    }
)


def noise(count, seed, size=0.25):
    return np.random.default_rng(seed).normal(scale=size, size=2 * count).view(complex)


def taught(network, seed=0, count=4096):
    x = noise(count, seed)
    return make_objective(
        x, output_of(network, x) + noise(count, seed + 100, 2.5e-4), abs(np.arange(count) - 2048) < 1900
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_jacobian_matches_finite_differences(seed):
    network, count = random_network(seed, activations=("tanh", "sigmoid")), 10 * FRAME
    response = (1 + noise(count, 2), noise(count, 3))
    spectrum = np.random.default_rng(4).uniform(0.5, 8, FRAME)
    objective = make_objective(noise(count, 0), noise(count, 1), np.arange(count) > 9, response, spectrum)
    links = list(network.weights)
    jacobian = np.hstack([block.copy() for block, _ in Evaluation(network, objective).jacobian_blocks(links)])
    for link, column in zip(links, jacobian, strict=True):
        moved = (network.with_weights(network.weights | {link: network.weights[link] + d}) for d in (0.02, -0.02))
        above, below = (Evaluation(other, objective).residuals for other in moved)
        assert np.linalg.norm((above - below) / 0.04 - column) < 2e-3 * np.linalg.norm(column) + 1e-4


def test_the_loss_is_the_nmse():
    objective = taught(TEACHER)
    expected = np.sum(abs(objective.signal - objective.target)[objective.usable] ** 2) / np.sum(
        abs(objective.target[objective.usable]) ** 2
    )
    assert Evaluation(Network({}), objective).loss == pytest.approx(expected, rel=1e-4)


def test_a_linear_model_lands_on_least_squares():
    objective = taught(PLANTED)
    terms = [output_of(Network({link: 1.0}, residual=False), objective.signal) for link in PLANTED.weights]
    *columns, wanted = (
        part[objective.usable].astype(complex).view(float) for part in (*terms, objective.target - objective.signal)
    )
    expected = np.linalg.lstsq(np.transpose(columns), wanted)[0]
    fitted = levenberg_marquardt(Network(dict.fromkeys(PLANTED.weights, 0.0)), objective, 5).network
    np.testing.assert_allclose(list(fitted.weights.values()), expected, atol=1e-5)


@pytest.mark.parametrize(
    "fit",
    [
        lambda start, objective: coarse_to_fine(start, objective, 60).network,
        lambda start, objective: adam(start, objective, 0),
    ],
)
def test_each_optimiser_recovers_a_teacher(fit):
    start = TEACHER.with_weights(dict(zip(TEACHER.weights, (0.8, 0.1, 0.0, 0.05), strict=True)))
    np.testing.assert_allclose([*fit(start, taught(TEACHER)).weights.values()], [*TEACHER.weights.values()], rtol=0.03)


def test_bounds_hold_and_the_free_weights_make_up_for_them():
    objective, bounds = taught(TEACHER), dict.fromkeys(TEACHER.weights, 1.5)
    clipped = TEACHER.with_weights({link: min(weight, 1.5) for link, weight in TEACHER.weights.items()})
    fitted = levenberg_marquardt(clipped, objective, 20, bounds=bounds)
    assert max(map(abs, fitted.network.weights.values())) <= 1.5
    assert fitted.loss < Evaluation(clipped, objective).loss / 5


def test_pruning_removes_a_useless_neuron_with_its_features_and_taps():
    useless = Neuron(1, 1, "tanh")
    extra = {(useless, (Factor("im", 9),)): 1.0, (useless, BIAS): 0.1, (Head("tap", 4), useless): 1e-5}
    padded = Network(TEACHER.weights | extra)
    saving = cost_of(padded).flops - cost_of(TEACHER).flops
    pruned = prune(Evaluation(padded, taught(TEACHER)), lambda work: work.flops, saving)
    assert pruned.weights.keys() == TEACHER.weights.keys() and pruned.memory == 1


def test_growing_and_pruning_find_planted_terms_with_a_far_tap_and_look_ahead():
    candidates, rng = Candidates(taught(PLANTED), Dictionary(100, 3, 8), "relu", False), np.random.default_rng(0)
    found = grown_and_pruned(Network({}), candidates, taught(PLANTED, 1), "flops", cost_of(PLANTED).flops, 4, rng)
    assert found.weights == pytest.approx(PLANTED.weights, abs=1e-3)
    costs = [cost_of(network).flops for network in cost_curve(found, candidates.objective, "flops")]
    assert len(costs) > 2 and costs == sorted(set(costs), reverse=True)
