import io
import json
import re
import zipfile
from functools import cache

import numpy as np
import pytest
from handmade_models import NETWORKS, handmade_model

import dpdgen
from dpdgen.modelfile.file import FORMAT_VERSION, MAX_MEMBER_BYTES, _digest, model_bytes


@cache
def whole_file():
    return model_bytes(handmade_model())


def rewritten(path, change=lambda document: None, is_forged=False, **members):
    with zipfile.ZipFile(io.BytesIO(whole_file())) as source:
        document = json.loads(source.read("model.json"))
        change(document)
        members = (
            {name: source.read(name) for name in source.namelist()} | {"model.json": json.dumps(document)} | members
        )
    if is_forged:  # with a digest that matches, so that the checks behind it are tested too
        members["digest"] = _digest(members | {"model.json": members["model.json"].encode()})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def with_edited_graph(path, member, pattern, replacement):
    """The last match is replaced, since the limiter comes last."""
    text = zipfile.ZipFile(io.BytesIO(whole_file())).read(member).decode()
    *_, found = re.finditer(pattern, text)
    return rewritten(path, **{member: text[: found.start()] + found.expand(replacement) + text[found.end() :]})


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


@pytest.mark.parametrize("member", ["fixed.graph", "reloadable.graph"])
@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"Saturate\(low=0, high=4096\)", "Saturate(low=4096, high=4096)", "could pass its limit of 29491 steps"),
        (r"(Table\(values=\((?:\d{5}, ){40})\d+", r"\g<1>25000", "could pass its limit"),
        (r"ShiftRight\(bits=12,", "ShiftRight(bits=11,", "could pass its limit"),
        (r"Saturate\(low=-32768,", "Saturate(low=32000,", "does not come from a limiter"),
        (
            r"(Multiply\(\), \(\d+, \d+\)\), \(Dot\(weights=\(1, )1",
            r"\g<1>-1",
            "does not measure the power|cannot take",
        ),
        (r"Multiply\(\), \(\d+,", "Multiply(), (0,", "does not measure the power"),
        (r"LowBits\(bits=\d+", "LowBits(bits=True", "impossible bits"),
        (r"LowBits\(bits=\d+", "LowBits(bits=4000000000", "impossible bits"),
        (r"LowBits\(", "Exec(", "unknown operation"),
        (r"Delay\(samples=\d+", "Delay(samples=9000", "looks back more than"),
        (r"Table\(values=\(0, ", "Table(values=(", "Table cannot take"),
        (r"BitLength\(\), \(\d+", "BitLength(), (-1", "does not follow from the nodes before it"),
        (r"\], \(\d+, (\d+)\)", r"], (\1, \1)", "repeated, unused or out of place"),
    ],
)
def test_an_edited_graph_is_refused(member, pattern, replacement, message, tmp_path):
    with pytest.raises(dpdgen.InputError, match=message):
        dpdgen.load(with_edited_graph(tmp_path / "model.dpd", member, pattern, replacement))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(limit=29400), "could pass its limit of 29400 steps"),
        (lambda document: document.update(limit=None), "states no value"),
        (lambda document: document.update(limit=32000), "was edited"),
        (lambda document: document.update(clamp=20000), "was edited"),
        (lambda document: document["links"][0].update(fixed_weight=0), "was edited"),
        (lambda document: (document.update(limit=None), document["nodes"].update(limit_register=None)), "was edited"),
        (lambda document: document.update(format_version=0), "format_version"),
        (lambda document: document["nodes"].update(limit_register=None), "depends on more than the power"),
        (lambda document: document["nodes"]["fixed"][5].__setitem__(0, "a; b"), "nodes.fixed.5.0"),
        (lambda document: document["nodes"]["reloadable"][5].__setitem__(1, "../clamp"), "nodes.reloadable.5.1"),
        (lambda document: document["nodes"]["fixed"][5].__setitem__(1, "clamp\n"), "nodes.fixed.5.1"),
    ],
)
def test_a_description_that_belies_its_graphs_is_refused(change, message, tmp_path):
    with pytest.raises(dpdgen.InputError, match=message):
        dpdgen.load(rewritten(tmp_path / "model.dpd", change))


def test_a_limit_register_that_cannot_go_down_to_the_limit_is_refused(tmp_path):
    edit = r"Parameter\(value=4096, low=4096", "Parameter(value=32000, low=32000"
    with pytest.raises(dpdgen.InputError, match="could pass its limit"):
        dpdgen.load(with_edited_graph(tmp_path / "model.dpd", "reloadable.graph", *edit))


def test_an_edited_document_is_refused_or_stays_within_its_limit(tmp_path):
    rng, outcomes = np.random.default_rng(1), set()
    values = [None, -1, 0, 40, 10**30, 1e300, -1e300, "text", [], {}]

    def edit(document):
        # The nodes' names would take most of the draws.
        part = document if rng.random() < 0.2 else {key: document[key] for key in document if key != "nodes"}
        node, key = (found := list(places(part)))[rng.integers(len(found))]
        node = document if node is part else node
        node[key] = values[rng.integers(len(values))]

    for _ in range(300):
        try:
            model = dpdgen.load(rewritten(tmp_path / "model.dpd", edit, is_forged=True))
            pa_in = dpdgen.predistort(model, model.excerpt.pa_in[:200])
            assert np.abs(pa_in).max() <= (model.limit or 2**16) * model.lsb
            outcomes.add("works")
        except dpdgen.InputError:
            outcomes.add("refused")
    assert outcomes == {"works", "refused"}
