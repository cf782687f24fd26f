import hashlib
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from sample_networks import Plain, Skipping, Sliced, calibration, taps, trained

from dpdgen.api.generate import generate
from dpdgen.api.import_network import import_network
from dpdgen.api.verify import verify
from dpdgen.captures.capture import Capture, Split
from dpdgen.errors import DpdgenError, InputError
from dpdgen.features.feature import Factor
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.modelfile.file import load_model
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network_inputs import parse_inputs
from dpdgen.signals.metrics import nmse_db
from dpdgen.signals.waveforms import ofdm

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def unseen_waveform():
    return 0.9 * np.abs(calibration().train.pa_in).max() * ofdm(6000, seed=5).samples


def short_capture():
    whole = calibration()
    split = Split(whole.train.pa_in[:700], whole.train.pa_out[:700])
    return Capture(split, split, split, whole.channel, whole.gain)


def keras_style(path, activation="Tanh", opset=13, last="Identity"):
    """As tf2onnx writes Dense layers, with an unfused batch norm, a dead neuron and a [N, taps, 2] input."""
    rng = np.random.default_rng(0)
    arrays = {"w1": rng.normal(size=(4, 5)) * [1, 1, 1, 1, 0], "w2": 0.05 * rng.normal(size=(5, 2))}
    arrays |= {name: rng.uniform(0.2, 0.9, 5) for name in ("b1", "gamma", "beta", "mean", "variance")}
    constants = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in arrays.items()]
    nodes = [
        helper.make_node("Reshape", ["x", "shape"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w1"], ["product"]),
        helper.make_node("Add", ["product", "b1"], ["sum"]),
        helper.make_node("BatchNormalization", ["sum", "gamma", "beta", "mean", "variance"], ["drive"], momentum=0.9),
        helper.make_node(activation, ["drive"], ["hidden"], "dense/activation"),
        helper.make_node("MatMul", ["hidden", "w2"], ["out"]),
        helper.make_node(last, ["out"] * (2 if last == "Mul" else 1), ["y"]),
    ]
    ports = [helper.make_tensor_value_info(n, 1, shape) for n, shape in (("x", ["N", 2, 2]), ("y", ["N", 2]))]
    shape = numpy_helper.from_array(np.array([-1, 4]), "shape")
    graph = helper.make_graph(nodes, "keras", ports[:1], ports[1:], [*constants, shape])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path)
    return path


@pytest.mark.parametrize(("kind", "dynamo"), [(Plain, False), (Skipping, True), (Sliced, False)])
def test_a_torch_network_matches_onnxruntime_and_verifies(kind, dynamo, tmp_path):
    x, path = unseen_waveform(), tmp_path / "net.onnx"
    features = kind.features(x).astype(np.float32)
    batch = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(trained(kind), (torch.tensor(features[:4]),), path, input_names=["x"], dynamo=dynamo, **batch)
    original = kind.output(x, onnxruntime.InferenceSession(path).run(None, {"x": features})[0] @ [1, 1j])

    model = import_network(path, capture=calibration(), **kind.options)
    assert "worse" not in " ".join(model.record.corrections)
    inside = np.abs(original) < 0.99 * model.limit * model.lsb
    assert inside.mean() > 0.99
    assert nmse_db(evaluate_fixed(model, x)[inside], original[inside]) < -60
    generate(model, tmp_path / "design")
    result = verify(tmp_path / "design", samples=1000)
    assert result.mismatches == {"c": 0, "hls": 0, "verilog": 0} and result.passed


def test_a_wrong_order_of_inputs_is_pointed_out_and_the_data_is_recorded(tmp_path):
    path, capture = tmp_path / "net.onnx", replace(short_capture(), warnings=("It is noisy.",))
    torch.onnx.export(trained(Plain), (torch.zeros(1, 6),), path, dynamo=False)
    import_network(path, "i@2..0 q@2..0", capture, tmp_path / "a.dpd", command="dpdgen import")
    record = load_model(tmp_path / "a.dpd").record
    assert record.corrections[0] == "It is noisy."
    assert "makes this amplifier worse" in record.corrections[-1]
    samples = 3 * (capture.train.pa_in.tobytes() + capture.train.pa_out.tobytes())
    assert (record.data_sha256, record.command) == (hashlib.sha256(samples).hexdigest(), "dpdgen import")


def test_a_module_imports_directly_and_keeps_its_mode():
    module, capture = Skipping().train(), short_capture()
    model, x = (
        import_network(module, capture=capture, target_gain="mean", **Skipping.options),
        capture.test.pa_in,
    )
    assert module.training
    y = module.eval()(torch.tensor(Skipping.features(x.astype(complex))).float()).detach().numpy() @ [1, 1j]
    assert nmse_db(evaluate(model, x)[1:-1], Skipping.output(x, y)[1:-1]) < -90


@pytest.mark.parametrize(("activation", "opset"), [("Tanh", 11), ("Sigmoid", 15), ("Relu", 18)])
def test_a_keras_style_file_imports_and_obeys_a_limit(activation, opset, tmp_path):
    path, capture = keras_style(tmp_path / "net.onnx", activation, opset), short_capture()
    x = capture.test.pa_in.astype(complex)
    feed = {"x": taps(x, (0, 1)).view(float).reshape(-1, 2, 2).astype(np.float32)}
    original = x + onnxruntime.InferenceSession(path).run(None, feed)[0] @ [1, 1j]
    options = {"residual": True, "target_gain": "mean"}
    assert nmse_db(evaluate_fixed(import_network(path, "(i,q)@0..1", capture, **options), x), original) < -60
    limited = import_network(path, "(i,q)@0..1", capture, limit=0.5 * np.abs(x).max(), **options)
    assert 0.49 < np.abs(evaluate_fixed(limited, x)).max() / np.abs(x).max() <= 0.5


@pytest.mark.parametrize(
    ("change", "inputs", "message"),
    [
        ({"activation": "Elu"}, "(i,q)@0..1", "Elu .node 'dense/activation'. is not supported"),
        ({"last": "Mul"}, "(i,q)@0..1", "Mul .* is not linear"),
        ({}, "(i,q)@0..2", "takes 4 values a sample, but the description of its inputs has 6"),
        ({}, "i@0:3", "Cannot read 'i@0:3'"),
        ({}, "i@0..99999", "within 1000 samples"),
        ({}, "", "Describe the network's inputs"),
    ],
)
def test_what_cannot_be_imported_is_named(change, inputs, message, tmp_path):
    with pytest.raises(InputError, match=message):
        import_network(keras_style(tmp_path / "net.onnx", **change), inputs, short_capture(), residual=True)


def test_a_second_input_is_named(tmp_path):
    network = onnx.load(keras_style(tmp_path / "net.onnx"))
    network.graph.input.append(helper.make_tensor_value_info("state", 1, [5]))
    onnx.save(network, tmp_path / "net.onnx")
    with pytest.raises(InputError, match=r"the inputs \['x', 'state'\]"):
        import_network(tmp_path / "net.onnx", "(i,q)@0..1", short_capture())


def test_the_description_gives_columns_in_order():
    plain = [Factor("q", 1), Factor("env", 1, 2), Factor("q"), Factor("env", 0, 2), Factor("i", -1)]
    assert parse_inputs("(Q, env^2)@1..0, i@-1", False) == plain
    assert parse_inputs("(i,q)@0..1", True) == [Factor("env"), None, Factor("re", 1), Factor("im", 1)]


def test_a_damaged_file_imports_or_gets_a_message(tmp_path):
    path, rng, refused = keras_style(tmp_path / "net.onnx"), np.random.default_rng(0), 0
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for trial in range(150):
        damaged = whole[: rng.integers(len(whole))] if trial % 5 == 0 else whole.copy()
        if trial % 5:
            damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            import_network(path, "(i,q)@0..1", short_capture(), residual=True, target_gain="mean")
        except DpdgenError:
            refused += 1
    assert refused > 75
