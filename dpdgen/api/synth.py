"""`dpdgen synth`."""

from pathlib import Path

from dpdgen.errors import path_errors
from dpdgen.files import open_design
from dpdgen.resources.synthesis import Family, Synthesis, synthesise


@path_errors()
def synth(folder: Path | str, family: Family = "xc7") -> Synthesis:
    """A design folder's resources and clock period, by Yosys, and for ECP5 by nextpnr too."""
    open_design(Path(folder))
    return synthesise(Path(folder), family)
