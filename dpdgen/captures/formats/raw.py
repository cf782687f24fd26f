"""Interleaved binary samples, on their own or inside another format. Integers stay converter counts."""

import re
import tarfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpdgen.captures.formats.contents import Contents, as_complex
from dpdgen.captures.limits import MAX_COLUMNS, check_size
from dpdgen.errors import InputError

DATATYPE_OF_SUFFIX = {
    **dict.fromkeys((".cf32", ".fc32", ".cfile", ".iqw"), "cf32_le"),
    **dict.fromkeys((".ci16", ".cs16", ".sc16"), "ci16_le"),
}
_DATATYPE = re.compile(r"([cr])(?:([iu])8(?:_[lb]e)?|(f32|f64|[iu]16|[iu]32)_([lb])e)")
_MAX_DESCRIPTION_BYTES = 1 << 26


@dataclass(frozen=True)
class Extent:
    """Some bytes of a file."""

    path: Path
    offset: int
    size: int

    @classmethod
    def whole(cls, path: Path) -> Extent:
        return cls(path, 0, path.stat().st_size)

    def part(self, offset: int, size: int) -> Extent:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise InputError("it is shorter than its header says. Copy or export it again.")
        return Extent(self.path, self.offset + offset, size)

    def read(self) -> bytes:
        check_size(0, self.size)
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)

    def description(self) -> bytes:
        if self.size > _MAX_DESCRIPTION_BYTES:
            raise InputError(f"its description is {self.size:,} bytes long, far more than any capture needs.")
        return self.read()


@dataclass(frozen=True)
class Encoding:
    """Channels are interleaved sample by sample."""

    part: np.dtype[Any]
    is_complex: bool = True
    channels: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.channels <= MAX_COLUMNS:
            raise InputError(f"it states {self.channels} channels; 1 to {MAX_COLUMNS} are supported.")

    @property
    def sample_bytes(self) -> int:
        return self.part.itemsize * (1 + self.is_complex) * self.channels

    def shape(self, size: int) -> tuple[int, int]:
        samples, spare = divmod(size, self.sample_bytes)
        if spare:
            raise InputError(
                f"{size:,} bytes are no whole number of {self.sample_bytes}-byte samples. "
                "Check the sample type, and that the file is complete."
            )
        check_size(samples)
        return samples, self.channels

    def decode(self, data: bytes) -> NDArray[Any]:
        values: NDArray[Any] = np.frombuffer(data, self.part)
        if self.part.kind == "u":  # offset binary
            values = values - 2.0 ** (8 * self.part.itemsize - 1)
        return as_complex(values[::2], values[1::2]) if self.is_complex else values.astype(float)


def is_datatype(text: str) -> bool:
    return _DATATYPE.fullmatch(text) is not None


def encoding(datatype: str, channels: int = 1) -> Encoding:
    """From SigMF's name for a sample type, such as ci16_le."""
    match = _DATATYPE.fullmatch(datatype)
    if not match:
        raise InputError(f"{datatype!r} is no sample type with a byte order, such as cf32_le or ci16_be.")
    domain, byte_kind, wide, order = match.groups()
    code = f"{byte_kind}1" if byte_kind else f"{'<' if order == 'l' else '>'}{wide[0]}{int(wide[1:]) // 8}"
    return Encoding(np.dtype(code), domain == "c", channels)


def read_raw(path: Path, datatype: str) -> Contents:
    contents, coding, data = Contents(), encoding(datatype), Extent.whole(path)
    contents.add_array("", coding.shape(data.size), coding.is_complex, lambda: coding.decode(data.read()))
    return contents


def tar_members(path: Path) -> dict[str, Extent]:
    """Where each plain file of an uncompressed tar lies. Nothing is unpacked."""
    try:
        with tarfile.open(path, "r:") as archive:
            members = [member for member in islice(archive, 1000) if member.isfile() and not member.issparse()]
    except tarfile.TarError as error:
        raise InputError(f"it is not a complete, uncompressed tar archive ({error}). Export it again.") from error
    whole = Extent.whole(path)
    return {Path(member.name).name: whole.part(member.offset_data, member.size) for member in members}


def only_member(members: dict[str, Extent], suffix: str) -> str:
    names = [name for name in members if name.lower().endswith(suffix) and not name.startswith("._")]
    if len(names) != 1:
        raise InputError(f"the archive must hold exactly one {suffix} file, but holds {len(names)}.")
    return names[0]
