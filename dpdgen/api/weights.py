"""New weights for a reloadable design, without new synthesis."""

import math
from dataclasses import dataclass
from pathlib import Path

from dpdgen.api import arguments
from dpdgen.api.load import loaded
from dpdgen.assets import render
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.image import WeightsImage
from dpdgen.backends.manifest import MODEL, read_manifest
from dpdgen.captures.alignment import is_same_rate
from dpdgen.errors import InputError
from dpdgen.files import open_design, write_file
from dpdgen.fixed.engine import evaluate_fixed, graph_of, lowered
from dpdgen.modelfile.file import load_model
from dpdgen.models.predistorter import Predistorter
from dpdgen.options import takes
from dpdgen.signals.metrics import nmse_db


@dataclass(frozen=True)
class Weights:
    """An image, and what loading it changes against the design's own model.

    `clamp` and `limit` are in steps, old and then new. `output_change_db` is the power of the change in the output,
    over the old output's power, on the excerpt of the design's model. It is None if no sample changes.
    """

    image: WeightsImage
    changed_words: int
    clamp: tuple[int | None, int | None]
    limit: tuple[int | None, int | None]
    output_change_db: float | None

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        return self.image.model_dump() | {
            "changed_words": self.changed_words,
            "clamp": {"old": self.clamp[0], "new": self.clamp[1]},
            "limit": {"old": self.limit[0], "new": self.limit[1]},
            "output_change_db": self.output_change_db,
        }


def _check_refit(refit: Predistorter, original: Predistorter, design: Path) -> None:
    """What the design id does not cover."""
    remedy = "Refit that design's model with `like`."
    if not math.isclose(refit.lsb, original.lsb, rel_tol=1e-9):
        raise InputError(
            f"One step of this model is {refit.lsb:.6g} capture units, but {original.lsb:.6g} in {design}. {remedy}"
        )
    rate, own_rate = refit.channel.sample_rate_hz, original.channel.sample_rate_hz
    if not is_same_rate(rate, own_rate):
        raise InputError(
            f"This model's sample rate is {rate:.9g} Hz, but {design} works at {own_rate:.9g} Hz. {remedy}"
        )
    for name, new, old in (("clamp", refit.clamp, original.clamp), ("limit", refit.limit, original.limit)):
        if (new or math.inf) > (old or math.inf):
            raise InputError(
                f"This model's {name} is {new} steps, above the {old} of {design}, so it could overdrive the PA. "
                f"{remedy}"
            )


@takes(arguments.Weights)
def weights(given: arguments.Weights) -> Weights:
    """The image that makes a design compute a refit of its model, and what that changes."""
    design, out = Path(given.design), given.out
    if out is not None and Path(out).suffix not in (".json", ".h"):
        raise InputError(f"Cannot tell the format of {out}. End its name in .json or .h.")
    open_design(design)
    refit = lowered(loaded(given.model))
    manifest = read_manifest(design) if design.is_dir() else None
    hardware = manifest.hardware if manifest else Hardware(coefficients="reloadable")
    original = load_model(design / MODEL if manifest else design)
    old, new = graph_of(original, hardware.reloadable), graph_of(refit, reloadable=True)
    image = WeightsImage(design_id=new.design_id, values=new.image)
    image.check(old, manifest.design_id if manifest else old.design_id, design)
    _check_refit(refit, original, design)
    loop = bool(old.followers)  # the excerpt is too short to charge them
    before, after = (evaluate_fixed(m, original.excerpt.pa_in, reloadable=True, loop=loop) for m in (original, refit))
    if out is not None:
        header = Path(out).suffix == ".h"
        text = render("c/image.h.j2", name=hardware.name, image=image) if header else image.model_dump_json() + "\n"
        write_file(Path(out), text, "weights image")
    return Weights(
        image,
        changed_words=sum(a != b for a, b in zip(old.image, new.image, strict=True)),
        clamp=(original.clamp, refit.clamp),
        limit=(original.limit, refit.limit),
        output_change_db=nmse_db(after, before) if (after != before).any() else None,
    )


def weights_image(model: Predistorter | Path | str, design: Path | str, out: Path | str | None = None) -> WeightsImage:
    """As `weights`, for the image alone."""
    return weights(model, design, out).image
