"""A weights image: the values of a reloadable design's registers, and its file."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from dpdgen.errors import InputError
from dpdgen.models.graph import Graph


class WeightsImage(BaseModel, frozen=True):
    format: Literal["dpdgen weights 1"] = "dpdgen weights 1"
    design_id: int
    values: tuple[int, ...]

    def check(self, graph: Graph, design_id: int, design: object) -> None:
        """Refuse an image that `design` cannot load, whose datapath is `graph` and whose id is `design_id`."""
        if not graph.parameters:
            raise InputError(f"{design} has fixed weights. Generate it with `coefficients='reloadable'`.")
        if self.design_id != design_id:
            raise InputError(
                f"These weights are for design {self.design_id:08x}, but {design} is design "
                f"{design_id:08x}. Refit that design's model with `like`."
            )
        try:
            graph.loaded(self.values)
        except ValueError as error:
            raise InputError(f"The weights image is damaged ({error}). Make it again.") from error


def read_image(path: Path) -> WeightsImage:
    try:
        return WeightsImage.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a weights image's .json file.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a weights image that this dpdgen reads. Make it again.") from error
