import json

import numpy as np
import pytest
from handmade_models import handmade_model
from random_networks import model_around
from typer.testing import CliRunner

from dpdgen.api.apply import apply, predistort
from dpdgen.captures.reading import read_waveform
from dpdgen.captures.writing import write_waveform
from dpdgen.cli.main import app
from dpdgen.errors import InputError
from dpdgen.features.feature import Factor
from dpdgen.modelfile.file import save_model
from dpdgen.models.network import Head, Network
from dpdgen.signals.metrics import nmse_db
from dpdgen.signals.waveforms import qam
from dpdgen.training.quantisation import quantise_to_match

WANTED = 2 * qam(2000, seed=3).samples


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".csv", ".sigmf-meta", ".wv"])
def test_the_command_writes_the_predistorted_waveform_in_each_format(suffix, tmp_path):
    model, paths = handmade_model(), [tmp_path / name for name in ("m.dpd", "x.npy", f"u{suffix}")]
    save_model(model, paths[0])
    np.save(paths[1], WANTED)
    result = CliRunner().invoke(app, ["apply", *map(str, paths), "--json"])
    assert json.loads(result.stdout) == {"samples": 2000, "clamped": 0, "warnings": []}
    assert np.abs(read_waveform(paths[2]).samples - predistort(model, WANTED)).max() < model.lsb


@pytest.mark.parametrize("engine", ["fixed", "float"])
def test_a_loop_comes_out_as_the_middle_of_three_repeats(engine):
    model = handmade_model("mixed")
    middle = predistort(model, np.tile(WANTED, 3), engine)[2000:4000]
    assert np.allclose(predistort(model, WANTED, engine, loop=True), middle, rtol=0, atol=1e-12)
    assert not np.allclose(predistort(model, WANTED, engine), middle)


@pytest.mark.parametrize("samples", [3, 2000])
@pytest.mark.parametrize("engine", ["fixed", "float"])
def test_in_a_loop_the_slowest_envelope_has_settled_at_the_mean_power(engine, samples):
    model, x = model_around(Network({(Head("tap"), (Factor("slow", 0, 2, 20, 20),)): -0.5})), 0.4 * WANTED[:samples]
    model = quantise_to_match(model, model.excerpt.pa_in, -75)
    expected = x * (1 - 0.5 * np.mean(np.abs(x / model.scale) ** 2))
    assert nmse_db(predistort(model, x, engine, loop=True), expected) < -60


@pytest.mark.parametrize("engine", ["fixed", "float"])
def test_a_loop_of_bursts_comes_out_as_the_last_of_many_repeats(engine):
    model = model_around(Network({(Head("tap", -1), (Factor("slow", 2, 1, 6, 10),)): -0.5}))
    model, x = quantise_to_match(model, model.excerpt.pa_in, -75), np.concatenate([0.4 * WANTED, 0.1 * WANTED[:1001]])
    late = predistort(model, np.tile(x, 40), engine)[-2 * len(x) : -len(x)]
    assert nmse_db(predistort(model, x, engine, loop=True), late) < -80
    assert nmse_db(predistort(model, x, engine), late) > -40


@pytest.mark.parametrize(("scale", "warning"), [(1e4, "clamped"), (1e-4, "Check its units")])
def test_a_waveform_in_other_units_is_pointed_out(scale, warning, tmp_path):
    np.save(tmp_path / "x.npy", scale * WANTED)
    (said,) = apply(handmade_model(), tmp_path / "x.npy", tmp_path / "u.npy").warnings
    assert warning in said


@pytest.mark.parametrize(("wanted", "out"), [("x.mat:iq", "x.mat"), ("x.sigmf-meta", "x.sigmf-data")])
def test_the_wanted_waveform_is_never_replaced(wanted, out, tmp_path):
    write_waveform(tmp_path / out, WANTED)
    before = (tmp_path / out).read_bytes()
    with pytest.raises(InputError, match="would be lost"):
        apply(handmade_model(), tmp_path / wanted, tmp_path / out)
    assert (tmp_path / out).read_bytes() == before


def test_another_sample_rate_is_refused(tmp_path):
    write_waveform(tmp_path / "x.mat", WANTED, 1e9)
    with pytest.raises(InputError, match="Resample"):
        apply(handmade_model(), tmp_path / "x.mat", tmp_path / "u.npy")
