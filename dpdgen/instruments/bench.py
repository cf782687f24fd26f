"""A generator, an amplifier and a receiver, as one `Amplifier`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from dpdgen.arrays import Complex
from dpdgen.captures import checks
from dpdgen.captures.alignment import align
from dpdgen.captures.amplifier_fit import memoryless_basis, solve
from dpdgen.captures.capture import Split
from dpdgen.captures.matching import period
from dpdgen.captures.receiver import static_impairments
from dpdgen.errors import CheckError, InputError
from dpdgen.instruments.generators import GENERATORS
from dpdgen.instruments.journal import Acquisition, Journal
from dpdgen.instruments.levels import Levels
from dpdgen.instruments.link import InstrumentError, Link
from dpdgen.instruments.receivers import MARGIN, RECEIVERS
from dpdgen.instruments.settings import MIN_SAMPLES, BenchSettings
from dpdgen.progress import step
from dpdgen.signals.metrics import least_squares_gain, power_db
from dpdgen.signals.timing import delay_between, shifted
from dpdgen.signals.waveforms import Waveform
from dpdgen.stopping import ending_with

_PROBE_DB, _LEAST_DROP_DB = 10, 3  # a compressed amplifier hides some of the step


class RfMayBeOnError(CheckError):
    """The generator could not be made to confirm that RF is off."""


class Observation(NamedTuple):
    """`output` is the amplifier's, aligned with its input; its squared magnitude is in milliwatts.

    It lacks the `ambiguous` DC and image, which may be the receiver's. With `shows_modulator` nothing is ambiguous.
    """

    output: Complex
    readings: dict[str, float]
    ambiguous: Complex | float = 0.0
    shows_modulator: bool = False


def aligned_loop(played: Complex, raw: Acquisition, rate_hz: float) -> tuple[Complex, bool] | None:
    """One whole period of the recording, from the first sample of `played`, and whether it shows the modulator.

    None if it holds no such period.
    """
    aligned, shift, whole = align(played, raw.samples, rate_hz, raw.sample_rate_hz), 0, period(played)
    if aligned is not None and len(aligned.whole) < whole:
        # `align` must guess whether a waveform loops, and a quiet end fools it. Rotated so, the loop needs no join.
        shift = round(aligned.delay_samples) - MARGIN // 2
        aligned = align(np.roll(played, shift), raw.samples, rate_hz, raw.sample_rate_hz)
    if aligned is None or len(aligned.whole) < whole:
        return None
    return np.roll(np.resize(aligned.whole.pa_out, len(played)), -shift), aligned.shows_modulator


class Bench:
    """Plays each input as a loop. RF is on only while the receiver records. Use it inside `connected`."""

    def __init__(self, settings: BenchSettings, training: Waveform, journal: Journal, visa_library: str = "") -> None:
        self.settings, self.training, self.journal = settings, training, journal
        self.levels = Levels.of(settings, training.samples)
        generator, receiver = settings.generator, settings.receiver
        self.generator = GENERATORS[generator.model](
            Link("generator", generator.address, generator.timeout_s, journal.log, visa_library),
            self.levels.tuning,
            generator.port,
        )
        self.receiver = RECEIVERS[receiver.model](
            Link("receiver", receiver.address, receiver.timeout_s, journal.log, visa_library),
            receiver,
            settings.signal.carrier_hz,
            training.channel,
        )
        self.ended_off = False  # whether the generator said so as the bench was left
        self._has_generator = False
        self._curve: Complex | None = None

    @contextmanager
    def connected(self) -> Iterator[None]:
        """However this ends, RF is confirmed off or `RfMayBeOnError` is raised."""
        with ending_with(self._disconnect):
            with step("Setting up the instruments"):
                self.generator.identify()
                self._has_generator = True
                self.generator.switch_off()
                self.receiver.identify()
                for driver in (self.generator, self.receiver):
                    driver.link.write("*CLS")
                self.receiver.set_up()
            yield

    def _disconnect(self) -> None:
        try:
            if self._has_generator:
                self.generator.switch_off()
                self.ended_off = True
        except InstrumentError as error:
            warning = "RF MAY STILL BE ON. SWITCH THE GENERATOR OFF BY HAND NOW."
            self.journal.log(warning)
            raise RfMayBeOnError(f"{warning} Reconnecting did not help: {error}") from error
        finally:
            self._has_generator = False
            self.generator.link.close()
            self.receiver.link.close()

    def calibrate(self) -> None:
        """Start quietly, prove that the analogue gain holds, and fix the timing and phase of all later captures.

        A generator that levels each waveform anew plays the quiet one at the intended power, which is safe.
        It would raise the peaks of a predistorted one, which is not.
        """
        x = self.training.samples
        probe = x * 10 ** (-_PROBE_DB / 20)
        quiet, full = self.observe("probe", probe).output, self.observe("drive", x).output
        if (drop_db := power_db(full) - power_db(quiet)) < _LEAST_DROP_DB:
            for label, played in (("probe", probe), ("drive", x)):
                self.journal.reject(label, played)
            raise CheckError(
                f"Samples {_PROBE_DB} dB lower gave an output only {drop_db:.1f} dB lower. Either the generator levels "
                "each waveform anew (check its ALC), or the PA is far into saturation (lower power_dbm)."
            )
        self._curve = solve(memoryless_basis(x), full)

    def __call__(self, pa_in: Complex) -> Complex:
        return self.observe("learning", pa_in).output

    def observe(self, label: str, pa_in: Complex, with_readings: bool = False) -> Observation:
        """From the journal if this waveform was captured under this label before."""
        played = np.asarray(pa_in, complex)
        if len(played) < MIN_SAMPLES:
            raise InputError(f"The bench plays loops of at least {MIN_SAMPLES:,} samples, not {len(played):,}.")
        with step(f"Capturing ({label})"):
            raw = self.journal.find(label, played) or self.capture(label, played, with_readings)
            clipped = [finding.message for finding in checks.clipping(raw.samples) if finding.is_fatal]
            rate = self.settings.signal.sample_rate_hz
            loop = None if clipped or not raw.samples.any() else aligned_loop(played, raw, rate)
            if loop is None:
                self.journal.reject(label, played)
                raise CheckError(
                    clipped[0] if clipped else
                    "The receiver does not see the waveform that was played. Check the cables, the PA's supply, "
                    "and that both instruments share a frequency reference."
                )  # fmt: skip
            output, shows_modulator = loop
            shows_modulator |= self.settings.learning.correct_modulator
            output = self._in_phase(played, output * 10 ** (self.settings.receiver.loss_from_pa_db / 20))
            found = None if shows_modulator else static_impairments(Split(played, output))[0]
            ambiguous = 0.0 if found is None else found
            return Observation(output - ambiguous, raw.readings, ambiguous, shows_modulator)

    def capture(self, label: str, played: Complex, with_readings: bool = False) -> Acquisition:
        """The only place where RF goes on."""
        assert self._has_generator, "the bench is not connected"
        self.levels.check(played, label)
        self.receiver.prepare(len(played))
        self.generator.load(played * self.levels.scale)
        try:
            self.generator.switch_on()
            time.sleep(self.settings.amplifier.settle_s)
            if self.receiver.acquire():
                raise self.receiver.link.error("is overloaded. Add attenuation before it, or widen its range")
            readings = self.receiver.readings() if with_readings else {}
            self.generator.verify_playing()
        finally:
            self.generator.switch_off()
        raw = Acquisition(*self.receiver.fetch(len(played)), readings)
        self.journal.save(label, played, raw)
        return raw

    def _in_phase(self, played: Complex, output: Complex) -> Complex:
        """Each capture has its own trigger time and oscillator phase. The gain is left as measured."""
        if self._curve is None:
            return output
        expected = memoryless_basis(played) @ self._curve
        output = shifted(output, -delay_between(output, expected))
        gain = least_squares_gain(expected, output)
        return output * (abs(gain) / gain)
