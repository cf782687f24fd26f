import numpy as np
import onnx
import onnxruntime
import pytest
from handmade_models import NETWORKS, handmade_model

from dpdgen.backends.onnx_float import emit_onnx_float
from dpdgen.models.evaluation import evaluate


@pytest.mark.parametrize("kind", NETWORKS)
def test_the_file_is_the_float_model_as_a_causal_stream_in_capture_units(kind):
    model = handmade_model(kind)
    content = emit_onnx_float(model.flow, model.scale)
    onnx.checker.check_model(content, full_check=True)
    x = np.concatenate([model.excerpt.pa_in[:500], np.zeros(20), 1.3 * model.excerpt.pa_in[:2000]])
    iq = np.pad(x, (0, model.lookahead)).view(float).reshape(-1, 2).astype(np.float32)
    (output,) = onnxruntime.InferenceSession(content).run(["iq_out"], {"iq": iq})
    assert np.allclose(output[model.lookahead :] @ [1, 1j], evaluate(model, x), rtol=0, atol=1e-5)


def test_each_layer_is_one_matrix_product():
    model = handmade_model("mixed")
    graph = onnx.load_from_string(emit_onnx_float(model.flow, model.scale)).graph
    shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    assert [shapes[node.input[0]] for node in graph.node if node.op_type == "MatMul"].count((2, 3)) == 1
