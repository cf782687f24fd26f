"""What a release wrote must open in every later one. Add to tests/fixtures; never regenerate what is there."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from radio import capture, traffic, true_leakage_db, warm

import dpdgen
from dpdgen.captures.capture import Capture, Split
from dpdgen.fixed.engine import to_samples
from dpdgen.modelfile.file import model_bytes

ROOT = Path(__file__).parents[1]
FORMAT1 = ROOT / "tests/fixtures/format1"
MODEL = FORMAT1 / "design/model.dpd"


def excerpt_capture(model):
    """The stored search was made on this, which no later conditioning changes."""
    split = Split(model.excerpt.pa_in, model.excerpt.pa_out)
    return Capture(split, split, split, model.channel, model.target_gain)


def test_a_stored_model_still_computes_its_stored_reference():
    model = dpdgen.load(MODEL)
    x = model.excerpt.pa_in
    session = onnxruntime.InferenceSession(FORMAT1 / "design/onnx/dpd_fixed.onnx")
    (stored,) = session.run(["iq_out"], {"iq": to_samples(np.pad(x, (0, model.lookahead)) / model.scale)})
    assert np.array_equal(to_samples(dpdgen.predistort(model, x) / model.scale), stored[model.lookahead :])
    assert model.record.prediction and model.record.curve and model.excerpt.after is not None
    simulated, floor = model.record.prediction.after.aclr_db, model.record.prediction.resolution.aclr_db
    assert model.summary()["simulated"]["aclr_range_db"] == [simulated, max(simulated, floor)]


def test_a_stored_model_loses_nothing_when_saved_again(tmp_path):
    (tmp_path / "again.dpd").write_bytes(model_bytes(stored := dpdgen.load(MODEL)))
    assert dpdgen.load(tmp_path / "again.dpd").record == stored.record


def edited(path, change):
    with zipfile.ZipFile(MODEL) as old, zipfile.ZipFile(path, "w") as new:
        document = json.loads(old.read("model.json"))
        change(document)
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "model.json" else old.read(name))
    return path


def test_a_stored_model_keeps_its_adjacent_weight_for_refits(tmp_path):
    path = edited(tmp_path / "m.dpd", lambda document: document["record"]["options"].update(adjacent_weight=100))
    assert dpdgen.load(path).record.adjacent_weight == 100


def test_a_stored_model_cannot_drop_its_limit(tmp_path):
    with pytest.raises(dpdgen.InputError, match="no value for its limit"):
        dpdgen.load(edited(tmp_path / "m.dpd", lambda document: document.update(limit=None)))


def test_a_stored_design_still_verifies(tmp_path):
    assert dpdgen.verify(shutil.copytree(FORMAT1 / "design", tmp_path / "design"), samples=500).passed


def test_a_stored_search_resumes(tmp_path):
    storage = str(shutil.copy(FORMAT1 / "study.db", tmp_path))
    options = {"storage": storage, "learning": "indirect", "families": ["mp", "best"], "max_flops": 80}
    fronts = dpdgen.search(excerpt_capture(dpdgen.load(MODEL)), tmp_path / "out", trials=5, **options)
    stored = json.loads((FORMAT1 / "search.json").read_text())["front"]
    best = min(point.nmse_db for point in fronts.front if point.family == "best")
    assert fronts.trials == 5 and best == pytest.approx(min(p["nmse_db"] for p in stored if p["family"] == "best"))


def test_a_stored_search_resumes_on_its_files_although_they_are_now_conditioned_otherwise(tmp_path):
    storage = str(shutil.copy(FORMAT1 / "radio/study.db", tmp_path))
    options = {"storage": storage, "learning": "indirect", "families": ["mp"], "max_flops": 80, "memory": 8}
    pa_in, pa_out = np.load(FORMAT1 / "radio/capture.npy")
    noisy = pa_out + 0.03 * pa_out.std() * np.random.default_rng(0).normal(size=len(pa_out))
    with pytest.raises(dpdgen.InputError, match="different data"):
        dpdgen.search(dpdgen.load_capture(pa_in=pa_in, pa_out=noisy, sample_rate=4e8), tmp_path / "out", **options)
    same = dpdgen.load_capture(pa_in=pa_in, pa_out=pa_out, sample_rate=4e8)
    fronts = dpdgen.search(same, tmp_path / "out", trials=3, **options)
    stored = json.loads((FORMAT1 / "radio/search.json").read_text())["front"]
    assert fronts.trials == 3
    assert fronts.front[-1].nmse_db == pytest.approx(stored[-1]["nmse_db"], abs=1)
    assert dpdgen.load(tmp_path / "out" / fronts.front[-1].file).record.nmse_db.validation == pytest.approx(
        fronts.front[-1].nmse_db, abs=0.01
    )


def test_a_stored_reloadable_design_takes_its_stored_refit_and_a_new_one(tmp_path):
    design = shutil.copytree(FORMAT1 / "radio/design", tmp_path / "design")
    stored = json.loads((FORMAT1 / "radio/weights.json").read_text())
    assert dpdgen.weights_image(FORMAT1 / "radio/refit.dpd", design).model_dump(mode="json") == stored
    assert dpdgen.verify(design, samples=500, weights=FORMAT1 / "radio/weights.json").passed
    x = traffic(3)
    refit = dpdgen.train(capture(x, warm(x)), like=design / "model.dpd")
    assert true_leakage_db(refit, warm, 0.95 * x) < true_leakage_db(design / "model.dpd", warm, 0.95 * x) - 8
    assert dpdgen.weights_image(refit, design).design_id == stored["design_id"]


def test_the_committed_example_is_current(tmp_path):
    folder = dpdgen.generate(MODEL, tmp_path / "design").folder
    example = ROOT / "hdl_out/example"

    def sources(base):
        return {path.relative_to(base): path.read_text() for part in ("c", "rtl") for path in (base / part).iterdir()}

    assert sources(example) == sources(folder), "run `make example`"
