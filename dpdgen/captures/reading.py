"""From `FILE[:VARIABLE]` to samples: picks the reader, then the signal."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.captures.formats import raw
from dpdgen.captures.formats.contents import RATE_NAMES, Contents, as_complex, rate_from
from dpdgen.captures.formats.names import iq_pairs, role
from dpdgen.captures.options import File
from dpdgen.errors import InputError, is_file

Parts = tuple[str, ...]  # the column that is a signal, or its I and Q columns

_READERS = {  # by name, so that only the libraries of the format at hand are imported
    ".npy": "numpy_files.read_npy",
    ".npz": "numpy_files.read_npz",
    ".mat": "matlab.read_mat",
    ".tar": "rohde_schwarz.read_iq_tar",
    ".wv": "rohde_schwarz.read_wv",
    **dict.fromkeys((".sigmf", ".sigmf-meta", ".sigmf-data"), "sigmf_files.read_sigmf"),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".prn"), "text.read_text"),
}
_LOWEST_MID_SCALE = 32  # of a 6-bit converter
_SHORTEST_GUESS = 256  # shorter vectors beside long ones are filter taps and the like


@dataclass(frozen=True, eq=False)
class Recording:
    """One signal as a file holds it. `is_real` means that it has no Q part. `notes` say how it was read."""

    samples: Complex
    name: str = ""
    sample_rate_hz: float | None = None
    bandwidth_hz: float | None = None
    span_hz: float | None = None
    is_real: bool = False
    notes: tuple[str, ...] = ()


def read_waveform(spec: File, *, allow_real: bool = False) -> Recording:
    """Read `FILE`, `FILE:VARIABLE`, `FILE:I,Q`, `FILE:SAMPLE_TYPE` or `I_FILE+Q_FILE`."""
    spec = os.fspath(spec)
    halves = spec.split("+")
    if len(halves) == 2 and not os.path.lexists(split_spec(spec)[0]) and os.path.lexists(split_spec(halves[0])[0]):
        i, q = (read_waveform(half, allow_real=True) for half in halves)
        if not (i.is_real and q.is_real and len(i.samples) == len(q.samples)):
            raise InputError(f"{i.name} and {q.name} must each hold one real column of the same length.")
        return centred(replace(i, samples=as_complex(i.samples.real, q.samples.real), name=spec, is_real=False))
    path, choice = split_spec(spec)
    with reading(path):
        contents = _contents(path, choice)
        parts = _chosen(contents, choice) if choice and not raw.is_datatype(choice) else None
        if parts is None:
            signals = _signals(contents, wanted=1)
            if len(signals) != 1:
                raise InputError(f"{_listing(contents)} Choose one signal, as in {_example(path, contents)}.")
            (parts,) = signals
        recording = _recording(contents, parts, spec)
        if recording.is_real and not allow_real:
            raise InputError(
                f"{_listing(contents)} The signal is real, but I and Q are needed: a complex vector, two "
                "columns as in FILE:0,1, or two files as in I_FILE+Q_FILE."
            )
        return recording


def read_pair(path: Path) -> tuple[Recording, Recording]:
    """The amplifier's input and output from one file: by their names, or as two channels in that order."""
    with reading(path):
        contents = _contents(path, "")
        signals = _signals(contents, wanted=2)
        sides = {role(stem): parts for parts, stem in signals.items()}
        if len(signals) == 2 and set(sides) == {"input", "output"}:
            chosen = [sides["input"], sides["output"]]
        elif len(signals) == 2 and len({_matrix(parts[0]) or parts for parts in signals}) == 1:
            chosen = list(signals)
        else:
            raise InputError(
                f"{_listing(contents)} Say which is the amplifier's input and which its output, with "
                f"`pa_in` and `pa_out`, as in `pa_in` {_example(path, contents)}."
            )
        pa_in, pa_out = (_recording(contents, parts, f"{path}:{','.join(parts)}") for parts in chosen)
        return pa_in, pa_out


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is read into one message that names it."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"Cannot read {path}: it is not valid JSON ({error}). Repair it there.") from error
    except Exception as error:  # the parsing libraries raise nearly every type on a damaged file
        if isinstance(error, OSError) and error.errno and error.filename:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        detail = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"Cannot read {path}: it is damaged, cut short or not what its name says "
            f"({' '.join(detail.split())[:200] or type(error).__name__}). Copy or export it again."
        ) from error


def split_spec(spec: str) -> tuple[Path, str]:
    """The longest part before a colon that exists is the file, which leaves drive letters alone."""
    for end in (len(spec), *reversed([match.start() for match in re.finditer(":", spec)])):
        if os.path.lexists(spec[:end]):
            return Path(spec[:end]), spec[end + 1 :]
    return Path(spec), ""


def _contents(path: Path, choice: str) -> Contents:
    if not is_file(path):
        raise InputError(f"{'it is not a file' if path.exists() else 'there is no such file'}. Check the path.")
    if path.stat().st_size == 0:
        raise InputError("it is empty. Copy or export it again.")
    suffix = path.suffix.lower()
    if raw.is_datatype(choice) or suffix in raw.DATATYPE_OF_SUFFIX:
        return raw.read_raw(path, choice or raw.DATATYPE_OF_SUFFIX[suffix])
    if suffix not in _READERS:
        raise InputError(
            f"its name does not tell its format. Known endings: {' '.join([*_READERS, *raw.DATATYPE_OF_SUFFIX])}. "
            f"For raw samples add the type and byte order, as in {path.name}:cf32_le or {path.name}:ci16_be. "
            "Rename text to end in .txt, and save a workbook as CSV."
        )
    module, function = _READERS[suffix].split(".")
    contents: Contents = getattr(import_module(f"dpdgen.captures.formats.{module}"), function)(path)
    if contents.number("xdomain") == 1:
        raise InputError("it holds a spectrum (XDomain is 1). Export a time recording instead.")
    return contents


def _matrix(name: str) -> str | None:
    """What the names of all columns of one matrix start with."""
    match = re.fullmatch(r"(.*\[)\d+\]", name)
    return match[1] if match else None


def _signals(contents: Contents, wanted: int) -> dict[Parts, str]:
    """What may be a signal, each with the name that tells its role."""
    longest = max((column.length for column in contents.columns.values()), default=0)
    columns = {
        name: column
        for name, column in contents.columns.items()
        if name not in contents.counters and column.length >= min(longest, _SHORTEST_GUESS)
    }
    signals: dict[Parts, str] = {(name,): name for name, column in columns.items() if column.is_complex}
    real = [name for name, column in columns.items() if not column.is_complex]
    signals.update(iq_pairs(real).items())
    matrices: dict[str | None, list[str]] = {}
    for name in real:
        matrices.setdefault(_matrix(name), []).append(name)
    signals |= {tuple(names): matrix for matrix, names in matrices.items() if matrix and len(names) == 2}
    if len(signals) < wanted:
        used = {name for parts in signals for name in parts}
        signals |= {(name,): name for name in real if name not in used}
    return signals


def _chosen(contents: Contents, choice: str) -> Parts:
    choice = re.sub(r"\(:,\s*(\d+)\)", lambda match: f"[{int(match[1]) - 1}]", choice)  # MATLAB's spelling
    names = list(contents.columns)
    by_spelling = {str(order): name for order, name in enumerate(names)} | {name.lower(): name for name in names}
    by_spelling |= {name: name for name in names}
    if choice not in by_spelling:
        for parts, stem in _signals(contents, wanted=0).items():
            if stem.strip(" _.[").lower() == choice.lower():
                return parts
    spelled = [part.strip() for part in choice.split(",")]
    found = [by_spelling.get(part, by_spelling.get(part.lower())) for part in spelled]
    parts = tuple(name for name in found if name is not None)
    kinds = [(contents.columns[name].length, contents.columns[name].is_complex) for name in parts]
    if len(set(parts)) != len(spelled) or (len(parts) > 1 and kinds != [(kinds[0][0], False)] * 2):
        raise InputError(f"{choice!r} is neither one of its vectors nor two real ones. {_listing(contents, 'It')}")
    return parts


def _listing(contents: Contents, subject: str = "it") -> str:
    described = [
        f"{name or 'a vector'} ({column.length} {'complex' if column.is_complex else 'real'})"
        for name, column in contents.columns.items()
    ]
    if not described:
        return f"{subject} holds no vector of numbers."
    listed = ", ".join(described[:30]) + (", ..." if len(described) > 30 else "")
    return f"{subject} holds {''.join(filter(str.isprintable, listed))}."


def _example(path: Path, contents: Contents) -> str:
    names = [parts for parts in _signals(contents, wanted=0) if all(parts)]
    real = [name for name in contents.columns if name and name not in contents.counters]
    choice = ",".join(names[0] if names else real[:2]) or "VARIABLE"
    return repr(f"{path.name}:{choice}")


def _recording(contents: Contents, parts: Parts, name: str) -> Recording:
    columns = [contents.columns[part] for part in parts]
    values = [column.load() for column in columns]
    samples = as_complex(*values) if len(parts) == 2 else np.ascontiguousarray(values[0], complex)
    check_finite(samples, "it")
    interval = contents.number("xdelta")
    rate = rate_from(interval) if interval else contents.number(*RATE_NAMES)
    if rate is not None and not (math.isfinite(rate) and rate > 0):
        raise InputError(f"it states a sample rate of {rate:g} Hz. Repair that entry.")
    low, high = contents.number("freqvalidmin"), contents.number("freqvalidmax")
    span = high - low if low is not None and high is not None and high > low else None
    is_real = len(parts) == 1 and not columns[0].is_complex
    return centred(Recording(samples, name, rate, contents.number("bandwidthhz", "bandwidth"), span, is_real))


def centred(recording: Recording) -> Recording:
    """Offset-binary counts are whole, never negative, and swing about a power of two in both I and Q."""
    samples = recording.samples
    if not len(samples) or min(samples.real.min(), samples.imag.min()) < 0 or np.any(samples != np.round(samples)):
        return recording
    mean = samples.mean()
    middle = 2.0 ** np.round(np.log2(max(float(mean.real), _LOWEST_MID_SCALE)))
    if abs(mean / middle - (1 + 1j)) > 0.1 or max(samples.real.max(), samples.imag.max()) > 2 * middle:
        return recording
    note = f"{recording.name} holds offset-binary counts; removed their mid-scale of {middle:,.0f}."
    return replace(recording, samples=samples - middle * (1 + 1j), notes=(note,))


def check_finite(samples: Complex, name: str) -> None:
    wrong = ~np.isfinite(samples)
    if wrong.any():
        raise InputError(
            f"{name} holds NaN or infinite values, {wrong.sum()} in all, the first at sample {wrong.argmax()}. "
            "Capture or export it again."
        )
