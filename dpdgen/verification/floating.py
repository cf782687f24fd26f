"""The integer reference against the float model. A mistake in lowering would be shared by every back end."""

import numpy as np

from dpdgen.arrays import Integers
from dpdgen.fixed.engine import from_samples
from dpdgen.models import evaluation
from dpdgen.models.predistorter import Predistorter
from dpdgen.signals.metrics import decibels, power
from dpdgen.verification.reference import OnnxStream
from dpdgen.verification.stream import Stream

_SAME_DB = -80.0  # single-precision rounding lies below this
_CLOSE_DB = -40.0  # 1% of the amplitude; a wrong sign, delay or scale in the lowering gives more
_FINEST_DB = -65.0  # word lengths stop growing where the noise of the 16-bit samples takes over
_SLACK_DB = 6.0  # this error covers the whole span, and a model's figures only one channel each


def tolerance_db(model: Predistorter) -> float:
    """Words are as short as the model's own error allows, so it may stray about as far as that."""
    scores, imported = model.record.nmse_db, model.record.import_error_db
    if imported is not None:
        return imported + _SLACK_DB
    coarse_db = max(_CLOSE_DB, scores.test) if scores else _CLOSE_DB
    if prediction := model.record.prediction:
        return min(coarse_db, max(_FINEST_DB, max(prediction.after.figures.values()) + _SLACK_DB))
    return coarse_db


def compare_with_float(
    model: Predistorter, fixed: OnnxStream, floating: OnnxStream, samples: Integers
) -> tuple[float, list[str]]:
    """The integer file's error against the float model in dB of the input's power, and any failures."""
    signal = from_samples(samples)
    exact = evaluation.stream(model.flow, signal)
    exported = floating.run(Stream((samples * model.lsb).astype(np.float32))) @ [1, 1j] / model.scale
    reference = max(power(signal), power(exact), 1e-12)
    fixed_db, float_db = (
        decibels(power(np.nan_to_num(output, nan=1.0) - exact) / reference)
        for output in (from_samples(fixed.run(Stream(samples))), exported)
    )
    checks = (("integer", fixed_db, tolerance_db(model)), ("float", float_db, _SAME_DB))
    return fixed_db, [
        f"The {kind} ONNX file differs from the stored float model by {error:.1f} dB on the wanted "
        f"signal; at most {most:.1f} dB is allowed."
        for kind, error, most in checks
        if error > most
    ]
