"""The fixed-point predistorter through DPD Arena's judge. `make data` unpacks the judge.

Arena's data, amplifier, metrics and prices are used as they are. Unlike its entries, ours trains in its own way
and counts only the weights that exist in the generated code, so this is no official entry. The judge has no
receiver, so whatever it does at one phase of the input and not at another counts as its modulator's.
"""

import sys
import time

import numpy as np
from shared_steps import DATA, SEEDS, verdict

import dpdgen
from dpdgen.captures.capture import Capture, Split
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import least_squares_gain

sys.path.append(str(DATA / "opendpd"))
from opendpd.core.arena_engine import Condition, limit_array, pa_output
from opendpd.core.arena_metrics import quality_db

TARGETS = {250: 24.8, 450: 27.5, 1000: 29.5}
JUDGE = Condition("apa-200mhz-b", "cpu")


def as_complex(pairs):
    return pairs.astype(float) @ [1, 1j]


def judged_pairs(pa_in):
    return pa_output(JUDGE.teacher, limit_array(np.stack([pa_in.real, pa_in.imag], axis=1), JUDGE.peak))


def amplifier(pa_in):
    return as_complex(judged_pairs(pa_in))


def arena_capture():
    splits = [Split(*(as_complex(JUDGE.data[f"{s}_{name}"]) for s in "xy")) for name in ("train", "val", "test")]
    channel = Channel(JUDGE.signal.sample_rate_hz, JUDGE.signal.bandwidth_hz, JUDGE.signal.n_sub_ch)
    return Capture(*splits, channel, least_squares_gain(splits[0].pa_in, splits[0].pa_out), "DPD Arena")


def line(capture, ops, **options):
    rows = []
    for seed in SEEDS:
        start = time.perf_counter()
        model = dpdgen.train(capture, max_ops=ops, seed=seed, target_gain=JUDGE.gain, correct_modulator=True, **options)
        seconds = time.perf_counter() - start
        scores = JUDGE.metrics(judged_pairs(dpdgen.predistort(model, capture.test.pa_in)), "test")
        assert abs(scores["power_error_db"]) <= 0.5
        aclr = max(scores["aclr_l_db"], scores["aclr_r_db"])
        printed = (model.summary()["simulated"][key] for key in ("aclr_range_db", "evm_range_db"))
        quality = quality_db(scores, JUDGE.baseline_metrics()["pa"])
        rows.append((quality, scores["evm_db"], aclr, *np.concatenate([*printed]), model.cost.ops, seconds))
    (quality, evm, aclr, *ranges, _, _), (*_, most_ops, longest) = np.mean(rows, axis=0), np.max(rows, axis=0)
    text = f"{most_ops:4.0f} ops: quality {quality:.2f} dB, EVM {evm:.1f} dB, ACLR {aclr:.1f} dBc, {longest:.0f} s"
    return quality, text + "; printed ACLR {:.1f} to {:.1f}, EVM {:.1f} to {:.1f}".format(*ranges)


if __name__ == "__main__":
    capture = arena_capture()
    for ops, target in TARGETS.items():
        quality, text = line(capture, ops, amplifier=amplifier)
        print(f"{text} (target {target} dB, 180 s: {verdict(quality >= target)})", flush=True)
    quality, text = line(capture, 250)
    print(f"From the capture alone, without querying the judge: {text} (target 25 dB: {verdict(quality >= 25)})")
