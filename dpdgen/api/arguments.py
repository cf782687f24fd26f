"""The arguments of each command. Those that several share are declared in the package that reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from dpdgen.backends.hardware import Hardware
from dpdgen.captures.options import CaptureOptions, File, Signal
from dpdgen.options import Option, Options
from dpdgen.training.options import DictionaryOptions, GainOptions, LearningOptions, TrainingOptions

if TYPE_CHECKING:
    import torch

    from dpdgen.backends.image import WeightsImage
    from dpdgen.captures.capture import Capture
    from dpdgen.models.predistorter import Predistorter
    from dpdgen.signals.amplifier import Amplifier

type Model = Predistorter | Path | str

_Capture = Annotated["Capture", Option("Give what `load_capture` returns.")]
_Model = Annotated[Model, Option("A model.", "FILE.dpd", positional=True)]
_ModelOut = Annotated[Path | str | None, Option("The model file to write.", "FILE.dpd", required=True)]
_Design = Annotated[Path | str, Option("A design folder.", "DIR", positional=True)]
_DesignOut = Annotated[Path | str, Option("The design folder to write.", "DIR")]
_Simulator = Annotated[Literal["icarus", "verilator"], Option("What simulates the Verilog.")]
_DESIGN = "hdl_out/dpd"


@dataclass(frozen=True, kw_only=True)
class _Recorded(Options):
    command: Annotated[str, Option("The command line, which a model keeps for its report.", hidden=True)] = ""


@dataclass(frozen=True, kw_only=True)
class _Learning(_Recorded, LearningOptions):
    wanted: Annotated[
        Signal | None,
        Option("What the radio is to send, in PA-input units. By default the captured input, or a refit's.", "FILE"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class _Training(_Learning, TrainingOptions):
    like: Annotated[Model | None, Option("Refit this model's weights.", "FILE.dpd")] = None
    amplifier: Annotated[
        Amplifier | None, Option("A function that stands in for the model of the amplifier.", hidden=True)
    ] = None


@dataclass(frozen=True, kw_only=True)
class Inspect(CaptureOptions):
    plot: Annotated[Path | str | None, Option("Draw AM/AM, AM/PM and spectra: .png, .svg or .pdf.", "FILE")] = None


@dataclass(frozen=True)
class Select(DictionaryOptions):
    capture: _Capture
    out: Annotated[Path | str | None, Option("Where to save the ranking.", "FILE.json")] = None
    _: KW_ONLY
    method: Annotated[Literal["greedy", "lasso-mrmr"], Option("How to select.")] = "greedy"
    samples: Annotated[int, Option("How many training samples to select on.", "N")] = 15_000
    keep: Annotated[int, Option("The most features to keep.", "K")] = 64


@dataclass(frozen=True)
class Train(_Training):
    capture: _Capture
    out: _ModelOut = None


@dataclass(frozen=True)
class Run(Hardware, _Training):
    capture: _Capture
    out: _DesignOut = _DESIGN
    _: KW_ONLY
    simulator: _Simulator = "icarus"


@dataclass(frozen=True)
class Evaluate(Options):
    model: _Model
    capture: _Capture
    _: KW_ONLY
    wanted: Annotated[
        Signal | None, Option("What the radio is to send, in PA-input units. By default the model's own.", "FILE")
    ] = None


@dataclass(frozen=True)
class Search(_Learning):
    capture: _Capture
    out: Annotated[Path | str, Option("The folder for the fronts, their models and the default storage.", "DIR")]
    _: KW_ONLY
    trials: Annotated[int, Option("How many in all, over every family and worker.", within=(1, 100_000))] = 100
    storage: Annotated[str | None, Option("A database such as postgresql://user@host/name.", "URL")] = None
    study: Annotated[str, Option("Tells searches in one storage apart.")] = "dpdgen"
    families: Annotated[
        Sequence[str], Option("The model families to search.", "A,B,...", parse=lambda text: text.split(","))
    ] = ("best", "paper", "pnn", "mp", "gmp")
    max_flops: Annotated[int, Option("The costliest model to try.")] = 1500


@dataclass(frozen=True)
class Apply(Options):
    model: _Model
    wanted: Annotated[File, Option("The wanted waveform, in the units of the PA input.", "IN", positional=True)]
    out: Annotated[Path | str, Option("The PA input: .npy, .mat, .csv, .sigmf-meta or .wv.", "OUT", positional=True)]
    engine: Annotated[Literal["fixed", "float"], Option("The arithmetic.")] = "fixed"
    _: KW_ONLY
    loop: Annotated[bool, Option("It is played over and over, so its end leads into its start.")] = False


@dataclass(frozen=True)
class Generate(Hardware):
    model: _Model
    out: _DesignOut = _DESIGN


@dataclass(frozen=True)
class Verify(Options):
    folder: _Design
    simulator: _Simulator = "icarus"
    samples: Annotated[int, Option("The fewest samples to compare.", within=(500, 20_000_000))] = 20_000
    weights: Annotated[
        WeightsImage | Path | str | None, Option("An image to load and check as well.", "IMAGE.json")
    ] = None


@dataclass(frozen=True)
class Synth(Options):
    folder: _Design
    family: Annotated[Literal["xc7", "xcup", "ecp5"], Option("The FPGA family.")] = "xc7"


@dataclass(frozen=True)
class Weights(Options):
    model: _Model
    design: Annotated[Path | str, Option("A design folder, or the model that it came from.", "DIR", positional=True)]
    out: Annotated[
        Path | str | None, Option("The image: .json for `verify`, or .h for firmware.", "IMAGE", required=True)
    ] = None


@dataclass(frozen=True)
class Import(_Recorded, GainOptions):
    network: Annotated[File | torch.nn.Module, Option("A feed-forward network.", "NET.onnx", positional=True)]
    inputs: Annotated[str, Option('Its input columns, such as "(i,q)@0..3 env@0..3 env^3".')]
    capture: _Capture
    out: _ModelOut = None
    _: KW_ONLY
    phase_normalised: Annotated[bool, Option("Its taps and its output are rotated by the input's phase.")] = False
    residual: Annotated[bool, Option("Its output is added to the input.")] = False
    input_scale: Annotated[float, Option("Turns capture units into the network's.", within=(1e-30, 1e30))] = 1.0
    limit: Annotated[float | None, Option("The largest output, in capture units. By default its own peak.")] = None
    error_db: Annotated[float, Option("How far fixed point may differ from it.", within=(-75, -20))] = -60.0


@dataclass(frozen=True)
class Measure(_Recorded):
    settings: Annotated[
        Path | str | Mapping[str, Any] | None,
        Option("The instruments, the PA's limits and the signal.", "BENCH.toml", positional=True),
    ] = None
    out: Annotated[Path | str, Option("The folder for captures, log, models and table.", "DIR")] = "bench_out"
    _: KW_ONLY
    virtual: Annotated[bool, Option("Use virtual instruments and a simulated PA.")] = False
    dry_run: Annotated[bool, Option("Print the commands, and send none.")] = False
    resume: Annotated[bool, Option("Use the captures that the folder holds already.")] = False
