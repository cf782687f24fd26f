"""`synth`, and the estimate against Yosys."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from handmade_models import handmade_model
from rtl_designs import followers, scaled_echo, write_rtl

from dpdgen.api.generate import generate
from dpdgen.api.synth import synth
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.verilog.emit import emit_verilog
from dpdgen.errors import CheckError, InputError
from dpdgen.fixed.engine import graph_of
from dpdgen.modelfile.file import save_model
from dpdgen.resources.estimate import estimate


def command(*words):
    return subprocess.run([sys.executable, "-m", "dpdgen", *words], capture_output=True, text=True)


def assert_close(guess, real):
    assert (guess["dsp"], guess["bram"]) == (real["dsp"], real["bram"])
    assert guess["lut"] == pytest.approx(real["lut"], rel=0.15)
    assert guess["ff"] == pytest.approx(real["ff"], rel=0.15)


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    return generate(handmade_model(), tmp_path_factory.mktemp("synth") / "it's a design; really", max_dsp=9)


@pytest.fixture
def echo(design, tmp_path):
    """A folder with a design small enough to route, and its estimate."""
    rtl = write_rtl(scaled_echo(10), tmp_path)
    (tmp_path / "manifest.json").write_text(design.manifest.model_dump_json())
    return tmp_path, vars(estimate(rtl))


def test_the_command_agrees_with_the_estimate_and_the_dsp_budget(design):
    before = sorted(design.folder.rglob("*"))
    real = json.loads(command("synth", design.folder, "--json").stdout)
    assert_close(design.estimate, real)
    assert real["dsp"] == 9 and 1 < real["period_ns"] < 4
    assert sorted(design.folder.rglob("*")) == before
    assert {
        kind: sum(part[kind] for part in design.manifest.estimate_by_stage.values()) for kind in design.estimate
    } == (design.estimate)


@pytest.mark.parametrize("family", ["xc7", "xcup", "ecp5"])
def test_products_and_a_large_table_take_their_blocks_in_every_family(family, echo):
    folder, guess = echo
    real = synth(folder, family)
    assert (real.dsp, real.bram) == (guess["dsp"], guess["bram"]) == (2, 1)
    assert 0.5 < real.period_ns < 10 and real.lut > 100 < real.ff


def test_followers_agree_with_the_estimate_and_meet_the_clock(design, tmp_path):
    guess = vars(estimate(write_rtl(followers(), tmp_path)))
    (tmp_path / "manifest.json").write_text(design.manifest.model_dump_json())
    real = synth(tmp_path)
    assert_close(guess, vars(real))
    assert real.period_ns < 3


@pytest.mark.parametrize("coefficients", ["fixed", "reloadable"])
@pytest.mark.parametrize(("lanes", "budget"), [(1, 0), (1, 7), (2, 21), (8, 7), (8, 100)])
def test_the_dsp_budget_holds_for_all_lanes_together(coefficients, lanes, budget):
    hardware = Hardware(lanes=lanes, coefficients=coefficients, max_dsp=budget)
    rtl = emit_verilog(graph_of(handmade_model("mixed"), hardware.reloadable), hardware)
    stages = [text for path, text in rtl.files.items() if path.startswith("rtl/")]
    blocks = lanes * sum(text.count("    dpd_mac #(") for text in stages)
    assert estimate(rtl).dsp <= blocks == budget - budget % lanes  # lanes share a product of two coefficients


def test_what_cannot_be_synthesised_gets_one_message(echo):
    folder, _ = echo
    with pytest.raises(InputError, match="one of xc7, xcup, ecp5"):
        synth(folder, "ice40")
    with pytest.raises(InputError, match="Give a folder that `dpdgen generate` made"):
        synth(folder / "rtl")
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"lanes":1', '"lanes":8'))
    with pytest.raises(InputError, match="365 pins"):
        synth(folder, "ecp5")
    (folder / "rtl/dpd.v").write_text("module dpd(;")
    with pytest.raises(CheckError, match=r"yosys failed: .*syntax error"):
        synth(folder)


def test_the_weights_command_writes_an_image_and_refuses_another_design(tmp_path):
    model, image = handmade_model(), tmp_path / "weights.json"
    folder = generate(model, tmp_path / "design", coefficients="reloadable").folder
    save_model(replace(model, limit=20000), tmp_path / "refit.dpd")
    save_model(handmade_model("mixed"), tmp_path / "other.dpd")
    assert command("weights", tmp_path / "refit.dpd", folder, "--out", image).returncode == 0
    written, registers = (
        json.loads(image.read_text()),
        json.loads((folder / "sim/design.json").read_text())["registers"],
    )
    wanted = [20000 if word["name"] == "limit" else word["value"] for word in registers["coefficients"]]
    assert (written["design_id"], written["values"]) == (registers["design_id"], wanted)
    refused = command("weights", tmp_path / "other.dpd", folder, "--out", image)
    assert refused.returncode == 2 and "dpdgen: These weights are for design" in refused.stderr
    assert json.loads(image.read_text()) == written
