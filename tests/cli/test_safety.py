"""Commands against other results, their own inputs, rivals, signals and paths that the system refuses."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from handmade_models import handmade_model
from typer.testing import CliRunner
from virtual_benches import sections

import dpdgen
from dpdgen import files
from dpdgen.captures.writing import write_waveform
from dpdgen.cli.main import app
from dpdgen.errors import InputError

STORED = Path(__file__).parents[1] / "fixtures/format1/design"
MODEL = STORED / "model.dpd"
DPDGEN = [sys.executable, "-m", "dpdgen"]
# Root ignores permissions, unless it gives that power up.
AS_A_USER = ["setpriv", "--inh-caps=-all", "--bounding-set=-all"] if os.geteuid() == 0 else []


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def design(tmp_path):
    return shutil.copytree(STORED, tmp_path / "design")


def test_no_command_takes_the_folder_of_another(design, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dpdgen.measure(sections(), "bench", virtual=True)
    before = snapshot(tmp_path)
    for words in (
        ["generate", str(MODEL), "--out", "bench"],
        ["run", "bench/capture", "--out", "bench"],
        ["run", "bench/capture", "--out", "bench/capture"],
        ["search", "bench/capture", "--trials", "1", "--families", "mp", "--out", "design"],
        ["measure", "--virtual", "--out", "design"],
        ["train", "bench/capture", "--out", "design/model.dpd"],
    ):
        result = CliRunner().invoke(app, words)
        assert result.exit_code == 2 and "Choose" in result.stderr and snapshot(tmp_path) == before, words


def test_a_design_is_generated_again_from_its_own_model(design):
    assert dpdgen.generate(design / "model.dpd", design, lanes=2).manifest.lanes == 2
    assert dpdgen.load(design / "model.dpd").record == dpdgen.load(MODEL).record


def test_a_refit_into_its_own_design_keeps_the_earlier_model(design, monkeypatch):
    monkeypatch.setattr("dpdgen.api.run.train", lambda capture, **options: handmade_model())
    monkeypatch.setattr("dpdgen.api.run.verify", lambda folder, simulator: dpdgen.verify(folder, samples=500))
    dpdgen.run(dpdgen.load_capture(), design, like=design / "model.dpd")
    assert (design / "model.earlier-1.dpd").read_bytes() == MODEL.read_bytes()
    assert dpdgen.load(design / "model.dpd").kind == "small"


def test_a_bench_does_not_replace_a_model_that_it_compares(tmp_path):
    values = sections(learning={"method": "ilc", "max_flops": 50}, compare={"models": f"{tmp_path}/fsnn-50-ilc.dpd"})
    dpdgen.save(handmade_model(), tmp_path / "fsnn-50-ilc.dpd")
    with pytest.raises(InputError, match="would be lost"):
        dpdgen.measure(values, tmp_path, virtual=True, resume=True)


def test_apply_does_not_replace_half_of_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("i.npy", handmade_model().excerpt.pa_in.real)
    write_waveform("u.csv", handmade_model().excerpt.pa_in)
    with pytest.raises(InputError, match="would be lost"):
        dpdgen.apply(handmade_model(), "i.npy+u.csv:Q", "u.csv")


def test_a_second_design_is_refused_while_the_first_is_at_work(tmp_path, monkeypatch):
    rivals, out = [], tmp_path / "new/design"

    def train(capture, **options):
        command, elsewhere = [*DPDGEN, "generate", MODEL, "--out", out], os.environ | {"TMPDIR": str(tmp_path)}
        rivals.append(subprocess.run(command, env=elsewhere, capture_output=True, text=True))
        raise InputError("no model")

    monkeypatch.setattr("dpdgen.api.run.train", train)
    with pytest.raises(InputError, match="no model"):
        dpdgen.run(dpdgen.load_capture(), out)
    assert rivals[0].returncode == 2 and "at work" in rivals[0].stderr
    assert not snapshot(tmp_path)


def test_a_command_finishes_the_commit_of_one_that_was_killed(design, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(files, "_finish", lambda folder: None)
        dpdgen.generate(handmade_model(), design, coefficients="reloadable")
    assert dpdgen.weights(handmade_model(), design).changed_words == 0


REFUSED_PATHS = """
import sys
from typer.testing import CliRunner
import dpdgen
from dpdgen.cli.main import app

model = sys.argv[1]
for bad in ("../closed/a", "a" * 300):
    for line in (
        "inspect {bad}", "inspect --pa-in {bad}.npy --pa-out {bad}.npy", "select --out {bad}.json", "train --out {bad}",
        "train --like {bad} --out m.dpd", "run --out {bad}", "search --out {bad}", "generate {bad} --out d",
        "generate {model} --out {bad}", "apply {model} {bad}.npy u.npy", "apply {model} x.npy {bad}.npy",
        "verify {bad}", "synth {bad}", "weights {model} {bad} --out w.h", "weights {model} {model} --out {bad}.h",
        "measure {bad}", "measure --virtual --out {bad}", "inspect --plot {bad}.png",
    ):
        result = CliRunner().invoke(app, [word.format(bad=bad, model=model) for word in line.split()])
        assert result.exit_code == 2 and result.stderr.count("dpdgen: ") == 1, (line, result.exception)
        assert "Permission denied" in result.stderr or "too long" in result.stderr or "writable" in result.stderr, line
    for call in (dpdgen.load, dpdgen.verify, dpdgen.synth, dpdgen.inspect, lambda out: dpdgen.generate(model, out)):
        try:
            sys.exit(f"{call(bad)} was not refused")
        except dpdgen.InputError:
            pass
dpdgen.generate(model, ".")
"""


def test_a_path_that_the_system_refuses_gives_one_message_and_a_read_only_parent_is_no_obstacle(tmp_path):
    (tmp_path / "closed").mkdir(0o600)
    (tmp_path / "here").mkdir()
    tmp_path.chmod(0o555)
    try:
        command = [*AS_A_USER, sys.executable, "-c", REFUSED_PATHS, MODEL]
        result = subprocess.run(command, cwd=tmp_path / "here", capture_output=True, text=True)
    finally:
        tmp_path.chmod(0o700)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "here/manifest.json").exists()


@pytest.mark.parametrize(
    ("command", "tools", "number"), [("verify", ("vvp", "cc", "c++"), "SIGTERM"), ("synth", ("yosys",), "SIGHUP")]
)
def test_a_signal_leaves_no_tool_and_no_temporary_file(command, tools, number, design, tmp_path):
    programs, temporary, pipe = tmp_path / "bin", tmp_path / "tmp", tmp_path / "alive"
    programs.mkdir()
    temporary.mkdir()
    os.mkfifo(pipe)  # its reader sees the end once every tool, and each one's child, is gone
    for tool in tools:
        (programs / tool).write_text(f'#!/bin/sh\nexec 3>"{pipe}"\nmktemp\nsleep 100 &\ntouch "$0.started"\nwait\n')
        (programs / tool).chmod(0o755)
    environment = {"PATH": f"{programs}:{os.environ['PATH']}", "TMPDIR": str(temporary), "CC": "", "CXX": ""}
    # A test runner may have been started with the signal ignored, which its children would inherit.
    start = f"import signal; signal.signal(signal.{number}, signal.SIG_DFL); import dpdgen.__main__"
    before = snapshot(design)
    with (
        os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as alive,
        subprocess.Popen([sys.executable, "-c", start, command, design], env=os.environ | environment) as program,
    ):
        while len(list(programs.glob("*.started"))) < len(tools):
            assert program.poll() is None
            time.sleep(0.05)
        assert alive.read(1) is None
        program.send_signal(getattr(signal, number))
        assert program.wait(60) == 128 + getattr(signal, number)
        assert select.select([alive], [], [], 10)[0] and alive.read(1) == b""
    assert not snapshot(temporary) and snapshot(design) == before
