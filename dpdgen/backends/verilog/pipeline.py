"""Scheduled cells as named signals, with the registers between them and the delay lines."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from dpdgen.backends.reserved import C_WORDS, VERILOG_WORDS
from dpdgen.backends.verilog.cells import Cell, Output
from dpdgen.backends.verilog.schedule import operands
from dpdgen.models import graph as g

# Taps needed up to this many cycles apart share a delay line. Beyond that, the registers that
# would carry a tap to its user become a shift-register LUT, and a second line costs no more.
_SHARED_LINE_CYCLES = 2

_TEMPLATE_NAMES = ("aclk", "lane", "unused", "in_data", "out_data", "limited", "coefficients")
_CONTROL_NAMES = ("shift", "shift_at", "flush", "flush_at")


class Names:
    """Hands out identifiers, each once."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._copies: dict[str, int] = defaultdict(lambda: 1)

    def new(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._copies[wish] += 1
            name = f"{wish}_{self._copies[wish]}"
        self._taken.add(name)
        return name


class Kind(Enum):
    SOURCE = auto()  # an input, a parameter, a tap or a follower, which the stages only read
    WIRE = auto()
    REGISTER = auto()  # a cell's logic and the register after it
    COPY = auto()  # an earlier signal of the same cell, some cycles later


@dataclass(eq=False)
class Signal:
    """A cell's value as it stands `time` cycles after its sample was in the input register."""

    name: str
    kind: Kind
    cell: Cell
    time: int
    stage: str
    args: tuple[Signal | int, ...] = field(default=(), repr=False)

    @property
    def width(self) -> int:
        return self.cell.width

    @property
    def q_format(self) -> str:
        return g.Node(g.Input(0), (), self.cell.low, self.cell.high, "", "", self.cell.label.fraction).q_format

    @property
    def inputs(self) -> list[Signal]:
        return [arg for arg in self.args if isinstance(arg, Signal)]


@dataclass
class Line:
    """The past samples of `source`, shared by all lanes. It moves only in cycles that carry a sample."""

    name: str
    source: Signal
    taps: list[tuple[Signal, int]] = field(default_factory=list)

    @property
    def samples(self) -> int:
        return max(age for _, age in self.taps)


@dataclass
class Pipeline:
    """The whole datapath of one lane. `results` appear `depth` cycles after the input register."""

    signals: list[Signal]
    lines: list[Line]
    results: list[Signal]
    depth: int
    stages: list[str]
    names: Names
    cell_names: dict[Cell, str]

    @property
    def counts_limited(self) -> bool:
        """Whether the results are I, Q and the limited flag."""
        return len(self.results) > 2

    @property
    def followers(self) -> list[Signal]:
        return [s for s in self.signals if s.kind is Kind.SOURCE and isinstance(s.cell.op, g.Follow)]

    @property
    def remembered(self) -> set[Signal]:
        """What the delay lines and the followers read."""
        return {line.source for line in self.lines} | {follower.inputs[0] for follower in self.followers}

    def flush_beats(self, lanes: int) -> int:
        """The beats of zeros that clear every delay line and follower."""
        samples = [line.samples for line in self.lines] + [g.FOLLOW_SPAN for _ in self.followers]
        return -(-max(samples, default=0) // lanes)


def _share_lines(times: dict[Cell, int]) -> dict[Cell, int]:
    """The schedule with each tap moved back to a line on the same source, where there is one close by."""
    shared, latest = dict(times), dict[Cell, int]()
    for tap in sorted((cell for cell in times if isinstance(cell.op, g.Delay)), key=times.__getitem__):
        source = tap.args[0]
        if source not in latest or times[tap] - latest[source] > _SHARED_LINE_CYCLES:
            latest[source] = times[tap]
        shared[tap] = latest[source]
    return shared


def build_pipeline(cells: Sequence[Cell], schedule: dict[Cell, int]) -> Pipeline:
    times = _share_lines(schedule)
    stages = list(dict.fromkeys(cell.label.stage for cell in cells))
    names = Names([*C_WORDS, *VERILOG_WORDS, *_TEMPLATE_NAMES, *_CONTROL_NAMES])
    own_names = {cell: names.new(cell.label.name) for cell in cells}
    users: dict[Cell, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for cell in cells:
        for arg, lead in operands(cell):
            users[arg][times[cell] - lead].add(cell.label.stage)

    signals: dict[tuple[Cell, int], Signal] = {}
    lines: dict[Signal, Line] = {}
    for cell in cells:
        time, name, needed = times[cell], own_names[cell], users[cell]
        args = tuple(
            arg.low if arg.constant else signals[arg, time - lead]
            for arg, lead in zip(cell.args, cell.leads, strict=True)
        )
        if isinstance(cell.op, g.Input | g.Parameter | g.WITH_MEMORY):
            kind = Kind.SOURCE
        elif time in needed or any(cell.leads) or isinstance(cell.op, g.Table | Output):
            kind = Kind.WIRE
        else:
            kind, time = Kind.REGISTER, time + 1
        signal = signals[cell, time] = Signal(name, kind, cell, time, cell.label.stage, args)
        if isinstance(cell.op, g.Delay):
            (source,) = signal.inputs
            if source not in lines:
                lines[source] = Line(names.new(f"{source.name}_history"), source)
            lines[source].taps.append((signal, cell.op.samples))
        for later in sorted(use for use in needed if use > time):
            # A signal is carried forward by the first stage that still needs it.
            stage = min((stage for use in needed if use >= later for stage in needed[use]), key=stages.index)
            copy = Signal(names.new(f"{name}_at{later}"), Kind.COPY, cell, later, stage, (signal,))
            signal = signals[cell, later] = copy

    *computed, output = signals.values()
    return Pipeline(computed, list(lines.values()), output.inputs, output.time, stages, names, own_names)
