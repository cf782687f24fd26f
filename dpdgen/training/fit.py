"""Fitting networks to a problem, and choosing one: the best within a budget, or the cheapest that meets a target."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.errors import CheckError
from dpdgen.fitting.candidates import Candidates
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fitting.sparse import cost_curve, grown_and_pruned
from dpdgen.models.cost import Measure, cost_of
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import Network
from dpdgen.signals.metrics import aclr
from dpdgen.training.assessment import Figures, Testbed, post_inverse_db
from dpdgen.training.cascade import tuned
from dpdgen.training.dense import DenseFamily
from dpdgen.training.options import TrainingOptions
from dpdgen.training.problem import Problem
from dpdgen.training.ranges import uncertainty

# Cycles of growing and pruning. Beyond the large budget there are half as many, as they cost more and gain less.
_CYCLES, _LARGE_BUDGET = 4, 700
_FIRST_BUDGET, _LAST_BUDGET = 100, 3200  # for a target; no capture tried has supported more
_STALL_DB, _STALL_SHARE = 0.25, 0.2  # if twice the budget gains less, or less of what is missing, more will not do
_MARGIN_DB = 0.05  # left for the fixed-point model
_TRIM = 0.96  # about one link at the smallest budgets
_EQUAL = 1.003  # losses this close count as equal, and the cheaper network wins


def sparse_network(
    problem: Problem,
    scaled: ScaledCapture,
    options: TrainingOptions,
    measure: Measure,
    budget: int,
    start: Network | None = None,
) -> Network:
    candidates = Candidates(problem.train, scaled.dictionary, options.activation or "relu", scaled.corrects_modulator)
    start = start or Network({}, tabulated=options.model == "lut")
    cycles = _CYCLES if budget <= _LARGE_BUDGET else _CYCLES // 2
    rng = np.random.default_rng(options.seed)
    return grown_and_pruned(start, candidates, problem.validation, measure, budget, cycles, rng)


def fitter(
    problem: Problem, scaled: ScaledCapture, options: TrainingOptions
) -> Callable[[Measure, int], list[Network]]:
    """A function that gives the family's best network within a budget, and whatever others came with it."""
    if not options.is_sparse:
        return DenseFamily(options, scaled.dictionary, problem).networks

    def networks(measure: Measure, budget: int) -> list[Network]:
        best = sparse_network(problem, scaled, options, measure, budget)
        return cost_curve(best, problem.train, measure) if best.weights else []

    return networks


def _affordable(networks: Iterable[Network], options: TrainingOptions) -> list[Network]:
    """Those within every budget, cheapest first."""
    budgets = options.budgets
    costs = {network: [cost_of(network).price(measure) for measure in budgets] for network in networks}
    within = (n for n in costs if all(cost <= most for cost, most in zip(costs[n], budgets.values(), strict=True)))
    return sorted(within, key=costs.__getitem__)


def _within_budget(problem: Problem, testbed: Testbed, options: TrainingOptions) -> tuple[Network, list[Network]]:
    measure, budget = next(iter(options.budgets.items()))
    networks = _affordable(fitter(problem, testbed.scaled, options)(measure, budget), options)
    if not networks:
        raise CheckError(
            f"No {options.model} model within {budget:,} {measure} improves on the bare amplifier. "
            f"Raise `max_{measure}`, or look at the capture with `dpdgen inspect`."
        )
    losses = [Evaluation(network, problem.validation).loss for network in networks]
    chosen = next(n for n, loss in zip(networks, losses, strict=True) if loss <= _EQUAL * min(losses))
    return tuned(chosen, problem.cascade), [network for network in networks if network is not chosen]


def _check_resolution(testbed: Testbed, target_db: float) -> None:
    aclr(testbed.amplifier(testbed.wanted.samples), testbed.scaled.capture.channel)  # refuses what has no ACLR
    floor = uncertainty(testbed.simulation)
    if floor and (floor_db := floor.aclr_db) is not None and target_db < floor_db:
        raise CheckError(
            f"The model of the amplifier resolves ACLR only down to {floor_db:.1f} dBc, so {target_db:g} dBc cannot be "
            "predicted. Ask for less, add a capture taken while predistorting, or set a budget instead."
        )


def _to_target(problem: Problem, testbed: Testbed, options: TrainingOptions) -> tuple[Network, list[Network]]:
    targets = options.target_nmse, options.target_aclr
    if options.target_aclr is not None:
        _check_resolution(testbed, options.target_aclr)

    def shortfall(network: Network) -> float:
        model = testbed.predistorter(options.model, network)
        if options.target_aclr is None:
            figures = Figures(post_inverse_db(model, testbed.scaled.capture.validation, evaluate), None)
        else:
            figures = testbed.figures(model, evaluate, options)
        pairs = zip(figures, targets, strict=True)
        return max((figure or 0) - target for figure, target in pairs if target is not None) + _MARGIN_DB

    def finished(network: Network) -> Network:
        """Tuning serves ACLR, and may cost NMSE. It is kept unless it moves the model away from a missed target."""
        better = tuned(network, problem.cascade)
        return better if better is network or shortfall(better) <= max(shortfall(network), 0) else network

    (measure, limit), fitted = next(iter(options.budgets.items())), fitter(problem, testbed.scaled, options)
    shortfalls: dict[Network, float] = {}
    budget, nearest = _FIRST_BUDGET, math.inf
    while True:
        networks = _affordable(fitted(measure, min(budget, limit)), options)
        shortfalls |= {n: shortfall(n) for n in (*networks[:-1], *map(finished, networks[-1:]))}
        previous, nearest = nearest, min(shortfalls.values(), default=nearest)
        if nearest <= 0:
            break
        # The sparse recipe improves steadily; a dense model may wait for a far tap to come into its window.
        has_stalled = options.is_sparse and previous - nearest < max(_STALL_DB, _STALL_SHARE * nearest)
        if has_stalled or budget >= min(limit, _LAST_BUDGET):
            named = (f"{name} {db:g} dB" for name, db in zip(("NMSE", "ACLR"), targets, strict=True) if db is not None)
            raise CheckError(
                f"No model up to {min(budget, limit):,} {measure} reaches {' and '.join(named)}; the best falls "
                f"{nearest:.1f} dB short. Ask for less, raise the budget, or capture with less noise."
            )
        budget *= 2

    first = next(network for network in _affordable(shortfalls, options) if shortfalls[network] <= 0)
    chosen = finished(first)
    while options.is_sparse:  # pruning alone does worse than growing and pruning at the lower cost
        budget = int(_TRIM * cost_of(chosen).price(measure))
        cheaper = sparse_network(problem, testbed.scaled, options, measure, budget, chosen)
        if not cheaper.weights or shortfall(cheaper := finished(cheaper)) > 0:
            break
        chosen = cheaper
    return chosen, [network for network in shortfalls if network is not first]


def fit(problem: Problem, testbed: Testbed, options: TrainingOptions) -> tuple[Network, list[Network]]:
    """The network that the options ask for, and the others that were met on the way."""
    return (_to_target if options.has_target else _within_budget)(problem, testbed, options)
