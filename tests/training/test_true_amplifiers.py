"""Trained models through amplifiers that dpdgen's own models do not resemble."""

from dataclasses import replace

import numpy as np
import pytest
from fleet import member, radio
from scipy.signal import lfilter

import dpdgen


def trained(amplify, x, **options):
    return dpdgen.train(dpdgen.load_capture(pa_in=x, pa_out=radio.recorded(amplify(x), 0), sample_rate=2e8), **options)


def test_on_the_gan_model_of_3gpp_the_truth_is_near_the_range_and_quiet_traffic_stays_clean():
    amplify, _, peak = member("gan-2ghz")
    x = peak * radio.traffic(0, 49152)
    model = trained(amplify, x, max_flops=150)
    best, worst = model.summary()["simulated"]["aclr_range_db"]
    outputs = (amplify(dpdgen.predistort(model, level * x, loop=True)) for level in (1, 0.5, 0.25, 0.1))
    true, *quiet = map(radio.aclr_db, outputs)
    assert best < true < min(worst + 1.5, -52)
    assert worst - best < 8
    assert max(quiet) < -55
    assert all(factor.fall < 3 for factor in model.network.slow_envelopes)
    assert not any("regrowth" in note for note in model.record.corrections)


def test_heat_under_bursts_is_followed_at_its_time_constant_and_refitted_only_on_bursts():
    def amplify(x):
        heat = lfilter([1 / 3000], [1, 1 / 3000 - 1], np.tile(np.abs(x) ** 2, 2))[len(x) :]
        return x / np.sqrt(1 + 0.4 * np.abs(x) ** 2) * np.exp((-0.5 + 0.4j) * heat)

    x, new = radio.bursts(0, slot=4096), 0.97 * radio.bursts(1, slot=4096)
    model = trained(amplify, x, max_flops=60)
    assert radio.error_db(amplify(dpdgen.predistort(model, new, loop=True)), new) < -45
    assert {7, 8} & {factor.fall for factor in model.network.slow_envelopes}  # 2,048 and 4,096 samples
    assert max(model.record.nmse_db.test, model.record.prediction.forward_nmse_db) < -40

    def warm(x):
        return amplify(x) * np.exp(0.15j * np.abs(x) ** 2)

    def refitted(pa_in):
        capture = dpdgen.load_capture(pa_in=pa_in, pa_out=radio.recorded(warm(pa_in), 1), sample_rate=2e8)
        return dpdgen.train(capture, like=model)

    old_db, new_db = (radio.error_db(warm(dpdgen.predistort(m, new, loop=True)), new) for m in (model, refitted(x)))
    assert new_db < min(old_db - 5, -44)
    equalised = replace(model, record=replace(model.record, is_equalised=True))
    with pytest.raises(dpdgen.InputError, match="trained with `through`"):
        dpdgen.train(dpdgen.load_capture(pa_in=x, pa_out=warm(x), sample_rate=2e8), like=equalised)
    steady = refitted(radio.traffic(2, 16384))
    assert steady.network.weights == model.network.weights and "too steady" in steady.record.corrections[-1]


def test_regrowth_that_a_narrow_receiver_hides_widens_the_range():
    amplify = member("two-stages-1").amplify

    def received(x):
        return np.fft.ifft(np.fft.fft(amplify(x)) / np.sqrt(1 + (np.fft.fftfreq(len(x)) / 0.15) ** 32))

    x = radio.traffic(0, 16384)
    model = trained(received, x, max_flops=60, memory=16)
    best, worst = model.summary()["simulated"]["aclr_range_db"]
    assert best < radio.aclr_db(amplify(dpdgen.predistort(model, x, loop=True))) < worst
    assert any("three channel widths" in note for note in model.record.corrections)
