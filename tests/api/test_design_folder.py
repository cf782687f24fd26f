"""`generate`, `verify` and the weights image, on whole design folders."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from handmade_models import handmade_model
from typer.testing import CliRunner

from dpdgen.api.generate import generate
from dpdgen.api.verify import verify
from dpdgen.api.weights import weights_image
from dpdgen.backends.image import WeightsImage
from dpdgen.backends.onnx_fixed import emit_onnx_fixed
from dpdgen.cli.main import app
from dpdgen.errors import CheckError, InputError
from dpdgen.fixed.engine import evaluate_fixed, graph_of
from dpdgen.modelfile.file import model_bytes, save_model
from dpdgen.tools import require
from dpdgen.verification.stimuli import stimuli, wanted_samples

CLEAN = {"c": 0, "hls": 0, "verilog": 0}


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return generate(handmade_model(), tmp_path_factory.mktemp("design") / "dpd").folder


@pytest.fixture
def folder(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "a design's folder")


def alter(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count, f"{pattern} is not in {path.name}"
    path.write_text(text)


def plus_one(match):
    return f"{match[1]}{int(match[2]) + 1}"


def with_weights(model, factor):
    """The same structure and formats, with the fixed-point weights scaled and still on their grids."""
    network = model.fixed.network
    scaled = network.with_weights({link: factor * weight for link, weight in network.weights.items()})
    return replace(model, fixed=replace(model.fixed, network=scaled))


def test_a_fresh_design_verifies_and_records_its_verdict(folder):
    assert "Not verified" in (folder / "report.html").read_text()
    result = verify(folder)
    assert result.passed and result.mismatches == CLEAN and result.samples >= 20_000
    assert json.loads((folder / "verification.json").read_text())["samples"] == result.samples
    assert f"on all {result.samples:,} samples" in (folder / "report.html").read_text()
    generate(handmade_model(), folder, name="other")
    assert not (folder / "verification.json").exists() and not (folder / "c/dpd.c").exists()


def test_the_manifest_ties_the_reference_to_the_model(pristine):
    model, manifest = handmade_model(), json.loads((pristine / "manifest.json").read_text())
    x = model.excerpt.pa_in
    steps = np.rint(np.pad(x, (0, manifest["lookahead"])).view(float) / manifest["lsb"]).astype(np.int16)
    session = onnxruntime.InferenceSession(pristine / "onnx/dpd_fixed.onnx")
    output = session.run(["iq_out"], {"iq": steps.reshape(-1, 2)})[0][manifest["lookahead"] :] @ [1, 1j]
    assert np.allclose(output * manifest["lsb"], evaluate_fixed(model, x), rtol=0, atol=1e-12)
    assert np.abs(output).max() <= manifest["limit"]


def test_the_same_model_gives_the_same_folder_without_torch(pristine, tmp_path):
    script = "import sys; from dpdgen.api.generate import generate; generate(*sys.argv[1:]); "
    script += "import dpdgen.api.verify; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, pristine / "model.dpd", tmp_path / "again"], check=True)
    first, second = ((path / ".dpdgen-files.json").read_text() for path in (pristine, tmp_path / "again"))
    assert first == second


@pytest.mark.parametrize("samples", [500, 20_000, 300_001])
def test_the_stimuli_are_as_many_as_asked_and_reach_the_extremes(samples):
    model = handmade_model()
    streams = stimuli(graph_of(model), wanted_samples(model), samples)
    assert samples <= sum(len(stream.samples) for stream in streams.values()) < samples + 16
    assert not streams["zeros"].samples.any() and np.abs(streams["one LSB"].samples).max() == 1
    assert [-32768, -32768] in streams["full-scale corners"].samples.tolist()


@pytest.mark.parametrize(
    "pattern", [r"(layer1_neuron0_drive_sum = \D*)(\d+)", r"(\(u_i_sum \+ )(\d+)"], ids=["weight", "rounding"]
)
def test_one_altered_number_in_c_and_hls_is_found(folder, pattern):
    alter(folder / "c/dpd.c", pattern.replace(r"\D*", r"(?:\(int\d+_t\))?\D*"), plus_one)
    alter(folder / "hls/dpd_hls.cpp", pattern, plus_one)
    result = verify(folder, samples=4000)
    assert result.mismatches["c"] == result.mismatches["hls"] > 0 == result.mismatches["verilog"]
    with pytest.raises(CheckError, match=r"The C differs .* sample \d+ of .*: \(-?\d+, -?\d+\) instead of \("):
        result.require()
    assert "Do not use this design" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"(layer1_neuron0_drive_sum\w* <?= \{.*?) - ", r"\1 + "),
        (r"(layer1_neuron0_drive_sum\w* <?= .*?\d+'s?d)[1-9]\d*", r"\g<1>0"),
        (r"(?s)( \w+_at\d+) <= (\w+);(.*)endmodule", r"\3 always @* \1 = \2;\nendmodule"),
    ],
    ids=["weight", "rounding", "register"],
)
def test_one_alteration_in_the_verilog_is_found(folder, pattern, replacement):
    alter(folder / "rtl/dpd_layer1.v", pattern, replacement)
    result = verify(folder, samples=1000)
    assert result.mismatches["verilog"] > 0 == result.mismatches["c"] == result.mismatches["hls"]
    assert result.failures[0].startswith("The Verilog differs")


def test_source_that_does_not_compile_or_crashes_fails(folder):
    alter(folder / "c/dpd.c", "void dpd_process", "void dpd_renamed")
    alter(folder / "hls/dpd_hls.cpp", r"m_axis.write\(beat_out\);", "")
    result = verify(folder, samples=500)
    assert result.mismatches == {"c": result.samples, "hls": result.samples, "verilog": 0}
    assert "dpd.c does not compile" in result.failures[0]


def test_a_simulator_that_compares_nothing_fails(folder, tmp_path, monkeypatch):
    idle = tmp_path / "tools/vvp"
    idle.parent.mkdir()
    idle.write_text("#!/bin/sh\nexit 0\n")
    idle.chmod(0o755)
    monkeypatch.setenv("PATH", str(idle.parent), prepend=":")
    result = verify(folder, samples=500)
    assert not result.passed and result.mismatches == CLEAN | {"verilog": result.samples}


def test_a_mistake_shared_by_every_back_end_is_found(tmp_path):
    generate(with_weights(handmade_model(), 2), tmp_path)
    result = verify(tmp_path, samples=500)
    assert result.mismatches == CLEAN
    assert [failure.split(" by ")[0] for failure in result.failures] == [
        "The integer ONNX file differs from the stored float model"
    ]


def test_a_replaced_model_or_float_file_is_found(folder):
    (folder / "model.dpd").write_bytes(model_bytes(replace(handmade_model(), clamp=25000)))
    failures = verify(folder, samples=500).failures
    assert any(failure.startswith("The stored model differs") for failure in failures)
    assert any(failure.startswith("The float ONNX file differs") for failure in failures)


def test_the_reference_is_the_file_on_disk(folder):
    other = emit_onnx_fixed(graph_of(with_weights(handmade_model(), -1)))
    onnx.save(onnx.load_from_string(other), folder / "onnx/dpd_fixed.onnx")
    assert min(verify(folder, samples=500).mismatches.values()) > 0


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("manifest.json", '{"format_version": 99}', "format version 99.*Upgrade dpdgen"),
        ("manifest.json", '{"format_version": 1}', "damaged .name: Field required"),
        ("manifest.json", "[", "damaged"),
        ("manifest.json", None, "Cannot read .*manifest.json"),
        ("onnx/dpd_fixed.onnx", "not ONNX", "onnxruntime cannot run .*dpd_fixed.onnx"),
        ("onnx/dpd_float.onnx", None, "Cannot read .*dpd_float.onnx"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(folder, file, content, message):
    (folder / file).unlink() if content is None else (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        verify(folder)


def test_a_missing_compiler_is_named(folder, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(InputError, match=r"no-such-compiler is needed .* not found"):
        verify(folder)


@pytest.mark.parametrize(("kind", "lanes"), [("mixed", 2), ("tabulated", 1)])
def test_a_refit_loads_into_every_back_end(kind, lanes, tmp_path):
    model, folder = handmade_model(kind), tmp_path / "design"
    generate(model, folder, name="radio", lanes=lanes, coefficients="reloadable")
    refit = replace(with_weights(model, -1), limit=20000)
    image = weights_image(refit, folder, tmp_path / "weights.json")
    assert image.values != graph_of(model, reloadable=True).image
    result = verify(folder, samples=800, weights=tmp_path / "weights.json")
    assert result.passed and result.stimuli["given weights"] > 0

    weights_image(refit, folder, tmp_path / "weights.h")
    (tmp_path / "main.c").write_text(
        '#include "design/c/radio.c"\n#include "weights.h"\nstatic radio_state s;\nint main(void) {'
        "return radio_load(&s, RADIO_WEIGHTS_DESIGN_ID, radio_weights, RADIO_WEIGHTS_LENGTH); }"
    )
    subprocess.run([*require("cc"), "main.c", "-o", "firmware"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "firmware"], check=True)


def test_weights_for_another_design_are_refused(pristine, tmp_path):
    model = handmade_model()
    folder = generate(model, tmp_path / "design", coefficients="reloadable").folder
    image = weights_image(model, folder / "model.dpd")
    with pytest.raises(InputError, match="These weights are for design"):
        weights_image(handmade_model("mixed"), folder, tmp_path / "weights.json")
    assert not (tmp_path / "weights.json").exists()
    with pytest.raises(InputError, match="One step of this model"):
        weights_image(replace(model, lsb=2 * model.lsb), folder)
    with pytest.raises(InputError, match="has fixed weights"):
        weights_image(model, pristine)
    with pytest.raises(InputError, match="damaged"):
        verify(folder, weights=WeightsImage(design_id=image.design_id, values=image.values[1:]))


def test_weights_says_what_changes_and_refuses_what_could_harm(tmp_path):
    model = handmade_model()
    folder = generate(model, tmp_path / "design", coefficients="reloadable").folder

    def command(refit, *flags):
        save_model(refit, tmp_path / "refit.dpd")
        words = ["weights", tmp_path / "refit.dpd", folder, "--out", tmp_path / "w.json", *flags]
        return CliRunner().invoke(app, list(map(str, words))).stdout

    same = json.loads(command(model, "--json"))
    assert (same["changed_words"], same["output_change_db"]) == (0, None) and same["values"]
    lower_limit = replace(model, limit=15000)
    said = json.loads(command(lower_limit, "--json"))
    assert said["limit"] == {"old": 29491, "new": 15000} and said["clamp"] == {"old": 29000, "new": 29000}
    level = np.abs(evaluate_fixed(model, model.excerpt.pa_in)) / model.lsb
    clipped_db = 10 * np.log10(np.sum(np.maximum(level - 15000, 0) ** 2) / np.sum(level**2))
    assert said["changed_words"] == 1 and said["output_change_db"] == pytest.approx(clipped_db, abs=0.2)
    assert "29491 steps before, 15000 now" in command(lower_limit)

    faster = replace(model.channel, sample_rate_hz=2 * model.channel.sample_rate_hz)
    for change, message in (
        (("limit", 29492), "limit is"),
        (("clamp", 29001), "clamp is"),
        (("channel", faster), "rate"),
    ):
        with pytest.raises(InputError, match=message):
            weights_image(replace(model, **dict([change])), folder)
    alter(folder / "manifest.json", r'"design_id": \d+', '"design_id": 255')
    with pytest.raises(InputError, match="is design 000000ff"):
        weights_image(model, folder)
