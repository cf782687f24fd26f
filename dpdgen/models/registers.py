"""How a model's weights, clamp and limit become the values of a reloadable graph's registers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from dpdgen.models.graph import Graph
from dpdgen.models.network import Link


@dataclass(frozen=True)
class Format:
    """A multiple of 2^-fraction, of magnitude below 2^integer."""

    integer: int
    fraction: int


@dataclass(frozen=True)
class Registers:
    """Registers by their number. One that is not named here, which is the bypass, holds 0.

    `shares` says how much of a link's weight goes into each register. A plain link has one register to itself.
    The links of a table share its knots: a link from |x|^3 adds 1/8 of its weight to the knot at |x| = 1/2.
    """

    shares: Mapping[Link, Mapping[int, float]]
    clamp: int | None
    limit: int | None

    def fill(self, graph: Graph, weights: Mapping[Link, float], clamp: int | None, limit: int | None) -> Graph:
        totals = dict.fromkeys(range(len(graph.parameters)), 0.0)
        for link, weight in weights.items():
            for register, share in self.shares.get(link, {}).items():
                totals[register] += weight * share
        radii = {self.clamp: clamp, self.limit: limit}
        image = []
        for register, node in enumerate(graph.nodes[index] for index in graph.parameters):
            code = radii.get(register) or round(math.ldexp(totals[register], node.fraction))
            image.append(min(max(code, node.low), node.high))
        return graph.loaded(image)
