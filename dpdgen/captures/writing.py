"""Waveform files, in the format that the name's ending asks for."""

import io
from pathlib import Path

import numpy as np

from dpdgen import files
from dpdgen.arrays import Complex
from dpdgen.captures.formats.rohde_schwarz import FULL_SCALE, wv_file
from dpdgen.captures.options import File
from dpdgen.errors import InputError

_SIGMF = (".sigmf-meta", ".sigmf-data")
_SUFFIXES = (".npy", ".mat", ".csv", *_SIGMF, ".wv")
_KIND = "waveform"


def check_waveform_path(path: File) -> None:
    """Refuse now what `write_waveform` would refuse, before long work is spent on it."""
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot tell which format {path} should have. End it with {', '.join(_SUFFIXES)}.")
    for target in waveform_files(path):
        files.check_file(target, _KIND)


def waveform_files(path: Path) -> list[Path]:
    return [path.with_suffix(suffix) for suffix in _SIGMF] if path.suffix.lower() in _SIGMF else [path]


def write_waveform(
    path: File, samples: Complex, sample_rate: float | None = None, *, peak: float | None = None
) -> None:
    """Write `samples` in their own units.

    A .wv holds 16-bit integers. Give as `peak` the largest magnitude that any waveform for this amplifier
    may have, so that all of them get the same scale.
    """
    path, samples = Path(path), np.asarray(samples, complex)
    check_waveform_path(path)
    suffix, buffer = path.suffix.lower(), io.BytesIO()
    if suffix in _SIGMF:
        from dpdgen.captures.formats.sigmf_files import sigmf_pair

        for part, data in sigmf_pair(samples, sample_rate).items():
            files.write_file(path.with_suffix(part), data, _KIND)
        return
    if suffix == ".npy":
        np.save(buffer, samples)
    elif suffix == ".mat":
        from scipy.io import savemat

        savemat(buffer, {"iq": samples} | ({"fs": sample_rate} if sample_rate else {}), oned_as="column")
    elif suffix == ".csv":
        buffer.write(csv_file(samples))
    elif not sample_rate:
        raise InputError("A .wv file states its sample rate, and none is known. Give `sample_rate`.")
    else:
        buffer.write(wv_file(samples, sample_rate, _full_scale(peak or float(np.abs(samples).max()))))
    files.write_file(path, buffer.getvalue(), _KIND)


def csv_file(samples: Complex) -> bytes:
    """Nine digits: exact for single precision and for counts."""
    parts = np.ascontiguousarray(samples, complex).view(float)
    blocks = (parts[at : at + 200_000].tolist() for at in range(0, len(parts), 200_000))
    return b"".join([b"I,Q\n", *(b"%.9g,%.9g\n" * (len(block) // 2) % tuple(block) for block in blocks)])


def _full_scale(peak: float) -> float:
    """Counts stay counts, and a waveform normalised to 1 keeps its back-off. Any other fills the range."""
    if peak == 0 or 1 / 16 <= peak <= 1 + 1e-5:
        return 1.0
    return FULL_SCALE if FULL_SCALE / 16 <= peak <= FULL_SCALE else peak
