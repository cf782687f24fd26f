"""The integer ONNX file, the C and the HLS source against the interpreter."""

import importlib.util
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from handmade_models import handmade_model
from random_graphs import awkward_graph, random_graph, random_samples

from dpdgen.backends.c import emit_c
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.hls import emit_hls
from dpdgen.backends.onnx_fixed import emit_onnx_fixed
from dpdgen.errors import CheckError
from dpdgen.files import replace_folder
from dpdgen.fixed.engine import graph_of
from dpdgen.fixed.interpreter import interpret
from dpdgen.tools import require
from dpdgen.verification.compiled import Program, build_c, build_hls, vendor_headers
from dpdgen.verification.reference import OnnxStream
from dpdgen.verification.stream import Stream

WARNINGS = ["-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
SANITISED = [*WARNINGS, "-fsanitize=undefined,address", "-fno-sanitize-recover=all"]


def design_id(graph):
    return graph.design_id if graph.parameters else None


def c_program(graph, folder, flags=SANITISED):
    replace_folder(folder / "c", emit_c(graph, "radio"))
    return build_c(folder / "c", "radio", folder, design_id(graph), flags)


def hls_program(graph, folder, lanes=1):
    samples = random_samples(0, 64)
    replace_folder(
        folder / "hls", emit_hls(graph, Hardware(name="radio", lanes=lanes), samples, interpret(graph, samples))
    )
    return build_hls(folder / "hls", "radio", folder, design_id(graph))


def graph_for(seed):
    if seed == "slow":
        return graph_of(handmade_model("slow"))
    if seed in ("model", "reloadable"):
        return graph_of(handmade_model("mixed"), reloadable=seed == "reloadable")
    return awkward_graph() if seed == "awkward" else random_graph(seed, 70, parameters=seed % 2 == 1)


@pytest.mark.parametrize("seed", [*range(30), "awkward"])
def test_onnx_equals_the_interpreter_with_and_without_the_optimiser(seed):
    graph, samples = graph_for(seed), random_samples(1, 5000)
    content, expected = emit_onnx_fixed(graph), interpret(graph, samples)
    onnx.checker.check_model(content, full_check=True)
    assert np.array_equal(OnnxStream(content, graph.memory, "model").run(Stream(samples)), expected)
    session = onnxruntime.InferenceSession(content)
    assert [port.name for port in session.get_inputs()] == ["iq"]
    for count in (1, 5000):
        assert np.array_equal(session.run(None, {"iq": samples[:count]})[0], expected[:count])


@pytest.mark.parametrize("seed", [*range(6), "awkward", "model", "reloadable", "slow"])
@pytest.mark.parametrize("flags", [SANITISED, [*WARNINGS, "-O3", "-march=native"]], ids=["sanitised", "vectorised"])
def test_c_is_clean_and_equals_the_interpreter(seed, flags, tmp_path):
    graph, samples = graph_for(seed), random_samples(2, 6000)
    assert np.array_equal(c_program(graph, tmp_path, flags).run(Stream(samples)), interpret(graph, samples))


@pytest.mark.parametrize(("seed", "lanes"), [(0, 1), (1, 2), (2, 4), (3, 8), ("awkward", 1)])
def test_hls_equals_the_interpreter(seed, lanes, tmp_path, monkeypatch):
    monkeypatch.delenv("XILINX_HLS", raising=False)
    graph, samples = graph_for(seed), random_samples(3, 2000)
    assert np.array_equal(hls_program(graph, tmp_path, lanes).run(Stream(samples)), interpret(graph, samples))


@pytest.mark.parametrize(("seed", "lanes"), [("reloadable", 1), (5, 8), ("awkward", 2)])
def test_hls_equals_the_interpreter_with_amd_s_own_headers(seed, lanes, tmp_path, monkeypatch):
    package = Path(importlib.util.find_spec("hls4ml").origin).parent
    (tmp_path / "include").symlink_to(package / "templates/vivado/ap_types")
    monkeypatch.setenv("XILINX_HLS", str(tmp_path))
    assert vendor_headers() == tmp_path / "include"
    graph, samples = graph_for(seed), random_samples(4, 2000)
    assert np.array_equal(hls_program(graph, tmp_path, lanes).run(Stream(samples)), interpret(graph, samples))


def test_the_hls_test_bench_passes_and_notices_a_signal_one_bit_too_narrow(tmp_path):
    graph = random_graph(1, 20, parameters=True)
    hls_program(graph, tmp_path, lanes=2)

    def bench():
        command = [*require("c++"), "-Istand_in", "radio_hls.cpp", "radio_hls_test.cpp", "-o", "test"]
        subprocess.run(command, cwd=tmp_path / "hls", check=True)
        return subprocess.run(["./test"], cwd=tmp_path / "hls", capture_output=True, text=True)

    assert bench().stdout == "PASSED: 64 samples compared\n"
    source = tmp_path / "hls/radio_hls.cpp"
    source.write_text(source.read_text().replace("ap_int<16> in_i =", "ap_int<15> in_i ="))
    failed = bench()
    assert failed.returncode == 1 and "FAILED" in failed.stdout


def test_all_follow_an_image_loaded_in_mid_stream(tmp_path):
    graph, samples = random_graph(7, 70, parameters=True), random_samples(5, 9000)
    image = tuple(-1 - value for value in graph.image)
    stream = Stream(samples, image, load_at=4400)
    reference = OnnxStream(emit_onnx_fixed(graph), graph.memory, "model").run(stream)
    before, after, settled = (
        interpret(graph, samples),
        interpret(graph.loaded(image), samples),
        4400 + graph.memory,
    )
    assert np.array_equal(reference[:4400], before[:4400])
    assert np.array_equal(reference[settled:], after[settled:])
    assert not np.array_equal(before[settled:], after[settled:])
    assert np.array_equal(c_program(graph, tmp_path).run(stream), reference)
    assert np.array_equal(hls_program(graph, tmp_path, lanes=4).run(stream), reference)


def test_c_refuses_an_image_of_another_design_length_or_range(tmp_path):
    graph, samples = random_graph(1, 20, parameters=True), random_samples(0, 8)
    program = c_program(graph, tmp_path, WARNINGS)
    other = Program(program.path, program.title, graph.design_id ^ 1)
    for target, image in [
        (other, graph.image),
        (program, (*graph.image, 0)),
        (program, (*graph.image[1:], 512)),
    ]:
        with pytest.raises(CheckError, match="refused the image"):
            target.run(Stream(samples, image))
