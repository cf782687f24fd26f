"""How an option is declared: once, as a field of a dataclass.

Its check, its keyword in the Python API, its line in `help` and its flag on the command line all follow from that
field. Modules that declare options import no numerical library, so that the command line's help appears at once.
"""

import inspect
from annotationlib import Format, ForwardRef, call_evaluate_function
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, fields
from difflib import get_close_matches
from functools import wraps
from typing import Any, Literal, NamedTuple, TypeAliasType, Union, get_args, get_origin

from dpdgen.errors import InputError, path_errors


@dataclass(frozen=True)
class Option:
    """What a field's type does not say. `within` bounds a number, and `metavar` shows a value's form."""

    help: str
    metavar: str | None = None
    within: tuple[float, float] | None = None
    # The rest concerns the command line alone.
    parse: Callable[[str], object] | None = None
    positional: bool = False
    repeatable: bool = False
    required: bool = False
    hidden: bool = False


def _alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type itself. One that is imported only for type checking stays a name."""
    if isinstance(kind, TypeAliasType):
        return _alternatives(call_evaluate_function(kind.evaluate_value, Format.FORWARDREF))
    return sum(map(_alternatives, get_args(kind)), ()) if get_origin(kind) is Union else (kind,)


class Declared(NamedTuple):
    name: str
    type: Any
    default: Any
    option: Option

    @property
    def alternatives(self) -> tuple[Any, ...]:
        return _alternatives(self.type)

    @property
    def choices(self) -> tuple[Any, ...]:
        return tuple(value for kind in self.alternatives if get_origin(kind) is Literal for value in get_args(kind))

    @property
    def description(self) -> str:
        is_shown = self.default not in (MISSING, None, "") and not isinstance(self.default, bool)
        shown = ",".join(self.default) if isinstance(self.default, tuple) else self.default
        return self.option.help + f" Default: {shown}." * is_shown


def declared(options: Any) -> Iterator[Declared]:
    """The options of a class or an instance, in the order of its signature."""
    for field in sorted(fields(options), key=lambda field: bool(field.kw_only)):
        kind, option = get_args(field.type)
        yield Declared(field.name, kind, field.default, option)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field of a subclass is `Annotated` with an `Option`."""

    def __post_init__(self) -> None:
        for entry in declared(self):
            value, within = getattr(self, entry.name), entry.option.within
            if value is None and entry.default is None:
                continue
            if entry.choices and value not in entry.choices:
                self.refuse(entry.name, "one of " + ", ".join(map(str, entry.choices)))
            named = entry.type.__forward_arg__ if isinstance(entry.type, ForwardRef) else ""
            if named.isidentifier() and type(value).__name__ != named:
                raise InputError(f"`{entry.name}` cannot be a {type(value).__name__}. {entry.option.help}")
            if within and not within[0] <= value <= within[1]:
                self.refuse(entry.name, f"from {within[0]:,} to {within[1]:,}")

    def refuse(self, name: str, wanted: str) -> None:
        raise InputError(f"`{name}` must be {wanted}, not {getattr(self, name)!r}.")

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((entry, getattr(self, entry.name)) for entry in declared(self))
        return {
            e.name: value for e, value in values if (value is not None if e.default is None else value != e.default)
        }

    def select[Kind: Options](self, kind: type[Kind], **others: Any) -> Kind:
        """Those options that `kind` has too."""
        shared = {field.name: getattr(self, field.name) for field in fields(kind) if hasattr(self, field.name)}
        return kind(**shared | others)


def takes[**P, Given: Options, Result](
    arguments: Callable[P, Given],
) -> Callable[[Callable[[Given], Result]], Callable[P, Result]]:
    """Give a function of one dataclass the signature of that class's constructor, and list its options in `help`."""
    entries = {entry.name: entry for entry in declared(arguments)}

    def decorate(function: Callable[[Given], Result]) -> Callable[P, Result]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> Result:
            for name in kwargs.keys() - entries.keys():
                close = "".join(f" Did you mean `{match}`?" for match in get_close_matches(name, entries, 1))
                raise TypeError(f"{function.__name__}() has no keyword `{name}`.{close}")
            for name in [name for name in entries if name in kwargs and kwargs[name] is None]:
                del kwargs[name]  # None asks for the default
            with path_errors():
                return function(arguments(*args, **kwargs))

        result = inspect.signature(function).return_annotation
        parameters = [
            p.replace(annotation=entries[p.name].type)
            for p in inspect.signature(arguments, annotation_format=Format.FORWARDREF).parameters.values()
        ]
        call.__signature__ = inspect.Signature(parameters, return_annotation=result)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters} | {"return": result}
        lines = (
            f"    {name}: {entry.description}" + f" One of {', '.join(map(str, entry.choices))}." * bool(entry.choices)
            for name, entry in entries.items()
        )
        call.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
        return call

    return decorate
