"""Choosing a network: the best within a budget, or the cheapest that meets a target."""

from dpdgen.errors import CheckError
from dpdgen.models.cost import cost_of
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import Network
from dpdgen.signals.metrics import aclr
from dpdgen.training.trainer import Trainer

_FIRST_BUDGET, _LAST_BUDGET = 100, 3200
_STALL_DB = 0.25  # when twice the budget gains less, more will not reach the target
_MARGIN_DB = 0.05  # left for the fixed-point model
_TRIM = 0.96
_EQUAL = 1.003  # losses this close count as equal, and the cheaper network wins


def _affordable(trainer: Trainer, networks: list[Network]) -> list[Network]:
    """Those within every budget, cheapest first."""
    budgets = trainer.options.budgets
    costs = {network: [cost_of(network).price(measure) for measure in budgets] for network in networks}
    within = (n for n in networks if all(c <= limit for c, limit in zip(costs[n], budgets.values(), strict=True)))
    return sorted(within, key=costs.__getitem__)


def _within_budget(trainer: Trainer) -> tuple[Network, list[Network]]:
    measure, budget = next(iter(trainer.options.budgets.items()))
    networks = _affordable(trainer, trainer.networks(measure, budget))
    if not networks:
        raise CheckError(
            f"No {trainer.options.model} model within {budget:,} {measure} improves on the bare amplifier. "
            f"Raise `max_{measure}`, or look at the capture with `dpdgen inspect`."
        )
    losses = [trainer.loss(network) for network in networks]
    chosen = next(n for n, loss in zip(networks, losses, strict=True) if loss <= _EQUAL * min(losses))
    return trainer.lesson.tuned(chosen), [network for network in networks if network is not chosen]


def _check_resolution(trainer: Trainer, target_db: float) -> None:
    simulation = trainer.simulation
    aclr(simulation.amplifier(simulation.wanted), simulation.channel)  # refuses what has no ACLR
    errors = trainer.model_error(trainer.setting.capture.validation)
    if errors and target_db < (finest_db := errors[1].figures["ACLR"]):
        raise CheckError(
            f"The model of the amplifier resolves ACLR only down to {finest_db:.1f} dBc, so "
            f"{target_db:g} dBc cannot be predicted. Ask for less, capture with less noise, or set a budget instead."
        )


def _to_target(trainer: Trainer) -> tuple[Network, list[Network]]:
    targets = trainer.options.targets
    if "ACLR" in targets:
        _check_resolution(trainer, targets["ACLR"])

    def shortfall(network: Network) -> float:
        figures = trainer.figures(trainer.predistorter(network), evaluate, "ACLR" in targets)
        return max(figures.get(name, 0) - target for name, target in targets.items()) + _MARGIN_DB

    def tuned(network: Network) -> Network:
        """Tuning serves ACLR, and may cost NMSE. It is kept unless it moves the model away from a missed target."""
        better = trainer.lesson.tuned(network)
        return better if better is network or shortfall(better) <= max(shortfall(network), 0) else network

    measure, limit = next(iter(trainer.options.budgets.items()))
    shortfalls: dict[Network, float] = {}
    budget, nearest, stalls = _FIRST_BUDGET, float("inf"), 0
    while True:
        networks = _affordable(trainer, trainer.networks(measure, min(budget, limit)))
        shortfalls |= {n: shortfall(n) for n in (*networks[:-1], *map(tuned, networks[-1:]))}
        previous, nearest = nearest, min(shortfalls.values(), default=nearest)
        if nearest <= 0:
            first = next(n for n in _affordable(trainer, list(shortfalls)) if shortfalls[n] <= 0)
            chosen = tuned(first)
            fit = trainer.sparse(measure)
            while trainer.options.is_sparse:  # pruning alone does worse than growing and pruning at the lower cost
                cheaper = trainer.grown(fit, int(_TRIM * cost_of(chosen).price(measure)), chosen)
                if not cheaper.weights or shortfall(cheaper := tuned(cheaper)) > 0:
                    break
                chosen = cheaper
            return chosen, [network for network in shortfalls if network is not first]
        # The sparse recipe improves steadily; a dense model may wait for a far tap to come into its window.
        stalls += trainer.options.is_sparse and previous - nearest < max(_STALL_DB, nearest / 5)
        if stalls or budget >= min(limit, _LAST_BUDGET):
            wanted = " and ".join(f"{name} {target:g} dB" for name, target in targets.items())
            raise CheckError(
                f"No model up to {min(budget, limit):,} {measure} reaches {wanted}; the "
                f"best falls {nearest:.1f} dB short. Ask for less, raise the budget, or capture with less noise."
            )
        budget *= 2


def choose(trainer: Trainer) -> tuple[Network, list[Network]]:
    """The network that the options ask for, and the others that were met on the way."""
    return _to_target(trainer) if trainer.options.targets else _within_budget(trainer)
