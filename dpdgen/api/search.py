"""`dpdgen search`."""

import csv
import io
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path

import sqlalchemy

from dpdgen.api import arguments
from dpdgen.captures.capture import digest_of
from dpdgen.errors import CheckError, InputError
from dpdgen.files import holding, update_folder
from dpdgen.modelfile.file import model_bytes
from dpdgen.options import takes
from dpdgen.pareto.study import Search, pareto_front
from dpdgen.pareto.trials import FAMILIES
from dpdgen.progress import step
from dpdgen.report.fronts import fronts_picture
from dpdgen.training.assessment import assess
from dpdgen.training.options import TrainingOptions
from dpdgen.training.shortest_words import quantise
from dpdgen.training.steps import prepare
from dpdgen.training.wanted import read_wanted

_COSTS = ("flops", "parameters")


@dataclass(frozen=True)
class FrontPoint:
    """A model on its family's front. `on_flops_front` and `on_parameters_front` compare all families.

    With `does_harm`, it is predicted to make ACLR or EVM worse, however well it fits.
    """

    family: str
    flops: int
    ops: int
    parameters: int
    nmse_db: float
    on_flops_front: bool
    on_parameters_front: bool
    file: str
    does_harm: bool


@dataclass(frozen=True)
class Fronts:
    trials: int
    front: tuple[FrontPoint, ...]

    def summary(self) -> dict[str, object]:
        """The result as plain values, for JSON."""
        return {"trials": self.trials, "front": [vars(point) for point in self.front]}

    def csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows([[field.name for field in fields(FrontPoint)], *map(astuple, self.front)])
        return text.getvalue()


def _publish(search: Search, folder: Path, command: str) -> Fronts:
    results = search.results()
    if not results:
        raise CheckError(f"No model fits within {search.options.max_flops} FLOPs. Raise `max_flops`.")
    tried = {family: [found for found in results if found.family == family] for family in search.studies}
    fronts = {cost: {family: pareto_front(own, cost) for family, own in tried.items()} for cost in _COSTS}
    curves = {cost: {f: tuple(found.point for found in own) for f, own in fronts[cost].items()} for cost in _COSTS}
    overall = [pareto_front(results, cost) for cost in _COSTS]
    chosen = [found for found in results if any(found in fronts[cost][found.family] for cost in _COSTS)]
    points, files = [], dict[str, str | bytes]()
    with step(f"Finishing {len(chosen)} models") as update:
        for found in sorted(chosen, key=lambda found: (found.family, found.point.flops)):
            options, name = search.families[found.family].options, f"models/{found.family}_{found.number}.dpd"
            model = assess(
                quantise(found.network, search.problem, search.testbed, options), search.testbed, options, []
            )
            others = {family: curve for family, curve in curves["flops"].items() if curve}
            record = replace(model.record, curve=others.pop(found.family), baselines=others, command=command)
            files[name] = model_bytes(replace(model, record=record))
            point, (by_flops, by_parameters) = found.point, (found in front for front in overall)
            does_harm = bool(record.prediction and record.prediction.harm)
            costs = point.flops, point.ops, point.parameters
            points.append(FrontPoint(found.family, *costs, point.nmse_db, by_flops, by_parameters, name, does_harm))
            update(len(points) / len(chosen))
    found_fronts = Fronts(len(results), tuple(points))
    files["pareto.csv"] = found_fronts.csv()
    files["pareto.png"] = fronts_picture({f: [found.point for found in own] for f, own in tried.items()}, curves)
    update_folder(folder, "search", files)
    return found_fronts


@takes(arguments.Search)
def search(given: arguments.Search) -> Fronts:
    """Run trials until the storage holds `trials` of them, then write the Pareto fronts and their models to `out`."""
    folder, storage, families = Path(given.out), given.storage, given.families
    if not families or set(families) - FAMILIES.keys():
        raise InputError(f"`families` must name some of {', '.join(FAMILIES)}, not {','.join(families)!r}.")
    capture, options = given.capture, given.select(TrainingOptions, model="pnn")
    wanted = None if given.wanted is None else read_wanted(given.wanted, capture.channel)
    data = capture.recordings_digest + (digest_of([wanted.samples]) if wanted else "")
    with holding(folder, "search"):
        update_folder(folder, "search", {})
        if storage is None or "://" not in storage:
            database = Path(storage or folder / "study.db").absolute()
            storage = sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()
    testbed, problem = prepare(capture, options, wanted)
    with holding(folder, "search"):
        running = Search(storage, given.study, data, testbed, problem, options, families)
    running.run(given.trials)
    return _publish(running, folder, given.command)
