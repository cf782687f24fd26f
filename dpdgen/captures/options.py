"""The options that name a capture, and say what its files do not."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from dpdgen.options import Option, Options

if TYPE_CHECKING:
    from dpdgen.arrays import Complex

type File = str | os.PathLike[str]
type Signal = File | Complex


@dataclass(frozen=True)
class CaptureOptions(Options):
    data: Annotated[
        File | Sequence[File] | None,
        Option(
            "Folders in OpenDPD's layout, or files with both signals. Without any option, a simulated PA.",
            positional=True,
            repeatable=True,
        ),
    ] = None
    _: KW_ONLY
    pa_in: Annotated[
        Signal | Sequence[Signal] | None,
        Option("The PA's input. One may serve several outputs.", "FILE[:VARIABLE]", repeatable=True),
    ] = None
    pa_out: Annotated[
        Signal | Sequence[Signal] | None,
        Option("The PA's output. Several make several captures.", "FILE[:VARIABLE]", repeatable=True),
    ] = None
    through: Annotated[
        Signal | None, Option("The receiver's recording of the first input, with the PA bypassed.", "FILE")
    ] = None
    sample_rate: Annotated[float | None, Option("The sample rate, where the files do not state it.", "HZ")] = None
    default_sample_rate: Annotated[
        float | None, Option("The sample rate to assume if nothing else states one.", hidden=True)
    ] = None
    out_sample_rate: Annotated[float | None, Option("The output's sample rate, if it differs.", "HZ")] = None
    bandwidth: Annotated[float | None, Option("The width of all carriers. By default it is measured.", "HZ")] = None
    carriers: Annotated[int | None, Option("How many equal carriers fill the bandwidth.")] = None
    align: Annotated[bool, Option("Without alignment, the samples stay as they were read.")] = True


@dataclass(frozen=True, kw_only=True)
class LoadOptions(CaptureOptions):
    check: Annotated[bool, Option("Whether to refuse a capture that would give a wrong predistorter.")] = True
