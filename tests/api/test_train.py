"""Training on short simulated captures, judged through the true amplifier on a waveform that it has not seen."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import dpdgen
from dpdgen.captures.simulated import simulated_capture
from dpdgen.modelfile.file import model_bytes
from dpdgen.signals.metrics import aclr, nmse_db, power
from dpdgen.signals.simulated import SIMULATED_AMPLIFIERS, looped
from dpdgen.signals.waveforms import qam

QUICK = {"learning": "indirect", "memory": 16, "order": 3, "amplifier": SIMULATED_AMPLIFIERS["wideband"]}


@cache
def capture(name="wideband"):
    return simulated_capture(name, samples=12_000)


@cache
def trained(name="wideband", **options):
    return dpdgen.train(capture(name), **options)


def aclr_without_and_with(model, amplifier, level=1.0):
    wanted = qam(16_000, seed=7).samples * model.clamp * model.lsb * level
    after, drive = looped(lambda x: amplifier(dpdgen.predistort(model, x)), wanted), 1.0
    for _ in range(6):
        before = looped(amplifier, wanted * drive)
        drive *= np.sqrt(power(after) / power(before))
    return aclr(before, model.channel).worst_db, aclr(after, model.channel).worst_db


@pytest.mark.parametrize("name", ["wideband", "doherty"])
def test_the_default_linearises_and_does_no_harm(name):
    model, amplifier = trained(name, max_flops=150), SIMULATED_AMPLIFIERS[name]
    before, after = aclr_without_and_with(model, amplifier)
    assert after < before - 15 and model.cost.flops <= 150
    for level in (0.5, 0.1):
        quiet_before, quiet_after = aclr_without_and_with(model, amplifier, level)
        assert quiet_after < max(-55, quiet_before + 0.5)
    assert not dpdgen.predistort(model, np.zeros(300, complex)).any()
    assert np.abs(dpdgen.predistort(model, 9 * qam(4000).samples)).max() <= np.abs(capture(name).train.pa_in).max()
    record = model.record
    assert record.fixed_nmse_db.test < record.nmse_db.test + 0.2
    assert record.prediction.before.aclr_db == pytest.approx(before, abs=2)
    assert record.prediction.claim("aclr_db")[0] > after - 4


def test_leakage_is_cancelled():
    amplifier = SIMULATED_AMPLIFIERS["iq-imbalance"]
    model, silence = (
        dpdgen.train(capture("iq-imbalance"), max_flops=100, correct_modulator=True),
        np.zeros(1000, complex),
    )
    assert abs(amplifier(dpdgen.predistort(model, silence))[500]) < abs(amplifier(silence)[500]) / 10


@pytest.mark.parametrize("learning", ["ilc", "direct"])
def test_a_users_function_stands_in_for_the_fitted_amplifier(learning):
    def amplifier(pa_in):
        return SIMULATED_AMPLIFIERS["mild"](pa_in)

    model = dpdgen.train(capture("mild"), amplifier=amplifier, learning=learning, max_flops=80, memory=16)
    before, after = aclr_without_and_with(model, amplifier)
    assert after < before - 15 and model.record.prediction.forward_nmse_db is None
    assert model.record.prediction.range().best == model.record.prediction.range().worst
    assert model.summary()["simulated"]["advice"] is None
    with pytest.raises(dpdgen.InputError, match="one finite complex sample for each input"):
        dpdgen.train(capture("mild"), amplifier=lambda pa_in: pa_in[1:], learning=learning)


@pytest.mark.parametrize(
    "options",
    [
        {"max_flops": 100},
        {"model": "lut", "max_flops": 100},
        {"model": "mp", "memory": 3, "order": 4},
        {"model": "gmp", "memory": 2, "max_flops": 130},
        {"model": "pnn", "memory": 3, "hidden": (4, 3, 2)},
        {"model": "pnn", "memory": 3, "hidden": (4,), "optimiser": "adam"},
        {"recipe": "paper", "memory": 6, "keep": 8, "hidden": (4,), "iq_products": True},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_every_family_fits_generates_and_verifies(options, tmp_path):
    model, test = dpdgen.train(capture(), **(QUICK | options)), capture().test
    usable = slice(model.network.memory, len(test) - model.lookahead)
    pa_in = dpdgen.predistort(model, test.pa_out / model.target_gain, "float")
    assert model.record.nmse_db.test == pytest.approx(nmse_db(pa_in[usable], test.pa_in[usable]), abs=0.01)
    assert model.record.nmse_db.test < nmse_db(test.pa_out / capture().gain, test.pa_in) - 6
    assert model.record.fixed_nmse_db.test < model.record.nmse_db.test + 0.2
    assert model.cost.flops <= options.get("max_flops", np.inf)
    result = dpdgen.verify(dpdgen.generate(model, tmp_path / "design").folder, samples=500)
    assert result.passed and not any(result.mismatches.values())


def test_the_seed_decides_the_model_and_the_test_split_does_not():
    first = trained(max_flops=80, **QUICK)
    assert model_bytes(dpdgen.train(capture(), max_flops=80, **QUICK)) == model_bytes(first)
    other_test = replace(capture(), test=capture("doherty").test)
    assert dpdgen.train(other_test, max_flops=80, **QUICK).fixed.network.weights == first.fixed.network.weights


def test_both_budgets_hold():
    cost = trained(max_flops=90, max_ops=60, **QUICK).cost
    assert cost.flops <= 90 and 45 < cost.ops <= 60


def test_an_nmse_target_gives_the_cheapest_model_that_reaches_it():
    model = trained(target_nmse=-35, **QUICK)
    assert model.record.fixed_nmse_db.validation <= -35
    assert all(point.nmse_db > -35.05 for point in model.record.curve if point.flops < model.cost.flops)


def test_an_aclr_target_is_met_through_the_true_amplifier():
    model = trained(target_aclr=-48, memory=32, max_flops=100)
    assert -54 < model.summary()["simulated"]["with"]["aclr_db"] <= -48
    assert aclr_without_and_with(model, SIMULATED_AMPLIFIERS["wideband"])[1] < -48


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_flops": 3}, dpdgen.CheckError, "Raise `max_flops`"),
        ({"model": "pnn", "max_flops": 20}, dpdgen.CheckError, "Raise `max_flops`"),
        ({"target_nmse": -90, "max_flops": 60}, dpdgen.CheckError, "dB short"),
        ({"target_aclr": -120, "amplifier": None}, dpdgen.CheckError, "resolves ACLR only down to"),
        ({"target_nmse": 40}, dpdgen.InputError, "a negative number"),
        ({"model": "rnn"}, dpdgen.InputError, "one of fsnn, pnn"),
        ({"hidden": (4,)}, dpdgen.InputError, "for dense networks"),
        ({"target_gain": 1e6}, dpdgen.InputError, "too far from the amplifier's"),
    ],
)
def test_what_cannot_be_done_is_named_and_the_earlier_model_stays(options, error, message, tmp_path):
    dpdgen.save(trained(max_flops=80, **QUICK), tmp_path / "model.dpd")
    earlier = (tmp_path / "model.dpd").read_bytes()
    with pytest.raises(error, match=message):
        dpdgen.train(capture(), tmp_path / "model.dpd", **(QUICK | options))
    assert (tmp_path / "model.dpd").read_bytes() == earlier


def test_a_refit_follows_a_drifted_amplifier_and_loads_into_the_old_design(tmp_path, monkeypatch):
    old = trained("wideband", max_flops=150)
    drifted = replace(SIMULATED_AMPLIFIERS["wideband"], saturation=0.78, phase_shift=0.6)
    monkeypatch.setitem(SIMULATED_AMPLIFIERS, "drifted", drifted)
    new = dpdgen.train(simulated_capture("drifted", seed=3, samples=12_000), like=old)
    assert aclr_without_and_with(new, drifted)[1] < aclr_without_and_with(old, drifted)[1] - 6
    design = dpdgen.generate(old, tmp_path / "design", coefficients="reloadable").folder
    assert dpdgen.verify(design, samples=500, weights=dpdgen.weights_image(new, design)).passed
    with pytest.raises(dpdgen.InputError, match="leave out `max_flops`"):
        dpdgen.train(capture(), like=old, max_flops=200)


def test_a_wrong_call_says_what_was_meant():
    with pytest.raises(TypeError, match="Did you mean `max_flops`"):
        dpdgen.train(None, max_flop=80)
    with pytest.raises(dpdgen.InputError, match="what `load_capture` returns"):
        dpdgen.train("pa_in.npy")
