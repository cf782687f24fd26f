"""`dpdgen select`."""

import json
from pathlib import Path

import numpy as np

from dpdgen.api import arguments
from dpdgen.arrays import Complex, Mask
from dpdgen.captures import gain
from dpdgen.captures.capture import Split
from dpdgen.features.dictionary import Dictionary, default_lookahead
from dpdgen.features.selection import Selection, select_features
from dpdgen.files import check_file, write_file
from dpdgen.options import takes
from dpdgen.training.options import DEFAULT_MEMORY, DEFAULT_ORDER

_KIND = "feature list"


@takes(arguments.Select)
def select(given: arguments.Select) -> Selection:
    """Rank the features of the dictionary by how well they explain the amplifier's post-inverse."""
    capture, out, memory = given.capture, given.out, given.memory or DEFAULT_MEMORY
    if out is not None:
        check_file(Path(out), _KIND)
    ahead = default_lookahead(memory) if given.lookahead is None else given.lookahead
    dictionary = Dictionary(memory, given.order or DEFAULT_ORDER, ahead, given.iq_products, given.carrier_phase)
    capture = capture.for_training(correct_modulator=False)
    wanted_gain, peak = gain.target_gain(capture, given.target_gain), np.abs(capture.train.pa_in).max()

    def post_inverse(split: Split) -> tuple[Complex, Complex, Mask]:
        return split.pa_out / (wanted_gain * peak), split.pa_in / peak, split.usable(dictionary.delays[-1], ahead)

    (signal, target, usable), validation = post_inverse(capture.train), post_inverse(capture.validation)
    selection = select_features(
        signal,
        target,
        dictionary,
        given.method,
        given.samples,
        given.keep,
        validation,
        usable,
        given.mrmr_form,
        given.seed,
    )
    if out is not None:
        write_file(Path(out), json.dumps(selection.summary(), indent=1) + "\n", _KIND)
    return selection
