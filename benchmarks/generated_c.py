"""The generated C beside onnxruntime on the same model's float ONNX file, each on one thread.

Usage: python benchmarks/generated_c.py MODEL.dpd [MODEL.dpd ...]
"""

import ctypes
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

from dpdgen.backends.c import emit_c
from dpdgen.backends.onnx_float import emit_onnx_float
from dpdgen.fixed.engine import graph_of
from dpdgen.fixed.interpreter import interpret
from dpdgen.modelfile.file import load_model
from dpdgen.tools import require
from dpdgen.verification.stimuli import wanted_samples

SAMPLES = 1 << 19
FLAGS = ["-std=c99", "-O3", "-march=native"]


def megasamples_per_second(run):
    seconds = []
    for _ in range(5):
        start = time.process_time()
        run()
        seconds.append(time.process_time() - start)
    return SAMPLES / min(seconds) / 1e6


def c_rate(graph, samples):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in emit_c(graph).items():
            Path(folder, name).write_text(text)
        subprocess.run([*require("cc"), *FLAGS, "-shared", "-fPIC", "dpd.c", "-o", "dpd.so"], cwd=folder, check=True)
        library = ctypes.CDLL(str(Path(folder, "dpd.so")))
    state, output = np.zeros(1 << 21, np.int64), np.empty_like(samples)

    def run():
        library.dpd_init(state.ctypes)
        library.dpd_process(state.ctypes, samples.ctypes, output.ctypes, ctypes.c_size_t(SAMPLES))

    rate = megasamples_per_second(run)
    assert np.array_equal(output[:20_000], interpret(graph, samples[:20_000]))
    return rate


def onnxruntime_rate(model, samples):
    """At the block length that suits it best, with all optimisations on."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(emit_onnx_float(model.flow, model.scale), options)
    iq = (samples * model.lsb).astype(np.float32)

    def rate(block):
        return megasamples_per_second(lambda: [session.run(None, {"iq": part}) for part in iq.reshape(-1, block, 2)])

    return max((rate(block), block) for block in (1 << 11, 1 << 13, 1 << 15, SAMPLES))


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print("model                  FLOPs   C MS/s  reloadable   onnxruntime (block)  ratio  target")
    for path in map(Path, sys.argv[1:]):
        model = load_model(path)
        samples = np.resize(wanted_samples(model), (SAMPLES, 2))
        fixed, reloadable = (c_rate(graph_of(model, loadable), samples) for loadable in (False, True))
        peer, block = onnxruntime_rate(model, samples)
        print(
            f"{path.name:<22}{model.cost.flops:>6}{fixed:>9.1f}{reloadable:>12.1f}"
            f"{f'{peer:.1f} ({block})':>22}{fixed / peer:>7.1f}  at least 3"
        )


if __name__ == "__main__":
    main()
