"""The .dpd file: a ZIP archive of `model.json`, the two graphs, and the excerpt as raw little-endian complex128."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from dpdgen.errors import InputError, is_file
from dpdgen.features.feature import Factor, Feature
from dpdgen.features.slow import MAX_SHIFT
from dpdgen.files import check_file, write_file
from dpdgen.fixed.engine import lowered, with_graphs
from dpdgen.modelfile.format1.lowering import Lowering
from dpdgen.modelfile.graphs import MAX_NODES, Label, read_graph
from dpdgen.models.graph import Graph
from dpdgen.models.network import Head, Link, Network, Neuron, link_name
from dpdgen.models.predistorter import FULL_SCALE, FixedPoint, Predistorter
from dpdgen.models.record import Excerpt, Record
from dpdgen.models.registers import Format, Registers
from dpdgen.signals.channel import Channel

FORMAT = "dpdgen model"
FORMAT_VERSION = 3
_WITHOUT_SLOW_ENVELOPES = 2  # they are all that format 3 adds, so other models stay readable where format 2 is
# These are far above any model that fits an FPGA. They keep a damaged file from using up time or memory.
MAX_LINKS = 100_000
MAX_DELAY = 4096
MAX_POWER = 15
MAX_FORMAT_BITS = 48
MAX_MEMBER_BYTES = 64 << 20

_GRAPHS = "fixed.graph", "reloadable.graph"
_DIGEST = "digest"
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError
_Index = Annotated[int, Field(ge=0)]
_Radius = Annotated[int, Field(gt=0, lt=FULL_SCALE)] | None


@dataclass(frozen=True)
class _Link:
    target: Neuron | Head
    source: Neuron | Feature
    weight: float
    fixed_weight: float
    format: Format
    registers: dict[_Index, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Nodes:
    """What the graphs' own members leave out, since it changes no sample."""

    fixed: Annotated[list[Label], Field(max_length=MAX_NODES)]
    reloadable: Annotated[list[Label], Field(max_length=MAX_NODES)]
    limited: _Index | None
    clamp_register: _Index | None
    limit_register: _Index | None


@dataclass(frozen=True)
class _Document:
    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    format: str
    format_version: Annotated[int, Field(ge=1)]
    kind: str
    lsb: Annotated[float, Field(gt=0)]
    clamp: _Radius
    limit: _Radius
    target_gain: tuple[float, float]
    channel: Channel
    residual: bool
    tabulated: bool
    links: Annotated[list[_Link], Field(max_length=MAX_LINKS)]
    record: Record
    capture_peak: _Radius = None
    nodes: _Nodes | None = None


_SCHEMA = TypeAdapter(_Document)


def _labels(graph: Graph) -> list[Label]:
    return [(node.name, node.stage, node.fraction) for node in graph.nodes]


def _digest(members: dict[str, bytes]) -> bytes:
    """Weights, limit and graphs are each valid alone, so only this shows that they still belong together."""
    parts = (hashlib.sha256(members[name]).digest() for name in ("model.json", *_GRAPHS))
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()


def model_bytes(model: Predistorter) -> bytes:
    """The file's content. The same model always gives the same bytes."""
    fixed, graphs = model.fixed_point, lowered(model).graphs
    assert graphs
    registers = graphs.registers
    links = [
        _Link(*link, weight, fixed.network.weights[link], fixed.weights[link], dict(registers.shares.get(link, {})))
        for link, weight in model.network.weights.items()
    ]
    labels = _labels(graphs.fixed), _labels(graphs.reloadable)
    nodes = _Nodes(*labels, graphs.reloadable.limited, registers.clamp, registers.limit)
    version = FORMAT_VERSION if model.network.slow_envelopes else _WITHOUT_SLOW_ENVELOPES
    document = _Document(
        FORMAT, version, model.kind, model.lsb, model.clamp, model.limit,
        (model.target_gain.real, model.target_gain.imag), model.channel,
        model.network.residual, model.network.tabulated, links, model.record, model.capture_peak, nodes,
    )  # fmt: skip
    members = {"model.json": json.dumps(_SCHEMA.dump_python(document, mode="json")).encode()}
    members |= zip(_GRAPHS, (graphs.fixed.text, graphs.reloadable.text), strict=True)
    members[_DIGEST] = _digest(members)
    for name, signal in vars(model.excerpt).items():
        if signal is not None:
            members[f"{name}.c128"] = np.asarray(signal, "<c16").tobytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _is_model(path: Path) -> bool:
    try:
        load_model(path)
    except InputError:
        return False
    return True


def check_model_path(path: Path) -> None:
    check_file(path, "model", _is_model)


def save_model(model: Predistorter, path: Path) -> None:
    write_file(path, model_bytes(model), "model", _is_model)


def _check_link(link: Link) -> None:
    target, source = link
    factors = source if isinstance(source, tuple) else ()
    neurons = [end for end in link if isinstance(end, Neuron)]
    taps: list[Factor | Head] = [*factors, *([target] if isinstance(target, Head) else [])]
    if (
        len(factors) > 2
        or any(factor.power < 1 for factor in factors)
        or any(factor.kind == "slow" and factor.power > 2 for factor in factors)
        or any(not 0 <= factor.rise <= factor.fall <= MAX_SHIFT * (factor.kind == "slow") for factor in factors)
        or any(abs(tap.delay) > MAX_DELAY or not 0 <= tap.power <= MAX_POWER for tap in taps)
        or any(neuron.layer < 1 or neuron.index < 0 for neuron in neurons)
        or (len(neurons) == 2 and neurons[0].layer <= neurons[1].layer)
    ):
        raise ValueError(f"the link {link_name(link)} is impossible")


def _check_formats(formats: dict[Any, Format]) -> dict[Any, Format]:
    if any(max(abs(form.integer), abs(form.fraction)) > MAX_FORMAT_BITS for form in formats.values()):
        raise ValueError("a word length is impossible")
    return formats


def _model(document: _Document, excerpt: Excerpt) -> Predistorter:
    """Without its graphs."""
    links = {(entry.target, entry.source): entry for entry in document.links}
    formats = _check_formats({link: entry.format for link, entry in links.items()})
    network = Network({link: e.weight for link, e in links.items()}, document.residual, document.tabulated)
    for link in links:
        _check_link(link)
    if len(network.trimmed().weights) != len(links):
        raise ValueError("a neuron is not connected")
    for name, signal in vars(excerpt).items():
        source = {"wanted": signal, "pa_in": signal, "pa_out": excerpt.pa_in, "change": excerpt.pa_in}.get(name)
        if signal is not None and not (
            len(signal) == len(excerpt.shown if source is None else source) and np.isfinite(signal).all()
        ):
            raise ValueError("its excerpt is incomplete")
    if len(document.record.first_weights) not in (0, len(links)):
        raise ValueError("its first weights are incomplete")
    tuned = replace(network, weights={link: entry.fixed_weight for link, entry in links.items()})
    return Predistorter(
        document.kind, network, document.lsb, document.clamp, document.limit,
        complex(*document.target_gain), document.channel, excerpt,
        FixedPoint(tuned, formats), document.record, document.capture_peak,
    )  # fmt: skip


def _with_stored_graphs(model: Predistorter, document: _Document, members: dict[str, bytes]) -> Predistorter:
    if (nodes := document.nodes) is None or not members.keys() >= set(_GRAPHS):
        raise ValueError("its graphs are missing")
    fixed = read_graph(members[_GRAPHS[0]], nodes.fixed)
    if fixed.parameters:
        raise ValueError("its graph with fixed coefficients has registers")
    shares = {(entry.target, entry.source): entry.registers for entry in document.links}
    registers = Registers(shares, nodes.clamp_register, nodes.limit_register)
    model = with_graphs(model, fixed, read_graph(members[_GRAPHS[1]], nodes.reloadable, nodes.limited), registers)
    if members.get(_DIGEST) != _digest(members):
        raise ValueError("it was edited after it was written")
    return model


def _migrated(model: Predistorter, signal_formats: object) -> Predistorter:
    """A model of format 1, with what that format left implicit."""
    if model.limit is None and model.record.options:  # every trained or imported model had one
        raise ValueError("it states no value for its limit")
    if model.clamp and model.limit and model.record.prediction:
        # Its figures were for the captured input, scaled from the limit to the clamp.
        pa_in = model.excerpt.pa_in
        level = model.clamp / max(model.limit, float(np.abs(pa_in).max()) / model.lsb)
        model = replace(model, excerpt=replace(model.excerpt, wanted=pa_in * level))
    numbers = {name: float(value) for name, value in model.record.options.items() if isinstance(value, int | float)}
    error_db, weight = numbers.get("error_db"), numbers.get("adjacent_weight")
    model = replace(model, record=replace(model.record, import_error_db=error_db, adjacent_weight=weight))
    if model.kind == "imported":
        model = replace(model, capture_peak=model.clamp)
    signals = _check_formats(TypeAdapter(dict[str, Format]).validate_python(signal_formats))
    radii = {name: steps for name, steps in (("clamp", model.clamp), ("limit", model.limit)) if steps}
    (fixed, _), reloadable = (
        Lowering(model.fixed_point.network, model.fixed_point.weights, signals, radii).lowered(reloadable)
        for reloadable in (False, True)
    )
    return with_graphs(model, fixed, *reloadable)


def _members(path: Path) -> dict[str, bytes]:
    names = ["model.json", _DIGEST, *_GRAPHS, *(f"{name}.c128" for name in Excerpt.__dataclass_fields__)]
    with zipfile.ZipFile(path) as archive:
        present = [archive.getinfo(name) for name in names if name in archive.namelist()]
        if any(member.file_size > MAX_MEMBER_BYTES for member in present):
            raise ValueError(f"a part of it would expand past {MAX_MEMBER_BYTES >> 20} MiB")
        return {member.filename: archive.open(member).read(member.file_size + 1) for member in present}


def load_model(path: Path | str) -> Predistorter:
    path = Path(path)
    if not is_file(path):
        raise InputError(f"There is no model file {path}. Make one with `dpdgen train`.")
    try:
        members = _members(path)
        header = json.loads(members["model.json"])
        if header["format"] != FORMAT:
            raise ValueError("it is of another format")
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {header['format_version']}, and this dpdgen reads up to "
                f"{FORMAT_VERSION}. Install a newer dpdgen."
            )
        signals = {Path(n).stem: np.frombuffer(data, "<c16") for n, data in members.items() if n.endswith(".c128")}
        document = _SCHEMA.validate_python(header)
        if document.format_version == 1:
            return _migrated(_model(document, Excerpt(**signals, wanted=signals["pa_in"])), header["signal_formats"])
        return _with_stored_graphs(_model(document, Excerpt(**signals)), document, members)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except LookupError, TypeError:
        cause = "a part is missing or out of place"
    except _DAMAGE as error:
        cause = str(error)
    raise InputError(f"{path} is damaged or is not a dpdgen model ({cause}). Train or copy it again.")
