import numpy as np
import pytest
from random_networks import model_around

from dpdgen.features.feature import Factor, FeatureSource
from dpdgen.features.slow import follow, settled, slow_envelopes, time_constant
from dpdgen.models.cost import cost_of
from dpdgen.models.evaluation import stream
from dpdgen.models.network import Head, Network

SHIFTS = [(0, 0), (3, 3), (0, 4), (2, 20), (20, 20)]


def by_definition(envelope, power, rise, fall):
    def mean(values):
        return np.convolve(values, np.full(16, 1 / 16))[: len(values)]

    levels = [0.0] * 16
    for value in mean(envelope**power):
        levels.append(levels[-16] + (value - levels[-16]) / 2 ** (rise if value > levels[-16] else fall))
    return levels[16:] if rise == fall else mean(levels[16:])


@pytest.mark.parametrize("samples", [1, 15, 16, 1003])
@pytest.mark.parametrize("power", [1, 2])
def test_slow_envelopes_follow_their_definition(power, samples):
    envelope = np.random.default_rng(0).rayleigh(0.2, samples)
    expected = [by_definition(envelope, power, *shifts) for shifts in SHIFTS]
    np.testing.assert_allclose(slow_envelopes(envelope, power, SHIFTS), expected, rtol=1e-12)


def test_the_state_continues_a_signal():
    means = np.random.default_rng(0).random(500)
    whole = follow(means, SHIFTS)
    np.testing.assert_allclose(follow(means[203:], SHIFTS, whole[:, 187:203]), whole[:, 203:], rtol=1e-12)


@pytest.mark.parametrize("shifts", [(4, 4), (2, 6)])
def test_a_step_charges_and_drains_with_the_time_constants(shifts):
    rate, count = 1e8, 1600
    times = np.arange(16, count + 1, 16) / rate
    up, down = (np.exp(-times / time_constant(shift, rate)) for shift in shifts)
    np.testing.assert_allclose(follow(np.ones(count), [shifts])[0, ::16], 1 - up)
    np.testing.assert_allclose(follow(np.zeros(count), [shifts], 1.0)[0, ::16], down)


@pytest.mark.parametrize("period", [16, 37, 4096, 5000])
@pytest.mark.parametrize("shifts", [*SHIFTS, (12, 20)])
def test_the_settled_state_comes_back_after_a_period(shifts, period):
    means = np.random.default_rng(0).random(period) * (np.arange(period) < 0.6 * period)
    state = settled(means, shifts)
    assert state.min() > -1e-12 and state.max() < 1
    np.testing.assert_allclose(follow(means, [shifts], state)[0, -16:], state, rtol=0, atol=1e-12)


@pytest.mark.parametrize("shifts", SHIFTS)
def test_the_flow_carries_its_state_from_block_to_block(shifts):
    factor = Factor("slow", 3, 2, *shifts)
    model = model_around(Network({(Head("one"), (factor,)): 1.0}), clamp=None, limit=None)
    signal = np.tile(model.excerpt.pa_in, 10)[:-5]
    np.testing.assert_allclose(stream(model.flow, signal) - signal, FeatureSource(signal).factor(factor), atol=1e-12)


def test_slow_factors_share_their_mean():
    def cost(*shifts):
        cost = cost_of(Network({(Head("tap"), (Factor("slow", 0, 2, *pair),)): 1.0 for pair in shifts}))
        return cost.flops_by_stage["slow"]

    assert [cost((0, 0)), cost((5, 5)), cost((5, 5), (9, 9)), cost((2, 9))] == [4, 4 + 3, 4 + 3 + 3, 4 + 4 + 4]
