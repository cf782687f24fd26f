"""What `evaluate` and the sweeps predict holds through the true amplifier, or is not printed."""

import json
from functools import cache

import numpy as np
import pytest
from radio import EDGE, RATE, WIDTH, capture, is_in_range, leakage_db, saleh, traffic, true_leakage_db, warm
from typer.testing import CliRunner

import dpdgen
from dpdgen.cli.main import app

X, OTHER = traffic(1), traffic(2)
pytestmark = pytest.mark.sweeps
CHANNEL = {"bandwidth": WIDTH * RATE}


@cache
def model():
    return dpdgen.train(capture(X, saleh(X), snr_db=65, **CHANNEL), max_flops=70, memory=16)


def evaluated(pa_in, amplifier, **options):
    return dpdgen.evaluate(model(), capture(pa_in, 3 * amplifier(pa_in), seed=1, snr_db=65), **options)


def carrier_leakage_db(loop, carriers):
    """The worst channel next to any carrier, of that carrier's width."""
    frequency, lines = np.fft.fftfreq(len(loop)), abs(np.fft.fft(loop)) ** 2
    own, below, above = (
        np.array([lines[abs(frequency - centre - side * width) < width / 2].sum() for centre, width in carriers])
        for side in (0, -1, 1)
    )
    return 10 * np.log10((np.maximum(below, above) / own).max())


@pytest.mark.parametrize("is_running", [False, True])
def test_a_drifted_amplifier_is_predicted_at_each_drive_and_for_partial_traffic(is_running):
    said = evaluated(dpdgen.predistort(model(), OTHER, loop=True) if is_running else OTHER, warm).summary()
    simulated = said["simulated"]
    assert said.keys() == model().summary().keys() and simulated.keys() == model().summary()["simulated"].keys()
    assert is_in_range(true_leakage_db(model(), warm, X), simulated)
    assert simulated["with"]["aclr_db"] > model().summary()["simulated"]["with"]["aclr_db"] + 5
    assert [point["drive_db"] for point in simulated["by_drive"]] == [1, 0, -3, -6, -12, -20]
    for point in simulated["by_drive"][:4]:
        true_db = true_leakage_db(model(), warm, X * 10 ** (point["drive_db"] / 20))
        assert point["aclr_range_db"][0] - 2 < true_db < point["with"]["aclr_db"] + 1.5
    plans = [(-0.05, 0.1)], [(0.08, 0.04)], [(-0.08, 0.04), (0.08, 0.04)]
    for point, carriers in zip(simulated["by_traffic"], plans, strict=True):
        bands = [(centre - 0.45 * width, centre + 0.45 * width) for centre, width in carriers]
        wanted = sum(traffic(5 + k, band=band) for k, band in enumerate(bands))
        output = warm(dpdgen.predistort(model(), wanted * X.std() / wanted.std() * 0.97, loop=True))
        assert np.mean(point["aclr_range_db"]) == pytest.approx(carrier_leakage_db(output, carriers), abs=2.5)


def test_the_receivers_gain_phase_and_delay_do_not_count():
    said, trained = evaluated(OTHER, saleh).summary(), model().summary()
    assert said["simulated"]["with"] == pytest.approx(trained["simulated"]["with"], abs=3)
    assert said["nmse_db"]["test"] < -56  # a delay of 0.005 samples would already show
    assert len(trained["simulated"]["by_drive"]) == 6 and len(trained["simulated"]["by_traffic"]) == 3


def test_other_traffic_gets_its_own_figures():
    wanted = 0.7 * traffic(3, band=EDGE)
    said = evaluated(OTHER, warm, wanted=wanted).summary()
    assert said["rated_rms"] == pytest.approx(wanted.std(), rel=1e-3)
    assert is_in_range(true_leakage_db(model(), warm, wanted), said["simulated"])


@pytest.mark.parametrize(
    ("pa_in", "gap", "drives", "kinds"),
    [(0.5 * OTHER, "too quiet", [-6, -12, -20], []), (traffic(4, band=EDGE), "too narrow", [], ["one edge carrier"])],
    ids=["quiet", "narrow"],
)
def test_no_figure_is_given_that_the_capture_cannot_support(pa_in, gap, drives, kinds):
    said = evaluated(pa_in, saleh).summary()
    simulated = said["simulated"]
    assert any(f"is {gap} to vouch" in note for note in said["notes"])
    assert simulated.keys() == model().summary()["simulated"].keys()
    assert simulated["with"] == {"aclr_db": None, "evm_db": None} and simulated["aclr_range_db"] is None
    assert [point["drive_db"] for point in simulated["by_drive"]] == drives
    assert [point["traffic"] for point in simulated["by_traffic"]] == kinds


def test_the_command_ends_with_status_1_on_harm_and_writes_nothing(tmp_path, monkeypatch):
    def milder(pa_in):
        return pa_in * np.exp(-0.1j * abs(pa_in) ** 2)

    assert true_leakage_db(model(), milder) > leakage_db(milder(X)) + 5
    monkeypatch.chdir(tmp_path)
    dpdgen.save(model(), "m.dpd")
    np.savez("mild.npz", x=OTHER, y=milder(OTHER))
    np.savez("same.npz", x=OTHER, y=saleh(OTHER))
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    harmed = CliRunner().invoke(app, ["evaluate", "m.dpd", "mild.npz", "--json"])
    assert harmed.exit_code == 1 and "make the amplifier worse" in harmed.stderr
    assert json.loads(harmed.stdout)["simulated"]["by_drive"][2]["does_harm"]
    fine = CliRunner().invoke(app, ["evaluate", "m.dpd", "same.npz"])
    assert fine.exit_code == 0 and "drive -12 dB" in fine.stdout and "two far carriers" in fine.stdout
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_missing_capture_and_another_rate_are_refused():
    with pytest.raises(dpdgen.InputError, match="Name a capture"):
        dpdgen.evaluate(model(), dpdgen.load_capture())
    with pytest.raises(dpdgen.InputError, match="Capture at that rate"):
        dpdgen.evaluate(model(), capture(X, saleh(X), sample_rate=2 * RATE))


def test_a_stored_model_keeps_its_sweeps_and_its_report_plots_them(tmp_path):
    dpdgen.save(model(), tmp_path / "m.dpd")
    assert dpdgen.load(tmp_path / "m.dpd").summary() == model().summary()
    page = (dpdgen.generate(tmp_path / "m.dpd", tmp_path / "design").folder / "report.html").read_text()
    assert all(title in page for title in ("ACLR against drive", "EVM against drive", "ACLR for partial traffic"))
