"""Signal generators. A further one is one class here, and one line in `GENERATORS`."""

import hashlib
import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from dpdgen.arrays import Complex
from dpdgen.captures.formats.rohde_schwarz import interleaved, to_counts, wv_file
from dpdgen.instruments.driver import Driver, InstrumentSettings
from dpdgen.instruments.link import InstrumentError, Link

_PAUSES_S = (0.0, 0.0, 0.5, 1.5, 3.0)  # before each attempt to switch off
_OFF_TIMEOUT_S = 5.0  # so that a long `timeout_s` does not hold up the next attempt


@dataclass(frozen=True)
class Tuning:
    """A waveform whose RMS is `rms` of full scale leaves the generator at `level_dbm`. Both stay fixed."""

    carrier_hz: float
    sample_rate_hz: float
    level_dbm: float
    rms: float


class Generator(Driver, ABC):
    fewest_samples: ClassVar[int]
    granularity: ClassVar[int]

    def __init__(self, link: Link, tuning: Tuning, port: int) -> None:
        self.link, self.tuning, self.port = link, tuning, port

    @property
    @abstractmethod
    def output(self) -> str:
        """The header that switches RF."""

    @property
    @abstractmethod
    def level(self) -> str:
        """The header that sets the power."""

    @abstractmethod
    def state(self) -> dict[str, float]:
        """The other settings, in the order in which they follow the selection of a waveform."""

    @abstractmethod
    def select(self, name: str, samples: Complex) -> str:
        """Upload samples whose full scale is 1, and select them. Returns the query that names the selection."""

    @abstractmethod
    def confirm(self, name: str) -> None:
        """Read back what `state` does not hold."""

    def load(self, samples: Complex) -> None:
        """With RF off, make everything ready to play `samples` as a loop."""
        self.link.set({self.output: 0})
        whole = math.lcm(len(samples), self.granularity)
        samples = np.resize(samples, whole * math.ceil(self.fewest_samples / whole))
        # A new name for new content, so that no instrument can play a stale copy.
        name = "dpdgen_" + hashlib.sha256(samples.tobytes() + repr(self.tuning).encode()).hexdigest()[:12]
        selection = self.select(name, samples)
        self.link.finish()
        self.link.expect_text(selection, name)
        self.link.set({self.level: self.tuning.level_dbm} | self.state())
        if offset_db := self.link.number(f"{self.level}:OFFS?"):
            raise self.link.error(
                f"has a level offset of {offset_db:g} dB, so its output is not what it shows. Set the offset "
                "to 0, and give the gain between it and the PA as gain_to_pa_db"
            )
        self.confirm(name)

    def switch_on(self) -> None:
        self.link.set({self.output: 1})

    def verify_playing(self) -> None:
        """Nothing has tripped, and nobody else has changed a setting."""
        self.link.finish()
        self.link.verify({self.output: 1, self.level: self.tuning.level_dbm} | self.state())

    def switch_off(self) -> None:
        """Returns only once the generator has said that RF is off. Each further attempt connects anew."""
        link, usual_timeout_s = self.link, self.link.timeout_s
        link.final_command, link.timeout_s = f"{self.output} 0", min(usual_timeout_s, _OFF_TIMEOUT_S)
        try:
            for pause in _PAUSES_S:
                time.sleep(pause)
                try:
                    link.write(f"{self.output} 0")
                    link.verify({self.output: 0})
                    return
                except InstrumentError as error:
                    link.abandon()
                    failure = error
            raise failure
        finally:
            link.timeout_s = usual_timeout_s


def _big_endian(samples: Complex) -> bytes:
    return interleaved(to_counts(samples, 1.0), ">")


class Vxg(Generator):
    """Keysight VXG."""

    models, keys, fewest_samples, granularity = "M9383|M9384|M9484", ("port",), 1024, 16
    _FOLDER = r"D:\Users\Instrument\Documents\Keysight\PathWave\SignalGenerator\Waveforms"

    @property
    def output(self) -> str:
        return f"SOUR:RF{self.port}:OUTP:STAT"

    @property
    def level(self) -> str:
        return f"SOUR:RF{self.port}:POW"

    def state(self) -> dict[str, float]:
        rf, signal = f"SOUR:RF{self.port}", f"SOUR:SIGN{self.port}"
        return {
            f"{rf}:FREQ": self.tuning.carrier_hz,
            f"{rf}:POW:ALC": 0,
            f"{signal}:WAV:SCL:RATE": self.tuning.sample_rate_hz,
            f"{signal}:WAV:SCAL": 100,
            f"{signal}:WAV:RMS": self.tuning.rms,
            f"{signal}:STAT": 1,
            f"{rf}:OUTP:MOD": 1,
        }

    def select(self, name: str, samples: Complex) -> str:
        path = f'"{self._FOLDER}\\{name}.bin"'
        self.link.write("SYST:WAV:BFIL:FORM:DEF I16Big")
        self.link.upload(f"MMEM:DATA {path},", _big_endian(samples))
        self.link.write(f"SOUR:SIGN{self.port}:WAV:SEL {path}")
        return f"SOUR:SIGN{self.port}:WAV:SEL?"

    def confirm(self, name: str) -> None:
        self.link.expect_text("SYST:WAV:BFIL:FORM:DEF?", "I16B")


class Mxg(Generator):
    """Keysight MXG and EXG."""

    models, fewest_samples, granularity = "N5182|N5172", 60, 2
    output, level = "OUTP", "POW"
    _previous = ""

    def state(self) -> dict[str, float]:
        return {
            "FREQ": self.tuning.carrier_hz,
            "POW:ALC": 0,
            "POW:ALC:SEAR": 1,
            "RAD:ARB:SCL:RATE": self.tuning.sample_rate_hz,
            "RAD:ARB:RSC": 100,
            "RAD:ARB:STAT": 1,
            "OUTP:MOD": 1,
        }

    def select(self, name: str, samples: Complex) -> str:
        path = f'"WFM1:{name}"'
        self.link.write("OUTP:MOD 0", "RAD:ARB:STAT 0", "POW:ALC:SEAR:REF RMS")
        self.link.upload(f"MMEM:DATA {path},", _big_endian(samples))
        self.link.write(f"RAD:ARB:HEAD:RMS {path},{self.tuning.rms}", f"RAD:ARB:WAV {path}")
        if self._previous not in ("", path):  # its waveform memory is small
            self.link.write(f"MEM:DEL {self._previous}")
        self._previous = path
        return "RAD:ARB:WAV?"

    def confirm(self, name: str) -> None:
        self.link.expect(f'RAD:ARB:HEAD:RMS? "WFM1:{name}"', self.tuning.rms)
        self.link.expect_text("POW:ALC:SEAR:REF?", "RMS")


class Smw(Generator):
    """Rohde & Schwarz SMW200A."""

    models, keys, fewest_samples, granularity = "SMW200A", ("port",), 512, 1

    @property
    def output(self) -> str:
        return f"OUTP{self.port}:STAT"

    @property
    def level(self) -> str:
        return f"SOUR{self.port}:POW"

    def state(self) -> dict[str, float]:
        source = f"SOUR{self.port}"
        return {
            f"{source}:FREQ": self.tuning.carrier_hz,
            f"{source}:BB:ARB:CLOC": self.tuning.sample_rate_hz,
            f"{source}:BB:ARB:STAT": 1,
        }

    def select(self, name: str, samples: Complex) -> str:
        path, arb = f'"/var/user/{name}.wv"', f"SOUR{self.port}:BB:ARB"
        self.link.upload(f"{arb}:WAV:DATA {path},", wv_file(samples, self.tuning.sample_rate_hz, 1.0, self.tuning.rms))
        self.link.write(f"{arb}:WAV:SEL {path}")
        return f"{arb}:WAV:SEL?"

    def confirm(self, name: str) -> None:
        # The level tag puts the peak at full scale, so this shows that the generator believes the tag.
        full_scale_dbm = self.tuning.level_dbm - 20 * math.log10(self.tuning.rms)
        self.link.expect(f"{self.level}:PEP?", full_scale_dbm, tolerance=0.05)


GENERATORS: dict[str, type[Generator]] = {"vxg": Vxg, "mxg": Mxg, "smw200a": Smw}


class GeneratorSettings(InstrumentSettings):
    drivers = GENERATORS
    port: Annotated[int, Field(ge=1, le=2)] = 1
    gain_to_pa_db: Annotated[float, Field(ge=-80, le=80)]
