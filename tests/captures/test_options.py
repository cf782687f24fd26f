"""Units, bandwidth, and when the simulated amplifier stands in."""

import numpy as np
import pytest
from impaired_captures import RATE, slotted, traffic
from scipy.io import savemat

from dpdgen.api.inspect import inspect
from dpdgen.captures.loading import load_capture
from dpdgen.captures.simulated import simulated_capture
from dpdgen.errors import InputError
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, looped

X = traffic(8000)


def amplified(x):
    return looped(SIMULATED_AMPLIFIERS["mild"], x)


@pytest.mark.parametrize("stated", [1280, 1.28])
def test_a_rate_that_is_hardly_in_hertz_is_questioned_and_the_right_one_accepted(stated, tmp_path):
    savemat(path := tmp_path / "run.mat", {"x": X, "y": amplified(X), "fs": stated})
    with pytest.raises(InputError, match="MHz"):
        load_capture(path)
    capture = load_capture(path, sample_rate=RATE)
    assert capture.channel.sample_rate_hz == RATE
    assert "Resampled" not in " ".join(capture.corrections)
    with pytest.raises(InputError, match="states a sample rate"):
        load_capture(path, sample_rate=1e9)


@pytest.mark.parametrize("bandwidth", [205, 205e3, 100e6])
def test_a_bandwidth_far_below_the_inputs_is_refused(bandwidth):
    options = {"pa_in": X, "pa_out": amplified(X), "sample_rate": RATE, "bandwidth": bandwidth}
    assert not inspect(**options).summary()["usable"]
    with pytest.raises(InputError, match="`bandwidth`"):
        load_capture(**options)


def unfiltered_symbols(size=2048):
    """OFDM whose symbols jump, which gives skirts that fall only slowly."""
    return np.concatenate([traffic(size, seed=seed) for seed in range(12)])


@pytest.mark.parametrize("x", [X, unfiltered_symbols(), slotted(traffic(24_000), (1, 0, 0) * 6)])
def test_the_measured_bandwidth_is_the_carriers_and_not_that_of_its_skirts(x):
    channel = load_capture(pa_in=x, pa_out=amplified(x), sample_rate=RATE).channel
    assert 1 <= channel.bandwidth_hz / (0.16 * RATE) < 1.03


def test_aclr_is_measured_across_the_splits_of_a_capture_with_power_steps():
    x = slotted(traffic(24_000), (1, 0.5, 0.25))
    y, frequency = amplified(x), np.fft.fftfreq(len(x))
    lines = np.abs(np.fft.fft(y)) ** 2
    true = lines[np.abs(frequency - 0.162) < 0.081].sum() / lines[np.abs(frequency) < 0.081].sum()
    found = inspect(pa_in=x, pa_out=y, sample_rate=RATE, bandwidth=0.162 * RATE).summary()["aclr_db"]
    assert found["upper_db"] == pytest.approx(10 * np.log10(true), abs=1)


def test_a_record_too_short_for_aclr_says_so():
    x = 0.3 * traffic(1200)
    inspection = inspect(pa_in=x, pa_out=amplified(x), sample_rate=RATE, bandwidth=0.16 * RATE)
    assert inspection.summary()["aclr_db"] is None
    assert "no ACLR" in inspection.verdict


@pytest.mark.parametrize(
    "options",
    [
        {"sample_rate": RATE},
        {"data": []},
        {"pa_in": [], "pa_out": []},
        {"align": False},
        {"carriers": 1},
        {"through": X},
    ],
)
def test_a_capture_option_without_a_capture_is_refused(options):
    with pytest.raises(InputError, match="No capture is named"):
        load_capture(**options)


def test_only_the_capture_that_nobody_named_is_the_demo():
    assert load_capture(align=True, sample_rate=None).for_training(False).is_demo
    assert not simulated_capture(samples=4000).is_demo
