"""`dpdgen evaluate`."""

from dpdgen.api import arguments
from dpdgen.api.load import loaded
from dpdgen.errors import InputError
from dpdgen.options import takes
from dpdgen.training.evaluation import Evaluation, evaluate_model
from dpdgen.training.wanted import read_wanted


@takes(arguments.Evaluate)
def evaluate(given: arguments.Evaluate) -> Evaluation:
    """Predict what an existing model does on the amplifier of a new capture, or on other traffic."""
    model = loaded(given.model)
    if given.capture.is_demo:
        raise InputError("Name a capture of the amplifier: `data`, or `pa_in` and `pa_out`.")
    wanted = None if given.wanted is None else read_wanted(given.wanted, model.channel)
    return evaluate_model(model, given.capture, wanted)
