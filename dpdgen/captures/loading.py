"""From the files that a user names to a `Capture`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dpdgen.captures.alignment import is_same_rate
from dpdgen.captures.capture import Capture
from dpdgen.captures.conditioning import CheckedCapture, Pair, condition
from dpdgen.captures.limits import MAX_SAMPLES
from dpdgen.captures.opendpd import read_folder
from dpdgen.captures.options import CaptureOptions, LoadOptions, Signal
from dpdgen.captures.reading import Recording, centred, check_finite, read_pair, read_waveform
from dpdgen.captures.simulated import simulated_pair
from dpdgen.errors import InputError
from dpdgen.options import takes
from dpdgen.progress import step

_LOWEST_RATE = 10_000  # a file's smaller number is more likely in MHz or GHz than in Hz


@takes(LoadOptions)
def load_capture(options: LoadOptions) -> Capture:
    """Read, align and split a capture. `pa_in` and `pa_out` may be files or arrays, and rates are in Hz."""
    examined = examine(options)
    return examined.accepted() if options.check else examined.capture


def examine(options: CaptureOptions) -> CheckedCapture:
    """The same, but what the checks find is returned and not raised."""
    data, aligning = options.data, options.align
    if options.select(CaptureOptions).given().keys() <= {"default_sample_rate"}:
        demo = condition([_with_rates(simulated_pair(), None, None, None)], "simulated wideband amplifier")
        return replace(demo, capture=replace(demo.capture, is_demo=True))
    paths = [data] if isinstance(data, str | os.PathLike) else list(data or ())
    inputs, outputs = _listed(options.pa_in), _listed(options.pa_out)
    if paths and (inputs or outputs):
        raise InputError("Give either `data`, or `pa_in` and `pa_out`, but not both.")
    if not (paths or inputs or outputs):
        raise InputError(
            "No capture is named. Give `data`, or `pa_in` and `pa_out`; for the simulated amplifier, give no capture "
            "option at all."
        )
    if bool(inputs) != bool(outputs) or len(inputs) not in (1, len(outputs)):
        raise InputError("Give one `pa_in` for each `pa_out`, or one for all of them.")

    pairs: list[Pair] = []
    carriers = 1
    with step("Reading the capture"):
        for path in map(Path, paths):
            if path.is_dir():
                folder = read_folder(path)
                pairs, carriers = pairs + folder.pairs, folder.carriers
            else:
                pairs.append(read_pair(path))
        read = [_recording(signal, "pa_in") for signal in inputs]
        pairs += [(read[k % len(read)], _recording(signal, "pa_out")) for k, signal in enumerate(outputs)]
    source = ", ".join(os.fspath(path) for path in paths) or ", ".join(f"{x.name} to {y.name}" for x, y in pairs)

    rates, through = (options.sample_rate, options.out_sample_rate), None
    pairs = [_with_rates(pair, *rates, options.default_sample_rate) for pair in pairs]
    if (bypassed := options.through) is not None:
        if not aligning:
            raise InputError("`through` changes the output's samples, which `align=False` forbids. Leave one out.")
        through = _recording(bypassed, "through")
        rate = _rate(through, "`out_sample_rate`", rates[1], pairs[0][0].sample_rate_hz)
        through = replace(through, sample_rate_hz=rate or pairs[0][1].sample_rate_hz)
    if (bandwidth := options.bandwidth) is not None:
        pairs = [(replace(x, bandwidth_hz=bandwidth), replace(y, bandwidth_hz=bandwidth)) for x, y in pairs]
    stated_carriers = options.carriers
    return condition(
        pairs,
        source,
        through=through,
        aligning=aligning,
        are_splits=len(paths) == 1 and Path(paths[0]).is_dir(),
        carriers=carriers if stated_carriers is None else stated_carriers,
    )


def _listed(signals: Signal | Sequence[Signal] | None) -> list[Signal]:
    if isinstance(signals, str | os.PathLike | np.ndarray):
        return [signals]
    return list(signals or ())


def _recording(signal: Signal, name: str) -> Recording:
    if isinstance(signal, str | os.PathLike):
        return read_waveform(signal, allow_real=name != "pa_in")
    if np.ndim(signal) != 1 or len(signal) > MAX_SAMPLES:
        raise InputError(f"{name} must be a file name, or one vector of at most {MAX_SAMPLES:,} samples.")
    check_finite(signal, name)
    return centred(Recording(np.asarray(signal, complex), name, is_real=not np.iscomplexobj(signal)))


def _with_rates(pair: Pair, sample_rate: float | None, out_sample_rate: float | None, default: float | None) -> Pair:
    """Options fill in what the files do not say, and may not contradict them."""
    x, y = pair
    rate = _rate(x, "`sample_rate`", sample_rate, sample_rate or default)
    out_rate = _rate(y, "`out_sample_rate`", out_sample_rate, rate)
    rate = rate or (None if out_sample_rate else out_rate) or default
    if rate is None:
        raise InputError(f"{x.name} does not state its sample rate. Give it in Hz with `sample_rate`.")
    return replace(x, sample_rate_hz=rate), replace(y, sample_rate_hz=out_rate or rate)


def _rate(recording: Recording, option: str, given: float | None, likely: float | None) -> float | None:
    """A file does not name its unit. A small number counts only as a known rate in Hz, kHz, MHz or GHz."""
    if given is not None and not 0 < given < np.inf:
        raise InputError(f"{option} is {given:g}; it must be a rate in Hz, above zero.")
    stated, known = recording.sample_rate_hz, given or likely
    if stated is None:
        return given
    if known and any(is_same_rate(stated * unit, known) for unit in (1, 1e3, 1e6, 1e9)):
        return known
    if given:
        raise InputError(
            f"{recording.name} states a sample rate of {stated:.9g} Hz, but {option} is {given:.9g} Hz. "
            "Leave the option out, or repair the file."
        )
    if stated < _LOWEST_RATE:
        raise InputError(
            f"{recording.name} states a sample rate of {stated:.9g}, which is hardly in Hz. Is it in MHz? "
            f"Give the rate in Hz, as in {option} {stated:.9g}e6."
        )
    return stated
