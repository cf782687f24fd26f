"""The command line as scripts use it: JSON keys, files and exit status."""

import inspect
import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from typer.testing import CliRunner

import dpdgen
from dpdgen.captures.simulated import simulated_pair
from dpdgen.cli.command import command_line
from dpdgen.cli.main import app
from dpdgen.files import folder_contents, replace_folder
from dpdgen.signals.waveforms import qam

PA_IN, PA_OUT = (recording.samples for recording in simulated_pair(waveform=qam(8192)))
QUICK = ["--max-flops", 80, "--memory", 16]


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def answer(*words):
    result = invoke(*words, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def data(folder, pa_in=PA_IN, pa_out=PA_OUT):
    np.save(folder / "in.npy", pa_in)
    np.save(folder / "out.npy", pa_out)
    return ["--pa-in", folder / "in.npy", "--pa-out", folder / "out.npy", "--sample-rate", "1.28e9"]


def test_from_a_capture_to_a_verified_design(tmp_path):
    design = tmp_path / "design"
    done = answer("run", *data(tmp_path), *QUICK, "--name", "tx0", "--out", design)
    train, manifest = done["train"], json.loads((design / "manifest.json").read_text())
    assert train["cost"].keys() >= {"flops", "ops", "multiplies", "parameters"} and train["cost"]["flops"] <= 80
    assert train["nmse_db"].keys() == done["fixed_nmse_db"].keys() == {"validation", "test"}
    assert done["fixed_nmse_db"]["test"] - 0.2 < train["nmse_db"]["test"] < -30
    assert done["generate"]["estimate"].keys() == {"lut", "ff", "dsp", "bram"}
    assert done["generate"]["latency_cycles"] == manifest["latency_cycles"] > 0
    assert done["verify"]["mismatches"] == {"c": 0, "hls": 0, "verilog": 0} and done["verify"]["samples"] >= 20_000
    assert "Not verified" not in (design / "report.html").read_text()

    # `apply` is the integer ONNX file, with the look-ahead padded and trimmed.
    steps = np.rint(0.8 * PA_IN.view(float).reshape(-1, 2) / manifest["lsb"]).astype(np.int16)
    np.save(tmp_path / "wanted.npy", steps @ [1, 1j] * manifest["lsb"])
    assert answer("apply", design / "model.dpd", tmp_path / "wanted.npy", tmp_path / "u.npy")["samples"] == len(PA_IN)
    session = onnxruntime.InferenceSession(design / "onnx/tx0_fixed.onnx")
    (expected,) = session.run(["iq_out"], {"iq": np.pad(steps, ((0, train["lookahead"]), (0, 0)))})
    applied = np.load(tmp_path / "u.npy") / manifest["lsb"]
    np.testing.assert_allclose(applied, expected[train["lookahead"] :] @ [1, 1j], atol=0.01)

    source = design / "c/tx0.c"
    source.write_text(source.read_text().replace(" >> ", " >> 1 >> ", 1))
    failed = invoke("verify", design, "--samples", 500, "--json")
    assert failed.exit_code == 1 and json.loads(failed.stdout)["mismatches"]["c"] > 0


def test_each_step_on_its_own_prints_its_figures(tmp_path):
    model, design, capture = tmp_path / "model.dpd", tmp_path / "design", data(tmp_path)
    assert answer("inspect", *capture)["delay_samples"] == pytest.approx(37.3, abs=0.5)
    chosen = answer("select", *capture, "--memory", 10, "--order", 3, "--keep", 5, "--out", tmp_path / "f.json")
    assert chosen["candidates"] == 21 * 21 - 1 and len(chosen["features"]) == 5
    assert json.loads((tmp_path / "f.json").read_text()) == chosen
    printed = invoke("train", *capture, "--model", "mp", "--memory", 2, "--order", 3, "--out", model).stdout
    assert f"{dpdgen.load(model).record.nmse_db.test:.2f} dB test (fitted)" in printed and "(simulated)" in printed
    assert "(estimated)" in invoke("generate", model, "--lanes", 2, "--out", design).stdout
    assert "c 0, hls 0, verilog 0" in invoke("verify", design, "--samples", 500).stdout


@pytest.mark.parametrize(
    ("signals", "words", "status", "message"),
    [
        ({}, ["--pa-in", "absent.npy", "--pa-out", "absent.npy"], 2, "absent.npy"),
        ({"pa_out": np.where(np.arange(len(PA_OUT)) == 99, np.nan, PA_OUT)}, [], 2, "NaN"),
        ({"pa_out": 0 * PA_OUT}, [], 2, "zero"),
        ({"pa_in": PA_IN[:50], "pa_out": PA_OUT[:50]}, [], 2, "too few samples"),
        ({}, ["--max-flops", 5], 1, "Raise --max-flops"),
        ({}, ["--lanes", 3], 2, "lanes"),
        ({}, ["--name", "module"], 2, "name"),
        ({}, ["--hidden", "a,b"], 2, "a list of widths"),
        ({}, ["--target-gain", "huge"], 2, "peak"),
        ({}, ["--simulator", "other"], 2, "--simulator must be one of icarus, verilator"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_the_design_whole(signals, words, status, message, tmp_path):
    replace_folder(tmp_path / "design", {"manifest.json": "earlier"})
    result = invoke("run", *data(tmp_path, **signals), *words, "--out", tmp_path / "design", "--json")
    lines = [line for line in result.stderr.splitlines() if not line.startswith("[")]
    assert (result.exit_code, result.stdout, len(lines)) == (status, "", 1) and message in lines[0]
    assert folder_contents(tmp_path / "design") == {"manifest.json": b"earlier"}


def test_doctor_says_how_to_get_what_is_missing(monkeypatch, tmp_path):
    assert answer("doctor")["tools"]["iverilog"]["path"].endswith("iverilog")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install iverilog" in invoke("doctor").stdout
    result = invoke("run", *data(tmp_path), "--out", tmp_path / "design")
    assert result.exit_code == 2 and "apt install iverilog" in result.stderr


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "dpdgen", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "generate" in result.stdout and "numpy" not in result.stderr


def test_the_recorded_command_holds_no_password(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["dpdgen", "--storage=postgresql://me:se@cret@db/x?password=secret&a=1", "a b"])
    assert command_line() == "dpdgen '--storage=postgresql://db/x?password=&a=1' 'a b'"


def test_the_version_is_the_installed_one():
    assert invoke("--version").stdout == f"dpdgen {version('dpdgen')}\n"


@pytest.mark.parametrize("name", ["run", "train", "search", "select", "generate", "verify", "apply", "measure"])
def test_each_flag_is_a_typed_and_described_keyword_of_the_call(name):
    call = getattr(dpdgen, name)
    parameters = inspect.signature(call).parameters
    assert all(p.annotation is not p.empty and p.kind != p.VAR_KEYWORD for p in parameters.values())
    assert all(f"    {keyword}: " in call.__doc__ for keyword in parameters)
    flags = set(re.findall(r"^  --([\w-]+)", invoke(name, "--help").stdout, re.MULTILINE)) - {
        "json",
        "help",
        "no-align",
    }
    known = {*parameters, *inspect.signature(dpdgen.load_capture).parameters}
    assert flags and {flag.replace("-", "_") for flag in flags} <= known


def test_no_module_below_the_command_line_spells_one_of_its_flags():
    helps = "".join(invoke(command.name, "--help").stdout for command in app.registered_commands)
    flags = set(re.findall(r"^  (--[\w-]+)", helps, re.MULTILINE))
    for path in Path(dpdgen.__file__).parent.rglob("*.py"):
        # A flag that stands alone in its quotes is an argument of an outside program.
        spelt = set(re.findall(r'(?<!")--[a-z][\w-]+', path.read_text()))
        assert path.parent.name == "cli" or not spelt & flags, path
