"""One trial of a search: a family's shape is suggested, fitted and scored."""

from dataclasses import replace

import optuna
from pydantic import TypeAdapter

from dpdgen.models.cost import cost_of
from dpdgen.models.network import Head, Network, Neuron, Source
from dpdgen.training.dense import DenseFit, Shape
from dpdgen.training.options import MIN_BUDGET, TrainingOptions
from dpdgen.training.trainer import Trainer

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


def _outline(trial: optuna.Trial, family: str, fit: DenseFit) -> Shape:
    lookahead = 0 if family == "paper" else trial.suggest_int("lookahead", 0, min(fit.dictionary.lookahead, 10))
    if family in ("paper", "pnn"):
        depth = trial.suggest_int("depth", 1, 3)
        hidden = tuple(trial.suggest_int(f"width{layer}", 1, 24, log=True) for layer in range(depth))
        return Shape(0, lookahead, hidden=hidden)
    order = trial.suggest_int("order", 2, fit.dictionary.order + 1)
    if family == "mp":
        return Shape(0, lookahead, order)
    return Shape(0, lookahead, order, trial.suggest_int("cross_order", 1, 4), trial.suggest_int("cross_lags", 1, 3))


def suggested(trial: optuna.Trial, family: str, trainer: Trainer, max_flops: int) -> Network | None:
    """A fitted network, or None where the suggested shape cannot fit `max_flops`.

    The FLOPs are searched in place of k or the memory, which is then the largest that they allow.
    """
    budget = trial.suggest_int("flops", max(max_flops // 30, MIN_BUDGET), max_flops, log=True)
    if trainer.options.is_sparse:
        network = trainer.grown(trainer.sparse("flops"), budget)
        return trainer.lesson.tuned(network) if network.weights else None
    fit = trainer.dense
    shape = fit.largest(_outline(trial, family, fit), "flops", budget)
    shape = replace(shape, size=max(shape.size, 1))  # a trial that fails would teach the sampler nothing
    if cost_of(fit.blank(shape)).flops > max_flops:
        return None
    trial.set_user_attr("size", shape.size)
    return trainer.lesson.tuned(fit.fitted(fit.started(shape)))
