"""The AXI4-Lite register map of a reloadable design."""

from dataclasses import dataclass

from dpdgen.backends.verilog.bits import Bits, Part, literal, part
from dpdgen.backends.verilog.pipeline import Pipeline, Signal
from dpdgen.errors import InputError
from dpdgen.models import graph as g

CONTROL = {"design_id": 0x0, "count": 0x4, "swap": 0x8, "limited": 0xC}
_WORD = 32
_READ_GROUP = 8  # registers behind one stage of the read multiplexer


@dataclass(frozen=True)
class Register:
    """A parameter in both banks. `signal` is None if no output depends on it after all."""

    node: g.Node
    value: int
    number: int
    staged: int
    active: int
    offset: int
    signal: Signal | None

    @property
    def time(self) -> int:
        return self.signal.time if self.signal else 0

    @property
    def on_bus(self) -> Bits:
        return part("coefficients", 0, self.offset, self.node.width)

    @property
    def initial(self) -> Bits:
        return literal(self.node.width, self.value)

    def as_word(self, bank: str) -> Bits:
        name, width = f"{bank}_{self.node.name}", self.node.width
        sign: Bits = [Part(name, width - 1, width - 1, copies=_WORD - width)]
        return (sign if self.node.signed else literal(_WORD - width, 0))[: _WORD - width] + part(name, width, 0, width)


@dataclass(frozen=True)
class RegisterMap:
    """Four windows of 2^`index_bits` words: control, the staged bank, the active bank, and nothing."""

    design_id: int
    registers: list[Register]
    index_bits: int

    @property
    def address_bits(self) -> int:
        return self.index_bits + 4

    @property
    def bus_width(self) -> int:
        return sum(register.node.width for register in self.registers)

    @property
    def last_time(self) -> int:
        return max(register.time for register in self.registers)

    @property
    def ranges(self) -> list[tuple[int, int]]:
        return sorted({(register.node.low, register.node.high) for register in self.registers})

    @property
    def read_groups(self) -> list[list[Register]]:
        return [self.registers[i : i + _READ_GROUP] for i in range(0, len(self.registers), _READ_GROUP)]


def map_registers(graph: g.Graph, pipeline: Pipeline) -> RegisterMap:
    if not graph.parameters:
        raise InputError("This datapath has no loadable coefficients. Use `coefficients='fixed'`.")
    index_bits = max((len(graph.parameters) - 1).bit_length(), 4)
    window = 4 << index_bits
    signals = {s.cell.label.name: s for s in pipeline.signals if isinstance(s.cell.op, g.Parameter) and not s.args}
    registers, offset = [], 0
    for number, (index, parameter) in enumerate(graph.parameters.items()):
        node = graph.nodes[index]
        if g.width_of(min(node.low, -1), node.high) > _WORD:
            raise InputError(f"{node.name} does not fit a signed 32-bit register. Use `coefficients='fixed'`.")
        staged = window + 4 * number
        registers.append(
            Register(node, parameter.value, number, staged, staged + window, offset, signals.get(node.name))
        )
        offset += node.width
    return RegisterMap(graph.design_id, registers, index_bits)
