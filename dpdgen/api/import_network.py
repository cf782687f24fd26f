"""A user's own feed-forward network as a predistorter."""

import copy
import hashlib
import math
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError

from dpdgen.api import arguments
from dpdgen.arrays import Complex, Real
from dpdgen.captures import gain
from dpdgen.captures.amplifier_fit import FIT_MEMORY, AmplifierFit
from dpdgen.captures.capture import Capture
from dpdgen.errors import CheckError, InputError
from dpdgen.fitting.excerpts import excerpt
from dpdgen.fixed.engine import evaluate_fixed
from dpdgen.modelfile.file import check_model_path, save_model
from dpdgen.models.evaluation import evaluate
from dpdgen.models.network_inputs import Conventions, parse_inputs
from dpdgen.models.onnx_import import input_port, read_layers, sample_shape
from dpdgen.models.predistorter import FULL_SCALE, MIN_RADIUS, PEAK_STEPS, Predistorter
from dpdgen.models.record import Record
from dpdgen.options import takes
from dpdgen.progress import step
from dpdgen.signals.metrics import inband_evm_db, nmse_db
from dpdgen.training.quantisation import quantise_to_match
from dpdgen.training.wanted import captured_input, kept_signals

if TYPE_CHECKING:
    import torch

MAX_FILE_BYTES = 64 << 20
MAX_WEIGHTS = 6000
_CALIBRATION_SAMPLES = 12288  # from each split
_ROOM = 1.003  # the clamp and the limiter act a little inside their radii
_SAME_DB = -80.0  # single-precision rounding lies below this
_HARM_DB = 3.0  # more than the rough fit of the amplifier can be wrong by
_MARGIN_DB = 9.0  # for waveforms that are quieter or wider than the calibration's


def _read(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB. Import a smaller network.")
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
        for tensor in model.graph.initializer:  # the checker lets sizes and types through that do not agree
            onnx.numpy_helper.to_array(tensor)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the network's ONNX file.") from error
    except (DecodeError, onnx.checker.ValidationError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a valid ONNX file. Export the network again.\n{error}") from error
    return model


def _export(module: torch.nn.Module, columns: int) -> onnx.ModelProto:
    import torch

    if not isinstance(module, torch.nn.Module):
        raise InputError(f"Give an ONNX file's path or a torch.nn.Module, not a {type(module).__name__}.")
    try:
        frozen = copy.deepcopy(module).cpu().float().eval()
        program = torch.onnx.export(frozen, (torch.zeros(1, columns),), dynamo=True, verbose=False)
    except RuntimeError as error:
        raise InputError(
            f"torch cannot export the module for an input of shape [1, {columns}]. Check the description of "
            "its inputs, or export it to ONNX yourself."
        ) from error
    assert program is not None
    exported: onnx.ModelProto = program.model_proto
    return exported


def _run_original(model: onnx.ModelProto, features: Real) -> Real:
    port = input_port(model)
    tensor = port.type.tensor_type
    batch = min(tensor.shape.dim[0].dim_value if tensor.shape.dim else 0, 1 << 16) or 1024
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        padded = np.pad(features, ((0, -len(features) % batch), (0, 0)))
        batches = padded.reshape(-1, batch, *sample_shape(port, features.shape[1]))
        batches = batches.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        outputs = [session.run(None, {port.name: values})[0].reshape(batch, 2) for values in batches]
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise InputError(f"onnxruntime cannot run the network. Export it again.\n{error}") from error
    return np.concatenate(outputs)[: len(features)]


def _ranges(signal: Complex, output: Complex, limit: float | None) -> tuple[float, int, int]:
    """The step size, the clamp and the limit."""
    if not (np.isfinite(output).all() and output.any()):
        raise InputError("The network's output is zero or not finite on this capture. Check the input scale.")
    peaks = [_ROOM * float(np.abs(values).max()) for values in (signal, output)]
    lsb = max(peaks) / PEAK_STEPS
    if min(peaks) < MIN_RADIUS * lsb:
        raise InputError(
            f"The network turns a peak of {peaks[0]:.3g} into one of {peaks[1]:.3g}, as no "
            "predistorter does. Check the inputs, the input scale, and whether it gives only a residual."
        )
    if limit is not None and not MIN_RADIUS * lsb <= limit < FULL_SCALE * lsb:
        raise InputError(
            f"The limit must be from {MIN_RADIUS * lsb:.4g} to {(FULL_SCALE - 1) * lsb:.4g} capture units."
        )
    return lsb, math.floor(peaks[0] / lsb), math.floor((limit or peaks[1]) / lsb)


def _doubts(model: Predistorter, capture: Capture, peak: float, limit: float) -> Iterator[str]:
    """A wrong description of the inputs still matches onnxruntime, so try the network on the amplifier too."""
    if limit > 1.01 * peak:
        yield f"The network may drive the PA {limit / peak - 1:.0%} above the capture's peak; a limit can lower that."
    train, wanted = excerpt(capture.train, _CALIBRATION_SAMPLES), model.excerpt.pa_in
    amplifier = AmplifierFit.fit(train.pa_in, train.pa_out, np.flatnonzero(train.usable(FIT_MEMORY, FIT_MEMORY)))
    rows = np.arange(FIT_MEMORY, len(wanted) - FIT_MEMORY)
    before, after = (
        inband_evm_db(amplifier.output(pa_in, rows), wanted[rows], capture.channel)
        for pa_in in (wanted, evaluate(model, wanted))
    )
    if after > before + _HARM_DB:
        yield (
            f"The network makes this amplifier worse: EVM goes from {before:.0f} to {after:.0f} dB (simulated). "
            "Check the order of its inputs, their scale, and whether it is phase-normalised or residual."
        )


@takes(arguments.Import)
def import_network(given: arguments.Import) -> Predistorter:
    """A model that follows your own network in fixed point. The PA input of `capture` calibrates its ranges."""
    network, inputs, capture, out = given.network, given.inputs, given.capture, given.out
    phase_normalised, limit, error_db = given.phase_normalised, given.limit, given.error_db
    if out is not None:
        check_model_path(Path(out))
    conventions = Conventions(
        parse_inputs(inputs, phase_normalised), phase_normalised, given.residual, given.input_scale
    )
    with step("Reading the network"):
        is_file = isinstance(network, str | os.PathLike)
        columns = len(conventions.columns)
        original = _read(Path(network)) if isinstance(network, str | os.PathLike) else _export(network, columns)
        layers = read_layers(original, columns)
        splits = (capture.train, capture.validation, capture.test)
        signal = np.concatenate([excerpt(split, _CALIBRATION_SAMPLES).pa_in for split in splits]).astype(complex)
        wanted = conventions.apply(partial(_run_original, original), signal)
    lsb, clamp, limit_steps = _ranges(signal, wanted, limit)
    weights = conventions.network(layers, lsb * FULL_SCALE)
    if not 0 < len(weights.weights) <= MAX_WEIGHTS:
        raise InputError(
            f"The network has {len(weights.weights):,} weights; from 1 to {MAX_WEIGHTS:,} can be imported."
        )

    rated = captured_input(capture)
    kept = kept_signals(capture, rated.samples)
    aim = gain.target_gain(capture, given.target_gain)
    model = Predistorter("imported", weights, lsb, clamp, PEAK_STEPS, aim, capture.channel, kept, capture_peak=clamp)
    if nmse_db(evaluate(model, signal), wanted) > _SAME_DB:
        raise CheckError(
            "The imported network differs from what onnxruntime computes. Export it in single precision and "
            "eval mode, with the batch as the first axis."
        )
    with step("Choosing word lengths"):
        try:
            model = quantise_to_match(model, signal, error_db - _MARGIN_DB)
        except CheckError:  # 16-bit samples leave no margin
            model = quantise_to_match(model, signal, error_db)
    options: dict[str, str | int | float | None] = {
        "network": str(network) if is_file else type(network).__name__,
        "network_sha256": hashlib.sha256(original.SerializeToString()).hexdigest(),
        "inputs": inputs,
        "phase_normalised": str(phase_normalised),
        "residual": str(given.residual),
        "input_scale": given.input_scale,
        "limit": limit,
        "target_gain": str(given.target_gain),
        "error_db": float(error_db),
        "error_against_onnxruntime_db": round(nmse_db(evaluate_fixed(model, signal), wanted), 1),
    }
    versions = {package: version(package) for package in ("dpdgen", "numpy", "onnx", "onnxruntime")}
    record = Record(
        source=capture.source,
        data_sha256=capture.digest,
        corrections=(*capture.notes, *_doubts(model, capture, float(np.abs(signal).max()), limit_steps * lsb)),
        options=options,
        command=given.command,
        versions=versions,
        rated_rms=rated.rms,
        import_error_db=error_db,
    )
    model = replace(model, limit=limit_steps, record=record)
    if out is not None:
        save_model(model, Path(out))
    return model
