"""Amounts of FPGA resources."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """`lut` includes LUTs that act as shift registers or memory. `bram` counts blocks of either size."""

    lut: int = 0
    ff: int = 0
    dsp: int = 0
    bram: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(self.lut + other.lut, self.ff + other.ff, self.dsp + other.dsp, self.bram + other.bram)

    def __mul__(self, copies: int) -> Usage:
        return Usage(self.lut * copies, self.ff * copies, self.dsp * copies, self.bram * copies)
