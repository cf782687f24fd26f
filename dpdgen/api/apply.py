"""`dpdgen apply`."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dpdgen.api import arguments
from dpdgen.api.load import loaded
from dpdgen.arrays import Complex
from dpdgen.captures.alignment import is_same_rate
from dpdgen.captures.reading import Recording, read_waveform, split_spec
from dpdgen.captures.writing import check_waveform_path, waveform_files, write_waveform
from dpdgen.errors import InputError, path_errors
from dpdgen.files import refuse_overwriting
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.evaluation import evaluate
from dpdgen.models.predistorter import FULL_SCALE, Predistorter
from dpdgen.options import takes
from dpdgen.progress import step

_QUIET_DB = -40.0  # of the peak; rounding to 16 bits is then only about 50 dB below the signal


@path_errors()
def predistort(
    model: Predistorter | Path | str, wanted: Complex, engine: str = "fixed", *, loop: bool = False
) -> Complex:
    """The PA input for a wanted waveform: of the same length, aligned with it, and in the same units.

    Silence surrounds the waveform, unless it is a `loop`, whose end leads into its start, and in which any slow
    envelopes have settled.
    """
    if engine not in ("fixed", "float"):
        raise InputError(f"`engine` must be fixed or float, not {engine!r}.")
    wanted = np.asarray(wanted)
    if wanted.ndim != 1 or not np.issubdtype(wanted.dtype, np.number) or not np.isfinite(wanted).all():
        raise InputError(f"The waveform must be one vector of finite complex samples; its shape is {wanted.shape}.")
    model = loaded(model)
    with step(f"Predistorting {len(wanted):,} samples"):
        return evaluate_fixed(model, wanted, loop=loop) if engine == "fixed" else evaluate(model, wanted, loop)


@dataclass(frozen=True)
class Applied:
    """`clamped` counts the samples that lay above the trained amplitude."""

    samples: int
    clamped: int
    warnings: tuple[str, ...]


@takes(arguments.Apply)
def apply(given: arguments.Apply) -> Applied:
    """Predistort the waveform in one file, and write the PA input to another."""
    model, wanted, out = loaded(given.model), given.wanted, given.out
    check_waveform_path(out)
    specs = os.fspath(wanted), *os.fspath(wanted).split("+")  # it may be I_FILE+Q_FILE
    sources = [file for spec in specs for file in waveform_files(split_spec(spec)[0])]
    refuse_overwriting(sources, waveform_files(Path(out)))
    with step("Reading the waveform"):
        recording, rate = read_waveform(wanted), model.channel.sample_rate_hz
    if recording.sample_rate_hz and not is_same_rate(recording.sample_rate_hz, rate):
        raise InputError(
            f"{recording.name} is sampled at {recording.sample_rate_hz:.9g} Hz, but the model works at {rate:.9g} Hz. "
            "Resample the waveform, or train at its rate."
        )
    applied = _levels(model, recording)
    pa_in = predistort(model, recording.samples, given.engine, loop=given.loop)
    with step("Writing the waveform"):
        write_waveform(out, pa_in, rate, peak=(model.limit or FULL_SCALE) * model.lsb)
    return applied


def _levels(model: Predistorter, recording: Recording) -> Applied:
    """A file does not say whether it is in the capture's units, so its level is the only sign."""
    wanted = recording.samples
    level, trained = np.abs(wanted), (model.clamp or FULL_SCALE) * model.lsb
    clamped = int(np.count_nonzero(level > trained + model.lsb)) if model.clamp else 0
    peak = float(level.max())
    scale = f"It peaks at {peak:.4g}, and the model was trained up to {trained:.4g}, in the units of the PA input."
    warnings = list(recording.notes)
    if clamped:
        warnings.append(f"{clamped:,} samples were clamped, which distorts the waveform. {scale} Lower its level.")
    if 0 < peak < trained * 10 ** (_QUIET_DB / 20):
        warnings.append(f"The waveform is very quiet, so 16 bits round it coarsely. {scale} Check its units.")
    return Applied(len(wanted), clamped, tuple(warnings))
