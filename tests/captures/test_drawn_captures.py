"""Captures drawn at random. `CAPTURE_DRAWS=500` draws more of them."""

import os

import numpy as np
from impaired_captures import RATE, Faults, recorded, slotted, traffic, with_slow_memory

from dpdgen.api.inspect import inspect
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS

DRAWS = int(os.environ.get("CAPTURE_DRAWS", 48))


def drawn(seed):
    """The input, the amplifier's output, and the path to the receiver."""
    rng = np.random.default_rng([seed, 11])
    samples = int(rng.choice([12_000, 24_000, 48_000]))
    width, apart = rng.uniform(0.01, 0.05), rng.uniform(0.08, 0.28)
    plans = [[(0, 4 * width)], [(apart / 2, width)], [(-apart / 2, width), (apart / 2, width)]]
    plans.append([(-apart / 2, width / 2), (apart / 9, width), (apart / 2, width / 3)])
    slots = int(rng.integers(2, 13))
    patterns = [[1], rng.choice([1, 0.5, 0.25], slots), rng.choice([1, 0.5, 0, 0], slots), np.zeros(slots)]
    levels = np.array(patterns[rng.integers(4)], float)
    levels[rng.integers(len(levels))] = 1
    levels = np.tile(levels, rng.choice([1, 1, 3]))
    x = slotted(traffic(samples, plans[rng.integers(4)], seed), levels)
    x /= np.abs(x).max()

    def sometimes(value):
        return value * rng.integers(2)

    def any_phase(size):
        return size * np.exp(2j * np.pi * rng.random())

    amplifier = SIMULATED_AMPLIFIERS[rng.choice(list(SIMULATED_AMPLIFIERS))]
    slow = with_slow_memory(amplifier, 10 ** rng.uniform(2.3, 4.5), sometimes(any_phase(0.8)), rng.random() < 0.3)
    faults = Faults(
        any_phase(1),
        rng.uniform(-0.4, 0.4) * samples * rng.choice([0.01, 1]),
        rng.choice([1, 1.3]),
        offset_hz=sometimes(rng.choice([-1, 1]) * 10 ** rng.uniform(-0.7, 3) * RATE / samples),
        swapped=rng.random() < 0.15,
        snr_db=rng.uniform(32, 60),
        dc=sometimes(any_phase(rng.uniform(0, 0.1))),
        image=sometimes(any_phase(rng.uniform(0, 0.05))),
    )
    return x, slow(x), faults


def outcome(seed):
    x, y, faults = drawn(seed)
    inspection = inspect(pa_in=x, pa_out=recorded(y, faults, seed), sample_rate=RATE)
    inspection.summary()
    if not inspection.usable:
        return "refused"
    capture = inspection.capture
    # The amplifiers' own echoes delay a narrow carrier by up to 1.6 samples.
    if abs((capture.delay_samples - faults.delay + len(x) / 2) % len(x) - len(x) / 2) > 1.7:
        return "wrong delay"
    heard = np.flatnonzero(np.abs(x) > 0.01)
    turns = abs(capture.frequency_offset_hz - faults.offset_hz) / RATE * len(heard)
    if turns > 0.05 or (capture.frequency_offset_hz and not faults.offset_hz):
        return "wrong offset"
    if any(word in " ".join(capture.corrections) for word in ("phase drift", "ppm")):
        return "invented drift"
    splits = capture.train, capture.validation, capture.test
    peaks = [np.abs(split.pa_in).max() for split in splits]
    return "right" if peaks[0] == max(peaks) and min(peaks) > 0.05 else "bad splits"


def test_delay_and_frequency_offset_are_found_or_refused_and_refusals_are_rare():
    outcomes = {seed: outcome(seed) for seed in range(DRAWS)}
    assert {seed: said for seed, said in outcomes.items() if said not in ("right", "refused")} == {}
    assert list(outcomes.values()).count("refused") <= 0.05 * DRAWS
