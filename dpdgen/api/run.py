"""`dpdgen run`."""

from dataclasses import dataclass, replace
from pathlib import Path

from dpdgen.api import arguments
from dpdgen.api.generate import Design, beside_for_failure, generate
from dpdgen.api.train import train
from dpdgen.api.verify import verify
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.manifest import MODEL
from dpdgen.files import folder_contents, holding, keep_earlier, replace_folder
from dpdgen.models.predistorter import Predistorter
from dpdgen.options import takes
from dpdgen.tools import require, require_simulator, work_folder
from dpdgen.verification.result import Verification


@dataclass(frozen=True)
class Run:
    model: Predistorter
    design: Design
    verification: Verification

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        return {
            "train": self.model.summary(),
            "generate": self.design.summary(),
            "verify": self.verification.summary(),
            "fixed_nmse_db": vars(self.model.record.fixed_nmse_db),
        }


@takes(arguments.Run)
def run(given: arguments.Run) -> Run:
    """Train, generate and verify.

    Only a verified design replaces `out`. One that fails goes to a folder beside it, ending in `-failed`.
    A refit that replaces the model that it starts from keeps that beside it, as `model.earlier-N.dpd`.
    """
    folder, simulator = Path(given.out), given.simulator
    require_simulator(simulator)
    for compiler in ("cc", "c++"):
        require(compiler)
    with holding(folder, "design"), work_folder() as work:
        model = train(**vars(given.select(arguments.Train, out=None)))
        design = generate(model, work / "design", **vars(given.select(Hardware)))
        verification = verify(design.folder, simulator)
        if not verification.passed:
            folder = beside_for_failure(folder)
        keep_earlier(given.like, folder / MODEL)
        replace_folder(folder, folder_contents(design.folder))
    return Run(model, replace(design, folder=folder), verification)
