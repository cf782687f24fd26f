"""What generators and receivers have in common, in their drivers and in their sections of the settings file."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator
from pyvisa import rname

from dpdgen.errors import InputError
from dpdgen.instruments.link import Link

ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Dbm = Annotated[float, Field(ge=-120, le=60)]


class Driver:
    models: ClassVar[str]  # a pattern for the second field of *IDN?
    keys: ClassVar[tuple[str, ...]] = ()  # the settings that only some instruments have
    link: Link

    def identify(self) -> None:
        """Send nothing else to an instrument that may be someone else's."""
        identity = self.link.query("*IDN?")
        if not re.match(f"[^,]*, *({self.models})", identity):
            raise InputError(
                f"The {self.link.name} at {self.link.address} calls itself {identity[:80]!r}, "
                f"but this driver is for {self.models.replace('|', ', ')}. Check its model and address."
            )


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    def _refuse_unless(self, optional: set[str], allowed: tuple[str, ...], owner: str) -> None:
        if stray := sorted(self.model_fields_set & optional - set(allowed)):
            raise ValueError(f"has {stray[0]}, which {owner} does not use. Leave it out")


class InstrumentSettings(Section):
    drivers: ClassVar[Mapping[str, type[Driver]]]
    model: Annotated[str, ANY_CASE]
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
        except ValueError, LookupError:
            is_instrument = False
        if not is_instrument:
            raise ValueError(f"must be a VISA address such as TCPIP::HOST::hislip0::INSTR, not {address!r}")
        return address.strip()

    @model_validator(mode="after")
    def _keys_suit_the_model(self) -> Self:
        special = {key for driver in self.drivers.values() for key in driver.keys}
        self._refuse_unless(special, self.drivers[self.model].keys, f"the model {self.model}")
        return self
