"""What must hold for the integer graph of any network, and for any 16-bit input."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from random_networks import model_around, random_network

from dpdgen.features.feature import Factor
from dpdgen.fixed.engine import evaluate_fixed, graph_of
from dpdgen.fixed.interpreter import interpret
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import BIAS, Head, Network, Neuron
from dpdgen.signals.metrics import nmse_db
from dpdgen.signals.waveforms import ofdm
from dpdgen.training.quantisation import quantise_to_match

SEEDS = range(8)
MODES = pytest.mark.parametrize("reloadable", [False, True])


@cache
def quantised(seed, bases=("tap", "image", "phase", "one")):
    model = model_around(random_network(seed, bases=bases))
    return quantise_to_match(model, model.excerpt.pa_in, -50)


def any_input(seed, count=20_000):
    rng = np.random.default_rng(seed)
    corners = rng.choice([-32768, -32767, -1, 0, 1, 32767], (count // 10, 2))
    return np.vstack([corners, rng.integers(-32768, 32768, (count, 2))]).astype(np.int16)


def magnitudes(samples):
    return np.hypot(*samples.astype(float).T)


@pytest.mark.parametrize("seed", SEEDS)
def test_fixed_point_follows_float_on_another_waveform(seed):
    model, x = quantised(seed), ofdm(4096, seed=seed).samples
    assert nmse_db(evaluate_fixed(model, x), evaluate(model, x)) < -45


def test_a_neuron_that_sleeps_near_the_highest_peak_gets_enough_bits():
    x = np.concatenate([np.linspace(0.6, 1, 4096), np.linspace(0.95, 0.6, 4096), np.linspace(0.6, 0.05, 4096)]) + 0j
    middling, envelope, power = Neuron(1, 0, "relu"), (Factor("env"),), (Factor("env", power=2),)
    drive = {(middling, BIAS): -0.75, (middling, envelope): 4.0, (middling, power): -5.0}  # from 0.3 to 0.5
    network = Network(drive | {(Head("tap"), middling): 2.0})
    model = quantise_to_match(model_around(network), x, -65)
    assert nmse_db(evaluate_fixed(model, x), evaluate(model, x)) < -65


@MODES
@pytest.mark.parametrize("seed", SEEDS)
def test_no_input_drives_the_output_past_the_limit(seed, reloadable):
    model = replace(quantised(seed), limit=[4096, 12345, 20000, 29491][seed % 4])
    peak = magnitudes(interpret(graph_of(model, reloadable), any_input(seed))).max()
    assert 0.99 * model.limit < peak <= model.limit


@MODES
@pytest.mark.parametrize("seed", SEEDS)
def test_silence_stays_silent_without_a_leakage_term(seed, reloadable):
    graph = graph_of(quantised(seed, ("tap", "image", "phase")), reloadable)
    burst_then_silence = np.pad(any_input(seed, 100), ((0, 100), (0, 0)))
    output = interpret(graph, burst_then_silence)
    assert output[:110].any() and not output[110 + graph.memory :].any()


@MODES
def test_the_limiter_keeps_the_phase(reloadable):
    model = model_around(Network({(Head("tap"), BIAS): 0.5}), limit=20000)
    samples = any_input(0)
    samples = samples[magnitudes(samples) > 14000]
    output = interpret(graph_of(quantise_to_match(model, model.excerpt.pa_in, -50), reloadable), samples)
    assert np.abs(np.angle((output @ [1, 1j]) / (samples @ [1, 1j]))).max() < 1e-3
    assert magnitudes(output).min() > 0.995 * model.limit
