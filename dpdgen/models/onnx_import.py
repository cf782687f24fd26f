"""A feed-forward ONNX network as neurons with weights.

Between two activations every supported operator is affine. So each tensor is known by its values at a few
probes: all inputs and neurons at zero, then each of them at one in turn. ONNX's own reference operators move
the probes along, which folds linear layers, batch norms, reshapes and skips into the next neuron's weights.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, inliner, numpy_helper
from onnx.reference import ReferenceEvaluator

from dpdgen.arrays import Real
from dpdgen.errors import InputError
from dpdgen.models.network import Activation, Neuron

# Far above any network that fits an FPGA. They bound the time and memory that reading a file can take.
MAX_NEURONS = 512
MAX_OPERATORS = 1000
MAX_WIDTH = 2048

_ACTIVATIONS: dict[str, Activation] = {"Relu": "relu", "Tanh": "tanh", "Sigmoid": "sigmoid"}
# How many of an operator's first inputs may depend on the signal. In Mul and MatMul, only one at a time.
_AFFINE = {"Add": 2, "Sub": 2, "Mul": 2, "MatMul": 2, "Gemm": 3, "Sum": MAX_WIDTH, "Concat": MAX_WIDTH}
_AFFINE |= dict.fromkeys(("BatchNormalization", "Cast", "Div", "Dropout", "Flatten", "Gather", "Identity"), 1)
_AFFINE |= dict.fromkeys(("Neg", "Reshape", "Shape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"), 1)
_AFFINE |= dict.fromkeys(("Constant", "Pow", "Reciprocal", "Sqrt"), 0)
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


@dataclass(frozen=True, eq=False)
class Layers:
    """Each row holds a bias, then a weight for each input column, then one for each earlier neuron."""

    neurons: dict[Neuron, Real]
    outputs: Real


@dataclass(frozen=True, eq=False)
class _Signal:
    """A tensor for one sample, at each probe. Neurons made after it do not change it, and have no probe."""

    probes: Real

    def at(self, probe: int) -> Real:
        return np.asarray(self.probes[probe if probe < len(self.probes) else 0])

    @property
    def weights(self) -> Real:
        """[elements, probes]."""
        flat = self.probes.reshape(len(self.probes), -1)
        return np.vstack([flat[0], flat[1:] - flat[0]]).T


def _precise(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def input_port(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs: list[onnx.ValueInfoProto] = [port for port in model.graph.input if port.name not in constants]
    if len(inputs) != 1 or len(model.graph.output) != 1:
        names = [[port.name for port in ports][:8] for ports in (inputs, list(model.graph.output))]
        raise InputError(
            f"The network has the inputs {names[0]} and the outputs {names[1]}. Export it with one "
            "input tensor of features, and one output tensor of I and Q."
        )
    return inputs[0]


def sample_shape(port: onnx.ValueInfoProto, columns: int) -> tuple[int, ...]:
    """The input's shape without its batch axis."""
    shape = tuple(dimension.dim_value for dimension in port.type.tensor_type.shape.dim[1:])
    if not shape or not all(shape):
        return (columns,)
    if np.prod(shape) != columns:
        raise InputError(
            f"The network takes {np.prod(shape)} values a sample, but the description of its inputs has "
            f"{columns}. List every input column once."
        )
    return shape


def _check(node: onnx.NodeProto, varies: list[bool]) -> None:
    title = f"{node.op_type} (node {node.name!r})"
    if node.domain not in ("", "ai.onnx") or node.op_type not in (*_AFFINE, *_ACTIVATIONS):
        raise InputError(
            f"The operator {title} is not supported. Use Gemm, MatMul, Add and BatchNormalization, with "
            "Tanh, Relu or Sigmoid, and compute the input features outside the network."
        )
    product = node.op_type in ("Mul", "MatMul", "Gemm") and all(varies[:2])
    cast = node.op_type == "Cast" and varies[0] and helper.get_node_attr_value(node, "to") not in _FLOATS
    if product or cast or any(varies[_AFFINE.get(node.op_type, 1) :]):
        raise InputError(
            f"The operator {title} is not linear in the signal, which is not supported. Only Tanh, Relu and "
            "Sigmoid may be; compute the input features outside the network."
        )
    if any(attribute.name == "training_mode" and attribute.i for attribute in node.attribute):
        raise InputError(f"The operator {title} was exported for training. Export the network in eval mode.")


class _Tracer:
    def __init__(self, columns: int, opsets: dict[str, int]) -> None:
        self.opsets = opsets
        self.neurons: dict[Neuron, Real] = {}
        self.depths = [0] * (1 + columns)  # for each probe, the layer of what it sets to one

    def units(self, shape: tuple[int, ...]) -> _Signal:
        """The tensor made of the newest inputs or neurons."""
        count = int(np.prod(shape))
        return _Signal(np.eye(len(self.depths), count, count - len(self.depths)).reshape(-1, *shape))

    def activate(self, function: Activation, signal: _Signal) -> _Signal:
        weights = signal.weights
        if len(self.neurons) + len(weights) > MAX_NEURONS:
            raise InputError(f"The network has more than {MAX_NEURONS} neurons. Import a smaller one.")
        layer = 1 + max((self.depths[probe] for probe in np.flatnonzero(weights.any(axis=0))), default=0)
        for row in weights:
            self.neurons[Neuron(layer, self.depths.count(layer), function)] = row
            self.depths.append(layer)
        return self.units(signal.probes.shape[1:])

    def affine(self, node: onnx.NodeProto, args: list[Any]) -> list[Any]:
        if node.op_type == "Dropout" or (node.op_type == "Cast" and isinstance(args[0], _Signal)):
            return [args[0]]
        reference = ReferenceEvaluator(node, opsets=self.opsets)

        def at(probe: int) -> list[Any]:
            values = [arg.at(probe) if isinstance(arg, _Signal) else arg for arg in args]
            if node.op_type == "BatchNormalization":  # older reference versions use the batch's own mean
                gain, bias, mean, variance = (v.reshape(-1, *[1] * (values[0].ndim - 2)) for v in values[1:])
                epsilon = next((a.f for a in node.attribute if a.name == "epsilon"), 1e-5)
                return [(values[0] - mean) / np.sqrt(variance + epsilon) * gain + bias]
            return [_precise(np.asarray(v)) for v in reference.run(None, dict(zip(node.input, values, strict=True)))]

        first = at(0)
        probes = max((len(arg.probes) for arg in args if isinstance(arg, _Signal)), default=0)
        if not probes or node.op_type == "Shape":
            return first
        if max(result.size for result in first) > MAX_WIDTH:
            raise InputError(f"The network has a layer wider than {MAX_WIDTH}. Import a smaller one.")
        return [_Signal(np.stack(values)) for values in zip(first, *map(at, range(1, probes)), strict=True)]


def read_layers(model: onnx.ModelProto, columns: int) -> Layers:
    """The network's neurons and its two outputs, for an input of `columns` values a sample."""
    model = inliner.inline_local_functions(model)
    if len(model.graph.node) > MAX_OPERATORS or columns > MAX_WIDTH:
        raise InputError(f"A network may have at most {MAX_OPERATORS} operators and {MAX_WIDTH} inputs.")
    port = input_port(model)
    tracer = _Tracer(columns, {opset.domain: opset.version for opset in model.opset_import})
    values: dict[str, Any] = {t.name: _precise(numpy_helper.to_array(t)) for t in model.graph.initializer}
    values |= {"": None, port.name: tracer.units((1, *sample_shape(port, columns)))}
    for node in model.graph.node:
        args = [values[name] for name in node.input]
        _check(node, [isinstance(arg, _Signal) for arg in args])
        try:
            if node.op_type in _ACTIVATIONS and isinstance(args[0], _Signal):
                results = [tracer.activate(_ACTIVATIONS[node.op_type], args[0])]
            else:
                with np.errstate(all="ignore"):
                    results = tracer.affine(node, args)
        except (ValueError, TypeError, IndexError, RuntimeError) as error:
            raise InputError(
                f"{node.op_type} (node {node.name!r}) fails on one sample of {columns} inputs. Check their "
                "description, and export the network with a batch size that is dynamic or 1."
            ) from error
        values |= dict(zip(node.output, results, strict=False))
    output = values[model.graph.output[0].name]
    if not isinstance(output, _Signal) or output.probes[0].size != 2:
        raise InputError("The network must give two values a sample, I and Q, that depend on its input.")
    if not all(np.isfinite(row).all() for row in (output.weights, *tracer.neurons.values())):
        raise InputError("The network has weights that are not finite. Train or export it again.")
    return Layers(tracer.neurons, output.weights)
