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
