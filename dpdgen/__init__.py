"""From a measured RF power amplifier to a verified hardware predistorter.

Each name is imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpdgen.api.apply import apply, predistort
    from dpdgen.api.doctor import doctor
    from dpdgen.api.evaluate import evaluate
    from dpdgen.api.generate import generate
    from dpdgen.api.import_network import import_network
    from dpdgen.api.inspect import inspect
    from dpdgen.api.load import load, save
    from dpdgen.api.measure import measure
    from dpdgen.api.run import run
    from dpdgen.api.search import search
    from dpdgen.api.select import select
    from dpdgen.api.synth import synth
    from dpdgen.api.train import train
    from dpdgen.api.verify import verify
    from dpdgen.api.weights import weights, weights_image
    from dpdgen.captures.loading import load_capture
    from dpdgen.errors import CheckError, DpdgenError, InputError

__all__ = [
    "CheckError", "DpdgenError", "InputError", "apply", "doctor", "evaluate", "generate", "import_network",
    "inspect", "load", "load_capture", "measure", "predistort", "run", "save", "search", "select", "synth",
    "train", "verify", "weights", "weights_image",
]  # fmt: skip

_ELSEWHERE = {
    "predistort": "api.apply",
    "save": "api.load",
    "weights_image": "api.weights",
    "load_capture": "captures.loading",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("dpdgen")
    if name not in __all__:
        raise AttributeError(f"module 'dpdgen' has no attribute {name!r}")
    module = "errors" if name.endswith("Error") else _ELSEWHERE.get(name, f"api.{name}")
    return getattr(import_module(f"dpdgen.{module}"), name)


def __dir__() -> list[str]:
    return __all__
