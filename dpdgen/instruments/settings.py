"""The settings file of a bench."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from dpdgen.captures.reading import reading
from dpdgen.errors import InputError
from dpdgen.instruments.driver import ANY_CASE, Dbm, Section
from dpdgen.instruments.generators import GeneratorSettings
from dpdgen.instruments.receivers import ReceiverSettings
from dpdgen.training.options import DEFAULT_FLOPS, MAX_BUDGET, MIN_BUDGET, Kind

MIN_SAMPLES, MAX_SAMPLES = 2048, 1 << 20  # of a loop; alignment needs over 1,000
_MAX_BYTES = 1 << 16  # so that a capture named by mistake is not read as text
_MOST_MODELS = 32  # far more than one table compares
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

_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Rate = Annotated[float, Field(ge=1e4, le=2e10)]


class AmplifierSettings(Section):
    max_input_dbm: Dbm
    max_peak_dbm: Dbm | None = None
    settle_s: Annotated[float, Field(ge=0, le=600)] = 0.1


class SignalSettings(Section):
    carrier_hz: Annotated[float, Field(ge=1e6, le=2e11)]
    power_dbm: Dbm
    waveform: Annotated[Literal["qam", "ofdm"], ANY_CASE] = "qam"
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


class LearningSettings(Section):
    method: Annotated[Literal["direct", "indirect", "ilc", "none"], ANY_CASE] = "ilc"
    model: Annotated[Kind, ANY_CASE] = "fsnn"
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


class CompareSettings(Section):
    models: Annotated[list[str], Field(max_length=_MOST_MODELS), _ONE_OR_MORE] = []


class VirtualSettings(Section):
    amplifier: Annotated[str, ANY_CASE] = "wideband"
    snr_db: Annotated[float, Field(ge=10, le=120)] = 55.0
    frequency_offset_hz: Annotated[float, Field(ge=-1e6, le=1e6)] = 2500.0


class BenchSettings(Section):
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
