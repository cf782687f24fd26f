from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from impaired_captures import BANDWIDTH, FAULTS, RATE, Faults, drive, examined, recorded, without_faults

from dpdgen.captures.capture import Capture, Split
from dpdgen.captures.gain import target_gain
from dpdgen.captures.interpolation import resampled
from dpdgen.captures.loading import load_capture
from dpdgen.captures.simulated import simulated_capture
from dpdgen.errors import InputError
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import aclr, nmse_db
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, SimulatedAmplifier, looped
from dpdgen.signals.waveforms import ofdm, qam

WIDEBAND = SIMULATED_AMPLIFIERS["wideband"]
MEMORYLESS = SimulatedAmplifier(2j, saturation=0.8, knee=1.5, phase_shift=0.5)
STATED = {"sample_rate": RATE, "bandwidth": BANDWIDTH}


def linearised_aclr(capture, faults):
    """A least-squares memory polynomial, fitted as a post-inverse and put before the true amplifier."""

    def basis(x):
        return np.column_stack([np.roll(x * np.abs(x) ** p, m) for m in (-3, 0, 3) for p in (0, 2, 4, 6)])

    rows, gain = capture.train.usable(3, 3), target_gain(capture)
    weights = np.linalg.lstsq(basis(capture.train.pa_out / gain)[rows], capture.train.pa_in[rows])[0]
    wanted = 0.85 * drive(replace(faults, power_step_db=0), 16_384, seed=9)
    return aclr(looped(WIDEBAND, basis(wanted) @ weights), capture.channel).worst_db


@cache
def clean_aclr(faults):
    return linearised_aclr(examined(faults).accepted(), faults)


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_feedback_path_is_undone_and_reported(name):
    faults = FAULTS[name]
    result = examined(faults)
    capture = result.accepted()
    said = " ".join(capture.corrections)
    assert result.figures.unexplained_db < (-36 if faults.real else -38.5)
    assert capture.frequency_offset_hz == pytest.approx(faults.offset_hz, abs=30e3 if faults.wander_rad else 100)
    assert capture.channel.centre_hz == pytest.approx(faults.centre_hz, abs=2e6)
    assert (capture.delay_samples - faults.delay + 0.5) % 16_384 < 1
    for word, is_due in {
        "swapped": faults.swapped,
        "phase drift": faults.wander_rad,
        "frequency offset": faults.offset_hz or faults.wander_rad,
        "Resampled": faults.rate_ratio != 1,
        "ppm": faults.clock_ppm,
        "averaged": faults.repeats > 1 and faults.is_loop,
        "power changes": faults.power_step_db,
    }.items():
        assert (word in said) == bool(is_due), word
    if faults.repeats >= 1:  # else the splits hold other samples
        assert linearised_aclr(capture, faults) < clean_aclr(without_faults(faults)) + 0.5


@pytest.mark.parametrize("seed", range(8))
def test_delay_through_a_memoryless_amplifier_is_found_within_a_hundredth(seed):
    delay = np.random.default_rng(seed).uniform(-900, 900)
    faults = replace(FAULTS["all"] if seed % 2 else Faults(), delay=delay)
    assert examined(faults, 6000, MEMORYLESS, seed).capture.delay_samples == pytest.approx(delay, abs=0.01)


def test_part_of_a_loop_comes_back_in_the_inputs_order_with_its_gap_marked():
    faults = Faults(delay=1000.3, repeats=0.8, snr_db=300)
    x, capture = drive(faults, 6000), examined(faults, 6000, MEMORYLESS).capture
    (gap,) = capture.first.seams
    assert np.array_equal(capture.first.pa_in, np.r_[x[:gap], x[5032:]])
    assert nmse_db(capture.first.pa_out, MEMORYLESS(capture.first.pa_in)) < -65


def test_repeats_lower_the_noise():
    result = examined(Faults(delay=100, repeats=8.1), 4096, MEMORYLESS)
    assert result.figures.unexplained_db == pytest.approx(-40 - 10 * np.log10(8), abs=0.5)


def test_an_input_that_repeats_is_folded_so_that_no_split_holds_anothers_samples():
    x = qam(3000).samples
    capture = load_capture(pa_in=np.tile(x, 3), pa_out=np.tile(MEMORYLESS(x), 3), **STATED)
    splits = np.concatenate([capture.train.pa_in, capture.validation.pa_in, capture.test.pa_in])
    assert np.array_equal(np.sort(splits), np.sort(x))


@pytest.mark.parametrize(("start", "step"), [(40.3, 1), (40, 0.64), (90.7, 2.5), (50, 1 + 3e-5)])
def test_interpolation_matches_the_closed_form(start, step):
    def tones(times):
        return np.exp(2j * np.pi * np.outer(times, [-0.42, 0.03, 0.4]) / max(step, 1)).sum(axis=1)

    assert nmse_db(resampled(tones(np.arange(3000)), start, step, 1000), tones(start + step * np.arange(1000))) < -85


def test_without_alignment_the_samples_stay_as_read_and_split_in_thirds():
    x = qam(3001).samples
    y = recorded(looped(WIDEBAND, x), Faults(delay=0.4))
    capture = load_capture(pa_in=x, pa_out=y, align=False, **STATED)
    splits = np.concatenate([capture.train.pa_out, capture.validation.pa_out, capture.test.pa_out])
    assert np.array_equal(np.sort(splits), np.sort(y))
    assert np.array_equal(capture.first.pa_out, y)
    assert np.shares_memory(capture.first.pa_out, capture.train.pa_out)
    assert 1000 <= len(capture.train) <= 1256
    assert (capture.delay_samples, capture.corrections) == (0, ())


def test_a_power_step_leaves_training_the_highest_peak():
    capture = examined(FAULTS["power step"]).capture
    peaks = [np.abs(split.pa_in).max() for split in (capture.train, capture.validation, capture.test)]
    assert peaks[0] == max(peaks) < 1.3 * min(peaks)
    assert capture.train.seams


def test_wander_at_a_power_step_is_not_left_in_as_slow_memory():
    train = examined(replace(FAULTS["power step and drift"], snr_db=100), 48_000).capture.train
    true = WIDEBAND(train.pa_in)
    turn = np.vdot(true, train.pa_out) / np.vdot(true, true)
    assert nmse_db(train.pa_out[300:-300], turn * true[300:-300]) < -44  # the seams alone leave -45 dB


def test_captures_at_several_powers_join_on_one_phase_and_scale():
    inputs = [level * qam(6000, seed).samples for seed, level in enumerate((0.3, 1, 0.6))]
    paths = [Faults(1j, 40.4, snr_db=50), Faults(1, 7.7, snr_db=50), Faults(-2, -90.1, snr_db=50)]
    outputs = [recorded(MEMORYLESS(x), path) for x, path in zip(inputs, paths, strict=True)]
    train = load_capture(pa_in=inputs, pa_out=outputs, **STATED).train
    assert len(train.seams) == 2
    assert nmse_db(train.pa_out, MEMORYLESS(train.pa_in)) < -45
    with pytest.raises(InputError, match="relative scale"):
        load_capture(pa_in=[inputs[1], inputs[0] / 0.31], pa_out=[outputs[1], outputs[0]], **STATED)


@pytest.mark.parametrize(("wave", "low", "high"), [(qam(), 130e6, 145e6), (ofdm(), 156e6, 168e6)])
def test_a_missing_bandwidth_is_measured_and_reported(wave, low, high):
    capture = load_capture(pa_in=wave.samples, pa_out=MEMORYLESS(wave.samples), sample_rate=RATE)
    assert low < capture.channel.bandwidth_hz < high
    assert aclr(wave.samples, capture.channel).worst_db < -60
    assert "`bandwidth`" in capture.corrections[-1]


def test_the_default_capture_is_aligned_with_its_amplifier():
    capture = load_capture()
    assert (len(capture.train), capture.warnings) == (16_000, ())
    assert nmse_db(capture.test.pa_out[100:], WIDEBAND(capture.test.pa_in)[100:]) < -45
    assert np.array_equal(capture.train.pa_out, simulated_capture().train.pa_out)


def test_target_gains_match_the_closed_form_despite_noise_and_a_glitch():
    x = qam(30_000).samples
    y = recorded(MEMORYLESS(x), Faults(snr_db=30))
    y[777] *= 3
    split = Split(x, y)
    mean = np.vdot(x, y) / np.vdot(x, x)
    capture = Capture(split, split, split, Channel(RATE, BANDWIDTH), mean)
    assert target_gain(capture, "mean") == mean
    assert target_gain(capture) == pytest.approx(abs(MEMORYLESS(np.ones(1))[0]) * mean / abs(mean), rel=0.01)
    assert abs(target_gain(capture, "linear")) == pytest.approx(2, rel=0.015)
    assert target_gain(capture, "1.5") == target_gain(capture, 1.5) == 1.5 + 0j
    for wrong in ("max", "nan", -1, 0):
        with pytest.raises(InputError, match="`target_gain`"):
            target_gain(capture, wrong)
