"""What training prints holds through the true amplifier, and what it cannot know is not transmitted."""

import json
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from radio import EDGE, RATE, WIDTH, capture, is_in_range, leakage_db, saleh, traffic, true_leakage_db
from typer.testing import CliRunner

import dpdgen
from dpdgen.cli import text
from dpdgen.cli.main import app
from dpdgen.training.cascade import tuned

X = traffic(1)
SMALL, CHANNEL = {"max_flops": 70, "memory": 16}, {"bandwidth": WIDTH * RATE}


@cache
def plain():
    return capture(X, saleh(X), snr_db=65, **CHANNEL)


@cache
def trained(**options):
    return dpdgen.train(plain(), **SMALL | options)


def stepped(x):
    return x * (0.625 + 0.375 * np.tanh(12 * np.sin(2 * np.pi * np.arange(len(x)) / 6000)))


@pytest.mark.parametrize(
    "x",
    [
        X,
        traffic(2, 6000),
        stepped(traffic(3, 24_000, (-0.095, 0.095))),
        traffic(4, 30_000, crest_db=20),
        np.roll(X, -abs(X).argmax() - 900),
    ],
    ids=["a full channel", "short", "power steps", "uncut peaks", "a late peak"],
)
def test_the_printed_leakage_is_that_of_the_captured_waveform(x):
    model = dpdgen.train(capture(x, saleh(x), snr_db=65, **CHANNEL), **SMALL)
    true_db = true_leakage_db(model, wanted=x)
    assert model.record.prediction.after.aclr_db == pytest.approx(true_db, abs=3) and true_db < -50
    said = model.summary()["simulated"]
    best_db, worst_db = said["aclr_range_db"]
    assert true_db - 2 < said["with"]["aclr_db"] == worst_db < true_db + 5 and best_db <= min(worst_db, true_db + 2)
    assert said["evm_range_db"][0] <= said["evm_range_db"][1] == said["with"]["evm_db"]
    assert model.clamp * model.lsb == pytest.approx(abs(x).max(), rel=1e-3)
    assert model.rated_rms == pytest.approx(x.std(), rel=0.01)


def test_a_noisy_capture_gives_a_wide_range_and_says_how_to_narrow_it(tmp_path):
    dpdgen.train(capture(X, saleh(X), snr_db=35, **CHANNEL), tmp_path / "m.dpd", **SMALL)
    model = dpdgen.load(tmp_path / "m.dpd")
    (best_db, worst_db), printed = model.summary()["simulated"]["aclr_range_db"], "".join(text.model_lines(model))
    assert best_db - 2 < true_leakage_db(model) < worst_db + 1.5
    assert f"with: {worst_db:.1f} dBc, in a range from {best_db:.1f} to {worst_db:.1f}" in printed
    assert worst_db - best_db > 4 and "second capture" in printed


def test_a_record_too_short_for_its_guard_band_gets_no_aclr(tmp_path):
    x = traffic(5, 2400)
    model = dpdgen.train(capture(x, saleh(x), snr_db=65, **CHANNEL), **SMALL)
    assert model.summary()["simulated"]["with"]["aclr_db"] is model.summary()["simulated"]["aclr_range_db"] is None
    assert "too short" in "".join(text.model_lines(model))
    assert "too short" in (dpdgen.generate(model, tmp_path / "design").folder / "report.html").read_text()


def test_a_higher_gain_states_the_lower_level_at_which_its_figures_hold(tmp_path):
    model = trained(target_gain="mean")
    assert model.rated_rms < 0.93 * X.std()
    at_rated = true_leakage_db(model, wanted=X * model.rated_rms / X.std())
    assert is_in_range(at_rated, model.summary()["simulated"])
    folder = dpdgen.generate(model, tmp_path / "design").folder
    assert json.loads((folder / "manifest.json").read_text())["rated_rms"] == model.summary()["rated_rms"]
    for page in ((folder / "report.html").read_text(), "".join(text.model_lines(model))):
        assert f"{model.rated_rms:.4g}" in page


@pytest.mark.parametrize("wanted", [0.8 * traffic(6, 20_000, EDGE), 1.1 * traffic(7)], ids=["narrow", "too loud"])
def test_the_figures_are_those_of_a_given_wanted_signal(wanted, tmp_path):
    np.save(tmp_path / "wanted.npy", wanted)
    model = dpdgen.train(plain(), wanted=tmp_path / "wanted.npy", **SMALL)
    assert model.rated_rms == pytest.approx(wanted.std(), rel=1e-3) and model.limit == trained().limit
    said, true_db = model.summary()["simulated"], true_leakage_db(model, wanted=wanted)
    assert is_in_range(true_db, said) or max(said["with"]["aclr_db"], true_db) < -65
    assert any("above the clamp" in note for note in model.record.corrections) == (abs(wanted).max() > 1)


def test_a_model_that_is_predicted_to_do_harm_fails_and_is_not_written(tmp_path):
    with pytest.raises(dpdgen.CheckError, match="worse, ACLR from"):
        dpdgen.train(plain(), tmp_path / "m.dpd", recipe="paper", keep=4, hidden=(2,), memory=4, wanted=X / 30)
    assert not any(tmp_path.iterdir())


def test_a_stored_model_that_does_harm_is_verified_for_its_bits_only(tmp_path):
    record = trained().record
    swapped = replace(record.prediction, before=record.prediction.after, after=record.prediction.before)
    dpdgen.save(replace(trained(), record=replace(record, prediction=swapped)), tmp_path / "m.dpd")
    result = CliRunner().invoke(app, ["generate", str(tmp_path / "m.dpd"), "--out", str(tmp_path / "design")])
    assert result.exit_code == 1 and "make the amplifier worse" in result.stderr
    assert "Do not use this design" in (tmp_path / "design-failed/report.html").read_text()
    assert not (tmp_path / "design").exists()


def test_fixed_point_may_stray_only_about_as_far_as_the_models_own_error(tmp_path):
    model = trained()
    weights = {link: 1.03 * weight for link, weight in model.network.weights.items()}
    dpdgen.generate(replace(model, network=model.network.with_weights(weights)), tmp_path / "design")
    result = dpdgen.verify(tmp_path / "design", samples=500)
    assert -52 < result.fixed_against_float_db < -40 and not result.passed
    shutil.rmtree(tmp_path / "design")
    assert dpdgen.verify(dpdgen.generate(model, tmp_path / "design").folder, samples=500).passed


def error_db(model, amplifier):
    y = amplifier(dpdgen.predistort(model, X, loop=True))
    shifts = np.exp(2j * np.pi * np.outer(np.linspace(-1, 1, 401), np.fft.fftfreq(len(X))))
    likeness = abs(shifts @ (np.fft.fft(y) * np.fft.fft(X).conj())).max() / len(X)
    return 10 * np.log10(1 - likeness**2 / np.vdot(y, y).real / np.vdot(X, X).real)


@pytest.mark.parametrize("align", [True, False])
def test_the_receivers_offset_and_image_are_not_transmitted(align):
    y = saleh(X)
    faulty = y + 0.025 * y.conj() + 0.03 * y.std()
    captured = dpdgen.load_capture(pa_in=X, pa_out=faulty, sample_rate=RATE, align=align, **CHANNEL)
    model = dpdgen.train(captured, **SMALL)
    assert error_db(model, saleh) < -45
    assert not dpdgen.predistort(model, np.zeros(300, complex)).any()
    assert any("correct_modulator" in note for note in model.record.corrections)


def test_the_transmitters_offset_and_image_are_corrected_on_request():
    def transmitter(u):
        return saleh(u + 0.025 * u.conj() + 0.012)

    captured = capture(X, transmitter(X), snr_db=65, **CHANNEL)
    left, corrected = (
        dpdgen.train(captured, correct_modulator=flag, max_flops=100, memory=16) for flag in (False, True)
    )
    assert error_db(corrected, transmitter) < -45 < -32 < error_db(left, transmitter)


@pytest.mark.parametrize("options", [{}, {"model": "gmp"}, {"model": "lut", "learning": "ilc"}], ids=str)
@pytest.mark.parametrize("kind", ["two tones", "ramp"])
def test_a_capture_without_bandwidth_gives_a_model_without_memory_that_helps(kind, options):
    n = np.arange(12_000)
    x = (
        np.cos(2 * np.pi * n / 80) * np.exp(2j * np.pi * n / 120)
        if kind == "two tones"
        else n / n[-1] * np.exp(0.07j * n)
    )
    model = dpdgen.train(capture(x, saleh(x)), max_flops=60, **options)
    assert model.network.memory == model.lookahead == 0
    assert any("memory" in note for note in model.record.corrections)
    assert true_leakage_db(model) < leakage_db(saleh(traffic(99, 32_768) * 0.85)) - 8


@pytest.mark.parametrize("goal", [{"target_aclr": -50}, {"target_nmse": -35}, {"families": ["mp"]}], ids=str)
def test_every_goal_ends_with_tuning_through_the_amplifier(goal, monkeypatch, tmp_path):
    results = []

    def watched(network, cascade):
        results.append(tuned(network, cascade).weights)
        # Each FLOP of the budget brings 24 samples of new peaks, so this shows that the budget arrived too.
        assert len(cascade.parts[0][1].wanted) == 24 * 70
        return network.with_weights(results[-1])

    for module in ("training.fit", "pareto.trials"):
        monkeypatch.setattr(f"dpdgen.{module}.tuned", watched)
    if "families" in goal:
        (point,) = dpdgen.search(plain(), tmp_path, trials=1, **SMALL | goal).front
        model = dpdgen.load(tmp_path / point.file)
    else:
        model = dpdgen.train(plain(), **SMALL | goal)
    assert model.network.weights in results


def test_no_figure_without_predistortion_is_finer_than_the_capture_resolves():
    n = np.arange(12_000)
    x = n / n[-1] * np.exp(0.07j * n)
    said = dpdgen.train(capture(x, saleh(x)), max_flops=40).summary()["simulated"]
    assert all(said["with"][key] <= said["without"][key] for key in ("aclr_db", "evm_db") if said["with"][key])
