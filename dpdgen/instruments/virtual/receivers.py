"""Virtual receivers. Each powers on with formats that the driver must change."""

import math

import numpy as np
from scipy import fft, ndimage

from dpdgen.arrays import Complex, Real
from dpdgen.instruments.receivers import ReceiverSettings
from dpdgen.instruments.virtual.path import SignalPath
from dpdgen.instruments.virtual.scpi import CONFLICT, ILLEGAL_VALUE, STALE, Instrument, Reply, ScpiError, unquoted
from dpdgen.signals.metrics import decibels, papr_db, power_db

MIXER_DBM = -10.0  # the most that an X-series takes behind its attenuator
_VOLTS = math.sqrt(50 / 1000)  # RMS, for a milliwatt
_FORMATS = ("ASCii", "REAL,32", "REAL,64")
_MOST_SAMPLES = 20e6


class VirtualReceiver(Instrument):
    def __init__(self, path: SignalPath, settings: ReceiverSettings) -> None:
        super().__init__()
        self.path, self.is_overloaded = path, False
        self._record: Complex | None = None

    @property
    def record(self) -> Complex:
        if self._record is None:
            raise ScpiError(STALE)
        return self._record

    def _digitise(self, clean: Complex, range_dbm: float, averages: float = 1) -> None:
        parts, rail = (clean + self.path.noise(len(clean), averages)).view(float), 10 ** (range_dbm / 20)
        self.is_overloaded = bool(np.abs(parts).max() > rail)
        self._record = np.clip(parts, -rail, rail).view(complex)

    def _encoded(self, values: Real) -> Reply:
        if self.choices["format"] == "ASCii":
            return ",".join(f"{value:.7e}" for value in values)
        order = ">" if self.choices.get("order") == "NORMal" else "<"
        return values.astype(order + ("f4" if self.choices["format"] == "REAL,32" else "f8")).tobytes()


class VirtualXSeries(VirtualReceiver):
    """It gives peak volts, and rounds its bandwidth, so that its rate is not quite the generator's."""

    identity = "Keysight Technologies,N9042B,virtual,0"

    def __init__(self, path: SignalPath, settings: ReceiverSettings) -> None:
        super().__init__(path, settings)
        self.choice("mode", "INSTrument[:SELect]", "SA", "BASIC")
        self.choice("format", "FORMat[:TRACe][:DATA]", *_FORMATS)
        self.choice("order", "FORMat:BORDer", "NORMal", "SWAPped")
        self.number("continuous", "INITiate:CONTinuous", 1)
        self.number("centre", "[SENSe:]FREQuency:CENTer", 1e9, 0, 50e9)
        self.number("attenuation", "[SENSe:]POWer[:RF]:ATTenuation", 10, 0, 70)
        self.number("bandwidth", "[SENSe:]WAVeform:DIF:BANDwidth", 1e5, 10, 4e9)
        self.number("time", "[SENSe:]WAVeform:SWEep:TIME", 2e-3, 1e-6, 100)
        self.on("CONFigure:WAVeform:NDEFault", self._require_mode)
        self.on("INITiate:WAVeform", self._acquire)
        self.on("STATus:QUEStionable:INTegrity:CONDition?", lambda: f"{16 * self.is_overloaded:+}")
        self.on("FETCh:WAVeform0?", lambda: self._encoded(self.record.view(float) * (_VOLTS * math.sqrt(2))))
        self.on("FETCh:WAVeform1?", self._facts)

    def changed(self) -> None:
        self.numbers["bandwidth"] = float(f"{self.numbers['bandwidth']:.3g}")

    def _require_mode(self) -> None:
        if self.choices["mode"] != "BASIC":
            raise ScpiError(CONFLICT)

    def _acquire(self) -> None:
        self._require_mode()
        span = self.numbers["bandwidth"]
        count = int(self.numbers["time"] * 1.25 * span) + 1
        if count > _MOST_SAMPLES:
            raise ScpiError(CONFLICT)
        clean = self.path.received(self.numbers["centre"], 1.25 * span, span, count, is_locked=False)
        self._digitise(clean, self.numbers["attenuation"] + MIXER_DBM)

    def _facts(self) -> Reply:
        mean, crest = power_db(self.record), papr_db(self.record)
        interval, least = 1 / (1.25 * self.numbers["bandwidth"]), decibels(float(np.abs(self.record).min()) ** 2)
        return self._encoded(np.array([interval, mean, mean, len(self.record), crest, mean + crest, least]))


class VirtualFsw(VirtualReceiver):
    identity = "Rohde&Schwarz,FSW-43,virtual,0"

    def __init__(self, path: SignalPath, settings: ReceiverSettings) -> None:
        super().__init__(path, settings)
        self._channels, self._current = {"Spectrum": "SANALYZER"}, "Spectrum"
        self.choice("format", "FORMat[:DATA]", *_FORMATS)
        self.choice("layout", "TRACe:IQ:DATA:FORMat", "IQBLock", "IQPair")
        self.number("continuous", "INITiate:CONTinuous", 1)
        self.number("centre", "[SENSe:]FREQuency:CENTer", 1e9, 0, 43.5e9)
        self.number("reference", "DISPlay[:WINDow]:TRACe:Y[:SCALe]:RLEVel", 0, -130, 30)
        self.number("rate", "TRACe:IQ:SRATe", 32e6, 100, 10e9)
        self.number("length", "TRACe:IQ:RLENgth", 1001, 1, _MOST_SAMPLES)
        self.on("INSTrument:LIST?", lambda: ",".join(f"'{kind}','{name}'" for name, kind in self._channels.items()))
        self.on("INSTrument:CREate[:NEW]", self._create)
        self.on("INSTrument[:SELect]", self._select)
        self.on("INITiate[:IMMediate]", self._acquire)
        self.on("STATus:QUEStionable:POWer:CONDition?", lambda: str(4 * self.is_overloaded))
        self.on("TRACe:IQ:DATA:MEMory?", self._data)

    def _create(self, kind: str, name: str) -> None:
        if unquoted(name) in self._channels:
            raise ScpiError(CONFLICT)
        self._channels[unquoted(name)] = kind
        self._select(name)

    def _select(self, name: str) -> None:
        if unquoted(name) not in self._channels:
            raise ScpiError(ILLEGAL_VALUE)
        self._current = unquoted(name)

    def _acquire(self) -> None:
        if self._channels[self._current] != "IQ":
            raise ScpiError(CONFLICT)
        rate, count = self.numbers["rate"], int(self.numbers["length"])
        clean = self.path.received(self.numbers["centre"], rate, 0.8 * rate, count, is_locked=False)
        self._digitise(clean, self.numbers["reference"])

    def _data(self) -> Reply:
        pairs = self.record.view(float).reshape(-1, 2) * _VOLTS
        return self._encoded((pairs if self.choices["layout"] == "IQPair" else pairs.T).ravel())


class VirtualPnaX(VirtualReceiver):
    """It needs a shared reference, as the real one does, so it shows no frequency offset."""

    identity = "Keysight Technologies,N5245B,virtual,0"
    _APERTURE_TONES = 33

    def __init__(self, path: SignalPath, settings: ReceiverSettings) -> None:
        super().__init__(path, settings)
        sense, self._channel = f"SENSe{settings.channel}", settings.channel
        tones, data = f"{sense}:SA:COHerence", f"{sense}:SA:DATA"
        self._channels, self._kept = {settings.distortion_channel or 1} - {self._channel}, ""
        self._table: dict[str, float] = {}
        self.may_command_generator = False
        self.choice("format", "FORMat[:DATA]", *_FORMATS)
        self.choice("order", "FORMat:BORDer", "NORMal", "SWAPped")
        self.number("sources", "OUTPut[:STATe]", 1)
        self.number("centre", f"{sense}:FREQuency:CENTer", 25e9, 1e7, 50e9)
        self.number("span", f"{sense}:FREQuency:SPAN", 50e9, 1, 50e9)
        self.number("multitone", f"{tones}:MULTitone[:STATe]", 0)
        self.number("tone", f"{tones}:MULTitone:REFerence", 0, 0, 50e9)
        self.number("spacing", f"{tones}:MULTitone:SPACing", 1e6, 1e-3, 1e9)
        self.number("phases", f"{tones}:PHASe[:STATe]", 0)
        self.number("stitching", f"{tones}:PHASe:STITching[:STATe]", 0)
        self.number("averaging", f"{tones}:VECTor:AVERage[:STATe]", 0)
        self.number("averages", f"{tones}:VECTor:AVERage:VALue", 1, 1, 65536)
        self.number("keep", f"{data}:KEEP[:STATe]", 0)
        self.number("iq", f"{data}:IQ[:STATe]", 0)
        self.number("aligned", f"{data}:IQ:ALIgned[:STATe]", 1)
        self.number("carrier", f"{data}:IQ:CARRier:FREQuency", 25e9, 1e7, 50e9)
        self.number("rate", f"{data}:IQ:SAMPle:RATE", 1e6, 1, 10e9)
        self.number("count", f"{data}:IQ:SAMPle:COUNt", 1, 1, _MOST_SAMPLES)
        self.on("SYSTem:CHANnels:CATalog?", lambda: f'"{",".join(map(str, sorted(self._channels)))}"')
        self.on(f"CALCulate{settings.channel}:CUSTom:DEFine", self._define)
        self.on(f"{data}:KEEP:RECeivers:LIST", lambda names: setattr(self, "_kept", unquoted(names)))
        self.on(f"{data}:IQ:ERRor:TEXT?", lambda: f'"{self._objection() or "OK"}"')
        self.on(f"{data}:IQ:GET?", self._data)
        self.on(f"{sense}:SWEep:MODE", lambda mode: None if mode == "HOLD" else self._acquire())
        self.on(f"{sense}:SA:ADC:OVERload:COUNt?", lambda: f"{self.is_overloaded:+}")
        if settings.distortion_channel:
            self._add_distortion_channel(f"SENSe{settings.distortion_channel}")

    def _add_distortion_channel(self, sense: str) -> None:
        band, table = f"{sense}:DISTortion:MEASure:BAND", f"{sense}:DISTortion:TABLe:DATA"
        self.choice("type", f"{band}:TYPE", "ACPEVM", "ACP", "BPWR", "EVM", "NPR")
        self.number("distortion carrier", f"{sense}:DISTortion:SWEep:CARRier:FREQuency", 1.5e9, 1e7, 50e9)
        for name, notation in (("In", "CARRier"), ("Lo", "ACP:LOWer"), ("Up", "ACP:UPPer")):
            self.number(f"{name} width", f"{band}:{notation}:IBW", 100e6, 1, 10e9)
            self.number(f"{name} offset", f"{band}:{notation}:OFFSet", 0, -10e9, 10e9)
        self.on(f"{sense}:DISTortion:MODulate:SOURce?", lambda: '"Generator"')
        self.on("SYSTem:CONFigure:EDEVice:IOENable?", lambda name: f"{self.may_command_generator:d}")
        self.on(f"{sense}:SWEep:MODE", lambda mode: None if mode == "HOLD" else self._measure_distortion())
        self.on(f"{table}:CATalog?", lambda: f'"{",".join(self._table)}"')
        self.on(f"{table}:VALue?", self._value)

    def _define(self, name: str, kind: str, receiver: str) -> None:
        if self._channel in self._channels or unquoted(kind) != "Spectrum Analyzer":
            raise ScpiError(CONFLICT)
        self._channels.add(self._channel)

    def _objection(self) -> str:
        numbers = self.numbers
        if self._channel not in self._channels or not (numbers["keep"] and numbers["iq"]):
            return "Needs Keep Data"
        if not (numbers["multitone"] and numbers["phases"] and numbers["stitching"]):
            return "Needs Phases"
        return "" if math.isclose(numbers["rate"], numbers["spacing"] * numbers["count"]) else "Bad IQ grid"

    def _acquire(self) -> None:
        numbers = self.numbers
        if self._objection():
            raise ScpiError(CONFLICT)
        clean = self.path.received(numbers["carrier"], numbers["rate"], numbers["span"], int(numbers["count"]), True)
        self._digitise(clean, 0.0, numbers["averages"] if numbers["averaging"] else 1)

    def _data(self, receiver: str, start: str, count: str) -> Reply:
        if unquoted(receiver) != self._kept or int(start) + int(count) > len(self.record):
            raise ScpiError(ILLEGAL_VALUE)
        return self._encoded(self.record[int(start) :][: int(count)].view(float) * _VOLTS)

    def _measure_distortion(self) -> None:
        """Band powers on the tone grid. Distortion is what a smooth gain on the PA's own input leaves."""
        emission = self.path.generator.emission()
        if emission is None:
            raise ScpiError(CONFLICT)
        size = len(emission.samples)
        x, y = fft.fft(emission.samples), fft.fft(self.path.amplified(emission) + self.path.noise(size))
        frequency = fft.fftfreq(size, 1 / emission.sample_rate_hz) + emission.carrier_hz
        frequency -= self.numbers["distortion carrier"]
        cross, own = (
            ndimage.uniform_filter1d(v, self._APERTURE_TONES, mode="wrap") for v in (y * x.conj(), abs(x) ** 2)
        )

        def band_db(tones: Complex, name: str) -> float:
            inside = np.abs(frequency - self.numbers[f"{name} offset"]) < self.numbers[f"{name} width"] / 2
            return decibels(float(np.sum(np.abs(tones[inside]) ** 2)) / size**2)

        carrier = band_db(y, "In")
        self._table = {f"ACP {side}Out2 dBc": band_db(y, side) - carrier for side in ("Lo", "Up")}
        self._table["EVM DistEq21 dBc"] = band_db(y - x * cross / np.maximum(own, 1e-30), "In") - carrier
        self._table["Carrier Out2 dBm"] = carrier

    def _value(self, band: str, name: str) -> Reply:
        if band != "1" or unquoted(name) not in self._table:
            raise ScpiError(ILLEGAL_VALUE)
        return f"{self._table[unquoted(name)]:+.6E}"


VIRTUAL_RECEIVERS: dict[str, type[VirtualReceiver]] = {
    "pna-x": VirtualPnaX,
    "x-series": VirtualXSeries,
    "fsw": VirtualFsw,
}
