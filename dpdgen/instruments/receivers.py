"""Receivers. A further one is one class here, and one line in `RECEIVERS`."""

import math
import re
from abc import ABC, abstractmethod
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dpdgen.arrays import Complex
from dpdgen.errors import InputError
from dpdgen.instruments.driver import Dbm, Driver, InstrumentSettings
from dpdgen.instruments.link import Link
from dpdgen.signals.channel import Channel
from dpdgen.signals.metrics import power

USABLE_SPAN = 0.8  # of the sample rate; analysers sample at 1.25 times their bandwidth
MARGIN = 1024  # samples beyond whole loops, which alignment uses up
_ROOT_MILLIWATTS_PER_VOLT = math.sqrt(1000 / 50)  # into 50 ohms


class Receiver(Driver, ABC):
    def __init__(self, link: Link, settings: ReceiverSettings, carrier_hz: float, channel: Channel) -> None:
        self.link, self.settings, self.carrier_hz, self.channel = link, settings, carrier_hz, channel

    @abstractmethod
    def set_up(self) -> None: ...

    @abstractmethod
    def prepare(self, period: int) -> None:
        """Get ready for a loop of this many samples. RF is still off."""

    @abstractmethod
    def acquire(self) -> bool:
        """Record while RF is on. Returns whether the input was overloaded."""

    @abstractmethod
    def fetch(self, period: int) -> tuple[Complex, float]:
        """The record, whose squared magnitude is in milliwatts, and its sample rate. RF is off again."""

    def readings(self) -> dict[str, float]:
        """The instrument's own figures for what is playing, by its own names."""
        return {}

    def _length(self, period: int) -> int:
        return period * self.settings.averages + MARGIN

    def _samples(self, command: str, count: int, widths: tuple[int, ...] = (8,)) -> Complex:
        block = self.link.download(command)
        self.link.finish()
        if len(block) not in [count * width for width in widths]:
            raise self.link.error(f"sent {len(block):,} bytes for {command}, which are not {count:,} samples")
        samples = np.frombuffer(block, f"<c{len(block) // count}")
        if not (np.abs(samples.view(samples.real.dtype)) < 1e3).all():
            raise self.link.error("sent numbers that are no voltages. Its byte order or type is not as expected")
        return np.asarray(samples.astype(complex) * _ROOT_MILLIWATTS_PER_VOLT)


class XSeries(Receiver):
    """Keysight X-series signal analysers, as IQ Analyzer."""

    models, keys = "N90", ("attenuation_db",)
    _OVERLOAD_BITS = 1 << 4 | 1 << 5

    def set_up(self) -> None:
        self.link.write("INST:SEL BASIC", "CONF:WAV:NDEF", "FORM:BORD SWAP")
        values = {"INIT:CONT": 0, "SENS:FREQ:CENT": self.carrier_hz}
        if self.settings.attenuation_db is not None:
            values["SENS:POW:RF:ATT"] = self.settings.attenuation_db
        self.link.set(values)
        self._set_near("SENS:WAV:DIF:BAND", USABLE_SPAN * self.channel.sample_rate_hz)

    def prepare(self, period: int) -> None:
        self._set_near("SENS:WAV:SWE:TIME", 1.01 * self._length(period) / self.channel.sample_rate_hz)

    def _set_near(self, header: str, value: float) -> None:
        """It rounds these. The rate and the length are read from each record."""
        self.link.write(f"{header} {value:.15g}")
        self.link.finish()
        self.link.expect(f"{header}?", value, tolerance=0.01 * value)

    def acquire(self) -> bool:
        self.link.write("INIT:WAV")
        self.link.finish()
        return bool(int(self.link.number("STAT:QUES:INT:COND?")) & self._OVERLOAD_BITS)

    def fetch(self, period: int) -> tuple[Complex, float]:
        self.link.write("FORM:TRAC:DATA REAL,64")  # single precision would round the sample interval
        block = self.link.download("FETC:WAV1?")
        facts = np.frombuffer(block, "<f8", len(block) // 8)
        if len(facts) < 7 or not (0 < facts[0] < 1 and abs(facts[1]) < 1000 and 1 <= facts[3] < 1e9):
            raise self.link.error("did not describe its record in answer to FETC:WAV1?")
        self.link.write("FORM:TRAC:DATA REAL,32")
        samples = self._samples("FETC:WAV0?", int(facts[3]))
        # Its own mean power settles whether the volts are peak or RMS.
        return samples * math.sqrt(10 ** (facts[1] / 10) / (power(samples) or 1)), float(1 / facts[0])


class Fsw(Receiver):
    """Rohde & Schwarz FSW, as I/Q Analyzer."""

    models, keys = "FSW", ("reference_level_dbm",)
    _OVERLOAD_BITS = 1 << 0 | 1 << 2 | 1 << 3

    def set_up(self) -> None:
        exists = "'dpdgen'" in self.link.query("INST:LIST?").replace('"', "'")
        self.link.write("INST:SEL 'dpdgen'" if exists else "INST:CRE:NEW IQ,'dpdgen'")
        self.link.write("FORM REAL,32", "TRAC:IQ:DATA:FORM IQP")
        values = {"INIT:CONT": 0, "FREQ:CENT": self.carrier_hz, "TRAC:IQ:SRAT": self.channel.sample_rate_hz}
        if self.settings.reference_level_dbm is not None:
            values["DISP:WIND:TRAC:Y:SCAL:RLEV"] = self.settings.reference_level_dbm
        self.link.set(values)

    def prepare(self, period: int) -> None:
        self.link.set({"TRAC:IQ:RLEN": self._length(period)})

    def acquire(self) -> bool:
        self.link.write("INIT:IMM")
        self.link.finish()
        return bool(int(self.link.number("STAT:QUES:POW:COND?")) & self._OVERLOAD_BITS)

    def fetch(self, period: int) -> tuple[Complex, float]:
        return self._samples("TRAC:IQ:DATA:MEM?", self._length(period)), self.channel.sample_rate_hz


class PnaX(Receiver):
    """Keysight PNA-X: I/Q from a spectrum-analyser channel, and readings from a Modulation Distortion channel."""

    models, keys = "N524", ("input", "channel", "distortion_channel")
    _READINGS = re.compile(r"ACP (Lo|Up)Out\d dBc|EVM (Out|Dist)Eq\d+ dBc")

    @property
    def _sense(self) -> str:
        return f"SENS{self.settings.channel}"

    def set_up(self) -> None:
        link, sense, name = self.link, self._sense, self.settings.input
        link.set({"OUTP": 0})  # its own sources would add to the drive
        channels = re.findall(r"\d+", link.query("SYST:CHAN:CAT?"))
        if str(self.settings.channel) not in channels:
            link.write(f"CALC{self.settings.channel}:CUST:DEF 'dpdgen','Spectrum Analyzer','{name}'")
        link.write(f"{sense}:SWE:MODE HOLD", f'{sense}:SA:DATA:KEEP:REC:LIST "{name}"')
        link.write("FORM:BORD SWAP", "FORM:DATA REAL,32")
        link.set(
            {
                f"{sense}:FREQ:CENT": self.carrier_hz,
                f"{sense}:FREQ:SPAN": USABLE_SPAN * self.channel.sample_rate_hz,
                f"{sense}:SA:COH:MULT:STAT": 1,
                f"{sense}:SA:COH:MULT:REF": self.carrier_hz,
                f"{sense}:SA:COH:PHAS:STAT": 1,
                f"{sense}:SA:COH:PHAS:STIT": 1,
                f"{sense}:SA:COH:VECT:AVER:VAL": self.settings.averages,
                f"{sense}:SA:COH:VECT:AVER:STAT": 1,
                f"{sense}:SA:DATA:KEEP": 1,
                f"{sense}:SA:DATA:IQ": 1,
                f"{sense}:SA:DATA:IQ:ALI": 0,
            }
        )
        if number := self.settings.distortion_channel:
            if str(number) not in channels:
                raise InputError(f"The PNA-X has no channel {number}. Set one up, or leave out distortion_channel.")
            self._set_up_distortion(f"SENS{number}")

    def _set_up_distortion(self, sense: str) -> None:
        """Such a channel normally drives the generator, which would bypass every limit."""
        source = self.link.query(f"{sense}:DIST:MOD:SOUR?").strip("\"'")
        quoted = source.replace('"', '""')
        if self.link.number(f'SYST:CONF:EDEV:IOEN? "{quoted}"'):
            raise InputError(
                f"The PNA-X may command the generator, as its source {source!r}, and could pass the power limit. "
                "Untick Enable IO for that external device, or leave out distortion_channel."
            )
        band, width = f"{sense}:DIST:MEAS:BAND", self.channel.carrier_hz
        offset = (self.channel.bandwidth_hz + width) / 2
        self.link.write(f"{sense}:SWE:MODE HOLD", f"{band}:TYPE ACPEVM")
        self.link.set(
            {
                f"{sense}:DIST:SWE:CARR:FREQ": self.carrier_hz,
                f"{band}:CARR:IBW": self.channel.bandwidth_hz,
                f"{band}:ACP:LOW:IBW": width,
                f"{band}:ACP:LOW:OFFS": -offset,
                f"{band}:ACP:UPP:IBW": width,
                f"{band}:ACP:UPP:OFFS": offset,
            }
        )

    def prepare(self, period: int) -> None:
        sense, rate = self._sense, self.channel.sample_rate_hz
        self.link.set(
            {
                f"{sense}:SA:COH:MULT:SPAC": rate / period,
                f"{sense}:SA:DATA:IQ:CARR:FREQ": self.carrier_hz,
                f"{sense}:SA:DATA:IQ:SAMP:RATE": rate,
                f"{sense}:SA:DATA:IQ:SAMP:COUN": period,
            }
        )
        if (verdict := self.link.query(f"{sense}:SA:DATA:IQ:ERR:TEXT?").strip('"')) != "OK":
            raise self.link.error(f"cannot compute I/Q for a loop of {period:,} samples: {verdict[:200]}")

    def acquire(self) -> bool:
        self.link.write(f"{self._sense}:SWE:MODE SING")
        self.link.finish()
        return bool(self.link.number(f"{self._sense}:SA:ADC:OVER:COUN?"))

    def readings(self) -> dict[str, float]:
        if not self.settings.distortion_channel:
            return {}
        sense = f"SENS{self.settings.distortion_channel}"
        self.link.write(f"{sense}:SWE:MODE SING")
        self.link.finish()
        offered = (name.strip() for name in self.link.query(f"{sense}:DIST:TABL:DATA:CAT?").strip('"').split(","))
        names = filter(self._READINGS.fullmatch, offered)
        return {name: self.link.number(f'{sense}:DIST:TABL:DATA:VAL? 1,"{name}"') for name in names}

    def fetch(self, period: int) -> tuple[Complex, float]:
        """It measures on the tones of the loop, so its one period repeats without a seam."""
        command = f'{self._sense}:SA:DATA:IQ:GET? "{self.settings.input}",0,{period}'
        return np.resize(self._samples(command, period, widths=(8, 16)), period + MARGIN), self.channel.sample_rate_hz


RECEIVERS: dict[str, type[Receiver]] = {"pna-x": PnaX, "x-series": XSeries, "fsw": Fsw}


class ReceiverSettings(InstrumentSettings):
    drivers = RECEIVERS
    loss_from_pa_db: Annotated[float, Field(ge=0, le=120)] = 0.0
    averages: Annotated[int, Field(ge=1, le=16)] = 2
    attenuation_db: Annotated[float, Field(ge=0, le=70)] | None = None
    reference_level_dbm: Dbm | None = None
    input: Literal["A", "B", "C", "D", "b1", "b2", "b3", "b4"] = "B"
    channel: Annotated[int, Field(ge=1, le=200)] = 9
    distortion_channel: Annotated[int, Field(ge=1, le=200)] | None = None

    @model_validator(mode="after")
    def _channels_differ(self) -> Self:
        if self.channel == self.distortion_channel:
            raise ValueError("needs different numbers for channel and distortion_channel")
        return self
