"""Captures taken behind a predistorter join a plain one, in any order, and keep what the amplifier really did."""

import numpy as np
import pytest
from impaired_captures import RATE, Faults, recorded, slotted, traffic, with_slow_memory

from dpdgen import InputError, inspect, load_capture
from dpdgen.arrays import limited
from dpdgen.signals.metrics import least_squares_gain, nmse_db
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, looped

X = traffic(12_000)


def played(name):
    return lambda pa_in: looped(SIMULATED_AMPLIFIERS[name], pa_in)


def two_paths(pa_in):
    """A second path turns on abruptly, so the gain still rises at 80% of full drive."""
    level = np.abs(pa_in)
    return pa_in * (1 + 0.6 * np.maximum(level - 0.35, 0) * np.exp(0.3j) - 0.25 * level**6)


def learnt(amplify, wanted):
    gain, pa_in = least_squares_gain(X, amplify(X)), wanted
    for _ in range(10):
        pa_in = limited(pa_in + 0.5 * (wanted - amplify(pa_in) / gain), 1)
    return pa_in


def rounds(amplify, inputs, scales, snr_db=45):
    faults = (Faults(scale, 30.3 + 11.4 * k, snr_db=snr_db) for k, scale in enumerate(scales))
    outputs = [recorded(amplify(x), own, k) for k, (x, own) in enumerate(zip(inputs, faults, strict=True))]
    return load_capture(pa_in=inputs, pa_out=outputs, sample_rate=RATE)


@pytest.mark.parametrize("name", ["doherty", "hard-saturation", "long-memory"])
def test_the_plain_capture_comes_first_wherever_it_is_listed(name):
    amplify = played(name)
    loud, quiet = (learnt(amplify, level * traffic(8000, seed=seed)) for seed, level in ((1, 0.9), (2, 0.1)))
    capture = rounds(amplify, [quiet, loud, X, learnt(amplify, 0.9 * X)], [1j, -0.7, 1, 1.5j])
    alone = rounds(amplify, [X], [1])
    assert capture.warnings == () and capture.channel.bandwidth_hz == pytest.approx(alone.channel.bandwidth_hz, 0.02)
    assert np.isin(capture.first.pa_in, X).all() and "Capture 3 counts as the first" in " ".join(capture.notes)
    assert not any(word in " ".join(capture.notes) for word in ("offset", "drift", "image", "ppm"))
    rows = capture.train.usable(200, 50)
    lag = capture.delay_samples - (30.3 + 2 * 11.4)  # the amplifier's own delay is taken out with the receiver's
    true = recorded(amplify(capture.train.pa_in), Faults(delay=-lag, snr_db=300))
    assert nmse_db(capture.train.pa_out[rows], true[rows]) < -42


def test_plain_captures_keep_their_order_though_their_skirts_are_wide():
    skirted = X + 0.02 * traffic(12_000, ((0, 0.5),), seed=3)
    capture = rounds(played("mild"), [0.2 * skirted, skirted], [1, 1j])
    assert np.abs(capture.first.pa_in).max() < 0.25 and "predistorting" not in " ".join(capture.notes)


@pytest.mark.parametrize("snr_db", [45, 60])
def test_a_rising_gain_behind_a_predistorter_is_told_from_swapped_files(snr_db):
    pa_in, faults = learnt(two_paths, 0.8 * X), Faults(snr_db=snr_db)
    assert inspect(pa_in=pa_in, pa_out=recorded(two_paths(pa_in), faults), sample_rate=RATE).usable
    with pytest.raises(InputError, match="wrong way round"):
        load_capture(pa_in=recorded(played("wideband")(X), faults), pa_out=X, sample_rate=RATE)


def test_a_fault_in_a_later_round_is_still_found():
    amplify = played("wideband")
    pa_in = learnt(amplify, 0.9 * X)
    broken = np.where(abs(np.arange(len(X)) - 5000) < 150, 0, amplify(pa_in))
    with pytest.raises(InputError, match="stops following"):
        load_capture(pa_in=[X, pa_in], pa_out=[amplify(X), broken], sample_rate=RATE)


@pytest.mark.parametrize(("strength", "scale", "is_scaled"), [(-1.0, 1, False), (0, 1.06, True), (-1.0, 2, True)])
def test_a_gain_that_follows_the_mean_power_is_not_taken_for_the_receivers(strength, scale, is_scaled):
    amplify = with_slow_memory(SIMULATED_AMPLIFIERS["mild"], 700, strength)
    capture = rounds(amplify, [X, 0.6 * traffic(12_000, seed=1)], [1, scale])
    assert ("Scaled" in " ".join(capture.notes)) == is_scaled


def test_bursts_from_two_rounds_keep_their_slow_changes():
    amplify = with_slow_memory(SIMULATED_AMPLIFIERS["mild"], 3000)
    first = slotted(traffic(40_000), (1, 0, 0.5, 1, 0.25, 0, 1, 1))
    later = learnt(played("mild"), 0.9 * slotted(traffic(40_000, seed=1), (0.5, 1, 1, 0, 1, 0.25, 0, 1)))
    capture = rounds(amplify, [later, first], [1j, 1])
    assert not any(word in " ".join(capture.notes) for word in ("offset", "drift", "Scaled"))
    assert capture.warnings == () and np.isin(capture.first.pa_in, first).all()
