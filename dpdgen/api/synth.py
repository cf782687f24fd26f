"""`dpdgen synth`."""

from pathlib import Path

from dpdgen.api import arguments
from dpdgen.files import open_design
from dpdgen.options import takes
from dpdgen.resources.synthesis import Synthesis, synthesise


@takes(arguments.Synth)
def synth(given: arguments.Synth) -> Synthesis:
    """A design folder's resources and clock period, by Yosys, and for ECP5 by nextpnr too."""
    open_design(Path(given.folder))
    return synthesise(Path(given.folder), given.family)
