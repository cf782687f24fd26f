"""The `dpdgen` program."""

import gc
import os
from contextlib import AbstractContextManager
from typing import Annotated

import typer

import dpdgen
from dpdgen.api import arguments
from dpdgen.cli import commands
from dpdgen.cli.command import Values, command
from dpdgen.cli.measure import measure
from dpdgen.options import Options

# Plain help, since importing rich would double the time to print it.
app = typer.Typer(
    help="From a measured RF power amplifier to a verified C, HLS and Verilog predistorter.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _holding_design(values: Values) -> AbstractContextManager[None]:
    """From the start, since a rival could begin and end while the libraries and the capture load."""
    from dpdgen.files import holding

    return holding(values["out"], "design")


app.command("run")(command(arguments.Run, commands.run, _holding_design))
app.command("inspect")(command(arguments.Inspect, commands.inspect))
app.command("select")(command(arguments.Select, commands.select))
app.command("train")(command(arguments.Train, commands.train))
app.command("evaluate")(command(arguments.Evaluate, commands.evaluate))
app.command("search")(command(arguments.Search, commands.search))
app.command("apply")(command(arguments.Apply, commands.apply))
app.command("generate")(command(arguments.Generate, commands.generate, _holding_design))
app.command("verify")(command(arguments.Verify, commands.verify))
app.command("synth")(command(arguments.Synth, commands.synth))
app.command("weights")(command(arguments.Weights, commands.weights))
app.command("import")(command(arguments.Import, commands.import_network))
app.command("measure")(command(arguments.Measure, measure))
app.command("doctor")(command(Options, commands.doctor))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"dpdgen {dpdgen.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # at the default, the collector keeps rescanning the libraries as they load
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime's leaves a temporary file behind
    app(prog_name="dpdgen")
