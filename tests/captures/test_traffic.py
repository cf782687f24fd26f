"""Conditioning removes only what is there, whatever the traffic."""

import re

import numpy as np
import pytest
from impaired_captures import RATE, Faults, recorded, slotted, traffic, with_slow_memory

from dpdgen.api.inspect import inspect
from dpdgen.captures.loading import load_capture
from dpdgen.errors import InputError
from dpdgen.signals.metrics import least_squares_gain, nmse_db
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, SimulatedAmplifier, looped

MEMORYLESS = SimulatedAmplifier(2j, saturation=0.8, knee=1.5, phase_shift=0.5)
TIME = np.arange(16_000)


def captured(x, y, **faults):
    return load_capture(pa_in=x, pa_out=recorded(y, Faults(**{"snr_db": 50} | faults)), sample_rate=RATE)


def static_error_db(split):
    rows = split.usable(200, 20)
    true, found = MEMORYLESS(split.pa_in[rows]), split.pa_out[rows]
    return nmse_db(found, true * least_squares_gain(true, found))


@pytest.mark.parametrize(("apart", "width"), [(0.07, 0.02), (0.19, 0.01), (0.31, 0.03), (0.44, 0.006)])
@pytest.mark.parametrize("name", ["mild", "wideband"])
def test_the_delay_of_far_carriers_is_not_a_beat_off(name, apart, width):
    x = traffic(16_000, [(-apart / 2, width), (apart / 2, width)])
    capture = captured(x, looped(SIMULATED_AMPLIFIERS[name], x), delay=211.45)
    assert capture.delay_samples == pytest.approx(211.45, abs=0.4)


@pytest.mark.parametrize("samples", [300, 2000, 20_000])
@pytest.mark.parametrize("is_cold", [False, True])
def test_slow_memory_and_silent_slots_are_no_drift(samples, is_cold):
    x = slotted(traffic(60_000), (1, 0, 0, 1, 0.5, 0, 1, 0))
    capture = captured(x, with_slow_memory(MEMORYLESS, samples, 1.5j - 1, is_cold)(x), delay=30.2)
    assert capture.frequency_offset_hz == 0
    assert "drift" not in " ".join(capture.corrections)


@pytest.mark.parametrize(("offset_hz", "wander_rad"), [(6e3, 0), (-2e6, 0), (0, 0.2)])
def test_a_real_offset_or_wander_is_found_beside_slow_memory(offset_hz, wander_rad):
    x = slotted(traffic(60_000), (1, 0, 0, 1, 0.5, 0, 1, 0))
    y = with_slow_memory(MEMORYLESS, 2000, 1.5j - 1)(x)
    capture = captured(x, y, offset_hz=offset_hz, wander_rad=wander_rad)
    assert ("drift" in " ".join(capture.corrections)) == bool(wander_rad)
    assert nmse_db(capture.first.pa_out, y * least_squares_gain(y, capture.first.pa_out)) < (-25 if wander_rad else -44)


@pytest.mark.parametrize("turns", [0.07, 0.15])
def test_a_slow_turn_in_a_lone_burst_is_not_put_down_to_slow_memory(turns):
    x = slotted(traffic(16_000), np.arange(8) == 5)
    capture = captured(x, with_slow_memory(MEMORYLESS, 3000)(x), offset_hz=turns / 2000 * RATE)
    assert capture.frequency_offset_hz * 2000 / RATE == pytest.approx(turns, abs=0.02)


TONES = {
    "ramp": np.linspace(0, 1, len(TIME)) * np.exp(-0.23j * TIME),
    "up and down": (1 - np.abs(TIME / 8000 - 1)) + 0j,
    "pulses": slotted(np.exp(0.05j * TIME), np.ravel([(level, 0) for level in np.linspace(0.1, 1, 10)])),
    "two tones": (np.exp(0.0917j * TIME) + np.exp(-0.1733j * TIME)) / 2,
    "two tones that repeat": np.cos(2 * np.pi * TIME / 160) * np.exp(2j * np.pi * TIME / 40),
    "a short record of them": np.cos(2 * np.pi * TIME[:1200] / 120) + 0j,
}


@pytest.mark.parametrize("delay", [0, 73.4, 1700.7])
@pytest.mark.parametrize("name", TONES)
def test_tones_give_a_capture_without_memory(name, delay):
    x = TONES[name]
    capture = captured(x, MEMORYLESS(x), delay=delay)
    assert not capture.shows_memory
    assert ["no memory" in warning for warning in capture.warnings] == [True]
    assert not any(word in " ".join(capture.corrections) for word in ("ppm", "offset", "drift", "swapped"))
    assert np.count_nonzero(capture.train.usable(200, 20)) >= 3000
    assert static_error_db(capture.train) < -42


def test_a_frequency_offset_is_removed_from_two_tones_and_refused_for_a_ramp():
    x = TONES["two tones"]
    assert captured(x, MEMORYLESS(x), offset_hz=3e5).frequency_offset_hz == pytest.approx(3e5, abs=100)
    with pytest.raises(InputError, match="Lock the receiver"):
        captured(TONES["ramp"], MEMORYLESS(TONES["ramp"]), offset_hz=3e5)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.exp(2j * np.cumsum(traffic(8000).real)), "never varies"),
        (np.exp(2j * np.pi * TIME / 50), "never varies"),
        (slotted(np.exp(0.1j * TIME), (1, 0)), "never varies"),
        (np.cos(2 * np.pi * TIME / 12) + 0j, "too few values"),
    ],
)
def test_an_input_without_a_range_of_amplitudes_is_named(x, message):
    with pytest.raises(InputError, match=message):
        captured(x, MEMORYLESS(x))


@pytest.mark.parametrize("name", SIMULATED_AMPLIFIERS)
def test_a_plain_and_a_predistorted_capture_join_but_normalised_inputs_do_not(name):
    def amplify(pa_in):
        return looped(SIMULATED_AMPLIFIERS[name], pa_in)

    def joined(pa_in, played):
        outputs = [
            recorded(amplify(x), Faults(snr_db=55)),
            recorded(amplify(played), Faults(0.5j, 40.4, 1.1, snr_db=55)),
        ]
        return load_capture(pa_in=[x, pa_in], pa_out=outputs, sample_rate=RATE)

    x, wanted = traffic(8000), traffic(8000, seed=1)
    gain, u = least_squares_gain(x, amplify(x)), 0.6 * wanted
    for _ in range(12):
        u = u + 0.5 * (0.6 * wanted - amplify(u) / gain)
    capture = joined(u, u)
    said = " ".join(note for note in capture.corrections if note.startswith("Capture 2"))
    delay, turn, scale = (
        float(re.search(rf"{words} (\S+)", said)[1]) for words in ("delay of", "Shifted.*?by", "Scaled.*?by")
    )
    assert delay - capture.delay_samples == pytest.approx(40.4, abs=0.02)
    assert (turn, scale) == (pytest.approx(-90, abs=0.5), pytest.approx(6.02, abs=0.1))
    with pytest.raises(InputError, match="relative scale"):
        joined(wanted, 0.6 * wanted)


def test_a_running_predistorters_input_is_named_as_the_likely_mistake():
    x = traffic(6000)
    assert "predistorter was running" in inspect(pa_in=x, pa_out=recorded(3 * x, Faults()), sample_rate=RATE).verdict
