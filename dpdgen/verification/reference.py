"""ONNX files, run by onnxruntime."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from dpdgen.backends.onnx_builder import NEXT_STATE, STATE
from dpdgen.errors import InputError
from dpdgen.verification.stream import Stream

_BLOCK = 4096  # keeps the signals in cache, and memory independent of the stream's length


class OnnxStream:
    """A causal ONNX model that hands on its state, or looks back `memory` samples at most. `title` is for messages."""

    def __init__(self, content: bytes, memory: int, title: str) -> None:
        self.content, self.title = content, title
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the compilers and the simulator want the other cores
        options.log_severity_level = 4
        # The optimiser has been seen to change integer results.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = self._guarded(onnxruntime.InferenceSession, content, options)
        has_state = NEXT_STATE in [port.name for port in self._session.get_outputs()]
        self._outputs, self._overlap = (["iq_out", NEXT_STATE], 0) if has_state else (["iq_out"], memory)

    def _guarded(self, action: Callable[..., Any], *args: object) -> Any:
        try:
            return action(*args)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise InputError(f"onnxruntime cannot run {self.title}: {error} Generate the design again.") from error

    def _images(self, stream: Stream, first: int, stop: int) -> dict[str, NDArray[np.int64]]:
        if not stream.image or stop <= stream.load_at:
            return {}
        if first >= stream.load_at:
            return {"parameters": np.array([stream.image], np.int64)}
        tensors = {tensor.name: tensor for tensor in onnx.load_from_string(self.content).graph.initializer}
        before = onnx.numpy_helper.to_array(tensors["parameters"])
        return {"parameters": np.where(np.arange(first, stop)[:, None] < stream.load_at, before, stream.image)}

    def run(self, stream: Stream) -> NDArray[Any]:
        blocks, state = [], dict[str, NDArray[Any]]()
        for start in range(0, len(stream.samples), _BLOCK):
            first, stop = max(start - self._overlap, 0), min(start + _BLOCK, len(stream.samples))
            feed = {"iq": stream.samples[first:stop], **self._images(stream, first, stop), **state}
            output, *kept = self._guarded(self._session.run, self._outputs, feed)
            blocks.append(output[start - first :])
            state = {STATE: kept[0]} if kept else {}
        output = np.concatenate(blocks)
        if output.shape != stream.samples.shape:
            raise InputError(f"{self.title} does not give one sample for each. Generate the design again.")
        return output
