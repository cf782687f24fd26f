"""`dpdgen measure` from its settings to its table."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from handmade_models import handmade_model
from typer.testing import CliRunner
from virtual_benches import PAIRS, as_toml, assert_safe, bench_of, lab, overheard, sections, twin_of

import dpdgen
from dpdgen.cli.main import app
from dpdgen.errors import CheckError, InputError
from dpdgen.instruments.comparison import predistorted
from dpdgen.instruments.loop import capture_splits, learn
from dpdgen.instruments.settings import LearningSettings
from dpdgen.models.network import Network
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import aclr, papr_db, power_db
from dpdgen.signals.simulated import looped, simulated_amplifier
from dpdgen.signals.waveforms import ofdm
from dpdgen.training.quantisation import quantise_to_match

DOCS = Path(__file__).parents[2] / "docs" / "bench.md"


def run(*words):
    return CliRunner().invoke(app, ["measure", *map(str, words)])


def test_the_whole_loop(tmp_path):
    values = sections(PAIRS[0], signal={"samples": 4096}, compare={"models": ["=other.dpd"]})
    values["learning"] = {"method": "ilc", "model": "lut", "max_flops": 50}
    dpdgen.save(handmade_model(), tmp_path / "=other.dpd")
    (tmp_path / "bench.toml").write_text(as_toml(values))
    out = tmp_path / "out"
    done = run(tmp_path / "bench.toml", "--virtual", "--out", out, "--json")
    assert done.exit_code == 0, done.output
    result = json.loads(done.stdout)
    bare, learnt, other = result["table"]
    assert result["origin"] == "simulated" and result["iterations"][0]["kept"]
    assert learnt["aclr_db"] < bare["aclr_db"] - 15 and learnt["evm_db"] < bare["evm_db"] - 10
    assert np.ptp([row["output_dbm"] for row in result["table"]]) <= 0.1
    assert learnt["readings"]["ACP LoOut2 dBc"] == pytest.approx(learnt["aclr_lower_db"], abs=2)

    # The same model on the same amplifier, with no instruments and no noise.
    model, (_, stimuli) = dpdgen.load(out / learnt["name"]), twin_of(values)
    assert (learnt["flops"], other["flops"]) == (model.cost.flops, handmade_model().cost.flops)
    wanted, amplifier = stimuli.test.samples * model.clamp * model.lsb, simulated_amplifier("wideband")
    output = looped(lambda x: amplifier(dpdgen.predistort(model, x)), wanted)
    assert aclr(output, model.channel).worst_db == pytest.approx(learnt["aclr_db"], abs=2)

    capture = dpdgen.load_capture(out / "capture")
    assert (capture.channel.sample_rate_hz, capture.channel.bandwidth_hz) == (1.28e9, 140e6)
    assert power_db(capture.test.pa_out) == pytest.approx(result["drive_output_dbm"], abs=0.1)
    with (out / "comparison.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["no DPD", "lut-50-ilc.dpd", "'=other.dpd"]
    assert (out / "comparison.png").read_bytes().startswith(b"\x89PNG")


def scaled_model(strength):
    """Its third-order term helps the mild amplifier up to a point, and harms it when negative."""
    model = handmade_model("tabulated")
    (link,) = [link for link in model.network.weights if link[1][0].power == 1]
    changed = replace(model, network=Network({link: 0.1 * strength}, tabulated=True), fixed=None)
    return quantise_to_match(changed, model.excerpt.pa_in, -60)


@pytest.mark.parametrize("strengths, kept", [((0.4, 1, -1, 9), [True, True, False]), ((-1, 1), [False])])
def test_an_iteration_that_makes_things_worse_is_rolled_back(strengths, kept, tmp_path, monkeypatch):
    models = [scaled_model(strength) for strength in strengths]
    attempts, values = iter(models), sections(virtual={"amplifier": "mild"})
    with bench_of(values, tmp_path) as (twin, bench), bench.connected():
        stimuli = twin_of(values)[1]
        capture, settings = capture_splits(bench, stimuli, ""), LearningSettings(method="indirect", iterations=4)
        monkeypatch.setattr("dpdgen.instruments.loop.train_model", lambda *data, **options: next(attempts))
        best, history = learn(bench, stimuli, capture, settings, 50)
    assert [iteration.kept for iteration in history] == kept
    assert best is (models[1] if kept[0] else None)
    assert_safe(twin)


def test_the_bench_plays_the_fixed_point_output():
    model, x = handmade_model(), twin_of(sections())[1].test.samples
    steps = predistorted(model, x) * model.limit
    assert np.allclose(steps, np.round(steps), atol=1e-6)
    exact = dpdgen.predistort(model, np.tile(x, 3) * model.clamp * model.lsb)[len(x) : -len(x)]
    assert np.allclose(steps, exact / model.lsb, atol=1e-6)


def test_a_dry_run_sends_and_writes_nothing_and_prints_what_a_run_sends(tmp_path):
    with lab(sections()) as (twin, values):
        heard = overheard(twin.generator)
        (tmp_path / "bench.toml").write_text(as_toml(values))
        done = run(tmp_path / "bench.toml", "--dry-run", "--out", tmp_path / "out")
        assert done.exit_code == 0 and not heard and not (tmp_path / "out").exists()
        done_really = run(tmp_path / "bench.toml", "--out", tmp_path / "out")
    printed = {line[10:].partition("<")[0] for line in done.stdout.splitlines() if line.startswith("generator")}
    assert "SOUR1:POW -16" in printed and printed <= {text for text, _ in heard}
    assert "ACLR are measured" in done_really.stdout and "no DPD" in done_really.stdout


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_the_manual_gives_a_source_for_every_command(pair, tmp_path):
    ranges = {"x-series": {"attenuation_db": 20.0}, "fsw": {"reference_level_dbm": -20.0}}
    with bench_of(sections(pair, receiver=ranges.get(pair[1], {})), tmp_path) as (twin, bench):
        heard = overheard(twin.generator), overheard(twin.receiver)
        for level in (1, 0.5):
            with bench.connected():
                bench.capture("any", level * bench.training.samples, with_readings=True)

    def header(command):
        return re.sub(r"(?<=[A-Z])(\d|<n>)(?=:)|\?", "", command.split()[0])

    listed = {header(command) for command in re.findall(r"`([A-Z*][^`]*)`", DOCS.read_text())}
    assert {header(text) for messages in heard for text, _ in messages} - listed == set()


def test_captures_are_reused_only_on_request_and_under_the_same_conditions(tmp_path):
    with lab(sections()) as (twin, values):
        first = dpdgen.measure(values, tmp_path)
        heard = overheard(twin.generator)
        with pytest.raises(InputError, match="Add `resume"):
            dpdgen.measure(values, tmp_path)
        with pytest.raises(InputError, match=r"\[signal\] power_dbm = -10.0, not -11.0"):
            dpdgen.measure(values | {"signal": values["signal"] | {"power_dbm": -11}}, tmp_path, resume=True)
        with pytest.raises(InputError, match="origin = 'measured', not 'simulated'"):
            dpdgen.measure(values, tmp_path, resume=True, virtual=True)
        assert not heard
        assert dpdgen.measure(values, tmp_path, resume=True) == first
    assert ("OUTP1:STAT 1", False) not in heard


def test_what_can_be_refused_is_refused_before_connecting(tmp_path):
    dpdgen.save(replace(handmade_model(), channel=Channel(1e9, 1e8)), tmp_path / "slow.dpd")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("mine")
    with lab(sections()) as (twin, values):
        heard = overheard(twin.generator)
        for changes, out, said in (
            ({"amplifier": {"max_input_dbm": -10.5, "max_peak_dbm": 9}}, "new", "a mean of -10.00 dBm"),
            ({"amplifier": {"max_input_dbm": -8}}, "new", "a peak of"),
            ({"compare": {"models": str(tmp_path / "slow.dpd")}}, "new", "works at 1e"),
            ({"compare": {"models": "absent.dpd"}}, "new", "no model file"),
            ({"signal": values["signal"] | {"sample_rate_hz": 400e6}}, "new", "adjacent channels"),
            ({}, "mine", "dpdgen did not make it"),
        ):
            with pytest.raises(InputError, match=said):
                dpdgen.measure(values | changes, tmp_path / out)
    assert not heard and not (tmp_path / "new").exists()
    assert run().exit_code == 2


def test_a_bench_that_does_not_answer_is_not_called_off(tmp_path):
    with lab(sections()) as (twin, values):
        twin.generator.execute = lambda message: b""
        values["generator"]["timeout_s"] = 0.1
        with pytest.raises(CheckError, match=r"did not finish \*IDN\?") as caught:
            dpdgen.measure(values, tmp_path)
    assert "RF is off" not in str(caught.value)


def test_a_waveform_file_becomes_three_clean_loops(tmp_path):
    source = ofdm(48_000)
    np.save(tmp_path / "x.npy", 1000 * source.samples)
    values = sections()
    values["signal"] = {"carrier_hz": 2e9, "power_dbm": -20, "file": str(tmp_path / "x.npy"), "sample_rate_hz": 1.28e9}
    values["signal"] |= {"bandwidth_hz": 160e6, "carriers": 4}
    stimuli = twin_of(values)[1]
    middles = source.samples.reshape(3, -1)[:, 2000:-2000]
    likeness = np.abs(np.corrcoef([loop.samples[1000:-1000] for loop in stimuli], middles)[:3, 3:])
    assert np.allclose(likeness.max(axis=0), 1)
    for loop in stimuli:
        assert aclr(np.tile(loop.samples, 8), loop.channel).worst_db < -70
        assert power_db(loop.samples) == pytest.approx(-papr_db(stimuli.train.samples))
    values["signal"]["bandwidth_hz"] = 100e6
    with pytest.raises(InputError, match="does not lie within 100 MHz"):
        twin_of(values)
