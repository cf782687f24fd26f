"""Resources, clock rate and simulation speed of the generated Verilog, for the models in data/models/.

python benchmarks/hardware.py [sparsedpd] [zynq] [ecp5] [simulation]; with no name, all of them.
hardware_models.py trains the models. Figures are synthesised, by Yosys and nextpnr, or simulated.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from shared_steps import MODELS, verdict

import dpdgen
from dpdgen.modelfile.file import load_model
from dpdgen.resources.synthesis import synthesise

SPARSEDPD = {"lut": 2665 + 127, "ff": 1294, "dsp": 77, "bram": 36, "period_ns": 8.98}


def built(work, model, **options):
    return dpdgen.generate(MODELS / f"{model}.dpd", Path(tempfile.mkdtemp(dir=work)), **options).folder


def show(title, figures, remark=""):
    row = "{lut:7,} LUT {ff:7,} FF {dsp:4} DSP {bram:3} BRAM {period_ns:6.2f} ns".format(**figures)
    print(f"{title:48}{row}  {remark}", flush=True)


def nmse(model):
    return f"{load_model(MODELS / f'{model}.dpd').record.fixed_nmse_db.test:.1f} dB"


def sparsedpd(work):
    ours = synthesise(built(work, "sparsedpd"))
    met = ours.dsp <= 38 and ours.bram <= 2 and ours.lut <= 2665 and ours.period_ns <= 4.5
    show("SparseDPD's own RTL, xc7 (not rerun here)", SPARSEDPD)
    show("its network from dpdgen, xc7", vars(ours), f"target 2,665 LUT, 38 DSP, 2 BRAM, 4.5 ns: {verdict(met)}")


def zynq(work):
    folder = built(work, "apa_300")
    one = synthesise(folder)
    met = one.dsp <= 40 and one.lut <= 8800
    show(f"300 FLOPs ({nmse('apa_300')}), xc7", vars(one), f"target 8,800 LUT, 40 DSP: {verdict(met)}")
    show("300 FLOPs, xcup", vars(synthesise(folder, "xcup")), "the period leaves out DSP blocks")
    show("300 FLOPs, reloadable, xc7", vars(synthesise(built(work, "apa_300", coefficients="reloadable"))))
    show(f"table-based GMP ({nmse('apa_lut')}), xc7", vars(synthesise(built(work, "apa_lut"))))
    show("table-based GMP, all products in DSP blocks", vars(synthesise(built(work, "apa_lut", max_dsp=1000))))

    eight = synthesise(built(work, "apa_300", lanes=8))
    rate = 8 / eight.period_ns
    show("300 FLOPs, 8 lanes, xc7", vars(eight), f"{rate:.2f} GS/s, target 1.60: {verdict(rate >= 1.6)}")
    for resource in ("lut", "ff", "dsp"):
        ratio = getattr(eight, resource) / getattr(one, resource)
        print(f"    {resource.upper()}: {ratio:.2f} times one lane, target at most 8: {verdict(ratio <= 8)}")


def ecp5(work):
    routed = synthesise(built(work, "apa_300"), "ecp5")
    mhz = 1000 / routed.period_ns
    show("300 FLOPs, routed on ECP5-85 speed 8", vars(routed), f"{mhz:.0f} MHz, target 160: {verdict(mhz >= 160)}")


def simulation(work):
    folder = built(work, "apa_300")
    for simulator, samples, target in (("icarus", 25_000, None), ("verilator", 1_000_000, 60)):
        start, before = time.perf_counter(), os.times()
        result = dpdgen.verify(folder, simulator=simulator, samples=samples)
        seconds, cpu = time.perf_counter() - start, sum(os.times()[:4]) - sum(before[:4])
        goal = f", target {target} s: {verdict(seconds <= target and result.passed)}" if target else ""
        mismatches = sum(result.mismatches.values())
        print(
            f"verify of all back ends with {simulator}: {result.samples:,} samples, {mismatches} mismatches, "
            f"{seconds:.1f} s with the builds ({cpu:.1f} s of CPU){goal}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sparsedpd, zynq, ecp5, simulation)}
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or parts:
            parts[name](temporary)
