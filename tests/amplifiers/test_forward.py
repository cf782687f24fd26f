"""Models of amplifiers whose structure they do not share, judged on a predistorted signal."""

import numpy as np
import pytest
from fleet import member, radio
from sklearn.linear_model import BayesianRidge

import dpdgen
from dpdgen.amplifiers.evidence import equations, posterior
from dpdgen.amplifiers.ilc import learn_input
from dpdgen.amplifiers.misfit import misfit_of
from dpdgen.amplifiers.terms import Term
from dpdgen.captures.capture import Split
from dpdgen.signals.channel import Channel
from dpdgen.training.options import TrainingOptions
from dpdgen.training.steps import prepare


def modelled(pa_in, pa_out, rate=1e8):
    capture = dpdgen.load_capture(pa_in=pa_in, pa_out=pa_out, sample_rate=rate)
    return prepare(capture, TrainingOptions(learning="indirect"))[0]


def true_aclr_db(testbed, amplify, peak):
    """With the input that is ideal for the model."""
    wanted = 0.93 * peak * radio.traffic(5, 16384)
    return radio.aclr_db(amplify(learn_input(testbed.amplifier, wanted, testbed.scaled.gain, peak)[0]))


@pytest.mark.parametrize(("name", "most_db"), [("cmos-28ghz", -64), ("ringing-supply-1", -54)])
def test_one_plain_capture_tells_how_to_predistort(name, most_db):
    amplify, rate, peak = member(name)
    x = peak * radio.traffic(0, 32768)
    assert radio.aclr_db(amplify(x)) > -36
    assert true_aclr_db(modelled(x, radio.recorded(amplify(x), 0), rate), amplify, peak) < most_db


def test_a_predistorted_capture_on_another_receiver_improves_the_model_and_draws_its_rivals_in():
    amplify, rate, peak = member("gan-2ghz")
    x = peak * radio.traffic(0, 32768)
    y = radio.recorded(amplify(x), 0)
    first = modelled(x, y, rate)
    u = learn_input(first.amplifier, peak * radio.traffic(1, 16384), first.scaled.gain, peak)[0]
    second = modelled([x, u], [y, 1.02 * radio.recorded(amplify(u), 1)], rate)
    assert true_aclr_db(second, amplify, peak) < min(true_aclr_db(first, amplify, peak) - 4, -62)
    spreads = [np.var(testbed.amplifier.rivals(u) - testbed.amplifier(u)) for testbed in (first, second)]
    assert spreads[1] < spreads[0] / 2
    assert abs(second.scaled.gain) == pytest.approx(abs(first.scaled.gain), rel=1e-3)


def test_a_receiver_that_wanders_is_no_slow_memory():
    amplify, rate, peak = member("volterra-1")
    x = peak * radio.traffic(0, 32768)
    wander = np.cumsum(np.random.default_rng(0).normal(size=2 * len(x)).view(complex)) * 2e-5
    assert modelled(x, radio.recorded(amplify(x) * (1 + wander), 0), rate).amplifier.slow_envelopes == []


def test_with_one_trait_the_posterior_is_bayesian_ridge_regression():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(60, 80)).view(complex)
    target = columns @ rng.normal(scale=0.05, size=80).view(complex) + rng.normal(scale=0.3, size=120).view(complex)
    terms = [Term(column, 1.0, 0.05, ("all",)) for column in columns.T]
    given = equations(terms, columns.conj().T @ columns, columns.conj().T @ target, np.vdot(target, target).real, 60)
    real = np.block([[columns.real, -columns.imag], [columns.imag, columns.real]])
    reference = BayesianRidge(fit_intercept=False).fit(real, np.r_[target.real, target.imag])
    found = posterior(given, (), growth=8, distrust=1, draws=4000)
    assert np.r_[found.weights.real, found.weights.imag] == pytest.approx(reference.coef_, abs=1e-3)
    assert np.var(found.draws.real, axis=0) == pytest.approx(reference.sigma_.diagonal()[:40], rel=0.12)


def test_white_noise_is_no_misfit_and_leakage_is():
    x, channel = radio.traffic(0, 65536), Channel(1.0, 0.2)
    noise = 0.01 * x.std() * np.random.default_rng(0).normal(size=2 * len(x)).view(complex) / 2**0.5
    leakage = 0.005 * radio.traffic(1, len(x)) * np.exp(0.4j * np.pi * np.arange(len(x)))
    clean, leaky = (misfit_of(error, Split(x, x), np.ones(len(x), bool), channel) for error in (noise, noise + leakage))
    assert clean.share < 0.01
    assert leaky.share == pytest.approx(0.2, abs=0.03)
    assert radio.aclr_db(x + leaky.errors(x, x)[0]) == pytest.approx(-46, abs=0.7)
    assert radio.aclr_db(x / 10 + leaky.errors(x / 10, x / 10)[0]) == pytest.approx(-66, abs=0.7)


def test_a_change_of_the_receivers_gain_between_captures_at_two_powers_is_no_slow_memory():
    amplify, rate, peak = member("volterra-1")
    inputs = [level * peak * radio.traffic(seed, 16384) for seed, level in enumerate((1, 0.7))]
    outputs = [gain * radio.recorded(amplify(x), 0) for gain, x in zip((1, 1.015), inputs, strict=True)]
    assert modelled(inputs, outputs, rate).slow == []
