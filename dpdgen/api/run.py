"""`dpdgen run`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dpdgen.api.generate import Design, generate
from dpdgen.api.train import train
from dpdgen.api.verify import verify
from dpdgen.backends.hardware import Hardware
from dpdgen.backends.manifest import MODEL
from dpdgen.captures.capture import Capture
from dpdgen.errors import path_errors
from dpdgen.files import folder_contents, holding, keep_earlier, replace_folder
from dpdgen.models.predistorter import Predistorter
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


@path_errors()
def run(capture: Capture, out: Path | str, *, simulator: Any = "icarus", **options: Any) -> Run:
    """Train, generate and verify. `options` are those of `train` and of `generate`.

    Only a verified design replaces `out`. One that fails goes to a folder beside it, ending in `-failed`.
    A refit that replaces the model that it starts from keeps that beside it, as `model.earlier-N.dpd`.
    """
    hardware = {name: options.pop(name) for name in Hardware.__dataclass_fields__ if name in options}
    folder = Path(out)
    Hardware(**hardware)  # refuse now what would be refused after training
    require_simulator(simulator)
    for compiler in ("cc", "c++"):
        require(compiler)
    with holding(folder, "design"), work_folder() as work:
        model = train(capture, **options)
        design = generate(model, work / "design", **hardware)
        verification = verify(design.folder, simulator)
        if not verification.passed:
            folder = Path(f"{folder.resolve()}-failed")
        keep_earlier(options.get("like"), folder / MODEL)
        replace_folder(folder, folder_contents(design.folder))
    return Run(model, replace(design, folder=folder), verification)
