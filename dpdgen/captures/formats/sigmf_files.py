"""SigMF recordings: a pair of files, or the same pair in a .sigmf archive.

The sigmf library reads and writes the description. The samples are located and decoded as raw ones are, since the
library would round them to single precision, and would unpack an archive of any size.
"""

from pathlib import Path
from typing import Any

import sigmf
from numpy.typing import NDArray
from sigmf.hashing import calculate_sha512

from dpdgen.arrays import Complex
from dpdgen.captures.formats.contents import RATE, Contents
from dpdgen.captures.formats.raw import Extent, encoding, only_member, tar_members
from dpdgen.errors import InputError, is_file

META, DATA = sigmf.SIGMF_METADATA_EXT, sigmf.SIGMF_DATASET_EXT


def read_sigmf(path: Path) -> Contents:
    members = tar_members(path) if path.suffix.lower() == sigmf.SIGMF_ARCHIVE_EXT else {}
    stem = only_member(members, META).removesuffix(META) if members else path.stem

    def find(name: str) -> Extent:
        if not (name in members if members else is_file(path.with_name(name))):
            raise InputError(f"{name} is missing. A SigMF recording needs both of its files in one folder.")
        return members.get(name) or Extent.whole(path.with_name(name))

    recording = sigmf.SigMFFile(find(stem + META).description())
    stated, captures = recording.get_global_info(), recording.get_captures() or []
    coding = encoding(stated[sigmf.DATATYPE_KEY], int(recording.num_channels))
    if len({capture.get(sigmf.FREQUENCY_KEY) for capture in captures} - {None}) > 1:
        raise InputError("the receiver was retuned during it. Save the part at one frequency.")
    data = find(Path(stated.get(sigmf.DATASET_KEY, stem + DATA)).name)
    recording.data_size_bytes = data.size
    bounds = [(0, data.size - int(stated.get(sigmf.TRAILING_BYTES_KEY, 0)))]
    if any(capture.get(sigmf.HEADER_BYTES_KEY) for capture in captures):
        bounds = [recording.get_capture_byte_boundaries(index) for index in range(len(captures))]
    pieces = [data.part(start, stop - start) for start, stop in bounds]

    def load() -> NDArray[Any]:
        digest = stated.get(sigmf.SHA512_KEY)
        if digest and calculate_sha512(data.path, offset=data.offset, size=data.size) != digest.lower():
            raise InputError("the samples do not match the SHA-512 in its description. Copy both files again.")
        return coding.decode(b"".join(piece.read() for piece in pieces))

    contents = Contents()
    contents.add_array("", coding.shape(sum(piece.size for piece in pieces)), coding.is_complex, load)
    if stated.get(sigmf.SAMPLE_RATE_KEY) is not None:
        contents.add_number(RATE, float(recording.sample_rate))
    return contents


def sigmf_pair(samples: Complex, sample_rate_hz: float | None) -> dict[str, bytes]:
    """The contents of both files, by suffix."""
    recording = sigmf.fromarray(samples.astype("<c8"))
    recording.recorder = "dpdgen"
    if sample_rate_hz:
        recording.sample_rate = sample_rate_hz
    return {DATA: recording.data_buffer.getvalue(), META: recording.dumps().encode()}
