"""A model evaluated in floating point."""

from collections.abc import Callable, Sequence

import numpy as np

from dpdgen.arrays import Complex, Real, delayed
from dpdgen.models import flow as f
from dpdgen.models.network import Activation
from dpdgen.models.predistorter import Predistorter

_BLOCK = 8192  # keeps the signals in cache, and memory independent of the stream's length


def activate(activation: Activation, drive: Real) -> Real:
    if activation == "relu":
        return np.maximum(drive, 0)
    return np.tanh(drive) if activation == "tanh" else 0.5 + 0.5 * np.tanh(0.5 * drive)


def evaluate_step(op: f.Operation, args: Sequence[Real], signal: Complex) -> Real:
    match op:
        case f.Input(channel):
            return np.ascontiguousarray(signal.imag if channel else signal.real)
        case f.Delay(samples):
            return delayed(args[0], samples)
        case f.Sum(weights=weights):
            total = np.full(len(signal), sum(weights[len(args) :]), signal.real.dtype)
            for weight, arg in zip(weights, args, strict=False):
                total += arg if weight == 1 else weight * arg
            return total
        case f.Product():
            return args[0] * args[1]
        case f.Activate(function):
            return activate(function, args[0])
        case f.Lookup(values=values):
            return np.interp(args[0], np.linspace(0, 1, len(values)), values)
        case f.Root():
            return np.sqrt(np.maximum(args[0], 0))
        case f.OverRoot():
            root = np.sqrt(np.maximum(args[1], 0))
            return np.divide(args[0], root, out=np.zeros_like(root), where=root > 0)
        case f.LimitGain(aim=aim):
            return aim / np.sqrt(np.maximum(args[0], aim**2))
        case f.Clip(bound):
            return np.clip(args[0], -bound, bound)


def trace(flow: f.Flow, signal: Complex) -> list[Real]:
    """Every step's values for a stream in which full scale is 1.0."""
    values: list[Real] = []
    for step in flow.steps:
        values.append(evaluate_step(step.op, [values[arg] for arg in step.args], signal))
    return values


def stream(flow: f.Flow, signal: Complex) -> Complex:
    """The causal output stream, from zero history."""
    output = np.empty(len(signal), complex)
    for start in range(0, len(signal), _BLOCK):
        history = min(start, flow.memory)
        values = trace(flow, signal[start - history : start + _BLOCK].astype(complex))
        i, q = (values[part][history:] for part in flow.outputs)
        output[start : start + _BLOCK] = i + 1j * q
    return output


def aligned(model: Predistorter, wanted: Complex, run: Callable[[Complex], Complex]) -> Complex:
    """Run a causal stream at the model's scale, with its look-ahead padded and trimmed."""
    padded = np.pad(np.asarray(wanted, complex), (0, model.lookahead))
    padded /= model.scale
    output = run(padded)[model.lookahead :]
    output *= model.scale
    return output


def evaluate(model: Predistorter, wanted: Complex) -> Complex:
    """The PA input for `wanted`, aligned with it. Both are in capture units."""
    return aligned(model, wanted, lambda signal: stream(model.flow, signal))
