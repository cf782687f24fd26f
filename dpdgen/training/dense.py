"""The paper's four models, each of a fixed, dense shape: MP, GMP, the PNN and the feature-selection network."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from dpdgen.features.dictionary import Dictionary
from dpdgen.features.feature import Factor, Feature
from dpdgen.features.selection import select_features
from dpdgen.fitting.adam import adam
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.levenberg import coarse_to_fine, levenberg_marquardt
from dpdgen.models.cost import Measure, cost_of
from dpdgen.models.network import BIAS, Head, Link, Network, Neuron, Source
from dpdgen.progress import step
from dpdgen.training.options import TrainingOptions
from dpdgen.training.problem import Problem

_MAX_KEEP, _SELECTION_SAMPLES = 200, 15_000  # the paper's
_MAX_TAPS = 64  # more would pass the largest useful budget
_FIRST_STEPS, _FINALISTS, _STEPS = 8, 2, 80  # a few steps rank the shapes, and only the best are trained to the end
_NEURON_START, _HEAD_START = 0.5, 0.002  # the RMS of a first drive: inside a tanh's linear range, and near no change
_HIDDEN = ((1,), (2,), (3,), (4,), (6,), (8,), (12,), (16,), (24,), (4, 4), (8, 6), (16, 12))


@dataclass(frozen=True)
class Shape:
    """`size` is the number of taps, or for the feature-selection network of features.

    A GMP's cross terms have `cross_order` envelope powers at each of `cross_lags` lags and leads.
    """

    size: int
    lookahead: int = 0
    order: int = 0
    cross_order: int = 0
    cross_lags: int = 0
    hidden: tuple[int, ...] = ()

    @property
    def delays(self) -> range:
        ahead = min(self.lookahead, self.size - 1)
        return range(-ahead, self.size - ahead)


def _polynomial_links(shape: Shape) -> Iterator[Link]:
    lags = [sign * lag for lag in range(1, shape.cross_lags + 1) for sign in (1, -1)]
    terms = [*product([0], range(1, shape.order)), *product(lags, range(1, shape.cross_order + 1))]
    for delay, imaginary in product(shape.delays, (False, True)):
        head = Head("tap", delay, imaginary)
        yield head, BIAS
        yield from ((head, (Factor("env", delay + lag, power),)) for lag, power in terms)


def _pnn_features(shape: Shape) -> list[Feature]:
    """Re z_0 is the envelope and Im z_0 is zero, so tap 0 gives one input."""
    kinds = ("re", "im", "env")
    return [(Factor(kind, delay),) for delay in shape.delays for kind in kinds if delay or kind == "env"]  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class DenseFamily:
    options: TrainingOptions
    dictionary: Dictionary
    problem: Problem

    @cached_property
    def ranking(self) -> tuple[Feature, ...]:
        """The paper's selection: LASSO, then MRMR."""
        train, options = self.problem.train, self.options
        keep, form = options.keep or _MAX_KEEP, options.mrmr_form
        return select_features(
            train.signal, train.target, self.dictionary, "lasso-mrmr", _SELECTION_SAMPLES, keep,
            usable=train.usable, mrmr_form=form, seed=options.seed,
        ).features  # fmt: skip

    def blank(self, shape: Shape) -> Network:
        """The shape's links, with every weight 0."""
        if self.options.model in ("mp", "gmp"):
            return Network(dict.fromkeys(_polynomial_links(shape), 0.0))
        sources: list[Source] = [*(_pnn_features(shape) if self.options.model == "pnn" else self.ranking[: shape.size])]
        links: list[Link] = []
        for layer, width in enumerate(shape.hidden, 1):
            neurons = [Neuron(layer, index, self.options.activation or "tanh") for index in range(width)]
            links += product(neurons, [BIAS, *sources])
            sources = [*neurons]
        links += product([Head("phase", 0, False), Head("phase", 0, True)], [BIAS, *sources])
        return Network(dict.fromkeys(links, 0.0))

    def started(self, shape: Shape) -> Network:
        """With random weights that keep each neuron's drive around zero, and the output near the input."""
        network, rng = self.blank(shape), np.random.default_rng(self.options.seed)
        if not network.neurons:
            return network
        at, weights = Evaluation(Network({}), self.problem.train), dict[Link, float]()
        for target, blank in network.rows.items():
            size = (_NEURON_START if isinstance(target, Neuron) else _HEAD_START) / np.sqrt(len(blank))
            row = {s: float(rng.normal() * size / (at.values(s).std() + 1e-4)) for s in blank if s != BIAS}
            row[BIAS] = float(rng.normal() * size - at.drive(row).mean())
            if isinstance(target, Neuron):
                at.add_neuron(target, row)
            weights |= {(target, source): weight for source, weight in row.items()}
        return network.with_weights(weights)

    def fitted(self, network: Network) -> Network:
        with step(f"Fitting {len(network.weights):,} weights") as update:
            if self.options.optimiser == "adam":
                return adam(network, self.problem.train, self.options.seed, update=update)
            return coarse_to_fine(network, self.problem.train, _STEPS).network

    def _outlines(self) -> Iterator[Shape]:
        """The shapes to try, but for their size."""
        options = self.options
        ahead: tuple[int, ...] = (0, 1, 2, 4, 8) if options.lookahead is None else (options.lookahead,)
        orders = (2, 3, 4, 5, 7) if options.order is None else (options.order,)
        widths = (options.hidden,) if options.hidden else _HIDDEN
        if options.model == "mp" or (options.model == "gmp" and self.dictionary.memory == 1 and not options.memory):
            yield from (Shape(0, *values) for values in product(ahead, orders))
        elif options.model == "gmp":
            yield from (Shape(0, *values) for values in product(ahead, orders, (1, 2, 3), (1, 2)))
        else:
            ahead = ahead[1:4:2] or ahead if options.model == "pnn" else (0,)
            yield from (Shape(0, lookahead, hidden=hidden) for lookahead, hidden in product(ahead, widths))

    def largest(self, outline: Shape, measure: Measure, budget: float) -> Shape:
        if self.options.model == "fsnn":
            sizes = [self.options.keep] if self.options.keep else range(1, len(self.ranking) + 1)
        else:
            taps = range(1, min(self.dictionary.memory, _MAX_TAPS) + 1)
            sizes = [min(self.options.memory, self.dictionary.memory)] if self.options.memory else taps
        count = bisect_right(
            sizes, budget, key=lambda size: cost_of(self.blank(replace(outline, size=size))).price(measure)
        )
        size = sizes[count - 1] if count else 0
        return replace(outline, size=size, lookahead=min(outline.lookahead, max(size - 1, 0)))

    def networks(self, measure: Measure, budget: float) -> list[Network]:
        """The largest network of each outline within the budget. Only the most promising are trained to the end."""
        shapes = dict.fromkeys(self.largest(outline, measure, budget) for outline in self._outlines())
        networks = [self.started(shape) for shape in shapes if shape.size]
        if len(networks) > 1:
            with step(f"Trying {len(networks)} shapes") as update:
                for count, network in enumerate(networks):
                    networks[count] = levenberg_marquardt(network, self.problem.train, _FIRST_STEPS).network
                    update((count + 1) / len(networks))
            networks.sort(key=lambda network: Evaluation(network, self.problem.validation).loss)
        return [*map(self.fitted, networks[:_FINALISTS])]
