"""What the fleet's amplifiers truly do with a 250-FLOP model in fixed point, beside what dpdgen predicts.

python benchmarks/true_amplifiers.py [rounds] [fleet] [bursts]; with no name, all three. It uses two processes.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from fleet import CHOSEN_ON, NAMES, member, radio
from shared_steps import SEEDS, verdict

import dpdgen

SAMPLES, ROUND_SAMPLES, ROUNDS = 65536, 16384, 3
COMPARED = NAMES[:5]  # with the textbook GMP


def true_figures(model, amplifier, seed):
    """On new traffic at the rated level. It is cut as the capture's was, and peaks no higher."""
    amplify, _, peak = amplifier
    x = radio.traffic(50 + seed, SAMPLES)
    x *= min(peak, model.rated_rms / x.std())
    y, printed = amplify(dpdgen.predistort(model, x, loop=True)), model.summary()["simulated"]
    others = [(x * 10 ** (-db / 20), radio.FULL) for db in (6, 12, 20)]
    others += [(peak * radio.traffic(60 + seed, SAMPLES // 2, own), own) for own in radio.PARTIAL.values()]
    excess = []
    for wanted, carriers in others:
        output = amplify(dpdgen.predistort(model, wanted, loop=True))
        allowed = max(radio.bare_aclr_db(amplify, wanted, output, carriers) + 0.5, -55)
        excess.append(radio.aclr_db(output, carriers) - allowed)
    figures = {"aclr": radio.aclr_db(y), "aclr_range": printed["aclr_range_db"], "harm": max(excess)}
    figures |= {"evm": radio.evm_db(y, x), "evm_range": printed["evm_range_db"]}
    return figures | {"bare": radio.bare_aclr_db(amplify, x, y), "wanted": x}


def trained_in_rounds(job):
    """The figures after each capture. The first also has those of the textbook GMP, at the same gain."""
    name, seed, rounds = job
    amplify, rate, peak = amplifier = member(name)
    inputs, outputs, found = [peak * radio.traffic(seed, SAMPLES)], [], []
    for number in range(1 + rounds):
        outputs.append(radio.recorded(amplify(inputs[-1]), 10 * seed + number))
        capture = dpdgen.load_capture(pa_in=inputs, pa_out=outputs, sample_rate=rate)
        model = dpdgen.train(capture, max_flops=250, seed=seed)
        found.append(true_figures(model, amplifier, seed))
        inputs.append(dpdgen.predistort(model, peak * radio.traffic(10 + 10 * seed + number, ROUND_SAMPLES), loop=True))
    wanted, first = found[0]["wanted"], inputs[0]
    gain = abs(model.target_gain) * np.sign(np.vdot(first, amplify(first)))
    found[0]["gmp"] = radio.aclr_db(amplify(radio.adaptive_gmp(amplify, peak, gain, seed)(wanted)))
    return found


def honesty(cases):
    for figure in ("aclr", "evm"):
        true, (best, worst) = np.array([c[figure] for c in cases]), np.transpose([c[f"{figure}_range"] for c in cases])
        beyond, inside, width = (true - worst).max(), (best <= true) & (true <= worst), np.median(worst - best)
        print(
            f"  {figure.upper()}: at most {beyond:+.1f} dB from the headline (target 1.5: {verdict(beyond <= 1.5)}),",
            f"inside in {inside.sum()} of {len(cases)} ({verdict(inside.mean() >= 0.9)}),",
            f"median width {width:.1f} dB (target 8: {verdict(width <= 8)})",
        )
    harm = max(case["harm"] for case in cases)
    print(f"  Other drive and traffic: at worst {harm:+.1f} dB from harm ({verdict(harm <= 0)})", flush=True)


def shown(case):
    ranges = (f"{name} {case[name]:.1f} in {np.round(case[f'{name}_range'], 1)}" for name in ("aclr", "evm"))
    return f"{', '.join(ranges)}, harm {case['harm']:+.1f}"


def rounds(pool):
    print("Medians of three seeds: bare, textbook GMP, and dpdgen after each capture")
    cases = []
    results = pool.map(trained_in_rounds, product(COMPARED, SEEDS, [ROUNDS]))
    for name in COMPARED:
        own = [next(results) for _ in SEEDS]
        others = (np.median([seed[0][key] for seed in own]) for key in ("bare", "gmp"))
        after = np.median([[case["aclr"] for case in seed] for seed in own], axis=0)
        print(f"  {name:22}", *(f"{db:.1f}" for db in (*others, *after)), flush=True)
        print(*(f"    {shown(seed[0])} > {shown(seed[-1])}" for seed in own), sep="\n")
        cases += [case for seed in own for case in seed]
    honesty(cases)


def fleet(pool):
    for title, is_chosen_on in (("Chosen on", True), ("Only reported", False)):
        print(f"{title}, from one capture")
        names, cases = [name for name in NAMES if (name in CHOSEN_ON) == is_chosen_on], []
        for name, (case,) in zip(names, pool.map(trained_in_rounds, product(names, [3], [0])), strict=True):
            print(f"  {name:22}bare {case['bare']:.1f}, GMP {case['gmp']:.1f}, {shown(case)}", flush=True)
            cases.append(case)
        honesty(cases)


def under_bursts(seed):
    amplify, rate, peak = member("gan-trap-thermal")
    x, new = peak * radio.bursts(seed), peak * radio.bursts(50 + seed)
    capture = dpdgen.load_capture(pa_in=x, pa_out=radio.recorded(amplify(x), seed), sample_rate=rate)
    y = amplify(dpdgen.predistort(dpdgen.train(capture, max_flops=300, seed=seed), new, loop=True))
    return radio.error_db(y, new), radio.aclr_db(y)


def bursts(pool):
    each = list(pool.map(under_bursts, SEEDS))
    error, aclr = np.median(each, axis=0)
    print(
        f"gan-trap-thermal on new bursts at 300 FLOPs: error {error:.1f} dB (target -45: {verdict(error <= -45)}),",
        f"ACLR {aclr:.1f} dBc (target -55: {verdict(aclr <= -55)}); each seed {np.round(each, 1).tolist()}",
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        for part in (rounds, fleet, bursts):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(pool)
