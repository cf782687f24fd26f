import numpy as np
import onnx
import onnxruntime
import pytest
from handmade_models import NETWORKS, handmade_model
from random_networks import model_around

from dpdgen.backends.onnx_float import emit_onnx_float
from dpdgen.features.feature import Factor
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import Head, Network


@pytest.mark.parametrize("kind", NETWORKS)
def test_the_file_is_the_float_model_as_a_causal_stream_in_capture_units(kind):
    model = handmade_model(kind)
    content = emit_onnx_float(model.flow, model.scale)
    onnx.checker.check_model(content, full_check=True)
    x = np.concatenate([model.excerpt.pa_in[:500], np.zeros(20), 1.3 * model.excerpt.pa_in[:2000]])
    iq = np.pad(x, (0, model.lookahead)).view(float).reshape(-1, 2).astype(np.float32)
    (output,) = onnxruntime.InferenceSession(content).run(["iq_out"], {"iq": iq})
    assert np.allclose(output[model.lookahead :] @ [1, 1j], evaluate(model, x), rtol=0, atol=1e-5)


def test_the_state_carries_a_stream_across_calls_and_the_slowest_envelope_never_stalls():
    model = model_around(Network({(Head("tap", 2), (Factor("slow", 0, 1, 20, 20),)): 0.5}), clamp=None, limit=None)
    session = onnxruntime.InferenceSession(emit_onnx_float(model.flow, 1.0))
    iq = np.tile(np.float32([0.5, 0]), (40_000, 1))
    _, state = session.run(None, {"iq": iq[:101]})
    state[(state > 0) & (state < 1e-3)] = 0.49  # only the 16 levels are this small
    output, state = session.run(None, {"iq": iq, "state": state})
    assert output[0, 0] == pytest.approx(0.5 + 0.25 * 0.49, abs=1e-7)
    assert output[-1, 0] == pytest.approx(0.5 + 0.25 * (0.5 - 0.01 * (1 - 2.0**-20) ** 2500), abs=1e-7)


def test_each_layer_is_one_matrix_product():
    model = handmade_model("mixed")
    graph = onnx.load_from_string(emit_onnx_float(model.flow, model.scale)).graph
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    assert [shapes[node.input[0]] for node in graph.node if node.op_type == "MatMul"].count((2, 3)) == 1
