"""One trial of a search: a family's shape is suggested, fitted and scored."""

from dataclasses import replace

import optuna
from pydantic import TypeAdapter

from dpdgen.amplifiers.scaled_capture import ScaledCapture
from dpdgen.models.cost import cost_of
from dpdgen.models.network import Head, Network, Neuron, Source
from dpdgen.training.cascade import tuned
from dpdgen.training.dense import DenseFamily, Shape
from dpdgen.training.fit import sparse_network
from dpdgen.training.options import MIN_BUDGET, TrainingOptions

_BUDGET_RANGE = 30  # from the cheapest trial to the dearest
FAMILIES: dict[str, dict[str, str]] = {
    "best": {"model": "fsnn", "recipe": "best"},
    "paper": {"model": "fsnn", "recipe": "paper"},
    "pnn": {"model": "pnn"},
    "mp": {"model": "mp"},
    "gmp": {"model": "gmp"},
    "lut": {"model": "lut"},
}
_WEIGHTS = TypeAdapter(list[tuple[Neuron | Head, Source, float]])


def family_options(options: TrainingOptions, family: str) -> TrainingOptions:
    """Without `memory`, which in a search bounds the shared dictionary and fixes no shape."""
    optimiser = options.optimiser if family in ("paper", "pnn") else "lm"
    return replace(options, learning=options.method, optimiser=optimiser, memory=None, **FAMILIES[family])  # type: ignore[arg-type]


def stored(network: Network) -> str:
    return _WEIGHTS.dump_json([(*link, weight) for link, weight in network.weights.items()]).decode()


def restored(text: str, family: str) -> Network:
    weights = {(target, source): weight for target, source, weight in _WEIGHTS.validate_json(text)}
    return Network(weights, tabulated=family == "lut")


def _outline(trial: optuna.Trial, family: DenseFamily) -> Shape:
    model, dictionary = family.options.model, family.dictionary
    lookahead = 0 if model == "fsnn" else trial.suggest_int("lookahead", 0, min(dictionary.lookahead, 10))
    if model in ("fsnn", "pnn"):
        depth = trial.suggest_int("depth", 1, 3)
        hidden = tuple(trial.suggest_int(f"width{layer}", 1, 24, log=True) for layer in range(depth))
        return Shape(0, lookahead, hidden=hidden)
    order = trial.suggest_int("order", 2, dictionary.order + 1)
    if model == "mp":
        return Shape(0, lookahead, order)
    return Shape(0, lookahead, order, trial.suggest_int("cross_order", 1, 4), trial.suggest_int("cross_lags", 1, 3))


def suggested(trial: optuna.Trial, family: DenseFamily, scaled: ScaledCapture) -> Network | None:
    """A fitted network, or None where the suggested shape cannot fit the budget.

    The FLOPs are searched in place of k or the memory, which is then the largest that they allow.
    """
    options, problem, most = family.options, family.problem, family.options.budgets["flops"]
    budget = trial.suggest_int("flops", max(most // _BUDGET_RANGE, MIN_BUDGET), most, log=True)
    if options.is_sparse:
        network = sparse_network(problem, scaled, options, "flops", budget)
        return tuned(network, problem.cascade) if network.weights else None
    shape = family.largest(_outline(trial, family), "flops", budget)
    shape = replace(shape, size=max(shape.size, 1))  # a trial that fails would teach the sampler nothing
    if cost_of(family.blank(shape)).flops > most:
        return None
    trial.set_user_attr("size", shape.size)
    return tuned(family.fitted(family.started(shape)), problem.cascade)
