"""A search's trials in Optuna's storage: one study for each family, shared by any number of workers."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState

from dpdgen.errors import InputError
from dpdgen.fitting.levenberg import levenberg_marquardt
from dpdgen.models.network import Network
from dpdgen.models.record import CurvePoint
from dpdgen.pareto.trials import family_options, restored, stored, suggested
from dpdgen.progress import step
from dpdgen.training.assessment import Testbed
from dpdgen.training.cascade import tuned
from dpdgen.training.dense import DenseFamily
from dpdgen.training.options import TrainingOptions
from dpdgen.training.problem import Problem

FORMAT_VERSION = 2
_SAME_FIT_DB = 1.5  # what one structure's NMSE differs by between the thirds of a capture
_REFIT_STEPS = 20  # from weights for a slightly different scale
_CONNECT_ATTEMPTS = 4  # half a second apart, which is longer than making the tables takes
_RANDOM_TRIALS = 6  # fewer than Optuna's 10, since each family gets only a share of the trials
_MISFITS_PER_TRIAL = 30  # so many shapes in a row over the budget show that the family has none within it


@dataclass(frozen=True, eq=False)
class Found:
    family: str
    number: int
    point: CurvePoint
    network: Network


@contextmanager
def _database() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"The storage needs {error.name}. For PostgreSQL: pip install 'psycopg[binary]'.") from None
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = str(getattr(error, "orig", None) or type(error).__name__).splitlines()[0]
        raise InputError(f"The search's storage cannot be used ({cause}). Check `storage` and its server.") from None


def _connect(url: str) -> optuna.storages.RDBStorage:
    address = sqlalchemy.make_url(url)
    if address.drivername in ("postgres", "postgresql"):
        address = address.set(drivername="postgresql+psycopg")
    address.get_dialect().import_dbapi()  # so that a missing driver is named
    for _ in range(_CONNECT_ATTEMPTS - 1):
        try:
            return optuna.storages.RDBStorage(address.render_as_string(hide_password=False))
        except sqlalchemy.exc.DBAPIError, RuntimeError, AssertionError:  # another worker is making the tables
            time.sleep(0.5)
    return optuna.storages.RDBStorage(address.render_as_string(hide_password=False))


def _check_same(first: dict[str, Any], mine: dict[str, Any]) -> None:
    for key, what in (("settings", f"other settings, {first.get('settings')}"), ("data", "different data")):
        if first.get(key) != mine[key]:
            raise InputError(f"This search was started with {what}. Use the same, or another `out` or `study`.")


def _is_format_1(trial: FrozenTrial) -> bool:
    return "version" not in trial.user_attrs


def _network(trial: FrozenTrial, family: str) -> Network:
    return restored(trial.user_attrs["weights"], family)


class Search:
    """`data` names the recordings, and the wanted signal if one was given."""

    def __init__(
        self,
        url: str,
        name: str,
        data: str,
        testbed: Testbed,
        problem: Problem,
        options: TrainingOptions,
        families: Sequence[str],
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.testbed, self.problem, self.options, capture = testbed, problem, options, testbed.scaled.capture
        self.families = {
            f: DenseFamily(family_options(options, f), testbed.scaled.dictionary, problem) for f in families
        }
        # More FLOPs or another seed extend a search, and make no other one of it.
        settings = asdict(options) | {"learning": options.method, "seed": None, "max_flops": None}
        settings["adjacent_weight"] = options.leakage_weight
        settings = {key: value for key, value in settings.items() if value is not None and value is not False}
        self.identity = {"version": FORMAT_VERSION, "data": data, "settings": settings}
        self._is_reconditioned = False
        with _database():
            storage = _connect(url)
            self.studies = {
                family: optuna.create_study(
                    storage=storage, study_name=f"{name}/{family}", directions=["minimize"] * 3, load_if_exists=True
                )
                for family in families
            }
            self._register(optuna.create_study(storage=storage, study_name=name, load_if_exists=True), capture.digest)

    def _register(self, roll: optuna.Study, digest: str) -> None:
        """Workers sign in as trials, which the database numbers. The first to sign in defines the search."""
        mine = json.loads(json.dumps(self.identity))

        def identities() -> list[dict[str, Any]]:
            return [trial.user_attrs.get("identity", {}) for trial in roll.get_trials(deepcopy=False)]

        for first in identities()[:1]:
            if first.get("version", 0) > FORMAT_VERSION:
                raise InputError("A newer dpdgen started this search. Install a newer dpdgen.")
            if first.get("version") == 1:
                self._is_reconditioned = first["data"] != digest
                _check_same(first, self._as_format_1(mine, first))
        roll.add_trial(optuna.trial.create_trial(value=0, user_attrs={"identity": mine}))
        _check_same(next(known for known in identities() if known.get("version") == FORMAT_VERSION), mine)

    def _as_format_1(self, mine: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
        """Format 1 left out settings of zero, and named its data by samples that were conditioned otherwise.

        Its trials show both: whether they looked ahead, and whether they still fit as well as they did.
        """
        stored = [(family, trial) for family in self.studies for trial in self._complete(family) if _is_format_1(trial)]
        settings = {key: value for key, value in mine["settings"].items() if value and key != "correct_modulator"}
        if mine["settings"].get("lookahead") == 0 and any(_network(t, family).lookahead for family, t in stored):
            settings["lookahead"] = 0
        family, best = min(stored, key=lambda entry: entry[1].values[0], default=("", None))
        is_same = best is None or abs(self._found(family, best).point.nmse_db - best.values[0]) < _SAME_FIT_DB
        return {"data": first["data"] if is_same else mine["data"], "settings": settings}

    def _found(self, family: str, trial: FrozenTrial) -> Found:
        network = _network(trial, family)
        if self._is_reconditioned and _is_format_1(trial):  # its weights are for another scale and split
            network = tuned(
                levenberg_marquardt(network, self.problem.train, _REFIT_STEPS).network, self.problem.cascade
            )
            return Found(family, trial.number, self.testbed.point(network), network)
        point = CurvePoint(int(trial.values[1]), trial.user_attrs["ops"], int(trial.values[2]), trial.values[0])
        return Found(family, trial.number, point, network)

    def _complete(self, family: str) -> list[FrozenTrial]:
        return self.studies[family].get_trials(deepcopy=False, states=[TrialState.COMPLETE])

    def _attempt(self, family: str) -> None:
        study = self.studies[family]
        trial = study.ask()
        # Seeded by the trial's number, so that neither a second worker nor a restart repeats a trial.
        study.sampler = optuna.samplers.TPESampler(
            seed=(self.options.seed + trial.number) % 2**32, n_startup_trials=_RANDOM_TRIALS
        )
        network = suggested(trial, self.families[family], self.testbed.scaled)
        if network is None:
            study.tell(trial, state=TrialState.FAIL)
            return
        point = self.testbed.point(network)
        trial.set_user_attr("weights", stored(network))
        trial.set_user_attr("version", FORMAT_VERSION)
        trial.set_user_attr("ops", point.ops)
        study.tell(trial, [point.nmse_db, point.flops, point.parameters])

    def run(self, trials: int) -> None:
        """Until the families have `trials` complete trials between them, in equal shares."""
        misfits = dict.fromkeys(self.studies, 0)
        with _database(), step(f"Searching with {trials} trials") as update:
            while misfits and sum((counts := {f: len(self._complete(f)) for f in self.studies}).values()) < trials:
                update(sum(counts.values()) / trials)
                family = min(misfits, key=counts.__getitem__)
                self._attempt(family)
                misfits[family] = misfits[family] + 1 if len(self._complete(family)) == counts[family] else 0
                if misfits[family] == _MISFITS_PER_TRIAL:
                    del misfits[family]

    def results(self) -> list[Found]:
        with _database():
            return [self._found(family, trial) for family in self.studies for trial in self._complete(family)]


def pareto_front(results: Sequence[Found], cost: str) -> list[Found]:
    """Those that no other beats at the same or a lower `cost`, which is "flops" or "parameters"."""
    front: list[Found] = []
    for found in sorted(results, key=lambda found: (getattr(found.point, cost), found.point.nmse_db)):
        if not front or found.point.nmse_db < front[-1].point.nmse_db:
            front.append(found)
    return front
