"""Fifty refits in a row on a steady amplifier, and twenty on one that warms and cools. All figures are simulated.

The amplifiers are the tests' own, and OpenDPD's virtual ones, which `make data` unpacks.
"""

import sys
from pathlib import Path

import numpy as np
from shared_steps import DATA, verdict

sys.path += [str(Path(__file__).parents[1] / "tests"), str(DATA / "opendpd")]

from opendpd.core.virtual_pa import simulate
from radio import EDGE, FULL, RATE, WIDTH, capture, saleh, traffic, true_leakage_db

import dpdgen

PEAKS = {"doherty-two-path": 0.55, "gan-trap-thermal": 0.4, "envelope-tracking": 0.35, "generalized-memory": 0.55}
SNR_DB, FLOPS = 45, 150


def virtual(name):
    """For inputs that peak at 1, warmed by a first pass of the same loop."""
    return lambda u: simulate(np.tile(u * PEAKS[name], 2), RATE, name, {})[0][len(u) :]


def warmer(amplifier):
    return lambda u: 1.03 * amplifier(u) * np.exp((0.1j - 0.03) * abs(u) ** 2)


def refitted(model, amplifier, seed, level=1.0, band=FULL, is_running=False):
    """A refused capture leaves the model as it is, as it would in a radio."""
    wanted = level * traffic(seed, band=band)
    pa_in = dpdgen.predistort(model, wanted, loop=True) if is_running else wanted
    try:
        return dpdgen.train(capture(pa_in, amplifier(pa_in), seed, SNR_DB), like=model)
    except dpdgen.DpdgenError as error:
        print(f"    refused at level {level}: {str(error)[:90]}")
        return model


for name, amplifier in ({"saleh": saleh} | {name: virtual(name) for name in PEAKS}).items():
    x, rng = traffic(0, 32_768), np.random.default_rng(0)
    first = dpdgen.train(capture(x, amplifier(x), 0, SNR_DB, bandwidth=WIDTH * RATE), max_flops=FLOPS)
    model, start_db, steady = first, true_leakage_db(first, amplifier), []
    for seed in range(1, 51):
        level, band = [(1, FULL), (0.5, FULL), (0.7, FULL), (1, EDGE), (0.5, EDGE)][rng.integers(5)]
        model = refitted(model, amplifier, seed, level, band, rng.random() < 0.5)
        steady.append(true_leakage_db(model, amplifier))
        assert (model.clamp, model.limit) == (first.clamp, first.limit)
    lost_db = max(steady) - start_db
    print(f"{name}: {start_db:.1f} dBc at first, {steady[-1]:.1f} at last; at most {lost_db:.1f} dB worse", end=" ")
    print(f"(target 1: {verdict(lost_db <= 1)})")
    model, cycles = first, []
    for seed in range(20):
        now = amplifier if seed % 2 else warmer(amplifier)
        model = refitted(model, now, 100 + seed)
        cycles.append(true_leakage_db(model, now))
    print(f"  warmer: {true_leakage_db(first, warmer(amplifier)):.1f} dBc with the first weights;", end=" ")
    print(f"refitted warm and cool, {cycles[0]:.1f} and {cycles[1]:.1f}; after ten cycles {cycles[-1]:.1f}", flush=True)
