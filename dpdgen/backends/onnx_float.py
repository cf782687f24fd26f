"""The float model as an ONNX file in capture units, with each layer as one MatMul."""

import numpy as np

from dpdgen.backends.onnx_builder import OnnxBuilder
from dpdgen.models import flow as f


def _layers(flow: f.Flow) -> dict[int, tuple[int, ...]]:
    """For each sum of learned weights, those sums of its stage that can be computed together with it."""
    depths: list[int] = []
    groups: dict[tuple[str, int], list[int]] = {}
    for index, step in enumerate(flow.steps):
        learned = isinstance(step.op, f.Sum) and any(term.link for term in step.op.terms) and bool(step.args)
        depths.append(learned + max((depths[arg] for arg in step.args), default=0))
        if learned:
            groups.setdefault((step.stage, depths[-1]), []).append(index)
    return {index: tuple(group) for group in groups.values() for index in group}


class _Exporter:
    def __init__(self, flow: f.Flow, scale: float) -> None:
        self.flow, self.layers = flow, _layers(flow)
        # In single precision, a slow envelope would stall at large shifts.
        has_state = any(isinstance(step.op, f.Follow) for step in flow.steps)
        self.onnx = OnnxBuilder(np.float32, np.float64 if has_state else None)
        self.input = self.onnx.add("Mul", "iq", self.onnx.constant(1 / scale))
        self.values: dict[int, str] = {}
        self.matrices: dict[tuple[tuple[int, ...], str], str] = {}

    def value(self, index: int) -> str:
        if index not in self.values:
            self.emit(index)
            step = self.flow.steps[index]
            self.values[index] = self.onnx.rename_last(f"{step.stage}/{step.name}:{index}")
        return self.values[index]

    def layer(self, members: tuple[int, ...], activation: str) -> str:
        """The [members, N] matrix of a layer's sums, or of their activations."""
        if (members, activation) not in self.matrices:
            self.matrices[members, activation] = (
                self.onnx.add(activation.capitalize(), self.layer(members, "")) if activation else self.sums(members)
            )
        return self.matrices[members, activation]

    def sums(self, members: tuple[int, ...]) -> str:
        steps = [self.flow.steps[member] for member in members]
        sources = sorted({arg for step in steps for arg in step.args})
        weights, biases = np.zeros((len(steps), len(sources))), np.zeros((len(steps), 1))
        for row, step in enumerate(steps):
            assert isinstance(step.op, f.Sum)
            np.add.at(weights[row], np.searchsorted(sources, step.args), step.op.weights[: len(step.args)])
            biases[row] = sum(step.op.weights[len(step.args) :])
        inputs = self.onnx.stack([self.value(source) for source in sources], axis=0)
        product = self.onnx.add("MatMul", self.onnx.constant(weights), inputs)
        return self.onnx.add("Add", product, self.onnx.constant(biases)) if biases.any() else product

    def emit(self, index: int) -> None:
        """Append the operators of one step. The last of them gives its value."""
        add, constant, step = self.onnx.add, self.onnx.constant, self.flow.steps[index]
        member, activation = (step.args[0], step.op.function) if isinstance(step.op, f.Activate) else (index, "")
        if member in self.layers:
            members = self.layers[member]
            add("Gather", self.layer(members, activation), self.onnx.indices(members.index(member)))
            return
        args = [self.value(arg) for arg in step.args]
        match step.op:
            case f.Input(channel):
                add("Gather", self.input, self.onnx.indices(channel), axis=1)
            case f.Delay(samples):
                self.onnx.delay(args[0], samples)
            case f.Follow(rise, fall):
                shares = [constant(2.0**-shift, np.float64) for shift in sorted({rise, fall})]
                self.onnx.follow(args[0], lambda distance: add("Max", *(add("Mul", distance, s) for s in shares)))
            case f.Sum(weights=weights) if not args:
                self.onnx.stream(constant(sum(weights)))
            case f.Sum(weights=weights):
                args = [
                    a if abs(w) == 1 else add("Mul", a, constant(abs(w))) for w, a in zip(weights, args, strict=True)
                ]
                total = add("Identity" if weights[0] > 0 else "Neg", args[0])
                for sign, arg in zip(weights[1:], args[1:], strict=True):
                    total = add("Add" if sign > 0 else "Sub", total, arg)
            case f.Product():
                add("Mul", *args)
            case f.Activate(function):
                add(function.capitalize(), args[0])
            case f.Lookup(values=values):
                place = add("Mul", add("Clip", args[0], constant(0), constant(1)), constant(len(values) - 1))
                floor = add("Floor", place)
                segment = self.onnx.cast(floor, np.int64)
                slope = add("Gather", constant(np.diff(values, append=values[-1])), segment)
                add(
                    "Add",
                    add("Gather", constant(values), segment),
                    add("Mul", slope, add("Sub", place, floor)),
                )
            case f.Root():
                add("Sqrt", args[0])
            case f.OverRoot():
                quotient = add("Div", args[0], add("Sqrt", args[1]))
                add("Where", add("Greater", args[1], constant(0)), quotient, constant(0))
            case f.LimitGain(aim=aim):
                add("Div", constant(aim), add("Sqrt", add("Max", args[0], constant(aim**2))))
            case f.Clip(bound):
                add("Clip", args[0], constant(-bound), constant(bound))


def emit_onnx_float(flow: f.Flow, scale: float, name: str = "dpd") -> bytes:
    """`scale` is the amplitude, in capture units, that the flow sees as 1.0."""
    exporter = _Exporter(flow, scale)
    onnx = exporter.onnx
    onnx.add("Mul", onnx.stack([exporter.value(index) for index in flow.outputs], axis=1), onnx.constant(scale))
    description = "Float predistorter in capture units: a causal stream of I and Q that starts from zero history."
    return onnx.finish(name, np.float32, description, {"lookahead": str(flow.lookahead)})
