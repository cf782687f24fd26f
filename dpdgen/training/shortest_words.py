"""Choosing among a trained model's word lengths, by what they lose."""

import math

from dpdgen.errors import CheckError
from dpdgen.fitting.derivatives import Evaluation
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network import Network
from dpdgen.models.predistorter import Predistorter
from dpdgen.progress import step
from dpdgen.signals.metrics import decibels
from dpdgen.training.assessment import Testbed
from dpdgen.training.options import TrainingOptions
from dpdgen.training.problem import Problem
from dpdgen.training.quantisation import quantisations

_LOSS_SHARE = 0.6  # of the allowed loss; the rest is margin for other signals
_INTERFACE_NOISE = 1e-7  # the most that may be blamed on the 16-bit input and output
_INTERFACE_MARGIN = 1.5  # that noise is itself known only from the longest words


def quantise(network: Network, problem: Problem, testbed: Testbed, options: TrainingOptions) -> Predistorter:
    """The shortest words that lose no more NMSE and ACLR than the options allow, and still meet their targets."""
    model, allowed = testbed.predistorter(options.model, network), 10 ** (_LOSS_SHARE * options.fixed_loss / 10) - 1

    def bound_db(exact_db: float | None, finest_db: float | None, target_db: float | None) -> float:
        if exact_db is None or finest_db is None:
            return math.inf
        # No word length inside removes the noise of the 16-bit samples themselves.
        interface = min(max(10 ** (finest_db / 10) - 10 ** (exact_db / 10), 0), _INTERFACE_NOISE)
        return min(
            decibels(10 ** (exact_db / 10) * (1 + allowed) + _INTERFACE_MARGIN * interface), target_db or math.inf
        )

    with step("Choosing word lengths"):
        models = quantisations(model, problem.train, allowed * Evaluation(network, problem.validation).loss)
        exact, finest = testbed.figures(model, evaluate, options), testbed.figures(models[-1], evaluate_fixed, options)
        bounds = [*map(bound_db, exact, finest, (options.target_nmse, options.target_aclr), strict=True)]
        for fixed in models:
            figures = testbed.figures(fixed, evaluate_fixed, options)
            if all(figure is None or figure <= bound for figure, bound in zip(figures, bounds, strict=True)):
                return fixed
    raise CheckError(
        f"No word lengths keep the fixed-point model within {options.fixed_loss:g} dB of the float one"
        f"{' and on its target' * options.has_target}. Raise `fixed_loss`, or choose another `seed`."
    )
