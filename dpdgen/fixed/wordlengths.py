"""A format for each signal, such that all add about the same noise to the output."""

import math
from dataclasses import replace
from itertools import count, zip_longest

import numpy as np

from dpdgen.arrays import Complex, Real
from dpdgen.fixed.datapath import GUARD_BITS
from dpdgen.fixed.lowering import POWER_FORMAT, SAMPLE_FORMAT, SAMPLE_FRACTION, rounded_steps
from dpdgen.models import flow as f
from dpdgen.models.evaluation import evaluate_step, trace
from dpdgen.models.registers import Format

_PROBE_SAMPLES = 2048  # estimates a noise power to a few percent, and one bit is a factor of four
_PROBE_BITS = 14  # the probe's noise is about as small as a rounding, so that the flow answers linearly
_HEADROOM = 4  # over the largest value seen, for other waveforms and for refits
_MIN_WIDTH = 5  # bits; with fewer, rounding is no longer like noise
_MAX_FRACTION = 28  # the product of two signals must stay within the graph's 62 bits
_BLOCK = 8192  # samples; keeps the memory independent of the signal's length
_QUIET, _QUIET_NOISE = 0.1, 10**-5.8  # 20 dB down, the noise stays 58 dB below the signal


def _noise_gains(flow: f.Flow, signal: Complex, steps: list[int]) -> Real:
    """For each step, the output's noise power over the signal's, for unit noise power in that step."""
    clean = trace(flow, signal)
    noise = np.random.default_rng(0).choice([-1.0, 1.0], len(signal)) * 2.0**-_PROBE_BITS
    gains = []
    for index in steps:
        changed = {index: clean[index] + noise}
        for later in range(index + 1, max(flow.unlimited) + 1):
            step = flow.steps[later]
            if not changed.keys().isdisjoint(step.args):
                changed[later] = evaluate_step(step.op, [changed.get(a, clean[a]) for a in step.args], signal)
        gains.append(sum(np.mean((changed.get(part, clean[part]) - clean[part]) ** 2) for part in flow.unlimited))
    return np.asarray(np.array(gains) * 4.0**_PROBE_BITS / np.mean(np.abs(signal) ** 2))


def _without_smoothing(flow: f.Flow) -> f.Flow:
    """The flow with the plain envelope in place of each slow one.

    A short probe would leave the real ones empty. They would also average its noise away, and no steady rounding error.
    """
    steps, delays = list(flow.steps), count(1)
    for index, step in enumerate(steps):
        if isinstance(step.op, f.Follow):  # each with its own delay, or the noise in a difference of two would cancel
            steps[index] = step._replace(op=f.Delay(next(delays)))
        elif isinstance(step.op, f.Delay) and step.stage == "slow":
            steps[index] = step._replace(op=f.Delay(0))
    return replace(flow, steps=tuple(steps))


def _slow_bounds(flow: f.Flow, peaks: Real) -> dict[int, float]:
    """A bound for each step that reads a slow envelope. No signal shows all the states that these can be in."""
    bounds: dict[int, float] = {}
    for index, step in enumerate(flow.steps):
        if step.stage == "slow" or not bounds.keys().isdisjoint(step.args):
            sizes = [bounds.get(arg, peaks[arg]) for arg in step.args]
            if isinstance(step.op, f.Sum):
                bound = sum(abs(weight) * size for weight, size in zip_longest(step.op.weights, sizes, fillvalue=1.0))
            else:
                bound = 1.0 if isinstance(step.op, f.Activate) and step.op.function != "relu" else math.prod(sizes)
            bounds[index] = step.peak or bound
    return bounds


class WordLengths:
    """Measures a flow on a signal once, and then gives formats for any noise budget.

    With `quiet`, the formats also serve the same signal 20 dB lower.
    """

    def __init__(self, flow: f.Flow, signal: Complex, quiet: bool) -> None:
        self.flow, self.steps = flow, rounded_steps(flow)
        flow = _without_smoothing(flow)
        start = max(int(np.abs(signal).argmax()) - _PROBE_SAMPLES // 2, 0)
        probe = signal[start : start + _PROBE_SAMPLES].astype(complex)
        self.peaks: Real = np.zeros(len(flow.steps))
        for block in np.array_split(signal, math.ceil(len(signal) / _BLOCK)):
            self.peaks = np.maximum(self.peaks, np.array([np.abs(values).max() for values in trace(flow, block)]))
        self.slow_bounds = _slow_bounds(flow, self.peaks)
        gains = _noise_gains(flow, probe, self.steps)
        # A neuron that sleeps all through the probe may wake on other samples, so it gets a typical word.
        self.gains = np.where(gains > 0, gains, np.median(gains))
        self.quiet_gains = _noise_gains(flow, probe * _QUIET, self.steps) if quiet else 0 * self.gains

    def formats(self, noise: float) -> tuple[Format, ...]:
        """One for each of `steps`. `noise` is the power that all rounding may add, over the signal's power."""
        # Rounding to a step s adds s^2 / 12; the dropped bits of a sum's terms add about as much again.
        demands = np.maximum(self.gains / noise, self.quiet_gains / max(noise, _QUIET_NOISE)) * len(self.steps) / 6
        steps = self.flow.steps
        formats: dict[int, Format] = {}
        for index, demand in zip(self.steps, demands, strict=True):
            step = steps[index]
            bound = step.peak or _HEADROOM * max(self.slow_bounds.get(index, self.peaks[index]), 2.0**-20)
            integer = math.ceil(math.log2(bound))
            fraction = max(math.ceil(math.log2(max(demand, 1e-30)) / 2), _MIN_WIDTH - integer)
            if step.role is f.Role.INPUT_POWER:
                integer, fraction = POWER_FORMAT.integer, max(POWER_FORMAT.fraction, fraction)
            elif index in self.flow.unlimited:
                integer = SAMPLE_FORMAT.integer
                fraction = min(max(fraction - 1, SAMPLE_FRACTION - GUARD_BITS), SAMPLE_FRACTION + GUARD_BITS)
            formats[index] = Format(integer, min(fraction, _MAX_FRACTION))
        # The cosine and the sine get one format, so that they share one inverse square root.
        phase = {index: form for index, form in formats.items() if isinstance(steps[index].op, f.OverRoot)}
        formats |= {index: max(phase.values(), key=lambda form: form.fraction) for index in phase}
        return tuple(formats.values())
