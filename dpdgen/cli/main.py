"""The `dpdgen` program."""

import gc
import os

import typer

from dpdgen.cli import commands
from dpdgen.cli.command import command
from dpdgen.cli.measure import measure

# Plain help, since importing rich would double the time to print it.
app = typer.Typer(
    help="From a measured RF power amplifier to a verified C, HLS and Verilog predistorter.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

for name in ("run", "inspect", "select", "train", "search", "apply", "generate", "verify", "synth", "weights"):
    app.command(name)(command(getattr(commands, name)))
app.command("import")(command(commands.import_network))
app.command("measure")(command(measure))
app.command("doctor")(command(commands.doctor))


def main() -> None:
    gc.set_threshold(50_000)  # at the default, the collector keeps rescanning the libraries as they load
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime's leaves a temporary file behind
    app(prog_name="dpdgen")
