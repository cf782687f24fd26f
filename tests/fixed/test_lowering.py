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
@pytest.mark.parametrize(("rise", "fall"), [(8, 8), (3, 9), (0, 20), (20, 20)])
def test_a_slow_envelope_s_step_response_is_exponential(rise, fall, reloadable):
    """The word lengths come from a signal that is far too short to charge it."""
    model = model_around(Network({(Head("tap"), (Factor("slow", 0, 2, rise, fall),)): -0.5}))
    model, count = quantise_to_match(model, model.excerpt.pa_in, -75), 40_000
    x = np.repeat([0.8, 0.4], count)
    gain = evaluate_fixed(model, x * model.scale, reloadable).real / model.scale / x
    up, down = ((1 - 2.0**-shift) ** (np.arange(count) / 16) for shift in (rise, fall))
    level = np.concatenate([0.64 * (1 - up), 0.16 + (0.64 * (1 - up[-1]) - 0.16) * down])
    assert np.abs(gain - (1 - 0.5 * level)).reshape(2, count)[:, 3000:].max() < 3e-4


def test_slow_envelopes_that_cancel_on_the_calibration_signal_are_not_cut_short_on_another():
    fast, slow = ((Factor("slow", 0, 2, shift, shift),) for shift in (0, 1))
    weights = {(Head("tap"), fast): -0.7, (Head("tap"), slow): 0.7}
    model = quantise_to_match(model_around(Network(weights)), np.linspace(0.1, 0.9, 30_000) + 0j, -70)
    x = np.tile(np.repeat([0.9, 0.1], 50), 20)
    assert nmse_db(evaluate_fixed(model, x), evaluate(replace(model, network=model.fixed.network), x)) < -65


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
