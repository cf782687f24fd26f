"""report.html: one page that needs nothing else."""

from dataclasses import dataclass
from itertools import groupby

from matplotlib.ticker import EngFormatter

from dpdgen.assets import render
from dpdgen.backends.manifest import Manifest
from dpdgen.features.slow import time_constant
from dpdgen.models import graph as g
from dpdgen.models.cost import PROTECTION_FLOPS
from dpdgen.models.predistorter import Predistorter
from dpdgen.report.plots import Plot
from dpdgen.signals.metrics import evm_percent
from dpdgen.verification.result import Verification

REPORT = "report.html"


@dataclass(frozen=True)
class Block:
    """A stage of the datapath: the stages that it reads, and the signals that it passes on."""

    stage: str
    sources: list[str]
    results: list[g.Node]


def blocks(graph: g.Graph) -> list[Block]:
    nodes = graph.nodes
    passed_on = {arg for node in nodes for arg in node.args if nodes[arg].stage != node.stage}
    found = []
    for stage, group in groupby(range(len(nodes)), lambda index: nodes[index].stage):
        members = list(group)
        sources = dict.fromkeys(nodes[arg].stage for arg in sorted(a for i in members for a in nodes[i].args))
        results = [nodes[index] for index in members if index in passed_on or index in graph.outputs]
        signals = [node for node in results if not isinstance(node.op, g.Constant | g.Parameter)]
        found.append(Block(stage, [source for source in sources if source != stage], signals))
    return found


def slow_envelopes(model: Predistorter) -> list[tuple[str, float, float]]:
    """What each follows, and its time constants in seconds as that rises and as it falls."""
    factors = (factor for feature in model.network.features for factor in feature if factor.kind == "slow")
    rate = model.channel.sample_rate_hz
    return [
        ("amplitude" if power == 1 else "power", time_constant(rise, rate), time_constant(fall, rate))
        for fall, rise, power in sorted({(factor.fall, factor.rise, factor.power) for factor in factors})
    ]


def render_report(
    model: Predistorter,
    graph: g.Graph,
    manifest: Manifest,
    plots: list[Plot],
    verification: Verification | None = None,
) -> str:
    stages = blocks(graph)
    names = [block.stage for block in stages] + [*model.cost.flops_by_stage, *manifest.estimate_by_stage]
    hardware = manifest.hardware
    return render(
        "report/report.html.j2",
        model=model,
        record=model.record,
        manifest=manifest,
        verification=verification,
        plots=plots,
        slow_envelopes=slow_envelopes(model),
        seconds=EngFormatter("s", places=1),
        blocks=stages,
        stages=list(dict.fromkeys(names)),
        evm_percent=evm_percent,
        protection_flops=PROTECTION_FLOPS,
        sample_rate_msps=model.channel.sample_rate_hz / 1e6,
        bandwidth_mhz=model.channel.bandwidth_hz / 1e6,
        throughput_msps=hardware.clock_mhz * hardware.lanes,
    )
