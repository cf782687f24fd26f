"""The settings file of a bench."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails
from pyvisa import rname

from dpdgen.captures.reading import reading
from dpdgen.errors import InputError
from dpdgen.instruments.driver import Driver
from dpdgen.instruments.generators import GENERATORS
from dpdgen.instruments.receivers import RECEIVERS
from dpdgen.training.options import DEFAULT_FLOPS, MAX_BUDGET, MIN_BUDGET, Kind

MIN_SAMPLES, MAX_SAMPLES = 2048, 1 << 20
_MAX_BYTES = 1 << 16
_MOST_MODELS = 32
_UNITS = {
    "hz": "Hz, such as 3.5e9",
    "dbm": "dBm, such as -10.0",
    "db": "dB, such as 3.0",
    "s": "seconds, such as 0.5",
}
_MEANINGS = {
    "gain_to_pa_db": " It is the gain in dB from the generator's output to the PA's input: positive for a driver "
    "amplifier, negative for a cable, and 0 if there is neither. Both power limits rest on it."
}

_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Dbm = Annotated[float, Field(ge=-120, le=60)]
Rate = Annotated[float, Field(ge=1e4, le=2e10)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    def _refuse_unless(self, optional: set[str], allowed: tuple[str, ...], owner: str) -> None:
        if stray := sorted(self.model_fields_set & optional - set(allowed)):
            raise ValueError(f"has {stray[0]}, which {owner} does not use. Leave it out")


class AmplifierSettings(_Section):
    max_input_dbm: Dbm
    max_peak_dbm: Dbm | None = None
    settle_s: Annotated[float, Field(ge=0, le=600)] = 0.1


class _InstrumentSettings(_Section):
    drivers: ClassVar[Mapping[str, type[Driver]]]
    model: Annotated[str, _ANY_CASE]
    address: str
    timeout_s: Annotated[float, Field(ge=0.1, le=900)] = 30.0

    @field_validator("model")
    @classmethod
    def _has_a_driver(cls, model: str) -> str:
        if model not in cls.drivers:
            raise ValueError(f"must be one of {', '.join(cls.drivers)}, not {model!r}")
        return model

    @field_validator("address")
    @classmethod
    def _is_a_visa_address(cls, address: str) -> str:
        try:
            is_instrument = rname.parse_resource_name(address.strip()).resource_class in ("INSTR", "SOCKET")
        except (ValueError, LookupError):
            is_instrument = False
        if not is_instrument:
            raise ValueError(f"must be a VISA address such as TCPIP::HOST::hislip0::INSTR, not {address!r}")
        return address.strip()

    @model_validator(mode="after")
    def _keys_suit_the_model(self) -> Self:
        special = {key for driver in self.drivers.values() for key in driver.keys}
        self._refuse_unless(special, self.drivers[self.model].keys, f"the model {self.model}")
        return self


class GeneratorSettings(_InstrumentSettings):
    drivers = GENERATORS
    port: Annotated[int, Field(ge=1, le=2)] = 1
    gain_to_pa_db: Annotated[float, Field(ge=-80, le=80)]


class ReceiverSettings(_InstrumentSettings):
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


class SignalSettings(_Section):
    carrier_hz: Annotated[float, Field(ge=1e6, le=2e11)]
    power_dbm: Dbm
    waveform: Annotated[Literal["qam", "ofdm"], _ANY_CASE] = "qam"
    file: str | None = None
    sample_rate_hz: Rate = 1.28e9
    symbol_rate_hz: Rate = 100e6
    bandwidth_hz: Rate | None = None
    carriers: Annotated[int, Field(ge=1, le=64)] = 1
    samples: Annotated[int, Field(ge=MIN_SAMPLES, le=MAX_SAMPLES)] = 16_000
    max_papr_db: Annotated[float, Field(ge=3, le=20)] | None = None
    seed: Annotated[int, Field(ge=0, le=1 << 30)] = 0

    @model_validator(mode="after")
    def _keys_suit_the_waveform(self) -> Self:
        made, band = ("waveform", "samples", "max_papr_db", "seed"), ("bandwidth_hz", "carriers")
        kind = "a file" if self.file is not None else self.waveform
        used = {"qam": (*made, "symbol_rate_hz"), "ofdm": (*made, *band), "a file": band}
        self._refuse_unless({key for keys in used.values() for key in keys}, used[kind], kind)
        if kind != "qam" and self.bandwidth_hz is None:
            raise ValueError(f"needs bandwidth_hz for {kind}")
        if self.file is not None and "sample_rate_hz" not in self.model_fields_set:
            raise ValueError("needs sample_rate_hz for a file")
        return self


class LearningSettings(_Section):
    method: Annotated[Literal["direct", "indirect", "ilc", "none"], _ANY_CASE] = "ilc"
    model: Annotated[Kind, _ANY_CASE] = "fsnn"
    max_flops: Annotated[
        list[Annotated[int, Field(ge=MIN_BUDGET, le=MAX_BUDGET)]],
        Field(min_length=1, max_length=_MOST_MODELS),
        _ONE_OR_MORE,
    ] = [DEFAULT_FLOPS]
    iterations: Annotated[int, Field(ge=1, le=20)] = 3
    correct_modulator: bool = False

    @model_validator(mode="after")
    def _only_indirect_iterates(self) -> Self:
        self._refuse_unless({"iterations"}, ("iterations",) * (self.method == "indirect"), f"the method {self.method}")
        return self


class CompareSettings(_Section):
    models: Annotated[list[str], Field(max_length=_MOST_MODELS), _ONE_OR_MORE] = []


class VirtualSettings(_Section):
    amplifier: Annotated[str, _ANY_CASE] = "wideband"
    snr_db: Annotated[float, Field(ge=10, le=120)] = 55.0
    frequency_offset_hz: Annotated[float, Field(ge=-1e6, le=1e6)] = 2500.0


class BenchSettings(_Section):
    amplifier: AmplifierSettings
    generator: GeneratorSettings
    receiver: ReceiverSettings
    signal: SignalSettings
    learning: LearningSettings = LearningSettings()
    compare: CompareSettings = CompareSettings()
    virtual: VirtualSettings = VirtualSettings()

    def conditions(self) -> dict[str, Any]:
        """What must stay the same for captures to belong together."""
        return self.model_dump(
            include={
                "generator": {"model", "port", "gain_to_pa_db"},
                "receiver": {"model", "loss_from_pa_db", "input", "distortion_channel"},
                "signal": True,
            }
        )


_KEYS = {name: list(field.annotation.model_fields) for name, field in BenchSettings.model_fields.items()}  # type: ignore[union-attr]


def _unknown(place: list[str]) -> str:
    *section, key = place
    if homes := [name for name, keys in _KEYS.items() if key in keys]:
        return f"It belongs under [{'] or ['.join(homes)}]"
    known = _KEYS[section[0]] if section else list(_KEYS)
    stem = key.lower().replace("-", "_").replace(" ", "_")
    if near := difflib.get_close_matches(stem, known, 1, 0.7):
        return f"Write {near[0]}" + (f", in {unit}" if (unit := _unit(near[0])) else "")
    return f"Choose from {', '.join(known)}"


def _unit(key: str) -> str | None:
    return _UNITS.get(key.rpartition("_")[2])


def _complaint(error: ErrorDetails) -> str:
    place = [part for part in error["loc"] if isinstance(part, str)]
    name, unit = " ".join([f"[{place[0]}]", *place[1:]]), _unit(place[-1])
    if error["type"] == "extra_forbidden":
        return f"{name if place[1:] or isinstance(error['input'], dict) else place[0]} is unknown. {_unknown(place)}."
    if error["type"] == "missing":
        return f"{name} is missing, and has no default.{_MEANINGS.get(place[-1], '')}"
    if error["type"] == "value_error":
        return f"{name} {error['ctx']['error']}."
    if error["type"] == "model_type":
        return f"{name} must be one section, with its keys on the lines below."
    wanted = re.sub(r"\d{5,}", lambda digits: f"{int(digits[0]):,}", error["msg"].removeprefix("Input "))
    return f"{name} is {error['input']!r}, but {wanted}." + (f" Give a plain number in {unit}." if unit else "")


def parse_settings(values: Mapping[str, Any], source: str = "the settings") -> BenchSettings:
    try:
        return BenchSettings.model_validate(dict(values))
    except ValidationError as error:
        # A misspelt key is also a missing one; the spelling is the cause.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise InputError(f"In {source}, {_complaint(first)}") from None


def read_settings(path: Path) -> BenchSettings:
    with reading(path):
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise InputError(f"it is longer than {_MAX_BYTES:,} bytes, so it is no settings file.")
        try:
            text = data.decode("utf-8-sig")
            values = tomllib.loads(text)
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text. Save it in that encoding.") from None
        except tomllib.TOMLDecodeError as error:
            number = re.search(r"line (\d+)", str(error))
            line = text.split("\n")[int(number[1]) - 1 if number else -1].strip()
            raise InputError(
                f"it is not TOML at {line[:100]!r}: {error}. Write numbers as -10.5 or 3.5e9, with no unit, "
                "text in straight quotes, and paths with forward slashes."
            ) from None
    return parse_settings(values, str(path))
