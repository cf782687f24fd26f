import io
import json
import zipfile

import numpy as np
import pytest
from handmade_models import NETWORKS, handmade_model

import dpdgen
from dpdgen.modelfile.file import FORMAT_VERSION, MAX_MEMBER_BYTES, model_bytes


def rewritten(path, change=lambda document: None, **members):
    with zipfile.ZipFile(io.BytesIO(model_bytes(handmade_model()))) as source:
        document = json.loads(source.read("model.json"))
        change(document)
        members = (
            {name: source.read(name) for name in source.namelist()} | {"model.json": json.dumps(document)} | members
        )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_model_comes_back_whole(kind, tmp_path):
    model = handmade_model(kind)
    dpdgen.save(model, tmp_path / "model.dpd")
    loaded, x = dpdgen.load(tmp_path / "model.dpd"), model.excerpt.pa_in
    assert loaded.network.weights == model.network.weights and model_bytes(loaded) == model_bytes(model)
    assert np.array_equal(dpdgen.predistort(loaded, x), dpdgen.predistort(model, x))


def test_a_newer_format_is_refused(tmp_path):
    path = rewritten(tmp_path / "new.dpd", lambda document: document.update(format_version=FORMAT_VERSION + 1, links=0))
    with pytest.raises(dpdgen.InputError, match="Install a newer dpdgen"):
        dpdgen.load(path)


def test_an_archive_that_would_expand_too_far_is_refused(tmp_path):
    with pytest.raises(dpdgen.InputError, match="would expand past"):
        dpdgen.load(rewritten(tmp_path / "big.dpd", **{"pa_in.c128": bytes(MAX_MEMBER_BYTES + 16)}))


def test_only_a_model_is_overwritten(tmp_path):
    (tmp_path / "notes.dpd").write_text("my notes")
    with pytest.raises(dpdgen.InputError, match="not a model"):
        dpdgen.save(handmade_model(), tmp_path / "notes.dpd")
    assert (tmp_path / "notes.dpd").read_text() == "my notes"
    dpdgen.save(handmade_model("mixed"), rewritten(tmp_path / "copied.dpd"))
    assert dpdgen.load(tmp_path / "copied.dpd").kind == "mixed"


def test_damaged_bytes_are_refused_or_change_nothing(tmp_path):
    whole, rng, refused = model_bytes(handmade_model()), np.random.default_rng(0), 0
    for trial in range(300):
        damaged = bytearray(whole[: rng.integers(len(whole))] if trial % 3 == 0 else whole)
        if trial % 3:  # the archive's headers are at its two ends
            damaged[rng.integers(-300, 1500)] ^= 1 << rng.integers(8)
        (tmp_path / "model.dpd").write_bytes(damaged)
        try:
            assert model_bytes(dpdgen.load(tmp_path / "model.dpd")) == whole
        except dpdgen.InputError:
            refused += 1
    assert refused > 250


def test_an_edited_document_is_refused_or_stays_within_its_limit(tmp_path):
    rng, outcomes = np.random.default_rng(1), set()
    values = [None, -1, 0, 40, 10**30, 1e300, -1e300, "text", [], {}]

    def edit(document):
        node, key = (found := list(places(document)))[rng.integers(len(found))]
        node[key] = values[rng.integers(len(values))]

    for _ in range(300):
        try:
            model = dpdgen.load(rewritten(tmp_path / "model.dpd", edit))
            pa_in = dpdgen.predistort(model, model.excerpt.pa_in[:200])
            assert np.abs(pa_in).max() <= (model.limit or 2**16) * model.lsb
            outcomes.add("works")
        except dpdgen.InputError:
            outcomes.add("refused")
    assert outcomes == {"works", "refused"}
