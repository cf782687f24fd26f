"""Reading and conditioning: long captures, and what a faulty feedback path costs. All figures are simulated.

python benchmarks/captures.py [size] [delay] [training] [faults] [refits] [scatter]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from impaired_captures import FAULTS, RATE, Faults, drive, examined, without_faults
from shared_steps import verdict

from dpdgen.api.apply import apply, predistort
from dpdgen.api.inspect import inspect
from dpdgen.api.train import train
from dpdgen.captures.interpolation import frequency_shifted
from dpdgen.captures.loading import load_capture
from dpdgen.captures.simulated import simulated_pair
from dpdgen.captures.writing import write_waveform
from dpdgen.signals.metrics import aclr, power
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, SimulatedAmplifier, looped, noise
from dpdgen.signals.waveforms import qam

LONG, USUAL = 10_000_000, 48_000
SMALL_BUDGET, DRAWS = 200, 5
WIDEBAND = SIMULATED_AMPLIFIERS["wideband"]


def apart(job, *arguments):
    """Seconds on the clock and of CPU, and peak gigabytes, of a job in a process of its own."""
    started = time.perf_counter()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        cpu, gigabytes = pool.apply(_used_by, (job, *arguments))
    return time.perf_counter() - started, cpu, gigabytes


def _used_by(job, *arguments):
    job(*arguments)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def write_pair(folder, samples, suffixes):
    x, y = (recording.samples for recording in simulated_pair(snr_db=45, waveform=qam(samples)))
    for suffix in suffixes:
        write_waveform(folder / f"in{suffix}", x)
        write_waveform(folder / f"out{suffix}", y)
    write_waveform(folder / "offset.npy", frequency_shifted(y, 0.01))


def inspect_files(folder, pa_in, pa_out):
    assert inspect(pa_in=folder / pa_in, pa_out=folder / pa_out, sample_rate=RATE).summary()["usable"]


def train_files(folder):
    capture = load_capture(pa_in=folder / "in.npy", pa_out=folder / "out.npy", sample_rate=RATE)
    train(capture, folder / "model.dpd")


def apply_files(folder, wanted, out):
    apply(folder / "model.dpd", folder / wanted, folder / out)


def size():
    print(f"{LONG:,} samples: target 20 s and 2 GB")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(write_pair, folder, LONG, (".npy", ".mat", ".csv"))
        jobs = {f"inspect {s}": (inspect_files, folder, f"in{s}", f"out{s}") for s in (".npy", ".mat", ".csv")}
        jobs["inspect .npy, frequency offset"] = (inspect_files, folder, "in.npy", "offset.npy")
        jobs |= {f"apply {s}, 400 FLOPs": (apply_files, folder, f"in{s}", f"u{s}") for s in (".npy", ".mat", ".csv")}
        train(load_capture(), folder / "model.dpd")
        for title, job in jobs.items():
            seconds, cpu, gigabytes = apart(*job)
            met = verdict(seconds <= 20 and gigabytes <= 2)
            print(f"  {title:32} {seconds:5.1f} s ({cpu:4.1f} s CPU) {gigabytes:5.2f} GB  {met}", flush=True)


def training():
    seconds = []
    for samples in (USUAL, 10 * USUAL):
        with tempfile.TemporaryDirectory() as name:
            write_pair(Path(name), samples, (".npy",))
            seconds.append(apart(train_files, Path(name))[1])
    ratio = seconds[1] / seconds[0]
    print(f"train on {USUAL:,} and {10 * USUAL:,} samples: {seconds[0]:.0f} s and {seconds[1]:.0f} s of CPU")
    print(f"  ratio {ratio:.2f}, target 2  {verdict(ratio <= 2)}")


def delay():
    amplifier = SimulatedAmplifier(2j, saturation=0.8, knee=1.5, phase_shift=0.5)
    print("Worst delay error of 20 through a memoryless amplifier at 40 dB SNR: target 0.01 sample")
    for title, faults in {"delay alone": Faults(), "all faults": FAULTS["all"]}.items():
        errors = [
            examined(replace(faults, delay=true), 16_384, amplifier, seed).capture.delay_samples - true
            for seed, true in enumerate(np.random.default_rng(0).uniform(-2000, 2000, 20))
        ]
        print(f"  {title:32} {np.abs(errors).max():.4f}  {verdict(np.abs(errors).max() <= 0.01)}")


def with_shared_noise(faults, seed=0):
    """The noise joins before the faults, so that captures differ only by what conditioning leaves of them."""

    def noisy(x):
        output = WIDEBAND(x)
        return output + noise(power(output), faults.snr_db, len(x), np.random.default_rng(seed))

    return examined(replace(faults, snr_db=np.inf), USUAL, noisy, seed).accepted()


def linearised(model, faults):
    """Worst ACLR for a new waveform, through the true amplifier."""
    wanted = 0.9 * drive(replace(faults, power_step_db=0), USUAL, seed=9)
    return aclr(looped(lambda x: WIDEBAND(predistort(model, x)), wanted), model.channel).worst_db


def print_losses(aclr_db, clean_db):
    losses = []
    for title, fault in FAULTS.items():
        twin = without_faults(fault)
        losses.append(aclr_db(fault) - (clean_db if twin == Faults() else aclr_db(twin)))
        print(f"  {title:26} {losses[-1]:5.2f} dB  {verdict(losses[-1] <= 0.5)}", flush=True)
    print(f"  {spread(losses)}")


def faults():
    @cache
    def searched(faults, seed=0):
        return linearised(train(with_shared_noise(faults), max_flops=SMALL_BUDGET, seed=seed), faults)

    clean = [searched(Faults(), seed) for seed in range(DRAWS)]
    print(f"ACLR in dBc from the clean capture at 40 dB SNR, {SMALL_BUDGET} FLOPs, {DRAWS} seeds: {spread(clean)}")
    print("Lost against that mean: target 0.5 dB")
    print_losses(searched, np.mean(clean))


def refits():
    """Training's searches scatter by more than the target. A post-inverse of one structure needs none."""
    structure = train(with_shared_noise(Faults(), seed=1), max_flops=SMALL_BUDGET, learning="indirect")

    @cache
    def refitted(faults):
        return linearised(train(with_shared_noise(faults), like=structure), faults)

    print(f"ACLR lost by a refit, against {refitted(Faults()):.1f} dBc from the clean capture: target 0.5 dB")
    print_losses(refitted, refitted(Faults()))


def scatter():
    """Each capture has its own waveform and receiver noise, so only the means can be compared."""
    print(f"ACLR in dBc over {DRAWS} draws of waveform and noise at 40 dB SNR, {SMALL_BUDGET} FLOPs")
    once = replace(FAULTS["all"], repeats=1)  # so that averaging gives it no advantage
    for title, fault in {"clean": Faults(), "all faults": FAULTS["all"], "all faults, caught once": once}.items():
        captures = (examined(fault, USUAL, seed=seed).accepted() for seed in range(DRAWS))
        found = [linearised(train(capture, max_flops=SMALL_BUDGET), fault) for capture in captures]
        print(f"  {title:26} {spread(found)}", flush=True)


def spread(values):
    return f"mean {np.mean(values):.2f}, from {min(values):.2f} to {max(values):.2f}"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (size, delay, training, faults, refits, scatter)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
