"""A stored model keeps its samples and its design ids, whatever becomes of the lowering."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from handmade_models import NETWORKS, handmade_model

import dpdgen
from dpdgen.fixed.engine import graph_of, lowered, with_weights
from dpdgen.fixed.interpreter import interpret
from dpdgen.models import graph as g
from dpdgen.signals.metrics import nmse_db

TESTS = Path(__file__).parents[1]
OLD = TESTS / "fixtures/format1/networks"
EXPECTED = json.loads((OLD / "expected.json").read_text())  # as dpdgen 0.1 computed them
STEPS = np.arange(3000)
SAMPLES = ((np.stack([STEPS * 7919, STEPS**2 * 31], 1) % 65536 - 32768) >> (STEPS % 6)[:, None]).astype(np.int16)


def behaviour(model):
    return [
        {"design_id": graph.design_id, "samples_sha256": hashlib.sha256(interpret(graph, SAMPLES).data).hexdigest()}
        for graph in (graph_of(model), graph_of(model, reloadable=True))
    ]


def refitted(model):
    network = model.fixed.network.with_weights({link: -weight for link, weight in model.fixed.network.weights.items()})
    return with_weights(model, network, network)


def saved(model, path):
    dpdgen.save(model, path)
    return dpdgen.load(path)


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_gives_its_old_samples_and_ids_also_when_saved_again(name, tmp_path):
    model = dpdgen.load(OLD / f"{name}.dpd")
    again = saved(model, tmp_path / "again.dpd")
    assert behaviour(model) == behaviour(again) == EXPECTED[name]
    assert (again.record.import_error_db, again.capture_peak) == (
        (-50, model.clamp) if name == "imported" else (None,) * 2
    )


@pytest.mark.parametrize("version", [2, 3])
def test_later_formats_give_their_old_samples_and_ids(version):
    folder = TESTS / f"fixtures/format{version}"
    expected = json.loads((folder / "expected.json").read_text())
    assert {path.stem: behaviour(dpdgen.load(path)) for path in folder.glob("*.dpd")} == expected


@pytest.mark.parametrize(("kind", "version"), [("mixed", 2), ("slow", 3)])
def test_only_slow_envelopes_need_format_3(kind, version, tmp_path):
    dpdgen.save(handmade_model(kind), tmp_path / "model.dpd")
    assert json.loads(zipfile.ZipFile(tmp_path / "model.dpd").read("model.json"))["format_version"] == version


@pytest.mark.parametrize("shifts", ['"rise": 8, "fall": 7', '"rise": 1, "fall": 21', '"rise": -1, "fall": 7'])
def test_impossible_shifts_are_refused(shifts, tmp_path):
    with zipfile.ZipFile(TESTS / "fixtures/format3/slow.dpd") as old, zipfile.ZipFile(tmp_path / "m.dpd", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"rise": 1, "fall": 7', shifts.encode()))
    with pytest.raises(dpdgen.InputError, match="is impossible"):
        dpdgen.load(tmp_path / "m.dpd")


def test_a_stored_model_with_state_verifies_and_states_its_time_constants(tmp_path):
    model = dpdgen.load(TESTS / "fixtures/format3/slow.dpd")
    design = dpdgen.generate(model, tmp_path / "design", lanes=2, coefficients="reloadable")
    verdict, rate = dpdgen.verify(design.folder, samples=500), model.channel.sample_rate_hz
    assert verdict.passed and "charge and drain" in verdict.stimuli
    slowest = design.manifest.slow_envelopes[-1]
    assert slowest.power == 2 and slowest.rise_s == slowest.fall_s == pytest.approx(2**24 / rate)


def test_a_stored_refit_verifies_with_fixed_coefficients(tmp_path):
    design = dpdgen.generate(TESTS / "fixtures/format2/tables_refit.dpd", tmp_path / "design")
    assert dpdgen.verify(design.folder, samples=500).passed


def test_the_design_id_is_the_hash_of_the_stored_bytes(tmp_path):
    model = saved(handmade_model(), tmp_path / "model.dpd")
    for member, reloadable in (("fixed.graph", False), ("reloadable.graph", True)):
        digest = hashlib.sha256(zipfile.ZipFile(tmp_path / "model.dpd").read(member)).hexdigest()
        assert f"{graph_of(model, reloadable).design_id:08x}" == digest[:8]


def stored_and_new(folder):
    """The behaviour of each model in a folder and of a refit of it, and then that of a model that is lowered now."""
    models = [dpdgen.load(path) for path in sorted(Path(folder).glob("*.dpd"))]
    refits = [saved(refitted(model), Path(folder) / "refit.tmp") for model in models]
    return [behaviour(model) for model in (*models, *refits, handmade_model("mixed"))]


def test_other_guard_bits_and_names_change_new_models_only(tmp_path):
    package = shutil.copytree(TESTS.parent / "dpdgen", tmp_path / "dpdgen")
    for path in package.rglob("*.py"):
        text = re.sub(r'\bShiftRight\b(?!")', "DropBits", path.read_text()).replace("GUARD_BITS = 2", "GUARD_BITS = 3")
        is_live = "format1" not in path.parts
        path.write_text(text.replace('f"gain_{', 'f"head_{').replace('"in_power"', '"power"') if is_live else text)
    for path in (OLD / "tables.dpd", OLD / "two_layers.dpd", *TESTS.glob("fixtures/format2/*.dpd")):
        shutil.copy(path, tmp_path)
    program = (
        "import json, test_stored_graphs as t; from dpdgen.models.graph import DropBits;"
        "print(json.dumps(t.stored_and_new('.')))"
    )
    paths = os.pathsep.join(map(str, (tmp_path, TESTS, TESTS / "modelfile")))
    said = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}
    )
    (*stored, new), (*stored_later, new_later) = stored_and_new(tmp_path), json.loads(said)
    assert stored_later == stored
    assert all(old[key] != later[key] for old, later in zip(new, new_later, strict=True) for key in old)


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_refit_computes_with_fixed_coefficients_what_the_deployed_core_does(kind, tmp_path):
    model = saved(handmade_model(kind), tmp_path / "model.dpd")
    refit = saved(refitted(model), tmp_path / "refit.dpd")
    core = graph_of(model, reloadable=True).loaded(graph_of(refit, reloadable=True).image)
    assert np.array_equal(interpret(graph_of(refit), SAMPLES), interpret(core, SAMPLES))
    x = model.excerpt.pa_in
    assert nmse_db(dpdgen.predistort(refit, x), dpdgen.predistort(refit, x, "float")) < -50
    # Only the clamp has a choice left: the bypass is gone, and the knots have become tables.
    assert not graph_of(refit).parameters and sum(isinstance(n.op, g.Select) for n in graph_of(refit).nodes) == 1


@pytest.mark.parametrize("reloadable", [False, True])
def test_a_changed_model_never_runs_its_old_graph(reloadable, tmp_path):
    model = lowered(handmade_model())
    loaded = saved(model, tmp_path / "model.dpd")
    for each in (model, loaded):
        output = interpret(graph_of(replace(each, limit=9000), reloadable), SAMPLES)
        assert 8950 < np.hypot(*output.T.astype(float)).max() <= 9000
    other = handmade_model("mixed")
    assert behaviour(replace(loaded, network=other.network, fixed=other.fixed)) == behaviour(other)
    assert behaviour(replace(model, limit=None)) == behaviour(replace(handmade_model(), limit=None))
    with pytest.raises(dpdgen.InputError, match="only the values of its weights, clamp and limit can change"):
        graph_of(replace(loaded, limit=None), reloadable)
