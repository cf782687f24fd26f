"""The hardware's building blocks: what a graph becomes before it is given clock cycles."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dpdgen.models import graph as g

type Range = tuple[int, int]

# Four LUTs and the multiplexers of one slice hold this many entries of a bit. A larger table goes into block RAM.
LARGEST_LOGIC_TABLE = 256


@dataclass(frozen=True)
class Slice:
    """Wiring: the bits of a from `low` upwards, as many as the cell is wide. A negative `low` adds zeros."""

    low: int


@dataclass(frozen=True)
class Join:
    """Wiring: a above the lowest `bits` bits of b."""

    bits: int


@dataclass(frozen=True)
class Add:
    """One carry chain: a * 2^shifts[0], plus or minus b * 2^shifts[1]."""

    shifts: tuple[int, int]
    subtract: bool


@dataclass(frozen=True)
class Mac:
    """One DSP block: a * b + c."""


@dataclass(frozen=True)
class Mux:
    """b if this bit of a is set, otherwise c."""

    bit: int = 0


@dataclass(frozen=True)
class Output:
    """Takes I, Q and, where it is counted, the limited flag, all in the same clock cycle."""


type Block = (
    g.Input
    | g.Constant
    | g.Parameter
    | g.Delay
    | g.Follow
    | g.ShiftLeft
    | g.Saturate
    | g.Table
    | g.BitLength
    | Slice
    | Join
    | Add
    | Mac
    | Mux
    | Output
)


@dataclass(frozen=True)
class Label:
    """What a reader is told about a signal."""

    name: str
    stage: str
    fraction: int

    def part(self, suffix: str, shift: int = 0) -> Label:
        """The label of a helper signal whose lowest bit is worth 2^shift of this one's."""
        return Label(f"{self.name}_{suffix}", self.stage, self.fraction - shift)

    def scaled(self, shift: int) -> Label:
        return Label(self.name, self.stage, self.fraction - shift)


class Summand(NamedTuple):
    """weight * floor(the product of the factors / 2^dropped)."""

    weight: int
    factors: tuple[Cell, ...]
    dropped: int = 0


class Formula(NamedTuple):
    """What a reader is told that a cell's adders and blocks come to: floor((summands + bias) / 2^dropped)."""

    summands: list[Summand]
    bias: int = 0
    dropped: int = 0


@dataclass(eq=False)
class Cell:
    """One signal of one lane. Its value lies from `low` to `high` in every cycle that carries a sample."""

    op: Block
    args: tuple[Cell, ...] = field(repr=False)  # shared arguments would be printed once for each path
    low: int
    high: int
    label: Label
    formula: Formula | None = field(default=None, repr=False)

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def width(self) -> int:
        return g.width_of(self.low, self.high)

    @property
    def signed_width(self) -> int:
        return g.width_of(min(self.low, -1), self.high)

    @property
    def constant(self) -> bool:
        return isinstance(self.op, g.Constant)

    @property
    def claims_register(self) -> bool:
        """Whether synthesis merges the cell with the register after it, which a DSP block then cannot take."""
        return isinstance(self.op, g.Saturate | g.Table | Mux) and not any(self.leads)

    @property
    def leads(self) -> tuple[int, ...]:
        """For each argument, the registers inside the cell between it and the result."""
        if isinstance(self.op, Mac):
            return (3, 3, 1)
        if isinstance(self.op, g.Follow):
            return (2,)
        if isinstance(self.op, g.Table) and len(self.op.values) > LARGEST_LOGIC_TABLE:
            return (2,)
        return (0,) * len(self.args)


@dataclass(frozen=True)
class Term:
    """A cell times plus or minus a power of two, which costs nothing until it is added."""

    cell: Cell
    shift: int = 0
    negative: bool = False

    @property
    def range(self) -> Range:
        low, high = self.cell.low << self.shift, self.cell.high << self.shift
        return (-high, -low) if self.negative else (low, high)

    def scaled(self, shift: int, negative: bool) -> Term:
        return Term(self.cell, self.shift + shift, self.negative != negative)


def constant(value: int) -> Cell:
    return Cell(g.Constant(value), (), value, value, Label("constant", "", 0))


def trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1


class Netlist:
    """Makes cells, shares repeated ones, and keeps a rough count of the cycles before each is ready."""

    def __init__(self) -> None:
        self.ready: dict[Cell, int] = {}
        self._known: dict[object, Cell] = {}

    def add(self, op: Block, args: tuple[Cell, ...], limits: Range, label: Label) -> Cell:
        if limits[0] == limits[1] and not isinstance(op, Output):
            return constant(limits[0])
        inputs = tuple(arg.op if arg.constant else arg for arg in args)
        key = (op, inputs, limits, label if isinstance(op, g.Parameter) else None)
        if key not in self._known:
            cell = self._known[key] = Cell(op, args, *limits, label)
            own = not isinstance(op, Slice | Join | Mac | g.WITH_MEMORY)
            arrivals = (self.ready.get(arg, 0) + lead for arg, lead in zip(args, cell.leads, strict=True))
            self.ready[cell] = max(arrivals, default=-1) + own
        return self._known[key]

    def shifted(self, cell: Cell, right: int, label: Label) -> Cell:
        """floor(cell / 2^right), where `right` may be negative."""
        if right == 0:
            return cell
        if cell.op == Join(right):
            return cell.args[0]
        low, high = (end >> right if right > 0 else end << -right for end in (cell.low, cell.high))
        return self.add(Slice(right), (cell,), (low, high), label)

    def field(self, cell: Cell, low: int, bits: int, label: Label) -> Cell:
        """Some bits of a cell, as an unsigned number."""
        mask = (1 << bits) - 1
        if cell.constant:
            return constant(cell.low >> low & mask)
        if cell.op == Join(bits) and low == 0:
            return cell.args[1]
        return self.add(Slice(low), (cell,), (0, mask), label)

    def needed_by(self, output: Cell) -> list[Cell]:
        """The inputs, and the cells that `output` depends on, each after its arguments."""
        live = {output}
        for cell in reversed(self.ready):
            if cell in live:
                live.update(cell.args)
        return [cell for cell in self.ready if cell in live or isinstance(cell.op, g.Input)]
