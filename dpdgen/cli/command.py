"""What every command has: flags from its declared arguments, `--json`, progress, and errors as one message."""

import inspect
import json
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import MISSING
from typing import Annotated, Any, NamedTuple

import typer

import dpdgen
from dpdgen.captures.options import CaptureOptions
from dpdgen.cli.display import progress_shown
from dpdgen.cli.flags import flag, with_flags
from dpdgen.errors import DpdgenError, path_errors
from dpdgen.options import Declared, Options, declared

Values = dict[str, Any]

_JSON = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
_KEYWORDS: set[str] = set()  # of all commands, since one may advise an option of another


class Result(NamedTuple):
    """What a command prints with and without `--json`. `check` may then raise, to set the exit status."""

    summary: Mapping[str, object]
    lines: Sequence[str]
    check: Callable[[], None] = lambda: None


def command_line() -> str:
    """The command as typed, for the report, without the passwords of any URL."""
    return shlex.join(["dpdgen", *(re.sub(r"(://).*@|(?<=password=)[^&]*", r"\1", word) for word in sys.argv[1:])])


def _parameter(entry: Declared) -> inspect.Parameter:
    """An option that is left out is None, so that its default stays where it is declared."""
    option, kinds = entry.option, (*entry.alternatives, *map(type, entry.choices))
    kind: Any = next((simple for simple in (bool, int, float) if simple in kinds and not option.parse), str)
    metavar = option.metavar or "|".join(map(str, entry.choices)) or None
    if option.positional:
        form = typer.Argument(help=entry.description, metavar=metavar or entry.name.upper())
    else:
        name = flag(f"no_{entry.name}" if entry.default is True else entry.name)
        form = typer.Option(name, help=entry.description, metavar=metavar)
    return inspect.Parameter(
        entry.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if entry.default is MISSING or option.required else None,
        annotation=Annotated[(list[str] if option.repeatable else kind) | None, form],
    )


def _value(entry: Declared, typed: Any) -> Any:
    if isinstance(entry.default, bool):
        return not entry.default
    return entry.option.parse(typed) if entry.option.parse else typed


def _with_capture(values: Values, model: str) -> Values:
    """With the options that name a capture replaced by that capture. An existing model gives a default rate."""
    named = {entry.name: values.pop(entry.name) for entry in declared(CaptureOptions) if entry.name in values}
    rate = dpdgen.load(values[model]).channel.sample_rate_hz if model in values else None
    return values | {"capture": dpdgen.load_capture(default_sample_rate=rate, **named)}


def command(
    arguments: type[Options],
    function: Callable[[Values], Result],
    hold: Callable[[Values], AbstractContextManager[None]] = lambda values: nullcontext(),
) -> Callable[..., None]:
    """`function` gets the values of `arguments`, inside `hold`. The options that name a capture stand for `capture`."""
    own = {entry.name: entry for entry in declared(arguments)}
    expanded = (e for entry in own.values() for e in (declared(CaptureOptions) if entry.name == "capture" else [entry]))
    entries = {entry.name: entry for entry in expanded if not entry.option.hidden}
    parameters = [*map(_parameter, entries.values())]
    parameters.append(inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_JSON))
    _KEYWORDS.update(entries)
    earlier = "model" if "model" in own and own["model"].option.positional else "like"  # else it names a family

    def run(as_json: bool, **typed: Any) -> None:
        try:
            values = {name: entry.default for name, entry in own.items() if name == "out"}
            values |= {name: _value(entries[name], v) for name, v in typed.items() if v is not None and v is not False}
            values |= {"command": command_line()} if "command" in own else {}
            with progress_shown(), path_errors(), hold(values):
                result = function(_with_capture(values, earlier) if "capture" in own else values)
            print(with_flags(json.dumps(result.summary) if as_json else "\n".join(result.lines), _KEYWORDS))
            result.check()
        except DpdgenError as error:
            print(with_flags(f"dpdgen: {error}", _KEYWORDS), file=sys.stderr)
            raise typer.Exit(error.exit_status) from None

    run.__doc__ = function.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
