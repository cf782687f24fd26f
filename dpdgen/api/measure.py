"""`dpdgen measure`."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from dpdgen.api import arguments
from dpdgen.captures.alignment import is_same_rate
from dpdgen.captures.opendpd import folder_files
from dpdgen.captures.reading import split_spec
from dpdgen.errors import CheckError, InputError
from dpdgen.files import holding, refuse_overwriting, update_folder
from dpdgen.instruments.bench import Bench
from dpdgen.instruments.comparison import NO_DPD, Row, compare, predistorted
from dpdgen.instruments.journal import LOG, Journal
from dpdgen.instruments.levels import Levels
from dpdgen.instruments.loop import Iteration, capture_splits, learn
from dpdgen.instruments.settings import BenchSettings, parse_settings, read_settings
from dpdgen.instruments.stimuli import Stimuli, make_stimuli
from dpdgen.instruments.virtual.bench import DEMONSTRATION, VISA_LIBRARY, VirtualBench
from dpdgen.modelfile.file import load_model, model_bytes
from dpdgen.models.predistorter import Predistorter
from dpdgen.options import takes
from dpdgen.progress import step
from dpdgen.report.comparison import comparison_csv, comparison_picture
from dpdgen.signals.metrics import power_db
from dpdgen.tools import work_folder


@dataclass(frozen=True)
class Measurement:
    """`origin` is "measured", or "simulated" on the virtual bench. A dry run has only `commands`.

    `drive_output_dbm` is the output without predistortion at the full drive, as in the capture.
    """

    origin: str
    table: list[Row] = field(default_factory=list)
    iterations: list[Iteration] = field(default_factory=list)
    drive_output_dbm: float | None = None
    warnings: tuple[str, ...] = ()
    commands: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        return vars(self) | {"table": [*map(vars, self.table)], "iterations": [*map(vars, self.iterations)]}

    def require(self) -> None:
        """Raise if learning gave nothing better than no predistortion."""
        for first in self.iterations:
            if first.number == 1 and not first.kept:
                raise CheckError(
                    f"The model for {first.max_flops} FLOPs gave {first.after_db:.1f} dBc, against "
                    f"{first.before_db:.1f} dBc without it, and was dropped. Look at the capture with `dpdgen inspect`."
                )


@takes(arguments.Measure)
def measure(given: arguments.Measure) -> Measurement:
    """Capture an amplifier, learn predistorters for it, and compare them with none, all on a bench.

    `settings` is a TOML file, or its sections as dictionaries. With `virtual` or `dry_run` its addresses are
    not used, and with `virtual` it may be left out.
    """
    settings, out, virtual, dry_run = given.settings, given.out, given.virtual, given.dry_run
    if settings is None and not virtual:
        raise InputError("Name a settings file, or add `virtual=True` to try a bench without instruments.")
    if settings is None or isinstance(settings, Mapping):
        chosen, base = parse_settings(DEMONSTRATION if settings is None else settings), Path()
    else:
        chosen, base = read_settings(Path(settings)), Path(settings).parent
    with step("Checking the waveforms"):
        stimuli = make_stimuli(chosen.signal, base)
        models = {name: load_model(base / name) for name in chosen.compare.models}
        _spare_inputs(chosen, base, Path(out))
        _check_beforehand(chosen, stimuli, models)

    with ExitStack() as stack:
        is_real = not (virtual or dry_run)
        origin, conditions = "measured" if is_real else "simulated", chosen.conditions()
        conditions["bench"] = {"origin": origin}
        if not is_real:
            conditions["virtual"] = chosen.virtual.model_dump()
            chosen = stack.enter_context(VirtualBench(chosen, stimuli.train).running())
        folder = stack.enter_context(work_folder()) if dry_run else Path(out)
        stack.enter_context(holding(folder, "bench"))
        bench = Bench(chosen, stimuli.train, Journal(folder, conditions, given.resume), "" if is_real else VISA_LIBRARY)
        if dry_run:
            return Measurement("dry run", commands=_rehearse(bench))
        try:
            return _run(bench, stimuli, models, origin, given.command)
        except CheckError as error:
            kept = f" {folder} keeps the finished captures for `resume=True`." * bool(bench.journal.captures)
            raise type(error)(f"{error}{' RF is off.' * bench.ended_off}{kept}") from error


def _check_beforehand(settings: BenchSettings, stimuli: Stimuli, models: Mapping[str, Predistorter]) -> None:
    """Refuse before connecting what would be refused before RF goes on."""
    levels, rate = Levels.of(settings, stimuli.train.samples), settings.signal.sample_rate_hz
    taken = {NO_DPD, *(_model_file(settings, budget) for budget in settings.learning.max_flops)}
    for name, model in models.items():
        if name in taken:
            raise InputError(f"This run has its own row named {name}. List the model as ./{name} instead.")
        if not is_same_rate(model.channel.sample_rate_hz, rate):
            raise InputError(
                f"{name} works at {model.channel.sample_rate_hz:.9g} Hz, but [signal] sample_rate_hz is {rate:.9g}."
            )
    try:
        for name, waveform in stimuli._asdict().items():
            levels.check(waveform.samples, name)
        for name, model in models.items():
            levels.check(predistorted(model, stimuli.test.samples), name)
    except CheckError as error:
        raise InputError(str(error)) from error


def _spare_inputs(settings: BenchSettings, base: Path, out: Path) -> None:
    """A resumed run writes its capture and its models again."""
    inputs = [base / name for name in settings.compare.models]
    if settings.signal.file is not None:
        inputs.append(split_spec(str(base / settings.signal.file))[0])
    learnt = [out / _model_file(settings, budget) for budget in settings.learning.max_flops]
    refuse_overwriting(inputs, [*learnt, *out.glob("capture/*put.csv")])


def _model_file(settings: BenchSettings, budget: int) -> str:
    return f"{settings.learning.model}-{budget}-{settings.learning.method}.dpd"


def _rehearse(bench: Bench) -> list[str]:
    with bench.connected():
        bench.capture("drive", bench.training.samples, with_readings=True)
    entries = (line.split(" ", 3)[1:] for line in (bench.journal.folder / LOG).read_text("utf-8").splitlines())
    return [f"{entry[0]:10}{entry[2]}" for entry in entries if entry[1] == "<"]


def _run(bench: Bench, stimuli: Stimuli, listed: dict[str, Predistorter], origin: str, command: str) -> Measurement:
    settings, folder, channel = bench.settings, bench.journal.folder, stimuli.train.channel
    models, iterations = {}, []
    with bench.connected():
        capture = capture_splits(bench, stimuli, f"{settings.generator.model} and {settings.receiver.model} ({origin})")
        files = folder_files([capture.train, capture.validation, capture.test], channel)
        update_folder(folder, "bench", {f"capture/{name}": data for name, data in files.items()})
        for budget in dict.fromkeys(settings.learning.max_flops if settings.learning.method != "none" else ()):
            model, history = learn(bench, stimuli, capture, settings.learning, budget)
            iterations += history
            if model is not None:
                model = replace(model, record=replace(model.record, command=command))
                models[_model_file(settings, budget)] = model
                update_folder(folder, "bench", {_model_file(settings, budget): model_bytes(model)})
        table, outputs = compare(bench, models | listed, stimuli.test, capture)
    result = Measurement(origin, table, iterations, power_db(capture.test.pa_out), capture.warnings)
    with step("Writing the comparison"):
        comparison: dict[str, str | bytes] = {
            "comparison.csv": comparison_csv(table, origin),
            "comparison.json": json.dumps(result.summary(), indent=1),
            "comparison.png": comparison_picture(table, outputs, channel, origin),
        }
        update_folder(folder, "bench", comparison)
    return result
