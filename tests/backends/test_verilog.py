"""The Verilog against the interpreter. Each simulation also runs the bench's own handshake and register tests."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from handmade_models import handmade_model
from random_graphs import awkward_graph, random_graph, random_samples
from rtl_designs import followers, scaled_echo, write_rtl

from dpdgen.api.generate import generate
from dpdgen.backends.hardware import Hardware
from dpdgen.errors import CheckError, InputError
from dpdgen.fixed.engine import graph_of
from dpdgen.fixed.interpreter import interpret, trace
from dpdgen.models import graph as g
from dpdgen.tools import require
from dpdgen.verification.simulators import Case, Load, simulate

SIDEBAND = {"tlast": True, "tuser_bits": 5, "clear_history": True}
DESIGNS = [
    (0, {"max_dsp": 0, "clock_mhz": 1000}),
    (1, {"max_dsp": 1000, "clock_mhz": 1, "tlast": True}),
    (2, {"lanes": 2, "max_dsp": 5, "tuser_bits": 1}),
    (3, {"lanes": 4, "clock_mhz": 120, **SIDEBAND}),
    (4, {"lanes": 8, "clock_mhz": 400, **SIDEBAND}),
    ("block RAM", {"name": "radio", **SIDEBAND}),
    ("awkward", {"lanes": 8}),
    ("tight delay", {}),
    ("wires", {"lanes": 2, **SIDEBAND}),
]


def graph_for(seed):
    if seed == "awkward":
        return awkward_graph()
    builder = g.GraphBuilder()
    if seed == "wires":
        return builder.finish(1, 1)
    if seed == "tight delay":  # 5 i - 4 i, whose adder is narrower than intervals can prove
        same = builder.add(g.Dot((1, -4)), builder.add(g.Dot((5,)), 0, name="five"), 0, name="same")
        late = builder.add(g.Delay(2), builder.add(g.Dot((1, 1)), same, 1, name="both"), name="late")
        return builder.finish(builder.add(g.ShiftRight(4, False), late, name="out"), 1)
    return scaled_echo(9) if seed == "block RAM" else random_graph(seed, 30, parameters=seed % 2 == 1)


def assert_plays(folder, case, simulator="icarus"):
    (output,) = simulate(folder, [case], simulator)
    assert np.array_equal(output, case.expected)


def swapping_case(graph):
    """Three images in one stream. No weight of `scaled_echo` lies before its delay line."""
    samples, loads = random_samples(0, 240), (Load(80, (-127, 127)), Load(88, (3, 64)))
    expected = interpret(graph, samples)
    for load in loads:
        expected[load.sample :] = interpret(graph.loaded(load.image), samples)[load.sample :]
    return Case("swaps", samples, expected, loads, limited=int((samples[:, 0] % 2).sum()))


@pytest.mark.parametrize(("seed", "options"), DESIGNS)
def test_no_hardware_option_changes_a_sample(seed, options, tmp_path):
    graph, samples = graph_for(seed), random_samples(1, 203)
    write_rtl(graph, tmp_path, **options)
    assert_plays(tmp_path, Case("random", samples, interpret(graph, samples)))


@pytest.mark.parametrize("lanes", [1, 2, 4, 8])
def test_followers_wait_in_a_stall_and_are_cleared_by_reset_and_tlast(lanes, tmp_path):
    graph, samples = followers(), random_samples(1, 400)
    write_rtl(graph, tmp_path, lanes=lanes, **SIDEBAND)
    assert_plays(tmp_path, Case("random", samples, interpret(graph, samples)))


def test_the_bench_finds_a_follower_that_is_right_at_full_rate_only(tmp_path):
    graph, samples, path = followers(), random_samples(1, 400), tmp_path / "rtl/dpd_follow.v"
    write_rtl(graph, tmp_path, lanes=8)
    path.write_text(path.read_text().replace("earlier = adding ?", "earlier = 1 ?"))
    with pytest.raises(CheckError, match="with idle cycles"):
        simulate(tmp_path, [Case("random", samples, interpret(graph, samples))])


@pytest.mark.parametrize(("lanes", "simulator"), [(1, "icarus"), (2, "icarus"), (4, "verilator"), (8, "icarus")])
def test_banks_swap_between_two_beats_and_limited_samples_are_counted(lanes, simulator, tmp_path):
    graph = scaled_echo()
    write_rtl(graph, tmp_path, lanes=lanes, **SIDEBAND)
    assert_plays(tmp_path, swapping_case(graph), simulator)


def test_bypass_delays_the_input_as_the_model_does_and_keeps_the_limiter(tmp_path):
    model = handmade_model()
    graph = graph_of(model, reloadable=True)
    bypass = tuple(1 if graph.nodes[index].name == "bypass" else p.value for index, p in graph.parameters.items())
    samples = np.random.default_rng(0).integers(-9000, 9000, (200, 2)).astype(np.int16)
    samples[100:150:10] = 32767, -32768
    expected = np.roll(samples, model.lookahead, axis=0)
    expected[: model.lookahead] = 0
    loud = expected[:, 0] == 32767
    expected[loud] = interpret(graph.loaded(bypass), samples)[loud]
    assert model.lookahead and np.hypot(*expected.T.astype(float)).max() <= model.limit
    write_rtl(graph, tmp_path)
    assert_plays(tmp_path, Case("bypass", samples, expected, (Load(0, bypass),), limited=5))


@pytest.mark.parametrize(
    ("file", "right", "wrong", "complaint"),
    [
        ("stream", "held < ROOM", "held < ROOM + 9", "with back-pressure"),
        ("stream", "shift = accept || flush", "shift = s_axis_tready || flush", "with idle cycles|differs"),
        ("stream", "side_at[DEPTH*", "side_at[(DEPTH-1)*", "hung"),
        ("stream", "s_axis_tlast, s_axis_tuser}", "s_axis_tlast, ~s_axis_tuser}", "tlast or tuser left its beat"),
        ("stream", " || (accept && s_axis_tlast)", "", "with idle cycles, sample"),
        ("stream", "if (advance && waiting) {", "if (waiting) {", "with back-pressure"),
        ("registers", "if (swap_at[0])", "if (swap_at[1])", "differs"),
        ("registers", "right_design <= write_data == DESIGN_ID", "right_design <= 1", "a wrong design id swapped"),
        ("registers", "<= 32'sd127", "<= 32'sd128", "took 128"),
        ("registers", "{3'd0, limited[0]}", "4'd0", "count as limited"),
    ],
)
def test_the_bench_finds_a_fault_in_the_control(file, right, wrong, complaint, tmp_path):
    graph, path = scaled_echo(), tmp_path / f"rtl/dpd_{file}.v"
    write_rtl(graph, tmp_path, **SIDEBAND)
    assert right in path.read_text()
    path.write_text(path.read_text().replace(right, wrong))
    case = swapping_case(graph)
    with pytest.raises(CheckError, match=complaint):
        if not np.array_equal(simulate(tmp_path, [case])[0], case.expected):
            raise CheckError("differs")


@pytest.mark.parametrize(
    ("seed", "options"),
    [*DESIGNS, ("mixed", {}), ("tabulated", {"lanes": 2}), ("small", {"lanes": 8, **SIDEBAND}), ("slow", {})],
)
def test_verilator_has_no_warning(seed, options, tmp_path):
    is_model = seed in ("mixed", "tabulated", "small", "slow")
    graph = graph_of(handmade_model(seed), reloadable=bool(options)) if is_model else graph_for(seed)
    write_rtl(graph, tmp_path, **options)
    command = [*require("verilator"), "--lint-only", "-Wall", *(tmp_path / "rtl").glob("*.v")]
    lint = subprocess.run(command, capture_output=True, text=True)
    assert (lint.returncode, lint.stderr) == (0, "")


@pytest.mark.parametrize("kind", ["mixed", "tabulated"])
def test_the_formulas_in_the_comments_are_true(kind, tmp_path):
    graph = graph_of(handmade_model(kind))
    values = dict(zip((node.name for node in graph.nodes), trace(graph, random_samples(2)), strict=True))
    text = re.sub(r"\n *// {5}", " ", "".join(write_rtl(graph, tmp_path).files.values()))
    formulas = [(name, formula) for name, formula in re.findall(r"// (\w+) = (.*)", text) if name in values]
    assert {"u_i", "u_q"} <= {name[:3] for name, _ in formulas}
    for name, formula in formulas:
        assert np.array_equal(eval(formula, {}, values), values[name]), name


def test_the_folder_s_bench_runs_without_dpdgen_and_fails_on_a_wrong_vector(tmp_path):
    folder = generate(handmade_model(), tmp_path / "a design", clock_mhz=100).folder
    (tmp_path / "dpdgen.py").write_text("raise SystemExit('dpdgen was imported')")

    def bench():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, folder / "sim/run.py"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    passed = bench()
    assert passed.returncode == 0 and "TESTS=2 PASS=2" in passed.stdout
    vector = folder / "sim/vectors/0_expected.hex"
    vector.write_text("7fff8000" + vector.read_text()[8:])
    failed = bench()
    assert failed.returncode == 1 and "not (-32768, 32767)" in failed.stderr


def test_the_firmware_call_writes_the_bench_s_addresses_and_refuses_other_images(tmp_path):
    graph = scaled_echo()
    registers = write_rtl(graph, tmp_path).registers
    first, second = (register.staged // 4 for register in registers.registers)
    (tmp_path / "main.c").write_text(f"""
        #include <assert.h>
        #include "registers/dpd_registers.h"
        int main(void) {{
            const uint32_t id = {graph.design_id}u;
            uint32_t core[64] = {{id}}, other_core[64] = {{id + 1}};
            const int32_t image[] = {{-5, 127}}, too_large[] = {{1, 128}};
            assert(dpd_registers_load(other_core, id, image, 2) && dpd_registers_load(other_core, id + 1, image, 2));
            assert(dpd_registers_load(core, id, image, 1) && dpd_registers_load(core, id, too_large, 2));
            for (int word = 1; word < 64; word++) assert(!core[word] && !other_core[word]);
            assert(!dpd_registers_load(core, id, image, 2));
            return !(core[{first}] == 0xfffffffbu && core[{second}] == 127 && core[2] == id);
        }}""")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
    subprocess.run([*require("cc"), *flags, "main.c", "-o", "firmware"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "firmware"]).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a; b"}, "cannot name a design"),
        ({"name": "wire"}, "is reserved"),
        ({"lanes": 3}, "one of 1, 2, 4, 8"),
        ({"coefficients": "some"}, "one of fixed, reloadable"),
        ({"max_dsp": -1}, "from 0 to"),
        ({"clock_mhz": float("nan")}, "from 1 to 1,000"),
        ({"tuser_bits": 257}, "0 to 256"),
        ({"clear_history": True}, "Turn tlast on"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        replace(Hardware(), **options)
