"""What every command has: shared option groups, `--json`, progress, and errors as one message and a status."""

import inspect
import json
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import typer

from dpdgen.cli.display import progress_shown
from dpdgen.cli.flags import with_flags
from dpdgen.cli.groups import GROUPS
from dpdgen.errors import DpdgenError, path_errors

KEYWORDS = {"align"}
_JSON = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


class Result(NamedTuple):
    """What a command prints with and without `--json`. `check` may then raise, to set the exit status."""

    summary: Mapping[str, object]
    lines: Sequence[str]
    check: Callable[[], None] = lambda: None


def command_line() -> str:
    """The command as typed, for the report, without the passwords of any URL."""
    return shlex.join(["dpdgen", *(re.sub(r"(://).*@|(?<=password=)[^&]*", r"\1", word) for word in sys.argv[1:])])


def command(function: Callable[..., Result]) -> Callable[..., None]:
    """A parameter named after one of `GROUPS` stands for all of that group's options, and gets their values."""
    own = inspect.signature(function).parameters
    groups = {name: inspect.signature(GROUPS[name]).parameters for name in own if name in GROUPS}
    parameters = [p for name in own for p in (groups[name].values() if name in groups else [own[name]])]
    parameters.append(inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_JSON))

    KEYWORDS.update(parameter.name for parameter in parameters)

    def run(as_json: bool, **values: Any) -> None:
        try:
            grouped = {name: GROUPS[name](**{key: values.pop(key) for key in keys}) for name, keys in groups.items()}
            with progress_shown(), path_errors():
                result = function(**grouped, **values)
            print(with_flags(json.dumps(result.summary) if as_json else "\n".join(result.lines), KEYWORDS))
            result.check()
        except DpdgenError as error:
            print(with_flags(f"dpdgen: {error}", KEYWORDS), file=sys.stderr)
            raise typer.Exit(error.exit_status) from None

    run.__doc__ = function.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    return run
