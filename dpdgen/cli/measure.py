"""The bench's command, and its table in words."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import dpdgen
from dpdgen.cli.command import Result, Values
from dpdgen.cli.text import row

if TYPE_CHECKING:
    from dpdgen.api.measure import Measurement


def measure(values: Values) -> Result:
    """Capture a PA on a lab bench, learn predistorters, and compare them."""
    try:
        done = dpdgen.measure(**values)
    except KeyboardInterrupt, SystemExit:
        with suppress(OSError):  # the terminal may be what went away
            print("dpdgen: Stopped. This run left no RF on, and --resume continues it.", file=sys.stderr)
        raise
    if values.get("dry_run"):
        intro = "# Nothing was sent. This is the set-up, one capture and the end; each further capture is alike."
        return Result(done.summary(), [intro, *done.commands])
    return Result(done.summary(), [*_lines(done), row("Saved", values["out"])], done.require)


def _lines(done: Measurement) -> Iterator[str]:
    yield from (row("Note", warning) for warning in done.warnings)
    for step in done.iterations:
        change = f"{step.before_db:.1f} to {step.after_db:.1f} dBc on the validation signal"
        yield row(f"{step.max_flops} FLOPs, pass {step.number}", f"{change}; {'kept' if step.kept else 'rolled back'}")
    level_dbm, drive_dbm = done.table[0].output_dbm, done.drive_output_dbm or 0.0
    yield row("Output power", f"{level_dbm:.1f} dBm for all, {drive_dbm - level_dbm:.1f} dB below the capture's")
    yield f"\nNMSE is fitted. EVM and worst ACLR are {done.origin}, on the test signal."
    width = max(len(entry.name) for entry in done.table) + 2
    yield f"{'Model':{width}}FLOPs  Coefficients  NMSE dB   EVM %  ACLR dBc"
    for entry in done.table:
        nmse = "-" if entry.nmse_db is None else f"{entry.nmse_db:.1f}"
        figures = f"{entry.flops:5}{entry.coefficients:14}{nmse:>9}{entry.evm_percent:8.2f}{entry.aclr_db:10.1f}"
        yield f"{entry.name:{width}}{figures}"
    if names := list(done.table[0].readings):
        yield "\nThe receiver's own readings. DistEq is against the PA's input, so it stays high with predistortion."
        yield f"{'Model':{width}}{'  '.join(names)}"
        for entry in done.table:
            values = (f"{entry.readings.get(name, float('nan')):{len(name)}.1f}" for name in names)
            yield f"{entry.name:{width}}{'  '.join(values)}"
    yield ""
