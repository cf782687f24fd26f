"""`dpdgen inspect`."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dpdgen import files
from dpdgen.api import arguments
from dpdgen.arrays import Real
from dpdgen.captures.amplifier_fit import fitting_rows
from dpdgen.captures.conditioning import CheckedCapture
from dpdgen.captures.loading import examine
from dpdgen.options import takes
from dpdgen.signals.metrics import Aclr, Spectrum, decibels, papr_db, resolved_aclr

_ACLR_SAMPLES = 1 << 18  # enough for the narrowest carrier, and it bounds the time on a long capture


@dataclass(frozen=True, eq=False)
class Inspection(CheckedCapture):
    """What a capture shows, and whether it is fit to train on."""

    @property
    def usable(self) -> bool:
        return not any(finding.is_fatal for finding in self.findings)

    @property
    def verdict(self) -> str:
        if not self.usable:
            return "Not fit to train on. " + " ".join(f.message for f in self.findings if f.is_fatal)
        figures = self.figures
        facts = (
            f"The peaks {'compress' if figures.compression_db >= 0 else 'expand'} by "
            f"{abs(figures.compression_db):.1f} dB, and distortion is at {figures.nonlinear_db:.0f} dB "
            f"over a noise floor of {figures.noise_floor_db:.0f} dB."
        )
        sentences = [f"Fit to train on{', with care' * bool(self.findings)}.", *(self.capture.warnings or [facts])]
        if self.capture.channel.has_adjacent_channels and self.output_aclr is None:
            sentences.append("The record is too short to tell the carrier from its neighbours, so it has no ACLR.")
        return " ".join(sentences)

    @property
    def transfer(self) -> tuple[Real, Real, Real]:
        """Points for AM/AM and AM/PM: input amplitude, output amplitude, and phase shift in degrees."""
        shown = fitting_rows(self.figures.pa_in, np.arange(len(self.figures.pa_in)))
        x, y = self.figures.pa_in[shown], self.figures.pa_out[shown]
        return np.abs(x), np.abs(y), np.angle(y * np.conj(self.capture.gain * x), deg=True)

    @property
    def spectra(self) -> dict[str, Spectrum]:
        return {"input": self.figures.input_spectrum, "output": self.figures.output_spectrum}

    @cached_property
    def output_aclr(self) -> Aclr | None:
        """On the first capture's longest stretch. None where that is too short, or lacks the adjacent channels."""
        channel, stretch = self.capture.channel, (self.capture.first or self.capture.train).longest_stretch()
        if len(stretch) > _ACLR_SAMPLES:
            start = min(int(stretch.active.argmax()), len(stretch) - _ACLR_SAMPLES)
            stretch = stretch.part(start, start + _ACLR_SAMPLES)
        return (
            resolved_aclr(stretch.pa_out, channel) if channel.has_adjacent_channels and stretch.pa_out.any() else None
        )

    def summary(self) -> dict[str, Any]:
        """The result as plain values, for JSON."""
        capture, figures, leakage = self.capture, self.figures, self.output_aclr
        return {
            "samples": self.samples,
            "sample_rate_hz": capture.channel.sample_rate_hz,
            "bandwidth_hz": capture.channel.bandwidth_hz,
            "centre_hz": capture.channel.centre_hz,
            "delay_samples": capture.delay_samples,
            "frequency_offset_hz": capture.frequency_offset_hz,
            "dc_offset_dbc": _level_db(self.receiver.dc),
            "image_db": _level_db(self.receiver.image),
            "transmitter_leakage_dbc": _level_db(self.transmitter.dc),
            "transmitter_image_db": _level_db(self.transmitter.image),
            "shows_modulator": capture.shows_modulator,
            "shows_memory": capture.shows_memory,
            "gain": [capture.gain.real, capture.gain.imag],
            "nmse_db": figures.nmse_db,
            "distortion_db": figures.nonlinear_db,
            "noise_floor_db": figures.noise_floor_db,
            "compression_db": figures.compression_db,
            "papr_db": papr_db(capture.train.pa_in),
            "aclr_db": leakage and leakage._asdict(),
            "splits": {name: len(getattr(capture, name)) for name in ("train", "validation", "test")},
            "corrections": list(capture.corrections),
            "findings": [asdict(finding) for finding in self.findings],
            "usable": self.usable,
            "verdict": self.verdict,
        }

    def plot(self, path: Path | str) -> None:
        """Draw AM/AM, AM/PM and the spectra into a .png, .svg or .pdf file."""
        from dpdgen.captures import plots

        file_format = plots.picture_format(Path(path))
        figure = plots.capture_figure(*self.transfer, self.spectra, self.capture.channel)
        files.write_file(Path(path), plots.encoded(figure, file_format), "picture")


def _level_db(ratio: float) -> float | None:
    return decibels(ratio) if ratio else None


@takes(arguments.Inspect)
def inspect(given: arguments.Inspect) -> Inspection:
    """Say what a capture shows. Unlike `load_capture`, it reports on a bad capture and does not refuse it."""
    inspection = Inspection(**vars(examine(given)))
    if given.plot is not None:
        inspection.plot(given.plot)
    return inspection
