"""Model files."""

from pathlib import Path

from dpdgen.errors import path_errors
from dpdgen.models.file import load_model, save_model
from dpdgen.models.predistorter import Predistorter


@path_errors()
def load(path: Path | str) -> Predistorter:
    return load_model(path)


@path_errors()
def save(model: Predistorter, path: Path | str) -> None:
    save_model(model, Path(path))
