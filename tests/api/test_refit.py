"""Refits, judged on full traffic through the true amplifier."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from radio import EDGE, RATE, WIDTH, capture, saleh, traffic, true_leakage_db, warm
from typer.testing import CliRunner

import dpdgen
from dpdgen.cli.main import app

X = traffic(1)


@cache
def first():
    return dpdgen.train(capture(X, saleh(X), bandwidth=WIDTH * RATE), max_flops=70, memory=16)


def played(kind, model, seed):
    x = traffic(seed, band=EDGE) if "narrow" in kind else traffic(seed)
    x = x / 2 if "quiet" in kind else x
    return dpdgen.predistort(model, x, loop=True) if "running" in kind else x


def refitted(kind, amplifier, model=None, seed=2, **options):
    model = model or first()
    pa_in = played(kind, model, seed)
    return dpdgen.train(capture(pa_in, amplifier(pa_in), seed), like=model, **options)


def inherited(model):
    return model.target_gain, model.channel, model.lsb, model.clamp, model.limit, model.rated_rms


def test_refits_in_a_row_on_a_steady_amplifier_lose_nothing():
    model, start_db = first(), true_leakage_db(first())
    for seed, kind in enumerate(["quiet", "narrow", "full", "running", "quiet narrow", "narrow running"] * 2, 2):
        model = refitted(kind, saleh, model, seed)
        assert inherited(model) == inherited(first())
        assert true_leakage_db(model) < start_db + 1, kind


@pytest.mark.parametrize(("kind", "gain_db"), [("full", 12), ("running", 12), ("narrow", 6), ("quiet", -0.5)])
def test_a_refit_follows_as_much_of_a_drift_as_the_capture_shows(kind, gain_db):
    new, stale_db = refitted(kind, warm), true_leakage_db(first(), warm)
    assert true_leakage_db(new, warm) < stale_db - gain_db and inherited(new) == inherited(first())
    assert any("than the wanted signal" in note for note in new.record.corrections) == (gain_db < 12)
    if gain_db == 12:
        figures = new.summary()["simulated"]
        assert figures["old_weights"]["aclr_db"] == pytest.approx(stale_db, abs=1.5)
        assert figures["without"]["aclr_db"] == pytest.approx(first().record.prediction.before.aclr_db, abs=4)
        assert true_leakage_db(new, warm) < figures["with"]["aclr_db"] + 1.5


def test_a_drift_is_followed_there_and_back():
    back = refitted("full", saleh, refitted("full", warm), seed=3)
    assert true_leakage_db(back) < true_leakage_db(first(), warm) - 18


def test_weights_that_know_more_than_the_capture_shows_are_kept():
    def crooked(u):
        """With a strong response outside the band, which a plain capture hardly shows."""
        return saleh(u + 0.5 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) * abs(np.roll(u, 3)))

    learnt = dpdgen.train(capture(X, crooked(X), bandwidth=WIDTH * RATE), amplifier=crooked, max_flops=130, memory=16)
    for kind in ("full", "quiet", "narrow"):
        assert true_leakage_db(refitted(kind, crooked, learnt), crooked) < true_leakage_db(learnt, crooked) + 1


def test_another_receiver_gain_does_not_change_the_output_power():
    new = refitted("full", lambda u: warm(u) / 3)
    old_power, new_power = (np.var(warm(dpdgen.predistort(model, X))) for model in (first(), new))
    assert 10 * np.log10(new_power / old_power) == pytest.approx(0, abs=0.3)
    assert true_leakage_db(new, warm) < true_leakage_db(first(), warm) - 12


def test_a_new_wanted_signal_is_rated_and_then_inherited():
    quiet = traffic(7) / 2
    new = refitted("quiet", warm, wanted=quiet)
    assert new.rated_rms == pytest.approx(quiet.std(), rel=1e-3) == refitted("quiet", warm, new, seed=3).rated_rms
    assert true_leakage_db(new, warm, quiet) < true_leakage_db(first(), warm, quiet) - 6


def test_the_predistorters_input_is_not_taken_for_the_amplifiers():
    behind = capture(X, warm(dpdgen.predistort(first(), X, loop=True)))
    with pytest.raises(dpdgen.InputError, match="tap the predistorter's output"):
        dpdgen.train(behind, like=first())


@pytest.mark.parametrize(
    ("captured", "options", "message"),
    [
        (lambda: capture(X, saleh(X), sample_rate=2 * RATE), {}, "earlier model works at"),
        (lambda: capture(1000 * X, saleh(X)), {}, "same units"),
        (dpdgen.load_capture, {}, "needs a new capture"),
        (lambda: capture(X, saleh(X)), {"target_gain": 3}, "leave out `target_gain`"),
        (lambda: capture(X, saleh(X)), {"target_gain": "mean"}, "leave out `target_gain`"),
        (lambda: capture(X, saleh(X)), {"wanted": traffic(3, band=(0.1, 0.3))}, "in the model's channel"),
        (lambda: capture(X, saleh(X)), {"wanted": 30_000 * X}, "units of the PA input"),
    ],
)
def test_what_cannot_be_inherited_is_refused(captured, options, message):
    with pytest.raises(dpdgen.InputError, match=message):
        dpdgen.train(captured(), like=first(), **options)


@pytest.mark.parametrize("spelling", [abs, complex])
def test_the_models_own_gain_as_a_number_forces_no_phase(spelling):
    new = refitted("full", warm, target_gain=spelling(first().target_gain))
    assert new.target_gain == first().target_gain and true_leakage_db(new, warm) < -50


def test_the_command_needs_no_rate_prints_both_weights_and_keeps_the_model_that_it_replaces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dpdgen.save(first(), "m.dpd")
    np.save("in.npy", X)
    np.save("out.npy", warm(X))
    earlier = (tmp_path / "m.dpd").read_bytes()
    words = ["train", "--pa-in", "in.npy", "--pa-out", "out.npy", "--like", "m.dpd", "--out"]
    said = json.loads(CliRunner().invoke(app, [*words, "other.dpd", "--json"]).stdout)["simulated"]
    printed = CliRunner().invoke(app, [*words, "m.dpd"]).stdout
    assert f"old weights: {said['old_weights']['aclr_db']:.1f} dBc; with: {said['with']['aclr_db']:.1f}" in printed
    assert (tmp_path / "m.earlier-1.dpd").read_bytes() == earlier


def test_a_model_that_was_never_rated_is_fitted_to_the_amplifier():
    unrated = replace(first(), excerpt=replace(first().excerpt, before=None, after=None))
    unrated = replace(unrated, record=replace(unrated.record, prediction=None))
    assert true_leakage_db(refitted("full", warm, unrated), warm) < true_leakage_db(first(), warm) - 12


def trapping(u):
    """The gain and phase follow the power of the last few thousand samples."""
    recent = np.fft.ifft(np.fft.fft(abs(u) ** 2) * np.fft.fft(np.exp(-np.arange(len(u)) / 2000) / 2000)).real
    return saleh(u * np.exp((-0.25 + 0.2j) * recent))


@pytest.mark.parametrize("is_running", [False, True])
def test_bursts_on_a_steady_amplifier_with_slow_memory_lose_nothing(is_running):
    model = dpdgen.train(capture(X, trapping(X), bandwidth=WIDTH * RATE), max_flops=70, memory=16)
    slots = traffic(4, 32_768) * (0.5 + 0.5 * np.tanh(25 * np.sin(2 * np.pi * np.arange(32_768) / 8192)))
    pa_in = dpdgen.predistort(model, slots, loop=True) if is_running else slots
    new = dpdgen.train(capture(pa_in, trapping(pa_in), 4), like=model)
    assert true_leakage_db(new, trapping) < true_leakage_db(model, trapping) + 1


@pytest.mark.parametrize(("kind", "scale"), [("running", 1.09), ("running", 0.85), ("full", 1.3), ("quiet", 2)])
def test_a_rescaled_input_is_refused(kind, scale):
    pa_in = played(kind, first(), 5)
    with pytest.raises(dpdgen.InputError, match="rescaled"):
        dpdgen.train(capture(scale * pa_in, saleh(pa_in), 5), like=first())


def test_a_refit_holds_the_modulators_correction_and_sends_no_offset_of_the_receiver():
    def leaking(u, warmth=0.0):
        return saleh(u + 0.01, warmth)

    offset = leaking(X) * np.exp(
        2j * np.pi * 40 * np.arange(len(X)) / len(X)
    )  # shows the leakage to be the modulator's
    model = dpdgen.train(capture(X, offset, bandwidth=WIDTH * RATE), max_flops=70, memory=16)
    new = dpdgen.train(capture(X, leaking(X, 1) + 0.05, 3), like=model)
    assert true_leakage_db(new, lambda u: leaking(u, 1)) < true_leakage_db(model, lambda u: leaking(u, 1)) - 10
    assert abs(leaking(dpdgen.predistort(new, np.zeros(600, complex)))[300]) < abs(leaking(np.zeros(9))[5]) / 5


def test_a_refit_without_the_through_recording_does_not_transmit_the_receivers_response():
    def received(y):
        return y + 0.08 * np.roll(y, 3)

    model = dpdgen.train(capture(X, received(saleh(X)), through=received(X)), max_flops=70, memory=16)
    new = dpdgen.train(capture(X, received(warm(X)), 2), like=model)
    assert true_leakage_db(new, warm) < true_leakage_db(model, warm) - 10
    old_output, new_output = (pa(dpdgen.predistort(m, X, loop=True)) for m, pa in ((model, saleh), (new, warm)))
    assert (
        abs(np.vdot(old_output, new_output)) ** 2 > (1 - 1e-4) * np.var(old_output) * np.var(new_output) * len(X) ** 2
    )


@pytest.mark.parametrize(("kind", "wanted"), [("narrow", traffic(8, band=EDGE)), ("quiet", traffic(8) / 4)])
def test_a_new_wanted_signal_does_not_cost_the_former_one_its_linearity(kind, wanted):
    assert true_leakage_db(refitted(kind, saleh, wanted=wanted)) < max(true_leakage_db(first()) + 1, -70)


def test_a_noisy_capture_of_a_steady_amplifier_advises_no_new_model():
    x = traffic(9, 4000)
    notes = dpdgen.train(capture(x, saleh(x), snr_db=33), like=first()).record.corrections
    assert "Kept the old weights" in notes[-1]


def test_a_narrow_carrier_keeps_its_aclr_in_a_refit():
    x = traffic(10, 70_000, (-0.0099, 0.0099))
    model = dpdgen.train(capture(x, saleh(x), bandwidth=0.02 * RATE), max_flops=40, memory=4)
    figures = dpdgen.train(capture(x, warm(x), 2), like=model).summary()["simulated"]
    assert figures["with"]["aclr_db"] < figures["old_weights"]["aclr_db"] - 10


def test_the_adjacent_weight_is_inherited_unless_it_is_given():
    light = refitted("quiet", saleh, adjacent_weight=0)
    weights = [refitted("quiet", saleh, light, adjacent_weight=given).record.adjacent_weight for given in (None, 8)]
    assert weights == [0, 8]
