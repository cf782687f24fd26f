"""`dpdgen select`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from dpdgen.arrays import Complex, Mask
from dpdgen.captures import gain
from dpdgen.captures.capture import Capture, Split
from dpdgen.errors import path_errors
from dpdgen.features.dictionary import Dictionary, default_lookahead
from dpdgen.features.selection import Selection, select_features
from dpdgen.files import check_file, write_file

_KIND = "feature list"


@path_errors()
def select(
    capture: Capture,
    out: Path | str | None = None,
    *,
    method: Any = "greedy",
    memory: int = 200,
    order: int = 7,
    samples: int = 15_000,
    keep: int = 64,
    lookahead: int | None = None,
    iq_products: bool = False,
    carrier_phase: bool = False,
    mrmr_form: Any = "quotient",
    target_gain: str | float = "peak",
    seed: int = 0,
) -> Selection:
    """The features that best explain the post-inverse, by `method`: "greedy" or "lasso-mrmr"."""
    if out is not None:
        check_file(Path(out), _KIND)
    ahead = default_lookahead(memory) if lookahead is None else lookahead
    dictionary = Dictionary(memory, order, ahead, iq_products, carrier_phase)
    capture = capture.for_training(correct_modulator=False)
    wanted_gain, peak = gain.target_gain(capture, target_gain), np.abs(capture.train.pa_in).max()

    def post_inverse(split: Split) -> tuple[Complex, Complex, Mask]:
        return split.pa_out / (wanted_gain * peak), split.pa_in / peak, split.usable(dictionary.delays[-1], ahead)

    (signal, target, usable), validation = post_inverse(capture.train), post_inverse(capture.validation)
    selection = select_features(
        signal, target, dictionary, method, samples, keep, validation, usable, mrmr_form, seed % 2**32
    )
    if out is not None:
        write_file(Path(out), json.dumps(selection.summary(), indent=1) + "\n", _KIND)
    return selection
