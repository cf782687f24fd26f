"""Model files."""

from pathlib import Path

from dpdgen.errors import path_errors
from dpdgen.modelfile.file import load_model, save_model
from dpdgen.models.predistorter import Predistorter


@path_errors()
def load(path: Path | str) -> Predistorter:
    """Read a model file."""
    return load_model(path)


@path_errors()
def save(model: Predistorter, path: Path | str) -> None:
    """Write a model file. It replaces only another model file."""
    save_model(model, Path(path))


def loaded(model: Predistorter | Path | str) -> Predistorter:
    return model if isinstance(model, Predistorter) else load_model(model)
