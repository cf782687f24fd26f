"""The .dpd file: a ZIP archive of `model.json` and the excerpt's signals as raw little-endian complex128."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from dpdgen.arrays import Complex
from dpdgen.errors import InputError
from dpdgen.features.feature import Factor, Feature
from dpdgen.files import check_file, write_file
from dpdgen.models.network import Head, Link, Network, Neuron, link_name
from dpdgen.models.predistorter import FULL_SCALE, FixedPoint, Format, Predistorter
from dpdgen.models.record import Excerpt, Record
from dpdgen.signals.channel import Channel

FORMAT = "dpdgen model"
FORMAT_VERSION = 2
MAX_LINKS = 100_000
MAX_DELAY = 4096
MAX_POWER = 15
MAX_MEMBER_BYTES = 64 << 20

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError)
_Radius = Annotated[int, Field(gt=0, lt=FULL_SCALE)] | None


@dataclass(frozen=True)
class _Link:
    target: Neuron | Head
    source: Neuron | Feature
    weight: float
    fixed_weight: float
    format: Format


@dataclass(frozen=True)
class _Document:
    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    format: str
    format_version: int
    kind: str
    lsb: Annotated[float, Field(gt=0)]
    clamp: _Radius
    limit: _Radius
    target_gain: tuple[float, float]
    channel: Channel
    residual: bool
    tabulated: bool
    links: Annotated[list[_Link], Field(max_length=MAX_LINKS)]
    signal_formats: dict[str, Format]
    record: Record


_SCHEMA = TypeAdapter(_Document)


def model_bytes(model: Predistorter) -> bytes:
    """The file's content. The same model always gives the same bytes."""
    fixed = model.fixed_point
    links = [
        _Link(*link, weight, fixed.network.weights[link], fixed.weights[link_name(link)])
        for link, weight in model.network.weights.items()
    ]
    document = _Document(
        FORMAT, FORMAT_VERSION, model.kind, model.lsb, model.clamp, model.limit,
        (model.target_gain.real, model.target_gain.imag), model.channel,
        model.network.residual, model.network.tabulated, links, fixed.signals, model.record,
    )  # fmt: skip
    members = {"model.json": json.dumps(_SCHEMA.dump_python(document, mode="json"), indent=1).encode()}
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
        or any(abs(tap.delay) > MAX_DELAY or not 0 <= tap.power <= MAX_POWER for tap in taps)
        or any(neuron.layer < 1 or neuron.index < 0 for neuron in neurons)
        or (len(neurons) == 2 and neurons[0].layer <= neurons[1].layer)
    ):
        raise ValueError(f"the link {link_name(link)} is impossible")


def _model(document: _Document, excerpt: Excerpt) -> Predistorter:
    links = {(entry.target, entry.source): entry for entry in document.links}
    formats = {link_name(link): entry.format for link, entry in links.items()}
    network = Network({link: e.weight for link, e in links.items()}, document.residual, document.tabulated)
    for link in links:
        _check_link(link)
    if len(network.trimmed().weights) != len(links):
        raise ValueError("a neuron is not connected")
    if any(max(abs(f.integer), abs(f.fraction)) > 48 for f in (*formats.values(), *document.signal_formats.values())):
        raise ValueError("a word length is impossible")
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
        FixedPoint(tuned, formats, document.signal_formats), document.record,
    )  # fmt: skip


def _simulated_level(document: _Document, pa_in: Complex) -> float:
    """Format 1 kept no wanted signal. Its figures were for the captured input, scaled from the limit to the clamp."""
    if not (document.clamp and document.limit and document.record.prediction):
        return 1.0
    return document.clamp / max(document.limit, float(np.abs(pa_in).max()) / document.lsb)


def _members(path: Path) -> dict[str, bytes]:
    names = ["model.json", *(f"{name}.c128" for name in Excerpt.__dataclass_fields__)]
    with zipfile.ZipFile(path) as archive:
        present = [archive.getinfo(name) for name in names if name in archive.namelist()]
        if any(member.file_size > MAX_MEMBER_BYTES for member in present):
            raise ValueError(f"a part of it would expand past {MAX_MEMBER_BYTES >> 20} MiB")
        return {member.filename: archive.open(member).read(member.file_size + 1) for member in present}


def load_model(path: Path | str) -> Predistorter:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Make one with `dpdgen train`.")
    try:
        members = _members(path)
        text = members.pop("model.json")
        header = json.loads(text)
        if header["format"] != FORMAT:
            raise ValueError("it is of another format")
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {header['format_version']}, and this dpdgen reads up to "
                f"{FORMAT_VERSION}. Install a newer dpdgen."
            )
        signals = {name.removesuffix(".c128"): np.frombuffer(data, "<c16") for name, data in members.items()}
        document = _SCHEMA.validate_python(header)
        if document.format_version == 1:
            signals["wanted"] = signals["pa_in"] * _simulated_level(document, signals["pa_in"])
        return _model(document, Excerpt(**signals))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except _DAMAGE as error:
        cause = str(error)
    raise InputError(f"{path} is damaged or is not a dpdgen model ({cause}). Train or copy it again.")
