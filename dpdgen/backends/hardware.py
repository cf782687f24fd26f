"""How a graph is to be built. None of these choices changes a sample's value."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from dpdgen.backends.reserved import C_WORDS, VERILOG_WORDS
from dpdgen.errors import InputError
from dpdgen.options import Option, Options

_LONGEST_NAME = 48  # leaves room for suffixes within the 63 characters that C99 tells apart


@dataclass(frozen=True, kw_only=True)
class Hardware(Options):
    name: Annotated[str, Option("The name of the top module and of the C functions.")] = "dpd"
    lanes: Annotated[Literal[1, 2, 4, 8], Option("Samples in each clock cycle.")] = 1
    coefficients: Annotated[Literal["fixed", "reloadable"], Option("Whether weights can be loaded.")] = "fixed"
    max_dsp: Annotated[int | None, Option("DSP blocks that all lanes together may use.", within=(0, 10**6))] = None
    clock_mhz: Annotated[float, Option("The clock to pipeline for.", within=(1, 1000))] = 250.0
    tlast: Annotated[bool, Option("Carry tlast with the samples.")] = False
    tuser_bits: Annotated[int, Option("Carry a tuser of this width.", within=(0, 256))] = 0
    clear_history: Annotated[bool, Option("Forget the past after each beat that carries tlast.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        # C++ reserves names with a double underscore, and generated names append one underscore.
        if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", self.name) or len(self.name) > _LONGEST_NAME:
            raise InputError(
                f"{self.name!r} cannot name a design. Use up to {_LONGEST_NAME} letters and digits, "
                "starting with a letter, with single underscores between them."
            )
        if self.name in C_WORDS | VERILOG_WORDS:
            raise InputError(f"{self.name!r} is reserved in C, C++ or Verilog. Choose another name.")
        if self.clear_history and not self.tlast:
            raise InputError("The history is cleared after each beat that carries tlast. Turn tlast on too.")

    @property
    def reloadable(self) -> bool:
        return self.coefficients == "reloadable"
