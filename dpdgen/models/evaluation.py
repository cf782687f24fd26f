"""A model evaluated in floating point."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from dpdgen.arrays import Complex, Real
from dpdgen.features.slow import SPAN, follow
from dpdgen.models import flow as f
from dpdgen.models.network import Activation
from dpdgen.models.predistorter import Predistorter
from dpdgen.models.streaming import Past, State, Streamer


def activate(activation: Activation, drive: Real) -> Real:
    if activation == "relu":
        return np.maximum(drive, 0)
    return np.tanh(drive) if activation == "tanh" else 0.5 + 0.5 * np.tanh(0.5 * drive)


def evaluate_step(op: f.Operation, args: Sequence[Real], signal: Complex, past: Past | None = None) -> Real:
    """`past` is what this step kept of the blocks before, and is brought up to date."""
    past = past or Past()
    match op:
        case f.Input(channel):
            return np.ascontiguousarray(signal.imag if channel else signal.real)
        case f.Delay(samples):
            return past.delay(args[0], samples)
        case f.Follow(rise, fall):
            level: Real = follow(args[0], [(rise, fall)], past.last(SPAN, args[0]))[0]
            past.delay(level, SPAN)
            return level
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


def trace(flow: f.Flow, signal: Complex, state: State | None = None) -> list[Real]:
    """Every step's values for a stream in which full scale is 1.0. `state` carries it from one block to the next."""
    state = defaultdict(Past) if state is None else state
    values: list[Real] = []
    for index, step in enumerate(flow.steps):
        values.append(evaluate_step(step.op, [values[arg] for arg in step.args], signal, state[index]))
    return values


def stream(flow: f.Flow, signal: Complex, loop: bool = False) -> Complex:
    """The causal output stream, from zero history, or in the steady state of a `loop`."""
    followers = {i: (s.args[0], (s.op.rise, s.op.fall)) for i, s in enumerate(flow.steps) if isinstance(s.op, f.Follow)}
    streamer = Streamer(lambda block, state: trace(flow, block.astype(complex), state), flow.outputs, followers, float)
    return streamer.run(signal, loop).view(complex).ravel()


def aligned(model: Predistorter, wanted: Complex, run: Callable[[Complex], Complex], loop: bool = False) -> Complex:
    """Run a causal stream at the model's scale, and take its look-ahead out."""
    padded = np.pad(np.asarray(wanted, complex), (0, 0 if loop else model.lookahead))
    padded /= model.scale
    output = np.roll(run(padded), -model.lookahead) if loop else run(padded)[model.lookahead :]
    output *= model.scale
    return output


def evaluate(model: Predistorter, wanted: Complex, loop: bool = False) -> Complex:
    """The PA input for `wanted`, aligned with it. Both are in capture units. A `loop` has been playing for ever."""
    return aligned(model, wanted, lambda signal: stream(model.flow, signal, loop), loop)
